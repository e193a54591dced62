"""Lookups correct misspellings, and never substitute or omit a word that has its own meaning."""

import numpy as np
import pytest

from gensim_clinical import Concept, Definition2Vec, Glossary, load_glossary
from gensim_clinical.glossary.normalization import split_words
from gensim_clinical.text.vectors.spelling import SpellingIndex

TERMS = [
    "hypernatremia", "microcytosis", "abduction", "febrile", "dysphagia", "colostomy", "ileum",
    "presbyopia", "losartan", "pneumonia", "vomiting", "lactose", "factor viii", "type 1 diabetes",
    "hemophilia b", "renal cyst", "sternum", "sterna",
]  # fmt: skip
GLOSSARY = Glossary(
    [
        *(Concept(f"C{n}", term, f"Finding number{n}.") for n, term in enumerate(TERMS)),
        Concept("N1", "influenza a"),
        Concept("N2", "zoonotic influenza"),
        Concept("N3", ["exanthem", "mild rash"]),
    ]
)
NOTES = [f"Okonkwo has a mild influenza, no rash of the nose, day {day}." for day in range(9)]


@pytest.fixture(scope="module")
def model():
    return Definition2Vec.from_texts(NOTES, GLOSSARY, vector_size=16, workers=1, epochs=2)


@pytest.mark.parametrize(
    ("query", "expected"),
    [("pnuemonia", "pneumonia"), ("neumonia", "pneumonia"), ("vomitting", "vomiting"),
     ("lozartan", "losartan"), ("reanl cyst", "renal cyst"), ("influenzas", "influenza"),
     ("hypernatraemia", "hypernatremia")],
)  # fmt: skip
def test_misspelling_or_plural_has_the_vector_of_the_term(model, query, expected):
    np.testing.assert_allclose(model.wv[query], model.wv[expected], atol=1e-6)


@pytest.mark.parametrize(
    "query",
    ["hyponatremia", "hypornatremia", "macrocytosis", "adduction", "afebrile", "dysphasia",
     "colotomy", "ilium", "presbyoxia", "valsartan", "lactase", "factor xiii", "factor vii",
     "type 9 diabetes", "hemophilia c", "sternu m", "sternam", "pneumonia2", "BRCA1 rash",
     "denies rash", "zoonotic influenza"],
)  # fmt: skip
def test_other_meaning_or_unknown_word_raises_key_error(model, query):
    assert query not in model.wv
    with pytest.raises(KeyError, match="in no note or definition"):
        model.wv.get_vector(query)


@pytest.mark.parametrize(
    ("phrase", "remainder"),
    [("no rash", "rash"), ("rash a", "rash"), ("influenza A", "influenza"), ("day 1", "day")],
)
def test_phrase_differs_from_its_remainder(model, phrase, remainder):
    assert len(model.wv.parts(phrase)) == 2
    assert not np.allclose(model.wv[phrase], model.wv[remainder])


def test_phrase_omits_function_words_but_no_abbreviation(model):
    assert model.wv.parts("a rash of the day") == model.wv.parts("rash day")
    assert "mild AS" not in model.wv


def test_concept_without_definition_has_the_vector_of_its_synonym(model):
    np.testing.assert_allclose(
        model.wv["exanthem"], model.wv[["mild", "rash"]].mean(axis=0), atol=1e-6
    )


def test_key_error_suggests_glossary_terms_but_no_word_of_the_notes(model):
    with pytest.raises(KeyError, match=r"'hyponatremia' is unknown.*: hypernatremia"):
        model.wv.get_vector("mild hyponatremia")
    assert "okonkwo" in model.wv
    with pytest.raises(KeyError) as error:
        model.wv.get_vector("okonkwuu")
    assert "okonkwo" not in str(error.value)


def test_large_vocabulary_separates_typing_errors_from_plausible_words():
    words = {word for concept in load_glossary("hpo") for word in split_words(str(concept))}
    plausible_words = {"hyperoxia", "tomography"}
    known_words = words - plausible_words | {"hyperopia", "topography"}
    index = SpellingIndex(known_words, (), ())
    assert index.correct_word("pneumqnia") == "pneumonia"
    assert index.correct_word("hypertensxion") == "hypertension"
    assert [index.correct_word(word) for word in ("hyperoxia", "tomography")] == [None, None]
