"""Trainable code vectors, each composed from a code row and the rows of description words."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..codes.descriptions import CompositionWeights
from .losses import Tensor


class CodeTable:
    """The variables of a code embedding, created in `layer`, which saves and trains them.

    The vector of id `i` is the sum over `k` of `row_weights[i, k]` times the row
    `row_indices[i, k]`. With `sparse`, rows are non-negative, and a vector keeps only its excess
    over its own mean.
    """

    def __init__(
        self,
        layer: keras.layers.Layer,
        *,
        id_count: int,
        code_count: int,
        word_count: int,
        part_count: int,
        code_size: int,
        sparse: bool,
    ) -> None:
        self.word_count, self.part_count, self.sparse = word_count, part_count, sparse
        # Without autocast, sums over a visit's codes stay in float32 under mixed precision.
        options = {"initializer": "zeros", "autocast": False}
        trainable = {"constraint": keras.constraints.NonNeg() if sparse else None, **options}
        self.code_rows = layer.add_weight((code_count, code_size), name="table", **trainable)
        if word_count:
            self.word_rows = layer.add_weight((word_count, code_size), name="words", **trainable)
        constant = {"shape": (id_count, part_count), "trainable": False, **options}
        self.row_indices = layer.add_weight(name="parts", dtype="int", **constant)
        self.row_weights = layer.add_weight(name="shares", **constant)

    def assign_composition(self, composition: CompositionWeights) -> None:
        """Set the rows, and their weights, from which each id's vector is composed."""
        self.row_indices.assign(composition.row_indices)
        self.row_weights.assign(composition.weights)

    def concatenate_rows(self, code_row_indices: Tensor | None = None) -> Tensor:
        """Return the given rows of the codes, by default all, followed by those of the words."""
        rows = self.code_rows
        if code_row_indices is not None:
            rows = ops.take(rows, code_row_indices, axis=0)
        if self.word_count:
            rows = ops.concatenate([rows, self.word_rows])
        # The product makes TensorFlow's gradient dense: optimizers mishandle repeated sparse rows.
        return rows * 1.0

    def compose_vectors(self, ids: Tensor, code_row_indices: Tensor | None = None) -> Tensor:
        """Return the vector of each id, with shape `(*ids.shape, code_size)`.

        `code_row_indices` can list the code rows that `ids` use. Then no other is read, and on
        TensorFlow the gradient is sparse.
        """
        indices = ops.take(self.row_indices, ids, axis=0)
        if code_row_indices is not None:
            indices = self._reindex_rows(indices, code_row_indices)
        rows = ops.take(self.concatenate_rows(code_row_indices), indices, axis=0)
        vectors = ops.sum(rows * ops.take(self.row_weights, ids, axis=0)[..., None], axis=-2)
        if not self.sparse:
            return vectors
        # A straight-through gradient lets a coordinate at zero become positive again.
        detached = ops.stop_gradient(vectors)
        centered = detached - ops.mean(detached, axis=-1, keepdims=True)
        return ops.relu(centered) + (vectors - detached)

    def _reindex_rows(self, indices: Tensor, code_row_indices: Tensor) -> Tensor:
        """Convert indices into all rows to indices into `concatenate_rows(code_row_indices)`."""
        indices, code_count = ops.cast(indices, "int32"), self.code_rows.shape[0]
        listed_count = ops.shape(code_row_indices)[0]
        positions = ops.segment_max(
            ops.arange(listed_count, dtype="int32"), code_row_indices, code_count
        )
        # An unlisted row has a weight of 0, so any valid index serves.
        code_positions = ops.maximum(ops.take(positions, ops.minimum(indices, code_count - 1)), 0)
        return ops.where(indices < code_count, code_positions, indices - code_count + listed_count)

    def get_variables(self) -> list[keras.Variable]:
        """Return every variable that `to_arrays` reads."""
        tables = [self.code_rows, self.word_rows] if self.word_count else [self.code_rows]
        return [*tables, self.row_indices, self.row_weights]

    def to_arrays(self) -> dict[str, Any]:
        """Return a copy of the variables, as the keyword arguments of `CodeVectors.compose`."""
        *rows, parts, shares = (variable.numpy() for variable in self.get_variables())
        return {
            "table": np.concatenate(rows),
            "parts": np.array(parts),
            "shares": np.array(shares),
            "is_sparse": self.sparse,
        }
