import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from gensim_clinical.evaluation.statistics import (
    build_auc_scorer,
    compute_cluster_intervals,
    find_top_columns,
)


def test_auc_matches_scikit_learn_with_ties_and_weights():
    rng = np.random.default_rng(0)
    labels, weights = rng.random(300) < 0.3, rng.integers(0, 4, 300)
    scores = np.round(labels + rng.normal(size=300))
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert build_auc_scorer(scores, labels)(weights) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 7, 50, 80])
def test_top_columns_match_a_stable_sort(count):
    scores = np.random.default_rng(0).choice([-np.inf, 0, 1, 2, 3], size=(40, 50))
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    assert np.array_equal(find_top_columns(scores, count), expected)


def test_nan_scores_rank_last():
    assert find_top_columns(np.array([[np.nan, 1, 2], [0, np.nan, -1]]), 2).tolist() == [
        [2, 1],
        [0, 2],
    ]


def test_cluster_bootstrap_resamples_the_rows_of_a_cluster_together():
    clusters = np.arange(100).repeat(20)

    def compute_mean(weights):
        return {"mean": np.average(clusters % 2, weights=weights)}

    lower, upper = compute_cluster_intervals(compute_mean, clusters, 1000, seed=0)["mean"]
    assert upper - lower == pytest.approx(2 * 1.96 * 0.5 / np.sqrt(100), rel=0.15)
