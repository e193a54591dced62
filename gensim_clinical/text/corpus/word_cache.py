"""A cache of word ids that is searched by compiled code, which is faster than a `dict` of words."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...jit import compile_function
from .hash_index import HashIndex

_MAX_CACHED_WORDS = 1 << 21
_BLOCK_BYTES = 8


class WordCache:
    """Calls `lookup` on the words that it has not seen, in order of first occurrence.

    Strings are identified by 64-bit hashes. A batch that contains other words is not cached.

    >>> WordCache().get_ids(["no", "pain", "no"], lambda words: list(map(len, words))).tolist()
    [2, 4, 2]
    """

    _ids: NDArray[np.int32]

    def __init__(self) -> None:
        self._clear()

    def get_ids(self, words: list[Any], lookup: Callable[[list[Any]], Any]) -> NDArray[np.int32]:
        """Return the id of each of `words`. `lookup` must always give a word the same id."""
        if (hashes := _hash_strings(words)) is None:
            return np.asarray(lookup(words), np.int32)
        if len(self._ids) > _MAX_CACHED_WORDS:
            self._clear()
        entries, old_size = self._index.add(hashes), len(self._ids)
        new_positions = np.flatnonzero(entries >= old_size)
        entry_positions = np.empty(len(self._index) - old_size, np.intp)
        entry_positions[entries[new_positions] - old_size] = new_positions
        new_ids = lookup([words[position] for position in entry_positions.tolist()])
        self._ids = np.append(self._ids, np.asarray(new_ids, np.int32))
        return self._ids.take(entries)

    def _clear(self) -> None:
        self._index, self._ids = HashIndex(), np.zeros(0, np.int32)


def _hash_strings(words: list[Any]) -> NDArray[np.int64] | None:
    """Return the hashes of `words`, or None if one is not a string or contains a null character."""
    try:
        text = "\0".join(words).encode(errors="surrogatepass") + bytes(_BLOCK_BYTES)
    except TypeError:
        return None
    word_ends = np.flatnonzero(np.frombuffer(text, np.uint8)[: 1 - _BLOCK_BYTES] == 0)
    if len(word_ends) != len(words):
        return None
    # Overlapping blocks, one at each byte of the text.
    blocks = np.ndarray(len(text) + 1 - _BLOCK_BYTES, "<u8", text, strides=(1,))
    _replace_with_hashes(word_ends, blocks)
    return word_ends


@compile_function
def _replace_with_hashes(word_ends: NDArray[np.int64], blocks: NDArray[np.uint64]) -> None:
    """Hash each word's blocks with MurmurHash3's finalizer, which is a bijection."""
    start = 0
    for index in range(len(word_ends)):
        stop, state = word_ends[index], np.uint64(0)
        for offset in range(start, stop, _BLOCK_BYTES):
            # The shift discards the bytes after the word.
            excess_bits = np.uint64(8 * max(offset + _BLOCK_BYTES - stop, 0))
            state ^= blocks[offset] << excess_bits
            state = (state ^ (state >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
            state = (state ^ (state >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)
            state ^= state >> np.uint64(33)
        word_ends[index], start = state, stop + 1
