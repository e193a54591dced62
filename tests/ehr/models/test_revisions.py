"""Models that are trained on one ICD revision, or on both."""

import pickle

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import CodeVectors, FrozenMed2Vec, History2Vec, Med2Vec, Visits, read_visits
from gensim_clinical.cli import main

pytestmark = pytest.mark.keras

SIZES = {"code_size": 8, "visit_size": 6}
ICD9_VISITS = [["428.0", "401.9"], ["785.52", "995.92"], ["250.00", "401.9"]]
ICD10_VISITS = [["I50.9", "I10"], ["R65.21"], ["E11.9", "I10"]]
ICD9 = Visits.from_sequences([ICD9_VISITS], system="ICD9CM")
ICD10 = Visits.from_sequences([ICD10_VISITS], system="ICD10CM")


def create_records(visits):
    rows = [(1, f"2020-0{n}-01", code) for n, codes in enumerate(visits, 1) for code in codes]
    return pd.DataFrame(rows, columns=["id", "day", "dx"])


@pytest.fixture(scope="module")
def model():
    return Med2Vec.from_visits(ICD9, **SIZES)


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("revisions") / "model.keras"
    model.save(path)
    return path


def test_every_form_of_a_model_encodes_the_other_revision(model, path):
    expected = model.encode(ICD9)
    assert len(np.unique(expected, axis=0)) == 3
    pickled = pickle.loads(pickle.dumps(model.frozen()))
    for form in model, pickled, FrozenMed2Vec.load(path), Med2Vec.load(path):
        np.testing.assert_allclose(form.encode(ICD10), expected, atol=1e-6)
    assert list(map(set, model.vectorize(ICD10)["codes"])) == list(
        map(set, model.vectorize(ICD9)["codes"])
    )


def test_the_other_revision_has_the_same_losses(model):
    assert model.evaluate(ICD10, verbose=0) == pytest.approx(model.evaluate(ICD9, verbose=0))


def test_the_command_line_encodes_the_other_revision(model, path, tmp_path):
    create_records(ICD10_VISITS).to_csv(tmp_path / "claims.csv", index=False)
    flags = (
        f"--patient id --time day --codes dx --system ICD10CM --per visit --out {tmp_path}/v.npy"
    )
    assert main(["encode", str(path), str(tmp_path / "claims.csv"), *flags.split()]) == 0
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), model.encode(ICD9), atol=1e-6)


def test_code_vectors_answer_queries_of_the_other_revision(model, path):
    for wv in CodeVectors.load(path), pickle.loads(pickle.dumps(model.wv)):
        assert wv.most_similar("I50.9")[0] == ("ICD9CM/428.0", pytest.approx(1))
        np.testing.assert_allclose(wv["ICD10CM/R65.21"], wv["785.52"] + wv["995.92"])
        np.testing.assert_allclose(wv["ICD10CM/I50.22"], wv["428.22"])  # unseen in both revisions
        assert "ICD10CM/U07.1" not in wv


def test_contributions_name_the_recorded_code_and_its_equivalents(model):
    frame = model.contributions(ICD10, 1).query("code == 'ICD10CM/R65.21'")
    assert sorted(frame["description"]) == ["Septic shock", "Severe sepsis"]
    assert frame["contribution"].sum() == pytest.approx(1)


def test_an_icd10_model_without_descriptions_encodes_icd9():
    model = Med2Vec.from_visits(ICD10, definitions=None, **SIZES)
    with pytest.warns(UserWarning, match="left out 1 of 6"):  # 995.92 alone is not septic shock
        np.testing.assert_allclose(model.encode(ICD9), model.encode(ICD10), atol=1e-6)


def test_the_paper_method_keeps_the_revisions_apart():
    assert Med2Vec.from_visits(ICD9, method="paper", **SIZES).coverage(ICD10)["unknown"] == 5


def test_training_on_both_revisions_keeps_equivalent_codes_together():
    visits = Visits.from_sequences(ICD9.to_sequences() * 20 + ICD10.to_sequences() * 20)
    model = Med2Vec.from_visits(visits, **SIZES)
    model.fit(visits, epochs=5, verbose=0)
    for icd9_code, icd10_code in ("428.0", "I50.9"), ("401.9", "I10"), ("250.00", "E11.9"):
        assert model.wv.most_similar(icd9_code)[0][0] == f"ICD10CM/{icd10_code}"
    assert model.wv.describe("I10") == "Essential (primary) hypertension"


def test_history2vec_scores_histories_and_targets_of_the_other_revision():
    options = {"patient": "id", "time": "day", "codes": "dx", "observation_end": "2021-01-01"}
    icd9 = read_visits(create_records(ICD9_VISITS), system="ICD9CM", **options)
    icd10 = read_visits(create_records(ICD10_VISITS), system="ICD10CM", **options)
    model = History2Vec.from_visits(icd9, code_size=4, vector_size=4)
    np.testing.assert_allclose(model.encode_patients(icd10), model.encode_patients(icd9), atol=1e-5)
    expected = model.predict_risk(icd9, ["250"], days=30)
    np.testing.assert_allclose(model.predict_risk(icd10, ["E11"], days=30), expected, atol=1e-6)
