"""AUC of Med2Vec's visit vectors and of the baselines for three outcomes, by number of labels.

python benchmarks/med2vec_paper_outcomes.py
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from harness import print_table
from med2vec_paper import compare_with_best, format_metric
from med2vec_paper_data import EXPERIMENT_LOADERS, Experiment
from med2vec_paper_runs import METHODS, RunCache, train_method

from gensim_clinical import evaluate
from gensim_clinical.evaluation.visits import learning_curves
from gensim_clinical.evaluation.visits.features import extract_features
from gensim_clinical.evaluation.visits.outcome import build_labels
from gensim_clinical.evaluation.visits.splits import PatientSplit, get_outcome_column

DEFAULT_METHOD = "Med2Vec, default"
LABELS_PER_CLASS, DRAW_COUNT, FOLD_COUNT = 128, 20, 3


def compute_outcome_scores(experiment: Experiment, method: str) -> dict:
    """Return the evaluator's result for all labels, and the AUC of each draw of a few."""
    visits, held_out, scored = experiment.training, experiment.held_out, experiment.scored
    model = method if method == "one-hot" else train_method(experiment, visits, method)
    options = {"visits": visits, "held_out": held_out, "scored": scored, "folds": FOLD_COUNT}
    split = PatientSplit.from_visits(**options, seed=0)
    return {
        "outcome": evaluate("outcome", model, **options, **experiment.outcome),
        "draws": score_label_draws(model, split, experiment.outcome),
    }


def score_label_draws(model, split: PatientSplit, outcome: dict) -> np.ndarray:
    """Fit on the same draws for every model, as the evaluator does with a label table."""
    column = get_outcome_column(split.held_out, outcome["outcome"])
    values = build_labels(column, outcome.get("positive"), None)
    fitting_rows, scored_rows = split.partition_rows(~np.isnan(values), "a label")
    features = extract_features(model, split, history=False)[0]
    features, labels = learning_curves.standardize_dense(features, fitting_rows), values == 1
    draws = learning_curves.draw_label_rows(fitting_rows, labels, [LABELS_PER_CLASS], DRAW_COUNT, 0)
    classifiers = (
        learning_curves.fit_logistic(features[rows], labels[rows], split.patients[rows], FOLD_COUNT)
        for rows in draws[f"auc@{LABELS_PER_CLASS}"]
    )
    scores = [classifier(features)[scored_rows] for classifier in classifiers]
    return learning_curves.MeanAuc.from_scores(scores, labels[scored_rows]).aucs


def generate_rows(experiment: Experiment, methods: list[str], run: RunCache):
    results = {}
    for method in methods:
        result = results[method] = run(compute_outcome_scores, experiment, method)
        yield method, format_metric(result["outcome"], "auc", True), f"{result['draws'].mean():.3f}"
    baselines = [method for method in methods if method != DEFAULT_METHOD]
    if baselines and DEFAULT_METHOD in methods:
        best = max(baselines, key=lambda method: results[method]["draws"].mean())
        difference = np.mean(results[DEFAULT_METHOD]["draws"] - results[best]["draws"])
        yield (
            "default minus the best",
            compare_with_best(results, DEFAULT_METHOD, baselines, "outcome", "auc"),
            f"{difference:+.3f} {best}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--data", nargs="+", choices=EXPERIMENT_LOADERS, default=list(EXPERIMENT_LOADERS)
    )
    methods = ["one-hot", "autoencoder", "skip-gram", "glove", DEFAULT_METHOD]
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=methods)
    parser.add_argument("--out", type=Path, help="directory for cached runs")
    args = parser.parse_args()

    warnings.filterwarnings("ignore", "left out .* as unknown")
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    for name in args.data:
        experiment = EXPERIMENT_LOADERS[name]()
        header = [experiment.name, "AUC, all labels", f"{LABELS_PER_CLASS} labels per class"]
        print_table(header, generate_rows(experiment, args.methods, RunCache(args.out)))


if __name__ == "__main__":
    main()
