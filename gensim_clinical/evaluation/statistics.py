"""Correlations, top-k selection, AUC and bootstrap intervals, shared by the evaluators."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import check_limit, check_minimum

#: The regressions of the visit evaluators use about 4 kB of memory per held-out visit.
MAX_VISITS = 500_000
MAX_RESAMPLES = 100_000

Intervals = dict[str, tuple[float, float]]


def compute_pearson(x: NDArray[Any], y: NDArray[Any]) -> float:
    """Return Pearson's r, or NaN if either input is constant.

    A bootstrap calls this thousands of times, where `scipy.stats.pearsonr` adds overhead.
    """
    if len(x) < 2 or not (np.ptp(x) > 0 and np.ptp(y) > 0):
        return float("nan")
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))


def compute_spearman(x: NDArray[Any], y: NDArray[Any]) -> float:
    """Return Spearman's rank correlation. Tied values get their mean rank."""
    return compute_pearson(_compute_ranks(x), _compute_ranks(y))


def _compute_ranks(values: NDArray[Any]) -> NDArray[Any]:
    """Equal to `scipy.stats.rankdata`, without its overhead on every bootstrap resample."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[inverse]


def find_top_columns(scores: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Return the columns of each row's `count` largest scores, in stable descending order."""
    count = min(count, scores.shape[1])
    scores = np.fmax(scores, -np.inf)  # ranks NaN last
    threshold = np.partition(scores, -count, axis=1)[:, -count, None]
    is_selected, is_tied = scores > threshold, scores == threshold
    remaining_count = count - np.count_nonzero(is_selected, axis=1, keepdims=True)
    is_selected |= is_tied & (is_tied.cumsum(axis=1, dtype=np.int32) <= remaining_count)
    columns = is_selected.nonzero()[1].reshape(-1, count)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def build_auc_scorer(
    scores: NDArray[Any], labels: NDArray[np.bool_], groups: NDArray[np.intp] | None = None
) -> Callable[[NDArray[Any]], float]:
    """Return a function from sample weights to the ROC AUC, which is NaN with only one class.

    With `groups`, the function takes one weight per group. The scores are sorted once, whereas
    `sklearn.metrics.roc_auc_score` would sort them for every bootstrap resample.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    order = np.argsort(scores[~labels])
    negative_scores = scores[~labels][order]
    negative_groups, positive_groups = groups[~labels][order], groups[labels]
    tie_starts = negative_scores.searchsorted(scores[labels], "left")
    tie_stops = negative_scores.searchsorted(scores[labels], "right")

    def compute_auc(weights: NDArray[Any]) -> float:
        cumulative = np.append(0.0, weights[negative_groups].cumsum())
        positive_weights = weights[positive_groups]
        concordant_weight = positive_weights @ (cumulative[tie_starts] + cumulative[tie_stops]) / 2
        total_weight = positive_weights.sum() * cumulative[-1]
        return float(concordant_weight / total_weight) if total_weight else np.nan

    return compute_auc


def check_bootstrap(resamples: int, seed: int) -> None:
    """Validate the bootstrap options. Evaluators call this before any training."""
    check_minimum(0, resamples=resamples, seed=seed)
    check_limit("resamples", resamples, MAX_RESAMPLES)


def compute_bootstrap_intervals(
    score: Callable[..., Mapping[str, float]], *columns: NDArray[Any], resamples: int, seed: int
) -> Intervals:
    """Return 95% percentile intervals of `score(*columns)`, resampling rows with replacement."""
    check_bootstrap(resamples, seed)
    rng, row_count = np.random.default_rng(seed), len(columns[0])
    samples: dict[str, list[float]] = {}
    for _ in range(resamples):
        rows = rng.integers(row_count, size=row_count)
        for name, value in score(*(column[rows] for column in columns)).items():
            if np.isfinite(value):
                samples.setdefault(name, []).append(value)
    return {
        name: (float(np.percentile(values, 2.5)), float(np.percentile(values, 97.5)))
        for name, values in samples.items()
    }


def compute_cluster_intervals(
    score: Callable[[NDArray[Any]], Mapping[str, float]],
    clusters: NDArray[np.intp],
    resamples: int,
    seed: int,
) -> Intervals:
    """Return cluster bootstrap intervals, which resample the rows of a cluster together.

    `clusters` has each row's cluster index, such as its patient's. `score` takes row weights.
    """
    cluster_count = clusters.max() + 1
    return compute_bootstrap_intervals(
        lambda sample: score(np.bincount(sample, minlength=cluster_count)[clusters]),
        np.arange(cluster_count),
        resamples=resamples,
        seed=seed,
    )
