"""An object does not overwrite the files that it was made from."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
from gensim.models.word2vec import LineSentence, PathLineSentences, Text8Corpus

import gensim_clinical as gc
from gensim_clinical import InputError
from gensim_clinical.cli import main
from gensim_clinical.persistence.input_files import get_input_files

TEXT = "a cough\nsome gout\n"
TERMS = "term,definition\ngout,a sore joint\n"
TEXT_OPTIONS = {"vector_size": 4, "epochs": 1, "min_count": 1, "min_notes": 1}


def build_word2vec(*args, **kwargs):
    model = gc.Word2Vec(min_count=1, vector_size=4)
    model.build_vocab(*args, **kwargs)
    return model


def train_on_notes(path):
    return gc.Definition2Vec.from_texts(gc.read_notes(path), {"gout": "a joint"}, **TEXT_OPTIONS)


def train_with_glossary(path):
    glossary = gc.load_glossary("table", path)
    return gc.Definition2Vec.from_texts(TEXT.splitlines(), glossary, **TEXT_OPTIONS)


def check_overwrite_is_rejected(path, *writers):
    """Check that no writer replaces `path`, directly or through a symbolic or hard link."""
    content = path.read_bytes()
    (symbolic_link := path.with_stem("symbolic")).symlink_to(path)
    os.link(path, hard_link := path.with_stem("hard"))
    for target in path, symbolic_link, hard_link:
        for write in writers:
            with pytest.raises(InputError, match="would overwrite an input file"):
                write(target)
    assert path.read_bytes() == content


def list_vector_writers(wv):
    return [
        wv.save,
        wv.save_word2vec_format,
        partial(wv.save_word2vec_format, append=True),
        lambda path: wv.save_word2vec_format(path.with_name("vectors.txt"), fvocab=path),
        partial(wv.export, format="parquet"),
    ]


MODEL_BUILDERS = {
    "notes.txt": (TEXT, train_on_notes),
    "corpus.txt": (TEXT, lambda path: build_word2vec(corpus_file=path)),
    "text8": (TEXT, lambda path: build_word2vec(Text8Corpus(str(path)))),
    "line": (TEXT, lambda path: build_word2vec(LineSentence(str(path)))),
    "lines": (TEXT, lambda path: build_word2vec(PathLineSentences(str(path)))),
    "terms.csv": (TERMS, train_with_glossary),
}


@pytest.mark.parametrize("name", MODEL_BUILDERS)
def test_text_model_does_not_overwrite_training_data(name, tmp_path):
    content, build_model = MODEL_BUILDERS[name]
    (path := tmp_path / name).write_text(content)
    model = build_model(path)
    check_overwrite_is_rejected(path, model.save, *list_vector_writers(model.wv))


@pytest.mark.keras
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"p,v,c\n1,1,a\n1,2,b\n", {"patient": "p", "visit": "v", "codes": "c"}),
        (pickle.dumps([[1], [2]], 0), {"format": "med2vec"}),
    ],
)
def test_med2vec_does_not_overwrite_visits(content, options, tmp_path):
    (path := tmp_path / "visits.csv").write_bytes(content)
    model = gc.Med2Vec.from_visits(gc.read_visits(path, **options), code_size=2, visit_size=2)
    check_overwrite_is_rejected(path, *list_vector_writers(model.wv))


@pytest.mark.parametrize(
    ("source", "content"),
    [("table", TERMS), ("obo", '[Term]\nid: X:1\nname: gout\ndef: "sore" []\n')],
)
def test_glossary_does_not_overwrite_source(source, content, tmp_path):
    (path := tmp_path / "terms.txt").write_text(content)
    check_overwrite_is_rejected(path, gc.load_glossary(source, path).save)


def test_result_does_not_overwrite_rated_pairs(word2vec, tmp_path):
    rows = "".join(f"waa,wb{letter},{score}\n" for score, letter in enumerate("abcdefgh"))
    (path := tmp_path / "pairs.csv").write_text("term1,term2,score\n" + rows)
    result = gc.evaluate("similarity", word2vec, pairs=path)
    check_overwrite_is_rejected(path, result.save, result.to_csv)


def test_input_paths_are_copied_but_not_pickled(tmp_path):
    (path := tmp_path / "private-name.txt").write_text(TEXT)
    wv = build_word2vec(corpus_file=path).wv
    check_overwrite_is_rejected(path, copy.deepcopy(wv).save)
    assert b"private-name" not in pickle.dumps(wv)


TABLE_WRITERS = {
    "notes.parquet": pd.DataFrame.to_parquet,
    "notes.xlsx": pd.DataFrame.to_excel,
    "notes.jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    "notes.csv.gz": pd.DataFrame.to_csv,
    "notes.csv.zip": pd.DataFrame.to_csv,
}


@pytest.mark.parametrize("name", TABLE_WRITERS)
def test_notes_and_visits_record_table_of_any_format(name, tmp_path):
    TABLE_WRITERS[name](pd.DataFrame({"p": [1], "text": ["a"]}), path := tmp_path / name)
    assert get_input_files(gc.read_notes(path)) == (path,)
    assert get_input_files(gc.read_visits(path, patient="p", visit="p", codes="text")) == (path,)


def test_projector_directory_is_validated(word2vec, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    word2vec.wv.export("~/p", format="projector")
    for name, cause in ("~/no/p", "does not exist"), ("~/p/keys.tsv", "is a file"):
        with pytest.raises(InputError, match=cause):
            word2vec.wv.export(name, format="projector")


@pytest.mark.parametrize(("name", "extension"), [("m.bin", "npy"), ("m.gz", "npz")])
@pytest.mark.parametrize("fixture_name", ["word2vec", "definition2vec"])
def test_loaded_model_replaces_its_files_but_its_vectors_do_not(
    fixture_name, name, extension, request, tmp_path
):
    original = request.getfixturevalue(fixture_name)
    original.save(path := tmp_path / name, sep_limit=0)
    model = type(original).load(path)
    files = list(tmp_path.iterdir())
    assert tmp_path / f"{name}.wv.vectors.{extension}" in files
    for file in files:
        for write in list_vector_writers(model.wv):
            with pytest.raises(InputError, match="would overwrite an input file"):
                write(file)
    model.comment = "updated"
    model.save(path, sep_limit=0)
    assert type(original).load(path).comment == "updated"


def test_vectors_do_not_replace_keras_file(word2vec, tmp_path):
    (path := tmp_path / "m.keras").write_text("a model")
    with pytest.raises(InputError, match="for a whole Med2Vec"):
        word2vec.wv.save(path)
    assert path.read_text() == "a model"


def test_pipe_is_written_and_not_replaced(word2vec, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        descriptor = os.open(path, os.O_RDWR)  # so that opening either end does not block
        with path.open("rb") as pipe:
            read = pool.submit(pipe.read)
            try:
                word2vec.wv.save_word2vec_format(path)
            finally:
                os.close(descriptor)
            assert read.result().count(b"\n") == 1 + len(word2vec.wv)
    assert path.is_fifo()


def test_output_that_was_read_can_be_written_again(word2vec, tmp_path):
    for _ in "first", "again":
        word2vec.wv.export(tmp_path / "v.parquet")
        assert "key" in gc.Table(tmp_path / "v.parquet")
        gc.Glossary.of({"gout": "sore"}).save(tmp_path / "my.glossary")
        assert len(gc.load_glossary(tmp_path / "my.glossary")) == 1


def test_demo_validates_outputs_before_training(tmp_path, capsys):
    (tmp_path / "visits.html").mkdir()
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "visits.html" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["visits.html"]
