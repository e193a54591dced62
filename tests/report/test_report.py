import json
import re
import subprocess
import sys

import numpy as np
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import (
    Concept,
    Definition2Vec,
    Glossary,
    InputError,
    Report,
    Result,
    load_vectors,
)

FREQUENT_CODES = [
    ("ICD9CM/428.0", "Heart failure", "Heart", 40, [3, 1, 0]),
    ("ICD9CM/425.4", "Cardiomyopathy", "Heart", 11, [2, 1, 0]),
    ("ICD9PROC/96.04", "Intubation", "", 25, [0, 4, 0]),
]


def parse_page_data(report):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report.html)[1])


def create_keyed_vectors(vectors, counts=None):
    wv = KeyedVectors(np.shape(vectors)[1])
    wv.add_vectors([f"k{n}" for n in range(len(vectors))], np.array(vectors, np.float32))
    if counts:
        wv.expandos["count"] = np.array(counts)
    return wv


def test_rare_code_affects_only_the_excluded_count(create_code_model):
    first = Report(
        create_code_model(("ICD9CM/042", "HIV disease", "HIV", 10, [9, 3, 0]), *FREQUENT_CODES)
    )
    second = Report(
        create_code_model(*FREQUENT_CODES, ("ICD10CM/A20", "Plague", "Heart", 1, [0, 1, 5]))
    )
    assert first.html == second.html
    assert (first.shown, first.left_out) == (3, {"seen in fewer than 11 patients": 1})
    assert parse_page_data(first)["keys"] == [row[0] for row in FREQUENT_CODES]


def test_a_key_added_after_training_counts_as_rare(create_code_model):
    model = create_code_model(*FREQUENT_CODES)
    model.wv.add_vectors(["ICD9CM/042"], [[1, 1, 1]])
    assert Report(model).left_out == {"seen in fewer than 11 patients": 1}


def test_min_patients_sets_the_threshold(create_code_model):
    assert Report(create_code_model(*FREQUENT_CODES), min_patients=26).shown == 1
    assert (
        "Plague" in Report(create_code_model(("A20", "Plague", "", 1, [1, 0])), min_patients=0).html
    )


def test_page_data_holds_coordinates_groups_and_losses(create_code_model):
    data = parse_page_data(Report(create_code_model(*FREQUENT_CODES)))
    assert data["coordinates"] == [
        {"rows": [0, 1], "values": [3, 2], "positiveCount": 2},
        {"rows": [2, 0, 1], "values": [4, 1, 1], "positiveCount": 3},
        {"rows": [], "values": [], "positiveCount": 0},
    ]
    assert (data["groups"]["names"], data["groups"]["indices"]) == (["Heart"], [0, 0, -1])
    assert data["codes"] == ["428.0", "425.4", "ICD9PROC/96.04"]
    assert data["losses"]["val_loss"] == [None, 2.5, 2.25]


def test_a_grouper_replaces_the_models_groups(create_code_model):
    groups = parse_page_data(Report(create_code_model(*FREQUENT_CODES), grouper="icd-category"))[
        "groups"
    ]
    assert {"ICD9CM/428", "ICD9CM/425"} <= set(groups["names"])
    assert len(set(groups["colours"])) == len(groups["names"])


def test_a_text_model_shows_frequent_terms_with_their_definitions_and_types():
    glossary = Glossary(
        [
            Concept("C1", "heart attack", "Death of heart muscle.", semantic_types="Disease"),
            Concept("C2", "kuru", "A prion disease."),
        ]
    )
    notes = [f"Old heart attack in room{n}." for n in range(12)]
    notes += [f"Zebedee has kuru, kuru and kuru in room{n}." for n in range(6)]
    model = Definition2Vec.from_texts(notes, glossary, epochs=2, compute_loss=True)
    assert {"zebedee", "kuru"} <= set(model.wv.index_to_key)
    report = Report(model)
    data = parse_page_data(report)
    assert not re.search("zebedee|kuru|prion", report.html, re.IGNORECASE)
    row = data["names"].index("heart attack")
    assert data["definitions"][row] == "Death of heart muscle."
    assert data["groups"]["names"][data["groups"]["indices"][row]] == "Disease"
    assert (data["losses"], data["coordinates"]) == ({"loss": model.epoch_losses}, [])


def test_vectors_without_patient_counts_warn(tmp_path):
    wv = create_keyed_vectors([[1, 0], [1, 1], [0, 1]], counts=[10, 12, 90])
    with pytest.warns(UserWarning, match="occurrences, not patients"):
        report = Report(wv)
    assert report.left_out == {"seen fewer than 11 times": 1}
    assert parse_page_data(report)["keys"] == ["k2", "k1"]
    assert parse_page_data(report)["groups"]["clustered"]
    wv.save_word2vec_format(tmp_path / "v.txt")
    with pytest.warns(UserWarning, match="no counts"):
        report = Report(load_vectors(tmp_path / "v.txt"))
    assert report.shown == 3
    assert "could not be left out" in parse_page_data(report)["privacyWarning"]


def test_invalid_vectors_and_keys_beyond_max_keys_are_counted():
    wv = create_keyed_vectors([[0, 0], [np.nan, 1], [1, 0], [1e30, 1e30], [0, 1]])
    report = Report(wv, min_patients=0, max_keys=2)
    assert parse_page_data(report)["keys"] == ["k2", "k3"]
    assert parse_page_data(report)["cosines"] == [[707], [707]]
    assert sorted(report.left_out.values()) == [1, 2]


@pytest.mark.parametrize("vectors", [np.zeros((0, 2)), [[1]], [[1], [2]], np.ones((40, 3))])
def test_degenerate_vectors_get_distinct_points(vectors):
    points = parse_page_data(Report(create_keyed_vectors(vectors), min_patients=0))["points"]
    assert len({tuple(point) for point in points}) == len(vectors)


def test_only_scores_and_scalar_details_of_a_result_enter_the_page(create_code_model):
    details = {"cases": 7, "ids": ["P-1001"]}
    baseline = Result({"auc": 0.5}, details={"note": "P-1003"})
    items = {"patient": ["P-1002"]}
    result = Result({"auc": 0.9}, details=details, items=items, baselines={"chance": baseline})
    report = Report(create_code_model(*FREQUENT_CODES), {"Readmission": result})
    assert "P-100" not in report.html
    [scores] = parse_page_data(report)["scores"]
    assert (scores["heading"], scores["details"]) == ("Readmission", [["cases", 7]])
    assert [model["metrics"]["auc"] for model in scores["models"]] == [0.9, 0.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": [1]}, "must be KeyedVectors"),
        ({"model": "missing.model"}, "no such file"),
        ({"results": [{"auc": 1}]}, "must be Result objects"),
        ({"min_patients": -1}, "min_patients must"),
        ({"max_keys": 0}, "max_keys must"),
        ({"grouper": "atc"}, "has no group for any"),
    ],
)
def test_invalid_input_is_rejected(create_code_model, options, message):
    with pytest.raises(InputError, match=message):
        Report(**{"model": create_code_model(*FREQUENT_CODES)} | options)


@pytest.mark.keras
def test_a_saved_med2vec_gives_the_same_page_without_keras(tmp_path):
    from gensim_clinical import Med2Vec, Visits

    # One patient has the third code at many visits.
    patients = [[["428.0", "401.9"], ["428.0"]]] * 11 + [[["042", "428.0"]] * 30]
    visits = Visits.from_sequences(patients, system="ICD9CM")
    model = Med2Vec.from_visits(visits, definitions=None, code_size=4, visit_size=4)
    history = model.fit(visits, epochs=2, verbose=0).history
    model.save(tmp_path / "m.keras")
    report = Report(model)
    assert parse_page_data(report)["keys"] == ["ICD9CM/428.0", "ICD9CM/401.9"]
    assert parse_page_data(report)["losses"] == history
    script = "import sys, gensim_clinical as g; g.Report('m.keras').save('r.html'); "
    script += "assert 'keras' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "r.html").read_text("utf-8") == report.html
