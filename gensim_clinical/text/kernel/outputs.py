"""The output rows that the contexts of a word are trained against."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .compilation import compile_inline
from .rows import FloatArray, Int32Array, Int64Array, get_address
from .sampling import build_alias_table
from .shared_table import SharedTable, request_row
from .simd import SCORES_TYPE, Pointer, advance_pointer, disable_unrolling, get_pointer

BLOCK_OUTPUT_COUNT = SCORES_TYPE.size  # the output rows per gradient step
MAX_CENTER_COUNT = 3  # with gensim's 5 negative samples, their rows fill one block


class OutputLayer(NamedTuple):
    """The weights and targets of negative sampling and of hierarchical softmax."""

    table: FloatArray
    negative_count: int
    alias_table: NDArray[np.uint32]
    tree_table: FloatArray
    # Word w's path in the Huffman tree has the entries `path_starts[w]:path_starts[w + 1]`.
    path_starts: Int64Array
    path_nodes: Int32Array
    path_signs: FloatArray
    max_path_length: int


def build_output_layer(
    weights: FloatArray,
    negative_count: int,
    noise_weights: NDArray[np.float64],
    tree_weights: FloatArray | None = None,
    paths: Sequence[Any] = (),
    huffman_codes: Sequence[Any] = (),
) -> OutputLayer:
    """Set up negative sampling and, if `tree_weights` is given, hierarchical softmax."""
    path_lengths = [0, *map(len, paths)]
    return OutputLayer(
        table=weights,
        negative_count=max(int(negative_count), 0),
        alias_table=build_alias_table(noise_weights),
        tree_table=weights[:0] if tree_weights is None else tree_weights,
        path_starts=np.cumsum(path_lengths, dtype=np.int64),
        path_nodes=np.concatenate([[], *paths]).astype(np.int32),
        path_signs=1 - 2 * np.concatenate([[], *huffman_codes]).astype(np.float32),
        max_path_length=max(path_lengths),
    )


class OutputLists(NamedTuple):
    """One thread's lists of output rows.

    A list serves `center_count` consecutive words. It contains their rows, the negative samples,
    the Huffman path of the first word, and then a row of zeros as padding.
    """

    table: SharedTable
    tree_table: SharedTable
    center_count: int
    negative_addresses: Int64Array
    padding_row: FloatArray
    # By list.
    addresses: Int64Array
    signs: FloatArray  # for each center and row: the expected sign of the score, or 0 to skip it
    lengths: Int64Array

    @classmethod
    def allocate(
        cls,
        outputs: OutputLayer,
        table: SharedTable,
        tree_table: SharedTable,
        list_count: int,
        center_count: int,
    ) -> Self:
        target_count = center_count if outputs.negative_count else 0
        capacity = target_count + outputs.negative_count + outputs.max_path_length
        capacity += -capacity % BLOCK_OUTPUT_COUNT
        padding_row = np.zeros((1, outputs.table.shape[1]), np.float32)
        signs = np.zeros((list_count, MAX_CENTER_COUNT, capacity), np.float32)
        signs[:, :target_count, :target_count] = np.eye(target_count)
        return cls(
            table,
            tree_table,
            center_count,
            np.empty(outputs.negative_count, np.int64),
            padding_row,
            np.full((list_count, capacity), padding_row.ctypes.data, np.int64),
            signs,
            np.zeros(list_count, np.int64),
        )


@compile_inline
def get_addresses(lists: OutputLists, list_index: int) -> Pointer:
    return advance_pointer(get_pointer(lists.addresses), list_index * lists.addresses.shape[1])


@compile_inline
def get_signs(lists: OutputLists, list_index: int, center: int) -> Pointer:
    offset = (list_index * MAX_CENTER_COUNT + center) * lists.addresses.shape[1]
    return advance_pointer(get_pointer(lists.signs), offset)


@compile_inline
def request_negatives(lists: OutputLists, negatives: Pointer, use_count: int) -> None:
    """Prefetch the rows of `negatives`, and store their addresses for `set_center`."""
    for index in range(len(lists.negative_addresses)):
        disable_unrolling()
        address = request_row(lists.table, negatives[index], use_count)
        get_pointer(lists.negative_addresses)[index] = address


@compile_inline
def set_center(
    lists: OutputLists,
    list_index: int,
    center: int,
    word: int,
    outputs: OutputLayer,
    negatives: Pointer,
) -> None:
    """Prefetch the output rows of `word`, and store their addresses and signs in a list."""
    addresses, signs = get_addresses(lists, list_index), get_signs(lists, list_index, center)
    length = 0
    if outputs.negative_count:
        addresses[center], length = request_row(lists.table, word, 1), lists.center_count
        for index in range(outputs.negative_count):
            disable_unrolling()
            addresses[length] = get_pointer(lists.negative_addresses)[index]
            signs[length] = 0.0 if negatives[index] == word else -1.0
            length += 1
    if outputs.max_path_length:
        for entry in range(outputs.path_starts[word], outputs.path_starts[word + 1]):
            disable_unrolling()
            node = outputs.path_nodes[entry]
            addresses[length] = request_row(lists.tree_table, node, 1)
            signs[length] = outputs.path_signs[entry]
            length += 1
        for index in range(length, lists.lengths[list_index]):
            disable_unrolling()
            addresses[index], signs[index] = get_address(lists.padding_row, 0), 0.0
    get_pointer(lists.lengths)[list_index] = length
