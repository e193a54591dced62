"""Histories as of a time during a visit, when only some of its codes were recorded."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...segments import compute_offsets, gather_segments
from .dated_demographics import DAYS_PER_YEAR, is_age
from .visits import Visits

#: With a demographic's name, the column of `ids` that has when it was recorded during each visit.
LATE_TIME_PREFIX = "time_of_"


def detect_partial_visits(
    visits: Visits, patients: NDArray[Any], visit_counts: NDArray[Any], times: NDArray[Any]
) -> NDArray[np.bool_]:
    """Return whether a patient has a code by each time, after their first `visit_counts` visits."""
    if visits._code_times is None:
        return np.zeros(len(patients), bool)
    entry_offsets = visits.visit_offsets[visits.patient_offsets]
    owners = np.repeat(np.arange(visits.n_patients), np.diff(entry_offsets))
    # The earliest time from each code to the patient's last. An undated code stays NaT.
    earliest = pd.Series(visits._code_times[::-1]).groupby(owners[::-1]).cummin().to_numpy()[::-1]
    entries = visits.visit_offsets[visits.patient_offsets[patients] + visit_counts]
    is_partial: NDArray[np.bool_] = (patients >= 0) & (entries < entry_offsets[patients + 1])
    is_partial[is_partial] = earliest[entries[is_partial]] <= times[is_partial]
    return is_partial


def truncate_patients(visits: Visits, patients: NDArray[Any], times: NDArray[Any]) -> Visits:
    """Return a copy of each of `patients` with only the codes recorded by its time.

    A visit that ends later is dated by its last remaining code, and its `age` is as of then. A
    demographic that it records later has the value of an earlier visit, or is missing.
    """
    copies = visits._take_patients(patients)
    assert copies.ids is not None  # it has the times that the caller used
    owners = np.repeat(np.arange(len(patients)), np.diff(copies.patient_offsets))
    entry_visits = np.repeat(np.arange(len(copies)), np.diff(copies.visit_offsets))
    code_times = copies.get_code_times()
    is_recorded = code_times <= times[owners[entry_visits]]
    last_times = pd.Series(code_times[is_recorded]).groupby(entry_visits[is_recorded]).max()
    old_times = copies.ids["time"]
    new_times = old_times.where(old_times <= times[owners], last_times.reindex(old_times.index))
    copies.ids["time"] = new_times
    if (demographics := copies.demographics) is not None:
        for name in filter(is_age, demographics.select_dtypes("number")):
            shifts = (old_times - new_times) / pd.Timedelta(days=DAYS_PER_YEAR)
            demographics[name] = demographics[name] - shifts.fillna(0)

    rows = np.lexsort([new_times, owners])
    rows = rows[new_times.notna().to_numpy()[rows]]
    recorded_offsets = compute_offsets(is_recorded)[copies.visit_offsets]
    entries, visit_offsets = gather_segments(recorded_offsets, rows)
    truncated = Visits(
        copies.codes,
        visit_offsets=visit_offsets,
        patient_offsets=compute_offsets(np.bincount(owners[rows], minlength=len(patients))),
        **copies._get_code_fields(np.flatnonzero(is_recorded)[entries]),
        **copies._get_frame_rows(rows),
    )
    _replace_late_demographics(truncated, owners[rows], times)
    return truncated


def _replace_late_demographics(visits: Visits, owners: NDArray[Any], times: NDArray[Any]) -> None:
    """Replace each value recorded after `times[owners]` with the patient's previous value."""
    if visits.demographics is None or visits.ids is None:
        return
    for name, values in visits.demographics.items():
        if (late_times := visits.ids.get(f"{LATE_TIME_PREFIX}{name}")) is not None:
            is_late = late_times > times[owners]
            previous_values = values.mask(is_late).groupby(owners).ffill()
            visits.demographics[name] = values.mask(is_late, previous_values)
