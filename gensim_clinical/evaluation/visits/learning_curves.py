"""AUC by number of labels per class, over random draws of the labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import rankdata
from sklearn.preprocessing import StandardScaler

from ..statistics import Intervals, compute_cluster_intervals
from .softmax import Matrix, fit_softmax
from .splits import Rows

#: Maps features to log-odds.
Classifier = Callable[[Matrix], NDArray[Any]]


def draw_label_rows(
    rows: Rows, labels: NDArray[np.bool_], label_counts: Sequence[int], draws: int, seed: int
) -> dict[str, list[Rows]]:
    """Return the draws of `rows` for each metric. A count that exceeds a class is omitted."""
    classes = rows[~labels[rows]], rows[labels[rows]]
    samples = {"auc": [rows]}
    for count in label_counts:
        if count <= min(map(len, classes)):
            rng = np.random.default_rng([seed, 4, count])
            samples[f"auc@{count}"] = [
                np.concatenate([rng.choice(members, count, replace=False) for members in classes])
                for _ in range(draws)
            ]
    return samples


def standardize_dense(features: Matrix, fitting_rows: Rows) -> Matrix:
    """Standardize the columns of dense `features`, with the statistics of `fitting_rows`."""
    if sparse.issparse(features):
        return features
    return StandardScaler().fit(features[fitting_rows]).transform(features)


def fit_logistic(
    features: Matrix, labels: NDArray[np.bool_], patients: NDArray[Any], fold_count: int
) -> Classifier:
    """Fit L2 logistic regression, with the penalty selected by cross-validation over patients."""
    _, first_rows, inverse = np.unique(patients, return_index=True, return_inverse=True)
    # Patients are assigned to folds in order of class, which stratifies the folds.
    folds = rankdata(labels[first_rows], "ordinal")[inverse] % fold_count
    classes = sparse.csr_array(np.column_stack([~labels, labels]), dtype=np.float64)
    predictor = fit_softmax(features, classes, folds)
    return lambda matrix: np.diff(predictor.compute_logits(matrix))[:, 0]


@dataclass(frozen=True)
class MeanAuc:
    """The mean AUC of several classifiers on the same rows."""

    labels: NDArray[np.bool_]
    #: The AUC of each classifier.
    aucs: NDArray[np.float64]
    #: For each row, the mean fraction of the other class that it is correctly ordered against.
    placements: NDArray[np.float64]

    @classmethod
    def from_scores(cls, scores: Sequence[NDArray[Any]], labels: NDArray[np.bool_]) -> "MeanAuc":
        placements = np.empty((len(scores), len(labels)))
        for row, values in zip(placements, scores, strict=True):
            for mask, sign in (labels, 1), (~labels, -1):
                ranks = rankdata(sign * values)[mask] - rankdata(sign * values[mask])
                row[mask] = ranks / np.count_nonzero(~mask)
        return cls(labels, placements[:, labels].mean(axis=1), placements.mean(axis=0))

    def compute_resampled_mean(self, weights: NDArray[Any], rng: np.random.Generator) -> float:
        """Return the mean AUC with these row weights and resampled classifiers, to first order.

        This is DeLong's linearization, whose cost does not depend on the number of classifiers.
        """
        value = rng.choice(self.aucs, len(self.aucs)).mean()
        for mask in self.labels, ~self.labels:
            if not (total_weight := weights[mask].sum()):
                return np.nan
            value += weights[mask] @ self.placements[mask] / total_weight - self.aucs.mean()
        return float(np.clip(value, 0, 1))


def compute_auc_intervals(
    aucs: Mapping[str, MeanAuc], patients: NDArray[Any], resamples: int, seed: int
) -> Intervals:
    """Return bootstrap intervals that resample both the scored patients and the draws."""
    rng = np.random.default_rng([seed, 5])
    return compute_cluster_intervals(
        lambda weights: {
            name: auc.compute_resampled_mean(weights, rng) for name, auc in aucs.items()
        },
        np.unique(patients, return_inverse=True)[1],
        resamples,
        seed,
    )
