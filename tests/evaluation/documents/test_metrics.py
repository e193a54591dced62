import numpy as np
import pytest
from sklearn import metrics

from gensim_clinical.evaluation.documents.metrics import MultiLabelScorer


def test_metrics_match_a_manual_calculation():
    labels = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 0]], bool)
    logits = np.float32([[2, 1, -1], [-1, 3, -2], [-2, 2, -3], [-3, 4, -1]])
    # Label 0: precision 1, recall 1/2. Label 1: 1/2 and 1. Label 2 has no positives, so no AUC.
    assert MultiLabelScorer(labels, logits, k=1).compute_metrics(np.ones(4)) == pytest.approx(
        {
            "macro_auc": (1 + 1 / 2) / 2,
            "micro_auc": (7 + 5 + 7 + 7) / (4 * 8),
            "macro_f1": (2 / 3 + 2 / 3 + 0) / 3,
            "micro_f1": 2 * 3 / (5 + 4),
            "macro_f1_harmonic": 1 / 2,
            "precision@1": 3 / 4,
            "recall@1": (1 + 1 / 2 + 1) / 3,
        }
    )


@pytest.mark.parametrize("resampled", [False, True])
def test_scores_match_scikit_learn_with_ties(resampled):
    rng = np.random.default_rng(0)
    labels = rng.random((300, 6)) < np.linspace(0.05, 0.5, 6)
    logits = np.round(labels + rng.normal(-0.7, size=labels.shape), 1).astype(np.float32)
    rows = rng.integers(300, size=300) if resampled else np.arange(300)
    scores = MultiLabelScorer(labels, logits, k=2).compute_metrics(np.bincount(rows, minlength=300))
    labels, logits = labels[rows], logits[rows]
    for average in "micro", "macro":
        auc = metrics.roc_auc_score(labels, logits, average=average)
        assert scores[f"{average}_auc"] == pytest.approx(auc)
        f1 = metrics.f1_score(labels, logits > 0, average=average)
        assert scores[f"{average}_f1"] == pytest.approx(f1)
    p, r, _, _ = metrics.precision_recall_fscore_support(labels, logits > 0, average="macro")
    assert scores["macro_f1_harmonic"] == pytest.approx(2 * p * r / (p + r))
