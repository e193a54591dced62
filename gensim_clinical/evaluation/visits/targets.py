"""Labels for next-visit prediction: the groups of a visit's codes, or an outcome's values."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

from ...ehr.data.visits import Visits
from ...ehr.data.vocabulary import find_groups
from ...errors import InputError
from ..baselines.counting import encode_multi_hot
from ..lookup import Groups, detect_group_training
from .splits import PatientSplit, get_outcome_column

#: Maps visits to an indicator matrix of shape (visits, labels).
Labeller = Callable[[Visits], sparse.csr_array]


def select_labeller(
    model: Any, split: PatientSplit, grouper: Any, targets: str | None
) -> tuple[Labeller, str, str]:
    """Return a labeller, a description of its labels, and whether `model` was trained on them."""
    datasets = split.training, split.held_out
    if targets is not None:
        if not (isinstance(grouper, str) and grouper == "auto"):
            raise InputError("pass either grouper= or targets=, not both")
        # An outcome's labels cannot be compared with the groups that a model was trained on.
        has_no_groups = getattr(getattr(model, "wv", model), "groups", None) == {}
        labeller = build_outcome_labeller(datasets, targets)
        return labeller, f"labels of the outcome {targets}", "no" if has_no_groups else "unknown"
    codes = sorted({code for visits in datasets for code in visits.codes})
    groups = dict(zip(codes, find_groups(codes, grouper), strict=True))
    ungrouped_count = sum(not names for names in groups.values())
    description = f"groups, {ungrouped_count:,} of them ungrouped codes"
    if ungrouped_count == len(codes):
        description = "exact codes"
    return build_group_labeller(groups), description, detect_group_training(model, groups)


def build_group_labeller(groups: Groups) -> Labeller:
    """Label a visit with the groups of its codes. A code without a group is its own label."""
    get_rows = _build_indicator_lookup({code: names or [code] for code, names in groups.items()})
    return lambda visits: (encode_multi_hot(visits) @ get_rows(visits.codes)).sign()


def build_outcome_labeller(datasets: Iterable[Visits], outcome: str) -> Labeller:
    """Label a visit with the items of `outcome`, separated by `;` or `|`, or else by spaces."""

    def factorize_outcome(visits: Visits) -> tuple[NDArray[np.intp], list[str]]:
        indices, values = get_outcome_column(visits, outcome).factorize()
        return indices, [*map(str, values), ""]  # a missing value has index -1

    parts = (part for visits in datasets for part in visits.parts())
    texts = {text for part in parts for text in factorize_outcome(part)[1]}
    has_separator = any(re.search("[;|]", text) for text in texts)
    if not has_separator and any(re.search("[a-z]{2} [a-z]{2}", text) for text in texts):
        raise InputError(
            f"the values of {outcome!r} may be multi-word labels or lists of labels: "
            "end each label with ;"
        )
    separator = re.compile(r"\s*[;|]\s*" if has_separator else r"[\s,]+")
    get_rows = _build_indicator_lookup({text: set(separator.split(text)) - {""} for text in texts})

    def label_visits(visits: Visits) -> sparse.csr_array:
        indices, values = factorize_outcome(visits)
        return get_rows(values)[indices]

    return label_visits


def normalize_rows(labels: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to sum to 1, so that visits have equal weight, as they do in recall."""
    return sparse.csr_array(labels / np.maximum(labels.sum(axis=1), 1)[:, None])


def _build_indicator_lookup(
    labels: Mapping[str, Collection[str]],
) -> Callable[[Iterable[str]], sparse.csr_array]:
    """Return a function from keys of `labels` to their rows of a label indicator matrix."""
    indicators = MultiLabelBinarizer(sparse_output=True).fit_transform(labels.values())
    table = sparse.csr_array(indicators, dtype=np.float32).sorted_indices()
    rows = {key: row for row, key in enumerate(labels)}
    return lambda keys: table[np.fromiter(map(rows.__getitem__, keys), np.intp)]
