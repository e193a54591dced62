"""Shapley values of the codes and demographics of one history."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from ...errors import InputError
from ..data.demographics import count_features
from ..data.prediction_times import HistoryRows, iterate_histories
from ..data.timeline import Features
from ..data.visits import Visits
from .history_predictor import CHUNK_ROW_COUNT, HistoryPredictor

EMPTY_HISTORY = "(empty history)"

#: Each order is also used in reverse. Long histories get fewer, to stay near `_MAX_ROW_COUNT`.
_MIN_ORDER_COUNT, _MAX_ORDER_COUNT, _MAX_ROW_COUNT = 2, 32, 4096


def explain_history(
    predictor: HistoryPredictor,
    visits: Visits,
    rows: HistoryRows,
    compute_scores: Callable[[Features], Any],
) -> pd.DataFrame:
    """Return each input's mean effect on the score when inputs are added in random orders.

    The effects in one order sum to the score less that of an empty history, so their means do too.
    """
    if len(rows) != 1:
        raise InputError(f"an explanation is for one row: at= must have 1, got {len(rows):,}")
    _, part, rows = next(iterate_histories(visits, rows))
    timeline, vocabulary = predictor.create_timeline(part), predictor.vocabulary
    code_ids = np.sort(timeline.compute_features(rows)["code_pairs"][:, 1])
    encodings = vocabulary.demographics if rows.visit_counts[0] else []
    widths = [count_features([encoding]) for encoding in encodings]
    missing_values = timeline.demographics.encode(np.array([-1]), np.zeros(1))
    input_count = len(code_ids) + len(encodings)

    def score_prefixes(ranks: NDArray[Any], limits: NDArray[Any]) -> Any:
        """Score, for each of `limits`, the history of the inputs with a lower rank."""
        rank_by_id = np.zeros(len(vocabulary.keys) + 1, np.int64)
        rank_by_id[code_ids] = ranks[: len(code_ids)]
        features = timeline.compute_features(rows[np.zeros_like(limits)], rank_by_id, limits)
        if encodings:
            is_omitted = np.repeat(ranks[len(code_ids) :], widths) >= limits[:, None]
            np.copyto(features["context"][:, -sum(widths) :], missing_values, where=is_omitted)
        return compute_scores(features)

    rng, limits = np.random.default_rng(0), np.arange(input_count + 1)
    order_count = np.clip(_MAX_ROW_COUNT // (2 * len(limits)), _MIN_ORDER_COUNT, _MAX_ORDER_COUNT)
    chunks = np.array_split(limits, -(-len(limits) // CHUNK_ROW_COUNT))
    totals = np.zeros(input_count + 1)
    for _ in range(order_count):
        order = rng.permutation(input_count)
        for ranks in order, input_count - 1 - order:
            scores = np.concatenate([score_prefixes(ranks, chunk) for chunk in chunks])
            totals += np.append(np.diff(scores)[ranks], scores[0])

    labels = [(vocabulary.keys[index - 1], vocabulary.get_description(index)) for index in code_ids]
    labels += [(encoding["name"], "(demographic)") for encoding in encodings]
    labels.append((EMPTY_HISTORY, "the score of a patient with no record"))
    frame = pd.DataFrame(labels, columns=["code", "description"])
    frame["contribution"] = totals / (2 * order_count)
    return frame.iloc[[*np.argsort(-abs(totals[:-1]), kind="stable"), -1]].reset_index(drop=True)


def remove_transformer(classifier: Any, predictor: HistoryPredictor) -> Any:
    """Return a `Pipeline` without its leading `History2VecTransformer`, or else `classifier`."""
    classifier = getattr(classifier, "best_estimator_", classifier)  # a hyperparameter search
    if not hasattr(classifier, "steps"):
        return classifier
    (name, first_step), *later_steps = classifier.steps
    if hasattr(first_step, "steps"):
        nested_steps = [(f"{name}.{key}", step) for key, step in first_step.steps]
        return remove_transformer(type(classifier)([*nested_steps, *later_steps]), predictor)
    if not hasattr(model := getattr(first_step, "model_", None), "explain_score"):
        return classifier
    weights = model._get_predictor().weights  # type: ignore[union-attr]
    if not all(np.array_equal(weights[name], value) for name, value in predictor.weights.items()):
        raise InputError("classifier's first step has another model: use classifier[0].model_")
    return classifier[1:]


def compute_classifier_scores(classifier: Any, vectors: NDArray[Any]) -> NDArray[np.float64]:
    """Return a classifier's decision function or else its log-odds, or a regressor's prediction."""
    size = vectors.shape[1]
    if not hasattr(classifier, "predict") or getattr(classifier, "n_features_in_", size) != size:
        raise InputError(
            f"classifier must be a scikit-learn model fitted on the {size} columns of "
            f"encode_patients, got a {type(classifier).__name__} that is not"
        )
    vectors = vectors.astype(np.float64)
    if hasattr(classifier, "feature_names_in_"):
        vectors = pd.DataFrame(vectors, columns=classifier.feature_names_in_)
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(vectors)
    elif hasattr(classifier, "predict_proba"):
        scores = logit(np.clip(classifier.predict_proba(vectors)[:, 1:], 1e-9, 1 - 1e-9))
    else:
        scores = classifier.predict(vectors)
    if np.size(scores) != len(vectors):
        raise InputError("classifier must have two classes, or one output")
    return np.asarray(np.ravel(scores), np.float64)
