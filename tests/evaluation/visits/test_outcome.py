from copy import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gensim_clinical import InputError, Visits, evaluate
from gensim_clinical.evaluation.baselines.visits import train_svd
from gensim_clinical.testing import check_evaluator


def score_outcome(model, visits, outcome="severe", **options):
    defaults = {"held_out": 0.6, "resamples": 200}
    return evaluate("outcome", model, visits=visits, outcome=outcome, **defaults | options)


def replace_outcome(visits, values):
    visits = copy(visits)
    visits.outcomes = pd.DataFrame({"severe": values})
    return visits


def test_auc_reaches_the_bayes_optimum(visits):
    result = score_outcome("one-hot", visits)
    low, high = result.intervals["auc"]
    assert low < 0.9 < high  # the disease determines 90% of the labels
    expected = roc_auc_score(result.items["label"], result.items["log_odds"])
    assert result.metrics["auc"] == pytest.approx(expected)


def test_shuffled_labels_score_at_chance(visits):
    values = np.random.default_rng(0).permutation(visits.outcomes["severe"])
    low, high = score_outcome("one-hot", replace_outcome(visits, values)).intervals["auc"]
    assert low < 0.5 < high


def test_random_vectors_score_at_chance(visits):
    def encode_noise(visits):
        return np.random.default_rng(0).normal(size=(len(visits), 16))

    with pytest.warns(UserWarning, match="cannot be checked"):
        low, high = score_outcome(encode_noise, visits, allow_seen=True).intervals["auc"]
    assert low < 0.5 < high


def test_memorized_patients_score_at_chance():
    labels = np.repeat(np.random.default_rng(0).integers(2, size=300), 4)
    patients = [[[f"pid{n}"]] * 4 for n in range(300)]
    visits = Visits.from_sequences(patients, outcomes=pd.DataFrame({"severe": labels}))

    def encode_patient_id(visits):
        return np.eye(300)[[int(visits[index][0][3:]) for index in range(len(visits))]]

    assert score_outcome(encode_patient_id, visits, allow_seen=True).metrics[
        "auc"
    ] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["one-hot", "svd", "autoencoder"])
def test_baselines_get_the_demographics(name, visits):
    assert score_outcome(name, visits, "old").metrics["auc"] > 0.97


def test_label_encodings_give_the_same_score(visits):
    severe, expected = visits.outcomes["severe"], score_outcome("one-hot", visits).metrics
    words = severe.map({1: "Yes", 0: "no"}).astype("category")
    forms = [
        (words, {}),
        (severe == 1, {}),
        (severe.map({1: "<30", 0: "NO"}), {"positive": "<30"}),
        (severe * 3.0 + 2, {"positive": ["5", "7"]}),
        (severe * 900 + 100, {"threshold": 1000}),
    ]
    for values, options in forms:
        assert (
            score_outcome("one-hot", replace_outcome(visits, values), **options).metrics == expected
        )


def test_missing_labels_are_counted(visits):
    values = visits.outcomes["severe"].where(visits.ids["time"].astype(int) > 0)
    assert (
        score_outcome("one-hot", replace_outcome(visits, values)).details["visits_without_outcome"]
        == 540
    )


def test_a_later_label_never_comes_from_the_next_patient():
    patients = [[[f"c{n % 2}"], ["x"]] for n in range(200)]
    values = [label for n in range(200) for label in (n // 2 % 2, n % 2)]
    result = score_outcome(
        "one-hot", replace_outcome(Visits.from_sequences(patients), values), ahead=1
    )
    assert result.metrics["auc"] == 1
    assert result.details["scored_visits"] == result.details["scored_patients"] == 60


def test_evaluator_passes_the_conformance_check(visits):
    wv = train_svd(visits.split(0.2, seed=0)[0], size=20)
    check_evaluator("outcome", wv, visits=visits, outcome="SEVERE", resamples=10)


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("cost", {}, "no outcome 'cost'"),
        ("groups", {}, "20 values that are not just 0 and 1"),
        ("groups", {"threshold": 1}, "needs numbers"),
        ("groups", {"positive": "g99"}, "is no for all"),
        ("severe", {"positive": "1", "threshold": 1}, "not both"),
        ("severe", {"ahead": -1}, "ahead must be"),
        ("severe", {"ahead": 9}, "too few held-out patients"),
    ],
)
def test_invalid_input_is_rejected(outcome, options, message, visits):
    with pytest.raises(InputError, match=message):
        score_outcome("one-hot", visits, outcome, **options)


@pytest.mark.parametrize("name", ["severe", "SEVERE", "status"])
def test_an_outcome_that_is_also_an_input_is_rejected(visits, name):
    visits = copy(visits)
    visits.demographics = visits.outcomes["severe"].map("level {}".format).to_frame(name)
    with pytest.raises(InputError, match="also a demographic"):
        score_outcome("one-hot", visits)
