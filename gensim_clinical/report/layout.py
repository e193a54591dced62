"""Exact nearest neighbours, and a 2-D layout that preserves them."""

import numpy as np
from numpy.typing import NDArray

from ..jit import compile_function

FloatArray = NDArray[np.float32]
IndexArray = NDArray[np.intp]

_BLOCK_SIZE = 256
_COLUMN_HEIGHT = 32
_EPOCH_COUNT = 300
_NEGATIVE_SAMPLES = 5


def find_nearest_neighbours(unit_vectors: FloatArray, count: int) -> tuple[IndexArray, FloatArray]:
    """Return the rows and cosines of each vector's `count` exact nearest neighbours."""
    row_count = len(unit_vectors)
    count = max(min(count, row_count - 1), 0)
    rows = np.zeros((row_count, count), np.intp)
    cosines = np.zeros((row_count, count), np.float32)
    width = max(-(-row_count // _COLUMN_HEIGHT), count)
    buffer = np.full((_BLOCK_SIZE, _COLUMN_HEIGHT * width), -np.inf, np.float32)
    for start in range(0, row_count if count else 0, _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        scores = buffer[: len(unit_vectors[block])]
        np.matmul(unit_vectors[block], unit_vectors.T, out=scores[:, :row_count])
        np.fill_diagonal(scores[:, start:], -np.inf)
        # View each row as a (_COLUMN_HEIGHT, width) matrix. Its top scores lie in the
        # `count` columns with the largest maxima, so only those columns need sorting.
        maxima = scores.reshape(-1, _COLUMN_HEIGHT, width).max(axis=1)
        columns = np.argpartition(maxima, -count)[:, -count:, None]
        candidates = (columns + width * np.arange(_COLUMN_HEIGHT)).reshape(len(scores), -1)
        values = np.take_along_axis(scores, candidates, axis=1)
        order = np.argsort(-values)[:, :count]
        rows[block] = np.take_along_axis(candidates, order, axis=1)
        cosines[block] = np.take_along_axis(values, order, axis=1)
    return rows, cosines


def compute_layout(unit_vectors: FloatArray, neighbours: IndexArray) -> FloatArray:
    """Return a deterministic point in the unit square for each vector."""
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.01, (len(unit_vectors), 2))
    if min(unit_vectors.shape) >= 2 and np.ptp(unit_vectors, axis=0).any():
        projection = _project_to_plane(unit_vectors)
        points += projection * (len(unit_vectors) ** 0.25 / projection.std())
    if neighbours.size:
        _optimize_layout(points, neighbours)
        points -= points.min(axis=0)
        points /= points.max()
    return points.astype(np.float32)


def _project_to_plane(unit_vectors: FloatArray) -> FloatArray:
    """Project onto two principal components. scikit-learn's PCA would add 0.5 s."""
    centred = unit_vectors - unit_vectors.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    axes *= np.sign(axes[abs(axes).argmax(axis=0), [0, 1]])  # LAPACK's signs vary by build.
    return np.asarray(centred @ axes, np.float32)


@compile_function
def _optimize_layout(points: NDArray[np.float64], neighbours: IndexArray) -> None:
    """Update `points` in place by attracting neighbours and repelling random pairs, as in UMAP.

    Repulsion increases over the first half of the epochs, so that clusters form first.
    """
    row_count, count = neighbours.shape
    state = 1  # of a linear congruential generator
    for epoch in range(_EPOCH_COUNT):
        learning_rate = 1 - epoch / _EPOCH_COUNT
        ramp = min(2 * epoch / _EPOCH_COUNT, 1)
        strength = 10 * (10 + row_count / 1000) ** ramp / (count * _NEGATIVE_SAMPLES)
        points *= (
            1 - learning_rate / row_count
        )  # contracts disconnected components towards the origin
        for row in range(row_count):
            for rank in range(count):
                other = neighbours[row, rank]
                dx, dy = points[row, 0] - points[other, 0], points[row, 1] - points[other, 1]
                attraction = learning_rate / ((1 + dx * dx + dy * dy) * (2 + rank))
                x, y = points[row, 0] - attraction * dx, points[row, 1] - attraction * dy
                points[other, 0] += attraction * dx
                points[other, 1] += attraction * dy
                for _ in range(_NEGATIVE_SAMPLES):
                    state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
                    other = (state * row_count) >> 32
                    dx, dy = points[row, 0] - points[other, 0], points[row, 1] - points[other, 1]
                    repulsion = learning_rate * strength / (1 + dx * dx + dy * dy) ** 2
                    x, y = x + repulsion * dx, y + repulsion * dy
                points[row, 0], points[row, 1] = x, y
