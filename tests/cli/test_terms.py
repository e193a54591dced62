import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import Definition2Vec, Glossary, evaluate
from gensim_clinical.cli import main
from gensim_clinical_plugins.sources import open_glossary

GLOSSARY = """Word;Meaning
heart attack;Death of heart muscle with chest pain.
chest pain;Pain in the chest.
cough;A sudden breath out of the lungs.
wheeze;A whistle in the lungs.
angina;Chest pain from the heart.
"""
DEFINITIONS = "--definitions table terms.csv term=word definition=meaning"


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("terms")
    texts = ["Heart attack with chest pain", "Cough and a wheeze"] * 30
    rows = [f"{i},ward,{text} on day {i}." for i, text in enumerate(texts)]
    rows += [f"99,ward,Mr Zebedee has a cough {i}." for i in range(9)]
    rows += [f"{i},lab,Sodium is {i}." for i in range(9)]
    (directory / "notes.csv").write_text("\n".join(["id,kind,story", *rows]))
    (directory / "terms.csv").write_text(GLOSSARY)
    command = f"train-terms notes.csv --column story --patient id --where kind=ward {DEFINITIONS}"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert main(f"{command} --vector-size 12 --set negative=3 --out m.model".split()) == 0
    return directory


@pytest.fixture(autouse=True)
def working_directory(training_directory, tmp_path, monkeypatch):
    shutil.copytree(training_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_options_are_passed_to_the_reader_and_the_model():
    model = Definition2Vec.load("m.model")
    assert (model.vector_size, model.negative) == (12, 3)
    assert "heart_attack" in model.wv.key_to_index
    assert not {"zebedee", "sodium"} & set(model.wv.key_to_index)


def test_open_glossary_is_the_default(run_command, tmp_path, monkeypatch):
    vocabularies = [Glossary.of({"cough": "A sudden breath out."})]
    monkeypatch.setattr(open_glossary, "_iter_vocabularies", lambda: vocabularies)
    monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(tmp_path))
    run_command("train-terms notes.csv --column story --patient id --epochs 1 --out n.model")
    assert list(Definition2Vec.load("n.model").definitions) == list(vocabularies[0])


def test_encode_notes_writes_the_model_vectors_with_patient_ids(run_command):
    result = run_command(
        "encode-notes m.model notes.csv --patient id --where kind=ward --out v.parquet"
    )
    assert (result["rows"], sum(result["left_out"].values())) == (69, 9)
    notes, written = pd.read_csv("notes.csv", dtype=str)[:69], pd.read_parquet("v.parquet")
    expected = Definition2Vec.load("m.model").encode(notes["story"])
    assert expected.any()
    assert np.allclose(np.stack(written["vector"]), expected)
    assert list(written["patient"]) == list(notes["id"])


def test_similar_matches_most_similar(run_command):
    wv = Definition2Vec.load("m.model").wv
    neighbours = run_command("similar m.model 'Heart Attack' angina --topn 3")
    for query in "Heart Attack", "angina":
        rows = [(row["key"], row["similarity"]) for row in neighbours[query]]
        assert rows == wv.most_similar(query, topn=3)
    assert (
        run_command("similar m.model 'heart attack' --unseen")["heart attack"][0]["key"] == "angina"
    )


def test_gensim_loads_the_export(run_command):
    assert run_command("export m.model --out v.bin")["format"] == "binary"
    gensim_vectors = KeyedVectors.load_word2vec_format("v.bin", binary=True)
    assert np.array_equal(
        gensim_vectors["heart_attack"], Definition2Vec.load("m.model").wv["heart attack"]
    )
    assert len(run_command("similar v.bin cough --topn 2")["cough"]) == 2


def test_evaluate_matches_the_library_function(run_command):
    Path("pairs.txt").write_text("cough\twheeze\t9\ncough\tangina\t2\nangina\theart attack\t8\n")
    expected = evaluate("similarity", Definition2Vec.load("m.model"), pairs="pairs.txt")
    assert (
        run_command("evaluate similarity m.model --pairs pairs.txt")["metrics"] == expected.metrics
    )


TRAIN_COMMAND = f"train-terms notes.csv {DEFINITIONS}"


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{TRAIN_COMMAND} --out notes.csv", "which is an input"),
        (f"{TRAIN_COMMAND} --out ./terms.csv", "which is an input"),
        (f"train-terms 'n*.csv' {DEFINITIONS} --out notes.csv", "which is an input"),
        (f"train-terms . {DEFINITIONS} --out notes.csv", "which is an input"),
        ("export m.model --out m.model --format text", "which is an input"),
        (f"{TRAIN_COMMAND} --out missing/m.model", "the directory missing does not exist"),
        (f"{TRAIN_COMMAND} --out .", "must be a file"),
        (f"{TRAIN_COMMAND} --out m.keras", "m.model"),
        (f"{TRAIN_COMMAND} --out n.model --column txt", "no column 'txt'"),
        (f"{TRAIN_COMMAND} --out n.model --epochs 0", "at least 1"),
        (f"{TRAIN_COMMAND} --out n.model --seed -1", "at least 0"),
        (f"{TRAIN_COMMAND} --out n.model --set vector_size=0", "vector_size must be at least 1"),
        (f"{TRAIN_COMMAND} --out n.model --set sample=[1]", "sample must be a number"),
        ("demo --out notes.csv", "must be a directory"),
        (f"{TRAIN_COMMAND} --out n.model --set negativ=3", "did you mean 'negative'"),
        (f"{TRAIN_COMMAND} --out n.model --colum story", "unknown arguments: --colum story"),
        ("train-terms notes.csv --out n.model --definitions ulms", "did you mean 'umls'"),
        ("train-terms missing.csv --out n.model --definitions hpo", "no such file: missing.csv"),
        ("similar m.model qqqqxxxx", "qqqqxxxx"),
        ("similar missing.model cough", "no such file"),
        ("similar notes.csv cough", "neither a whole saved model"),
        ("export m.model --out v.xlsx", "format must be one of"),
        ("evaluate similarty m.model", "did you mean 'similarity'"),
        ("evaluate similarity m.model", "required: --pairs"),
        ("encode m.model notes.csv --out v.csv", "needs a History2Vec or Med2Vec"),
        ("encode-notes m.keras notes.csv --out v.csv", "needs a Definition2Vec"),
        ("encode-notes m.model notes.csv --out notes.csv", "which is an input"),
        ("encode-notes m.model notes.csv --out v.npy", "must end in .csv or .parquet"),
        ("plugins css", "did you mean 'ccs'"),
    ],
)
def test_invalid_input_prints_one_line_and_modifies_no_file(get_error, command_line, message):
    original_files = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in get_error(command_line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_files


def test_a_link_is_not_replaced(get_error):
    Path("link.txt").symlink_to("notes.csv")
    assert "is a link" in get_error("export m.model --out link.txt")
    assert Path("link.txt").is_symlink()


def test_plugins_are_listed_with_their_options(run_command):
    listing = run_command("plugins")
    assert {"table", "obo", "hpo", "icd"} <= {
        row["name"] for row in listing["clinical_definition_sources"]
    }
    assert listing["broken"] == {}
    assert "pairs" in run_command("plugins similarity")["clinical_evaluators"][0]["options"]


def test_training_on_unmodified_mtsamples(run_command, data_directory):
    notes, glossary = (
        data_directory / "text/mtsamples/mtsamples.csv.gz",
        data_directory / "text/glossary/glossary.csv.gz",
    )
    result = run_command(f"train-terms {notes} --glossary {glossary} --epochs 1 --out mt.model")
    withheld_count = run_command("export mt.model --out mt.bin")["withheld"]
    gensim_vectors = KeyedVectors.load_word2vec_format("mt.bin", binary=True)
    assert len(gensim_vectors) + withheld_count == result["terms"] > 10_000
    assert 0 < withheld_count < len(gensim_vectors)
    assert gensim_vectors.similarity("nausea", "vomiting") > gensim_vectors.similarity(
        "nausea", "suture"
    )


def test_similar_prints_the_known_terms_before_it_fails(capsys):
    assert main(["similar", "m.model", "qqzzv", "angina", "--json"]) == 2
    output = capsys.readouterr()
    assert list(json.loads(output.out)) == ["angina"]
    assert "qqzzv" in output.err


@pytest.mark.parametrize(
    ("argument", "queries"),
    [("'Angina, Stable'", {"Angina, Stable"}), ("1,25-diol,angina", {"1,25-diol", "angina"})],
)
def test_comma_within_a_term_does_not_separate_queries(run_command, argument, queries):
    run_command(f"evaluate neighbours m.model --queries {argument} --out neighbours.csv")
    assert set(pd.read_csv("neighbours.csv")["query"]) == queries
