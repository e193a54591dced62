"""Fixed-shape batches of visits, so that a training step compiles once."""

import secrets
import threading
from copy import copy
from itertools import count, islice
from typing import Any, ClassVar

import keras
import numpy as np
from numpy.typing import NDArray

from ...errors import check_limit, check_minimum
from ...segments import compute_offsets, gather_segments
from .packing import list_code_rows, pack_batch
from .visits import Visits
from .vocabulary import Vocabulary

Batch = dict[str, NDArray[Any]]

_PADDING = {"codes": 0, "entries": -1, "sources": 0, "targets": -1, "masked": -1, "table_rows": 0}
_SAMPLED_BATCH_COUNT = 64
_BLOCKS_PER_BUFFER = 64
MAX_VISITS = 2**31 - 1
_BUFFER_LOCK = threading.Lock()  # prevents Keras's threads from loading the same buffer twice


def get_default_batch_size(example_count: int) -> int:
    """Return 1,000 as in the Med2Vec paper, or less if an epoch would have under 100 steps."""
    return min(max(example_count // 100, 32), 1000)


class EpochBatches(keras.utils.PyDataset):
    """Base class of batches of `visits` whose content depends only on a seed and on `epoch`."""

    #: The value that pads each array of a batch.
    padding_values: ClassVar[dict[str, int]]

    def __init__(self, visits: Visits, **options: Any) -> None:
        super().__init__(**options)
        self.visits = visits
        self.epoch = 0

    @property
    def epoch(self) -> int:
        """The current epoch. Setting it selects the next epoch that Keras begins."""
        return self._epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._epoch, self._has_begun = epoch, False

    def on_epoch_begin(self) -> None:
        self._epoch += self._has_begun
        self._has_begun = True

    def create_empty_batch(self) -> Batch:
        """Return a batch that contains only padding."""
        padding = self.padding_values
        return {name: np.full_like(array, padding[name]) for name, array in self[0].items()}


class Batches(EpochBatches):
    """Med2Vec's batches. Each is a dict of arrays, all int32 except the last:

    - `positions` (rows,): the index of each row's visit, padded with -1.
    - `codes` (distinct,): the ids of the batch's codes, padded with 0.
    - `entries` (n, 2): a row, and the index in `codes` of one of its codes, padded with -1.
    - `sources` (n, 2): a row that has neighboring visits, and their number, padded with 0.
    - `targets` (n, 2): an index in `sources`, and a target of one neighbor, padded with -1.
    - `masked` (n,): for each source, the index in `codes` of its masked code, or -1. With
      `masking`, a visit with no neighbor has one code masked in each epoch, and predicts it.
    - `table_rows` (n,), given `row_indices`: the code rows that compose `codes`, padded with 0.
    - `demographics` (rows, features), if the model has any.

    Each row includes its neighbors' targets, so shuffling drops no pair at a batch boundary. Visits
    on disk are shuffled within a buffer of random blocks, so sequential access is fastest.
    """

    padding_values: ClassVar[dict[str, int]] = _PADDING | {"positions": -1, "demographics": 0}

    def __init__(
        self,
        visits: Visits,
        vocabulary: Vocabulary,
        *,
        window: int,
        batch_size: int,
        shuffle: bool,
        seed: int | None,
        masking: bool = False,
        row_indices: NDArray[Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(visits, **options)
        check_minimum(1, batch_size=batch_size)
        vocabulary.check_visits(visits)
        check_limit("the number of visits", len(visits), MAX_VISITS, "divide them among workers")
        self._vocabulary, self._window, self._masking = vocabulary, window, masking
        # A clone's `row_indices` are zeros until it gets weights, so its batches use every row.
        self._row_indices = row_indices if row_indices is not None and row_indices.any() else None
        self._batch_count = -(-len(visits) // batch_size)
        self._seed = (secrets.randbits(63) if seed is None else seed) if shuffle else None
        buffer_count = -(-(len(visits._block_starts) - 1) // _BLOCKS_PER_BUFFER)
        self._batches_per_buffer = max(-(-self._batch_count // buffer_count), 1)
        self._buffer: _ShuffleBuffer | None = None
        self._lengths = self._estimate_lengths()

    def __len__(self) -> int:
        return self._batch_count

    def __getitem__(self, index: int) -> Batch:
        buffer, rows = self._locate_batch(self.epoch, range(self._batch_count)[index])
        positions = buffer.positions[rows].astype(np.int32)
        batch: Batch = {
            "positions": _pad_array(positions, -(-len(self.visits) // self._batch_count), -1)
        }
        for name, array in self._pack_rows(buffer, rows, self.epoch).items():
            length = self._lengths[name]
            while length < len(array):  # rare, and costs one more compilation
                length += length // 4 + 1
            batch[name] = _pad_array(array, length, _PADDING[name])
        if buffer.demographics.size:
            batch["demographics"] = buffer.demographics[
                _pad_array(rows, len(batch["positions"]), -1)
            ]
        return batch

    def _pack_rows(self, buffer: "_ShuffleBuffer", rows: NDArray[np.intp], epoch: int) -> Batch:
        # Without shuffling, as in evaluation, every epoch masks the same codes.
        rotation = 0 if self._seed is None else int(epoch)
        arrays = pack_batch(rows, *buffer.packing_arguments, rotation if self._masking else -1)
        batch = dict(zip(_PADDING, arrays, strict=False))
        if self._row_indices is not None:
            code_count = len(self._vocabulary.codes)
            batch["table_rows"] = list_code_rows(batch["codes"], self._row_indices, code_count)
        return batch

    def _locate_batch(self, epoch: int, index: int) -> tuple["_ShuffleBuffer", NDArray[np.intp]]:
        """Return the buffer that contains a batch, and the batch's rows in it."""
        first = index - index % self._batches_per_buffer
        stop = min(first + self._batches_per_buffer, self._batch_count)
        with _BUFFER_LOCK:
            if self._buffer is None or self._buffer.key != (epoch, first):
                self._buffer = self._fill_buffer(epoch, first, stop)
            buffer = self._buffer
        # Rows stay in shuffled order, because the first ones supply the sampled softmax.
        return buffer, buffer.rows[np.sort(buffer.order[index - first :: stop - first])]

    def _fill_buffer(self, epoch: int, first: int, stop: int) -> "_ShuffleBuffer":
        """Return the buffer for the batches `first` to `stop` of `epoch`."""
        sizes = np.diff(self.visits._block_starts)
        block_order = self._get_permutation(len(sizes), epoch)
        starts = compute_offsets(sizes[block_order])
        begin, end = (batch * len(self.visits) // self._batch_count for batch in (first, stop))
        low, high = starts.searchsorted(begin, "right") - 1, starts.searchsorted(end)
        blocks = block_order[low:high].tolist()
        buffer = copy(self._buffer)
        if buffer is None or buffer.blocks != blocks:
            buffer = _ShuffleBuffer(self.visits, blocks, self._vocabulary, self._window)
        buffer.rows = begin - starts[low] + self._get_permutation(end - begin, epoch, first + 1)
        # Visits are sorted by size and assigned round-robin, so batches need similar padding.
        buffer.order = np.argsort(-buffer.sizes[buffer.rows], kind="stable")
        buffer.key = epoch, first
        return buffer

    def _get_permutation(self, length: int, *key: int) -> NDArray[np.intp]:
        if self._seed is None:
            return np.arange(length)
        return np.random.default_rng([self._seed, *key]).permutation(length)

    def _estimate_lengths(self) -> dict[str, int]:
        """Estimate, from sampled batches, array lengths that few batches will exceed."""
        step = max(
            min(self._batch_count, 4 * self._batches_per_buffer) // _SAMPLED_BATCH_COUNT, 1
        )  # at most 4 buffers
        samples = (
            (epoch, index) for epoch in count() for index in range(0, self._batch_count, step)
        )
        lengths: dict[str, list[int]] = {}
        for epoch, index in islice(
            samples, _SAMPLED_BATCH_COUNT if self._batch_count > 1 else self._batch_count
        ):
            buffer, rows = self._locate_batch(epoch, index)
            for name, array in self._pack_rows(buffer, rows, epoch).items():
                lengths.setdefault(name, []).append(len(array))
        return {name: int(2 * max(x) - np.mean(x)) + 1 for name, x in lengths.items()}


class _ShuffleBuffer:
    """Blocks of visits, loaded into memory."""

    #: The shuffled rows, and the indices that sort them by size.
    rows: NDArray[np.intp]
    order: NDArray[np.intp]
    #: The epoch and the first batch to which `rows` and `order` apply.
    key: tuple[int, int]

    def __init__(
        self, visits: Visits, blocks: list[int], vocabulary: Vocabulary, window: int
    ) -> None:
        self.blocks = blocks
        self.positions = gather_segments(visits._block_starts, np.array(blocks))[0]
        visits = visits._read_blocks(blocks, ["demographics"])
        matrix, grouping = vocabulary.encode_multi_hot(visits), vocabulary.target_matrix
        is_patient_start = np.zeros(len(visits) + 1, bool)
        is_patient_start[visits.patient_offsets] = True
        self.packing_arguments = (
            *(matrix.indptr, matrix.indices, is_patient_start),
            *(grouping.indptr, grouping.indices, len(vocabulary.targets), window),
        )
        self.demographics = vocabulary.encode_demographics(visits)
        self.sizes = np.diff(matrix.indptr).clip(max=2**15 - 1).astype(np.int16)


def _pad_array(array: NDArray[Any], length: int, padding: int) -> NDArray[np.int32]:
    padded = np.full((length, *array.shape[1:]), padding, np.int32)
    padded[: len(array)] = array
    return padded
