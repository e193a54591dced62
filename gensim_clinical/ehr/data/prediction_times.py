"""Prediction times: reading a label table, and locating each of its rows in the visits."""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...persistence.input_files import record_input_files
from ...segments import compute_offsets
from ...tables import Table
from ..codes.zero_restoration import SCIENTIFIC_NOTATION_PATTERN
from .disk_visits import concatenate_visits
from .partial_visits import detect_partial_visits, truncate_patients
from .ragged import search_segments
from .statistics import validate_visits
from .visits import Visits

SUBJECT_COLUMN, TIME_COLUMN = "subject_id", "prediction_time"
DAY = np.timedelta64(1, "D")

_COPIES_PER_PART = 1024
_ISO_TIME_PATTERN = r"\d{4}-\d\d-\d\d([ T].*)?"


@dataclass(frozen=True)
class HistoryRows:
    """Row `i` is the first `visit_counts[i]` visits of patient `patients[i]`.

    Its time is `elapsed_days[i]` after the last of those visits. An absent patient has index -1.
    """

    patients: NDArray[np.int64]
    visit_counts: NDArray[np.int64]
    elapsed_days: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.patients)

    def __getitem__(self, rows: Any) -> "HistoryRows":
        return HistoryRows(self.patients[rows], self.visit_counts[rows], self.elapsed_days[rows])

    def get_last_visits(self, visits: Visits) -> NDArray[np.int64]:
        """Return the index in `visits` of each row's last visit, or -1 for an empty history."""
        stops = visits.patient_offsets[self.patients] + self.visit_counts
        return np.where(self.visit_counts > 0, stops - 1, -1)


def read_prediction_times(at: Any) -> pd.DataFrame:
    """Return the columns `subject_id`, as text, and `prediction_time` of a frame or table file."""
    table = Table(at, expect=[SUBJECT_COLUMN, TIME_COLUMN])
    columns = [SUBJECT_COLUMN, TIME_COLUMN]
    batches = [
        pd.DataFrame({name: cells.to_pandas() for name, cells in zip(columns, batch, strict=True)})
        for part in table.parts
        for batch in part.iterate_batches(part.select_columns(columns))
    ]
    frame = pd.concat(batches or [pd.DataFrame(columns=columns)], ignore_index=True)
    subjects, texts = (frame[name].astype("string").fillna("").str.strip() for name in columns)
    for name, values in zip(columns, (subjects, texts), strict=True):
        if missing_count := int((values == "").sum()):
            raise InputError(f"{table} has {missing_count:,} rows with no {name}")
    if (is_rounded := subjects.str.fullmatch(SCIENTIFIC_NOTATION_PATTERN)).any():
        raise InputError(
            f"{table.locate(SUBJECT_COLUMN, subjects[is_rounded].iloc[0])}: a spreadsheet or a "
            "float column has rounded this id; store ids as integers or text"
        )
    subjects = subjects.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    iso_texts = texts.where(texts.str.fullmatch(_ISO_TIME_PATTERN))
    times = pd.to_datetime(iso_texts, format="ISO8601", utc=True, errors="coerce")
    if times.isna().any():
        location = table.locate(TIME_COLUMN, texts[times.isna()].iloc[0])
        raise InputError(f"{location}: expected a date or time such as 2020-04-23 14:30")
    result = pd.DataFrame(
        {
            SUBJECT_COLUMN: subjects.str.normalize("NFC"),
            TIME_COLUMN: times.dt.tz_localize(None).dt.as_unit("us"),
        }
    )
    record_input_files(result, table)
    return result


def get_visit_times(visits: Visits) -> NDArray[np.datetime64]:
    """Return the time of each visit, in microseconds. Undated visits are NaT, and come last."""
    times = None if visits.ids is None else visits.ids.get("time")
    if times is None or times.dtype.kind != "M":
        raise InputError(
            "History2Vec and at= need dated visits: give read_visits one column of dates as "
            "time=, or use Med2Vec without at=, which needs only the order of visits"
        )
    values = np.asarray(times.to_numpy("datetime64[us]"))
    keys = _get_sort_keys(values)
    is_decrease = np.concatenate([[False], keys[1:] < keys[:-1], [False]])
    is_decrease[visits.patient_offsets] = False
    if is_decrease.any():
        raise InputError("each patient's visits must be sorted by ids['time'], undated visits last")
    return values


def count_dated_visits(visits: Visits, times: NDArray[Any] | None = None) -> NDArray[np.int64]:
    """Return the number of dated visits of each patient. `times` is from `get_visit_times`."""
    is_dated = ~np.isnat(get_visit_times(visits) if times is None else times)
    return np.diff(compute_offsets(is_dated)[visits.patient_offsets])


def check_dates(visits: Visits) -> NDArray[np.int64]:
    """Return the number of dated visits of each patient, and warn if some visits have no date.

    Raises `InputError` if no visit has one.
    """
    counts = np.concatenate([count_dated_visits(part) for part in visits.parts()])
    dated_count = int(counts.sum())
    if len(visits) and not dated_count:
        raise InputError("no visit has a date: use Med2Vec, which needs only the order of visits")
    if undated_count := len(visits) - dated_count:
        message = f"left out {undated_count:,} of {len(visits):,} visits as undated"
        warnings.warn(f"{message}; Med2Vec without at= uses them", stacklevel=4)
    return counts


def locate_histories(visits: Visits, times: pd.DataFrame) -> HistoryRows:
    """Return the completed visits before each row of a `read_prediction_times` result."""
    subject_indices, subjects = times[SUBJECT_COLUMN].factorize()
    patients = _find_patients(validate_visits(visits), subjects)[subject_indices]
    rows = HistoryRows(patients, np.zeros_like(patients), np.zeros(len(patients)))
    row_times = times[TIME_COLUMN].to_numpy("datetime64[us]")
    for indices, part, part_rows in iterate_histories(visits, rows):
        is_present = part_rows.patients >= 0
        indices, part_patients = indices[is_present], part_rows.patients[is_present]
        visit_times, starts = get_visit_times(part), part.patient_offsets[part_patients]
        stops = search_segments(
            _get_sort_keys(visit_times),
            starts,
            part.patient_offsets[part_patients + 1],
            _get_sort_keys(row_times[indices]),
        )
        rows.visit_counts[indices] = stops - starts
        indices, stops = indices[stops > starts], stops[stops > starts]
        rows.elapsed_days[indices] = (row_times[indices] - visit_times[stops - 1]) / DAY
    return rows


def locate_last_visits(
    visits: Visits, each_visit: bool = False, counts: NDArray[np.int64] | None = None
) -> HistoryRows:
    """Return a row at each patient's last dated visit or, with `each_visit`, at every visit.

    `counts` is the result of `check_dates`, if the caller has it.
    """
    if counts is None:
        counts = np.concatenate(list(map(count_dated_visits, validate_visits(visits).parts())))
    patients = np.arange(len(counts))
    if each_visit:
        totals = np.diff(visits._read_patient_offsets())
        patients = np.repeat(patients, totals)
        ranks = np.arange(1, len(patients) + 1) - compute_offsets(totals)[patients]
        counts = np.minimum(ranks, counts[patients])
    return HistoryRows(patients, counts, np.zeros(len(patients)))


def select_histories(visits: Visits, times: pd.DataFrame) -> tuple[Visits, HistoryRows]:
    """Return visits, and rows in them, with the records up to each of `times`."""
    rows = locate_histories(visits, times)
    selected = np.unique(rows.patients[rows.patients >= 0])
    if len(selected) < visits.n_patients:
        visits = visits.select(selected)
        patients = np.where(rows.patients >= 0, selected.searchsorted(rows.patients), -1)
        rows = replace(rows, patients=patients)
    check_dates(visits)
    visits, rows = include_partial_visits(visits, rows, times)
    if empty_count := np.count_nonzero(rows.visit_counts == 0):
        warnings.warn(
            f"{empty_count:,} of {len(rows):,} prediction times have no earlier record, including "
            f"{np.sum(rows.patients < 0):,} whose {SUBJECT_COLUMN} is not in these visits",
            stacklevel=4,
        )
    return visits, rows


def include_partial_visits(
    visits: Visits, rows: HistoryRows, times: pd.DataFrame
) -> tuple[Visits, HistoryRows]:
    """Point each row whose time is during a visit to an appended, truncated copy of its patient."""
    row_times, is_partial = times[TIME_COLUMN].to_numpy("datetime64[us]"), np.zeros(len(rows), bool)
    for indices, part, part_rows in iterate_histories(visits, rows):
        is_partial[indices] = detect_partial_visits(
            part, part_rows.patients, part_rows.visit_counts, row_times[indices]
        )
    if not is_partial.any():
        return visits, rows
    partial_indices, rows = np.flatnonzero(is_partial), deepcopy(rows)

    def generate_copies() -> Iterator[Visits]:
        patient_count = visits.n_patients
        for indices, part, part_rows in iterate_histories(visits, rows[partial_indices]):
            for start in range(0, len(indices), _COPIES_PER_PART):
                chunk = slice(start, start + _COPIES_PER_PART)
                updated = partial_indices[indices[chunk]]
                copies = truncate_patients(part, part_rows.patients[chunk], row_times[updated])
                last_times = get_visit_times(copies)[copies.patient_offsets[1:] - 1]
                rows.patients[updated] = patient_count + np.arange(len(updated))
                rows.visit_counts[updated] = np.diff(copies.patient_offsets)
                rows.elapsed_days[updated] = (row_times[updated] - last_times) / DAY
                patient_count += len(updated)
                yield copies

    return concatenate_visits(chain(visits.parts(), generate_copies())), rows


def iterate_histories(
    visits: Visits, rows: HistoryRows
) -> Iterator[tuple[NDArray[np.intp], Visits, HistoryRows]]:
    """Yield, for each part of `visits` with rows: their indices, the part, and the rows in it."""
    order = np.argsort(rows.patients, kind="stable")
    sorted_patients, first_patient, start = rows.patients[order], 0, 0
    for part in visits.parts():
        stop = int(sorted_patients.searchsorted(first_patient + part.n_patients))
        if stop > start:  # absent patients sort first, so they go with the first part
            part_rows = rows[order[start:stop]]
            part_rows.patients[:] -= first_patient
            yield order[start:stop], part, part_rows
        if stop == len(rows):
            return
        first_patient, start = first_patient + part.n_patients, stop


def _find_patients(visits: Visits, subjects: pd.Index) -> NDArray[np.int64]:
    """Return the patient index of each of the distinct `subjects`, or -1.

    A subject with no exact match also matches an id with leading zeros, which numbers omit.
    """
    exact, padded, first_patient = np.full(len(subjects), -1), np.full(len(subjects), -1), 0
    match_counts = np.zeros((2, len(subjects)), int)
    for part in visits.parts():
        get_visit_times(part)
        if part.ids is None or "patient" not in part.ids:
            raise InputError("at= requires patient ids: read the visits with patient=")
        indices = np.flatnonzero(np.diff(part.patient_offsets))
        ids = part.ids["patient"].iloc[part.patient_offsets[indices]].astype("str")
        stripped_ids = ids.str.replace(r"^0+(\d+)$", r"\1", regex=True)
        for patients, counts, keys in zip(
            (exact, padded), match_counts, (ids, stripped_ids), strict=True
        ):
            is_match = keys.isin(subjects).to_numpy()
            matches = subjects.get_indexer(keys[is_match])
            patients[matches] = first_patient + indices[is_match]
            np.add.at(counts, matches, 1)
        first_patient += part.n_patients
    counts = np.where(exact >= 0, match_counts[0], match_counts[1])
    if ambiguous_count := np.count_nonzero(counts > 1):
        raise InputError(f"{ambiguous_count:,} values of {SUBJECT_COLUMN} match several patients")
    return np.where(exact >= 0, exact, padded)


def _get_sort_keys(times: NDArray[np.datetime64]) -> NDArray[np.int64]:
    return np.where(np.isnat(times), np.iinfo(np.int64).max, times.view(np.int64))
