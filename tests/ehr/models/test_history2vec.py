"""History2Vec on a cohort whose true risks are known."""

import pickle
import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from gensim_clinical import (
    CodeVectors,
    FrozenHistory2Vec,
    FrozenMed2Vec,
    History2Vec,
    InputError,
    Med2Vec,
    Visits,
    read_visits,
)
from gensim_clinical.ehr.data import history_batches, history_targets
from gensim_clinical.ehr.data.disk_visits import DiskVisits
from gensim_clinical.ehr.inference import outputs
from gensim_clinical.persistence.checkpoints import Checkpoint

pytestmark = [pytest.mark.keras, pytest.mark.filterwarnings("ignore:.* no earlier record")]

START, END = pd.Timestamp("2020-01-01"), "2021-12-31"
SIZES = {"code_size": 8, "vector_size": 6, "definitions": None}
PATIENT_COUNT = 1200
#: Events per year for patients who start as "well" and as "ill". One event records all its codes.
RATES = {"twin1 twin2": (0.2, 1.5), "other": (0.5, 0.5), "E11.9": (0.3, 0.3), "E11.65": (0.3, 0.3)}


def simulate_records(patient_count):
    rng, records = np.random.default_rng(0), []
    for patient in range(patient_count):
        events = [(0, ["well", "ill"][patient % 2])]
        for codes, rates in RATES.items():
            days = rng.integers(1, 731, rng.poisson(2 * rates[patient % 2]))
            events += [(day, code) for day in days for code in codes.split()]
        records += [(patient, day, day, code, "FM"[patient % 3 > 0]) for day, code in events]
    return pd.DataFrame(records, columns=["id", "stay", "day", "dx", "sex"])


def read_records(records, observation_end=END):
    frame = records.assign(day=START + pd.to_timedelta(records["day"], "D"))
    frame["born"] = START - pd.to_timedelta(7000 + frame["id"] % 50 * 300, "D")
    columns = {"patient": "id", "visit": "stay", "time": "day", "codes": "dx", "birth": "born"}
    return read_visits(frame, **columns, demographics="sex", observation_end=observation_end)


def create_times(patients, days):
    times = START + pd.to_timedelta(days, "D")
    return pd.DataFrame({"subject_id": patients, "prediction_time": times})


RECORDS = simulate_records(PATIENT_COUNT)
AT = create_times(np.arange(PATIENT_COUNT), 200)
MIXED_AT = create_times([5, 2, 5, -1, 90, 2], [400, 30, 100, 50, 700, -1])


@pytest.fixture(scope="module")
def visits():
    return read_records(RECORDS)


@pytest.fixture(scope="module")
def model(visits):
    model = History2Vec.from_visits(visits, grouper={"twin1": "mix", "other": "mix"}, **SIZES)
    model.fit(visits, epochs=15, batch_size=128, verbose=0)
    return model


@pytest.fixture(scope="module")
def med2vec(visits):
    return Med2Vec.from_visits(visits, code_size=8, visit_size=6, definitions=None).frozen()


@pytest.mark.parametrize("days", [60, 365])
@pytest.mark.parametrize(
    ("names", "codes"),
    [
        (["twin1"], ["twin1"]),
        (["twin1", "twin2"], ["twin1"]),  # they are always recorded together
        (["twin2", "other"], ["twin1", "other"]),
        (["mix"], ["twin1", "other"]),
        (["mix", "twin2"], ["twin1", "other"]),
        ("E11", ["E11.9", "E11.65"]),
    ],
)
def test_risks_match_the_simulated_rates(model, visits, names, codes, days):
    event_counts = np.bincount(RECORDS["id"][RECORDS["dx"].isin(codes)] % 2)
    daily_rates = event_counts / (730 * PATIENT_COUNT / 2)
    risks = model.predict_risk(visits, names, days=days, at=AT).reshape(-1, 2).mean(axis=0)
    np.testing.assert_allclose(risks, -np.expm1(-daily_rates * days), rtol=0.25)


def test_a_code_with_no_target_gets_a_share_of_its_category(visits, monkeypatch):
    monkeypatch.setattr(history_targets, "MAX_VISIT_TARGET_COUNT", 1)
    monkeypatch.setattr(history_targets, "MAX_TARGET_COUNT", 2)
    model = History2Vec.from_visits(visits, **SIZES)
    code, category = (model.predict_risk(visits, name, at=AT) for name in ("E11.9", "E11"))
    shares = np.log1p(-code) / np.log1p(-category)
    earlier = RECORDS.query("day <= 200")
    has_code, has_sibling = (
        AT["subject_id"].isin(earlier["id"][earlier["dx"] == name]) for name in ("E11.9", "E11.65")
    )
    prior = model.vocabulary.patients[model.vocabulary.get_id("E11.9") - 1]
    prior /= RECORDS["id"][RECORDS["dx"].str.startswith("E11")].nunique()
    np.testing.assert_allclose(shares[~has_code & ~has_sibling], prior, rtol=1e-4)
    assert shares[~has_code & has_sibling].max() < prior < shares[has_code & ~has_sibling].min()


def test_the_hazard_loss_is_the_likelihood_of_the_predicted_risks(model, visits):
    batches, predictor = model.batches(visits, 64), model._get_predictor()
    padded = batches[0]
    batch = padded | {"target_pairs": padded["target_pairs"].clip(0)}
    batch["code_pairs"] = np.c_[
        padded["code_pairs"][:, 0], padded["codes"][padded["code_pairs"][:, 1]]
    ]
    network, follow_up = predictor.run_network(batch), batch["follow_up"]
    delays = np.full(network.dense_terms.shape, np.inf)
    np.minimum.at(delays, tuple(batch["target_pairs"].T), batch["delays"])
    bounds, expected = model.targets.interval_bounds, 0
    totals = [predictor.compute_cumulative_hazards(network, follow_up.clip(max=x)) for x in bounds]
    for start, end, hazards in zip(bounds, bounds[1:], np.diff(totals, axis=0), strict=False):
        expected += hazards[delays > end].sum()
        expected -= np.log(-np.expm1(-hazards[(start < delays) & (delays <= end)])).sum()
    tensors = {name: ops.convert_to_tensor(array) for name, array in padded.items()}
    total, count = map(
        ops.convert_to_numpy, model._compute_loss_terms(tensors, False)["hazard_loss"]
    )
    assert (total, count) == (pytest.approx(expected, rel=1e-3), np.count_nonzero(follow_up))


#: Each record is a stay, a day and a code, so stays can overlap and span a prediction time.
RECORD_LISTS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 20), st.sampled_from(["ill", "other", "twin1"])),
    max_size=6,
)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(earlier=RECORD_LISTS, later=RECORD_LISTS, changed=RECORD_LISTS)
def test_records_after_a_row_never_change_it(model, med2vec, earlier, later, changed):
    # Visits keep only the first time of a repeated code, and simultaneous visits have no order.
    first_days = {(stay, code): 4 * day + stay for stay, day, code in earlier}
    records = [
        (patient, stay, day, code, "F")
        for patient in (1, 2, 3)
        for (stay, code), day in first_days.items()
    ]
    for patient, future in (2, later), (3, changed):
        records += [(patient, stay, 91 + day, code, "F") for stay, day, code in future]
        records += [(patient, 9, 200, "well", "M")]
    frame = pd.DataFrame([*records, (4, 0, 0, "well", "F")], columns=RECORDS.columns)
    visits = read_records(frame.assign(id=frame["id"] * 50))
    at = create_times([50, 100, 150], 90)
    risks = model.predict_risk(visits, "other", at=at)
    for rows in model.encode_patients(visits, at=at), med2vec.encode_patients(visits, at=at), risks:
        np.testing.assert_allclose(rows[1:], rows[[0, 0]], atol=5e-3)  # ages have two decimals


def test_med2vec_encodes_the_history_and_the_age_at_each_time(med2vec, visits):
    patient = visits.select([5])
    at = patient.ids.rename(columns={"patient": "subject_id", "time": "prediction_time"})[::-1]
    expected = med2vec.encode_patients(patient, each_visit=True)[::-1]
    np.testing.assert_allclose(med2vec.encode_patients(visits, at=at), expected, atol=1e-5)
    patient.demographics["age"] += 1000 / 365.2425
    later = at[:1].assign(prediction_time=at["prediction_time"] + pd.Timedelta(days=1000))
    actual = med2vec.encode_patients(visits, at=later)
    np.testing.assert_allclose(actual, med2vec.encode_patients(patient), atol=1e-5)
    assert not med2vec.encode_patients(visits, at=MIXED_AT)[[3, 5]].any()


def test_a_row_does_not_depend_on_the_other_rows(model, visits):
    vectors = model.encode_patients(visits, at=MIXED_AT)
    singles = [model.encode_patients(visits, at=MIXED_AT[i : i + 1])[0] for i in range(6)]
    np.testing.assert_allclose(vectors, singles, atol=1e-4)
    np.testing.assert_allclose(vectors[3], vectors[5], atol=1e-5)  # both are empty
    last_visits = visits.patient_offsets[1:] - 1
    each_visit = model.encode_patients(visits, each_visit=True)
    np.testing.assert_allclose(model.encode_patients(visits), each_visit[last_visits], atol=1e-4)
    assert model.encode_patients(visits, at=MIXED_AT[:0]).shape == (0, 6)


def test_a_risk_explanation_sums_to_the_log_odds(model, visits):
    log_odds = logit(model.predict_risk(visits, ["twin1"], at=MIXED_AT))
    frame = model.explain_risk(visits, ["twin1"], at=MIXED_AT[:1])
    assert list(frame) == ["code", "description", "contribution"]
    assert frame["contribution"].sum() == pytest.approx(log_odds[0], abs=1e-4)
    assert {"age", "sex"} < set(frame["code"])
    assert frame.set_index("code")["contribution"]["ill"] > 0.3
    empty = model.explain_risk(visits, ["twin1"], at=MIXED_AT[3:4])
    for last_row in frame.iloc[-1], empty.squeeze():
        assert last_row["code"] == "(empty history)"
        assert last_row["contribution"] == pytest.approx(log_odds[3], abs=1e-4)


def test_a_score_explanation_sums_to_the_score_of_any_classifier(model, visits):
    vectors, is_ill = model.encode_patients(visits, at=AT), AT["subject_id"] % 2
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(vectors, is_ill)
    assert pipeline.score(vectors, is_ill) > 0.95
    frame = model.explain_score(visits, pipeline, at=AT[5:6])
    assert frame["contribution"].sum() == pytest.approx(
        pipeline.decision_function(vectors)[5], 1e-3
    )
    assert frame["code"][0] == "ill"
    tree = DecisionTreeClassifier(max_depth=1).fit(vectors, AT["subject_id"] % 3 > 0)
    total = model.explain_score(visits, tree, at=AT[5:6])["contribution"].sum()
    assert total == pytest.approx(logit(tree.predict_proba(vectors)[5, 1]))
    with pytest.raises(InputError, match="two classes"):
        model.explain_score(visits, tree.fit(vectors, AT["subject_id"] % 3), at=AT[:1])
    with pytest.raises(InputError, match="fitted on the 6 columns"):
        model.explain_score(visits, tree.fit(vectors[:, :2], is_ill), at=AT[:1])


def test_predict_next_ranks_targets_by_the_history(model, visits):
    frame = model.predict_next(visits, topn=100, at=AT[1::-1])
    shares = frame.pivot(index="row", columns="target", values="share")
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    assert shares["twin2"][0] > 1.5 * shares["twin2"][1]
    assert frame["row"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"days": 731}, "at most 730"),
        ({"days": 0}, "above 0"),
        ({"codes": ["absent"]}, "no training visit has .* 'absent'"),
        ({"codes": []}, "one or more strings"),
        ({"at": AT[:2]}, "must have 1, got 2"),
        ({"at": AT[["subject_id"]]}, "no column 'prediction_time'"),
        ({"visits": Visits.from_sequences([[["ill"]]])}, "use Med2Vec"),
    ],
)
def test_invalid_arguments_are_rejected(model, visits, arguments, message):
    with pytest.raises(InputError, match=message):
        model.explain_risk(**{"visits": visits, "codes": ["ill"], "at": AT[:1]} | arguments)


def test_risks_need_the_end_of_observation_of_all_training_data(visits):
    unbounded = read_records(RECORDS[:200], observation_end=None)
    pretrained = History2Vec.from_visits(visits, **SIZES)
    pretrained.fit(unbounded, epochs=0, verbose=0)
    for model in History2Vec.from_visits(unbounded, **SIZES), pretrained:
        assert np.isfinite(model.encode_patients(unbounded)).all()
        with pytest.raises(InputError, match="observation_end="):
            model.frozen().predict_risk(unbounded, ["ill"], days=30)
    with pytest.raises(InputError, match="use Med2Vec"):
        History2Vec.from_visits(Visits.from_sequences([[["a"], ["b"]]]))


def test_saved_frozen_and_pickled_models_agree(model, visits, tmp_path):
    model.save(path := tmp_path / "model.keras")
    expected = (
        model.encode_patients(visits, at=MIXED_AT),
        model.predict_risk(visits, ["mix", "E11"]),
    )
    frozen = pickle.loads(pickle.dumps(model.frozen()))
    for copy in History2Vec.load(path), FrozenHistory2Vec.load(path), frozen:
        np.testing.assert_array_equal(copy.encode_patients(visits, at=MIXED_AT), expected[0])
        np.testing.assert_array_equal(copy.predict_risk(visits, ["mix", "E11"]), expected[1])
        np.testing.assert_array_equal(copy.wv.vectors, CodeVectors.load(path).vectors)
    with pytest.raises(InputError, match="contains a History2Vec, not a Med2Vec"):
        FrozenMed2Vec.load(path)

    (tmp_path / "visits.pickle").write_bytes(pickle.dumps(visits))
    script = """import pickle, sys, gensim_clinical
visits = pickle.load(open("visits.pickle", "rb"))
gensim_clinical.FrozenHistory2Vec.load("model.keras").predict_risk(visits, ["mix"])
assert "keras" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["model", "med2vec"])
def test_write_vectors_keeps_the_rows_of_at(name, visits, tmp_path, monkeypatch, request):
    monkeypatch.setattr(outputs, "_ROWS_PER_WRITE", 4)
    encoder, at = request.getfixturevalue(name), tmp_path / "labels.csv"
    MIXED_AT.to_csv(at, index=False)
    assert encoder.write_vectors(visits, tmp_path / "vectors.csv", at=at) == 6
    frame = pd.read_csv(tmp_path / "vectors.csv")
    assert frame["subject_id"].tolist() == MIXED_AT["subject_id"].tolist()
    np.testing.assert_allclose(frame.iloc[:, 2:], encoder.encode_patients(visits, at=at), atol=1e-4)
    with pytest.raises(InputError, match=r"labels\.csv"):
        encoder.write_vectors(visits, at, at=at)


def test_visits_on_disk_train_and_predict(model, visits, limit_memory, monkeypatch):
    limit_memory()
    monkeypatch.setattr(history_batches, "_BLOCKS_PER_BUFFER", 4)
    on_disk = DiskVisits(visits.select(np.arange(100)).parts())
    monkeypatch.setattr(DiskVisits.parts, "__defaults__", (200,))
    expected = model.encode_patients(visits, at=AT[99::-1])
    np.testing.assert_allclose(model.encode_patients(on_disk, at=AT[99::-1]), expected, atol=1e-4)
    batches = model.batches(on_disk, 16)
    assert all(np.isfinite(batches[index]["delays"]).any() for index in range(len(batches)))
    assert not {"code_ids", "ids", "demographics"} & set(vars(on_disk))


def test_the_encoder_trains_inside_a_functional_model(model, visits, tmp_path):
    encoder, arrays = (
        pickle.loads(pickle.dumps(model.encoder)),
        model.vectorize(visits, at=MIXED_AT),
    )
    expected = model.encode_patients(visits, at=MIXED_AT)
    np.testing.assert_allclose(ops.convert_to_numpy(encoder(arrays)), expected, atol=1e-3)
    inputs = encoder.create_inputs()
    classifier = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(encoder(inputs)))
    classifier.compile("sgd", "binary_crossentropy")
    before = [variable.numpy().copy() for variable in encoder.trainable_weights]
    classifier.fit(arrays, np.arange(6) % 2, verbose=0)
    for variable, value in zip(encoder.trainable_weights, before, strict=True):
        assert (variable.numpy() != value).any(), variable.name
    classifier.save(tmp_path / "classifier.keras")
    loaded = keras.saving.load_model(tmp_path / "classifier.keras")
    np.testing.assert_allclose(*(ops.convert_to_numpy(x(arrays)) for x in (loaded, classifier)))


class Interrupt(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch == 1:
            raise KeyboardInterrupt


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    visits, options = read_records(RECORDS[:300]), {"batch_size": 20, "epochs": 2, "verbose": 0}
    expected, resumed = (History2Vec.from_visits(visits, **SIZES) for _ in range(2))
    expected.fit(visits, **options)
    checkpoint = Checkpoint(tmp_path / "run.keras", seconds=0)
    with pytest.raises(KeyboardInterrupt):
        resumed.fit(visits, checkpoint=checkpoint, callbacks=[Interrupt()], **options)
    with pytest.raises(InputError, match="visits"):
        resumed.fit(read_records(RECORDS[:300], "2021-06-30"), checkpoint=checkpoint, **options)
    resumed.fit(visits, checkpoint=checkpoint, **options)
    for model in resumed, FrozenHistory2Vec.load(checkpoint.path):
        actual = model.encode_patients(visits)
        np.testing.assert_allclose(actual, expected.encode_patients(visits), atol=1e-4)
