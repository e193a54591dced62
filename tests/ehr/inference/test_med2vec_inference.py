"""The outputs of a trained Med2Vec: descriptions, histories, predictions and interpretation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from gensim_clinical import InputError, Med2Vec, Visits

pytestmark = pytest.mark.keras

FAMILIES = {
    "heart": ["428.0", "428.22", "427.31", "414.01"],
    "lung": ["493.90", "493.92", "491.21", "486"],
    "birth": ["650", "V27.0", "664.01", "645.11"],
}
FAMILY_BY_CODE = {f"ICD9CM/{code}": name for name, codes in FAMILIES.items() for code in codes}


def create_visits(patients):
    ages = pd.DataFrame({"age": [50.0 + n for patient in patients for n in range(len(patient))]})
    return Visits.from_sequences(patients, system="ICD9CM", demographics=ages)


@pytest.fixture(scope="module")
def visits():
    random, families = np.random.default_rng(0), list(FAMILIES.values())
    return create_visits(
        [[random.choice(families[p % 3], 2) for _ in range(1 + p % 4)] for p in range(300)]
    )


@pytest.fixture(scope="module")
def model(visits):
    model = Med2Vec.from_visits(visits, code_size=12, visit_size=10)
    model.fit(visits, verbose=0)
    return model


def test_code_vectors_are_sparse_and_keep_families_together(model):
    wv = model.wv
    assert wv.vectors.min() == 0
    assert (wv.vectors == 0).mean() >= 0.5
    assert all(
        FAMILY_BY_CODE[wv.most_similar(code)[0][0]] == FAMILY_BY_CODE[code]
        for code in FAMILY_BY_CODE
    )


def test_groups_and_descriptions_are_selected_by_default(model, visits):
    wv, patients = model.wv, visits.to_sequences()
    assert "heart failure" in wv.describe("4280")
    assert wv.groups["ICD9CM/493.90"] == ["CCS 128: Asthma"]
    patient_count = sum(any("ICD9CM/486" in visit for visit in patient) for patient in patients)
    assert wv.get_vecattr("486", "patients") == patient_count < wv.get_vecattr("486", "count")


def test_an_unseen_code_gets_its_vector_from_its_description(model):
    assert not model.wv.has_index_for("493.22")
    assert FAMILY_BY_CODE[model.wv.most_similar("493.22")[0][0]] == "lung"
    unseen = create_visits([[["493.22"]], [[]]])
    assert model.coverage(unseen)["described"] == 1
    vectors = model.encode(unseen)
    assert not np.allclose(*vectors)
    np.testing.assert_allclose(
        model.predict(model.vectorize(unseen), verbose=0), vectors, atol=1e-5
    )


def test_a_history_excludes_later_visits_and_other_patients(model):
    history = [["428.0"], ["486", "650"], [], ["427.31", "428.0"]]
    actual = model.encode_patients(create_visits([[["650"]], history]), each_visit=True)
    prefixes = model.encode_patients(create_visits([history[:n] for n in range(5)]))
    np.testing.assert_allclose(actual[1:], prefixes[1:], atol=1e-6)
    assert not prefixes[0].any()


def test_a_history_depends_on_early_visits_and_their_order(model):
    heart, lung = ["428.0"], ["486"]
    vectors = model.encode_patients(create_visits([[heart, lung], [lung, heart], [lung, lung]]))
    assert len(np.unique(vectors.round(4), axis=0)) == 3


def test_histories_do_not_depend_on_how_many_are_encoded_at_once(model, visits):
    repeated_visits = visits.select(np.tile(np.arange(300), 30))
    np.testing.assert_allclose(
        model.encode_patients(repeated_visits)[-300:], model.encode_patients(visits), atol=1e-5
    )
    last = model.predict_next(repeated_visits, topn=1, each_visit=True).tail(len(visits))
    assert last["visit"].tolist() == list(range(len(repeated_visits)))[-len(visits) :]
    assert (
        last["target"].tolist()
        == model.predict_next(visits, topn=1, each_visit=True)["target"].tolist()
    )


def test_predict_next_names_groups_of_the_patients_own_family(model):
    patients = create_visits([[["493.90"], ["486"]], [], [["428.0"]]])
    frame = model.predict_next(patients, topn=2)
    assert frame[["patient", "rank"]].to_numpy().tolist() == [[0, 1], [0, 2], [2, 1], [2, 2]]
    family_by_group = {group: FAMILY_BY_CODE[code] for code, (group,) in model.wv.groups.items()}
    assert frame["target"].map(family_by_group).tolist() == ["lung", "lung", "heart", "heart"]
    shares_by_visit = model.predict_next(patients, topn=99, each_visit=True).groupby("visit")[
        "share"
    ]
    np.testing.assert_allclose(shares_by_visit.sum(), [1, 1, 1], rtol=1e-5)
    assert all(shares.is_monotonic_decreasing for _, shares in shares_by_visit)


def test_no_visits_give_no_rows(model, visits):
    empty_visits = visits.select(np.arange(0))
    assert len(model.encode(empty_visits)) == len(model.encode_patients(empty_visits)) == 0
    assert model.predict_next(empty_visits).empty


def test_top_codes_and_coordinates_are_the_largest_weights(model):
    wv, kernel = model.wv, model.encoder.kernel.numpy()
    coordinate = int(wv["428.0"].argmax())
    top = model.top_codes(coordinate, topn=2)
    assert top["value"].tolist() == sorted(wv.vectors[:, coordinate])[:-3:-1]
    assert top["description"].tolist() == [wv.describe(code) for code in top["code"]]
    strongest = model.top_coordinates(topn=1)
    assert strongest["coordinate"].tolist() == kernel[:12].argmax(axis=0).tolist()
    with pytest.raises(InputError, match="from 0 to 11"):
        model.top_codes(12)


@pytest.fixture(scope="module")
def classifier(model, visits):
    labels = [FAMILY_BY_CODE[visits[n][0]] == "lung" for n in range(len(visits))]
    return LogisticRegression().fit(model.encode(visits), labels)


def test_influence_is_equation_5(model, classifier):
    direction = np.maximum(model.encoder.kernel.numpy()[:12] @ classifier.coef_[0], 0)
    peaks = np.log1p((model.wv.vectors + model.encoder.code_bias.numpy()).max(axis=0).clip(0))
    frame = model.influence(classifier)
    expected = (direction / np.linalg.norm(direction) * peaks)[frame["coordinate"]]
    np.testing.assert_allclose(frame["influence"], expected, atol=1e-6)
    assert FAMILY_BY_CODE[frame["codes"][0].split(" | ")[0]] == "lung"
    with pytest.raises(InputError, match="linear model"):
        model.influence([1, 2])


def test_contributions_sum_to_one_or_to_the_score(model, classifier):
    visit = create_visits([[["428.0", "493.90"]]])
    assert model.contributions(visit, 0)["contribution"].sum() == pytest.approx(1, abs=1e-5)
    frame = model.contributions(visit, 0, classifier=classifier).set_index("code")["contribution"]
    score = classifier.decision_function(model.encode(visit)) - classifier.intercept_
    assert frame.sum() == pytest.approx(score[0], abs=1e-4)
    assert frame["ICD9CM/493.90"] > 0 > frame["ICD9CM/428.0"]


def test_contributions_identify_the_patient_and_visit(model, visits):
    # The first patients have 1, 2 and 3 visits.
    by_visit = model.contributions(visits, 2)
    assert set(zip(by_visit["patient"], by_visit["visit"], strict=True)) == {(1, 2)}
    pd.testing.assert_frame_equal(model.contributions(visits, patient=1), by_visit)
    assert set(model.contributions(visits, 0, patient=2)["visit"]) == {3}
    for arguments in {}, {"patient": 300}, {"visit": 2, "patient": 1}:
        with pytest.raises(InputError, match="must be an index"):
            model.contributions(visits, **arguments)


def test_keyed_vectors_methods_accept_any_notation_and_described_codes(model):
    wv, described_code = model.frozen().wv, "428.32"
    assert wv.most_similar_cosmul(["4280"], topn=3) == wv.most_similar_cosmul(
        "ICD9CM/428.0", topn=3
    )
    keys = sorted(wv.index_to_key, key=lambda key: wv.distance(described_code, key))
    assert wv.rank(described_code, keys[1]) == 2
    assert wv.closer_than(described_code, keys[1]) == keys[:1]
    assert "ICD9CM/650" not in wv.closer_than("4280", described_code)
    assert wv.distances("650", [described_code]) == pytest.approx(
        [wv.distance("650", "42832")], abs=1e-6
    )

    wv[["4280", "42832"]] = np.ones((2, wv.vector_size), np.float32)
    assert wv.index_to_key[len(FAMILY_BY_CODE) :] == ["ICD9CM/428.32"]
    assert wv["ICD9CM/428.0"].all()
    assert wv[described_code].all()
