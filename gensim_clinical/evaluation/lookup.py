"""Access to the vectors and training metadata of any model, gensim's own included."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..vectors.privacy import get_key_counts
from ..vectors.unit_vectors import normalize_rows

Tokenizer = Callable[[str], Sequence[str]]
Groups = Mapping[str, Sequence[str]]


def get_keyed_vectors(model: Any) -> Any:
    """Return `model.wv`, or `model` itself if it is a `KeyedVectors`."""
    wv = getattr(model, "wv", model)
    if not hasattr(wv, "key_to_index"):
        raise InputError(f"model must be KeyedVectors or have .wv, got a {type(model).__name__}")
    return wv


def get_training_counts(wv: Any) -> NDArray[np.int64] | None:
    """Return each key's frequency in the training data, or None if `wv` does not record it."""
    counts = get_key_counts(wv)
    return counts if counts is not None and (counts > 1).any() else None


def normalize_vectors(vectors: Any) -> NDArray[np.float64]:
    """Scale vectors to unit L2 norm. A zero or non-finite vector is missing, and becomes zeros."""
    rows = np.asarray(vectors, np.float64)
    return normalize_rows(np.where(np.isfinite(rows).all(axis=-1, keepdims=True), rows, 0.0))


def detect_group_training(model: Any, groups: Groups) -> str:
    """Return whether `model` was trained on these groups of codes: "yes", "no" or "unknown".

    Groups are compared by their members, since two copies of a grouper may name them differently.
    """
    wv = getattr(model, "wv", model)
    if (training_groups := getattr(wv, "groups", None)) is None:
        return "unknown"
    codes = [code for code in groups if code in wv.key_to_index]
    evaluated, trained = _collect_members(codes, groups), _collect_members(codes, training_groups)
    # The smaller set is the reference, so a grouper for only one code system also matches.
    return "yes" if 2 * len(evaluated & trained) > min(len(evaluated), len(trained)) else "no"


def _collect_members(codes: Iterable[str], groups: Groups) -> set[frozenset[str]]:
    """Return the members of each group that has at least two of `codes`."""
    members = defaultdict(set)
    for code in codes:
        for name in groups.get(code, ()):
            members[name].add(code)
    return {frozenset(group) for group in members.values() if len(group) > 1}
