"""The input vectors of the words in the context windows.

A word that is one table row is trained in place. A word that is composed of several rows gets a
slot while it is in a window, so a definition is read and written once per occurrence, not once per
pair. All occurrences share the slot, since the sum of their separate updates would overshoot.
"""

from typing import NamedTuple, Self

import numpy as np

from . import simd
from .compilation import compile_inline
from .rows import (
    FloatArray,
    Int32Array,
    Int64Array,
    allocate_aligned_rows,
    get_address,
    subtract_rows,
)
from .shared_table import SharedTable, get_row_address, request_row
from .simd import VectorType, get_pointer


class InputLayer(NamedTuple):
    """The input table, and an optional CSR matrix that composes each word's vector from its rows.

    Word w is the sum of `weights * table[rows]` over the entries `starts[w]:starts[w + 1]`, or
    row w if `starts` is empty.
    """

    table: FloatArray
    gains: FloatArray  # the change of each word's vector per unit of gradient
    starts: Int64Array = np.zeros(0, np.int64)
    rows: Int32Array = np.zeros(0, np.int32)
    weights: FloatArray = np.zeros(0, np.float32)


class Window(NamedTuple):
    """One thread's state of the input layer."""

    table: SharedTable
    # By position in the chunk.
    words: Int32Array
    addresses: Int64Array
    gains: FloatArray
    # By composed word.
    word_slots: Int32Array
    occurrence_counts: Int32Array
    # By slot.
    slot_vectors: FloatArray
    initial_vectors: FloatArray
    free_slots: Int32Array  # a stack, whose first element is its size

    @classmethod
    def allocate(cls, inputs: InputLayer, table: SharedTable, length: int, slot_count: int) -> Self:
        """Allocate for chunks of `length` tokens, of which `slot_count` are in windows at once."""
        slot_shape = min(slot_count, len(inputs.starts)), inputs.table.shape[1]
        return cls(
            table,
            words=np.empty(length, np.int32),
            addresses=np.empty(length, np.int64),
            gains=np.empty(length, np.float32),
            word_slots=np.empty(len(inputs.starts), np.int32),
            occurrence_counts=np.zeros(len(inputs.starts), np.int32),
            slot_vectors=allocate_aligned_rows(*slot_shape),
            initial_vectors=allocate_aligned_rows(*slot_shape),
            free_slots=np.array([slot_shape[0], *range(slot_shape[0])], np.int32),
        )


@compile_inline
def _get_entries(inputs: InputLayer, word: int) -> range:
    return range(get_pointer(inputs.starts)[word], get_pointer(inputs.starts)[word + 1])


@compile_inline
def _flush_slot(window: Window, word: int, inputs: InputLayer, vector_type: VectorType) -> None:
    """Write the update of a word's vector back to the table rows that compose it."""
    slot, gain = window.word_slots[word], inputs.gains[word]
    if gain:
        update = subtract_rows(
            vector_type,
            get_address(window.slot_vectors, slot),
            get_address(window.initial_vectors, slot),
        )
        for entry in _get_entries(inputs, word):
            simd.disable_unrolling()
            address = get_row_address(window.table, get_pointer(inputs.rows)[entry])
            simd.accumulate(address, update, get_pointer(inputs.weights)[entry] / gain)


@compile_inline
def _compose_word(window: Window, word: int, inputs: InputLayer, vector_type: VectorType) -> int:
    """Store a word's current vector in its slot, and return the slot's address."""
    if window.occurrence_counts[word]:
        _flush_slot(window, word, inputs, vector_type)
    else:
        window.word_slots[word] = window.free_slots[window.free_slots[0]]
        window.free_slots[0] -= 1
    window.occurrence_counts[word] += 1
    vector = simd.make_zeros(vector_type)
    for entry in _get_entries(inputs, word):
        simd.disable_unrolling()
        address = get_row_address(window.table, get_pointer(inputs.rows)[entry])
        weight = get_pointer(inputs.weights)[entry]
        vector = simd.fma(simd.load(vector_type, address), weight, vector)
    address = get_address(window.slot_vectors, window.word_slots[word])
    simd.store(address, vector)
    simd.store(get_address(window.initial_vectors, window.word_slots[word]), vector)
    return address


@compile_inline
def add_position(
    window: Window, position: int, next_position: int, inputs: InputLayer, vector_type: VectorType
) -> None:
    """Set the address and the gain of a position that enters a window."""
    words = get_pointer(window.words)
    if len(inputs.starts):
        address = _compose_word(window, words[position], inputs, vector_type)
        for entry in _get_entries(inputs, words[next_position]):
            simd.disable_unrolling()
            request_row(window.table, get_pointer(inputs.rows)[entry], 1)
    else:
        address = request_row(window.table, words[position], 1)
    get_pointer(window.addresses)[position] = address
    get_pointer(window.gains)[position] = get_pointer(inputs.gains)[words[position]]


@compile_inline
def remove_position(
    window: Window, position: int, inputs: InputLayer, vector_type: VectorType
) -> None:
    """Release the slot of a position that leaves a window, unless another position uses it."""
    if len(inputs.starts):
        word = window.words[position]
        window.occurrence_counts[word] -= 1
        if not window.occurrence_counts[word]:
            _flush_slot(window, word, inputs, vector_type)
            window.free_slots[0] += 1
            window.free_slots[window.free_slots[0]] = window.word_slots[word]
