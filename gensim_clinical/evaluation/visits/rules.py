"""Next-visit baselines that use label counts from the training visits instead of vectors.

A rule maps the labels of some visits to a log score for each label of their next visits. A score of
minus infinity means that the label is never predicted.
"""

from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...ehr.data.visits import Visits
from .splits import has_later_visit
from .targets import Labeller, normalize_rows

#: The weight of the prior in `predict_transitions`, as a number of visits.
_PRIOR_VISIT_COUNT = 10


@dataclass(frozen=True)
class TransitionCounts:
    """Label counts over pairs of consecutive visits. Each next visit's labels sum to 1."""

    #: The number of pairs whose first visit has each label.
    label_counts: NDArray[np.float32]
    #: The relative frequency of each label in the next visits.
    next_frequencies: NDArray[np.float64]
    #: Shape (labels, labels of the next visit).
    pair_counts: sparse.csr_array

    @classmethod
    def from_visits(cls, visits: Visits, labeller: Labeller) -> "TransitionCounts":
        totals: list[Any] = [0] * 4
        for part in visits.parts():
            labels, rows = labeller(part), np.flatnonzero(has_later_visit(part, 1))
            current, following = labels[rows], normalize_rows(labels[rows + 1])
            sums = current.sum(axis=0), following.sum(axis=0, dtype=np.float64)
            totals = list(map(add, (len(rows), *sums, current.T @ following), totals))
        count, label_counts, next_counts, pair_counts = totals
        return cls(label_counts, next_counts / max(count, 1), sparse.csr_array(pair_counts))


def predict_most_frequent(counts: TransitionCounts, labels: sparse.csr_array) -> NDArray[Any]:
    """Rank labels by frequency, regardless of the current visit."""
    return np.broadcast_to(_compute_log(counts.next_frequencies), labels.shape)


def predict_repeat(counts: TransitionCounts, labels: sparse.csr_array) -> NDArray[Any]:
    """Rank the current labels first, and the others by frequency."""
    return _compute_log(labels.toarray() + 1e-6 * counts.next_frequencies)


def predict_transitions(counts: TransitionCounts, labels: sparse.csr_array) -> NDArray[Any]:
    """Sum the current labels' transition probabilities, smoothed by repetition and frequency."""
    frequencies = counts.next_frequencies
    weights = sparse.csr_array(labels * (1 / (counts.label_counts + _PRIOR_VISIT_COUNT)))
    prior = weights.toarray() + np.outer(weights.sum(axis=1), frequencies * _PRIOR_VISIT_COUNT)
    return _compute_log((weights @ counts.pair_counts).toarray() + prior + 1e-9 * frequencies)


RULES = {
    "most-frequent": predict_most_frequent,
    "repeat": predict_repeat,
    "transitions": predict_transitions,
}


def _compute_log(scores: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(scores))
