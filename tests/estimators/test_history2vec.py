import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gensim_clinical import History2VecTransformer, InputError, Med2Vec, evaluate, read_visits
from gensim_clinical.evaluation.baselines import boosting

pytestmark = pytest.mark.keras

DAYS = ["2020-01-01", "2020-04-01", "2020-09-01"]
LABELS = pd.DataFrame({"subject_id": range(40)}).merge(
    pd.DataFrame({"prediction_time": ["2020-02-01", "2020-05-01"]}), how="cross"
)
TARGET = LABELS["subject_id"] % 2


@pytest.fixture(scope="module")
def visits():
    """Each patient's last visit has a code of their own."""
    rows = [
        (patient, day, f"own{patient}" if day == DAYS[-1] else f"parity{patient % 2};any")
        for patient in range(40)
        for day in DAYS
    ]
    frame = pd.DataFrame(rows, columns=["patient", "day", "codes"])
    return read_visits(frame, patient="patient", time="day", codes="codes")


@pytest.fixture(scope="module")
def validation(visits):
    transformer = History2VecTransformer(visits, vector_size=4, epochs=1, options={"code_size": 4})
    pipeline = make_pipeline(transformer, StandardScaler(), LogisticRegression())
    options = {"return_estimator": True, "return_indices": True, "error_score": "raise"}
    groups, folds = LABELS["subject_id"], StratifiedGroupKFold(2)
    return cross_validate(pipeline, LABELS, TARGET, groups=groups, cv=folds, **options)


@pytest.fixture
def pipeline(validation):
    return validation["estimator"][0]


def test_each_fold_trains_only_on_its_own_patients(validation):
    assert validation["test_score"].tolist() == [1, 1]
    for fitted, rows in zip(validation["estimator"], validation["indices"]["train"], strict=True):
        own_codes = {code for code in fitted[0].model_.wv.index_to_key if code.startswith("own")}
        assert own_codes == {f"own{patient}" for patient in LABELS["subject_id"][rows]}


def test_new_rows_of_trained_patients_must_follow_the_training_records(pipeline, validation):
    trained_rows = LABELS.iloc[validation["indices"]["train"][0][:3]]
    with pytest.raises(InputError, match=r"3 new rows of X .* GroupKFold"):
        pipeline.predict(trained_rows.assign(prediction_time="2020-03-01"))
    assert len(pipeline.predict(trained_rows.assign(prediction_time=DAYS[-1]))) == 3


def test_clone_shares_the_visits_and_pickle_preserves_the_scores(pipeline, visits):
    unfitted = clone(pipeline)
    assert unfitted[0].visits is pipeline[0].visits is visits
    with pytest.raises(NotFittedError):
        unfitted[0].transform(LABELS)
    restored = pickle.loads(pickle.dumps(pipeline))
    assert np.allclose(restored.decision_function(LABELS), pipeline.decision_function(LABELS))
    with pytest.raises(InputError, match="visits must be a Visits"):
        restored[0].set_params(visits=None).transform(LABELS)


@pytest.mark.filterwarnings("error:X does not have valid feature names")
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_an_explanation_sums_to_the_score_of_a_pipeline(output, pipeline, visits, tmp_path):
    (model := pipeline[0].model_).save(path := tmp_path / "history.keras")
    pretrained = clone(pipeline).set_params(history2vectransformer__model=path)
    pretrained.set_output(transform=output).fit(LABELS, TARGET)
    assert np.allclose(pretrained[0].transform(LABELS), pipeline[0].transform(LABELS), atol=1e-5)
    explanation = model.explain_score(visits, pretrained, at=LABELS[2:3])
    (expected,) = pretrained.decision_function(LABELS[2:3])
    assert explanation["contribution"].sum() == pytest.approx(expected, abs=1e-3)
    assert set(explanation["code"]) == {"parity1", "any", "(empty history)"}


def test_a_nested_pipeline_in_a_search_is_explained(pipeline, visits):
    model = pipeline[0].model_.frozen()
    features = make_pipeline(History2VecTransformer(visits, model=model), StandardScaler())
    classifier = make_pipeline(features, LogisticRegression())
    search = GridSearchCV(classifier, {"logisticregression__C": [0.1]}, cv=2).fit(LABELS, TARGET)
    (expected,) = search.decision_function(LABELS[:1])
    explanation = model.explain_score(visits, search, at=LABELS[:1])
    assert explanation["contribution"].sum() == pytest.approx(expected, abs=1e-3)


def test_a_pickle_without_visits_has_no_hash_of_a_patient_id(pipeline, visits):
    transformer = copy(pipeline[0])
    transformer.model_ = transformer.model_.frozen()
    subject_hash = transformer._subject_hashes[0].tobytes()
    assert subject_hash in pickle.dumps(transformer)
    pickled = pickle.dumps(transformer.set_params(visits=None))
    assert subject_hash not in pickled
    assert transformer._row_hashes[0].tobytes() not in pickled
    vectors = pickle.loads(pickled).set_params(visits=visits).transform(LABELS)
    assert np.allclose(vectors, pipeline[0].transform(LABELS))


def test_a_pipeline_is_not_explained_by_another_model(validation, visits):
    first, second = validation["estimator"]
    with pytest.raises(InputError, match="another model"):
        first[0].model_.explain_score(visits, second, at=LABELS[:1])


def test_the_evaluator_takes_both_models_and_their_frozen_forms(
    pipeline, validation, visits, monkeypatch
):
    monkeypatch.setattr(boosting, "TREE_COUNT", 2)
    training_ids = LABELS["subject_id"][validation["indices"]["train"][0]]
    is_training = visits.ids["patient"][::3].astype(int).isin(training_ids).to_numpy()
    options = {"visits": visits.select(is_training), "held_out": visits.select(~is_training)}
    model, med2vec = pipeline[0].model_, Med2Vec.from_visits(options["visits"], visit_size=16)
    against = {"frozen": model.frozen(), "Med2Vec": med2vec, "frozen Med2Vec": med2vec.frozen()}
    at = LABELS.assign(boolean_value=TARGET)
    result = evaluate("outcome", model, at=at, against=against, resamples=0, **options)
    for scores in result, *map(result.baselines.get, against):
        assert scores.metrics["auc"] == 1
        assert scores.details["held_out"].startswith("yes")


def test_labels_of_unknown_patients_are_rejected(visits):
    with pytest.raises(InputError, match="no subject_id in X is a patient id"):
        History2VecTransformer(visits).fit(LABELS.assign(subject_id=-1))
