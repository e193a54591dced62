"""In-memory dated visits, and the sparse features of their histories."""

from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .dated_demographics import DatedDemographics
from .demographics import count_features
from .history_packing import (
    CHANNEL_COUNT,
    PRESENCE_CHANNEL,
    TIMING_SIZE,
    count_items,
    find_next_records,
)
from .prediction_times import DAY, HistoryRows, count_dated_visits, get_visit_times
from .visits import Visits
from .vocabulary import Vocabulary

#: The input of `HistoryNetwork`, for some rows:
#:
#: - `code_pairs` (n, 2): a row, and a code id in its history.
#: - `target_pairs` (m, 2): a row, and a target in its history.
#: - `code_channels` (n, channels), `target_channels` (m, channels): log(1 + count) of each pair.
#: - `context` (rows, size): totals, timing and demographics.
Features = dict[str, NDArray[Any]]

_EPOCH = np.datetime64(0, "us")


def count_context_features(vocabulary: Vocabulary) -> int:
    """Return the number of columns of `context`."""
    return TIMING_SIZE + CHANNEL_COUNT + count_features(vocabulary.demographics)


class ObservationPeriods:
    """Each patient's period, from the first dated visit to the end of observation, in days.

    Where the end is unknown, the period ends at the last dated visit.
    """

    def __init__(self, visits: Visits) -> None:
        times = get_visit_times(visits)
        self.visit_days = (times - _EPOCH) / DAY
        self.starts = visits.patient_offsets[:-1]
        self.stops = self.starts + count_dated_visits(visits, times)
        has_visit = self.stops > self.starts
        self.first_days, end_days = np.zeros((2, visits.n_patients))
        self.first_days[has_visit] = self.visit_days[self.starts[has_visit]]
        end_days[has_visit] = np.nan
        if visits.ids is not None and "observation_end" in visits.ids:
            ends = visits.ids["observation_end"].to_numpy("datetime64[us]")
            end_days[has_visit] = (ends[self.starts[has_visit]] - _EPOCH) / DAY
        self.is_end_unknown = np.isnan(end_days)
        end_days[self.is_end_unknown] = self.visit_days[self.stops[self.is_end_unknown] - 1]
        self.lengths = np.maximum(end_days - self.first_days, 0)


def count_unknown_ends(visits: Visits) -> list[int]:
    """Return the number of patients with no end of observation, and the number of patients."""
    counts = (ObservationPeriods(part).is_end_unknown.sum() for part in visits.parts())
    return [int(sum(counts)), visits.n_patients]


def fingerprint_dates(visits: Visits) -> str:
    """Return a digest of the times of the visits and of the observation periods."""
    digest = sha256()
    for periods in map(ObservationPeriods, visits.parts()):
        for array in np.nan_to_num(periods.visit_days), periods.lengths, periods.is_end_unknown:
            digest.update(array.tobytes())
    return digest.hexdigest()


class Timeline:
    """Computes features and labels for `HistoryRows` of `visits`, which are in memory.

    `membership` is the indicator matrix of shape (ids, targets).
    """

    def __init__(
        self, visits: Visits, vocabulary: Vocabulary, membership: sparse.csr_array
    ) -> None:
        self.periods = ObservationPeriods(visits)
        self.demographics = DatedDemographics(vocabulary.demographics, visits)
        self._visits, matrix = visits, vocabulary.encode_multi_hot(visits)
        self._records = self.periods.visit_days, matrix.indptr, matrix.indices
        id_count, target_count = membership.shape
        identity = np.arange(id_count + 1, dtype=np.int32)
        self._codes = identity, identity, id_count
        offsets, targets = (
            np.asarray(x, np.int32) for x in (membership.indptr, membership.indices)
        )
        self._targets = offsets, targets, target_count
        self._zero_ranks = np.zeros(id_count, np.int64)

    def compute_features(
        self, rows: HistoryRows, ranks: NDArray[Any] | None = None, limits: Any = None
    ) -> Features:
        """Return the features of `rows`. Row `r` omits the ids with `ranks[id] >= limits[r]`."""
        if ranks is None:
            ranks, limits = self._zero_ranks, np.ones(len(rows), np.int64)
        stops, row_days = self._locate_rows(rows)
        arguments = stops - rows.visit_counts, stops, row_days, limits, *self._records, ranks
        code_pairs, code_counts, timing = count_items(*arguments, *self._codes)
        target_pairs, target_counts, _ = count_items(*arguments, *self._targets)
        totals = [np.bincount(code_pairs[:, 0], column, len(rows)) for column in code_counts.T]
        # Recency instead of the gap, so that an empty history is the limit of a long gap.
        timing[:, -1] = timing[:, PRESENCE_CHANNEL] * 30 / (1 + timing[:, -1])
        summary = np.log1p(np.column_stack([timing, *totals])) / 2 - 0.5
        demographics = self.demographics.encode(stops - 1, rows.elapsed_days)
        return {
            "code_pairs": code_pairs,
            "code_channels": np.log1p(code_counts),
            "target_pairs": target_pairs,
            "target_channels": np.log1p(target_counts),
            "context": np.hstack([summary, demographics], dtype=np.float32),
        }

    def add_labels(self, features: Features, rows: HistoryRows, max_days: float) -> Features:
        """Return `features` with the targets of later visits added to `target_pairs`, and:

        - `follow_up` (rows,): the days of observation after each row, at most `max_days`.
        - `delays` (m,): the days to each pair's next record, or infinity if beyond the follow-up.
        - `is_next` (m,): whether the next visit has the pair's target.
        """
        periods, (stops, row_days) = self.periods, self._locate_rows(rows)
        patient_stops = periods.stops[rows.patients]
        end_days = periods.first_days[rows.patients] + periods.lengths[rows.patients]
        follow_up = np.clip(end_days - row_days, 0, max_days)
        # A prediction time sees all simultaneous visits, so a row between two has no follow-up.
        next_days = periods.visit_days[np.minimum(stops, patient_stops - 1)]
        follow_up[(stops < patient_stops) & (next_days <= row_days)] = 0
        pairs, delays, is_next = find_next_records(
            *(stops, patient_stops, row_days, follow_up),
            *(*self._records, *self._targets, features["target_pairs"]),
        )
        added_count = len(pairs) - len(features["target_pairs"])
        return features | {
            "target_pairs": pairs,
            "target_channels": np.pad(features["target_channels"], [(0, added_count), (0, 0)]),
            "follow_up": follow_up.astype(np.float32),
            "delays": delays,
            "is_next": is_next,
        }

    def _locate_rows(self, rows: HistoryRows) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the index after each row's last visit, or 0 if it has none, and the row's day."""
        stops, row_days = rows.get_last_visits(self._visits) + 1, rows.elapsed_days.copy()
        row_days[stops > 0] += self.periods.visit_days[stops[stops > 0] - 1]
        return stops, row_days
