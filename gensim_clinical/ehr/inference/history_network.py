"""History2Vec's forward pass, written once for NumPy arrays and for Keras tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..data.history_packing import CHANNEL_COUNT

Tensor = Any
Shapes = dict[str, tuple[int, ...]]

#: The width of the layer that combines the channels of one target.
RECURRENCE_SIZE = 16
#: These multiply a weight, and so the effect of each optimizer step on it.
_OUTPUT_SCALE, _SHARED_SCALE, _TARGET_SCALE = 0.3, 3.0, 1.0
#: How much of a target's recurrence term enters the patient vector.
_VECTOR_RECURRENCE_WEIGHT = 0.5


@dataclass(frozen=True, kw_only=True)
class EncoderSizes:
    """The dimensions of `HistoryEncoder`. The field names are keys in saved models."""

    id_count: int
    code_count: int
    word_count: int
    part_count: int
    context_size: int
    target_count: int
    code_size: int
    hidden_size: int
    state_size: int
    vector_size: int

    def get_trainable_shapes(self) -> Shapes:
        """Return the encoder's trainable weights, in their saved order."""
        return {
            "channel_gate": (CHANNEL_COUNT, self.code_size),
            "code_kernel": (self.code_size, self.hidden_size),
            "context_kernel": (self.context_size, self.hidden_size),
            "hidden_bias": (self.hidden_size,),
            "state_kernel": (self.hidden_size, self.state_size),
            "target_kernel": (self.state_size, self.target_count),
            "recurrence_basis": (CHANNEL_COUNT, RECURRENCE_SIZE),
            "recurrence_bias": (RECURRENCE_SIZE,),
            "recurrence_kernel": (self.state_size, RECURRENCE_SIZE),
            "recurrence_table": (self.target_count, RECURRENCE_SIZE),
            "interaction_bias": (RECURRENCE_SIZE,),
        }

    def get_constant_shapes(self) -> Shapes:
        """Return the encoder's weights that `fit` computes after training."""
        size = self.vector_size
        return {"projection": (self.target_count, size), "projection_offset": (size,)}

    def get_head_shapes(
        self, interval_count: int, visit_target_count: int
    ) -> tuple[Shapes, Shapes]:
        """Return the trainable and the other weights that are not part of the encoder."""
        trainable: Shapes = {
            "hazard_bias": (self.target_count, interval_count),
            "interval_kernel": (self.state_size, interval_count),
            "interval_recurrence_bias": (RECURRENCE_SIZE, interval_count),
            "visit_kernel": (self.state_size, visit_target_count),
            "visit_bias": (visit_target_count,),
            "visit_recurrence_bias": (RECURRENCE_SIZE,),
            "visit_recurrence_kernel": (self.state_size, RECURRENCE_SIZE),
            "visit_recurrence_table": (self.target_count, RECURRENCE_SIZE),
        }
        overlap_shape = self.target_count, self.target_count
        return trainable, {"overlap": overlap_shape, "unknown_end_fraction": ()}


class HistoryNetwork:
    """The activations for some `Features`. `ops` is `numpy` or `keras.ops`.

    `code_vectors` has a row for each of `code_pairs`. The log-hazard of a target is the sum of a
    dense term, from the state of the history, and a sparse recurrence term, from the target's own
    counts. The state therefore need not memorize which codes recur.
    """

    def __init__(
        self,
        ops: Any,
        sum_segments: Callable[[Tensor, Tensor, Any], Tensor],
        weights: Mapping[str, Tensor],
        features: Mapping[str, Tensor],
        code_vectors: Tensor,
        hidden_mask: Tensor = 1.0,
    ) -> None:
        self._ops, self._sum_segments, self._weights = ops, sum_segments, weights
        self._row_count = ops.shape(features["context"])[0]
        self.pair_rows = features["target_pairs"][:, 0]
        self.pair_targets = features["target_pairs"][:, 1]

        gates = self._apply_kernel(features["code_channels"], "channel_gate")
        pooled = sum_segments(code_vectors * gates, features["code_pairs"][:, 0], self._row_count)
        hidden = self._apply_kernel(pooled, "code_kernel") + weights["hidden_bias"]
        hidden = hidden + self._apply_kernel(features["context"], "context_kernel")
        hidden = hidden * (1 + ops.tanh(0.85 * hidden)) / 2  # approximates GELU
        states = self._apply_kernel(hidden * hidden_mask, "state_kernel")
        norms = ops.sqrt(ops.mean(states * states, axis=1, keepdims=True) + 1e-6)
        self._states = _OUTPUT_SCALE * states / norms
        self._bases = ops.maximum(
            self._apply_kernel(features["target_channels"], "recurrence_basis"), 0
        )

        #: Shape (rows, targets).
        self.dense_terms = self._apply_kernel(self._states, "target_kernel")
        #: The dense term, and the recurrence term, of each of `target_pairs`.
        self.pair_dense_terms = self.gather_pairs(self.dense_terms)
        interactions = ops.sum(self._bases * weights["interaction_bias"], axis=1)
        self.recurrence_terms = self._compute_recurrence("") + interactions * self.pair_dense_terms

    def gather_pairs(self, matrix: Tensor) -> Tensor:
        """Return the element of a (rows, targets) matrix for each of `target_pairs`."""
        indices = self.pair_rows * matrix.shape[1] + self.pair_targets
        return self._ops.take(self._ops.reshape(matrix, (-1,)), indices, axis=0)

    def compute_summary_terms(self) -> Tensor:
        """Return the (rows, targets) terms of which a patient vector is a linear projection."""
        recurrence_terms = _VECTOR_RECURRENCE_WEIGHT * self.recurrence_terms
        return self.add_pairs(self.dense_terms, recurrence_terms)

    def compute_vectors(self) -> Tensor:
        """Return the patient vectors."""
        vectors = self._apply_kernel(self.compute_summary_terms(), "projection")
        return vectors + self._weights["projection_offset"]

    def compute_interval_terms(self) -> tuple[Tensor, Tensor]:
        """Return what each interval adds to a log-hazard: by row, and by pair."""
        bias = self._weights["interval_recurrence_bias"]
        bias = bias - self._ops.mean(bias, axis=1, keepdims=True)
        pair_terms = _SHARED_SCALE * self._ops.matmul(self._bases, bias)
        return self._apply_kernel(self._states, "interval_kernel"), pair_terms

    def compute_visit_logits(self) -> Tensor:
        """Return the logits of the next visit's targets."""
        logits = self._apply_kernel(self._states, "visit_kernel") + self._weights["visit_bias"]
        return self.add_pairs(logits, self._compute_recurrence("visit_"))

    def add_pairs(self, matrix: Tensor, values: Tensor) -> Tensor:
        """Add a value per pair to `matrix`, whose columns are the first targets."""
        ops, width = self._ops, matrix.shape[1]
        indices = self.pair_rows * width + ops.minimum(self.pair_targets, width - 1)
        values = ops.where(self.pair_targets < width, values, 0.0)
        sums = self._sum_segments(values, indices, self._row_count * width)
        return matrix + ops.reshape(sums, (-1, width))

    def _compute_recurrence(self, prefix: str) -> Tensor:
        ops, weights = self._ops, self._weights
        by_row = self._apply_kernel(self._states, f"{prefix}recurrence_kernel") * _OUTPUT_SCALE
        by_row = by_row + _SHARED_SCALE * weights[f"{prefix}recurrence_bias"]
        by_target = _TARGET_SCALE * weights[f"{prefix}recurrence_table"]
        coefficients = ops.take(by_row, self.pair_rows, axis=0)
        coefficients = coefficients + ops.take(by_target, self.pair_targets, axis=0)
        return ops.sum(self._bases * coefficients, axis=1)

    def _apply_kernel(self, inputs: Tensor, name: str) -> Tensor:
        return self._ops.matmul(inputs, self._weights[name])
