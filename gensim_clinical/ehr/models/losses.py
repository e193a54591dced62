"""Backend-independent building blocks of losses, each summed over a padded batch."""

from typing import Any

from keras import ops

Tensor = Any


def sum_segments(values: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    """Sum `values` into `count` segments, ignoring segment -1."""
    return ops.segment_sum(values, segments + 1, num_segments=count + 1)[1:]


def compute_pair_weights(weights: Tensor, rows: Tensor, row_count: Tensor) -> Tensor:
    """Return each entry's weight times the sum of the other weights in its row; 0 for row -1."""
    weights = ops.where(rows >= 0, weights, 0.0)
    row_sums = ops.take(sum_segments(weights, rows, row_count), ops.maximum(rows, 0))
    return weights * (row_sums - weights)


def sum_pair_scores(
    vectors: Tensor, weights: Tensor, rows: Tensor, code_indices: Tensor, row_count: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the sum of `w(i).w(j)` over ordered code pairs in visits, and each code's count.

    A pair counts as the product of its codes' `weights`. A visit contributes
    `|sum w(i)|^2 - sum |w(i)|^2`, so pairs are not enumerated. For each `e`, visit `rows[e]`
    contains `vectors[code_indices[e]]`; row -1 is ignored.
    """
    pair_counts = compute_pair_weights(ops.take(weights, code_indices), rows, row_count)
    # Single-code visits are dropped, because their two terms cancel only up to rounding.
    rows, vectors = ops.where(pair_counts > 0, rows, -1), vectors * weights[:, None]
    sums = sum_segments(ops.take(vectors, code_indices, axis=0), rows, row_count)
    squares = ops.take(ops.sum(vectors * vectors, axis=1), code_indices)
    scores = ops.sum(sums * sums) - ops.sum(ops.where(rows >= 0, squares, 0.0))
    return scores, sum_segments(pair_counts, code_indices, ops.shape(vectors)[0])


def sum_cross_entropy(logits: Tensor, neighbor_counts: Tensor, targets: Tensor) -> Tensor:
    """Return the summed binary cross-entropy of each row's softmax against each neighbor.

    Row `r` has `neighbor_counts[r]` neighbors. `targets` has (row, target) pairs, padded with -1.
    """
    log_p = ops.log_softmax(logits, axis=-1)
    flat_indices = ops.maximum(targets[:, 0] * logits.shape[-1] + targets[:, 1], 0)
    target_log_p = ops.take(ops.reshape(log_p, (-1,)), flat_indices)
    # Every target is first scored as absent, and then the present ones are corrected.
    absent = ops.sum(_compute_log_complement(log_p), axis=1) * ops.cast(
        neighbor_counts, logits.dtype
    )
    present = ops.where(
        targets[:, 0] >= 0, target_log_p - _compute_log_complement(target_log_p), 0.0
    )
    return -ops.sum(absent) - ops.sum(present)


def _compute_log_complement(log_p: Tensor) -> Tensor:
    """Return log(1 - p), finite where p rounds to 1."""
    return ops.log1p(ops.exp(log_p) * (1e-6 - 1))
