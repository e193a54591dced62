"""The phrase encoder: its training, its cache, its share of term vectors, and `link_terms`."""

import pickle
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import Concept, Definition2Vec, Glossary, InputError, evaluate, read_metamap
from gensim_clinical.text.io import note_batches
from gensim_clinical.text.models import contrastive, definition2vec, glossary_encoder
from gensim_clinical.text.models.postprocessing import postprocess_vectors
from gensim_clinical.text.vectors import note_encoder
from gensim_clinical.text.vectors.phrase_encoder import PhraseEncoder

ORGANS = {
    "kidney": "renal", "liver": "hepatic", "lung": "pulmonary", "heart": "cardiac",
    "brain": "cerebral", "skin": "cutaneous", "eye": "ocular", "stomach": "gastric",
}  # fmt: skip
LESIONS = {
    "bleeding": "hemorrhage", "swelling": "edema", "scarring": "fibrosis", "wasting": "atrophy",
    "growth": "neoplasm", "death": "necrosis",
}  # fmt: skip
# One concept lacks its lay name, which the encoder must infer from the other concepts.
HELD_OUT = "kidney", "bleeding"
GLOSSARY = Glossary(
    Concept(
        f"{organ}/{lesion}",
        [f"{ORGANS[organ]} {LESIONS[lesion]}"]
        + [f"{organ} {lesion}"] * ((organ, lesion) != HELD_OUT),
        f"A disorder of {ORGANS[organ]} tissue.",
    )
    for organ, lesion in product(ORGANS, LESIONS)
) | Glossary([Concept("X1", ["furosemide", "Lasix"]), Concept("X2", "hyperkalemia")])
NOTES = [f"Okonkwo has cardiac edema and no renal atrophy on day {day}." for day in range(9)]
OPTIONS = {"vector_size": 24, "workers": 1}
SETTINGS = replace(glossary_encoder.SETTINGS, vector_size=32, batch_size=16, pairs_per_text=20)


@pytest.fixture(scope="module", autouse=True)
def _treat_glossary_as_large():
    with patch.multiple(glossary_encoder, MIN_CONCEPT_COUNT=10, SETTINGS=SETTINGS):
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def model(_treat_glossary_as_large):
    return Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)


def test_gradient_matches_finite_differences():
    def compute_loss(vectors):
        left, right = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 2)
        odds = np.exp(3 * left @ right.T)
        return -np.log(odds.diagonal() ** 2 / odds.sum(axis=0) / odds.sum(axis=1)).sum() / 3

    vectors, direction = np.random.default_rng(0).normal(size=(2, 8, 5))
    expected = (compute_loss(vectors + 1e-6 * direction) - compute_loss(vectors)) / 1e-6
    gradients = contrastive._compute_gradients(vectors, 3)
    assert (gradients * direction).sum() == pytest.approx(expected, rel=1e-3)


def test_update_encodes_only_new_items_and_composes_the_vectors_once(model):
    updated, expected = (pickle.loads(pickle.dumps(model)) for _ in range(2))
    expected._item_encodings = None
    expected.update_from_texts(["Renal edema."])
    with (
        patch.object(
            PhraseEncoder, "sum_features", autospec=True, side_effect=PhraseEncoder.sum_features
        ) as encode,
        patch.object(definition2vec, "postprocess_vectors", wraps=postprocess_vectors) as compose,
    ):
        updated.update_from_texts(["Renal edema."])
    assert [sorted(call.args[1]) for call in encode.call_args_list] == [["edema", "renal"]]
    assert compose.call_count == 1
    np.testing.assert_array_equal(updated.wv.vectors, expected.wv.vectors)


def test_encode_composes_each_unseen_term_once_and_as_a_lookup_does(model):
    wv, terms = model.wv, ["ocular_necrosis", "liver_swelling", "lasix"]
    expected = [wv.get_vector(term, norm=True) for term in terms]
    assert not set(terms) & wv.key_to_index.keys()
    np.testing.assert_allclose(model.encode(terms), expected, atol=1e-6)
    with (
        patch.object(note_batches, "_MAX_BATCH_NOTES", len(terms)),
        patch.object(note_encoder, "map_with_prefetch", map),
        patch.object(wv, "_decompose_unseen_term", wraps=wv._decompose_unseen_term) as decompose,
    ):
        np.testing.assert_allclose(model.encode(terms * 3), expected * 3, atol=1e-6)
    assert [call.args[0] for call in decompose.call_args_list] == terms


def test_encoder_is_cached_by_glossary_content(empty_cache):
    with patch.object(glossary_encoder, "train_encoder", wraps=contrastive.train_encoder) as train:
        first, second = (glossary_encoder.load_encoder(Glossary(list(GLOSSARY))) for _ in range(2))
        assert train.call_count == 1
        glossary_encoder.load_encoder(GLOSSARY | {"gout": "Urate."})
        assert train.call_count == 2
    np.testing.assert_array_equal(first.rows, second.rows)


def test_cache_does_not_depend_on_notes_or_seed(empty_cache):
    Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)
    Definition2Vec.from_texts(["Ocular fibrosis."], GLOSSARY, seed=5, **OPTIONS)
    assert len(list(empty_cache.rglob("*.*"))) == 1


def test_glossary_with_text_of_notes_is_not_cached(empty_cache, tmp_path):
    line = 'note|MMI|1.0|Gout|C0018099|[dsyn]|"Gout"-text-0-"podagra"-NN-0|text|0/7|'
    (tmp_path / "note.mmi").write_text(line + "\n")
    corpus = read_metamap(tmp_path / "note.mmi", emit="terms")
    glossary = corpus.definitions(Glossary([Concept("C0018099", "gout", "Urate.")])) | GLOSSARY
    assert glossary_encoder.load_encoder(pickle.loads(pickle.dumps(glossary))).has_words("podagra")
    assert not empty_cache.exists()


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 truncated"])
def test_damaged_cache_file_is_replaced_by_an_identical_encoder(empty_cache, content):
    expected = glossary_encoder.load_encoder(GLOSSARY)
    (path,) = empty_cache.rglob("*.npz")
    path.write_bytes(content)
    np.testing.assert_array_equal(glossary_encoder.load_encoder(GLOSSARY).rows, expected.rows)
    assert path.stat().st_size > expected.rows.nbytes


def test_training_needs_no_writable_cache(empty_cache, caplog):
    empty_cache.write_text("a file in place of the directory")
    assert Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS).wv.phrase_encoder
    assert "cannot cache" in caplog.text


def test_cache_retains_only_the_latest_files(empty_cache):
    with patch.object(glossary_encoder, "_MAX_CACHED_FILES", 2):
        for number in range(3):
            glossary_encoder.load_encoder(GLOSSARY | {f"term{number}": "Urate."})
    assert len(list(empty_cache.rglob("*.npz"))) == 2


def test_small_glossary_and_paper_method_have_no_encoder(empty_cache):
    small = Definition2Vec.from_texts(NOTES, {"edema": "Swelling."}, **OPTIONS)
    paper = Definition2Vec.from_texts(NOTES, GLOSSARY, method="paper", **OPTIONS)
    assert small.wv.phrase_encoder is paper.wv.phrase_encoder is None
    assert not empty_cache.exists()
    assert paper.link_terms(["kidney bleeding"], topn=1)["term"].item() == "renal hemorrhage"


def test_phrase_is_nearest_to_the_term_with_its_meaning(model):
    assert model.wv["kidney bleeding"].shape == (24,)
    terms = [concept.terms[0] for concept in GLOSSARY if "/" in concept.id]
    assert model.wv.most_similar_to_given("bleeding of the kidney", terms) == "renal hemorrhage"


def test_lookups_stay_strict(model):
    assert "lasix" in model.wv  # only the encoder knows it
    terms = [concept.terms[0] for concept in GLOSSARY]
    assert model.wv.most_similar_to_given("lasix", terms) == "furosemide"
    for query in "hypokalemia", "renal valsartan", "Z99.2":
        assert query not in model.wv


def test_explanation_includes_the_encoder(model):
    for term in "cardiac edema", "kidney bleeding", "lasix", "pulmonray edema":
        explanation = model.explain(term)
        assert sum(fraction for *_, fraction in explanation.words) == pytest.approx(1)
    assert model.explain("lasix").words == [("[subwords]", "definition", 1)]


def test_update_retains_the_encoder_and_the_vectors(model):
    updated = pickle.loads(pickle.dumps(model))
    updated.definitions |= {"gout": "A disorder of renal tissue."}
    with patch.object(glossary_encoder, "train_encoder") as train:
        updated.build_vocab([["gout"]], update=True)
    assert not train.called
    for term in "cardiac edema", "kidney bleeding":
        assert model.wv.cosine_similarities(model.wv[term], updated.wv[[term]]) > 0.9
    assert updated.link_terms(["gout"], topn=1)["concept"].item() == "gout"


def test_saved_model_needs_no_cache_and_omits_queries(model, empty_cache, tmp_path):
    expected = model.link_terms(["Zebrowski kidney bleeding"])
    model.save(tmp_path / "model")
    assert b"ebrowski" not in (tmp_path / "model").read_bytes()
    loaded = Definition2Vec.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.link_terms(["Zebrowski kidney bleeding"]), expected)
    np.testing.assert_array_equal(loaded.wv["kidney bleeding"], model.wv["kidney bleeding"])
    assert not empty_cache.exists()


def test_links_generalize_from_the_synonyms_of_other_concepts(model):
    links = model.link_terms(["kidney bleeding", "pulmonray edma", "Lasix", "liver/death"], topn=2)
    assert links.columns.tolist() == ["query", "rank", "concept", "term", "score"]
    assert links["rank"].tolist() == [1, 2] * 4
    best = links[links["rank"] == 1]
    assert best["concept"].tolist() == ["kidney/bleeding", "lung/swelling", "X1", "liver/death"]
    assert (best["score"] == 1).tolist() == [False, False, True, True]


def test_every_query_has_a_row_in_input_order(model):
    column = pd.Series(["lasix", None, "", np.nan, "???", "lasix"], index=range(9, 3, -1))
    links = model.link_terms(column, topn=1)
    assert links["concept"].notna().tolist() == [True, False, False, False, False, True]
    assert model.link_terms([]).columns.tolist() == links.columns.tolist()


def test_link_to_another_glossary_uses_the_synonyms_of_the_models_glossary(model):
    titles = {"right to left shunt": "", "left to right shunt": "", "Furosemide": ""}
    titles |= {"Hepatic fibrosis, unspecified": "", "Hepatic edema, unspecified": ""}
    links = model.link_terms(["lasix", "liver scarring", "left to right shunt"], glossary=titles)
    assert links[links["rank"] == 1]["concept"].tolist() == [
        "Furosemide",
        "Hepatic fibrosis, unspecified",
        "left to right shunt",
    ]


def test_link_expands_an_abbreviation_that_the_notes_define():
    notes = [f"Hepatic fibrosis (HFB) was seen on {word}. HFB is stable." for word in ORGANS]
    model = Definition2Vec.from_texts(notes, GLOSSARY, **OPTIONS)
    assert set(model.link_terms(["HFB", "old hfb"], topn=1)["term"]) == {"hepatic fibrosis"}


def test_initials_link_to_the_most_frequent_term_of_the_notes():
    glossary = dict.fromkeys(["loss of vision", "lesion of vein", "skin ulcer note", "sunburn"], "")
    notes = ["Loss of vision.", "New loss of vision.", "Lesion of vein. Skin ulcer note."]
    model = Definition2Vec.from_texts(notes, glossary, **OPTIONS)
    links = model.link_terms(["LOV"], topn=2)
    assert links["term"].tolist() == ["loss of vision", "lesion of vein"]
    best_terms = model.link_terms(["SUN", "sun"], topn=1)["term"]
    assert best_terms.tolist() == ["skin ulcer note", "sunburn"]


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [("gout", {}, "list or a column"), (pd.DataFrame({"a": ["gout"]}), {}, "list or a column"),
     ([["Okonkwo"]], {}, "item 0 is list"), (["a", 7], {}, "item 1 is int"),
     (["gout"], {"topn": 0}, "topn"), (["gout"], {"glossary": {}}, "glossary")],
)  # fmt: skip
def test_invalid_link_argument_is_rejected(model, terms, options, message):
    with pytest.raises(InputError, match=message):
        model.link_terms(terms, **options)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_model_saved_without_an_encoder_links_terms(version):
    path = Path(__file__).parents[2] / "saved" / f"definition2vec-{version}.model"
    links = Definition2Vec.load(path).link_terms(["myocardial infraction"], topn=1)
    assert links["term"].item() == "heart attack"


def test_infer_vector_estimates_a_word_that_lookups_reject(model):
    wv = model.wv
    assert "pancardiac" not in wv
    organs = list(ORGANS.values())
    similarities = wv.cosine_similarities(wv.infer_vector("pancardiac"), wv[organs])
    assert organs[similarities.argmax()] == "cardiac"
    np.testing.assert_array_equal(wv.infer_vector("Cardiac"), wv["cardiac"])
    with pytest.raises(KeyError):
        wv.infer_vector("qqqq")


def test_similarity_reports_the_score_without_inferred_vectors(model):
    pairs = [("pancardiac", "cardiac", 9), ("renal", "edema", 1), ("renal", "atrophy", 2)]
    result = evaluate("similarity", model, pairs=[*pairs, ("edema", "atrophy", 3)], resamples=0)
    assert result.metrics["coverage"] == 1
    assert result.metrics["pearson"] > result.metrics["pearson_lookups"]
