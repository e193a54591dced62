"""Ragged arrays: a flat array of values, and the start offset of each segment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def deduplicate_codes(
    visit_indices: NDArray[Any], codes: NDArray[Any], visit_count: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Sort and deduplicate (visit index, code) pairs into `code_ids` and `visit_offsets`."""
    pairs = _pack_pairs(visit_indices, codes)
    pairs.sort()
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]]
    return pairs.astype(np.int32), np.searchsorted(pairs, np.arange(visit_count + 1) << 32)


def find_first_times(
    visit_indices: NDArray[Any], codes: NDArray[Any], times: NDArray[Any]
) -> NDArray[Any]:
    """Return the minimum of `times` for each distinct pair, in the order of `deduplicate_codes`."""
    pairs = _pack_pairs(visit_indices, codes)
    order = pairs.argsort()
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    return np.minimum.reduceat(times[order], starts)


def _pack_pairs(visit_indices: NDArray[Any], codes: NDArray[Any]) -> NDArray[np.int64]:
    pairs = visit_indices.astype(np.int64) << 32
    pairs |= codes
    return pairs


def search_segments(
    values: NDArray[Any], starts: NDArray[Any], stops: NDArray[Any], queries: NDArray[Any]
) -> NDArray[np.int64]:
    """Return the index after the last value <= each query, in its sorted `values[start:stop]`."""
    low, high = starts.astype(np.int64), stops.astype(np.int64)
    while len(active := np.flatnonzero(low < high)):
        middle = (low[active] + high[active]) // 2
        is_right = values[middle] <= queries[active]
        low[active[is_right]], high[active[~is_right]] = middle[is_right] + 1, middle[~is_right]
    return low
