"""Gradient steps of logistic regression on a small batch of examples.

An example is a context and a list of output rows. CBOW's context is a window, and skip-gram's is
one word, which is trained against each center of the list that it is near.

Each pass over the batch keeps one vector in registers, or one segment of a longer vector.
"""

from typing import NamedTuple, Self

import numpy as np

from . import simd
from .compilation import compile_inline
from .outputs import BLOCK_OUTPUT_COUNT, MAX_CENTER_COUNT, OutputLists, get_addresses, get_signs
from .prefetching import prefetch_next_row
from .rows import FloatArray, Int64Array, allocate_aligned_rows, get_address
from .simd import SCORES_TYPE, SEGMENT_TYPE, Pointer, VectorType, advance_pointer, get_pointer
from .window import Window

# The gradient decays to zero for a pair misclassified at higher odds than this (400 in gensim).
# Without a limit, a high learning rate makes the vectors diverge.
_MAX_ODDS = 20_000.0
_SCORE_COUNT = SCORES_TYPE.size
_SEGMENT_BYTES = 4 * SEGMENT_TYPE.size
# A context is the positions `start:stop` of the chunk after the position `center` is removed.
_START, _STOP, _CENTER, _LIST_INDEX = range(4)


class Batch(NamedTuple):
    """One thread's examples, and their intermediate results."""

    examples: Int64Array
    center_masks: FloatArray  # for each center of the list: 1 if the context is in its window
    hidden_vectors: FloatArray
    errors: FloatArray  # one per output row of the block
    cbow_mean: bool
    compute_loss: bool

    @classmethod
    def allocate(cls, vector_size: int, max_size: int, cbow_mean: bool, compute_loss: bool) -> Self:
        examples = np.empty((max_size, 4), np.int64)
        hidden_vectors = allocate_aligned_rows(max_size, vector_size)
        errors = allocate_aligned_rows(1, max_size * _SCORE_COUNT)
        center_masks = np.zeros((max_size, MAX_CENTER_COUNT), np.float32)
        center_masks[:, 0] = 1
        return cls(examples, center_masks, hidden_vectors, errors, cbow_mean, compute_loss)


@compile_inline
def _get_example(batch: Batch, index: int) -> Pointer:
    return advance_pointer(get_pointer(batch.examples), 4 * index)


@compile_inline
def _get_errors(batch: Batch, index: int) -> Pointer:
    return advance_pointer(get_pointer(batch.errors), _SCORE_COUNT * index)


@compile_inline
def _get_rows(batch: Batch, index: int, lists: OutputLists, first_output: int) -> Pointer:
    addresses = get_addresses(lists, _get_example(batch, index)[_LIST_INDEX])
    return advance_pointer(addresses, first_output)


@compile_inline
def get_center_mask(batch: Batch, index: int) -> Pointer:
    return advance_pointer(get_pointer(batch.center_masks), MAX_CENTER_COUNT * index)


@compile_inline
def set_example(
    batch: Batch, index: int, start: int, stop: int, center: int, list_index: int
) -> None:
    example = _get_example(batch, index)
    example[_START], example[_STOP] = start, stop
    example[_CENTER], example[_LIST_INDEX] = center, list_index


@compile_inline
def _sum_context(
    batch: Batch, index: int, window: Window, segment_type: VectorType, offset: int
) -> None:
    """Store one segment of an example's hidden vector, at `offset` bytes."""
    example = _get_example(batch, index)
    start, stop, center = example[_START], example[_STOP], example[_CENTER]
    scale = np.float32(1) / np.float32(stop - start if batch.cbow_mean else 1)
    total = simd.make_zeros(segment_type)
    for neighbor in range(start, stop):
        simd.disable_unrolling()
        address = get_pointer(window.addresses)[neighbor + (neighbor >= center)] + offset
        total = simd.fma(simd.load(segment_type, address), scale, total)
    simd.store(get_address(batch.hidden_vectors, index) + offset, total)


@compile_inline
def _store_scores(
    batch: Batch, index: int, rows: Pointer, row_count: int, vector_type: VectorType
) -> None:
    hidden = get_address(batch.hidden_vectors, index)
    first_rows = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    if row_count <= len(first_rows):
        scores = simd.compute_dot_products(vector_type, hidden, first_rows)
    else:
        scores = simd.compute_dot_products(vector_type, hidden, (*first_rows, rows[6], rows[7]))
    simd.store(_get_errors(batch, index), scores)


@compile_inline
def _compute_errors(
    batch: Batch, index: int, lists: OutputLists, first_output: int, learning_rate: float
) -> float:
    """Replace an example's scores with `learning_rate` times their gradients; return the loss."""
    errors, list_index = _get_errors(batch, index), _get_example(batch, index)[_LIST_INDEX]
    weights = simd.make_zeros(SCORES_TYPE)  # each row's sign, times its number of centers
    for center in range(MAX_CENTER_COUNT):
        signs = advance_pointer(get_signs(lists, list_index, center), first_output)
        mask = get_center_mask(batch, index)[center]
        weights = simd.fma(simd.load(SCORES_TYPE, signs), mask, weights)
    logits = simd.multiply(simd.load(SCORES_TYPE, errors), simd.maximum(weights, -1.0))
    probability = simd.sigmoid(logits)
    error = simd.minimum(simd.fma(probability, -1.0, 1.0), simd.multiply(probability, _MAX_ODDS))
    simd.store(errors, simd.multiply(error, simd.multiply(weights, learning_rate)))
    if not batch.compute_loss:
        return 0.0
    likelihood = 1.0
    for column in range(BLOCK_OUTPUT_COUNT):
        pair_count = int(abs(simd.get_element(weights, column)))
        likelihood *= np.float64(simd.get_element(probability, column)) ** pair_count
    return float(-np.log(likelihood))


@compile_inline
def _apply_errors(
    batch: Batch,
    size: int,
    window: Window,
    lists: OutputLists,
    first_output: int,
    row_count: int,
    segment_type: VectorType,
    offset: int,
    vector_type: VectorType,
) -> None:
    """Update one segment of the context vectors, and then of the output rows."""
    for index in range(size):
        simd.disable_unrolling()
        prefetch_next_row(lists.table.prefetch_queue, vector_type)
        rows, errors = _get_rows(batch, index, lists, first_output), _get_errors(batch, index)
        gradient = simd.multiply(simd.load(segment_type, rows[0] + offset), errors[0])
        for column in range(1, row_count):
            simd.disable_unrolling()
            row = simd.load(segment_type, rows[column] + offset)
            gradient = simd.fma(row, errors[column], gradient)
        example = _get_example(batch, index)
        start, stop, center = example[_START], example[_STOP], example[_CENTER]
        # As in gensim, the gradient is divided among the words only if their vectors were summed.
        scale = np.float32(1) / np.float32(1 if batch.cbow_mean else stop - start)
        for neighbor in range(start, stop):
            simd.disable_unrolling()
            position = neighbor + (neighbor >= center)
            address = get_pointer(window.addresses)[position] + offset
            simd.accumulate(address, gradient, scale * get_pointer(window.gains)[position])

    for column in range(row_count):
        index = 0
        while index < size:
            simd.disable_unrolling()
            address = _get_rows(batch, index, lists, first_output)[column]
            row = simd.load(segment_type, address + offset)
            while True:  # a row that consecutive examples share is stored once
                hidden = simd.load(segment_type, get_address(batch.hidden_vectors, index) + offset)
                row = simd.fma(hidden, _get_errors(batch, index)[column], row)
                index += 1
                if index == size or _get_rows(batch, index, lists, first_output)[column] != address:
                    break
            simd.store(address + offset, row)


@compile_inline
def train_batch(
    batch: Batch,
    size: int,
    window: Window,
    lists: OutputLists,
    learning_rate: float,
    vector_type: VectorType,
) -> float:
    """Increase log sigmoid(sign * hidden . row) for each example's rows; return the prior loss."""
    last_type = simd.get_last_segment_type(vector_type)
    last_offset = 4 * (simd.get_size(vector_type) - simd.get_size(last_type))
    output_count, loss = 0, 0.0
    for index in range(size):
        simd.disable_unrolling()
        length = get_pointer(lists.lengths)[_get_example(batch, index)[_LIST_INDEX]]
        output_count = max(output_count, length)
    for first_output in range(0, output_count, BLOCK_OUTPUT_COUNT):
        row_count = min(BLOCK_OUTPUT_COUNT, output_count - first_output)
        # Separate loops let the CPU overlap the latencies of consecutive examples.
        for index in range(size):
            simd.disable_unrolling()
            prefetch_next_row(lists.table.prefetch_queue, vector_type)
            for offset in range(0, last_offset, _SEGMENT_BYTES):
                _sum_context(batch, index, window, SEGMENT_TYPE, offset)
            _sum_context(batch, index, window, last_type, last_offset)
        for index in range(size):
            simd.disable_unrolling()
            prefetch_next_row(lists.table.prefetch_queue, vector_type)
            rows = _get_rows(batch, index, lists, first_output)
            _store_scores(batch, index, rows, row_count, vector_type)
        for index in range(size):
            simd.disable_unrolling()
            prefetch_next_row(lists.table.prefetch_queue, vector_type)
            loss += _compute_errors(batch, index, lists, first_output, learning_rate)
        for offset in range(0, last_offset, _SEGMENT_BYTES):
            _apply_errors(
                batch,
                size,
                window,
                lists,
                first_output,
                row_count,
                SEGMENT_TYPE,
                offset,
                vector_type,
            )
        _apply_errors(
            batch, size, window, lists, first_output, row_count, last_type, last_offset, vector_type
        )
    return loss
