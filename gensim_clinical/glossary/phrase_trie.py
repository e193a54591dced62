"""A trie of phrases, stored as a sorted array of edges.

Words have the ids 1 to `word_count - 1`, and the node of a phrase's first word is that word's id.
The edge from `node` by `word` is the number `node * word_count + word`, and edge number i in sorted
order leads to node `word_count + i`.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from ..segments import compute_offsets
from .strings import StringArray, create_view

Indices = NDArray[np.intp]

#: The id of every word that no phrase contains.
UNKNOWN_WORD = 0
#: The key index of a node that ends no phrase.
NO_KEY = -1
_MAX_CACHED_EDGES = 2**18
_FILTER_BITS = 22
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def build_edges(
    word_ids: NDArray[np.int32], lengths: NDArray[np.int32], word_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the edges and each phrase's final node. `word_ids` has the phrases in succession."""
    starts = compute_offsets(lengths)[:-1]
    nodes, levels, node_count = word_ids[starts], [np.zeros(0, np.int64)], word_count
    active = np.arange(len(lengths), dtype=np.int32)
    for depth in range(1, lengths.max(initial=0)):
        active = active[lengths[active] > depth]
        edges = nodes[active] * np.int64(word_count) + word_ids[starts[active] + depth]
        # The nodes of a level follow those of the previous level, and so do their edges.
        sorted_edges = np.sort(edges)
        levels.append(sorted_edges[np.r_[True, sorted_edges[1:] != sorted_edges[:-1]]])
        nodes[active] = node_count + levels[-1].searchsorted(edges)
        node_count += len(levels[-1])
    return np.concatenate(levels), nodes


class PhraseTrie:
    """Finds the leftmost longest non-overlapping phrases in a sequence of word ids.

    `node_keys` has the index in `keys` of each node's phrase. Each method that matches takes ids
    that end in `UNKNOWN_WORD`, and returns the starts, the stops and the keys of the phrases.
    """

    def __init__(
        self, edges: NDArray[np.int64], node_keys: NDArray[np.int32], keys: StringArray
    ) -> None:
        self._edges, self._node_keys, self._keys = edges, node_keys, keys
        self._word_count = word_count = len(node_keys) - len(edges)
        self._edge_view = edge_view = create_view(edges)
        key_indices = create_view(node_keys)

        @lru_cache(_MAX_CACHED_EDGES)
        def follow_edge(edge: int) -> tuple[int, str] | None:
            """Return the target node and its key or "", or None if there is no such edge."""
            index = bisect_left(edge_view, edge)
            if index == len(edge_view) or edge_view[index] != edge:
                return None
            key_index = key_indices[word_count + index]
            return word_count + index, "" if key_index == NO_KEY else keys[key_index]

        self._follow_edge = follow_edge

    def find_second_words(self, word_id: int) -> frozenset[int]:
        """Return the ids of the words that follow `word_id` at the start of a phrase."""
        edges, first_edge = self._edge_view, word_id * self._word_count
        start = bisect_left(edges, first_edge)
        stop = bisect_left(edges, first_edge + self._word_count, start)
        return frozenset([edge - first_edge for edge in edges[start:stop]])

    def match_sequence(
        self, word_ids: Sequence[int], candidate_starts: Iterable[int]
    ) -> tuple[list[int], list[int], list[str]]:
        """Match at `candidate_starts`, which has every index that a second word follows."""
        follow_edge, word_count, stop = self._follow_edge, self._word_count, 0
        starts, stops, keys = [], [], []
        for start in candidate_starts:
            if start < stop:
                continue
            node, index, longest_key = word_ids[start], start + 1, ""
            while target := follow_edge(node * word_count + word_ids[index]):
                node, key = target
                index += 1
                if key:
                    longest_key, stop = key, index
            if longest_key:
                starts.append(start)
                stops.append(stop)
                keys.append(longest_key)
        return starts, stops, keys

    def match_array(self, word_ids: NDArray[np.int64]) -> tuple[Indices, Indices, list[str]]:
        """Match with array operations, which are faster than `match_sequence` on many words."""
        first_edges = word_ids[:-1] * self._word_count + word_ids[1:]
        starts = np.flatnonzero(self._first_edge_filter.take(_hash_edges(first_edges)))
        stops, key_indices = np.zeros((2, len(starts)), np.intp)
        active, nodes, length = np.arange(len(starts)), word_ids[starts], 1
        while len(active):
            edges = nodes * self._word_count + word_ids[starts[active] + length]
            indices = self._edges.searchsorted(edges)
            is_edge = self._edges.take(indices, mode="clip") == edges
            active, nodes, length = active[is_edge], self._word_count + indices[is_edge], length + 1
            is_phrase = self._node_keys[nodes] != NO_KEY
            stops[active[is_phrase]] = starts[active[is_phrase]] + length
            key_indices[active[is_phrase]] = self._node_keys[nodes[is_phrase]]
        starts, stops, key_indices = (array[stops > 0] for array in (starts, stops, key_indices))
        selected, previous_stop = [], 0
        for index, start, stop in zip(count(), starts.tolist(), stops.tolist()):
            if start >= previous_stop:
                selected.append(index)
                previous_stop = stop
        unique_indices, inverse = np.unique(key_indices[selected], return_inverse=True)
        keys = np.array(list(map(self._keys.__getitem__, unique_indices.tolist())), object)
        return starts[selected], stops[selected], keys[inverse].tolist()

    @cached_property
    def _first_edge_filter(self) -> NDArray[np.bool_]:
        """A Bloom filter of the edges from first words, which is faster than a binary search."""
        edge_filter = np.zeros(1 << _FILTER_BITS, bool)
        first_edges = self._edges[: self._edges.searchsorted(self._word_count**2)]
        edge_filter[_hash_edges(first_edges)] = True
        return edge_filter


def _hash_edges(edges: NDArray[np.int64]) -> NDArray[np.int64]:
    return (edges.view(np.uint64) * _HASH_MULTIPLIER >> np.uint64(64 - _FILTER_BITS)).view(np.int64)
