"""Training under a `tf.distribute` strategy, on several devices or hosts."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import reduce
from operator import add
from typing import Any

import keras
import numpy as np

from ...errors import InputError
from ...persistence.checkpoints import compute_digest, describe_differences
from ..data.statistics import VisitStatistics
from ..data.visits import Visits
from .collectives import gather_bytes, mark_propagated, propagate_errors
from .distribution import Distribution, get_current_strategy
from .private_api import disable_keras_distribution
from .steps import ReplicaStepDataset, StepDataset


def get_current_distribution() -> Distribution:
    """Return the distribution of the strategy in scope or, outside any, of one device."""
    strategy = get_current_strategy()
    return Distribution() if strategy is None else StrategyDistribution(strategy)


def check_tensorflow_backend(feature: str) -> None:
    """Raise `InputError`, naming `feature`, unless the Keras backend is TensorFlow."""
    if (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(
            f"{feature} needs Keras on TensorFlow, and it is on {backend}: "
            "set KERAS_BACKEND=tensorflow"
        )


class StrategyDistribution(Distribution):
    """The workers and replicas of a strategy. `Distribution` documents the methods."""

    def __init__(self, strategy: Any) -> None:
        check_tensorflow_backend("a tf.distribute strategy")
        replica_ids: list[int] = []

        def record_replica(context: Any) -> int:
            replica_ids.append(context.replica_id_in_sync_group)
            return 0

        strategy.experimental_distribute_values_from_function(record_replica)
        self.strategy = strategy
        self.replicas_per_worker = len(replica_ids)
        self.worker_index = replica_ids[0] // len(replica_ids)
        self.worker_count = strategy.num_replicas_in_sync // len(replica_ids)

    @contextmanager
    def create_variable_scope(self) -> Iterator[None]:
        # All replicas apply the same update to every variable, metrics included. A read then
        # needs no collective operation, so the chief can log or save without the other workers.
        import tensorflow as tf

        def create_variable(next_creator: Any, **options: Any) -> Any:
            options["synchronization"] = tf.VariableSynchronization.ON_WRITE
            options["aggregation"] = tf.VariableAggregation.NONE
            return next_creator(**options)

        with self.strategy.scope(), tf.variable_creator_scope(create_variable):
            yield

    @contextmanager
    def create_loop_scope(self, model: Any) -> Iterator[None]:
        import tensorflow as tf

        default_strategy = self.call_outside_scope(tf.distribute.get_strategy)
        with disable_keras_distribution(model, default_strategy), self.propagate_errors():
            yield

    def propagate_errors(self) -> AbstractContextManager[Any]:
        return propagate_errors(self.worker_index) if self.worker_count > 1 else nullcontext()

    def call_outside_scope(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Scopes are thread-local. Within one, creating a variable blocks until all workers do,
        # and Keras creates variables whenever it reads or writes a file.
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(function, *args, **kwargs).result()

    def gather_values(self, operation: str, value: Any = None) -> list[Any]:
        if self.worker_count == 1:
            return [value]
        # Not `encode_json`, which sorts keys: their order breaks ties between code counts.
        message = json.dumps([operation, value], default=lambda number: number.item()).encode()
        operations, values = zip(*map(json.loads, self._gather_bytes(message)), strict=True)
        if len(set(operations)) > 1:
            calls = ", ".join(
                f"worker {index} is at {name}" for index, name in enumerate(operations)
            )
            raise mark_propagated(InputError(f"all workers must make the same calls, but {calls}"))
        return list(values)

    def check_consistency(self, operation: str, describe: Callable[[], Mapping[str, Any]]) -> None:
        chief_description, *descriptions = self.gather_values(operation, describe())
        template = "{new!r}, not {old!r}"
        for index, description in enumerate(descriptions, 1):
            if differences := describe_differences(chief_description, description, template):
                problem = f"worker {index} differs from the chief in {operation}"
                raise mark_propagated(InputError(f"{problem}: it has {differences}"))

    def broadcast_variables(self, variables: Sequence[Any]) -> None:
        if self.worker_count == 1:
            return
        local_digests = [compute_digest(variable.numpy()) for variable in variables]
        all_digests = self.gather_values("broadcasting weights", local_digests)
        for variable, digests in zip(variables, zip(*all_digests, strict=True), strict=True):
            if len(set(digests)) > 1:
                value = variable.numpy()
                chief_bytes = self._gather_bytes(b"" if self.worker_index else value.tobytes())[0]
                variable.assign(np.frombuffer(chief_bytes, value.dtype).reshape(value.shape))

    def compute_statistics(self, visits: Visits) -> VisitStatistics:
        statistics = VisitStatistics.from_visits(self.select_shard(visits))
        serialized = self.gather_values("counting codes", statistics.to_json())
        return reduce(add, map(VisitStatistics.from_json, serialized))

    def create_steps(
        self,
        model: Any,
        visits: Visits,
        batch_size: int | None,
        steps_per_epoch: int | None,
        **batch_options: Any,
    ) -> StepDataset:
        shard = self.select_shard(visits)
        if not len(shard):
            raise InputError("there are more workers than patients to divide among them")
        shard_size = model._count_examples(shard)
        total_size = sum(self.gather_values("counting visits", shard_size))
        step_count = -(-total_size // (batch_size or model._get_batch_size(total_size)))
        replica_batch_size = -(-shard_size // (step_count * self.replicas_per_worker))
        return ReplicaStepDataset(
            model._create_batches(shard, replica_batch_size, **batch_options),
            step_count,
            steps_per_epoch,
            replica_count=self.replicas_per_worker,
            shard_fraction=shard_size / total_size,
        )

    def select_shard(self, visits: Visits) -> Visits:
        if self.worker_count == 1:
            return visits
        digests = self.gather_values("sharding visits", compute_digest(visits.fingerprint()))
        local_digest = digests[self.worker_index]
        peers = [index for index, digest in enumerate(digests) if digest == local_digest]
        if len(peers) == 1:
            return visits
        return visits.shard(peers.index(self.worker_index), len(peers))

    def _gather_bytes(self, message: bytes) -> list[bytes]:
        return gather_bytes(message, self.worker_index, self.worker_count)
