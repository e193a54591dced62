"""Datasets that map each training step to its batches, so that a run can resume at any step."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from ..data.batches import Batch, EpochBatches


class StepDataset(keras.utils.PyDataset):
    """One element per step, determined only by the epoch and step given to `seek`.

    A pass over `batches` takes `steps_per_pass` steps. An epoch is one pass, unless
    `steps_per_epoch` is given.
    """

    def __init__(
        self, batches: EpochBatches, steps_per_pass: int, steps_per_epoch: int | None
    ) -> None:
        super().__init__()
        self.batches = batches
        self._steps_per_pass = steps_per_pass
        self._steps_per_epoch = steps_per_epoch or steps_per_pass
        self._constants: Batch = {}
        self._constant_functions: dict[str, Callable[[], NDArray[Any]]] = {}
        self.seek(0)

    def add_constant(
        self, name: str, placeholder: NDArray[Any], compute: Callable[[], NDArray[Any]]
    ) -> None:
        """Add an array to every batch. `compute` is called at the start of each epoch.

        Keras reads `placeholder` before that, only for its shape and dtype.
        """
        self._constants[name], self._constant_functions[name] = placeholder, compute

    def on_epoch_begin(self) -> None:
        self._constants |= {name: compute() for name, compute in self._constant_functions.items()}

    def seek(self, epoch: int, step: int = 0) -> None:
        """Make the dataset contain the steps of `epoch`, starting at `step`."""
        self._epoch, self.first_step = epoch, step

    def __len__(self) -> int:
        return self._steps_per_epoch - self.first_step

    def __getitem__(self, index: int) -> Any:
        epoch_step = range(self.first_step, self._steps_per_epoch)[index]
        global_step = self._epoch * self._steps_per_epoch + epoch_step
        self.batches.epoch, step = divmod(global_step, self._steps_per_pass)
        return self._get_element(step)

    def _get_element(self, step: int) -> Any:
        return self.batches[step] | self._constants


class ReplicaStepDataset(StepDataset):
    """Each element maps the index of each of this worker's replicas to its batch.

    All workers take the same number of steps, so a small shard is interleaved with empty batches.
    Each batch gets an `example_fraction`: its replica's fraction of the examples of all shards.
    """

    def __init__(
        self,
        batches: EpochBatches,
        steps_per_pass: int,
        steps_per_epoch: int | None,
        *,
        replica_count: int,
        shard_fraction: float,
    ) -> None:
        super().__init__(batches, steps_per_pass, steps_per_epoch)
        self._replica_count = replica_count
        self._constants["example_fraction"] = np.array([shard_fraction / replica_count], np.float32)
        self._empty_batch = batches.create_empty_batch()

    def _get_element(self, step: int) -> dict[str, Batch]:
        return {
            str(replica): self._get_batch(step * self._replica_count + replica) | self._constants
            for replica in range(self._replica_count)
        }

    def _get_batch(self, slot: int) -> Batch:
        slot_count = self._steps_per_pass * self._replica_count
        start, stop = (index * len(self.batches) // slot_count for index in (slot, slot + 1))
        batch: Batch = self.batches[start] if stop > start else self._empty_batch
        return batch
