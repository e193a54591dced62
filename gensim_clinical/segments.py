"""Index arithmetic on a flat array that consists of consecutive segments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_offsets(sizes: ArrayLike) -> NDArray[np.int64]:
    """Return the `len(sizes) + 1` offsets of consecutive segments of these sizes."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def concatenate_ranges(starts: NDArray[Any], stops: NDArray[Any]) -> NDArray[np.int64]:
    """Return the integers of all of the ranges.

    >>> concatenate_ranges(np.array([1, 7, 9]), np.array([3, 7, 10])).tolist()
    [1, 2, 9]
    """
    sizes = np.maximum(stops - starts, 0)
    indices: NDArray[np.int64] = np.repeat(starts - compute_offsets(sizes)[:-1], sizes)
    indices += np.arange(len(indices))
    return indices


def gather_segments(
    offsets: NDArray[np.int64], segments: NDArray[Any]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the flat indices of the values in `segments`, and the offsets of the result."""
    starts, stops = offsets[segments], offsets[segments + 1]
    return concatenate_ranges(starts, stops), compute_offsets(stops - starts)
