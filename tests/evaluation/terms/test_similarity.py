import numpy as np
import pandas as pd
import pytest
from gensim.models import FastText, KeyedVectors
from scipy import stats

from gensim_clinical import Concept, Definition2Vec, Glossary, InputError, TermTokenizer, evaluate

PAIRS = [
    ("Fever", "Pyrexia", 9.5),
    ("Heart Attack", "fever", 2.25),
    ("Ménière's disease", "copd", 1.0),
    ("pyrexia", "heart attack", 2.25),
    ("copd", "heart attack", 5.5),
    ("fever", "unheard of", 7.0),
]
KEYS = ["fever", "pyrexia", "heart_attack", "meniere_disease", "COPD"]


@pytest.fixture
def wv():
    wv = KeyedVectors(4)
    wv.add_vectors(KEYS, np.random.default_rng(0).normal(size=(5, 4)))
    return wv


def score_pairs(wv, pairs=PAIRS, **options):
    return evaluate("similarity", wv, pairs=pairs, **{"resamples": 0, **options})


def test_metrics_match_scipy_and_a_missing_pair_gets_the_mean_cosine(wv):
    cosines = [wv.similarity(KEYS[a], KEYS[b]) for a, b in [(0, 1), (2, 0), (3, 4), (1, 2), (4, 2)]]
    imputed, ratings = [*cosines, np.mean(cosines)], [pair[2] for pair in PAIRS]
    result = score_pairs(wv)
    assert result.metrics == pytest.approx(
        {
            "pearson": stats.pearsonr(imputed, ratings)[0],
            "spearman": stats.spearmanr(imputed, ratings)[0],
            "pearson_covered": stats.pearsonr(cosines, ratings[:5])[0],
            "spearman_covered": stats.spearmanr(cosines, ratings[:5])[0],
            "coverage": 5 / 6,
        },
        abs=1e-6,
    )
    items = pd.DataFrame(result.items)
    assert items["cosine"].tolist() == pytest.approx(imputed, abs=1e-6)
    assert items["covered"].tolist() == [True] * 5 + [False]


def test_random_vectors_score_at_chance_with_the_analytic_interval():
    rng = np.random.default_rng(1)
    wv = KeyedVectors(8)
    wv.add_vectors([f"w{i}" for i in range(800)], rng.normal(size=(800, 8)))
    pairs = [(f"w{i}", f"w{i + 400}", rng.normal()) for i in range(400)]
    low, high = score_pairs(wv, pairs, resamples=500).intervals["pearson"]
    assert low < 0 < high
    assert high - low == pytest.approx(2 * 1.96 / np.sqrt(400), rel=0.15)


def test_zero_vectors_are_not_covered(wv):
    wv.vectors[:] = 0
    metrics = score_pairs(wv, resamples=10).metrics
    assert metrics["coverage"] == 0
    assert np.isnan([metrics["pearson"], metrics["spearman"]]).all()


def test_a_model_with_subwords_covers_unseen_terms():
    model = FastText([KEYS], vector_size=4, min_count=1, bucket=100, epochs=1)
    result = score_pairs(model)
    assert result.metrics["coverage"] == 1
    assert result.items["cosine"][1] == pytest.approx(model.wv.similarity("heart_attack", "fever"))


def test_tokenizer_normalizes_plurals_and_averages_phrases(wv):
    pairs = [*PAIRS, ("heart attacks", "fever pyrexia", 3)]
    result = score_pairs(wv, pairs, tokenizer=TermTokenizer({"heart attack": "Infarct."}))
    expected = wv.n_similarity(["heart_attack"], ["fever", "pyrexia"])
    assert result.items["cosine"][-1] == pytest.approx(expected, abs=1e-6)


CUI_PAIRS = pd.DataFrame(
    [(1, "C001", "C002", "x", "y"), (2, "C001", "C003", "x", "z"), (3, "C002", "C0031", "y", "z")],
    columns=["Mean", "CUI1", "CUI2", "Term1", "Term2"],
)
CONCEPTS = Glossary(
    [
        Concept("C001", ["fever", "pyrexia", "high temperature"], "A hot body."),
        Concept("C002", "heart attack", "Death of heart muscle."),
        Concept("C003", "angina", "Pain of heart muscle."),
    ]
)


def test_by_cui_looks_up_ids_without_subwords():
    model = FastText([["c001", "c002", "c003"]], vector_size=4, min_count=1, bucket=100, epochs=1)
    items = score_pairs(model, CUI_PAIRS, by="cui").items
    assert items["covered"].tolist() == [True, True, False]
    assert items["cosine"][1] == pytest.approx(model.wv.similarity("c001", "c003"), abs=1e-6)


def test_by_cui_averages_the_terms_of_a_concept(wv):
    items = score_pairs(wv, CUI_PAIRS, by="cui", glossary=CONCEPTS).items
    expected = wv.n_similarity(["fever", "pyrexia"], ["heart_attack"])
    assert items["cosine"][0] == pytest.approx(expected, abs=1e-6)
    assert items["covered"].tolist() == [True, False, False]


def test_by_cui_uses_the_model_glossary_for_unseen_concepts():
    model = Definition2Vec.from_texts(["Fever after a heart attack."], CONCEPTS, workers=1)
    assert score_pairs(model, CUI_PAIRS, by="cui").items["covered"].tolist() == [True, True, False]


def format_pairs(template):
    return "".join(template.format(a, b, c, str(c).replace(".", ",")) + "\n" for a, b, c in PAIRS)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (format_pairs("{0}\t{1}\t{2}"), "utf-8"),
        (format_pairs("{2},{0},{1}"), "cp1252"),
        ("Our ratings\n\n" + format_pairs("{0}\t{1}\t{2}"), "utf-16"),
        ("Our ratings;;\n;;\nTERM 1;TERM 2;Score\n" + format_pairs("{0};{1};{3}\n;;"), "utf-8-sig"),
        ("Mean,Stdev,Term1,Term2,CUI1,CUI2\r" + format_pairs("{2},1,{0},{1},C1,C2"), "utf-8"),
        ("left,right,closeness\n" + format_pairs("{0},{1},{2}"), "utf-8"),
    ],
)
def test_delimiters_encodings_and_headers_are_detected(wv, tmp_path, text, encoding):
    (tmp_path / "pairs.csv").write_text(text, encoding)
    result = score_pairs(wv, tmp_path / "pairs.csv")
    assert result.metrics == score_pairs(wv).metrics
    assert result.details["incomplete_rows"] == 0


def test_ambiguous_columns_must_be_named(wv, tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("id,term1,term2,closeness\n" + format_pairs("1,{0},{1},{2}"), "utf-8")
    with pytest.raises(InputError, match=r"rating=.*closeness"):
        score_pairs(wv, path)
    assert score_pairs(wv, path, rating="Closeness").metrics == score_pairs(wv).metrics


def test_incomplete_rows_are_counted(wv, tmp_path):
    (tmp_path / "pairs.txt").write_text(
        "copd\tfever\tn/a\n" + format_pairs("{0}\t{1}\t{2}"), "utf-8"
    )
    assert score_pairs(wv, tmp_path / "pairs.txt").details["incomplete_rows"] == 1
    result = score_pairs(wv, [*PAIRS, ("fever", None, 3), ("fever", "copd", None)])
    assert (result.details["pairs"], result.details["incomplete_rows"]) == (6, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": PAIRS[:2]}, "at least 3"),
        ({"pairs": [("a", "b")]}, "term, term, rating"),
        ({"pairs": [*PAIRS, ("a", "b", "high")]}, "row 7.*expected a number"),
        ({"terms": "term1"}, "two columns"),
        ({"resamples": -1}, "resamples"),
        ({"by": "code"}, "'term' or 'cui'"),
        ({"by": "cui"}, "no concept ids"),
    ],
)
def test_invalid_input_is_rejected(wv, options, message):
    with pytest.raises(InputError, match=message):
        score_pairs(wv, **options)


@pytest.mark.parametrize(
    ("name", "count", "first_pair"),
    [
        ("umnsrs/UMNSRS-sim.txt", 566, ("glaucoma", "fibrillation", 279)),
        ("umnsrs/UMNSRS-rel.txt", 587, ("carbatrol", "dilantin", 797.5)),
        ("umnsrs/UMNSRS_similarity_mod449_word2vec.csv", 449, ("tylenol", "motrin", 1067)),
        ("mayosrs/MayoSRS.csv", 101, ("difficulty walking", "antalgic gait", 6.69)),
        ("mayosrs/MiniMayoSRS.csv", 29, ("Renal failure", "Kidney failure", 4)),
    ],
)
def test_published_pairs(wv, data_directory, name, count, first_pair):
    result = score_pairs(wv, data_directory / "text" / name)
    assert result.details["pairs"] == count
    assert tuple(result.items[column][0] for column in ("term1", "term2", "rating")) == first_pair
