"""GloVe (Pennington et al., 2014), for the co-occurrences of words or of codes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from ...errors import InputError


def fit_glove(
    cooccurrence: Any,
    *,
    size: int = 100,
    epochs: int = 25,
    x_max: float = 100.0,
    power: float = 0.75,
    rate: float = 0.05,
    seed: int = 0,
    on_epoch: Callable[[float], object] | None = None,
) -> NDArray[np.float32]:
    """Return the sum of the word and context vectors for each row of a square count matrix.

    AdaGrad minimises `min(1, x / x_max)**power * (w . c + b + b' - log x)**2` over the nonzero
    counts x. An item without counts gets zeros. `on_epoch` receives each epoch's summed loss.

    >>> fit_glove([[0, 5, 0], [5, 0, 0], [0, 0, 0]], size=2).any(axis=1).tolist()
    [True, True, False]
    """
    counts = sparse.coo_array(sparse.csr_array(cooccurrence, dtype=np.float32))
    counts.eliminate_zeros()
    if counts.ndim != 2 or counts.shape[0] != counts.shape[1]:
        raise InputError(f"cooccurrence must be a square matrix, got the shape {counts.shape}")
    if not np.all(np.isfinite(counts.data) & (counts.data > 0)):
        raise InputError("cooccurrence must contain counts that are finite and not negative")
    if min(size, epochs, x_max, rate) <= 0:
        raise InputError(
            "size, epochs, x_max and rate must be greater than 0, "
            f"got {size}, {epochs}, {x_max} and {rate}"
        )

    rng, item_count = np.random.default_rng(seed), counts.shape[0]
    order = rng.permutation(counts.nnz)
    # One table contains the word vectors, then the context vectors.
    pairs = np.column_stack([counts.row, counts.col + item_count]).astype(np.int32)[order]
    values = counts.data[order]
    targets, weights = np.log(values), np.minimum(values / x_max, 1) ** power
    vectors = (rng.random((2 * item_count, size), np.float32) - 0.5) / size
    biases = np.zeros(2 * item_count, np.float32)
    squares = np.ones_like(vectors), np.ones_like(biases)
    for _ in range(epochs):
        loss = _run_epoch(pairs, targets, weights, np.float32(rate), vectors, biases, *squares)
        if on_epoch:
            on_epoch(loss)
    if not np.isfinite(vectors).all():
        raise InputError(f"GloVe diverged: lower rate={rate}")
    vectors[np.bincount(pairs.ravel(), minlength=2 * item_count) == 0] = 0
    return vectors[:item_count] + vectors[item_count:]


@njit(fastmath=True, nogil=True, error_model="numpy")
def _run_epoch(
    pairs: NDArray[np.int32],
    targets: NDArray[np.float32],
    weights: NDArray[np.float32],
    rate: np.float32,
    vectors: NDArray[np.float32],
    biases: NDArray[np.float32],
    squares: NDArray[np.float32],
    bias_squares: NDArray[np.float32],
) -> float:
    loss = 0.0
    for entry in range(len(pairs)):
        i, j = pairs[entry, 0], pairs[entry, 1]
        word, context = vectors[i], vectors[j]
        word_squares, context_squares = squares[i], squares[j]
        error = biases[i] + biases[j] - targets[entry]
        for k in range(len(word)):
            error += word[k] * context[k]
        weighted_error = weights[entry] * error
        loss += weighted_error * error
        for k in range(len(word)):
            word_step = rate * weighted_error * context[k]
            context_step = rate * weighted_error * word[k]
            word[k] -= word_step / np.sqrt(word_squares[k])
            context[k] -= context_step / np.sqrt(context_squares[k])
            word_squares[k] += word_step * word_step
            context_squares[k] += context_step * context_step
        for row in (i, j):
            biases[row] -= weighted_error / np.sqrt(bias_squares[row])
            bias_squares[row] += weighted_error * weighted_error
    return loss
