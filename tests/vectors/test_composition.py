import numpy as np

from gensim_clinical.vectors.composition import (
    build_composition_matrix,
    compute_own_weights,
    weigh_definitions,
)

DEFINITIONS = [["dry", "cough", "cough"], ["dry", "skin"], []]


def test_weight_is_count_times_idf():
    words, weights = weigh_definitions(DEFINITIONS)
    common, rare = np.log(2), np.log(3)
    expected = np.array([[common, 2 * rare, 0], [common, 0, rare]])
    assert words == ["dry", "cough", "skin"]
    np.testing.assert_allclose(weights.toarray()[:2], expected / expected.sum(1)[:, None], 1e-6)
    assert not weights[[2]].nnz


def test_top_and_min_count_drop_words():
    assert weigh_definitions(DEFINITIONS, top=1)[0] == ["cough", "skin"]
    assert weigh_definitions(DEFINITIONS, min_count=2)[0] == ["dry"]


def test_own_weight_increases_with_count():
    _, weights = weigh_definitions(DEFINITIONS, idf=False)
    matrix = build_composition_matrix(
        compute_own_weights([0, 36, 4], weights, beta=2), weights
    ).toarray()
    expected = [[0, 0, 0, 1 / 3, 2 / 3, 0], [0, 0.75, 0, 0.125, 0, 0.125], [0, 0, 1, 0, 0, 0]]
    np.testing.assert_allclose(matrix, expected, atol=1e-6)
