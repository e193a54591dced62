import pandas as pd
import pytest

from gensim_clinical import InputError
from gensim_clinical.evaluation.documents.dataset import read_documents


def make_frame(**columns):
    return pd.DataFrame({"text": [f"Note {i}." for i in range(100)], "labels": "a; b", **columns})


def get_splits(documents):
    return documents.train, documents.validation, documents.test


@pytest.mark.parametrize("seed", range(3))
def test_splits_have_disjoint_patients(seed):
    documents = read_documents(make_frame(SUBJECT_ID=[i % 20 for i in range(100)]), seed=seed)
    patients = [
        {int(document.text[5:-1]) % 20 for document in split} for split in get_splits(documents)
    ]
    assert list(map(len, patients)) == [16, 2, 2]
    assert len(set().union(*patients)) == 20
    assert documents.split_by == "SUBJECT_ID"


def test_predefined_split_is_preserved_and_validation_comes_from_training():
    documents = read_documents(make_frame(split=["Training"] * 70 + ["test"] * 30))
    assert list(map(len, get_splits(documents))) == [63, 7, 30]
    assert {document.text for document in documents.test} == {f"Note {i}." for i in range(70, 100)}


def test_duplicate_notes_are_merged_or_excluded():
    rows = make_frame(split=["train"] * 70 + ["test"] * 30)
    duplicates = [("Note 99.", "c", "test"), ("Note 0.", "a", "test"), ("Other.", None, "test")]
    documents = read_documents(pd.concat([rows, pd.DataFrame(duplicates, columns=rows.columns)]))
    labels = {
        document.text: document.labels for split in get_splits(documents) for document in split
    }
    assert (len(labels), labels["Note 99."]) == (99, {"a", "b", "c"})
    assert documents.excluded_counts == {
        "no label": 1,
        "in several parts or of several patients": 1,
    }
    assert "Note" not in repr(documents) + repr(documents.train)


def test_mimic_note_and_label_tables_are_joined():
    rows = [(stay, "Discharge summary", f"Stay {stay}.") for stay in range(5)]
    rows += [(0, "Discharge summary", "Addendum."), (0, "Echo", "No leak.")]
    notes = pd.DataFrame(rows, columns=["HADM_ID", "CATEGORY", "TEXT"])
    rows = [(stay, stay, code) for stay in range(4) for code in ("0389", f"428{stay}")]
    codes = pd.DataFrame(rows, columns=["SUBJECT_ID", "HADM_ID", "ICD9_CODE"])
    documents = read_documents(
        notes, labels=codes, key="hadm_id", label="icd9_code", category="discharge summary"
    )
    labels = {
        document.text: document.labels for split in get_splits(documents) for document in split
    }
    assert labels["Stay 0.\n\nAddendum."] == {"0389", "4280"}
    assert documents.excluded_counts == {"another CATEGORY": 1, "no label": 1}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"patient": "Smith", "split": ["train", "test"] * 50}, {}, "1 patients to more than one"),
        ({"split": "Smith"}, {}, "expected train, validation or test"),
        ({"labels": None}, {}, "no labelled document.*no label: 100"),
        ({"patient": None}, {}, "no patient or part: 100"),
        ({}, {"labels": make_frame()}, "key="),
    ],
)
def test_invalid_input_is_rejected_without_quoting_values(columns, options, message):
    with pytest.raises(InputError, match=message) as error:
        read_documents(make_frame(**columns), **options)
    assert "Smith" not in str(error.value)


@pytest.mark.parametrize("is_joined", [False, True])
def test_evident_patient_column_of_the_notes_defines_the_split(is_joined):
    frame = make_frame(MRN=[i % 20 for i in range(100)], stay=range(100))
    options = {"labels": frame[["stay", "labels"]], "key": "stay"} if is_joined else {}
    documents = read_documents(frame, **options)
    assert [len(split) for split in get_splits(documents)] == [80, 10, 10]
    assert len({int(document.text[5:-1]) % 20 for document in documents.test}) == 2
    assert documents.split_by == "MRN"
