"""The forms in which both models return vectors and next-visit predictions."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...persistence.input_files import get_input_files
from ...vectors.exports import write_rows
from ..data.partial_visits import LATE_TIME_PREFIX
from ..data.prediction_times import HistoryRows, read_prediction_times, select_histories
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary

Vectors = NDArray[np.float32]

_ROWS_PER_WRITE = 2**18


def allocate_vectors(row_count: int, size: int) -> Vectors:
    """Return a zero matrix, or raise a `MemoryError` that points to `write_vectors`."""
    try:
        return np.zeros((row_count, size), np.float32)
    except MemoryError:
        problem = f"{row_count:,} vectors need {4e-9 * row_count * size:,.0f} GB"
        raise MemoryError(f"{problem}: write them to a file with write_vectors") from None


def check_row_options(at: Any, each_visit: bool) -> None:
    """Raise `InputError` if both options select the rows."""
    if at is not None and each_visit:
        raise InputError("at= gives a row per prediction time, so there cannot be one per visit")


def get_row_labels(visits: Visits, each_visit: bool) -> pd.DataFrame | None:
    """Return the ids of each visit, or of each patient."""
    if visits.ids is None:
        return None
    if each_visit:
        late_columns = [name for name in visits.ids if str(name).startswith(LATE_TIME_PREFIX)]
        return visits.ids.drop(columns=["observation_end", *late_columns], errors="ignore")
    has_visit = np.diff(visits.patient_offsets) > 0
    return visits.ids.filter(["patient"]).reindex(
        np.where(has_visit, visits.patient_offsets[:-1], -1)
    )


def write_vectors_at(
    model: Any,
    visits: Visits,
    at: Any,
    path: str | os.PathLike[str],
    encode_rows: Callable[[Visits, HistoryRows], Vectors],
) -> int:
    """Write a vector for each row of `at`, in bounded memory, and return the number of rows."""
    times = read_prediction_times(at)
    inputs = get_input_files(visits, model, times)
    visits, rows = select_histories(visits, times)
    model.vocabulary.check_visits(visits)
    starts = range(0, len(rows) or 1, _ROWS_PER_WRITE)
    chunks = (slice(start, start + _ROWS_PER_WRITE) for start in starts)
    parts = ((encode_rows(visits, rows[chunk]), times[chunk]) for chunk in chunks)
    write_rows(path, parts, len(rows), inputs)
    return len(rows)


class TargetRanker:
    """Lists the most probable of the targets `names`, with the description of each code."""

    def __init__(self, names: Sequence[str], vocabulary: Vocabulary) -> None:
        descriptions = dict(zip(vocabulary.codes, vocabulary.descriptions, strict=True))
        self._names = pd.Categorical.from_codes(np.arange(len(names)), names)
        self._descriptions = pd.Categorical([descriptions.get(name, "") for name in names])

    def rank_targets(
        self, chunks: Iterable[tuple[NDArray[Any], Vectors]], topn: int, row_column: str
    ) -> pd.DataFrame:
        """Return `topn` targets per row, given chunks of row indices and probabilities."""
        topn = min(topn, len(self._names))
        results: list[Any] = [
            (np.empty(0, int), np.empty((0, topn), int), np.empty((0, topn), np.float32))
        ]
        for rows, probabilities in chunks:
            indices = np.arange(len(rows))[:, None]
            top = np.argpartition(-probabilities, topn - 1, axis=1)[:, :topn]
            top = top[indices, np.argsort(-probabilities[indices, top])]
            results.append((rows, top, probabilities[indices, top]))
        rows, targets, probabilities = map(np.concatenate, zip(*results, strict=True))
        order = np.argsort(rows, kind="stable")
        targets = targets[order].ravel()
        columns = {
            row_column: np.repeat(rows[order], topn),
            "rank": np.tile(np.arange(1, topn + 1), len(rows)),
            "target": self._names[targets],
            "description": self._descriptions[targets],
            "share": probabilities[order].ravel(),
        }
        return pd.DataFrame(columns, copy=False)
