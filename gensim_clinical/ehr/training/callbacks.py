"""The callbacks that every `fit` adds: the training log, and the monitor of its progress."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from time import monotonic
from typing import Any

import keras
import numpy as np

from ...errors import InputError
from ...persistence.checkpoints import Checkpoint, TrainingState, encode_json
from ..data.visits import Visits
from .collectives import mark_propagated
from .steps import StepDataset

_SYNC_INTERVAL_SECONDS = 1.0


def are_finite(variables: Iterable[Any]) -> bool:
    """Return whether no variable contains NaN or infinity."""
    return all(np.isfinite(variable.numpy()).all() for variable in variables)


class TrainingLog(keras.callbacks.Callback):
    """What a model records about its training, across calls of `fit`."""

    def __init__(self, epoch_losses: dict[str, list[float]], run: dict[str, Any] | None) -> None:
        super().__init__()
        self.epoch_losses = epoch_losses
        #: The description of the model's latest run, if that had a checkpoint.
        self.run = run
        #: The digest of the random initial weights, in the process that drew them.
        self.initial_weights_digest = ""
        #: The `TrainingState` as JSON while a checkpoint is being written, and otherwise None.
        self.checkpoint_state: str | None = None

    @property
    def epoch_count(self) -> int:
        """The number of completed epochs."""
        return len(self.epoch_losses.get("loss", ()))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        padding = [np.nan] * self.epoch_count
        logged_names = [name for name in logs if name.endswith("loss")]
        for name in dict.fromkeys([*self.epoch_losses, *logged_names]):
            self.epoch_losses.setdefault(name, list(padding)).append(float(logs.get(name, np.nan)))

    def set_model(self, model: Any) -> None:
        """Store no reference to `model`: Keras would follow the cycle when saving it."""


class ProgressMonitor(keras.callbacks.Callback):
    """Updates `state`, saves the checkpoint, and fails a run that diverges or collapses.

    It synchronizes with the device and all workers about once a second. It must be the last
    callback. `epoch_offset` is the number of epochs that the model had completed before epoch 0.
    """

    async_safe = True  # otherwise Keras blocks on the logs of every step

    def __init__(
        self,
        state: TrainingState,
        steps: StepDataset | None,
        checkpoint: Checkpoint | None,
        epoch_offset: int,
        visits: Visits | None,
    ) -> None:
        super().__init__()
        self._state, self._steps, self._checkpoint = state, steps, checkpoint
        self._epoch_offset, self._visits = epoch_offset, visits
        self._sync_seconds = _SYNC_INTERVAL_SECONDS
        if checkpoint is not None and checkpoint.seconds is not None:
            self._sync_seconds = min(self._sync_seconds, checkpoint.seconds)
        self._steps_per_sync, self._next_sync_step, self._last_sync_time = 1, 0, monotonic()
        self._stop_requested = self._stop_confirmed = False

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        # On JAX, reading `self.model` copies the state back, which races with the next step when
        # Keras calls `on_train_batch_end` from another thread.
        self._unsynchronized_model = model

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        state = self._state
        if scalars := state.epoch_state.pop("scalars", None):  # set only in a resumed run
            for variable, value in zip(self._get_scalar_variables(), scalars, strict=True):
                variable.assign(np.array(value, variable.dtype))
        state.epoch, self._next_sync_step = epoch, 0
        if self._steps is not None:
            self._steps.seek(self._epoch_offset + epoch, state.step)
            self.params["steps"] = len(self._steps)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._defer_stop()
        # In a resumed epoch, Keras also calls this for the step after the last.
        if batch < self._next_sync_step or (self._steps is not None and batch >= len(self._steps)):
            return
        # A running mean retains a NaN or an infinity from any step of the epoch.
        self._synchronize_status(are_finite(self.model.metrics_variables))
        self._next_sync_step = batch + self._steps_per_sync
        if self._checkpoint and self._steps is not None and self._checkpoint.is_due():
            if self._has_collapsed():  # it may recover, and must not replace a usable checkpoint
                self._last_sync_time = monotonic()
                return
            self._state.step = self._steps.first_step + batch
            scalars = [variable.numpy().item() for variable in self._get_scalar_variables()]
            self._save_state(self._checkpoint, epoch_state={"scalars": scalars})
        self._last_sync_time = monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._defer_stop()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._defer_stop()
        is_loss_finite = np.isfinite(logs.get("loss", 0))
        self._synchronize_status(is_loss_finite and are_finite(self.model.trainable_weights))
        metrics = {name: float(value) for name, value in logs.items() if isinstance(value, Real)}
        self._state.history.append((epoch, metrics))
        self._state.step = 0

    def on_train_end(self, logs: Any = None) -> None:
        if any(self.model.distribution.gather_values("checking vectors", self._has_collapsed())):
            raise mark_propagated(
                InputError(
                    "training collapsed: at least half of the distinct visits have the same "
                    "vector; train a new model with a lower learning rate"
                )
            )
        if self._checkpoint and not self._state.finished:
            self._save_state(self._checkpoint, finished=True)
        # A barrier, so that no worker returns unless the chief has saved.
        self.model.distribution.gather_values("the end of fit")

    def _has_collapsed(self) -> bool:
        return self._visits is not None and bool(self.model._has_collapsed(self._visits))

    def _synchronize_status(self, is_finite: bool) -> None:
        """Agree with all workers on whether to fail, whether to stop, and the next interval."""
        elapsed_seconds = monotonic() - self._last_sync_time + 1e-9
        proposed_steps = int(self._steps_per_sync * min(self._sync_seconds / elapsed_seconds, 2))
        status = [bool(is_finite), self._stop_requested, proposed_steps]
        statuses = self.model.distribution.gather_values("training", status)
        finite_flags, stop_requests, step_counts = zip(*statuses, strict=True)
        if not all(finite_flags):
            raise mark_propagated(
                InputError(
                    f"the loss or the weights became NaN or infinite in epoch "
                    f"{self._state.epoch + 1}: train a new model with a lower learning rate, "
                    "or check the demographics for extreme values"
                )
            )
        self._steps_per_sync = max(min(step_counts), 1)
        if any(stop_requests):
            self._stop_confirmed = self.model.stop_training = True

    def _defer_stop(self) -> None:
        """Postpone one worker's `stop_training` to the next synchronization, when all stop."""
        model = self._unsynchronized_model
        if model.distribution.worker_count > 1 and model.stop_training and not self._stop_confirmed:
            self._stop_requested, model.stop_training = True, False

    def _get_scalar_variables(self) -> list[Any]:
        """Return what Keras or a callback resets each epoch: running means, the learning rate."""
        scalars = [variable for variable in self.model.optimizer.variables if not variable.ndim]
        return [*self.model.metrics_variables, *scalars]

    def _save_state(self, checkpoint: Checkpoint, **changes: Any) -> None:
        def write_model(path: Path) -> None:
            log = self.model._training_log
            log.checkpoint_state = encode_json(asdict(replace(self._state, **changes))).decode()
            try:
                self.model.save(path)
            finally:
                log.checkpoint_state = None

        checkpoint.save(write_model)
