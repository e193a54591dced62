import pickle
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import (
    Concept,
    Definition2Vec,
    Glossary,
    InputError,
    TermTokenizer,
    Word2Vec,
    load_glossary,
    read_metamap,
    read_notes,
)
from gensim_clinical.glossary import tables
from gensim_clinical.text.vectors.lookup_presets import LookupPreset

HEART = "chest artery cardiac coronary pulse valve rhythm pressure".split()  # noqa: SIM905
SKIN = "itch scaly redness ointment patch blister dermal peeling".split()  # noqa: SIM905
GLOSSARY = Glossary(
    [
        Concept("C1", ["heart attack", "myocardial infarction", "MI"], "Blocked coronary artery."),
        Concept("C2", ["angina"], "Chest pressure from a narrow coronary artery."),
        Concept("C3", ["arrhythmia"], "An uneven cardiac rhythm or pulse."),
        Concept("C4", ["eczema"], "Itch and redness with a scaly patch."),
        Concept("C5", ["psoriasis"], "A scaly, peeling dermal patch."),
        Concept("C6", ["pemphigus"], "A dermal blister, with peeling."),
        Concept("C7", ["ALL"], "A leukaemia of 2 kinds."),
    ]
)
OPTIONS = {"vector_size": 16, "workers": 1}


def simulate_notes():
    rng = np.random.default_rng(0)
    topics = [[*HEART, "heart attack", "all"], [*SKIN, "eczema", "all"]]
    notes = [" ".join(rng.choice(topics[index % 2], 12)) for index in range(200)]
    return [*notes, "Seen for psoriasis by Zbigniew, record 88417723. Zbigniew " * 9]


NOTES = simulate_notes()


@pytest.fixture(scope="module")
def model():
    return Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)


@pytest.fixture(scope="module")
def paper_model():
    return Definition2Vec.from_texts(NOTES, GLOSSARY, method="paper", **OPTIONS)


def test_beta_and_epochs_are_chosen_unless_given(model):
    assert isinstance(model, Word2Vec)
    assert (model.beta, model.epochs) == (50, 40)
    explicit = Definition2Vec.from_texts(NOTES, GLOSSARY, beta=2, epochs=3, sample=0.01, **OPTIONS)
    assert (explicit.beta, explicit.epochs, explicit.sample) == (2, 3, 0.01)


@pytest.mark.parametrize(
    "query", ["Heart attack", "HEART  ATTACKS", "heart-attack", "heart_attack", " heart attack. "]
)
def test_lookup_normalizes_the_query(model, query):
    np.testing.assert_array_equal(model.wv[query], model.wv.vectors[model.wv.get_index(query)])
    assert model.wv.index_to_key[model.wv.get_index(query)] == "heart_attack"
    assert "heart_attack" not in dict(model.wv.most_similar(query))


@pytest.mark.parametrize(
    ("term", "related", "unrelated"),
    [
        ("Myocardial infarction", "heart attack", "eczema"),  # a synonym
        ("MI", "heart attack", "eczema"),
        ("angina", "heart attack", "eczema"),  # in no note
        ("pemphigus", "eczema", "heart attack"),
        ("psoriasis", "eczema", "heart attack"),  # in one note
        ("the coronary valve", "heart attack", "eczema"),  # a phrase of known words
        ("exzema", "eczema", "heart attack"),  # misspelled
        ("arrythmia", "heart attack", "eczema"),
    ],
)
def test_rare_and_unseen_terms_are_near_related_terms(model, term, related, unrelated):
    assert term in model.wv
    assert model.wv.similarity(term, related) > model.wv.similarity(term, unrelated) + 0.3


@pytest.mark.parametrize("term", ["qwxzvkj", "zzz", "", "of the", "4471"])
def test_term_without_known_parts_raises_key_error(model, term):
    assert term not in model.wv
    for query in model.wv.get_vector, model.wv.most_similar, model.explain:
        with pytest.raises(KeyError):
            query(term)


def test_abbreviation_differs_from_the_lowercase_word(model):
    assert not np.allclose(model.wv["ALL"], model.wv["all"])
    assert model.explain("ALL").corpus == 0


def test_most_similar_unseen_searches_the_glossary(model):
    neighbors = model.wv.most_similar_unseen("Heart attack", topn=9)
    assert {term for term, _ in neighbors} == {"angina", "arrhythmia", "pemphigus", "ALL"}
    assert neighbors[0][0] in ("angina", "arrhythmia")
    assert neighbors[0][1] == pytest.approx(
        model.wv.similarity("heart attack", neighbors[0][0]), abs=1e-5
    )


def test_explain_attributes_a_vector_to_its_sources(model):
    terms = "ointment", "heart attack", "psoriasis", "angina", "exzema", "coronary exzema"
    undefined, common, rare, unseen, misspelled, mixed = explanations = [
        model.explain(term) for term in terms
    ]
    for explanation in explanations:
        assert explanation.corpus + explanation.definition + explanation.spelling == pytest.approx(
            1
        )
        assert sum(share for *_, share in explanation.words) == pytest.approx(1)
    assert undefined.corpus == 1
    assert common.corpus > rare.corpus > unseen.corpus == 0
    assert ("scaly", "definition") in [entry[:2] for entry in rare.words]
    assert misspelled.words[0][:2] == ("eczema", "spelling")
    assert mixed.spelling == pytest.approx(0.5)
    assert "[C5] psoriasis" in str(rare)


def test_paper_method_keeps_only_terms_and_averages_unseen_definitions(paper_model):
    assert set(paper_model.wv.index_to_key) == {"heart_attack", "eczema", "psoriasis"}
    assert (paper_model.sg, paper_model.window, paper_model.alpha, paper_model.negative) == (
        1,
        5,
        0.01,
        5,
    )
    rows = [paper_model.wv.definition_words[word] for word in ("dermal", "peeling")]
    np.testing.assert_allclose(
        paper_model.wv["pemphigus"], paper_model.input_rows[rows].mean(0), atol=1e-6
    )
    assert "exzema" not in paper_model.wv


def test_words_of_one_patient_or_one_duplicated_note_are_rare():
    texts = [*NOTES[:50], *(f"Mr Okonkwo, day {day}" for day in range(9)), *["Dr Lindqvist"] * 9]
    table = pd.DataFrame({"text": texts, "owner": [*range(50), *[50] * 9, *range(51, 60)]})
    by_note, by_patient = (
        Definition2Vec.from_texts(read_notes(table, patient=column), GLOSSARY, epochs=1, **OPTIONS)
        for column in (None, "owner")
    )
    assert by_note.wv.get_vecattr("okonkwo", "patients") == 9
    assert "okonkwo" not in by_patient.wv
    assert "lindqvist" not in by_note.wv
    assert by_note.left_out["repeated notes"] == 8


def test_update_adds_a_term_and_preserves_trained_vectors():
    model = Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)
    before = {word: model.wv[word].copy() for word in ("eczema", "chest", "angina")}
    model.definitions |= {"tinea": "Scaly itch from a fungus."}
    sentences = [model.tokenizer("Tinea and angina: ointment.")]
    model.build_vocab(sentences, update=True)
    assert {"tinea", "angina"} <= set(model.wv.key_to_index)
    assert {len(column) for column in model.wv.expandos.values()} == {len(model.wv.vectors)}
    for word, vector in before.items():
        assert model.wv.cosine_similarities(vector, model.wv[[word]]) > 0.9
    model.train(sentences, total_examples=1, epochs=1)
    assert model.wv.similarity("tinea", "eczema") > model.wv.similarity("tinea", "heart attack")


def test_token_lists_accept_a_mapping_or_concept_ids():
    tokenizer = TermTokenizer(GLOSSARY, emit="concepts")
    by_id = Definition2Vec(map(tokenizer, NOTES), definitions=tokenizer, **OPTIONS)
    assert by_id.explain("C5").definition > 0.5
    assert by_id.wv.similarity("Heart attack", "C2") > by_id.wv.similarity("Heart attack", "C6")
    mapped = Definition2Vec([["E11", "x"]] * 5, definitions={"E11": "diabetes"}, **OPTIONS)
    assert mapped.explain("E11").definition > 0.9


def test_paper_method_trains_on_metamap_output(data_directory):
    corpus = read_metamap(data_directory / "formats/metamap/metamaplite_fever.mmi", emit="terms")
    glossary = Glossary([Concept("C0015967", ["pyrexia"], "A raised body temperature.")])
    model = Definition2Vec(corpus, definitions=corpus.definitions(glossary), method="paper")
    words = {word for word, source, _ in model.explain("fever").words if source == "definition"}
    assert words == {"raised", "body", "temperature"}


def test_predict_output_word_returns_the_same_topic(model):
    assert model.predict_output_word(["itch", "scaly"], topn=1)[0][0] in [*SKIN, "eczema"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"hs": 1}, "hs"), ({"beta": -1}, "beta"), ({"method": "best"}, "method"),
     ({"min_notes": 0}, "min_notes"), ({"alpha": 1e20, "sample": 0}, "alpha")],
)  # fmt: skip
def test_invalid_argument_error_names_the_parameter(options, message):
    with pytest.raises(InputError, match=message):
        Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS | options)


@pytest.mark.parametrize(
    ("notes", "message"),
    [("notes.csv", "read_notes"), (pd.DataFrame({"text": NOTES}), "read_notes"), ([], "nothing"),
     (["Okonkwo"], "nothing"), ([["a", "list"]], "string"), ([3.5], "string")],
)  # fmt: skip
def test_invalid_notes_error_omits_their_text(notes, message):
    with pytest.raises(InputError, match=message) as error:
        Definition2Vec.from_texts(notes, GLOSSARY, **OPTIONS)
    assert "Okonkwo" not in str(error.value)


def test_vectors_lockf_is_rejected():
    model = Definition2Vec([HEART] * 5, definitions=GLOSSARY, epochs=1, **OPTIONS)
    model.wv.vectors_lockf = np.zeros(len(model.wv))
    with pytest.raises(InputError, match="vectors_lockf"):
        model.train([HEART], total_examples=1, epochs=1)


@pytest.mark.parametrize("mmap", [None, "r"])
def test_loaded_model_has_the_same_vectors_and_trains(model, tmp_path, mmap):
    model.save(tmp_path / "model", **{"sep_limit": 0} if mmap else {})
    loaded = Definition2Vec.load(tmp_path / "model", mmap=mmap)
    unpickled_wv = pickle.loads(pickle.dumps(model.wv))
    for term in "Heart attacks", "angina", "exzema":
        np.testing.assert_array_equal(loaded.wv[term], model.wv[term])
        np.testing.assert_array_equal(unpickled_wv[term], model.wv[term])
        assert loaded.explain(term) == model.explain(term)
    loaded.train(map(loaded.tokenizer, NOTES), total_examples=len(NOTES), epochs=1)
    assert not np.array_equal(loaded.wv.vectors, model.wv.vectors)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_update_of_a_loaded_model_tokenizes_only_new_definitions(method, tmp_path):
    model = Definition2Vec.from_texts(NOTES, GLOSSARY, method=method, epochs=1, **OPTIONS)
    model.save(tmp_path / "model")
    loaded = Definition2Vec.load(tmp_path / "model")
    notes = ["Angina with a narrow valve."]  # "narrow" is also a word of the definition
    tokenize = LookupPreset.tokenize_definition
    with (
        patch.multiple(tables, encode_matcher=None, encode_multimap=None),
        patch.object(
            LookupPreset, "tokenize_definition", autospec=True, side_effect=tokenize
        ) as spy,
    ):
        loaded.update_from_texts(notes, min_notes=1)
    expected_ids = ["C2"] if method == "paper" else []  # which skips concepts that are in no note
    assert [call.args[1].id for call in spy.call_args_list] == expected_ids
    model._definition_cache = None
    model.update_from_texts(notes, min_notes=1)
    np.testing.assert_array_equal(loaded.wv.vectors, model.wv.vectors)


def test_update_uses_the_definitions_of_a_replaced_glossary():
    model = Definition2Vec.from_texts(NOTES, GLOSSARY, epochs=1, **OPTIONS)
    model.definitions = Glossary([*GLOSSARY, Concept("C4", (), "Atopic.")])
    model.update_from_texts(NOTES[:2])
    assert "atopic" in model.wv.definition_words


@pytest.mark.parametrize(
    ("model_class", "version"),
    [(Word2Vec, 1), (Word2Vec, 3), *((Definition2Vec, version) for version in (1, 2, 3, 4))],
)
def test_each_format_loads_and_trains(model_class, version):
    """The files were trained on `NOTES`. A new format adds files and changes none."""
    model = model_class.load(
        Path(__file__).parents[2] / "saved" / f"{model_class.__name__.lower()}-{version}.model"
    )
    terms = ["itch", "chest"] if model_class is Word2Vec else ["Exzema", "angina"]
    for _ in "before", "after":
        assert model.wv.most_similar_to_given("scaly", terms) == terms[0]
        assert model.wv.most_similar_to_given("pulse", terms) == terms[1]
        model.build_vocab([HEART, SKIN], update=True)
        model.train([HEART, SKIN], total_examples=2, epochs=1)


def read_all_outputs(model, output_directory):
    """Return the bytes of every file that `model` writes, in lowercase."""
    model.save(output_directory / "model", sep_limit=0)
    model.wv.save(str(output_directory / "vectors"))
    model.wv.export(output_directory / "vectors.txt", min_patients=1)
    content = b"".join(path.read_bytes() for path in output_directory.iterdir())
    return content.lower()


def test_rare_words_are_in_no_saved_file_but_rare_terms_are_kept(model, tmp_path):
    assert "psoriasis" in model.wv.key_to_index
    assert model.left_out == {"rare words": 6}
    assert "Zbigniew eczema" not in model.wv  # a query fills the caches
    content = read_all_outputs(model, tmp_path)
    assert b"eczema" in content
    for private_text in "zbig", "88417723", NOTES[0]:
        assert private_text.encode() not in content


def test_privacy_scan_detects_leaks_in_the_vocabulary_and_in_the_glossary(tmp_path):
    glossary = GLOSSARY | {"gout": f"{NOTES[0]}."}
    model = Definition2Vec.from_texts(NOTES, glossary, min_notes=1, epochs=1, **OPTIONS)
    content = read_all_outputs(model, tmp_path)
    assert b"zbig" in content
    assert NOTES[0].encode() in content


@pytest.mark.parametrize("update", [False, True])
def test_outputs_do_not_overwrite_the_notes_or_the_glossary(update, tmp_path):
    notes_path, glossary_path = tmp_path / "notes.csv", tmp_path / "terms.csv"
    pd.DataFrame({"text": NOTES}).to_csv(notes_path, index=False)
    glossary_path.write_text("term,definition\neczema,Itch and redness.\n")
    notes, glossary = read_notes(notes_path), load_glossary("table", glossary_path)
    if update:
        model = Definition2Vec.from_texts(NOTES, GLOSSARY, epochs=1, **OPTIONS)
        model.definitions = glossary
        model.update_from_texts(notes)
    else:
        model = Definition2Vec.from_texts(notes, glossary, epochs=1, **OPTIONS)
    for path in notes_path, glossary_path:
        content = path.read_bytes()
        for write in (
            model.save,
            model.wv.save,
            partial(model.wv.export, format="text"),
            partial(model.write_vectors, NOTES),
        ):
            with pytest.raises(InputError, match="overwrite an input"):
                write(path)
        assert path.read_bytes() == content
