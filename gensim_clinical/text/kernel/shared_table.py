"""A weight table that threads update concurrently, with thread-local copies of its first rows.

Every thread writes the rows of the most frequent words constantly, and the resulting cache-line
contention makes several cores slower than one. A thread therefore updates its own aligned copy of
such a row, and merges it after a fixed number of uses and at the end of each chunk.
"""

from typing import NamedTuple, Self

import numpy as np

from . import simd
from .compilation import compile_inline
from .prefetching import enqueue_prefetch
from .rows import (
    FloatArray,
    Int32Array,
    Int64Array,
    allocate_aligned_rows,
    get_address,
    subtract_rows,
)
from .simd import VectorType, get_pointer

_MERGE_PREFETCH_DISTANCE = 4  # in rows


class MergePolicy(NamedTuple):
    """Which rows are thread-local, and how they are merged."""

    local_row_count: int
    interval: int  # in uses of a row
    update_scale: float


class SharedTable(NamedTuple):
    """One thread's view of a table."""

    shared: FloatArray
    local: FloatArray  # this thread's copy of the first rows
    initial: FloatArray  # those rows after their last merge
    use_counts: Int32Array  # since the last merge; the last element stays 0, for all other rows
    due_rows: Int32Array  # a stack of the rows to merge, whose first element is its size
    policy: MergePolicy
    prefetch_queue: Int64Array

    @classmethod
    def from_array(cls, array: FloatArray, policy: MergePolicy, prefetch_queue: Int64Array) -> Self:
        row_count, vector_size = array[: policy.local_row_count].shape
        local, initial = (allocate_aligned_rows(row_count, vector_size) for _ in range(2))
        local[:, :vector_size] = array[:row_count]
        initial[:] = local
        use_counts, due_rows = np.zeros(row_count + 1, np.int32), np.zeros(row_count + 1, np.int32)
        return cls(array, local, initial, use_counts, due_rows, policy, prefetch_queue)


@compile_inline
def get_row_address(table: SharedTable, row: int) -> int:
    local, shared = get_address(table.local, row), get_address(table.shared, row)
    return local if row < len(table.local) else shared


@compile_inline
def request_row(table: SharedTable, row: int, use_count: int) -> int:
    """Count upcoming uses of a row, schedule its prefetch, and return its address."""
    use_counts, index = get_pointer(table.use_counts), min(row, len(table.local))
    old_count = use_counts[index]
    use_counts[index] = new_count = old_count + use_count * (row < len(table.local))
    if (old_count < table.policy.interval) & (table.policy.interval <= new_count):
        due_rows = get_pointer(table.due_rows)
        due_rows[0] += 1
        due_rows[due_rows[0]] = row
        enqueue_prefetch(table.prefetch_queue, get_address(table.shared, row))
    address = get_row_address(table, row)
    enqueue_prefetch(table.prefetch_queue, address)
    return address


@compile_inline
def _merge_row(table: SharedTable, row: int, vector_type: VectorType) -> None:
    """Add this thread's update of a row to the shared row, and copy the result."""
    shared, local = get_address(table.shared, row), get_address(table.local, row)
    initial = get_address(table.initial, row)
    simd.accumulate(shared, subtract_rows(vector_type, local, initial), table.policy.update_scale)
    merged = simd.load(vector_type, shared)
    simd.store(local, merged)
    simd.store(initial, merged)
    table.use_counts[row] = 0


@compile_inline
def merge_due_rows(table: SharedTable, vector_type: VectorType) -> None:
    due_rows = get_pointer(table.due_rows)
    for index in range(due_rows[0]):
        _merge_row(table, due_rows[index + 1], vector_type)
    due_rows[0] = 0


@compile_inline
def merge_all_rows(table: SharedTable, vector_type: VectorType) -> None:
    for row in range(len(table.local)):
        simd.prefetch(vector_type, get_address(table.shared, row + _MERGE_PREFETCH_DISTANCE))
        _merge_row(table, row, vector_type)
