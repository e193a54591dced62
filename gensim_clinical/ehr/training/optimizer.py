"""An optimizer whose cost depends on the table rows that a batch uses, not on all of them."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from .private_api import get_adam_moments

Tensor = Any


@keras.saving.register_keras_serializable("gensim_clinical")
class LazyAdamW(keras.optimizers.AdamW):
    """AdamW that updates a row of the variable named "table" only when it has a gradient.

    The update spans the steps since the row's previous one, as if its gradient were spread evenly
    over them. For a row with a gradient in every step, that is AdamW's update. No other variable
    has weight decay.
    """

    def build(self, var_list: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(var_list)
        self._moments = self._last_steps = None
        for variable in var_list:
            if variable.name == "table":
                self._moments = get_adam_moments(self, variable)
                self._last_steps = self.add_variable(
                    (variable.shape[0], 1), dtype="int", aggregation="only_first_replica"
                )

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        if self._moments is None or get_adam_moments(self, variable)[0] is not self._moments[0]:
            super().update_step(gradient, variable, learning_rate)
            return
        variables = variable, *self._moments, self._last_steps
        if is_sparse := type(gradient).__name__ == "IndexedSlices":  # only on TensorFlow
            indices, slices_class = gradient.indices, type(gradient)
            gradient = _sum_duplicate_rows(gradient.values, indices, variable.shape[0])
            old_values = [ops.take(source, indices, axis=0) for source in variables]
        else:
            old_values = list(map(ops.convert_to_tensor, variables))
        new_values = self._update_rows(gradient, learning_rate, *old_values)
        for target, value in zip(variables, new_values, strict=True):
            self.assign(target, slices_class(value, indices) if is_sparse else value)

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Skip Keras's decay of whole variables: `_update_rows` decays the table's rows."""

    def _update_rows(
        self,
        gradient: Tensor,
        learning_rate: Tensor,
        rows: Tensor,
        momentum: Tensor,
        velocity: Tensor,
        last_steps: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the new values of the last four arguments."""
        dtype = keras.backend.standardize_dtype(rows.dtype)
        step = ops.cast(self.iterations + 1, last_steps.dtype)
        has_gradient = ops.max(ops.abs(gradient), axis=1, keepdims=True) != 0
        new_steps = ops.where(has_gradient, step, last_steps)
        # A span of 0 makes every update below the identity. Resetting `iterations` can put
        # `last_steps` after `step`.
        span = ops.where(has_gradient, ops.maximum(step - last_steps, 1), 0)
        span, step = ops.cast(span, dtype), ops.cast(step, dtype)
        rate, divisor = ops.cast(learning_rate, dtype), ops.maximum(span, 1)

        momentum_rate, velocity_rate = (_compute_rate(b, span) for b in (self.beta_1, self.beta_2))
        momentum = momentum * (1 - momentum_rate) + gradient * (momentum_rate / divisor)
        velocity = velocity * (1 - velocity_rate) + gradient * gradient * (velocity_rate / divisor)
        correction = ops.sqrt(_compute_rate(self.beta_2, step)) / _compute_rate(self.beta_1, step)
        change = momentum * (span * rate * correction) / (ops.sqrt(velocity) + self.epsilon)
        rows = rows * ops.exp(-span * rate * self.weight_decay) - change
        return rows, momentum, velocity, new_steps

    def load_own_variables(self, store: Any) -> None:
        values = {key: store[key] for key in store.keys()}  # noqa: SIM118 - it is not iterable
        if self.built and len(values) == len(self.variables) - 1:
            # Formats 1 and 2 have AdamW's state, in which every row is up to date.
            values[str(len(values))] = np.full(self.variables[-1].shape, values["0"])
        super().load_own_variables(values)


def _compute_rate(beta: float, step_count: Tensor) -> Tensor:
    """Return the weight of the last `step_count` values in a moving average with decay `beta`."""
    return -ops.expm1(step_count * float(np.log(max(beta, 1e-30))))


def _sum_duplicate_rows(values: Tensor, indices: Tensor, row_count: int) -> Tensor:
    """Replace each of `values` by the sum of those that have its index."""
    positions = ops.arange(ops.shape(indices)[0], dtype="int32")
    last_positions = ops.take(ops.segment_max(positions, indices, row_count), indices)
    return ops.take(
        ops.segment_sum(values, last_positions, ops.shape(indices)[0]), last_positions, 0
    )
