"""Lookups that could return another term's vector, and edits that training would discard."""

import numpy as np
import pytest

from gensim_clinical import Concept, Definition2Vec, Glossary, InputError, TermTokenizer, Word2Vec

OPTIONS = {"vector_size": 16, "workers": 1, "epochs": 2}
GLOSSARY = Glossary(
    [
        Concept("1", ["heart attack"], "Blocked coronary artery."),
        Concept("2", ["asthma"], "Narrow airway."),
        Concept("C3", ["gout"], "Urate in a joint."),
        Concept("C4", ["ER+"], "Receptor present."),
        Concept("C5", ["ER-"], "Receptor absent."),
    ]
)
NOTES = [f"Day {day}: grade 2 pain after a heart attack; panic attack; 500 mg." for day in range(9)]


@pytest.fixture
def model():
    return Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)


@pytest.mark.parametrize("term", ["Z99.2", "Xarelto 2", "metformin 500 mg", "999.500", "???"])
def test_number_or_unit_does_not_resolve_an_unknown_term(model, term):
    assert term not in model.wv


def test_overlong_query_is_rejected(model):
    with pytest.raises(InputError, match="use encode"):
        model.wv.most_similar("heart attack " * 10_000)


def test_phrase_at_edit_distance_1_resolves(model):
    assert model.explain("hart attack").words == [("heart_attack", "spelling", 1)]


def test_number_in_text_is_not_a_concept_id(model):
    from_tokens = Definition2Vec(map(model.tokenizer, NOTES), definitions=GLOSSARY, **OPTIONS)
    for variant in model, from_tokens:
        assert variant.explain("grade 2 pain").definition == 0
        assert "asthma" in dict(variant.wv.most_similar_unseen("pain"))


def test_sign_distinguishes_terms(model):
    assert model.wv.similarity("ER+", "ER-") < 0.99
    tokens = model.tokenizer("ER+/PR-, CD20+; HEENT- normal, 2+ edema")
    assert tokens == "er_positive pr negative cd20 positive heent normal 2 edema".split()  # noqa: SIM905


def test_term_resolves_to_its_id_in_a_corpus_of_ids():
    model = Definition2Vec([["C3", "toe"]] * 5, definitions=GLOSSARY, **OPTIONS)
    assert model.wv.get_index("Gout") == model.wv.key_to_index["C3"]
    id_model = Definition2Vec(definitions=TermTokenizer(GLOSSARY, emit="concepts"))
    id_model.definitions |= {"tinea": "A fungus."}
    assert id_model.tokenizer("gout") == ["C3"]


def test_gensim_queries_accept_unnormalized_and_unseen_terms(model):
    wv = model.wv
    assert wv.distances("Pain", ["gout"]) == pytest.approx([wv.distance("pain", "gout")], abs=1e-6)
    assert wv.rank("gout", wv.most_similar("gout")[2][0]) == 3
    assert "heart_attack" not in dict(wv.most_similar_cosmul("Heart attack"))


@pytest.mark.parametrize("key", ["pain", "a new key"])
def test_training_rejects_manually_assigned_vectors(model, key):
    model.wv[key] = np.ones(16)
    with pytest.raises(InputError, match="by hand"):
        model.train([["pain"]], total_examples=1, epochs=1)
    with pytest.raises(InputError, match="by hand"):
        model.update_from_texts(NOTES)
    with pytest.raises(InputError, match="sort_by"):
        model.wv.sort_by_descending_frequency()
    np.testing.assert_array_equal(model.wv[key], np.ones(16))


def test_update_applies_the_rare_word_threshold(model, tmp_path):
    model.update_from_texts(["Mr Zebrowski has gout and pain. " * 9])
    assert "gout" in model.wv.key_to_index
    assert model.left_out == {"rare words": 4}
    assert model.wv.get_vecattr("pain", "patients") == 9
    model.save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert b"panic" in content  # positive control: words of the notes are stored uncompressed
    assert b"ebrowski" not in content


def test_small_update_trains_new_definitions_and_a_sample_of_the_rest():
    glossary = {f"term{n}": f"word{n % 50} word{n % 31} word{n % 7}" for n in range(2000)}
    model = Definition2Vec([["pain", "term1"] * 500] * 9, definitions=glossary, **OPTIONS)
    model.sample, model.definitions = 0, glossary | {"tinea": "word1 word2"}
    model.build_vocab([["pain"]], update=True)
    assert not model.output_rows[model.wv.concepts["tinea"]].any()
    trained_count, _ = model.train([["pain"]], total_examples=1, epochs=1)
    assert model.output_rows[model.wv.concepts["tinea"]].any()
    assert trained_count < 1000  # of 8,000


def test_max_final_vocab_drops_rare_terms_only_when_exceeded():
    notes = [*NOTES, "gout"]
    within_limit, over_limit = (
        Definition2Vec.from_texts(notes, GLOSSARY, max_final_vocab=n, **OPTIONS) for n in (12, 11)
    )
    assert within_limit.wv.has_index_for("gout")
    assert not over_limit.wv.has_index_for("gout")
    assert over_limit.left_out["rare words"] == within_limit.left_out["rare words"] + 1


def test_loading_another_model_class_is_rejected(tmp_path):
    Word2Vec([["a"]] * 5, **OPTIONS).save(tmp_path / "model")
    with pytest.raises(InputError, match="contains a Word2Vec"):
        Definition2Vec.load(tmp_path / "model")


def test_vectors_survive_an_interrupt_during_their_computation(model, monkeypatch, tmp_path):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Definition2Vec, "_get_composition", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.train([["heart_attack", "pain"]], total_examples=1, epochs=1)
    model.save(tmp_path / "m.model")
    loaded = Definition2Vec.load(tmp_path / "m.model")
    np.testing.assert_array_equal(loaded.wv["gout"], model.wv["gout"])
