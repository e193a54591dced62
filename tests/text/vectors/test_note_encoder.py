"""Note encoding: values, streaming, output files and pickling."""

import pickle
import subprocess
import sys
from itertools import count, islice

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import Definition2Vec, InputError, read_notes
from gensim_clinical.text.corpus import encoded
from gensim_clinical.text.io import note_batches

GLOSSARY = {"heart attack": "Blocked coronary artery.", "angina": "Coronary pain."}
NOTES = [*(f"Heart attack with pain, day {day}" for day in range(20)), "Zbigniew has pain"]
OPTIONS = {"vector_size": 16, "workers": 1, "epochs": 2}


@pytest.fixture(scope="module")
def model():
    return Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(note_batches, "_MAX_BATCH_NOTES", 4)


def test_note_vector_is_the_mean_of_its_known_tokens(model):
    pain, attack, angina = (
        model.wv.get_vector(term, norm=True) for term in ("pain", "heart attack", "angina")
    )
    rows = model.encode(["Pain, pain; heart attacks.", "Mr Paine: angina", "", "Zbigniew"])
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows[:2], [(2 * pain + attack) / 3, angina], atol=1e-6)
    assert not rows[2:].any()
    assert model.encode([]).shape == (0, 16)


def test_words_learned_in_another_case_are_encoded():
    model = Definition2Vec([["Chest", "Pain"]] * 5, **OPTIONS)
    expected = model.wv.get_vector("Chest", norm=True)
    np.testing.assert_allclose(model.encode(["Chest", "chest"]), [expected] * 2, atol=1e-6)


def test_prefetch_is_bounded_on_an_infinite_iterator(model, small_batches):
    note_counter = count()
    batches = model.encode_batches(NOTES[number % 21] for number in note_counter)
    rows = np.concatenate(list(islice(batches, 5)))
    assert next(note_counter) <= 28
    np.testing.assert_allclose(rows, model.encode(NOTES[:20]), atol=1e-6)


def test_spilled_tokens_train_the_same_model(small_batches, monkeypatch):
    model = Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS)
    monkeypatch.setattr(encoded, "MAX_MEMORY_BYTES", 16)
    streamed = Definition2Vec.from_texts(iter(NOTES), GLOSSARY, **OPTIONS)
    assert streamed.wv.index_to_key == model.wv.index_to_key
    np.testing.assert_array_equal(streamed.wv.vectors, model.wv.vectors)


def test_written_vectors_have_note_indices_and_patient_ids(model, small_batches, tmp_path):
    table = pd.DataFrame({"text": NOTES, "patient_id": [f"p{n // 2}" for n in range(21)]})
    assert (
        model.write_vectors(read_notes(table, patient="patient_id"), tmp_path / "v.parquet") == 21
    )
    written = pd.read_parquet(tmp_path / "v.parquet")
    assert (list(written.note), list(written.patient)) == (list(range(21)), list(table.patient_id))
    np.testing.assert_array_equal(np.stack(written.vector), model.encode(NOTES))
    model.write_vectors(iter(NOTES), tmp_path / "v.csv")
    written = pd.read_csv(tmp_path / "v.csv", index_col="note")
    np.testing.assert_allclose(written, model.encode(NOTES), atol=1e-6)


@pytest.mark.parametrize(
    ("notes", "name", "cause"),
    [(NOTES, "v.xlsx", "must end in"), ([], "v.csv", "no notes"), ("text", "v.csv", "read_notes"),
     ([*NOTES, 7], "v.csv", "must be a string")],
)  # fmt: skip
def test_rejected_write_leaves_no_file(model, small_batches, tmp_path, notes, name, cause):
    with pytest.raises(InputError, match=cause):
        model.write_vectors(notes, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_untrained_model_cannot_encode():
    with pytest.raises(InputError, match="before build_vocab"):
        Definition2Vec(definitions=GLOSSARY).encode(NOTES)


def test_pickled_encoder_works_in_a_subprocess_and_contains_no_notes(model):
    notes = [*NOTES, "Okonkwo has angina"]
    rows, tokens = model.encode(notes), list(map(model.tokenizer, notes))
    pickled = pickle.dumps((model.encoder, model.tokenizer))
    for forbidden in b"zbigniew", b"okonkwo", b"with pain", b"input_rows":
        assert forbidden not in pickled.lower()
    program = (
        "import pickle, sys; (encode, tokenize), notes = (pickle.load(sys.stdin.buffer) for _ in "
        "'12'); pickle.dump((encode(notes), list(map(tokenize, notes))), sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], input=pickled + pickle.dumps(notes)
    )
    np.testing.assert_array_equal(pickle.loads(output)[0], rows)
    assert pickle.loads(output)[1] == tokens


@pytest.mark.parametrize("one_per", [None, "line"])
def test_write_does_not_overwrite_the_notes(model, tmp_path, one_per):
    content = "id,text\n1,Heart attack with pain\n"
    (path := tmp_path / "notes.csv").write_text(content)
    with pytest.raises(InputError, match="overwrite an input"):
        model.write_vectors(read_notes(path, one_per=one_per), path)
    assert path.read_text() == content


def test_blank_and_retracted_notes_keep_their_rows(model, small_batches, tmp_path):
    table = pd.DataFrame(
        {
            "Note ID": list("abcdef"),
            "type": ["x", "y", "x", "x", "x", "x"],
            "ISERROR": [None, None, None, 1, None, None],
            "text": ["Pain all day long", "Day", None, "Pain", " ", "Heart attack"],
        }
    )
    expected = model.encode(["Pain all day long", "Day", "", "", "", "Heart attack"])
    np.testing.assert_allclose(model.encode(read_notes(table)), expected, atol=1e-6)
    np.testing.assert_allclose(model.encode(table["text"][:3]), expected[:3], atol=1e-6)
    model.write_vectors(read_notes(table, where={"type": "x"}), tmp_path / "v.parquet")
    written = pd.read_parquet(tmp_path / "v.parquet")
    assert (list(written.note), list(written.note_id)) == ([0, 2, 3, 4, 5], list("acdef"))
    np.testing.assert_allclose(np.stack(written.vector), expected[written.note], atol=1e-6)


def test_vectors_of_text_files_have_the_file_names(model, tmp_path):
    for name, text in ("a.txt", ""), ("b.txt", "Pain"):
        (tmp_path / name).write_text(text)
    model.write_vectors(read_notes(tmp_path), tmp_path / "v.csv")
    note_ids = pd.read_csv(tmp_path / "v.csv")["note_id"]
    assert list(note_ids) == [str(tmp_path / "a.txt"), str(tmp_path / "b.txt")]


def test_each_context_is_orthogonal_and_preserves_similarities(model):
    templates = "{}", "Denies {}", "Father: {}", "Father: no {}"
    angina, pain = (
        model.encode([text.format(term) for text in templates]) for term in ("angina", "pain")
    )
    np.testing.assert_allclose(angina @ angina.T, np.eye(4), atol=1e-5)
    np.testing.assert_allclose(
        (angina * pain).sum(axis=1), model.wv.similarity("angina", "pain"), atol=1e-5
    )
    np.testing.assert_allclose(
        model.encode(["No angina. Pain."])[0], (angina[1] + pain[0]) / 2, atol=1e-6
    )


@pytest.mark.parametrize("vector_size", [2, 7])
def test_negation_changes_vectors_of_any_size(vector_size):
    model = Definition2Vec.from_texts(NOTES, GLOSSARY, **OPTIONS | {"vector_size": vector_size})
    affirmed, negated = model.encode(["Pain", "No pain"])
    assert np.linalg.norm(negated) == pytest.approx(1)
    assert affirmed @ negated < 1e-6


def test_blank_note_of_a_single_column_keeps_its_row(model, tmp_path):
    pd.DataFrame({"text": ["Pain", None, "Angina"]}).to_csv(tmp_path / "n.csv", index=False)
    assert model.encode(read_notes(tmp_path / "n.csv")).any(axis=1).tolist() == [True, False, True]


def test_blank_lines_are_rows_except_at_the_end_of_a_file(model, tmp_path):
    (tmp_path / "n.txt").write_text("Pain\n\nAngina\n\n \n")
    vectors = model.encode(read_notes(tmp_path / "n.txt"))
    assert vectors.any(axis=1).tolist() == [True, False, True]
