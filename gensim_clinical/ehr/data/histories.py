"""Patient histories, as causal decayed sums and as padded arrays."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...jit import compile_function

Array = NDArray[Any]

#: The factor by which a code's weight in a history decays with each visit that lacks it.
DEFAULT_FADE = 0.9
_MAX_CHUNK_VALUES = 2**20


def split_patient_offsets(patient_offsets: Array, width: int) -> Iterator[Array]:
    """Yield slices of `patient_offsets` of bounded size, given `width` values per visit.

    Patients without visits are omitted.
    """
    starts = np.arange(0, patient_offsets[-1], _MAX_CHUNK_VALUES // width + 1)
    boundaries = [*np.searchsorted(patient_offsets, starts), len(patient_offsets) - 1]
    for first, last in pairwise(boundaries):
        if len(offsets := np.unique(patient_offsets[first : last + 1])) > 1:
            yield offsets


def select_visit_indices(offsets: Array, each_visit: bool) -> Array:
    """Return the indices of all visits within `offsets`, or of each patient's last visit."""
    return np.arange(offsets[0], offsets[-1]) if each_visit else offsets[1:] - 1


@compile_function
def apply_decayed_mean(rows: Array, offsets: Array, fade: np.float32) -> None:
    """Replace each row, in place, with the decayed mean of its patient's rows so far."""
    for patient in range(len(offsets) - 1):
        total = 1.0
        for visit in range(offsets[patient] + 1, offsets[patient + 1]):
            total = total * float(fade) + 1
            current = rows[visit]
            previous = rows[visit - 1]
            previous_weight = np.float32(1 - 1 / total)
            for column in range(len(current)):
                current[column] += previous_weight * (previous[column] - current[column])


@compile_function
def compute_decayed_sums(
    visit_offsets: Array,
    ids: Array,
    offsets: Array,
    output_visits: Array,
    code_rows: Array,
    fade: np.float32,
) -> Array:
    """Return `W_c x` at each of `output_visits`, where `x` has each code's decayed weight."""
    sums = np.empty((len(output_visits), code_rows.shape[1]), np.float32)
    last_visit_by_code, output_row = np.full(len(code_rows), -1), 0
    total = np.empty(code_rows.shape[1], np.float32)
    for patient in range(len(offsets) - 1):
        total[:] = 0
        for visit in range(offsets[patient], offsets[patient + 1]):
            total *= fade
            for code in ids[visit_offsets[visit] : visit_offsets[visit + 1]]:
                # Restore the code's weight to 1.
                decayed_weight = fade ** (visit - last_visit_by_code[code]) * (
                    last_visit_by_code[code] >= offsets[patient]
                )
                last_visit_by_code[code] = visit
                weight = np.float32(1 - decayed_weight)
                row = code_rows[code]
                for column in range(len(total)):
                    total[column] += weight * row[column]
            while output_row < len(output_visits) and visit == output_visits[output_row]:
                for column in range(len(total)):
                    sums[output_row, column] = total[column]
                output_row += 1
    return sums


def pad_by_patient(rows: NDArray[Any], patient_offsets: NDArray[np.int64]) -> NDArray[Any]:
    """Reshape per-visit `rows` to `(patients, visits, ...)`, padded with zeros."""
    lengths = np.diff(patient_offsets)
    mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
    padded = np.zeros((*mask.shape, *rows.shape[1:]), rows.dtype)
    padded[mask] = rows
    return padded
