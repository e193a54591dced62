"""Scores of a model, of its own risks and of the count baselines on one label table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ...errors import InputError
from ..baselines.boosting import fit_boosting
from ..result import Result
from .calibration import compute_calibration
from .label_features import HistoryFeatures
from .label_split import LabelSplit
from .learning_curves import (
    Classifier,
    MeanAuc,
    compute_auc_intervals,
    draw_label_rows,
    fit_logistic,
    standardize_dense,
)
from .softmax import Matrix
from .splits import Rows


class LabelScorer:
    """Scores every method with the same draws of labels, on the same rows."""

    def __init__(
        self,
        split: LabelSplit,
        *,
        label_counts: Sequence[int],
        draws: int,
        fold_count: int,
        resamples: int,
        seed: int,
    ) -> None:
        self._split, self._features = split, HistoryFeatures(split, seed)
        self._fold_count, self._resamples, self._seed = fold_count, resamples, seed
        self._labels = split.labels[split.scored_rows]
        self._patients = split.patients[split.scored_rows]
        self._samples = draw_label_rows(split.fitting_rows, split.labels, label_counts, draws, seed)
        self._skipped_counts = [n for n in label_counts if f"auc@{n}" not in self._samples]

    def describe_rows(self) -> dict[str, Any]:
        """Return the sizes of the split, and the label counts that it is too small for."""
        details: dict[str, Any] = {"positive_share": round(float(self._labels.mean()), 4)}
        details |= self._split.describe_sizes()
        details["rows_without_history"] = self._features.empty_count
        if self._skipped_counts:
            details["label_counts_above_smaller_class"] = " ".join(map(str, self._skipped_counts))
        return details

    def score_model(self, model: Any) -> Result:
        """Score a logistic regression on the vectors of `model`."""
        features, is_covered = self._features.encode(model)
        features = standardize_dense(features, self._split.fitting_rows)
        result = self._score_classifier(self._fit_logistic, features)
        coverage = float(is_covered[self._split.scored_rows].mean())
        return replace(result, metrics={**result.metrics, "coverage": coverage})

    def score_counts(self) -> dict[str, Result]:
        """Score both classifiers on code counts and demographics."""
        counts = self._features.build_counts()
        return {
            "counts, logistic regression": self._score_classifier(self._fit_logistic, counts),
            "counts, gradient boosting": self._score_classifier(self._fit_boosting, counts),
        }

    def score_risks(self, model: Any, codes: str | Sequence[str], days: float) -> Result:
        """Score `model.predict_risk`, which uses no labels."""
        if not hasattr(model, "predict_risk"):
            raise InputError(f"risk_codes= needs a History2Vec, got a {type(model).__name__}")
        cohort = self._split.held_out
        times = cohort.times.iloc[self._split.scored_rows - len(self._split.training.times)]
        codes = [codes] if isinstance(codes, str) else codes
        risks = model.predict_risk(cohort.visits, codes, days=days, at=times)
        return self._build_result({"auc": [risks]}, risks, {"risk": risks})

    def _fit_logistic(self, features: Matrix, rows: Rows) -> Classifier:
        labels, patients = self._split.labels[rows], self._split.patients[rows]
        return fit_logistic(features[rows], labels, patients, self._fold_count)

    def _fit_boosting(self, features: Matrix, rows: Rows) -> Classifier:
        return fit_boosting(features[rows], self._split.labels[rows], self._seed)

    def _score_classifier(
        self, fit_classifier: Callable[[Matrix, Rows], Classifier], features: Matrix
    ) -> Result:
        scored_features = features[self._split.scored_rows]
        scores = {
            metric: [fit_classifier(features, rows)(scored_features) for rows in draws]
            for metric, draws in self._samples.items()
        }
        (log_odds,) = scores["auc"]
        return self._build_result(scores, expit(log_odds), {"log_odds": log_odds})

    def _build_result(
        self, scores: Mapping[str, list[NDArray[Any]]], risks: NDArray[Any], items: dict[str, Any]
    ) -> Result:
        aucs = {name: MeanAuc.from_scores(values, self._labels) for name, values in scores.items()}
        return Result(
            {name: float(auc.aucs.mean()) for name, auc in aucs.items()},
            intervals=compute_auc_intervals(aucs, self._patients, self._resamples, self._seed),
            details={
                "mean_risk": round(float(np.mean(risks)), 4),
                **compute_calibration(risks, self._labels, self._patients),
            },
            items={
                "row": self._split.table_rows[self._split.scored_rows],
                "patient_number": self._patients,
                "label": self._labels,
                **items,
            },
        )
