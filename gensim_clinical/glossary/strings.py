"""Sequences and mappings of strings that are stored in a few NumPy arrays.

They contain no Python object per string, so they are compact, and load without being rebuilt.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

#: Named arrays. The names of the arrays of one structure start with the structure's name.
Arrays = dict[str, NDArray[Any]]

_STRINGS_PER_CHUNK = 1 << 12


def create_view(values: NDArray[Any]) -> Sequence[int]:
    """Return a view whose items are Python integers, which is faster to index than an array."""
    return np.require(values, requirements="A").data


def compact_integers(values: Any) -> NDArray[np.unsignedinteger]:
    """Return non-negative `values` as an array of the smallest sufficient type."""
    values = np.asarray(values)
    return np.asarray(values, np.min_scalar_type(int(values.max(initial=0))))


def encode_strings(name: str, strings: Iterable[str]) -> Arrays:
    """Return the arrays of a `StringArray`."""
    content, offsets = bytearray(), array("q", [0])
    for string in strings:
        content += string.encode("utf-8", "surrogatepass")
        offsets.append(len(content))
    return {
        f"{name}.bytes": np.frombuffer(content, np.uint8),
        f"{name}.offsets": compact_integers(offsets),
    }


class StringArray:
    """An immutable sequence of strings, which are decoded on access.

    >>> strings = StringArray("words", encode_strings("words", ["Ménière", "", "gout"]))
    >>> strings[0], strings.decode_range(1, 3)
    ('Ménière', ['', 'gout'])
    """

    def __init__(self, name: str, arrays: Arrays) -> None:
        self._bytes = arrays[f"{name}.bytes"].data
        self._offsets = create_view(arrays[f"{name}.offsets"])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        content = self._bytes[self._offsets[index] : self._offsets[index + 1]]
        return str(content, "utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        starts = range(0, len(self), _STRINGS_PER_CHUNK)
        return chain.from_iterable(self.decode_range(n, n + _STRINGS_PER_CHUNK) for n in starts)

    def decode_range(self, start: int, stop: int) -> list[str]:
        content, ranges = self._bytes, pairwise(self._offsets[start : stop + 1])
        return [str(content[first:last], "utf-8", "surrogatepass") for first, last in ranges]


def encode_multimap(name: str, items: Iterable[tuple[str, int]]) -> Arrays:
    """Return the arrays of a `StringMultimap` that has an entry per `(key, value)` item."""
    hashes, values = array("I"), array("I")

    def iter_keys() -> Iterator[str]:
        for key, value in items:
            hashes.append(_hash_key(key))
            values.append(value)
            yield key

    arrays = encode_strings(f"{name}.keys", iter_keys())
    order = np.argsort(hashes, kind="stable")
    return arrays | {
        f"{name}.values": compact_integers(values),
        f"{name}.sorted_hashes": np.asarray(hashes)[order],
        f"{name}.entries_by_hash": compact_integers(order),
    }


class StringMultimap(Mapping[str, tuple[int, ...]]):
    """An immutable mapping from each key to its distinct values, in order of insertion.

    >>> index = StringMultimap("index", encode_multimap("index", [("a", 3), ("A", 1), ("a", 2)]))
    >>> index["a"], index.list_case_variants("a")
    ((3, 2), ['a', 'A', 'a'])
    """

    def __init__(self, name: str, arrays: Arrays) -> None:
        #: The key of each entry, in order of insertion.
        self.entry_keys = StringArray(f"{name}.keys", arrays)
        self._values = create_view(arrays[f"{name}.values"])
        self._hashes = create_view(arrays[f"{name}.sorted_hashes"])
        self._entries = create_view(arrays[f"{name}.entries_by_hash"])

    def __getitem__(self, key: str) -> tuple[int, ...]:
        if not (values := self.get_values(key)):
            raise KeyError(key)
        return values

    def __contains__(self, key: object) -> bool:
        return bool(self.get_values(key))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(self.entry_keys))

    def __len__(self) -> int:
        return len(set(self.entry_keys))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # memory views cannot be pickled

    def get_values(self, key: object) -> tuple[int, ...]:
        """Return the values of `key`, or an empty tuple."""
        if not (isinstance(key, str) and (entries := self._find_candidates(key))):
            return ()
        keys, values = self.entry_keys, self._values
        return tuple({values[entry]: None for entry in entries if keys[entry] == key})

    def list_case_variants(self, key: str) -> list[str]:
        """Return the keys of the entries that differ from `key` at most in letter case."""
        candidates = map(self.entry_keys.__getitem__, self._find_candidates(key))
        return [candidate for candidate in candidates if candidate.lower() == key.lower()]

    def _find_candidates(self, key: str) -> Sequence[int]:
        """Return the entries whose keys have the hash of `key`."""
        hashes, key_hash = self._hashes, _hash_key(key)
        start = stop = bisect_left(hashes, key_hash)
        while stop < len(hashes) and hashes[stop] == key_hash:
            stop += 1
        return self._entries[start:stop]


def _hash_key(key: str) -> int:
    """Return a hash that ignores letter case and is the same in every process."""
    return crc32(key.lower().encode("utf-8", "surrogatepass"))
