import numpy as np
import pytest

from gensim_clinical.evaluation.documents.embedding import EmbeddedDocument

pytestmark = pytest.mark.keras


def test_logits_match_the_equations_for_any_padding():
    from gensim_clinical.evaluation.documents.network import Examples, build_network, predict_logits

    rng = np.random.default_rng(0)
    table = np.pad(rng.normal(size=(9, 4)), ((1, 0), (0, 0))).astype(np.float32)
    rows = [rng.integers(1, 10, size) for size in (3, 40, 17)]
    network = build_network(4, np.array([0.5, 0.2]), seed=0)
    assert network.get_weights()[-1] == pytest.approx(np.log([1, 1 / 4]))
    weights = [rng.normal(0, 0.3, size=weight.shape) for weight in network.get_weights()]
    network.set_weights(weights)
    kernel, bias, queries, outputs, odds = weights
    assert kernel.shape == (10, 4, 50)
    documents = [EmbeddedDocument(table[row].copy, len(row), len(row)) for row in rows]
    actual = predict_logits(network, Examples(documents, np.zeros((3, 2), bool)))
    for document, logits in zip(rows, actual, strict=True):
        padded = np.pad(table[document], ((4, 5), (0, 0)))
        windows = np.array([padded[start : start + 10] for start in range(len(document))])
        features = np.tanh(np.einsum("twd,wdf->tf", windows, kernel) + bias)
        attention = np.exp(queries @ features.T)
        summaries = attention / attention.sum(axis=1, keepdims=True) @ features
        assert logits == pytest.approx((summaries * outputs).sum(axis=1) + odds, abs=1e-4)
