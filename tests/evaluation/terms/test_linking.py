import numpy as np
import pandas as pd
import pytest

from gensim_clinical import Concept, Glossary, InputError, Vectors, evaluate

NGRAMS = "character n-gram TF-IDF"
GLOSSARY = Glossary(
    [
        Concept("C1", ["pyrexia", "febrile"], codes="ICD9CM/780.60"),
        Concept("C2", "podagra", codes="ICD9CM/274.9"),
        Concept("C3", "pneumonia", codes="ICD9CM/486"),
        Concept("C4", []),
    ]
)
PAIRS = [("fever", "C1"), ("gout", "C2"), ("toe pain", "C1"), ("pnuemonia", "C3")]


@pytest.fixture
def wv():
    vectors = {
        "pyrexia": [-1, 0],
        "febrile": [1, 0],
        "podagra": [0, 1],
        "fever": [1, 0.1],
        "gout": [0.1, 1],
        "toe_pain": [0.2, 1],
    }
    wv = Vectors(2)
    wv.add_vectors(list(vectors), list(vectors.values()))
    return wv


def test_concept_is_ranked_by_its_best_term_and_a_missing_vector_is_wrong(wv):
    result = evaluate("linking", wv, pairs=PAIRS, glossary=GLOSSARY)
    assert result.metrics == {"accuracy@1": 0.5, "accuracy@5": 0.75, "coverage": 0.75}
    assert result.items["linked_concept"] == ["C1", "C2", "C2", None]
    np.testing.assert_equal(result.items["rank"], [1, 1, 2, np.nan])
    lower, upper = result.intervals["accuracy@1"]
    assert lower < 0.5 < upper


def test_ngram_baseline_links_only_by_spelling(wv):
    result = evaluate("linking", wv, pairs=PAIRS, glossary=GLOSSARY, against={"same": wv})
    assert list(result.baselines) == [NGRAMS, "same"]
    assert result.baselines[NGRAMS].items["linked_concept"] == ["C1", None, None, "C3"]
    assert result.baselines["same"].metrics == result.metrics


def test_table_with_codes_alternatives_and_unusable_rows(wv, tmp_path):
    rows = ["Said,Dx", "fever,78060", "gout,486|274.9", "cough,786.2", "gout,NA", ",486", ","]
    (path := tmp_path / "pairs.csv").write_text("\n".join(rows))
    options = {"mention": "said", "concept": "dx", "system": "ICD9CM", "glossary": GLOSSARY}
    result = evaluate("linking", wv, pairs=path, **options)
    assert result.items["concept"] == ["C1", "C3|C2"]
    assert result.metrics["accuracy@1"] == 1
    assert result.details["pairs_with_unknown_concept"] == 1
    assert result.details["incomplete_rows"] == 2
    with pytest.raises(InputError, match="overwrite an input"):
        result.to_csv(path)


def test_repeated_mention_does_not_narrow_the_interval(wv):
    once, repeated = (
        evaluate("linking", wv, pairs=PAIRS * count, glossary=GLOSSARY) for count in (1, 20)
    )
    assert repeated.intervals == once.intervals


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"glossary": None}, "pass glossary="),
        ({"pairs": [("fever", "780.60")]}, "ids look like 'C1'"),
        ({"pairs": [("fever", None)]}, "no row with both"),
        ({"pairs": [("fever", "C1", 3)]}, r"must be \(mention, concept\)"),
        ({"pairs": pd.DataFrame({"said": ["fever"], "cui": ["C1"]})}, "mention= is required"),
    ],
)
def test_invalid_input_is_rejected(wv, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate("linking", wv, **{"pairs": PAIRS, "glossary": GLOSSARY} | options)
