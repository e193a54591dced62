"""The outcome evaluator with a label table."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from gensim_clinical import InputError, Result, evaluate, read_visits
from gensim_clinical.evaluation.baselines import boosting
from gensim_clinical.evaluation.statistics import build_auc_scorer, compute_cluster_intervals
from gensim_clinical.evaluation.visits import label_features
from gensim_clinical.evaluation.visits.calibration import compute_calibration
from gensim_clinical.evaluation.visits.label_split import LabelSplit
from gensim_clinical.evaluation.visits.learning_curves import (
    MeanAuc,
    compute_auc_intervals,
    draw_label_rows,
)
from gensim_clinical.evaluation.visits.splits import PatientSplit

COUNT_BASELINES = ["counts, logistic regression", "counts, gradient boosting"]
PATIENT_COUNT = 400


@pytest.fixture(autouse=True)
def use_few_trees(monkeypatch):
    monkeypatch.setattr(boosting, "TREE_COUNT", 10)


@pytest.fixture(scope="module")
def labels():
    """Two rows per patient with one label, which is 1 for 90% of odd and 10% of even patients."""
    patients = np.arange(PATIENT_COUNT)
    is_positive = (patients % 2 == 1) ^ (np.random.default_rng(0).random(PATIENT_COUNT) < 0.1)
    frame = pd.DataFrame({"subject_id": patients, "boolean_value": is_positive})
    times = pd.DataFrame({"prediction_time": pd.to_datetime(["2020-02-01", "2020-03-01"])})
    return frame.merge(times, how="cross")


@pytest.fixture(scope="module")
def visits(labels):
    """January's code has the patient's parity. June's, after each prediction, has the label."""
    rows = [
        row
        for patient, label in labels[["subject_id", "boolean_value"]][::2].itertuples(index=False)
        for row in [
            (patient, "2020-01-01", f"parity{patient % 2} noise{patient % 7}", label),
            (patient, "2020-06-01", f"label{label}", label),
        ]
    ]
    frame = pd.DataFrame(rows, columns=["patient", "day", "codes", "label"])
    return read_visits(frame, patient="patient", time="day", codes="codes", outcomes="label")


class CodeEncoder:
    """Encodes whether a patient has a code that ends in 1 or True, among the visible visits."""

    def __init__(self, uses_future=False):
        self.uses_future, self.inputs = uses_future, []

    def encode_patients(self, visits, *, at):
        self.inputs.append((visits.outcomes, list(at)))
        offsets = visits.patient_offsets
        rows = offsets[1:] - 1 if self.uses_future else offsets[:-1]
        has_code = [bool({"parity1", "labelTrue"} & set(visits[row])) for row in rows]
        by_patient = pd.Series(has_code, visits.ids["patient"].iloc[rows].astype(str))
        return by_patient[at["subject_id"]].to_numpy(float)[:, None] + 1

    def predict_risk(self, visits, codes, *, days, at):
        assert (codes, days) == (["labelTrue"], 365)
        return 0.8 * self.encode_patients(visits, at=at)[:, 0] - 0.7


def score_labels(model, visits, at, **options):
    defaults = {"held_out": 0.5, "label_counts": 8, "draws": 2, "resamples": 100}
    defaults["allow_seen"] = not isinstance(model, str)
    return evaluate("outcome", model, visits=visits, at=at, **defaults | options)


@pytest.fixture(scope="module")
def result(visits, labels):
    options = {"risk_codes": "labelTrue", "days": 365, "against": {"one-hot": "one-hot"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "TREE_COUNT", 10)
        return score_labels(CodeEncoder(), visits, labels, label_counts=[8, 32, 999], **options)


def test_every_method_reaches_the_bayes_optimum_without_later_records(result):
    assert list(result.baselines) == ["predict_risk, no labels", *COUNT_BASELINES, "one-hot"]
    for scores in result, *result.baselines.values():
        low, high = scores.intervals["auc"]
        assert 0.8 < low < scores.metrics["auc"] < high < 0.97  # June's code would give 1


def test_metrics_cover_the_label_counts_that_the_classes_allow(result):
    assert list(result.metrics) == ["auc", "auc@8", "auc@32", "coverage"]
    assert list(result.baselines[COUNT_BASELINES[1]].intervals) == ["auc", "auc@8", "auc@32"]
    assert result.details["label_counts_above_smaller_class"] == "999"


def test_only_held_out_patients_are_scored(result, visits, labels):
    held_out_ids = visits.split(0.5, seed=0)[1].ids["patient"].astype(int)
    scored = labels.iloc[result.items["row"]]
    assert set(scored["subject_id"]) == set(held_out_ids)
    assert scored["boolean_value"].tolist() == result.items["label"].tolist()
    assert result.details["scored_rows"] == result.details["fitting_rows"] == PATIENT_COUNT
    expected = roc_auc_score(result.items["label"], result.items["log_odds"])
    assert result.metrics["auc"] == pytest.approx(expected)


def test_calibration_of_the_classifier_and_of_the_risks_is_saved(result, tmp_path):
    result.save(tmp_path / "result.json")
    loaded = Result.load(tmp_path / "result.json")
    risk_details = loaded.baselines["predict_risk, no labels"].details
    assert risk_details["calibration_predicted"] == [0.1, 0.9]
    for details in loaded.details, risk_details:
        assert details["calibration_predicted"] == pytest.approx([0.1, 0.9], abs=0.06)
        assert details["calibration_observed"] == pytest.approx([0.1, 0.9], abs=0.06)
        assert sum(details["calibration_patients"]) == PATIENT_COUNT // 2


def test_an_encoder_receives_no_label(visits, labels):
    score_labels(encoder := CodeEncoder(), visits, labels)
    assert encoder.inputs
    assert all(item == (None, ["subject_id", "prediction_time"]) for item in encoder.inputs)


def test_an_encoder_that_uses_later_records_is_rejected(visits, labels):
    with pytest.raises(InputError, match="changed when later visits were removed"):
        score_labels(CodeEncoder(uses_future=True), visits, labels)


def test_unusable_rows_are_counted(visits, labels, tmp_path):
    frame = labels.assign(cost=labels["boolean_value"] * 900.0 + 100)
    frame.loc[:2, "cost"] = np.nan
    frame.loc[3:6, "subject_id"] = 9999
    frame.loc[7:11, "prediction_time"] = pd.Timestamp("2019-12-31")
    frame.to_csv(path := tmp_path / "labels.csv", index=False)
    details = score_labels("one-hot", visits, path, outcome="cost", threshold=1000).details
    names = "rows_without_label", "rows_of_unknown_subjects", "rows_without_history"
    assert [details[name] for name in names] == [3, 4, 5]
    assert details["fitting_rows"] + details["scored_rows"] == len(frame) - 7


def test_held_out_patients_fit_the_classifier_if_only_they_have_labels(visits, labels):
    training, held_out = visits.split(0.5, seed=0)
    at = labels[labels["subject_id"].isin(held_out.ids["patient"].astype(int))]
    with pytest.raises(InputError, match=r"0 to fit the classifier.*scored=0\.5"):
        score_labels("one-hot", training, at, held_out=held_out)
    details = score_labels("one-hot", training, at, held_out=held_out, scored=0.5).details
    assert details["fitting_patients"] == details["scored_patients"] == PATIENT_COUNT // 4


def test_rows_beyond_the_limit_are_sampled_by_patient(visits, labels):
    details = score_labels("one-hot", visits, labels, max_visits=99).details
    assert [details[f"{side}_rows"] for side in ("fitting", "scored")] == [100, 100]
    assert details["rows_beyond_max_visits"] == len(labels) - 200


def test_counts_equal_a_direct_count_within_overlapping_stays(monkeypatch):
    monkeypatch.setattr(label_features, "_MAX_CHUNK_CODES", 16)
    rng = np.random.default_rng(0)
    columns = {"patient": 20, "stay": 4, "day": 30, "code": 6}
    records = pd.DataFrame({name: rng.integers(size, size=400) for name, size in columns.items()})
    records["day"] = pd.to_datetime(records["day"], unit="D", origin="2020-01-01")
    records["stay"] += 10 * records["patient"]
    records["code"] = "c" + records["code"].astype(str)
    visits = read_visits(records, patient="patient", visit="stay", time="day", codes="code")
    times = pd.DataFrame({"subject_id": records["patient"].astype(str)[:90]})
    times["prediction_time"] = records["day"][100:190].to_numpy()
    split = PatientSplit.from_visits(visits, 0.5, 1, 2, 0)
    rows = LabelSplit.from_table(split, times, np.arange(90) % 2.0, 1000)
    counts = label_features.HistoryFeatures(rows, 0).build_counts().toarray()
    assert len(counts) == 90
    for actual, (patient, time) in zip(counts, times.to_numpy()[rows.table_rows], strict=True):
        history = records[(records["patient"] == int(patient)) & (records["day"] <= time)]
        expected = history.groupby("code")["stay"].nunique().reindex(visits.codes, fill_value=0)
        assert np.expm1(actual) == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_count_baselines_get_the_demographics(visits, labels):
    visits = copy(visits)
    visits.demographics = visits.outcomes.astype(float)
    baselines = score_labels("one-hot", visits, labels).baselines
    assert all(baselines[name].metrics["auc"] > 0.97 for name in COUNT_BASELINES)  # codes give 0.9


def test_boosting_learns_an_interaction_among_many_sparse_columns(monkeypatch):
    monkeypatch.setattr(boosting, "TREE_COUNT", 40)
    rng = np.random.default_rng(0)
    pairs = rng.integers(2, size=(2000, 2))
    rare = sparse.random_array((2000, 1_000_000), density=1e-5, random_state=rng)  # 16 GB if dense
    features, target = sparse.hstack([pairs, rare], format="csr"), pairs.sum(axis=1) == 1
    compute_log_odds = boosting.fit_boosting(features[:1000], target[:1000], 0)
    assert roc_auc_score(target[1000:], compute_log_odds(features[1000:])) > 0.99


def test_boosting_equals_scikit_learn():
    rng = np.random.default_rng(0)
    features = sparse.random_array((300, 30), density=0.5, format="csr", random_state=rng)
    features = sparse.csr_array(features.toarray())  # scikit-learn's trees need int32 indices
    target = features @ rng.normal(size=30) > 0
    options = {"max_leaf_nodes": 15, "max_depth": None, "max_features": 0.1, "random_state": 0}
    options["min_samples_leaf"] = min(target.sum(), (~target).sum()) // 16
    reference = GradientBoostingClassifier(
        n_estimators=boosting.TREE_COUNT, learning_rate=0.03, **options
    ).fit(features, target)
    log_odds = boosting.fit_boosting(features, target, 0)(features)
    assert log_odds == pytest.approx(reference.decision_function(features))


def test_draws_are_balanced_distinct_and_within_the_given_rows():
    target, rows = np.arange(100) % 4 == 0, np.arange(20, 100)
    first, second = draw_label_rows(rows, target, [5], 2, 0)["auc@5"]
    assert set(first) != set(second)
    assert set(first) < set(rows)
    assert (len(set(first)), target[first].sum()) == (10, 5)


def test_intervals_match_the_exact_bootstrap_and_widen_with_the_draws():
    rng = np.random.default_rng(0)
    target, patients = rng.random(600) < 0.3, np.arange(600) // 2
    scores = np.round(rng.normal(target), 1)
    aucs = {"one": MeanAuc.from_scores([scores], target)}
    aucs["two"] = MeanAuc.from_scores([scores, rng.normal(size=600)], target)
    assert aucs["one"].aucs == pytest.approx([roc_auc_score(target, scores)])
    compute_auc = build_auc_scorer(scores, target)
    exact = compute_cluster_intervals(lambda w: {"one": compute_auc(w)}, patients, 300, 0)
    intervals = compute_auc_intervals(aucs, patients, 300, 0)
    assert intervals["one"] == pytest.approx(exact["one"], abs=0.003)
    assert np.ptp(intervals["two"]) > 2 * np.ptp(intervals["one"])


@pytest.mark.parametrize(("patient_count", "bin_count"), [(10, 0), (11, 1), (36, 3), (500, 10)])
def test_no_calibration_bin_has_fewer_than_11_patients(patient_count, bin_count):
    patients = np.repeat(np.arange(patient_count), 20)
    details = compute_calibration(patients / patient_count, patients % 2 == 0, patients)
    counts = details.get("calibration_patients", [])
    assert len(counts) == bin_count
    assert all(count >= 11 for count in counts)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("one-hot", {"at": None}, "a label table. or outcome="),
        ("one-hot", {"outcome": "died"}, "no column 'died'"),
        ("one-hot", {"positive": "maybe"}, "is no for all 400 rows"),
        ("one-hot", {"ahead": 1}, "not both"),
        ("one-hot", {"days": 30}, "pass all of"),
        ("one-hot", {"risk_codes": "a", "days": 30}, "needs a History2Vec"),
        ("one-hot", {"label_counts": [16, 1]}, "label_counts must be"),
        ("one-hot", {"draws": 0}, "draws must be"),
        (len, {}, "must have .encode_patients"),
    ],
)
def test_invalid_input_is_rejected(model, options, message, visits, labels):
    with pytest.raises(InputError, match=message):
        score_labels(model, visits, **{"at": labels} | options)
