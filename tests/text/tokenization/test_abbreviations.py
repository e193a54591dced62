"""Lowercase abbreviations, and the abbreviations that notes define."""

import pickle

import pytest

from gensim_clinical import Definition2Vec, TermTokenizer
from gensim_clinical.text.tokenization.abbreviations import find_defined_abbreviations

ABBREVIATIONS = dict.fromkeys(["HTN", "AFib", "UTI", "COLD", "AIDS", "AS", "MG", "MCG"], "Defined.")
TERMS = [
    "atrial fibrillation",
    "myasthenia gravis",
    "Kaposi sarcoma",
    "peak flow",
    "plantar fascia",
]
GLOSSARY = {term: f"A kind of {term}." for term in TERMS}
OPTIONS = {"vector_size": 8, "epochs": 1, "workers": 1}


def test_abbreviation_matches_in_any_case_unless_it_is_a_word():
    tokenizer = pickle.loads(pickle.dumps(TermTokenizer(ABBREVIATIONS)))
    assert tokenizer("htn Htn afib AFIB Afib utis") == ["HTN"] * 2 + ["AFib"] * 3 + ["UTI"]
    assert not any(map(tokenizer.concepts, tokenizer("cold Cold aids as mg mcg Uti")))
    assert TermTokenizer(ABBREVIATIONS, method="paper")("HTN htn") == ["htn", "htn"]


@pytest.mark.parametrize("note", ["HTN COLD", "AIDS"])
def test_lookup_accepts_lowercase_unless_it_is_a_word(note):
    wv = Definition2Vec.from_texts([note], ABBREVIATIONS, **OPTIONS).wv
    assert wv["htn"].tolist() == wv["HTN"].tolist()
    assert ("COLD" in wv, "cold" in wv, "aids" in wv) == (True, False, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Has a urinary tract infection (UTI).", [("UTI", "urinary tract infection")]),
        ("an electro-\ncardiogram (ECG; normal)", [("ECG", "electro- cardiogram")]),
        ("Type 2 diabetes (T2D)", [("T2D", "Type 2 diabetes")]),
        ("PE (pulmonary embolism)", [("PE", "pulmonary embolism")]),
        ("Rash (left), pain (XYZ), aching. Foot (AF), (MI)", []),
    ],
)
def test_definitions_are_extracted(text, expected):
    assert list(find_defined_abbreviations(text)) == expected


def test_defined_abbreviation_shares_the_concept_of_its_term():
    notes = [f"AF and PF on 5 mg, day {day}" for day in range(6)]
    notes += ["Atrial fibrillation (AF), myasthenia gravis (MG), Kaposi sarcoma (KASA)"]
    notes += ["Peak flow (PF) and plantar fascia (PF)"]
    model = Definition2Vec.from_texts(notes, GLOSSARY, **OPTIONS)
    assert model.explain("AF").definition > 0.5
    assert model.wv.most_similar("AF")[0][0] == "atrial_fibrillation"
    model.definitions |= {"gout": "Arthritis."}
    saved = pickle.dumps(model.tokenizer)
    # "mg" is mostly a unit, KASA is in one note, and PF has two meanings.
    assert pickle.loads(saved).abbreviations == {"af": "atrial_fibrillation"}
    assert b"kasa" not in pickle.dumps(model).lower()
    paper_model = Definition2Vec.from_texts(notes, GLOSSARY, method="paper", **OPTIONS)
    assert not paper_model.tokenizer.abbreviations
