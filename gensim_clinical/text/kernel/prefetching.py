"""A queue that spreads prefetches between computations, since a burst of them stalls the CPU."""

import numpy as np

from . import simd
from .compilation import compile_inline
from .rows import Int64Array
from .simd import VectorType, get_pointer

_CAPACITY = 64  # a power of two; when the queue is full, the oldest address is lost
_HEAD, _TAIL = _CAPACITY, _CAPACITY + 1  # the indices of two counters after the addresses


def allocate_prefetch_queue() -> Int64Array:
    return np.zeros(_CAPACITY + 2, np.int64)


@compile_inline
def enqueue_prefetch(queue: Int64Array, address: int) -> None:
    items = get_pointer(queue)
    tail = items[_TAIL]
    items[tail & (_CAPACITY - 1)], items[_TAIL] = address, tail + 1


@compile_inline
def prefetch_next_row(queue: Int64Array, vector_type: VectorType) -> None:
    items = get_pointer(queue)
    head = max(items[_HEAD], items[_TAIL] - _CAPACITY)
    if head < items[_TAIL]:
        simd.prefetch(vector_type, items[head & (_CAPACITY - 1)])
        items[_HEAD] = head + 1
