"""The next-visit evaluator: prediction of the next visit's codes (Med2Vec, section 4.3)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...registry import suggest_names
from ..result import Result
from ..statistics import MAX_VISITS, check_bootstrap, find_top_columns
from .options import parse_integers

if TYPE_CHECKING:
    from scipy import sparse

    from ...ehr.codes.groupers import GrouperLike
    from ...ehr.data.visits import Visits


def evaluate_next_visit(
    model: Any,
    *,
    visits: Visits,
    held_out: float | Visits = 0.2,
    k: Sequence[int] | int = (30, 10, 5),
    grouper: GrouperLike | None = "auto",
    targets: str | None = None,
    history: bool = False,
    scored: float = 0.5,
    max_visits: int = MAX_VISITS,
    folds: int = 5,
    allow_seen: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> Result:
    """Recall@k of a softmax regression from a visit's vector to the next visit's grouped codes.

    The model is code vectors, a visit encoder, or a baseline: one-hot, autoencoder, skip-gram,
    glove, svd, most-frequent, repeat or transitions. Every result includes the last three.

    Parameters
    ----------
    visits
        All patients, or the training patients if held_out gives the others.
    held_out
        The fraction of patients excluded from training, as by train-visits --validation.
    k
        The cutoffs of recall@k.
    grouper
        Maps codes to the groups to predict; none for exact codes.
    targets
        An outcome that lists each visit's labels, to predict instead of groups.
    history
        Predict from the patient's visits so far instead of from one; History2Vec needs it.
    scored
        The fraction of held-out patients to score; the others fit the regression.
    max_visits
        Sample held-out patients so that they have at most about this many visits.
    folds
        The number of cross-validation folds for selecting the L2 penalty.
    allow_seen
        Score a model that was, or may have been, trained on held-out patients.
    resamples
        The number of bootstrap resamples of the scored patients.
    seed
        The random seed of the splits, the baselines and the bootstrap.
    """
    from ..baselines.visits import ENCODERS
    from .features import compute_decayed_history, extract_features
    from .leakage import check_held_out
    from .rules import RULES, TransitionCounts
    from .softmax import fit_softmax
    from .splits import PatientSplit, has_later_visit
    from .targets import normalize_rows, select_labeller

    if isinstance(model, str) and model not in (names := [*ENCODERS, *RULES]):
        raise InputError(f"no baseline is named {model!r}; {suggest_names(model, names)}")
    cutoffs = parse_integers("k", k, minimum=1)
    check_bootstrap(resamples, seed)
    split = PatientSplit.from_visits(visits, held_out, scored, folds, seed, max_visits)
    held_out_status = check_held_out(model, split, allow_seen)
    labeller, label_kind, group_training = select_labeller(model, split, grouper, targets)
    labels = labeller(split.held_out)
    has_next = has_later_visit(split.held_out, 1)
    is_eligible = has_next & np.roll(labels.sum(axis=1) > 0, -1)
    fitting_rows, scored_rows = split.partition_rows(is_eligible, "a next visit with a label")
    details: dict[str, Any] = {
        "held_out": held_out_status,
        "trained_on_these_groups": "no" if isinstance(model, str) else group_training,
        "targets": f"{labels.shape[1]:,} {label_kind}",
        **split.describe_sizes(fitting_rows, scored_rows),
        "next_visits_without_targets": int((has_next & ~is_eligible).sum()),
        "input": "history" if history else "one visit",
    }

    def score_predictor(predict: Callable[[Any], Any], inputs: Any, is_covered: Any) -> Result:
        recalls = compute_recalls(predict, inputs[scored_rows], labels[scored_rows + 1], cutoffs)

        def average_recalls(weights: NDArray[Any]) -> dict[str, float]:
            return {name: float(weights @ row / weights.sum()) for name, row in recalls.items()}

        coverage = float(is_covered[scored_rows].mean())
        return Result(
            average_recalls(np.ones(len(scored_rows))) | {"coverage": coverage},
            intervals=split.compute_intervals(average_recalls, scored_rows, resamples),
            items={"patient_number": split.patients[scored_rows], **recalls},
        )

    counts = TransitionCounts.from_visits(split.training, labeller)
    rule_inputs = compute_decayed_history(split.held_out) @ labels if history else labels
    baselines = {
        name: score_predictor(partial(rule, counts), rule_inputs, rule_inputs.sum(axis=1) > 0)
        for name, rule in RULES.items()
    }
    if isinstance(model, str) and model in baselines:
        return replace(baselines.pop(model), details=details, baselines=baselines)

    features, is_covered = extract_features(model, split, history)
    next_labels = normalize_rows(labels[fitting_rows + 1])
    predictor = fit_softmax(features[fitting_rows], next_labels, split.assign_folds(fitting_rows))
    details["targets_never_guessed"] = int(np.isinf(predictor.intercepts).sum())
    details["penalty"] = predictor.penalty
    result = score_predictor(predictor.compute_logits, features, is_covered)
    return replace(result, details=details, baselines=baselines)


def compute_recalls(
    predict: Callable[[Any], Any], inputs: Any, labels: sparse.csr_array, cutoffs: list[int]
) -> dict[str, NDArray[np.float64]]:
    """Return each row's recall at each cutoff. A label scored minus infinity is never a hit."""
    from .softmax import generate_row_blocks

    blocks = []
    for rows in generate_row_blocks(*labels.shape):
        scores = predict(inputs[rows])
        is_hit = (labels[rows].toarray() > 0) & (scores > -np.inf)
        blocks.append(np.take_along_axis(is_hit, find_top_columns(scores, max(cutoffs)), axis=1))
    hits, label_counts = np.concatenate(blocks), labels.sum(axis=1, dtype=np.float64)
    return {f"recall@{k}": hits[:, :k].sum(axis=1) / label_counts for k in cutoffs}
