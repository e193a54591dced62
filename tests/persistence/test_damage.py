"""Loading of files that are truncated, corrupted, of another type or from a later release."""

import json
import pickle
import re
import shutil
import zipfile
from functools import partial
from pathlib import Path

import gensim
import numpy as np
import pytest

import gensim_clinical as gc
from gensim_clinical import InputError
from gensim_clinical.cli import main
from gensim_clinical.loading import load_model, load_vectors
from gensim_clinical.persistence import gensim_format

TESTS = Path(__file__).parent.parent
NOTE = b"chest pain in Jane Doe\nseen today\n"  # read as a pickle, it imports "hest pain in..."


def generate_damaged_copies(original, offset_count=12):
    """Yield `original` truncated, and with one bit flipped, at offsets before its trailer."""
    for offset in np.linspace(0, len(original) - 200, offset_count).astype(int):
        yield original[:offset]
        yield original[:offset] + bytes([original[offset] ^ 4]) + original[offset + 1 :]


def get_error_message(load, path):
    with pytest.raises(InputError, match=path.name) as error_info:
        load(path)
    error = error_info.value
    assert "Jane" not in f"{error}{error.__cause__}{error.__context__}"
    return str(error)


@pytest.mark.parametrize("name", ["m.model", "m.model.gz", "m.model.bz2"])
def test_damaged_pickle_is_rejected(name, word2vec, definition2vec, tmp_path):
    for model in word2vec, definition2vec, word2vec.wv, definition2vec.wv:
        model.save(path := tmp_path / name)
        assert type(load_model(path)) is type(model)
        for content in *generate_damaged_copies(path.read_bytes(), 6), NOTE:
            path.write_bytes(content)
            for load in type(model).load, load_model:
                assert re.search("not a valid|neither", get_error_message(load, path))


@pytest.mark.parametrize("model_class", [gc.Word2Vec, gc.Definition2Vec])
def test_truncated_file_without_trailer_is_rejected(model_class, tmp_path):
    original = (TESTS / "saved" / f"{model_class.__name__.lower()}-1.model").read_bytes()
    for end in np.linspace(0, len(original) - 1, 12).astype(int):
        (tmp_path / "m.model").write_bytes(original[:end])
        assert "not a valid" in get_error_message(model_class.load, tmp_path / "m.model")


def test_damaged_sidecar_is_rejected(word2vec, tmp_path):
    path, sidecar = tmp_path / "m.model", tmp_path / "m.model.wv.vectors.npy"
    word2vec.save(path, sep_limit=0)
    np.save(sidecar, word2vec.wv.vectors + 1)
    assert f"{sidecar.name} is damaged, or was not saved with" in get_error_message(
        gc.Word2Vec.load, path
    )
    sidecar.write_bytes(sidecar.read_bytes()[:-4])
    for mmap in None, "r":
        assert "truncated" in get_error_message(
            lambda path, mmap=mmap: gc.Word2Vec.load(path, mmap), path
        )
    sidecar.unlink()
    assert get_error_message(gc.Word2Vec.load, path) == f"no such file: {sidecar}"


def test_renamed_file_with_trailer_loads_in_gensim(word2vec, tmp_path):
    word2vec.save(tmp_path / "old", sep_limit=0)
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_name(file.name.replace("old", "new")))
    for model_class in gensim.models.Word2Vec, gc.Word2Vec:
        assert np.array_equal(
            model_class.load(str(tmp_path / "new")).wv.vectors, word2vec.wv.vectors
        )


def test_error_names_class_in_file(word2vec, tmp_path):
    word2vec.save(model := tmp_path / "m.model")
    word2vec.wv.save(vectors := tmp_path / "m.kv")
    (other := tmp_path / "other.pickle").write_bytes(pickle.dumps({"Jane": 1}))
    for model_class, path, expected in [
        (gc.Word2Vec, vectors, "contains a Vectors"),
        (gc.Definition2Vec, model, "contains a Word2Vec"),
        (gc.CodeVectors, vectors, "contains a Vectors"),
        (gc.Word2Vec, other, "another file type"),
        (gc.Word2Vec, TESTS / "saved" / "med2vec-1.keras", "another file type"),
        (gc.Word2Vec, tmp_path, "is a directory"),
        (gc.Glossary, model, "another file type"),
    ]:
        assert expected in get_error_message(model_class.load, path)


def test_parser_error_is_not_chained(tmp_path):
    (path := tmp_path / "v.txt").write_text("2 1\na 1\nb Jane\n")
    for load in load_vectors, gc.Vectors.load_word2vec_format:
        assert "not a valid" in get_error_message(load, path)


def test_oversized_header_raises_memory_error(tmp_path):
    (path := tmp_path / "v.bin").write_bytes(b"%d 300\na \0\0\0\0" % 10**15)
    with pytest.raises(MemoryError, match=r"v\.bin: it needs more memory"):
        load_vectors(path)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.txt.gz"])
def test_truncated_export_is_rejected(name, word2vec, tmp_path):
    word2vec.wv.export(path := tmp_path / name)
    original = path.read_bytes()
    for end in np.linspace(0, len(original) - 20, 12).astype(int):
        path.write_bytes(original[:end])
        assert re.search("not a valid|neither", get_error_message(load_vectors, path))


def test_missing_class_is_not_reported_as_damage(word2vec, tmp_path, monkeypatch):
    word2vec.save(tmp_path / "m.model")
    monkeypatch.setitem(vars(gc), "__getattr__", partial(getattr, object()))
    monkeypatch.setitem(vars(gc), "Word2Vec", type(word2vec))
    monkeypatch.delitem(vars(gc), "Vectors", raising=False)
    for path in tmp_path / "m.model", TESTS / "saved" / "word2vec-1.model":
        assert "needs code that is missing here" in get_error_message(gc.Word2Vec.load, path)


def test_other_encoding_raises_unicode_decode_error(tmp_path):
    (path := tmp_path / "v.txt").write_bytes(b"1 2\nJane\xe9 1 2\n")
    assert "encoding=" in get_error_message(gc.Vectors.load_word2vec_format, path)
    with pytest.raises(UnicodeDecodeError) as error:
        gc.Vectors.load_word2vec_format(path)
    assert (error.value.object, error.value.__context__) == (b"", None)
    assert "Jane\xe9" in gc.Vectors.load_word2vec_format(path, encoding="latin-1")


def test_newer_format_is_rejected(word2vec, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(word2vec, "format_version", 99)
        word2vec.save(tmp_path / "m.model")
        patch.setattr(gensim_format, "_FORMAT_VERSION", 99)
        word2vec.wv.save(tmp_path / "m.kv")
    for name in "m.model", "m.kv":
        assert "version 99, and this release" in get_error_message(load_vectors, tmp_path / name)


@pytest.mark.keras
def test_damaged_keras_file_is_rejected(med2vec, tmp_path):
    med2vec.save(path := tmp_path / "m.keras")
    original = path.read_bytes()
    for member in zipfile.ZipFile(path).infolist():
        offset = member.header_offset + member.compress_size // 2 + 50
        for content in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 4]) + original[offset + 1 :],
            NOTE,
        ):
            path.write_bytes(content)
            assert "not a valid .keras file" in get_error_message(gc.Med2Vec.load, path)
            if member.filename.endswith(("config.json", ".npz")):  # the members that vectors need
                assert "not a valid .keras file" in get_error_message(load_vectors, path)


def write_keras_file(path, config):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("config.json", json.dumps(config))


@pytest.mark.parametrize(
    "command",
    [
        "similar {} a",
        "export {} --out v.txt",
        "report {} --out r.html",
        pytest.param("evaluate similarity {} --pairs v.csv", marks=pytest.mark.keras),
        pytest.param("encode {} v.csv --out e.npy --patient p --codes c", marks=pytest.mark.keras),
    ],
)
def test_command_reports_invalid_model_in_one_line(
    command, word2vec, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("v.csv").write_text("p,c\n1,a\n")
    word2vec.save("valid.model")
    Path("truncated.model").write_bytes(Path("valid.model").read_bytes()[:999])
    shutil.copy("valid.model", "pickle.keras")
    write_keras_file("list.keras", [])
    write_keras_file("other.keras", {"class_name": "Sequential", "config": {}})
    write_keras_file("later.keras", {"config": {"format_version": 99, "vocabulary": ""}})
    causes = {"pickle.keras": "not a valid", "list.keras": "not a valid"}
    causes |= {"other.keras": "contains a Sequential", "later.keras": "upgrade"}
    causes |= {
        "truncated.model": "needs a History2Vec or Med2Vec"
        if "encode" in command
        else "not a valid"
    }
    original_files = set(tmp_path.iterdir())
    for name, cause in causes.items():
        assert main(command.format(name).split()) == 2
        last_line = capsys.readouterr().err.splitlines()[-1]
        assert name in last_line
        assert cause in last_line
    assert set(tmp_path.iterdir()) == original_files
