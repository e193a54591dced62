"""Addressing and updating rows of float32 tables."""

import numpy as np
from numpy.typing import NDArray

from . import simd
from .compilation import compile_inline
from .simd import CACHE_LINE_BYTES, Pointer, VectorType

FloatArray = NDArray[np.float32]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]


def allocate_aligned_rows(row_count: int, vector_size: int) -> FloatArray:
    """Return uninitialized rows, which are padded so that each starts a cache line."""
    line_size = CACHE_LINE_BYTES // 4
    row_size = vector_size + -vector_size % line_size
    memory = np.empty(row_count * row_size + line_size, np.float32)
    start = -memory.ctypes.data // 4 % line_size
    return memory[start : start + row_count * row_size].reshape(row_count, row_size)


@compile_inline
def get_address(array: FloatArray, row: int) -> int:
    return int(np.int64(array.ctypes.data) + array.strides[0] * row)


@compile_inline
def subtract_rows(vector_type: VectorType, address: int, other_address: int) -> Pointer:
    return simd.subtract(simd.load(vector_type, address), simd.load(vector_type, other_address))
