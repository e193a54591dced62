"""The normalizers of a softmax over codes.

The gradients are computed explicitly: automatic differentiation would store and rescale the logits.
`dtype` is the precision of the matrix products.
"""

from keras import ops

from .losses import Tensor

#: The logit that removes a candidate from a softmax. It is finite, so that 0 times it is 0.
MASKED_LOGIT = -1e9
_MAX_BLOCK_LOGITS = 2**22  # glibc maps new pages for each block of 32 MiB or more
_MAX_EXPONENT = 60.0


def sum_log_normalizers(
    centers: Tensor,
    weights: Tensor,
    excluded: Tensor | None,
    candidates: Tensor,
    offsets: Tensor | None,
    dtype: str,
    training: bool,
) -> Tensor:
    """Return the weighted sum of each center's log-sum-exp over `candidates`, less `excluded`.

    Centers are processed in blocks, so memory use is bounded for any number of codes. The gradient
    is two thirds of the work, and is 0 unless `training`.
    """
    center_count = ops.shape(centers)[0]
    block_count = center_count // _get_max_block_size(candidates) + 1
    block_size = (center_count - 1) // block_count + 1
    detached_centers, detached_candidates = map(ops.stop_gradient, (centers, candidates))
    columns = ops.transpose(detached_candidates)

    def add_block(index: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        total, center_gradients, column_gradients = state
        start = ops.cast(index, "int32") * block_size
        rows = start + ops.arange(block_size, dtype="int32")
        is_in_range, rows = rows < center_count, ops.minimum(rows, center_count - 1)
        block = ops.take(detached_centers, rows, axis=0)
        weight = ops.where(is_in_range, ops.take(weights, rows), 0.0)[:, None]
        exponentials, sums, max_logits = _exponentiate_logits(
            _multiply_matrices(block, columns, dtype),
            offsets,
            None if excluded is None else ops.take(excluded, rows),
        )
        if training:
            scales = weight / sums
            block_gradients = _multiply_matrices(exponentials, detached_candidates, dtype) * scales
            center_gradients = ops.slice_update(center_gradients, [start, 0], block_gradients)
            scaled_block = ops.transpose(block * scales)
            column_gradients += _multiply_matrices(scaled_block, exponentials, dtype)
        total += ops.sum(weight * (ops.log(sums) + max_logits))
        return total, center_gradients, column_gradients

    shapes = (), (block_count * block_size, centers.shape[1]), ops.shape(columns)
    zeros = tuple(ops.zeros(shape, centers.dtype) for shape in shapes)
    # Blocks that contain only padding, which comes last, are skipped.
    last_center = ops.max(ops.where(weights > 0, ops.arange(center_count, dtype="int32"), 0))
    total, center_gradients, column_gradients = ops.fori_loop(
        0, last_center // block_size + 1, add_block, zeros
    )
    return (
        total
        + _attach_gradient(centers, center_gradients[:center_count])
        + _attach_gradient(candidates, ops.transpose(column_gradients))
    )


def compute_log_normalizers(
    vectors: Tensor, centers: Tensor, offsets: Tensor | None, excludes_self: bool, dtype: str
) -> Tensor:
    """Return the log-sum-exp over all `vectors` for each index in `centers`, with no gradient."""
    vectors = ops.stop_gradient(vectors)
    columns, block_size = ops.transpose(vectors), _get_max_block_size(vectors)
    results = [ops.zeros((0, 1), vectors.dtype)]
    for start in range(0, len(centers), block_size):
        rows = centers[start : start + block_size]
        scores = _multiply_matrices(ops.take(vectors, rows, axis=0), columns, dtype)
        _, sums, max_logits = _exponentiate_logits(scores, offsets, rows if excludes_self else None)
        results.append(ops.log(sums) + max_logits)
    return ops.concatenate(results)[:, 0]


def estimate_log_normalizers(
    centers: Tensor,
    weights: Tensor,
    offsets: Tensor,
    inclusion: Tensor,
    excludes_self: bool,
    dtype: str,
) -> Tensor:
    """Estimate `sum_log_normalizers` with `centers` as the candidates, from a sample of them.

    The sample is the first centers, whose probabilities of being sampled are `inclusion`.
    Scores are symmetric, so the same logits also estimate every center's gradient as a candidate,
    with much less variance than a gradient for the sample alone. A complete sample is exact.
    """
    sample_size, size = ops.shape(inclusion)[0], centers.shape[1]
    sample_offsets = offsets[:sample_size] - ops.log(inclusion)
    excluded = ops.arange(ops.shape(centers)[0], dtype="int32") if excludes_self else None
    detached = ops.stop_gradient(centers)
    sample, weights, offsets = detached[:sample_size], weights[:, None], offsets[:, None]
    exponentials, sums, max_logits = _exponentiate_logits(
        _multiply_matrices(detached, ops.transpose(sample), dtype), sample_offsets, excluded
    )
    log_normalizers = ops.log(sums) + max_logits
    # Center i gives candidate j the gradient `weights[i] * p(j | i) * centers[i]`. Its coefficient
    # is `exponentials[j, i]` times a factor for each of the two.
    log_factors = ops.log(weights) - log_normalizers - offsets
    log_factors = ops.where(weights > 0, log_factors, MASKED_LOGIT)[:sample_size]
    shift = ops.max(log_factors)
    factors = ops.exp(log_factors - shift)
    candidate_factors = ops.exp(ops.minimum(offsets + max_logits + shift, _MAX_EXPONENT))
    products = _multiply_matrices(
        exponentials, ops.concatenate([sample, sample * factors], axis=1), dtype
    )
    gradients = products[:, :size] * (weights / sums) + products[:, size:] * candidate_factors
    return ops.sum(weights * log_normalizers) + _attach_gradient(centers, gradients)


def _get_max_block_size(candidates: Tensor) -> Tensor:
    return _MAX_BLOCK_LOGITS // ops.shape(candidates)[0] + 1


def _exponentiate_logits(
    scores: Tensor, offsets: Tensor | None, excluded: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the exponentials of the logits less their row's maximum, row sums and the maxima."""
    logits = scores if offsets is None else scores + offsets
    if excluded is not None:
        candidate_indices = ops.arange(ops.shape(scores)[1], dtype="int32")
        logits = ops.where(ops.equal(excluded[:, None], candidate_indices), MASKED_LOGIT, logits)
    max_logits = ops.max(logits, axis=1, keepdims=True)
    exponentials = ops.exp(logits - max_logits)
    return exponentials, ops.sum(exponentials, axis=1, keepdims=True), max_logits


def _multiply_matrices(left: Tensor, right: Tensor, dtype: str) -> Tensor:
    return ops.cast(ops.matmul(ops.cast(left, dtype), ops.cast(right, dtype)), left.dtype)


def _attach_gradient(tensor: Tensor, gradient: Tensor) -> Tensor:
    """Return 0, with `gradient` as its gradient with respect to `tensor`."""
    return ops.sum((tensor - ops.stop_gradient(tensor)) * ops.stop_gradient(gradient))
