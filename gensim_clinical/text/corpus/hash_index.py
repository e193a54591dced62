"""A compact hash table that assigns consecutive ids to millions of items."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from ...jit import compile_function


def compute_hashes(items: Iterable[Hashable]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, items), np.int64)


class HashIndex:
    """Maps 64-bit hashes to ids from 0, in order of first occurrence.

    >>> index = HashIndex()
    >>> index.add(compute_hashes("aba")).tolist()
    [0, 1, 0]
    >>> index.add_and_flag_new(compute_hashes("cbc")).tolist()
    [True, False, False]
    """

    def __init__(self) -> None:
        self._size = 0
        self._hashes = np.zeros(0, np.int64)  # by id
        self._slots = np.full(1, -1, np.int32)  # open addressing: an id, or -1 if empty

    def __len__(self) -> int:
        return self._size

    def add(self, keys: NDArray[np.int64]) -> NDArray[np.int32]:
        """Insert `keys`, and return their ids."""
        if (max_size := self._size + len(keys)) > len(self._hashes):
            old_keys, capacity = self._hashes[: self._size], 1 << max_size.bit_length()
            self._hashes = np.empty(capacity, np.int64)
            self._slots = np.full(2 * capacity, -1, np.int32)
            self._size = 0
            self.add(old_keys)
        ids = np.empty(len(keys), np.int32)
        self._size = _probe_keys(keys, ids, self._hashes, self._slots, self._size)
        return ids

    def add_and_flag_new(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Insert `keys`, and return a mask of the first occurrences."""
        max_ids = np.maximum.accumulate(np.r_[self._size - 1, self.add(keys)])
        return np.diff(max_ids) > 0


@compile_function
def _probe_keys(
    keys: NDArray[np.int64],
    ids: NDArray[np.int32],
    hashes: NDArray[np.int64],
    slots: NDArray[np.int32],
    size: int,
) -> int:
    """Fill `ids` by linear probing, and return the new size of the table."""
    mask = len(slots) - 1
    for index in range(len(keys)):
        slot = keys[index] & mask
        while slots[slot] >= 0 and hashes[slots[slot]] != keys[index]:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], hashes[size] = size, keys[index]
            size += 1
        ids[index] = slots[slot]
    return size
