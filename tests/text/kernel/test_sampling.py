import numpy as np
import pytest

from gensim_clinical import Word2Vec
from gensim_clinical.text.kernel.sampling import build_alias_table


@pytest.mark.parametrize("weights", [[1], [1, 1, 1], [0, 5, 0, 1], 1 / np.arange(1, 500)])
def test_alias_table_reproduces_the_distribution(weights):
    weights = np.array(weights, float)
    table = build_alias_table(weights)
    acceptance = table[:, 0] / 2**32
    probabilities = acceptance + np.bincount(table[:, 1], 1 - acceptance, len(weights))
    np.testing.assert_allclose(probabilities / len(weights), weights / weights.sum(), atol=1e-8)


def test_subsampling_keeps_the_expected_number_of_words():
    sentences = [["common"] * 9 + [f"rare{index % 100}"] for index in range(20_000)]
    model = Word2Vec(vector_size=8)
    model.build_vocab(sentences)
    expected = model.wv.expandos["count"] @ (model.wv.expandos["sample_int"] / 2**32)
    trained_count, _ = model.train(sentences, total_examples=len(sentences), epochs=1)
    assert trained_count == pytest.approx(expected, rel=0.01)
