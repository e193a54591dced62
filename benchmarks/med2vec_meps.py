"""Med2Vec's visit and patient vectors on MEPS: the next visit's `dx_group` from `dx`.

python benchmarks/med2vec_meps.py

Every row is scored on the same held-out 20% of patients.
"""

import warnings

import keras
import med2vec_data
import numpy as np
from harness import format_lower_bound, print_table
from scipy import sparse

from gensim_clinical import Med2Vec
from gensim_clinical.evaluation.visits.features import compute_decayed_history
from gensim_clinical.evaluation.visits.next_visit import compute_recalls
from gensim_clinical.evaluation.visits.softmax import fit_softmax
from gensim_clinical.evaluation.visits.splits import get_patient_indices, has_later_visit
from gensim_clinical.evaluation.visits.targets import build_outcome_labeller, normalize_rows

CUTOFFS = [5, 30]
PENALTIES = 4.0 ** np.arange(1, -4, -1)
SMALL_LABEL_COUNT, LARGE_LABEL_COUNT = 2_000, 200_000


class NextVisitTask:
    def __init__(self, train, test):
        self.train, self.test = parts = train, test
        labels = list(map(build_outcome_labeller(parts, "dx_group"), parts))
        self.train_rows, self.test_rows = (
            np.flatnonzero(
                has_later_visit(part, 1) & np.append(part_labels.sum(axis=1)[1:] > 0, False)
            )
            for part, part_labels in zip(parts, labels, strict=True)
        )
        self.labels = normalize_rows(labels[0][self.train_rows + 1])
        self.test_labels = labels[1][self.test_rows + 1]

    def score(self, predict, features):
        recalls = compute_recalls(predict, features[self.test_rows], self.test_labels, CUTOFFS)
        return np.array([recall.mean() for recall in recalls.values()])

    def score_regression(self, features, label_count=None):
        """Score a softmax regression fitted on `label_count` random training visits, or all."""
        sample_indices = np.sort(
            np.random.default_rng(0).permutation(len(self.train_rows))[:label_count]
        )
        rows = self.train_rows[sample_indices]
        fold_count = 5 if label_count == SMALL_LABEL_COUNT else 2
        folds = get_patient_indices(self.train)[rows] % fold_count
        predictor = fit_softmax(features[0][rows], self.labels[sample_indices], folds, PENALTIES)
        return self.score(predictor.compute_logits, features[1])

    def score_network(self, features):
        """Score a network with one hidden layer of 512 units, trained on all training visits."""
        keras.utils.set_random_seed(0)
        inputs, test_inputs = (
            matrix.toarray() if sparse.issparse(matrix) else matrix
            for matrix in (features[0][self.train_rows], features[1])
        )
        layers = [keras.layers.Dense(512, "relu"), keras.layers.Dense(self.labels.shape[1])]
        model = keras.Sequential(layers)
        schedule = keras.optimizers.schedules.CosineDecay(0.003, 5 * len(inputs) // 1000)
        loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(schedule), loss)
        model.fit(inputs, self.labels.astype("float32").toarray(), 1000, epochs=5, verbose=0)
        return self.score(
            lambda rows: rows, model.predict(test_inputs, batch_size=10_000, verbose=0)
        )


def generate_rows(task, model):
    def build_row(name, labels, recalls, *targets):
        checks = [
            format_lower_bound(recall, round(target, 4))
            for pair in targets
            for recall, target in zip(recalls, pair, strict=True)
        ]
        return name, labels or "all", *(f"{value:.4f}" for value in recalls), "; ".join(checks)

    parts, id_count = (task.train, task.test), len(model.wv) + 1
    codes = [
        model.vocabulary.encode_multi_hot(part)[:, :id_count].astype("float32") for part in parts
    ]
    decayed_histories = [
        compute_decayed_history(part) @ part_codes
        for part, part_codes in zip(parts, codes, strict=True)
    ]
    counts = (codes[0][task.train_rows].T @ task.labels).toarray() + task.labels.mean(axis=0)
    transitions = counts / counts.sum(axis=1, keepdims=True)
    baseline = task.score(lambda history: history @ transitions, decayed_histories[1])
    yield build_row("decayed history, transition counts", None, baseline)
    patients = [model.encode_patients(part, each_visit=True) for part in parts]
    yield build_row(
        "patient vectors, network", None, task.score_network(patients), baseline, (0.83, 0.92)
    )
    yield build_row("decayed history, network", None, task.score_network(decayed_histories))
    yield build_row(
        "patient vectors, regression",
        LARGE_LABEL_COUNT,
        task.score_regression(patients, LARGE_LABEL_COUNT),
        baseline,
    )
    del patients
    yield build_row(
        "decayed history, regression",
        LARGE_LABEL_COUNT,
        task.score_regression(decayed_histories, LARGE_LABEL_COUNT),
    )
    vectors = [model.encode(part) for part in parts]
    for label_count, margin in (SMALL_LABEL_COUNT, 0), (None, 0.005):
        one_hot = task.score_regression(codes, label_count)
        yield build_row("one-hot visit", label_count, one_hot)
        yield build_row(
            "visit vectors",
            label_count,
            task.score_regression(vectors, label_count),
            one_hot - margin,
        )


def main():
    train, test = med2vec_data.load_meps().split(0.2, seed=0)
    model = Med2Vec.from_visits(train)
    model.fit(train, verbose=0)
    with warnings.catch_warnings(action="ignore"):  # unknown-code warnings
        header = ["input", "labelled visits", "Recall@5", "Recall@30", "targets"]
        print_table(header, generate_rows(NextVisitTask(train, test), model))


if __name__ == "__main__":
    main()
