"""Skip-gram and CBOW training on one chunk of an encoded corpus.

A chunk is split into two streams. Each step trains the next three positions of both with the same
negative samples, and prefetches the rows of the following step.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .batch import Batch, get_center_mask, set_example, train_batch
from .compilation import compile_entry_point, compile_inline
from .outputs import MAX_CENTER_COUNT, OutputLayer, OutputLists, request_negatives, set_center
from .prefetching import allocate_prefetch_queue
from .rows import Int32Array
from .sampling import generate_random_pair, sample_negatives, subsample_tokens
from .shared_table import MergePolicy, SharedTable, merge_all_rows, merge_due_rows
from .simd import Pointer, VectorType, advance_pointer, disable_unrolling, get_pointer
from .window import InputLayer, Window, add_position, remove_position

_STREAM_COUNT = 2  # the windows of more streams would exceed the L1 cache
_STEP_LENGTH = MAX_CENTER_COUNT  # in positions of each stream
_STEP_SIZE = _STREAM_COUNT * _STEP_LENGTH

ChunkResult = tuple[int, float]  # the number of trained words, and their total loss


class CorpusChunk(NamedTuple):
    """The tokens of one job, which are read on demand."""

    token_count: int
    read_tokens: Callable[[], Int32Array]
    token_to_word: Int32Array  # -1 for a token that is not trained


class KernelSettings(NamedTuple):
    """The settings that all chunks of an epoch share."""

    keep_thresholds: NDArray[np.uint32]  # each word's probability of being trained, times 2**32
    skip_gram: bool
    cbow_mean: bool
    window: int
    shrink_windows: bool
    compute_loss: bool
    max_chunk_length: int
    max_batch_size: int
    merge_policy: MergePolicy


class Workspace(NamedTuple):
    """The weights, and one thread's scratch arrays, which it reuses for the chunks of an epoch."""

    settings: KernelSettings
    inputs: InputLayer
    outputs: OutputLayer
    window: Window
    lists: OutputLists  # one per position of this step and of the next
    batch: Batch
    negatives: Int32Array  # by step
    sentence_indices: Int32Array  # by position
    sentence_starts: Int32Array

    @classmethod
    def allocate(cls, settings: KernelSettings, inputs: InputLayer, outputs: OutputLayer) -> Self:
        queue, length = allocate_prefetch_queue(), settings.max_chunk_length
        input_table, output_table, tree_table = (
            SharedTable.from_array(array, settings.merge_policy, queue)
            for array in (inputs.table, outputs.table, outputs.tree_table)
        )
        slot_count = min(2 * (_STREAM_COUNT * settings.window + _STEP_SIZE), length)
        # Skip-gram's overlapping windows share one list, unless each center has a Huffman path.
        center_count = _STEP_LENGTH if settings.skip_gram and not outputs.max_path_length else 1
        return cls(
            settings,
            inputs,
            outputs,
            Window.allocate(inputs, input_table, length, slot_count),
            OutputLists.allocate(outputs, output_table, tree_table, 2 * _STEP_SIZE, center_count),
            Batch.allocate(
                inputs.table.shape[1],
                settings.max_batch_size,
                settings.cbow_mean,
                settings.compute_loss,
            ),
            negatives=np.empty((length // _STEP_SIZE + 1) * outputs.negative_count, np.int32),
            sentence_indices=np.empty(length, np.int32),
            sentence_starts=np.zeros(length + 2, np.int32),
        )


@compile_inline
def _get_first_list(step: int, stream: int) -> int:
    return (step & 1) * _STEP_SIZE + stream * _STEP_LENGTH


@compile_inline
def _get_window_bounds(workspace: Workspace, position: int, radius: int) -> tuple[int, int]:
    """Return the first and the last position within `radius` and within the sentence."""
    sentence = get_pointer(workspace.sentence_indices)[position]
    bounds = advance_pointer(get_pointer(workspace.sentence_starts), sentence)
    return max(bounds[0], position - radius), min(bounds[1] - 1, position + radius)


@compile_inline
def _slide_window(
    workspace: Workspace, position: int, radius: int, start: int, stop: int, vector_type: VectorType
) -> None:
    """Keep the windows of the step at `position` and of the next step, within `start:stop`."""
    for center in range(position, position + _STEP_LENGTH):
        disable_unrolling()
        oldest, newest = center - _STEP_LENGTH - radius, center + _STEP_LENGTH + radius
        if start <= oldest < stop:
            remove_position(workspace.window, oldest, workspace.inputs, vector_type)
        if start <= newest < stop:
            following = min(newest + 1, stop - 1)
            add_position(workspace.window, newest, following, workspace.inputs, vector_type)


@compile_inline
def _fill_lists(
    workspace: Workspace, first_list: int, position: int, count: int, negatives: Pointer
) -> None:
    """Store the output rows of `count` positions."""
    lists = workspace.lists
    for offset in range(count):
        disable_unrolling()
        center = offset if lists.center_count > 1 else 0
        word = get_pointer(workspace.window.words)[position + offset]
        set_center(lists, first_list + offset - center, center, word, workspace.outputs, negatives)


@compile_inline
def _train_skip_gram(
    workspace: Workspace,
    list_index: int,
    first_center: int,
    last_center: int,
    radius: int,
    rate: float,
    vector_type: VectorType,
) -> float:
    """Train each word in the windows of a list's centers as one example, and return the loss."""
    batch, lists, loss = workspace.batch, workspace.lists, 0.0
    max_size = len(batch.examples)
    stop = _get_window_bounds(workspace, last_center, radius)[1] + 1
    for start in range(_get_window_bounds(workspace, first_center, radius)[0], stop, max_size):
        size = min(max_size, stop - start)
        for position in range(start, start + size):
            disable_unrolling()
            set_example(batch, position - start, position, position + 1, stop, list_index)
        for center in range(first_center, first_center + lists.center_count):
            first, last = 0, -1
            if center <= last_center:
                first, last = _get_window_bounds(workspace, center, radius)
            for position in range(start, start + size):
                disable_unrolling()
                is_neighbor = (first <= position) & (position <= last) & (position != center)
                get_center_mask(batch, position - start)[center - first_center] = is_neighbor
        loss += train_batch(batch, size, workspace.window, lists, rate, vector_type)
    return loss


@compile_inline
def _train_cbow(
    workspace: Workspace,
    step: int,
    stream_length: int,
    word_count: int,
    radius: int,
    rate: float,
    vector_type: VectorType,
) -> float:
    """Train the window of each position of a step as one example, and return the loss."""
    batch, size, loss = workspace.batch, 0, 0.0
    for index in range(_STEP_SIZE):
        stream, offset = divmod(index, _STEP_LENGTH)
        center = stream * stream_length + step * _STEP_LENGTH + offset
        if center < word_count:
            first, last = _get_window_bounds(workspace, center, radius)
            set_example(batch, size, first, last, center, _get_first_list(step, stream) + offset)
            size += first < last
        if size == len(batch.examples) or index == _STEP_SIZE - 1:
            loss += train_batch(batch, size, workspace.window, workspace.lists, rate, vector_type)
            size = 0
    return loss


@compile_inline
def _train_words(
    workspace: Workspace,
    word_count: int,
    rates: tuple[float, float],
    seed: int,
    vector_type: VectorType,
) -> float:
    """Train the first `word_count` words of `workspace.window`, and return the loss."""
    settings, outputs = workspace.settings, workspace.outputs
    window, lists = workspace.window, workspace.lists
    step_count = -(-word_count // _STEP_SIZE)
    stream_length, negatives = step_count * _STEP_LENGTH, get_pointer(workspace.negatives)
    sample_negatives(outputs.alias_table, seed + 1, negatives, step_count * outputs.negative_count)
    max_radius, loss = min(settings.window, word_count), 0.0
    extra_step_count = 2 * max_radius // _STEP_LENGTH + 2  # to fill and to empty the windows
    rate_slope = (rates[1] - rates[0]) / max(step_count, 1)
    for step in range(-extra_step_count, step_count + extra_step_count):
        radius, rate = settings.window, rates[0] + rate_slope * step
        if settings.shrink_windows:
            radius -= generate_random_pair(seed + 2, step)[0] * radius >> 32
        is_active, has_next_step = 0 <= step < step_count, 0 <= step + 1 < step_count
        next_negatives = advance_pointer(negatives, (step + 1) * outputs.negative_count)
        if has_next_step:
            request_negatives(lists, next_negatives, _STEP_SIZE)
        for stream in range(_STREAM_COUNT):
            stream_start = stream * stream_length
            position = stream_start + step * _STEP_LENGTH
            start = max(stream_start - max_radius, 0)
            stop = min(stream_start + stream_length + max_radius, word_count)
            _slide_window(workspace, position, max_radius, start, stop, vector_type)
            if has_next_step:
                next_list, next_position = (
                    _get_first_list(step + 1, stream),
                    position + _STEP_LENGTH,
                )
                count = min(_STEP_LENGTH, word_count - next_position)
                _fill_lists(workspace, next_list, next_position, count, next_negatives)
            if settings.skip_gram and is_active:
                stop = min(position + _STEP_LENGTH, word_count)
                for center in range(position, stop, lists.center_count):
                    list_index = _get_first_list(step, stream) + center - position
                    last = min(center + lists.center_count, stop) - 1
                    loss += _train_skip_gram(
                        workspace, list_index, center, last, radius, rate, vector_type
                    )
        if not settings.skip_gram and is_active:
            loss += _train_cbow(
                workspace, step, stream_length, word_count, radius, rate, vector_type
            )
        merge_due_rows(window.table, vector_type)
        merge_due_rows(lists.table, vector_type)
        merge_due_rows(lists.tree_table, vector_type)
    return loss


@compile_entry_point
def train_chunk(
    vector_type: VectorType,
    workspace: Workspace,
    tokens: Int32Array,
    token_to_word: Int32Array,
    learning_rates: tuple[float, float],
    seed: int,
) -> ChunkResult:
    """Train on `tokens`, interpolating linearly between the two `learning_rates`."""
    word_count = subsample_tokens(
        tokens,
        token_to_word,
        workspace.settings.keep_thresholds,
        seed,
        get_pointer(workspace.window.words),
        get_pointer(workspace.sentence_indices),
        get_pointer(workspace.sentence_starts),
    )
    loss = _train_words(workspace, word_count, learning_rates, seed, vector_type)
    for table in workspace.window.table, workspace.lists.table, workspace.lists.tree_table:
        merge_all_rows(table, vector_type)
    return word_count, loss
