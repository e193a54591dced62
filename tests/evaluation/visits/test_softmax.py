"""Comparison of the softmax regression with scikit-learn."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gensim_clinical.evaluation.visits import softmax
from gensim_clinical.evaluation.visits.softmax import PENALTIES, fit_softmax


def make_dataset(class_count, signal=1.0, rows=600):
    rng = np.random.default_rng(0)
    x = (rng.random((rows, 8)) < 0.3).astype(np.float32) * np.arange(1, 9, dtype=np.float32)
    logits = signal * x @ rng.normal(size=(8, class_count)) / 3
    return x, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), np.arange(rows) % 3


def encode_one_hot(y, class_count):
    return sparse.csr_array(np.eye(class_count)[y])


def build_reference(x, penalty, class_count):
    # fit_softmax scales features to a total variance of 1, and has two weight rows for two classes.
    strength = penalty * x.var(axis=0).sum() / (2 if class_count == 2 else 1)
    return LogisticRegression(C=1 / strength, tol=1e-8, max_iter=1000)


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("class_count", [2, 5])
def test_probabilities_match_scikit_learn(array_type, class_count):
    x, y, folds = make_dataset(class_count)
    predictor = fit_softmax(array_type(x), encode_one_hot(y, class_count), folds, np.array([2.0]))
    expected = build_reference(x, 2.0, class_count).fit(x, y).predict_proba(x)
    assert special.softmax(predictor.compute_logits(array_type(x)), axis=1) == pytest.approx(
        expected, abs=0.01
    )


def test_multiple_labels_match_weighted_rows():
    x, y, folds = make_dataset(4)
    other = (y + (x[:, 0] > 0)) % 4
    predictor = fit_softmax(
        x, (encode_one_hot(y, 4) + encode_one_hot(other, 4)) / 2, folds, np.array([1.0])
    )
    stacked = np.vstack([x, x]), np.append(y, other)
    expected = (
        build_reference(x, 1.0, 4).fit(*stacked, sample_weight=np.full(1200, 0.5)).predict_proba(x)
    )
    assert special.softmax(predictor.compute_logits(x), axis=1) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("signal", [0.15, 2.0])
def test_penalty_minimizes_the_cross_validation_loss(signal):
    x, y, folds = make_dataset(3, signal)

    def compute_loss(penalty):
        fits = [build_reference(x, penalty, 3).fit(x[folds != f], y[folds != f]) for f in range(3)]
        return sum(log_loss(y[folds == f], fits[f].predict_proba(x[folds == f])) for f in range(3))

    assert fit_softmax(x, encode_one_hot(y, 3), folds).penalty == min(
        PENALTIES[:8], key=compute_loss
    )


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
def test_constant_features_give_the_class_priors(array_type):
    y = np.array([0, 0, 0, 2] * 30)
    x = array_type(np.ones((120, 3), np.float32))
    probabilities = special.softmax(
        fit_softmax(x, encode_one_hot(y, 3), np.arange(120) % 3).compute_logits(x), axis=1
    )
    assert probabilities[0] == pytest.approx([0.75, 0, 0.25], abs=0.005)


def test_rarest_classes_are_dropped_beyond_max_weights(monkeypatch):
    x, y, folds = make_dataset(5)
    monkeypatch.setattr(softmax, "MAX_WEIGHTS", 3 * 9)
    is_predicted = np.isfinite(fit_softmax(x, encode_one_hot(y, 5), folds).intercepts)
    assert set(np.flatnonzero(is_predicted)) == set(np.argsort(np.bincount(y))[-3:])
