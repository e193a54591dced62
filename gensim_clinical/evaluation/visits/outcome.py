"""The outcome evaluator: binary classification at prediction times, or of visits (Med2Vec, 4.3)."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, check_minimum
from ..result import Result
from ..statistics import MAX_VISITS, build_auc_scorer, check_bootstrap
from .options import parse_integers

if TYPE_CHECKING:
    from pandas import DataFrame

    from ...ehr.data.visits import Visits
    from .label_split import LabelSplit
    from .splits import PatientSplit

#: The key in `Result.baselines` of the model's own risks.
RISK_BASELINE = "predict_risk, no labels"

_BINARY_LABELS = {"1": 1, "true": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "no": 0, "n": 0}
_MEDS_LABEL_COLUMN = "boolean_value"


def evaluate_outcome(
    model: Any,
    *,
    visits: Visits,
    at: str | os.PathLike[str] | DataFrame | None = None,
    outcome: str | None = None,
    positive: str | Sequence[str] | None = None,
    threshold: float | None = None,
    label_counts: Sequence[int] | int = (16, 128),
    draws: int = 20,
    risk_codes: str | Sequence[str] | None = None,
    days: float | None = None,
    ahead: int = 0,
    held_out: float | Visits = 0.2,
    history: bool = False,
    scored: float | None = None,
    max_visits: int = MAX_VISITS,
    folds: int = 5,
    allow_seen: bool = False,
    against: Mapping[str, Any] | None = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Result:
    """AUC of a logistic regression from a patient's or a visit's vector to a binary label.

    With a label table, the result has the AUC by number of labels, the calibration, and code counts
    with logistic regression and with gradient boosting. The model is a History2Vec, a Med2Vec, code
    vectors or a baseline: one-hot, skip-gram, glove or svd. Without a table, it can also be a
    visit encoder or the baseline autoencoder.

    Parameters
    ----------
    visits
        All patients, or the training patients if held_out gives the others.
    held_out
        The fraction of patients excluded from training, as by train-visits --validation.
    at
        A MEDS label table: subject_id, prediction_time and boolean_value.
    outcome
        The label column of that table, or else one of the visits' outcomes.
    positive
        The values of the positive class, unless the outcome is 0 and 1, or yes and no.
    threshold
        For a numeric outcome, the minimum value of the positive class.
    label_counts
        With a table, the numbers of labels per class to fit on, besides all of them.
    draws
        The number of random draws of each of those numbers of labels.
    risk_codes
        With a table, the codes that define the label, to score predict_risk itself.
    days
        The horizon of that label.
    ahead
        Without a table, take the label from this many visits later.
    history
        Without a table, predict from the patient's visits so far instead of from one.
    scored
        The fraction of held-out patients to score: by default, all with a table, else half.
    max_visits
        Sample patients to about this many held-out visits, or label rows on each side.
    folds
        The number of cross-validation folds for selecting the L2 penalty.
    allow_seen
        Score a model that was, or may have been, trained on held-out patients.
    resamples
        The number of bootstrap resamples of the scored patients.
    seed
        The random seed of the splits, the draws, the baselines and the bootstrap.
    """
    from .leakage import check_held_out
    from .splits import PatientSplit

    check_minimum(0, ahead=ahead)
    check_minimum(1, draws=draws, max_visits=max_visits)
    check_bootstrap(resamples, seed)
    counts = parse_integers("label_counts", label_counts, minimum=2)
    _check_option_combination(at, outcome, ahead, risk_codes, days)
    outcome = _MEDS_LABEL_COLUMN if outcome is None else outcome
    scored = (0.5 if at is None else 1) if scored is None else scored
    visit_limit = max_visits if at is None else sys.maxsize  # a table's rows are limited instead
    split = PatientSplit.from_visits(visits, held_out, scored, folds, seed, visit_limit)
    models = [model, *(against or {}).values()]
    statuses = [check_held_out(item, split, allow_seen) for item in models]

    baselines: dict[str, Result] = {}
    if at is None:
        labels = _get_visit_labels(split, outcome, positive, threshold, ahead)
        results = [
            _score_visits(item, split, labels, outcome, ahead, history, resamples)
            for item in models
        ]
    else:
        from .label_scoring import LabelScorer

        rows = _read_label_table(at, split, outcome, positive, threshold, max_visits)
        scorer = LabelScorer(
            rows, label_counts=counts, draws=draws, fold_count=folds, resamples=resamples, seed=seed
        )
        if risk_codes is not None and days is not None:
            baselines[RISK_BASELINE] = scorer.score_risks(model, risk_codes, days)
        results = [
            _prepend_details(scorer.score_model(item), outcome=outcome, **scorer.describe_rows())
            for item in models
        ]
        baselines |= scorer.score_counts()
    result, *others = (
        _prepend_details(item, held_out=status)
        for item, status in zip(results, statuses, strict=True)
    )
    for name, other in zip(against or {}, others, strict=True):
        baselines[name] = replace(other, evaluator="outcome")
    return replace(result, baselines=baselines)


def _check_option_combination(
    at: Any, outcome: str | None, ahead: int, risk_codes: Any, days: float | None
) -> None:
    if at is None and outcome is None:
        raise InputError("at= (a label table) or outcome= (an outcome of the visits) is required")
    if at is not None and ahead:
        raise InputError("pass either at= or ahead=, not both")
    if (risk_codes is None) != (days is None) or (at is None and days is not None):
        raise InputError("to score predict_risk, pass all of at=, risk_codes= and days=")


def _prepend_details(result: Result, **details: Any) -> Result:
    return replace(result, details={**details, **result.details})


def _check_classes(
    labels: NDArray[Any], sides: tuple[Any, Any], outcome: str, row_name: str
) -> None:
    """Raise `InputError` unless the fitting rows and the scored rows each have both classes."""
    for rows, role in zip(sides, ("fit the regression", "are scored"), strict=True):
        if labels[rows].min() == labels[rows].max():
            raise InputError(
                f"{outcome!r} is {'yes' if labels[rows[0]] else 'no'} for all {len(rows):,} "
                f"{row_name} that {role}: check positive= or threshold=, or hold out more patients"
            )


def _read_label_table(
    at: Any, split: PatientSplit, outcome: str, positive: Any, threshold: Any, max_rows: int
) -> LabelSplit:
    import pandas as pd

    from ...ehr.data.prediction_times import read_prediction_times
    from ...tables import Table
    from .label_split import LabelSplit

    table = Table(at, expect=["subject_id", "prediction_time", outcome])
    times = read_prediction_times(table)
    if threshold is None:
        column = pd.Series([cell for (cell,) in table.rows(outcome, nullable=[outcome])])
    else:
        column = pd.Series(table.numbers(outcome))
    labels = build_labels(column.rename(outcome), positive, threshold)
    rows = LabelSplit.from_table(split, times, labels, max_rows)
    _check_classes(rows.labels, (rows.fitting_rows, rows.scored_rows), outcome, "rows")
    return rows


def _get_visit_labels(
    split: PatientSplit, outcome: str, positive: Any, threshold: float | None, ahead: int
) -> NDArray[np.float64]:
    from .splits import get_outcome_column

    column = get_outcome_column(split.held_out, outcome)
    demographics = split.held_out.demographics
    if not ahead and demographics is not None and _is_among_columns(column, demographics):
        raise InputError(f"{outcome!r} is also a demographic, which would leak the label")
    return np.roll(build_labels(column, positive, threshold), -ahead)


def _score_visits(
    model: Any,
    split: PatientSplit,
    labels: NDArray[np.float64],
    outcome: str,
    ahead: int,
    history: bool,
    resamples: int,
) -> Result:
    """Score `model` on `labels`, which has an item for each held-out visit."""
    from scipy import sparse

    from .features import extract_features
    from .softmax import fit_softmax
    from .splits import has_later_visit

    has_target = has_later_visit(split.held_out, ahead)
    fitting_rows, scored_rows = split.partition_rows(
        has_target & ~np.isnan(labels), f"a value of {outcome!r}"
    )
    _check_classes(labels, (fitting_rows, scored_rows), outcome, "visits")
    features, is_covered = extract_features(model, split, history)
    classes = sparse.csr_array(np.column_stack([1 - labels, labels])[fitting_rows])
    predictor = fit_softmax(features[fitting_rows], classes, split.assign_folds(fitting_rows))
    log_odds = np.diff(predictor.compute_logits(features[scored_rows]))[:, 0]
    is_positive = labels[scored_rows] == 1
    compute_auc = build_auc_scorer(log_odds, is_positive)
    coverage = float(is_covered[scored_rows].mean())
    return Result(
        {"auc": compute_auc(np.ones(len(scored_rows))), "coverage": coverage},
        intervals=split.compute_intervals(
            lambda weights: {"auc": compute_auc(weights)}, scored_rows, resamples
        ),
        details={
            "outcome": outcome + (f", of the visit {ahead} later" if ahead else ""),
            "positive_share": round(float(is_positive.mean()), 4),
            **split.describe_sizes(fitting_rows, scored_rows),
            "visits_without_outcome": int((has_target & np.isnan(labels)).sum()),
            "input": "history" if history else "one visit",
            "penalty": predictor.penalty,
        },
        items={
            "patient_number": split.patients[scored_rows],
            "label": is_positive,
            "log_odds": log_odds,
        },
    )


def build_labels(column: Any, positive: Any, threshold: float | None) -> NDArray[np.float64]:
    """Convert an outcome column to 1, 0, or NaN for a missing value."""
    indices, values = column.factorize()
    labels: list[Any]
    if positive is not None and threshold is not None:
        raise InputError("pass either positive= or threshold=, not both")
    if threshold is not None:
        if column.dtype.kind not in "biuf":
            raise InputError(f"threshold= needs numbers, and {column.name!r} contains text")
        labels = [value >= threshold for value in values]
    elif positive is not None:
        is_collection = np.iterable(positive) and not isinstance(positive, str)
        positive_values = set(map(_normalize_value, positive if is_collection else [positive]))
        labels = [_normalize_value(value) in positive_values for value in values]
    else:
        labels = [_BINARY_LABELS.get(_normalize_value(value)) for value in values]
        if None in labels:
            raise InputError(
                f"{column.name!r} has {len(values):,} values that are not just 0 and 1: "
                "define the positive class with positive= or threshold="
            )
    return np.asarray(np.array([*labels, np.nan], float)[indices])  # a missing value has index -1


def _is_among_columns(column: Any, frame: Any) -> bool:
    """Return whether `frame` contains `column` under its name in any case, renamed, or recoded."""
    is_present = column.notna().to_numpy()
    indices, values = column[is_present].factorize()
    # Two unrelated columns whose values rarely repeat also have equal indices.
    is_categorical = 1 < len(values) <= len(indices) / 2
    for name, other in frame[is_present].items():
        other_indices, other_values = other.factorize()
        if _normalize_value(name) == _normalize_value(column.name) or (
            np.array_equal(indices, other_indices)
            and (
                is_categorical
                or [*map(_normalize_value, values)] == [*map(_normalize_value, other_values)]
            )
        ):
            return True
    return False


def _normalize_value(value: Any) -> str:
    """Map "Yes" and "yes" to one string, and likewise 1, 1.0 and "1"."""
    return str(value).strip().casefold().removesuffix(".0")
