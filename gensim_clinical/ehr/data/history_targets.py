"""The outputs of History2Vec: sets of codes, and the intervals in which each has one hazard."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...errors import InputError
from ...persistence.class_names import PickledByName
from ...segments import compute_offsets
from ..codes.keys import split_key
from .timeline import ObservationPeriods
from .visits import Visits
from .vocabulary import Vocabulary

MAX_TARGET_COUNT = 2048
MAX_VISIT_TARGET_COUNT = 1024

_INTERVAL_ENDS = (7, 30, 120, 365, 1095, 3650, 36500)
#: The longest horizon is the follow-up that at least this fraction of the patients have.
_MIN_FOLLOWED_FRACTION = 0.01
_REFERENCE_DAYS = 365


@dataclass(frozen=True)
class HistoryTargets(PickledByName):
    """Groups, categories and frequent codes. The field names are keys in saved models."""

    #: The code ids of each target.
    members: list[list[int]]
    #: The names of the first targets, which the next-visit head predicts.
    names: list[str]
    #: The number of training patients with each target.
    patient_counts: list[int]
    #: The number of training patients, and the total length of their observation periods.
    patient_count: int
    observed_days: float
    #: The bounds of the intervals, in days from the prediction time. The first is 0.
    interval_bounds: list[int]

    @classmethod
    def from_visits(
        cls, visits: Visits, vocabulary: Vocabulary, sum_over_workers: Callable[[Any], Any]
    ) -> "HistoryTargets":
        """Select targets from `vocabulary`, and measure their frequency and the follow-up."""
        targets = cls(*_select_targets(vocabulary), [], 0, 0, [])
        membership = targets.build_membership(vocabulary).astype(bool)
        patient_counts = np.zeros(len(targets.members), np.int64)
        length_counts = np.zeros(_INTERVAL_ENDS[-1] + 1, np.int64)
        for part in visits.parts():
            lengths = np.ceil(ObservationPeriods(part).lengths).clip(max=_INTERVAL_ENDS[-1])
            np.add.at(length_counts, lengths.astype(int), 1)
            matrix = vocabulary.encode_multi_hot(part)
            csr_parts = matrix.data, matrix.indices, matrix.indptr[part.patient_offsets]
            patient_ids = sparse.csr_array(csr_parts, shape=(part.n_patients, matrix.shape[1]))
            np.add.at(patient_counts, (patient_ids @ membership).indices, 1)
        patient_counts, length_counts = map(sum_over_workers, (patient_counts, length_counts))
        if not (followed_count := length_counts[1:].sum()):
            raise InputError(
                "no patient is observed after the time of their first visit: give read_visits "
                "observation_end=, or use Med2Vec"
            )
        rank = (1 - _MIN_FOLLOWED_FRACTION) * followed_count
        max_days = 1 + int(length_counts[1:].cumsum().searchsorted(rank, "right"))
        return replace(
            targets,
            patient_counts=patient_counts.tolist(),
            patient_count=int(length_counts.sum()),
            observed_days=float(length_counts @ np.arange(len(length_counts))),
            interval_bounds=[0, *(end for end in _INTERVAL_ENDS if end < max_days), max_days],
        )

    def to_json(self) -> str:
        return json.dumps({item.name: getattr(self, item.name) for item in fields(self)})

    @classmethod
    def from_json(cls, text: str) -> "HistoryTargets":
        return cls(**json.loads(text))

    @property
    def interval_count(self) -> int:
        return len(self.interval_bounds) - 1

    @property
    def reference_days(self) -> int:
        """The horizon that patient vectors summarize."""
        return min(_REFERENCE_DAYS, self.interval_bounds[-1])

    def compute_exposures(self, days: Any) -> NDArray[np.float32]:
        """Return how many of the first `days` are in each interval: `(*days.shape, intervals)`."""
        bounds = np.array(self.interval_bounds, np.float32)
        exposures = np.asarray(days, np.float32)[..., None] - bounds[:-1]
        return np.asarray(exposures.clip(0, np.diff(bounds)))

    def build_membership(self, vocabulary: Vocabulary) -> sparse.csr_array:
        """Return the indicator matrix of shape (ids, targets)."""
        matrix = self._membership.copy()
        matrix.resize(len(vocabulary.keys) + 1, len(self.members))
        return matrix

    @cached_property
    def _membership(self) -> sparse.csr_array:
        ids = np.fromiter(chain.from_iterable(self.members), np.int32)
        offsets = compute_offsets(np.array(list(map(len, self.members))))
        return sparse.csr_array((np.ones(len(ids), np.float32), ids, offsets)).T.tocsr()


def _select_targets(vocabulary: Vocabulary) -> tuple[list[list[int]], list[str]]:
    """Return the members of each target, and the names of those in `vocabulary.targets`."""
    groups, categories = defaultdict(list), defaultdict(list)
    for code_id, code in enumerate(vocabulary.codes, 1):
        categories[code.partition(".")[0]].append(code_id)
        for index in vocabulary.groups[code_id - 1]:
            groups[vocabulary.targets[index]].append(code_id)

    def count_patients(ids: Iterable[int]) -> int:
        return sum(vocabulary.patients[code_id - 1] for code_id in ids)

    names = sorted(groups, key=lambda name: -count_patients(groups[name]))[:MAX_VISIT_TARGET_COUNT]
    members = [groups[name] for name in names]
    code_ids = range(1, len(vocabulary.codes) + 1)
    candidates = {*map(tuple, chain(groups.values(), categories.values())), *zip(code_ids)}
    ranking = sorted(candidates - set(map(tuple, members)), key=lambda x: (-count_patients(x), x))
    members += map(list, ranking[: MAX_TARGET_COUNT - len(members)])
    # The remaining codes of each system form one target, so that every code has a risk.
    remainders = defaultdict(list)
    for code_id in sorted(set(code_ids).difference(*members)):
        remainders[split_key(vocabulary.codes[code_id - 1])[0]].append(code_id)
    return [*members, *remainders.values()], names
