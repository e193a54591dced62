"""The default method's conversion of trained weights to the vectors that users query."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...vectors.unit_vectors import normalize_rows
from ..kernel.rows import FloatArray
from ..vectors.phrase_encoder import ENCODER_WEIGHT

_DEFINED_TERMS_WEIGHT = 0.4
_ROWS_PER_BLOCK = 1024  # the joined vectors of a block fit in the CPU cache


def postprocess_vectors(
    composition: sparse.csr_array, input_rows: FloatArray, output_rows: FloatArray
) -> FloatArray:
    """Sum each item's centered target and context vectors, and mix in the terms that it defines."""
    vectors = _center_rows(composition @ input_rows)
    vectors += _center_rows(composition @ output_rows)
    vectors = normalize_rows(vectors)
    definition_weights = composition - sparse.diags_array(composition.diagonal())
    vectors += _DEFINED_TERMS_WEIGHT * normalize_rows(definition_weights.T @ vectors)
    return normalize_rows(vectors)


def join_vectors(vectors: FloatArray, encodings: NDArray[np.float16]) -> FloatArray:
    """Append the phrase encoder's weighted vector to each skip-gram vector."""
    joined = np.hstack([vectors, encodings], dtype=np.float32)
    joined[:, vectors.shape[1] :] *= ENCODER_WEIGHT
    return joined


def project_vectors(
    vectors: FloatArray, encodings: NDArray[np.float16], projection: FloatArray
) -> FloatArray:
    """Replace `vectors` with the unit projections of the joined vectors, in place."""
    for start in range(0, len(vectors), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        vectors[block] = normalize_rows(join_vectors(vectors[block], encodings[block]) @ projection)
    return vectors


def fit_projection(joined: FloatArray, size: int) -> FloatArray:
    """Return the matrix that maps `joined` to its `size` principal components.

    The top tenth of them mostly encode broad classes, such as drug or disease, and are scaled down
    to the variance of the next. All are rotated towards the first `size` axes, so that training
    moves a vector only gradually.
    """
    variances, components = np.linalg.eigh(joined.T @ joined)
    variances, components = variances[-size:], components[:, -size:]
    max_variance = variances[-1 - size // 10]
    scales = np.sqrt(max_variance / np.maximum(variances, max_variance))
    left, _, right = np.linalg.svd(components[:size].T)
    projection: FloatArray = (components * scales) @ left @ right
    return projection


def _center_rows(vectors: FloatArray) -> FloatArray:
    """Subtract the mean and normalize, in place. The + 1 keeps a single row from becoming zero."""
    vectors -= (vectors.sum(axis=0, dtype=float) / (len(vectors) + 1)).astype(np.float32)
    return normalize_rows(vectors)
