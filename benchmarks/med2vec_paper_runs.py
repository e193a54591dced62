"""Trains one method with one setting, and computes the metrics for the paper's tables."""

import pickle
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from med2vec_paper_data import Experiment, sample_patients
from sklearn.linear_model import LogisticRegression

import gensim_clinical
from gensim_clinical import InputError, Visits, evaluate
from gensim_clinical.ehr.data.vocabulary import find_groups
from gensim_clinical.evaluation.baselines.visits import ENCODERS, train_baseline
from gensim_clinical.evaluation.visits.outcome import build_labels
from gensim_clinical.evaluation.visits.relatedness import get_code_type
from gensim_clinical.evaluation.visits.splits import get_outcome_column

MED2VEC = {"Med2Vec, paper": "paper", "Med2Vec, default": "default"}
METHODS = [*ENCODERS, *MED2VEC]


class RunCache:
    """Caches each run in memory and, if `directory` is given, on disk."""

    def __init__(self, directory: Path | None) -> None:
        self.directory, self.results = directory, {}

    def __call__(self, measure, experiment: Experiment, method: str, **setting):
        sizes = experiment.training.n_patients, experiment.held_out.n_patients
        parts = (
            experiment.name,
            *sizes,
            measure.__name__,
            method,
            *(f"{key}={value}" for key, value in setting.items()),
        )
        name = " ".join(map(str, parts))
        path = self.directory and self.directory / f"{name}.pickle"
        if name not in self.results and path and path.exists():
            self.results[name] = pickle.loads(path.read_bytes())
        if name not in self.results:
            self.results[name] = measure(experiment, method, **setting)
            if path:
                path.write_bytes(pickle.dumps(self.results[name]))
        return self.results[name]


def train_method(
    experiment: Experiment, visits: Visits, method: str, layers: int | None = None, **setting
):
    if method not in MED2VEC:
        model = train_baseline(method, visits, **setting)
        if layers:
            del model.layers[layers:]
        return model
    epochs = setting.pop("epochs", 10)
    if "size" in setting:
        setting["code_size"] = setting.pop("size")
    # Groups are targets for neighbouring visits, so single-visit data needs none.
    setting.setdefault("grouper", experiment.grouper if experiment.has_next_visits else None)
    model = gensim_clinical.Med2Vec.from_visits(visits, method=MED2VEC[method], **setting)
    model.fit(visits, epochs=epochs, verbose=0)
    return model


def compute_scores(experiment: Experiment, method: str, **setting) -> dict:
    """Return results by task; a task that the data does not support gives None."""
    model = train_method(experiment, experiment.training, method, **setting)
    split = {
        "visits": experiment.training,
        "held_out": experiment.held_out,
        "scored": experiment.scored,
    }
    # One-hot features have no code counts for the leakage check, so pass the baseline by name.
    evaluated_model = method if method == "one-hot" else model
    predict = partial(_try_evaluate, evaluated_model, folds=3, **split)
    results = {}
    if experiment.has_next_visits:
        results["grouped"] = predict(
            "next-visit", **experiment.next_visit or {"grouper": experiment.grouper}
        )
        if not setting:
            results["exact"] = predict("next-visit", grouper=None)
    if experiment.outcome:
        results["outcome"] = predict("outcome", **experiment.outcome)
    losses = getattr(model, "epoch_losses", [])
    results["losses"] = list(losses["loss"] if method in MED2VEC else losses)
    if (
        experiment.evaluate_codes
        and method not in ("one-hot", "autoencoder")
        and set(setting) <= {"beta"}
    ):
        results |= _cluster_codes(experiment, model)
        if method in MED2VEC:
            results["sheet"] = _try_evaluate(model, "relatedness")
            results["coordinates"] = _find_top_coordinates(experiment, model)
    return results


def measure_epoch_seconds(experiment: Experiment, method: str, fraction: float) -> float:
    """Return CPU seconds per epoch on `fraction` of the training patients, after compilation."""
    visits = sample_patients(experiment.training, round(fraction * experiment.training.n_patients))
    model = train_method(experiment, visits, method, epochs=1)
    start = time.process_time()
    if method in MED2VEC:
        model.fit(visits, epochs=2, verbose=0)
    else:
        train_method(experiment, visits, method, epochs=2)
    return (time.process_time() - start) / 2


def _try_evaluate(model, evaluator: str, **options):
    try:
        return evaluate(evaluator, model, **options)
    except InputError as error:
        print(f"no {evaluator}: {error}", file=sys.stderr)
        return None


def _cluster_codes(experiment: Experiment, model) -> dict:
    codes = experiment.training.codes
    groups = dict(zip(codes, find_groups(codes, experiment.grouper), strict=True))
    codes_by_type = {}
    for code in filter(groups.get, codes):
        codes_by_type.setdefault(get_code_type(code), []).append(code)
    cluster = partial(_try_evaluate, model, "clustering", grouper=groups.get, restarts=3)
    return {
        "clusters": {
            code_type: cluster(keys=keys) for code_type, keys in sorted(codes_by_type.items())
        }
    }


def _find_top_coordinates(experiment: Experiment, model) -> list[tuple[int, str]]:
    """Return the code coordinates that most raise the outcome score, with their top codes."""
    if not experiment.outcome:
        return []
    outcome_values = get_outcome_column(experiment.training, experiment.outcome["outcome"])
    labels = build_labels(outcome_values, *map(experiment.outcome.get, ("positive", "threshold")))
    labelled_mask = ~np.isnan(labels)
    if len(set(labels[labelled_mask])) < 2:
        return []
    vectors = model.encode(experiment.training)[labelled_mask]
    classifier = LogisticRegression(max_iter=300).fit(
        vectors / (vectors.std() or 1), labels[labelled_mask]
    )
    rows = []
    for coordinate in model.influence(classifier)["coordinate"][:3]:
        top_codes = model.top_codes(coordinate, topn=5)
        rows.append(
            (
                int(coordinate),
                "; ".join(
                    top_codes["description"].where(
                        top_codes["description"] != "", top_codes["code"]
                    )
                ),
            )
        )
    return rows
