"""The training state that every trainer saves, and the checkpoint file that contains it."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from ..errors import InputError
from .atomic import validate_output_file

logger = logging.getLogger(__name__)

_Model = TypeVar("_Model")
_DIGEST_PREFIX = "digest:"
_MIN_INTERVAL_SECONDS = 60
_TRAINING_TO_SAVING_RATIO = 30  # saving takes about 3% of the time


@dataclass
class TrainingState:
    """The progress of one training run. A checkpoint is a model plus these fields as plain data."""

    #: The settings and data digests that determine the run's result.
    run: dict[str, Any] = field(default_factory=dict)
    #: The current epoch, and the number of its steps that are complete.
    epoch: int = 0
    step: int = 0
    finished: bool = False
    #: One entry per completed epoch, in the trainer's own form.
    history: list[Any] = field(default_factory=list)
    #: What else the trainer needs to continue within an epoch, such as running losses.
    epoch_state: dict[str, Any] = field(default_factory=dict)


class Checkpoint:
    """The file in which a run saves its progress.

    It is due every `seconds`; by default every minute, or less often if saving is slow.
    """

    def __init__(self, path: str | os.PathLike[str], *, seconds: float | None = None) -> None:
        self.path = Path(path).expanduser()
        self.seconds = seconds
        self.run: dict[str, Any] = {}
        self._next_save_time = 0.0

    @staticmethod
    def from_argument(checkpoint: "CheckpointLike") -> "Checkpoint | None":
        """Return the checkpoint for a trainer's `checkpoint=` argument."""
        if checkpoint is None or isinstance(checkpoint, Checkpoint):
            return checkpoint
        return Checkpoint(checkpoint)

    def resume(
        self,
        run: Mapping[str, Any],
        load_model: Callable[[Path], _Model],
        get_run: Callable[[_Model], Mapping[str, Any] | None],
    ) -> _Model | None:
        """Return the model that `run` saved here, or None if the file does not exist.

        `self.run` becomes the JSON form of `run`, for the trainer to save in its `TrainingState`.
        `get_run` reads it from a loaded model. The file of another run raises `InputError`.
        """
        self.run = json.loads(encode_json(run))
        self.path = self._get_run_path()
        validate_output_file(self.path)
        if not self.path.exists():
            return None
        start_time = monotonic()
        model = load_model(self.path)
        saved_run = get_run(model)
        if saved_run != self.run:
            content = (
                f"the checkpoint of another run ({describe_differences(saved_run, self.run)})"
                if saved_run
                else "a saved model, and the checkpoint of no run"
            )
            raise InputError(f"{self.path} is {content}: name another file, or delete this one")
        self._schedule_save(start_time)
        self._log_message(f"Resuming from {self.path}")
        return model

    def is_due(self) -> bool:
        """Return whether it is time to save. It is cheap enough to call at every step."""
        return monotonic() >= self._next_save_time

    def save(self, write_model: Callable[[Path], object]) -> None:
        """Call `write_model` with the path, and schedule the next save."""
        start_time = monotonic()
        write_model(self.path)
        self._schedule_save(start_time)

    def remove(self) -> None:
        """Delete the file."""
        self.path.unlink(missing_ok=True)

    def _schedule_save(self, start_time: float) -> None:
        now = monotonic()
        default = max(_MIN_INTERVAL_SECONDS, _TRAINING_TO_SAVING_RATIO * (now - start_time))
        self._next_save_time = now + (default if self.seconds is None else self.seconds)

    def _get_run_path(self) -> Path:
        return self.path

    def _log_message(self, message: str) -> None:
        logger.info("%s", message)


CheckpointLike = str | os.PathLike[str] | Checkpoint | None


def compute_digest(*parts: Any) -> str:
    """Return a digest of bytes, arrays or JSON values, to represent data in a run description."""
    total = blake2b(digest_size=16)
    for part in parts:
        content = part.tobytes() if hasattr(part, "tobytes") else part
        total.update(
            blake2b(content if isinstance(content, bytes) else encode_json(content)).digest()
        )
    return _DIGEST_PREFIX + total.hexdigest()


def encode_json(value: Any) -> bytes:
    """Serialize `value`, which may contain NumPy scalars, with sorted keys."""
    return json.dumps(value, sort_keys=True, default=lambda number: number.item()).encode()


def describe_differences(
    old: Mapping[str, Any], new: Mapping[str, Any], template: str = "was {old!r} and is now {new!r}"
) -> str:
    """List how two run descriptions differ. `template` formats each setting but a digest."""
    return "; ".join(
        f"other {name}"
        if _DIGEST_PREFIX in f"{old.get(name)}{new.get(name)}"
        else f"{name} {template.format(old=old.get(name), new=new.get(name))}"
        for name in sorted({*old, *new})
        if old.get(name, ...) != new.get(name, ...)
    )
