"""The interface between a model and the devices that train it, implemented for one device."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError
from ..data.statistics import VisitStatistics
from ..data.visits import Visits
from .steps import StepDataset


class Distribution:
    """Training on one device. `StrategyDistribution` overrides it for several devices or hosts.

    All workers must call the same methods in the same order, except `call_outside_scope`.
    Worker 0 is the chief.
    """

    #: The `tf.distribute` strategy, if any.
    strategy: Any = None
    worker_index = 0
    worker_count = 1
    replicas_per_worker = 1

    def create_variable_scope(self) -> AbstractContextManager[Any]:
        """Return the context in which to create a model's variables."""
        return nullcontext()

    def create_loop_scope(self, model: Any) -> AbstractContextManager[Any]:
        """Return the context in which to run Keras's `fit`, `evaluate` or `predict`."""
        if get_current_strategy() is not None:
            raise InputError(
                "this model belongs to no tf.distribute strategy: "
                "call from_visits or load within the strategy's scope"
            )
        return nullcontext()

    def propagate_errors(self) -> AbstractContextManager[Any]:
        """Return a context in which an error on one worker raises on all workers."""
        return nullcontext()

    def call_outside_scope(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` on this worker only. It may create variables."""
        return function(*args, **kwargs)

    def gather_values(self, operation: str, value: Any = None) -> list[Any]:
        """Return each worker's JSON-serializable `value`. `operation` names the call in errors."""
        return [value]

    def sum_values(self, operation: str, values: ArrayLike) -> NDArray[Any]:
        """Return the elementwise sum of each worker's `values`."""
        return np.asarray(
            np.sum(self.gather_values(operation, np.asarray(values).tolist()), axis=0)
        )

    def check_consistency(self, operation: str, describe: Callable[[], Mapping[str, Any]]) -> None:
        """Raise `InputError` on all workers unless `describe` returns the same on each."""

    def broadcast_variables(self, variables: Sequence[Any]) -> None:
        """Assign the chief's values to `variables`."""

    def select_shard(self, visits: Visits) -> Visits:
        """Return `visits` or, if other workers have identical visits, a shard of its patients."""
        return visits

    def compute_statistics(self, visits: Visits) -> VisitStatistics:
        """Return the statistics of the visits of all workers."""
        return VisitStatistics.from_visits(visits)

    def create_steps(
        self,
        model: Any,
        visits: Visits,
        batch_size: int | None,
        steps_per_epoch: int | None,
        **batch_options: Any,
    ) -> StepDataset:
        """Return this worker's dataset. `batch_size` counts the examples of all replicas."""
        example_count = model._count_examples(visits)
        step_count = -(-example_count // (batch_size or model._get_batch_size(example_count)))
        batches = model._create_batches(visits, -(-example_count // step_count), **batch_options)
        return StepDataset(batches, step_count, steps_per_epoch)


def get_current_strategy() -> Any:
    """Return the `tf.distribute` strategy in scope, or None. TensorFlow is not imported."""
    tf = sys.modules.get("tensorflow")
    return tf.distribute.get_strategy() if tf and tf.distribute.has_strategy() else None
