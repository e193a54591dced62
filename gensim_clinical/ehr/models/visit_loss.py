"""The term of Med2Vec's loss that trains the visit layer."""

from typing import Any

import keras
from keras import ops

from . import losses
from .initialization import create_identity_mask
from .losses import Tensor
from .settings import Settings
from .visit_encoder import VisitEncoder


def compute_visit_term(
    settings: Settings,
    encoder: VisitEncoder,
    head: keras.layers.Layer,
    batch: Any,
    code_vectors: Tensor,
    training: bool,
) -> tuple[Tensor, Tensor]:
    """Return the sum of the term over `batch`, and the number of visits."""
    dtype = code_vectors.dtype
    rows, neighbor_counts = batch["sources"][:, 0], batch["sources"][:, 1]
    sums = ops.take(sum_code_vectors(batch, code_vectors), rows, axis=0)
    if settings.masking:
        masked_vectors = ops.take(code_vectors, ops.maximum(batch["masked"], 0), axis=0)
        # Masked codes train only the layers above the code vectors, whose clusters they blur.
        remainders = ops.stop_gradient(sums - masked_vectors)
        sums = ops.where(batch["masked"][:, None] >= 0, remainders, sums)
    demographics = batch.get("demographics")
    if demographics is not None:
        demographics = ops.take(demographics, rows, axis=0)
    preactivations = encoder._compute_preactivations(sums, demographics)
    logits = ops.cast(head(ops.relu(preactivations)), dtype)
    total = losses.sum_cross_entropy(logits, neighbor_counts, batch["targets"])
    if training and settings.drift_penalty:
        # The layer's inputs are non-negative, so Adam moves a unit's weights in unison. Where
        # neighbors carry little signal, that deactivates every ReLU unless a penalty resists.
        # Only the mean over units is penalized, so that they remain free to specialize.
        identity = create_identity_mask(settings).astype(encoder.variable_dtype)
        initial_means = ops.sum(
            ops.multiply(encoder._activate_sums(sums), identity.mean(axis=1)), axis=1
        )
        drift = ops.mean(ops.cast(preactivations, dtype), axis=1) - initial_means
        drift *= ops.cast(neighbor_counts > 0, dtype)
        total += settings.drift_penalty * settings.visit_size * ops.sum(drift * drift)
    return total, ops.sum(ops.cast(batch["positions"] >= 0, total.dtype))


def sum_code_vectors(batch: Any, code_vectors: Tensor) -> Tensor:
    """Return `W_c x` for each row of `batch`, given the vectors of `batch["codes"]`."""
    entries, row_count = batch["entries"], ops.shape(batch["positions"])[0]
    entry_vectors = ops.take(code_vectors, ops.maximum(entries[:, 1], 0), axis=0)
    return losses.sum_segments(entry_vectors, entries[:, 0], row_count)
