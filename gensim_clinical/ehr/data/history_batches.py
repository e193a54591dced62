"""History2Vec's batches: histories at random prediction times, with what was recorded next."""

import secrets
import threading
from typing import Any, ClassVar

import numpy as np

from ...errors import InputError
from ...segments import compute_offsets
from .batches import Batch, EpochBatches
from .history_targets import HistoryTargets
from .prediction_times import HistoryRows, check_dates
from .ragged import search_segments
from .timeline import Timeline
from .visits import Visits
from .vocabulary import Vocabulary

#: An epoch has one example per patient, and one per this many visits.
_VISITS_PER_EXAMPLE = 32
_BLOCKS_PER_BUFFER = 32
_SAMPLED_BATCH_COUNT = 16
_BUFFER_LOCK = threading.Lock()  # prevents Keras's threads from loading the same buffer twice


def count_examples(patient_count: int, visit_count: int) -> int:
    """Return the number of prediction times in an epoch."""
    return patient_count + -(-visit_count // _VISITS_PER_EXAMPLE)


class HistoryBatches(EpochBatches):
    """Each batch has the arrays of `Timeline.add_labels`, padded so that a step compiles once.

    `codes` has the batch's distinct ids, and `code_pairs` refers to them by index. `noise` is
    uniform in [0, 1) with shape (rows, `noise_size`), for dropout that a checkpoint can repeat.
    """

    padding_values: ClassVar[dict[str, Any]] = dict.fromkeys(
        ["codes", "code_channels", "target_channels", "context", "follow_up", "is_next", "noise"], 0
    ) | {"code_pairs": 0, "target_pairs": -1, "delays": np.inf}

    def __init__(
        self,
        visits: Visits,
        vocabulary: Vocabulary,
        targets: HistoryTargets,
        *,
        batch_size: int,
        noise_size: int,
        shuffle: bool,
        seed: int | None,
        **options: Any,
    ) -> None:
        super().__init__(visits, **options)
        check_dates(visits)
        vocabulary.check_visits(visits)
        self._vocabulary, self._targets = vocabulary, targets
        self._batch_size, self._noise_size, self._shuffle = batch_size, noise_size, shuffle
        example_count = count_examples(visits.n_patients, len(visits))
        self._batch_count = -(-example_count // batch_size)
        self._seed = (secrets.randbits(63) if seed is None else seed) if shuffle else 0
        self._visit_fraction = 1 - visits.n_patients / example_count
        self._buffer: tuple[list[int], _TimeSampler] | None = None
        self._lengths = self._estimate_lengths()

    def __len__(self) -> int:
        return self._batch_count

    def __getitem__(self, index: int) -> Batch:
        batch = self._draw_batch(self.epoch * self._shuffle, range(self._batch_count)[index])
        for name, length in self._lengths.items():
            array = batch[name]
            while length < len(array):  # rare, and costs one more compilation
                length += length // 4 + 1
            batch[name] = np.full(
                (length, *array.shape[1:]), self.padding_values[name], array.dtype
            )
            batch[name][: len(array)] = array
        return batch

    def draw_summary_examples(self, index: int, count: int, row_count: int) -> Batch:
        """Return sample `index` of `count`: unpadded, and at times unrelated to visits."""
        sampler = self._get_sampler(0, index * self._batch_count // count)
        return self._draw_examples(sampler, self._create_generator(0, index, 2), row_count, 0)

    def _draw_examples(
        self,
        sampler: "_TimeSampler",
        rng: np.random.Generator,
        row_count: int,
        visit_fraction: float,
    ) -> Batch:
        visit_count = rng.binomial(row_count, visit_fraction)
        rows = sampler.draw_rows(rng, visit_count, row_count - visit_count)
        features = sampler.timeline.compute_features(rows)
        return sampler.timeline.add_labels(features, rows, self._targets.interval_bounds[-1])

    def _draw_batch(self, epoch: int, index: int) -> Batch:
        sampler, rng = self._get_sampler(epoch, index), self._create_generator(epoch, index)
        batch = self._draw_examples(sampler, rng, self._batch_size, self._visit_fraction)
        batch["codes"], batch["code_pairs"][:, 1] = np.unique(
            batch["code_pairs"][:, 1], return_inverse=True
        )
        shape = self._batch_size, self._noise_size
        return batch | {"noise": rng.random(shape, np.float32)}

    def _create_generator(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(key), *key])

    def _get_sampler(self, epoch: int, index: int) -> "_TimeSampler":
        """Load the random blocks of visits from which batch `index` of `epoch` is drawn."""
        block_count = len(self.visits._block_starts) - 1
        buffer_count = -(-block_count // _BLOCKS_PER_BUFFER)
        order = self._create_generator(epoch).permutation(block_count)
        blocks = sorted(order[index * buffer_count // self._batch_count :: buffer_count].tolist())
        with _BUFFER_LOCK:
            if self._buffer is None or self._buffer[0] != blocks:
                visits = self.visits._read_blocks(blocks, ["demographics", "ids"])
                membership = self._targets.build_membership(self._vocabulary)
                self._buffer = blocks, _TimeSampler(Timeline(visits, self._vocabulary, membership))
            return self._buffer[1]

    def _estimate_lengths(self) -> dict[str, int]:
        """Estimate, from sampled batches, array lengths that few batches will exceed."""
        indices = [index % self._batch_count for index in range(_SAMPLED_BATCH_COUNT)]
        batches = [self._draw_batch(0, index) for index in indices]
        lengths = {name: [len(batch[name]) for batch in batches] for name in self.padding_values}
        return {
            name: int(np.ceil(np.mean(values) + 5 * np.std(values))) or 1
            for name, values in lengths.items()
        }


class _TimeSampler:
    """Draws prediction times uniformly over visits, or over the days under observation.

    Drawing a patient first would weight each time by how long the patient survives or how often
    they return, which biases the hazards.
    """

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, periods = timeline, timeline.periods
        self._visit_offsets = compute_offsets(periods.stops - periods.starts)
        self._day_offsets = compute_offsets(periods.lengths)
        if not self._visit_offsets[-1]:
            raise InputError("too few visits have a date: use Med2Vec")

    def draw_rows(self, rng: np.random.Generator, visit_count: int, day_count: int) -> HistoryRows:
        """Return `visit_count` rows at the time of a visit, then `day_count` at any time."""
        periods = self.timeline.periods
        if not self._day_offsets[-1]:
            visit_count, day_count = visit_count + day_count, 0
        visits = rng.integers(self._visit_offsets[-1], size=visit_count)
        visit_patients = self._visit_offsets.searchsorted(visits, "right") - 1
        days = rng.uniform(0, self._day_offsets[-1], day_count)
        patients = self._day_offsets.searchsorted(days, "right") - 1
        days = days - self._day_offsets[patients] + periods.first_days[patients]
        starts = periods.starts[patients]
        stops = search_segments(periods.visit_days, starts, periods.stops[patients], days)
        return HistoryRows(
            np.append(visit_patients, patients),
            np.append(visits - self._visit_offsets[visit_patients] + 1, stops - starts),
            np.append(np.zeros(visit_count), days - periods.visit_days[stops - 1]),
        )
