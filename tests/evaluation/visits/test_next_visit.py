import numpy as np
import pandas as pd
import pytest
from gensim.models import FastText, KeyedVectors
from scipy import sparse
from sklearn.metrics import top_k_accuracy_score

from gensim_clinical import Definition2Vec, InputError, Visits, evaluate
from gensim_clinical.evaluation.baselines.visits import ENCODERS, train_svd
from gensim_clinical.evaluation.visits.next_visit import compute_recalls
from gensim_clinical.evaluation.visits.targets import build_outcome_labeller
from gensim_clinical.testing import check_evaluator

DISEASES = {f"d{disease}c{code}": f"g{disease}" for disease in range(20) for code in range(4)}


def score_next_visit(model, visits, **options):
    defaults = {"held_out": 0.6, "k": [4], "folds": 3, "resamples": 100}
    return evaluate("next-visit", model, visits=visits, **defaults | options)


def test_recall_matches_a_manual_calculation():
    scores = np.array([[4.0, 3, 2, 1], [1, 2, 3, 4], [1, -np.inf, -np.inf, -np.inf]])
    label_matrix = sparse.csr_array(np.array([[1, 0, 1, 1], [1, 0, 0, 0], [1, 1, 0, 0]]))
    recalls = compute_recalls(lambda rows: rows, scores, label_matrix, [1, 3, 30])
    assert recalls["recall@1"] == pytest.approx([1 / 3, 0, 1 / 2])
    assert recalls["recall@3"] == pytest.approx([2 / 3, 0, 1 / 2])
    # A label that is never predicted is a miss for any k.
    assert recalls["recall@30"] == pytest.approx([1, 1, 1 / 2])


def test_recall_of_one_label_is_scikit_learns_top_k_accuracy():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(700, 1100)), rng.integers(1100, size=700)
    recalls = compute_recalls(
        lambda rows: rows, scores, sparse.csr_array(np.eye(1100)[labels]), [200]
    )
    expected = top_k_accuracy_score(labels, scores, k=200, labels=range(1100))
    assert recalls["recall@200"].mean() == pytest.approx(expected)


def test_rules_match_a_manual_calculation():
    # In training, b follows a, and c is the most frequent next code.
    training = Visits.from_sequences([[["a"], ["b"]]] * 30 + [[["c"], ["c"]]] * 40)
    held_out = Visits.from_sequences([[["a"], ["a", "b", "new"], ["c"]]] * 8)
    result = score_next_visit("most-frequent", training, held_out=held_out, k=[1, 2])
    recalls = {name: list(rule.metrics.values()) for name, rule in result.baselines.items()}
    assert list(result.metrics.values()) == pytest.approx([(0 + 1) / 2, (1 / 3 + 1) / 2, 1])
    assert recalls["repeat"] == pytest.approx([(1 / 3 + 0) / 2, (1 / 3 + 0) / 2, 1])
    assert recalls["transitions"][0] == pytest.approx((1 / 3 + 0) / 2)  # b, both times
    assert result.details["scored_visits"] == 8  # no pair spans two patients


@pytest.mark.parametrize("name", ENCODERS)
def test_each_baseline_learns_the_diseases(name, visits):
    result = score_next_visit(name, visits)
    low, high = result.intervals["recall@4"]
    assert 0.9 < low <= result.metrics["recall@4"] <= high
    assert result.metrics["coverage"] == 1
    assert result.details["held_out"].startswith("yes")
    assert result.baselines["most-frequent"].metrics["recall@4"] < 0.1


def test_random_vectors_score_at_chance(visits):
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="cannot be checked"):
        result = score_next_visit(
            lambda v: rng.normal(size=(len(v), 16)), visits, k=20, allow_seen=True
        )
    low, high = result.intervals["recall@20"]
    assert low < 20 / 80 < high


def test_shuffled_visits_score_at_chance(visits):
    order = iter(np.random.default_rng(0).permutation(len(visits)).tolist())
    shuffled = [[visits[next(order)] for _ in patient] for patient in visits.to_sequences()]
    low, high = score_next_visit("one-hot", Visits.from_sequences(shuffled), k=20).intervals[
        "recall@20"
    ]
    assert low < 20 / 80 < high


def test_the_interval_is_over_patients():
    # Each patient's 20 visits are all hits or all misses, so they count as one sample.
    patients = [[["a"]] * 21, [["a"], ["b"]] * 10 + [["a"]]] * 100
    result = score_next_visit(
        "repeat", Visits.from_sequences(patients), held_out=0.5, k=1, resamples=1000
    )
    low, high = result.intervals["recall@1"]
    assert high - low == pytest.approx(2 * 1.96 * (0.25 / 50) ** 0.5, rel=0.2)


def test_groups_and_listed_targets(visits):
    grouped = score_next_visit("one-hot", visits, grouper=DISEASES, k=1)
    assert grouped.metrics["recall@1"] > 0.97
    assert grouped.details["targets"] == "20 groups, 0 of them ungrouped codes"
    listed = score_next_visit("one-hot", visits, targets="groups", k=[1, 2])
    assert listed.metrics["recall@1"] == 0.5
    assert listed.metrics["recall@2"] > 0.97
    assert score_next_visit("repeat", visits, grouper=None).details["targets"] == "80 exact codes"


def test_details_report_training_on_the_groups(visits):
    wv = train_svd(visits.split(0.6, seed=0)[0], size=20)

    def get_group_status(groups):
        wv.groups = groups
        return score_next_visit(wv, visits, grouper=DISEASES).details["trained_on_these_groups"]

    assert (
        get_group_status({code: [f"another name for {group}"] for code, group in DISEASES.items()})
        == "yes"
    )
    assert get_group_status({code: [code[-2:]] for code in DISEASES}) == "no"
    assert get_group_status({}) == "no"
    assert get_group_status(None) == "unknown"


def test_history_improves_on_a_single_visit():
    patients = [[[f"own{n % 10}"], ["check-up"], [f"own{n % 10}"]] for n in range(300)]
    visits = Visits.from_sequences(patients)
    assert score_next_visit("one-hot", visits, k=1).metrics["recall@1"] < 0.6
    assert score_next_visit("one-hot", visits, k=1, history=True).metrics["recall@1"] == 1


def test_foreign_code_formats_are_matched():
    patients = [[[code], [code]] for code in ["428.0", "401.9", "250.00", "V30.00"] * 50]
    wv = KeyedVectors(3)
    wv.add_vectors(["4280", "401.9", "ICD9CM/250.00"], np.eye(3))
    visits = Visits.from_sequences(patients, system="ICD9CM")
    result = score_next_visit(wv, visits, k=1, allow_seen=True)
    assert result.metrics["recall@1"] == 1
    assert 0.6 < result.metrics["coverage"] < 0.9
    assert result.details["targets"].startswith("4 groups")
    with pytest.raises(InputError, match="no code of these visits"):
        score_next_visit(wv, Visits.from_sequences([[["x"], ["y"]]] * 30), allow_seen=True)


def test_subword_vectors_do_not_count_as_code_coverage(visits):
    notes = [["d1c", "gout", "fever"]] * 5
    fasttext = FastText(notes, vector_size=4, bucket=50, epochs=1, workers=1)
    for model in fasttext, Definition2Vec(notes, definitions={"gout": "sore joint"}, epochs=1):
        with pytest.raises(InputError, match="no code of these visits"):
            score_next_visit(model, visits, allow_seen=True)


def test_empty_next_visits_are_counted():
    patients = [[["a"], [], ["a"], ["b"]]] * 40
    details = score_next_visit("one-hot", Visits.from_sequences(patients), held_out=0.5).details
    assert details["next_visits_without_targets"] == 20
    assert details["fitting_visits"] + details["scored_visits"] == 40


def test_evaluator_conforms_and_outputs_no_patient_id(visits):
    wv = train_svd(visits.split(0.6, seed=0)[0], size=20)
    check_evaluator("next-visit", wv, visits=visits, held_out=0.6, resamples=10)
    result = score_next_visit(wv, visits)
    assert "mrn" not in f"{result.to_dict()} {result.items}"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("skipgram", {}, "did you mean 'skip-gram'"),
        ("repaet", {}, "did you mean 'repeat'"),
        (3, {"allow_seen": True}, "model must be KeyedVectors"),
        (lambda v: np.ones((3, 2)), {"allow_seen": True}, "a row for each of"),
        (lambda v: np.full((len(v), 2), np.nan), {"allow_seen": True}, "NaN"),
        ("svd", {"k": [0]}, "k must be a whole number"),
        ("svd", {"k": []}, "k must be a whole number"),
        ("svd", {"held_out": 1}, "held_out must be a fraction"),
        ("svd", {"scored": 0}, "scored must be a fraction"),
        ("svd", {"folds": 1}, "folds must be"),
        ("svd", {"held_out": 0.003}, "too few held-out patients have a next visit"),
        ("svd", {"targets": "nothing"}, "no outcome 'nothing'.*they have severe, old, groups"),
        ("svd", {"targets": "groups", "grouper": "ccs"}, "not both"),
        ("svd", {"grouper": "ccs"}, "grouper maps none"),
    ],
)
def test_invalid_input_is_rejected(model, options, message, visits):
    with pytest.raises(InputError, match=message):
        score_next_visit(model, visits, **options)


def test_a_path_is_not_visits():
    with pytest.raises(InputError, match="must come from read_visits"):
        score_next_visit("svd", "claims.csv")


def test_names_of_several_words_are_not_split_into_labels():
    def make_datasets(cell):
        return [Visits.from_sequences([[["a"]]], outcomes=pd.DataFrame({"group": [cell]}))]

    with pytest.raises(InputError, match="end each label"):
        build_outcome_labeller(make_datasets("Diseases of heart"), "group")
    terminated = make_datasets("Diseases of heart;")
    assert build_outcome_labeller(terminated, "group")(terminated[0]).shape == (1, 1)
