"""The rows of a label table, divided by patient into those that fit a classifier and are scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...ehr.data.prediction_times import TIME_COLUMN, HistoryRows, locate_histories
from ...ehr.data.visits import Visits
from ...errors import InputError
from .splits import PatientSplit, Rows


@dataclass(frozen=True)
class Cohort:
    """Prediction times without their labels, and their locations in `visits`."""

    visits: Visits
    times: pd.DataFrame
    histories: HistoryRows

    def get_times(self) -> NDArray[np.datetime64]:
        return np.asarray(self.times[TIME_COLUMN], "datetime64[us]")


@dataclass(frozen=True)
class LabelSplit:
    """The usable rows of a label table: those of `training`, followed by those of `held_out`."""

    training: Cohort
    held_out: Cohort
    #: Each row's index in the label table.
    table_rows: Rows
    labels: NDArray[np.bool_]
    #: For each row, a number that identifies its patient, in random order.
    patients: NDArray[np.int64]
    fitting_rows: Rows
    scored_rows: Rows
    #: The number of excluded rows, by reason.
    excluded_counts: dict[str, int]

    @classmethod
    def from_table(
        cls, split: PatientSplit, times: pd.DataFrame, labels: NDArray[Any], max_rows: int
    ) -> "LabelSplit":
        """Score the rows of the scored patients of `split`, and fit on those of all the others.

        `labels` is 1, 0 or NaN. Either side is a sample of patients if it exceeds `max_rows`.
        """
        training = locate_histories(split.training, times)
        held_out = locate_histories(split.held_out, times)
        is_held_out = held_out.patients >= 0
        is_known = is_held_out | (training.patients >= 0)
        is_labelled = is_known & ~np.isnan(labels)

        rng = np.random.default_rng([split.seed, 3])
        numbers = split.held_out.n_patients + rng.permutation(split.training.n_patients)
        patients = numbers[training.patients]
        first_visits = split.held_out.patient_offsets[held_out.patients[is_held_out]]
        patients[is_held_out] = split.patients[first_visits]
        is_scored = patients < split.scored_count
        is_used = _sample_patients(patients, is_labelled & is_scored, max_rows)
        is_used |= _sample_patients(patients, is_labelled & ~is_scored, max_rows)

        indices = np.flatnonzero(is_used & ~is_held_out), np.flatnonzero(is_used & is_held_out)
        table_rows = np.concatenate(indices)
        label_split = cls(
            training=Cohort(split.training, times.iloc[indices[0]], training[indices[0]]),
            held_out=Cohort(split.held_out, times.iloc[indices[1]], held_out[indices[1]]),
            table_rows=table_rows,
            labels=labels[table_rows] == 1,
            patients=patients[table_rows],
            fitting_rows=np.flatnonzero(~is_scored[table_rows]),
            scored_rows=np.flatnonzero(is_scored[table_rows]),
            excluded_counts={
                "rows_of_unknown_subjects": int((~is_known).sum()),
                "rows_without_label": int((is_known & ~is_labelled).sum()),
                "rows_beyond_max_visits": int((is_labelled & ~is_used).sum()),
            },
        )
        label_split._check_sizes(split.fold_count)
        return label_split

    @property
    def cohorts(self) -> list[Cohort]:
        """The cohorts that have rows, in row order."""
        return [cohort for cohort in (self.training, self.held_out) if len(cohort.times)]

    def count_patients(self, rows: Rows) -> int:
        return len(np.unique(self.patients[rows]))

    def describe_sizes(self) -> dict[str, int]:
        """Return the patient and row counts for `Result.details`."""
        return {
            "training_patients": self.training.visits.n_patients,
            "fitting_patients": self.count_patients(self.fitting_rows),
            "fitting_rows": len(self.fitting_rows),
            "scored_patients": self.count_patients(self.scored_rows),
            "scored_rows": len(self.scored_rows),
            **{reason: count for reason, count in self.excluded_counts.items() if count},
        }

    def _check_sizes(self, fold_count: int) -> None:
        fitting_count, scored_count = map(
            self.count_patients, (self.fitting_rows, self.scored_rows)
        )
        if fitting_count < fold_count or scored_count < 2:
            raise InputError(
                f"too few patients have a label in at: {fitting_count:,} to fit the classifier "
                f"(minimum {fold_count}) and {scored_count:,} to score (minimum 2). subject_id "
                "must match the patient ids; if only held-out patients have labels, pass scored=0.5"
            )


def _sample_patients(
    patients: NDArray[np.int64], mask: NDArray[np.bool_], max_rows: int
) -> NDArray[np.bool_]:
    """Restrict `mask` to the lowest patient numbers that have about `max_rows` rows in it."""
    if mask.sum() <= max_rows:
        return mask
    return np.asarray(mask & (patients <= np.sort(patients[mask])[max_rows - 1]))
