import numpy as np
import pytest
from scipy import sparse

from gensim_clinical import InputError
from gensim_clinical.evaluation.baselines.glove import _run_epoch, fit_glove


def test_one_step_follows_the_gradient():
    vectors, biases = np.float32([[1, 2], [3, -1]]), np.float32([0.5, 1.5])
    squares = np.full((2, 2), 4, np.float32), np.full(2, 16, np.float32)
    entry = np.int32([[0, 1]]), np.float32([1]), np.float32([0.5])
    _run_epoch(*entry, np.float32(0.1), vectors, biases, *squares)
    # The error is (3 - 2) + 2 - 1 = 2, so the weighted error is 1.
    assert vectors == pytest.approx(np.array([[1 - 0.15, 2 + 0.05], [3 - 0.05, -1 - 0.1]]))
    assert biases == pytest.approx([0.25, 1.25])
    assert squares[0] == pytest.approx(4 + np.array([[0.09, 0.01], [0.01, 0.04]]))


def test_cooccurring_items_get_similar_reproducible_vectors():
    groups = np.arange(60) % 3
    same_group = groups[:, None] == groups
    counts = np.random.default_rng(0).poisson(np.where(same_group, 40, 1))
    counts = sparse.csr_array(counts + counts.T)
    vectors = fit_glove(counts, size=8)
    assert np.array_equal(vectors, fit_glove(counts, size=8))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    assert cosines[same_group].min() > cosines[~same_group].max() + 0.5


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[1, 2, 3]], {}, "square"),
        ([[1, -1], [1, 1]], {}, "not negative"),
        ([[1]], {"size": 0}, "greater than 0"),
    ],
)
def test_invalid_input_is_rejected(counts, options, message):
    with pytest.raises(InputError, match=message):
        fit_glove(counts, **options)
