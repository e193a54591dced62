"""Disjoint sets of patients: for training a model, fitting its predictor, and scoring."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ehr.data.statistics import validate_visits
from ...ehr.data.visits import Visits
from ...errors import InputError, check_minimum
from ..statistics import MAX_VISITS, Intervals, compute_cluster_intervals

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class PatientSplit:
    """`training` patients train the model. Each `held_out` patient fits the predictor or is scored.

    A `rows` argument contains indices of `held_out` visits.
    """

    training: Visits
    #: `all_held_out`, or a sample of its patients if it has more than `max_visits` visits.
    held_out: Visits
    all_held_out: Visits
    #: For each held-out visit, its patient's index in a random permutation.
    patients: NDArray[np.int64]
    #: Patients with a lower index are scored.
    scored_count: int
    fold_count: int
    seed: int
    #: Whether the caller supplied the held-out visits, which can then overlap `training`.
    is_predefined: bool

    @classmethod
    def from_visits(
        cls,
        visits: Visits,
        held_out: float | Visits,
        scored: float,
        folds: int,
        seed: int,
        max_visits: int = MAX_VISITS,
    ) -> "PatientSplit":
        """Hold out a fraction of `visits` as `Visits.split` does, or use the given visits."""
        validate_visits(visits)
        check_minimum(2, folds=folds)
        check_minimum(1, max_visits=max_visits)
        check_minimum(0, seed=seed)
        is_predefined = isinstance(held_out, Visits)
        if not isinstance(held_out, Visits):
            visits, held_out = visits.split(_validate_fraction("held_out", held_out), seed=seed)
        # Separate random streams keep these permutations independent of the split above.
        sample = held_out
        if len(held_out) > max_visits:
            ranks = np.random.default_rng([seed, 2]).permutation(held_out.n_patients)
            sample = held_out.select(ranks < held_out.n_patients * max_visits / len(held_out))
        permutation = np.random.default_rng([seed, 1]).permutation(sample.n_patients)
        patients = permutation[get_patient_indices(sample)]
        scored_fraction = 1 if scored == 1 else _validate_fraction("scored", scored)
        scored_count = round(scored_fraction * sample.n_patients)
        return cls(visits, sample, held_out, patients, scored_count, folds, seed, is_predefined)

    def partition_rows(self, is_eligible: NDArray[np.bool_], requirement: str) -> tuple[Rows, Rows]:
        """Return the eligible rows that fit the predictor, and those that are scored."""
        is_scored = self.patients < self.scored_count
        rows = np.flatnonzero(is_eligible & ~is_scored), np.flatnonzero(is_eligible & is_scored)
        fitting_count, scored_count = map(self.count_patients, rows)
        if fitting_count < self.fold_count or scored_count < 2:
            raise InputError(
                f"too few held-out patients have {requirement}: {fitting_count:,} to fit the "
                f"predictor (minimum {self.fold_count}) and {scored_count:,} to score (minimum 2)"
            )
        return rows

    def count_patients(self, rows: Rows) -> int:
        return len(np.unique(self.patients[rows]))

    def assign_folds(self, rows: Rows) -> Rows:
        """Return each row's cross-validation fold. A patient's visits have the same fold."""
        return np.unique(self.patients[rows], return_inverse=True)[1] % self.fold_count

    def compute_intervals(
        self, score: Callable[[NDArray[Any]], Mapping[str, float]], rows: Rows, resamples: int
    ) -> Intervals:
        """Return bootstrap intervals over patients. `score` takes a weight for each of `rows`."""
        _, patients = np.unique(self.patients[rows], return_inverse=True)
        return compute_cluster_intervals(score, patients, resamples, self.seed)

    def describe_sizes(self, fitting_rows: Rows, scored_rows: Rows) -> dict[str, int]:
        """Return the patient and visit counts for `Result.details`."""
        unused_count = len(self.all_held_out) - len(self.held_out)
        return {
            "training_patients": self.training.n_patients,
            "fitting_patients": self.count_patients(fitting_rows),
            "fitting_visits": len(fitting_rows),
            "scored_patients": self.count_patients(scored_rows),
            "scored_visits": len(scored_rows),
            **({"visits_beyond_max_visits": unused_count} if unused_count else {}),
        }


def get_patient_indices(visits: Visits) -> NDArray[np.int64]:
    """Return the index of each visit's patient."""
    return np.repeat(np.arange(visits.n_patients), np.diff(visits.patient_offsets))


def has_later_visit(visits: Visits, ahead: int) -> NDArray[np.bool_]:
    """Return whether each visit is followed by at least `ahead` visits of the same patient."""
    patient_stops = visits.patient_offsets[1:][get_patient_indices(visits)]
    return np.asarray(np.arange(len(visits)) + ahead < patient_stops)


def get_outcome_column(visits: Visits, name: str) -> Any:
    """Return an outcome as a pandas series. `name` is case-insensitive."""
    columns = {} if visits.outcomes is None else dict(visits.outcomes.items())
    matches = [column for key, column in columns.items() if str(key).lower() == str(name).lower()]
    if not matches:
        raise InputError(
            f"these visits have no outcome {name!r}; they have "
            f"{', '.join(map(str, columns)) or 'none'}. Read the table with outcomes="
        )
    return columns.get(name, matches[0])


def _validate_fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        received = repr(value) if isinstance(value, Real) else f"a {type(value).__name__}"
        raise InputError(f"{name} must be a fraction between 0 and 1, got {received}")
    return float(value)
