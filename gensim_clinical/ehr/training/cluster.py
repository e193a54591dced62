"""Discovery of the GPUs and hosts for `train-visits`. Keras is imported only on use."""

import json
import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from ...errors import InputError

_EXAMPLE_CONFIG = (
    '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
)


@dataclass(frozen=True)
class Cluster:
    """The worker addresses in `TF_CONFIG`, chief first, and the index of this process."""

    addresses: list[str]
    index: int

    @classmethod
    def from_environment(cls) -> "Cluster | None":
        """Parse `TF_CONFIG`, or return None if it lists fewer than two workers.

        An invalid value raises `InputError`, where TensorFlow would block indefinitely.
        """
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            jobs = dict(config.get("cluster", {}))
            task = dict(config.get("task", {}))
            tasks = [(job, index) for job in sorted(jobs) for index in range(len(jobs[job]))]
            addresses = [jobs[job][index] for job, index in tasks]
            local_task = task.get("type"), int(task.get("index", -1))
        except (ValueError, TypeError, AttributeError, LookupError):
            raise InputError(f"TF_CONFIG must be JSON such as {_EXAMPLE_CONFIG}") from None
        if len(addresses) < 2:
            return None
        if set(jobs) - {"chief", "worker"} or len(jobs.get("chief", ())) > 1:
            raise InputError(
                f"TF_CONFIG must name workers and at most one chief, and has {', '.join(jobs)}"
            )
        if not all(map(_is_address, addresses)) or len(set(addresses)) < len(addresses):
            raise InputError("TF_CONFIG must list a distinct HOST:PORT for each worker")
        if local_task not in tasks:
            raise InputError(
                f"TF_CONFIG's task must be one of its cluster's {len(tasks)}, by type and index "
                f"from 0, got {json.dumps(task)}"
            )
        return cls(addresses, tasks.index(local_task))

    @contextmanager
    def join_workers(self) -> Iterator[None]:
        """Wait for all workers and enter their strategy's scope, before any use of Keras."""
        from .workers import check_tensorflow_backend, get_current_distribution

        check_tensorflow_backend("TF_CONFIG")
        with self._create_strategy().scope(), get_current_distribution().propagate_errors():
            yield

    def _create_strategy(self) -> Any:
        import tensorflow as tf

        # Python's handlers cannot run while TensorFlow blocks, and TensorFlow's ignores SIGTERM.
        handlers = {
            number: signal.signal(number, signal.SIG_DFL)
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except tf.errors.OpError as error:
            raise ConnectionError(
                f"cannot join TF_CONFIG's cluster as {self.addresses[self.index]}; is its port "
                f"free? TensorFlow error: {error.message.splitlines()[0]}"
            ) from None
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def create_gpu_scope() -> AbstractContextManager[Any]:
    """Return a `MirroredStrategy` scope if TensorFlow has several GPUs, else a null context."""
    import keras

    if keras.backend.backend() != "tensorflow":
        return nullcontext()
    import tensorflow as tf

    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus).scope() if len(gpus) > 1 else nullcontext()


def _is_address(address: object) -> bool:
    host, _, port = str(address).rpartition(":")
    return bool(host) and port.isdecimal() and 0 < int(port) < 2**16
