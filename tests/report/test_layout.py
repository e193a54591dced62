import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

from gensim_clinical.report import layout


@pytest.mark.parametrize("row_count", [2, 11, 33, 700])
def test_neighbours_are_exact(row_count):
    unit_vectors = normalize(np.random.default_rng(row_count).normal(size=(row_count, 8))).astype(
        np.float32
    )
    rows, cosines = layout.find_nearest_neighbours(unit_vectors, 10)
    similarities = unit_vectors @ unit_vectors.T - 9 * np.eye(row_count)
    assert np.array_equal(rows, np.argsort(-similarities)[:, : min(10, row_count - 1)])
    np.testing.assert_allclose(cosines, np.take_along_axis(similarities, rows, 1), atol=1e-6)


def test_layout_preserves_clusters_and_is_deterministic():
    vectors, clusters = make_blobs(600, 50, centers=30, random_state=0)
    unit_vectors = normalize(vectors).astype(np.float32)
    neighbours, _ = layout.find_nearest_neighbours(unit_vectors, 10)
    points = layout.compute_layout(unit_vectors, neighbours)
    layout_neighbours = KDTree(points).query(points, 6)[1][:, 1:]
    assert (clusters[layout_neighbours] == clusters[:, None]).mean() > 0.95
    assert np.array_equal(points, layout.compute_layout(unit_vectors, neighbours))
