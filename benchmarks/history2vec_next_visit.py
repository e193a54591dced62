"""History2Vec's `predict_next` on the MEPS task of med2vec_meps.py: `dx_group` from `dx`.

Usage: python benchmarks/history2vec_next_visit.py

A three-character `dx` does not determine its `dx_group`, so the model predicts the next visit's
codes, and a table from the training visits converts codes to groups.
"""

import warnings

import med2vec_data
import numpy as np
import pandas as pd
from harness import print_table
from med2vec_meps import NextVisitTask
from scipy import sparse

from gensim_clinical import History2Vec
from gensim_clinical.evaluation.visits.features import compute_decayed_history
from gensim_clinical.evaluation.visits.targets import build_outcome_labeller

SEEDS = range(3)
PREDICTED_CODE_COUNT = 100


def load_dated_visits():
    """Return the visits of `load_meps`, in the same order, with dates instead of sort keys.

    An unknown day or month becomes 1, which keeps the order.
    An unknown year is the panel's first.
    """
    visits = med2vec_data.load_meps()
    keys = visits.ids["time"].cat
    parts = keys.categories.to_series().str.split(expand=True).fillna("1").astype(int).to_numpy()
    year, month, day = parts[keys.codes].T
    first_year = visits.ids["patient"].astype("str").str[:2].astype(int) + 1995
    has_month = (year > 0) & (month > 0)
    months = (np.where(year > 0, year, first_year) - 1970) * 12 + has_month * (month - 1)
    days = months.astype("datetime64[M]") + (has_month * (day.clip(1) - 1)).astype("timedelta64[D]")
    times = pd.Series(days.astype("datetime64[us]"))
    visits.ids["time"] = times.groupby(visits.ids["patient"].cat.codes).cummax()
    return visits


def estimate_group_table(codes, labels, iteration_count=10):
    """Return P(group | code) by EM, where each group of a visit comes from one of its codes."""
    visit_indices, groups = labels.nonzero()
    pairs = codes[visit_indices].tocoo()
    cells, table = (pairs.col, groups[pairs.row]), np.ones((codes.shape[1], labels.shape[1]))
    for _ in range(iteration_count):
        weights = table[cells]
        weights /= np.bincount(pairs.row, weights)[pairs.row]
        table = sparse.coo_array((weights, cells), table.shape).toarray()
        table /= table.sum(axis=1, keepdims=True).clip(1e-12)
    return table.astype("float32")


def encode_codes(model, visits):
    id_count = len(model.vocabulary.codes) + 1
    return model.vocabulary.encode_multi_hot(visits)[:, :id_count].astype("float32")


def score_transitions(task, model):
    counts = (encode_codes(model, task.train)[task.train_rows].T @ task.labels).toarray()
    counts += task.labels.mean(axis=0)
    transitions = counts / counts.sum(axis=1, keepdims=True)
    histories = compute_decayed_history(task.test) @ encode_codes(model, task.test)
    return task.score(lambda rows: rows @ transitions, histories)


def score_model(task, model):
    labels = build_outcome_labeller([task.train, task.test], "dx_group")(task.train)
    table = estimate_group_table(encode_codes(model, task.train), labels)
    frame = model.predict_next(task.test, topn=PREDICTED_CODE_COUNT, each_visit=True)
    targets = frame["target"].cat
    ids = np.array(list(map(model.vocabulary.get_id, targets.categories)))[targets.codes]
    shares = sparse.csr_array((frame["share"], (frame["visit"], ids)), (len(task.test), len(table)))
    return task.score(lambda rows: rows @ table, shares)


def generate_rows(task):
    recalls = []
    for seed in SEEDS:
        model = History2Vec.from_visits(task.train, grouper=None, seed=seed)
        model.fit(task.train, verbose=0)
        recalls.append(score_model(task, model))
        yield f"History2Vec, seed {seed}", recalls[-1]
    yield "History2Vec, mean", np.mean(recalls, axis=0)
    yield "decayed history, transition counts", score_transitions(task, model)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "left out .* as unknown")
    rows = generate_rows(NextVisitTask(*load_dated_visits().split(0.2, seed=0)))
    cells = ([name, *(f"{value:.4f}" for value in recalls)] for name, recalls in rows)
    print_table(["predictor", "Recall@5", "Recall@30"], cells)
