import pickle
from pathlib import Path
from unittest.mock import patch

import pytest

from gensim_clinical import Concept, Glossary, InputError, TermTokenizer
from gensim_clinical.text.tokenization import token_table

TERMS = (
    "heart|heart attack|heart attack risk score|attack rate|type 1 diabetes|type 2 diabetes|B12|"
    "Ménière's disease|starling|ALL|NSAID|No|Na|A|E. coli|vitamin D|vitamin D deficiency|artery|"
    "embolus|metastasis|virus|kidney stones|shingle|shingles|TYLENOL|Anemia, hemolytic|CT"
)
GLOSSARY = Glossary(Concept(f"C{n}", term, "Defined.") for n, term in enumerate(TERMS.split("|")))
tokenize = TermTokenizer(GLOSSARY)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Old heart attack.", "old heart_attack"),
        ("heart attack risk score", "heart_attack_risk_score"),
        ("heart attack risk", "heart_attack risk"),
        ("heart attack rate", "heart_attack rate"),
        ("heart heart attack heart attack", "heart heart_attack heart_attack"),
        ("HEART-\r\nATTACKS", "heart_attack"),
        ("type 1 diabetes, Type 2 Diabetes", "type_1_diabetes type_2_diabetes"),
        ("low b12", "low b12"),
        ("Ménière's disease; Meniere\u2019s disease; menieres disease", "meniere_disease " * 3),
        ("arteries emboli metastases viruses", "artery embolus metastasis virus"),
        ("a kidney stone", "a kidney_stones"),
        ("shingles", "shingles"),
        ("tylenol, NSAIDs, weeks", "tylenol NSAID weeks"),
        ("E. coli and E coli", "e_coli and e_coli"),
        ("anemia, hemolytic", "anemia_hemolytic"),
        ("Seen [**2151-7-16**] by Dr. [**Last Name (STitle) 123**] at ___.", "seen by dr at"),
        ("[**Name** heart attack [**Name**]", "name heart_attack"),
        ("IL-\n10, T- \r\ncells", "il 10 t cells"),
        ("HIV-\r\n2. HCV-\nPlan", "hiv negative 2 hcv negative plan"),
        ("", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()
    types, token_ids, *_ = tokenize._tokenize_batch([text])
    assert [types[token_id] for token_id in token_ids] == tokens.split()


@pytest.mark.parametrize(
    "separator", [". ", ".", "\n\n", "\r\n \r\n", "? ", ", ", ": ", "\n- ", " [**Name**] ", " ___ "]
)
def test_term_does_not_span_a_separator(separator):
    assert tokenize(f"heart{separator}attack") == ["heart", "attack"]


def test_sentence_break_ends_a_longer_term():
    assert tokenize("vitamin D. Deficiency") == ["vitamin_d", "deficiency"]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("dostarlimab for all", []),
        ("All well. No pain. A cough.", []),
        ("ALL SYSTEMS NEGATIVE", []),
        ("Relapsed ALL, low Na", ["ALL", "Na"]),
        ("HEAD CT TODAY, ct", ["CT"]),
    ],
)
def test_only_complete_words_and_cased_abbreviations_match(text, terms):
    assert [token for token in tokenize(text) if tokenize.concepts(token)] == terms


def test_uppercase_glossary_matches_lowercase_text():
    tokenizer = TermTokenizer({"GOUT": "Urate.", "HEART ATTACK": "Infarct.", "ALL": "Leukaemia."})
    assert [bool(tokenizer.concepts(token)) for token in tokenizer("all gout")] == [False, True]


def test_plural_phrase_shares_the_token_of_its_singular():
    tokenizer = TermTokenizer({"renal cysts": "Many.", "renal cyst": "One."})
    assert tokenizer("renal cysts") == ["renal_cyst"]
    assert {concept.id for concept in tokenizer.concepts("renal_cyst")} == {
        "renal cyst",
        "renal cysts",
    }


def test_paper_method_drops_digits_case_and_non_terms():
    paper = TermTokenizer(GLOSSARY, method="paper")
    tokens = paper("Took 2 Tylenol500 and an NSAID for all 3 heart attacks; type 2 diabetes.")
    assert tokens == ["tylenol", "nsaid", "heart_attack"]
    assert all(map(paper.concepts, tokens))


def test_emit_concepts_yields_ids():
    tokenizer = TermTokenizer(GLOSSARY, emit="concepts")
    assert tokenizer("Old heart attacks; heart") == ["old", "C1", "C0"]
    assert tokenizer.concepts("C1")[0].terms == ("heart attack",)
    assert not tokenizer.concepts("heart")


def test_pickle_contains_no_word_of_the_notes():
    tokens = tokenize("Mrs Zabriskie had a heart attack")
    saved = pickle.dumps(tokenize)
    assert b"zabriskie" not in saved.lower()
    assert b"gensim_clinical.text" not in saved
    assert pickle.loads(saved)("Mrs Zabriskie had a heart attack") == tokens


def test_invalid_arguments_are_rejected():
    with pytest.raises(InputError, match="method"):
        TermTokenizer(GLOSSARY, method="best")
    with pytest.raises(InputError, match="emit"):
        TermTokenizer(GLOSSARY, emit="ids")
    with pytest.raises(InputError, match="words in a term is 2,001"):
        TermTokenizer({"pain " * 2001: "Ache."})("pain")
    with pytest.raises(InputError, match="not float"):
        tokenize(float("nan"))


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_each_pickle_format_tokenizes_and_pickles_again(version):
    """Each fixture is a pickled `TermTokenizer(GLOSSARY)`, and is never regenerated."""
    path = Path(__file__).parents[2] / "saved" / f"tokenizer-{version}.pickle"
    loaded = pickle.loads(path.read_bytes())
    for tokenizer in loaded, pickle.loads(pickle.dumps(loaded)):
        tokens = tokenizer("Heart attacks; E. coli; ALL; ALL WELL")
        assert tokens == ["heart_attack", "e_coli", "ALL", "all", "well"]
        assert list(tokenizer.glossary) == list(GLOSSARY)
        assert tokenizer.glossary.concepts_for("C1") == tokenizer.concepts("heart_attack")


def test_format_2_tokenizer_still_matches_no_case_variant():
    path = Path(__file__).parents[2] / "saved" / "tokenizer-2.pickle"
    loaded = pickle.loads(pickle.dumps(pickle.loads(path.read_bytes())))
    loaded.glossary = Glossary.of({"CABG": "A bypass."})
    assert (loaded("cabg"), TermTokenizer(loaded.glossary)("cabg")) == (["cabg"], ["CABG"])


def test_eviction_of_unknown_words_bounds_the_cache_and_keeps_glossary_words():
    tokenizer, numbers = TermTokenizer(GLOSSARY), list(map(str, range(1000, 1100)))
    with patch.object(token_table, "_MAX_CACHED_UNKNOWN_WORDS", 10):
        assert tokenizer(" ".join(["heart attacks", *numbers])) == ["heart_attack", *numbers]
    assert set(tokenizer._token_table) == {"heart", "attacks", *numbers[-10:]}


def test_coverage_of_a_mixed_corpus_does_not_depend_on_its_order():
    corpus = ["Starling, ct", ["Heart Attack", "C0", "other"]]
    coverage = GLOSSARY.coverage(corpus)
    assert coverage == GLOSSARY.coverage(corpus[::-1])
    assert (coverage.tokens, coverage.defined_tokens, coverage.concepts) == (5, 3, 3)
