"""Multi-label classification metrics, as functions of bootstrap weights."""

import numpy as np
from numpy.typing import NDArray

from ..statistics import build_auc_scorer

FloatArray = NDArray[np.float64]


class MultiLabelScorer:
    """Scores `logits` against `labels`, both (documents, labels). A logit above 0 is positive."""

    def __init__(self, labels: NDArray[np.bool_], logits: NDArray[np.float32], k: int) -> None:
        self._k = k
        documents = np.arange(len(labels)).repeat(labels.shape[1])
        self._compute_micro_auc = build_auc_scorer(logits.ravel(), labels.ravel(), documents)
        self._auc_scorers = list(map(build_auc_scorer, logits.T, labels.T))
        self._coordinates = list(map(np.nonzero, (labels & (logits > 0), logits > 0, labels)))
        self._hit_counts, self._label_counts = count_hits(labels, logits, k), labels.sum(axis=1)

    def score_labels(self, weights: FloatArray) -> tuple[FloatArray, ...]:
        """Return each label's AUC, and its true, predicted and actual positive counts."""
        counts = (
            np.bincount(labels, weights[documents], len(self._auc_scorers)).astype(np.float64)
            for documents, labels in self._coordinates
        )
        return np.array([compute_auc(weights) for compute_auc in self._auc_scorers]), *counts

    def compute_metrics(self, weights: FloatArray) -> dict[str, float]:
        """Return the metrics for these document weights. A label with one class has no AUC."""
        aucs, correct, predicted, actual = self.score_labels(weights)
        aucs = aucs[np.isfinite(aucs)]
        precision = divide_or_zero(correct, predicted).mean()
        recall = divide_or_zero(correct, actual).mean()
        labelled_weights = weights * (self._label_counts > 0)
        recall_sum = labelled_weights @ divide_or_zero(self._hit_counts, self._label_counts)
        metrics = {
            "macro_auc": aucs.mean() if len(aucs) else np.nan,
            "micro_auc": self._compute_micro_auc(weights),
            "macro_f1": divide_or_zero(2 * correct, predicted + actual).mean(),
            "micro_f1": divide_or_zero(2 * correct.sum(), predicted.sum() + actual.sum()),
            "macro_f1_harmonic": divide_or_zero(2 * precision * recall, precision + recall),
            f"precision@{self._k}": weights @ self._hit_counts / (self._k * weights.sum()),
            f"recall@{self._k}": divide_or_zero(recall_sum, labelled_weights.sum()),
        }
        return {name: float(value) for name, value in metrics.items()}


def count_hits(labels: NDArray[np.bool_], logits: NDArray[np.float32], k: int) -> FloatArray:
    """Return the number of true labels among each document's `k` largest logits."""
    top_columns = np.argpartition(-logits, k - 1, axis=1)[:, :k]
    return np.asarray(np.take_along_axis(labels, top_columns, axis=1).sum(axis=1), np.float64)


def divide_or_zero(numerator: FloatArray | float, denominator: FloatArray | float) -> FloatArray:
    """Divide counts, with 0 / 0 defined as 0."""
    return np.asarray(numerator / np.where(np.asarray(denominator) > 0, denominator, 1))
