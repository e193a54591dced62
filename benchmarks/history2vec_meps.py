"""History2Vec on eight one-year MEPS outcomes: its vectors, and its risks with no classifier.

Usage: python benchmarks/history2vec_meps.py [baselines] [full] [small]

Models train on both years of the training patients, and see only the first year of the others.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import print_table
from history2vec_data import CODE_TASKS, COST_TASK, load_cohort
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from gensim_clinical import History2Vec

TASKS = [*CODE_TASKS, COST_TASK]
#: Labelled patients per class, and how many random samples of them to average. None is all.
LABEL_COUNTS = {16: 20, 128: 20, None: 1}
SEEDS = range(3)
SMALL_PATIENT_COUNT = 3000


def fit_regression(features, labels, label_count):
    """Fit L2 logistic regression, with the penalty that is best on a third of the labels."""
    fitting, held_out = train_test_split(
        np.arange(len(labels)), test_size=1 / 3, stratify=labels, random_state=0
    )

    def score_classifier(classifier):
        classifier.fit(features[fitting], labels[fitting])
        return roc_auc_score(labels[held_out], classifier.decision_function(features[held_out]))

    candidates = [LogisticRegression(C=value, max_iter=200) for value in (0.001, 0.01, 0.1)]
    return max(candidates, key=score_classifier).fit(features, labels)


def fit_boosting(features, labels, label_count):
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        n_estimators=300,
        learning_rate=0.03,
        num_leaves=15,
        colsample_bytree=0.3,
        min_child_samples=max(2, label_count // 16) if label_count else 50,
        n_jobs=1,  # threads only slow down fits this small
        verbose=-1,
    ).fit(features, labels)


def score_features(features, labels, fit_classifier=fit_regression, label_counts=LABEL_COUNTS):
    """Return the test AUROC, by task (rows) and number of labels (columns)."""
    is_test = labels["is_test"].to_numpy()
    if not sparse.issparse(features):
        features = StandardScaler().fit(features[~is_test]).transform(features)
    table = pd.DataFrame(np.nan, TASKS, [count or "all" for count in label_counts])
    for task in TASKS:
        values = labels[task].to_numpy()
        pool, test = (np.flatnonzero(mask & ~np.isnan(values)) for mask in (~is_test, is_test))
        classes, test_features = [pool[values[pool] == value] for value in (0, 1)], features[test]
        for count, sample_count in label_counts.items():
            scores = []
            for rng in map(np.random.default_rng, range(sample_count)):
                samples = [rng.choice(rows, count, replace=False) for rows in classes]
                rows = np.concatenate(samples) if count else pool
                classifier = fit_classifier(features[rows], values[rows], count)
                risks = classifier.predict_proba(test_features)[:, 1]
                scores.append(roc_auc_score(values[test], risks))
            table.loc[task, count or "all"] = np.mean(scores)
    return table


def score_risks(model, visits, labels):
    """Return the test AUROC of `predict_risk`, and its mean over the observed rate, by task."""
    table = pd.DataFrame(np.nan, list(CODE_TASKS), ["risk AUROC", "predicted / observed"])
    for task, codes in CODE_TASKS.items():
        rows = labels[labels["is_test"] & labels[task].notna()]
        risks = model.predict_risk(visits, codes, days=365, at=rows)
        table.loc[task] = roc_auc_score(rows[task], risks), risks.mean() / rows[task].mean()
    return table


def score_model(visits, labels, patient_count, seed):
    patient_ids = visits.ids["patient"].iloc[visits.patient_offsets[:-1]]
    patients = np.flatnonzero(patient_ids.isin(labels["subject_id"][~labels["is_test"]]))
    train = visits.select(
        np.sort(np.random.default_rng(seed).permutation(patients)[:patient_count])
    )
    model = History2Vec.from_visits(train, seed=seed)
    model.fit(train, verbose=0)
    table = score_features(model.encode_patients(visits, at=labels), labels)
    return table.join(score_risks(model, visits, labels))


def print_scores(name, table):
    table = table.copy()
    table.loc["mean"], table.loc["mean without cost"] = (
        table.mean(),
        table.loc[[*CODE_TASKS]].mean(),
    )
    rows = ([task, *(f"{value:.4f}" for value in row)] for task, row in table.iterrows())
    print_table([name, *map(str, table.columns)], rows)


def main(parts):
    cohort = load_cohort()
    labels, visits = cohort.labels, cohort.read_visits(slice(None))
    for part, patient_count in ("full", None), ("small", SMALL_PATIENT_COUNT):
        if part in parts:
            name, tables = f"History2Vec, {patient_count or 'all'} patients", []
            for seed in SEEDS:
                tables.append(score_model(visits, labels, patient_count, seed))
                print_scores(f"{name}, seed {seed}", tables[-1])
            print_scores(f"{name}, mean of the seeds", sum(tables) / len(tables))
    if "baselines" in parts:
        counts = cohort.count_codes()
        print_scores("counts, logistic regression", score_features(counts, labels))
        print_scores("counts, LightGBM", score_features(counts, labels, fit_boosting))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "left out .* as unknown")
    main(sys.argv[1:] or ["baselines", "full", "small"])
