import pickle

import pytest

from gensim_clinical import Concept, Glossary, InputError, TermTokenizer


def test_row_number_of_unrelated_concepts_is_rejected():
    gout, acne = (Glossary([Concept("1", term, f"{term}.")]) for term in ("gout", "acne"))
    with pytest.raises(InputError, match="'1' is 'gout' in one glossary and 'acne' in the other"):
        gout | acne
    assert list(gout | Glossary([Concept("1", "Gout")])) == [
        Concept("1", ["gout", "Gout"], "gout.")
    ]


def test_terminology_id_with_different_terms_is_one_concept():
    first, second = (Glossary([Concept("90560007", term)]) for term in ("gout", "podagra"))
    assert list(first | second) == [Concept("90560007", ["gout", "podagra"])]


@pytest.mark.parametrize(
    ("term", "codes", "is_linked"),
    [
        ("HEART-ATTACK", [], True),
        ("infarct", ["MESH/D009203"], True),
        ("infarct", ["ICD9CM/410.9"], False),
        ("coronary", [], False),
    ],
)
def test_equal_concepts_share_definitions_and_keep_their_ids(term, codes, is_linked):
    first_codes = ["MESH/D009203", "ICD9CM/410.9"]
    first = Concept("A", ["Heart attack", "coronary"], "Necrosis.", codes=first_codes)
    second = Concept("B", [term, "other name"], "Ischemia.", codes=codes)
    union = Glossary([first]) | Glossary([second])
    assert [(concept.id, concept.terms) for concept in union] == [
        ("A", first.terms),
        ("B", second.terms),
    ]
    expected = ["Necrosis. Ischemia.", "Ischemia. Necrosis."]
    assert [union.define("A"), union.define("B")] == (
        expected if is_linked else ["Necrosis.", "Ischemia."]
    )


def test_abbreviations_and_ambiguous_names_are_not_linked():
    first = [Concept("A", "MS", "a"), Concept("B", "cold", "b"), Concept("C", "cold", "c")]
    second = [Concept("D", "MS", "d"), Concept("E", "cold", "e")]
    assert list(Glossary(first) | Glossary(second)) == first + second


def test_uppercase_glossary_matches_the_same_text_in_a_union(tmp_path):
    uppercase = Glossary.of(dict.fromkeys(["ACNE", "MUMPS", "BACK PAIN", "ALL", "CD4-"], "Text."))
    other = Glossary.of({"asthma": "Wheezing."})
    (uppercase | other).save(tmp_path / "union.glossary")
    text = "Acne, mumps, MUMPS, back pain, all and ALL; CD4-."
    expected = TermTokenizer(uppercase)(text)
    for union in (
        other | uppercase,
        pickle.loads(pickle.dumps(uppercase | other)),
        Glossary.load(tmp_path / "union.glossary"),
    ):
        tokenizer = TermTokenizer(union)
        assert tokenizer(text) == expected
        assert [token for token in expected if not tokenizer.concepts(token)] == ["all", "and"]
