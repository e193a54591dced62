"""The minimum patient count of exports and reports."""

import json

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import Definition2Vec, InputError, Report, Word2Vec, load_vectors, read_notes
from gensim_clinical.cli import main

GLOSSARY = {"Paget": "A bone disease.", "rash": "Red skin."}
TEXTS = [f"Rash on day {day}" for day in range(12)] + [f"Mrs Paget, {day}" for day in range(6)]
TABLE = pd.DataFrame({"MRN": [*range(12), *[99] * 6], "text": TEXTS})
OPTIONS = {"vector_size": 8, "epochs": 1, "workers": 1}


@pytest.fixture(scope="module")
def model():
    return Definition2Vec.from_texts(read_notes(TABLE), GLOSSARY, **OPTIONS)


@pytest.mark.parametrize("format", ["text", "binary", "parquet", "projector"])
def test_export_withholds_the_term_of_one_patient(model, tmp_path, format):
    with pytest.warns(UserWarning, match="1 of 4 keys are withheld.*fewer than 5 patients"):
        assert model.wv.export(tmp_path / "v", format=format) == 1
    content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"rash" in content
    assert b"paget" not in content
    assert model.wv.has_index_for("paget")


def test_save_word2vec_format_withholds_it_from_both_files(model, tmp_path):
    with pytest.warns(UserWarning, match="withheld"):
        model.wv.save_word2vec_format(tmp_path / "v.txt", tmp_path / "counts.txt")
    loaded = load_vectors(tmp_path / "v.txt")
    assert set(loaded.index_to_key) == {"rash", "on", "day"}
    np.testing.assert_array_equal(loaded["day"], model.wv["day"])
    assert "paget" not in (tmp_path / "counts.txt").read_text()
    assert loaded.export(tmp_path / "copy.txt") == 0


def test_command_counts_withheld_keys_and_accepts_a_threshold(model, tmp_path, capsys):
    model.save(tmp_path / "m.model")
    command = ["export", str(tmp_path / "m.model"), "--out", str(tmp_path / "v.txt"), "--json"]
    for flags, expected in ([], (3, 1)), (["--min-patients", "1"], (4, 0)):
        assert main(command + flags) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["vectors"], result["withheld"]) == expected


def test_export_without_any_key_is_an_error(model, tmp_path):
    with pytest.raises(InputError, match="4 of 4 keys are withheld"):
        model.wv.export(tmp_path / "v.txt", min_patients=20)
    assert not list(tmp_path.iterdir())


def test_token_lists_withhold_only_the_terms_that_bypassed_min_count(tmp_path):
    sentences = [["rash"]] * 5 + [["paget"]]
    with pytest.warns(UserWarning, match="fewer than 5 occurrences"):
        Definition2Vec(sentences, definitions=GLOSSARY, **OPTIONS).wv.export(tmp_path / "v.txt")
    assert load_vectors(tmp_path / "v.txt").index_to_key == ["rash"]
    assert Word2Vec(sentences, min_count=1, **OPTIONS).wv.export(tmp_path / "v.txt") == 0


def test_report_names_the_unit_that_was_counted(model):
    assert Report(model).left_out == {"seen in fewer than 11 patients": 1}
    by_note = Definition2Vec.from_texts(TEXTS, GLOSSARY, **OPTIONS)
    assert Report(by_note).left_out == {"seen in fewer than 11 notes": 2}
    by_note.update_from_texts(read_notes(TABLE))
    assert list(Report(by_note).left_out) == ["seen in fewer than 11 notes or patients"]


@pytest.mark.parametrize("unit", ["patients", "occurrences"])
def test_vectors_for_all_withholds_rare_and_inferred_keys(model, tmp_path, unit):
    if unit == "occurrences":
        model = Definition2Vec([["rash"]] * 5 + [["paget"]], definitions=GLOSSARY, **OPTIONS)
    keys = ["Paget", "Rash", "paget rash"]
    subset = model.wv.vectors_for_all(iter(keys))
    assert subset.index_to_key == keys
    np.testing.assert_array_equal(subset.vectors, model.wv[keys])
    for wv in subset, subset.vectors_for_all(keys, copy_vecattrs=True):
        with pytest.warns(UserWarning, match=f"2 of 3 keys are withheld.*fewer than 5 {unit}"):
            wv.save_word2vec_format(tmp_path / "v.txt")
        assert load_vectors(tmp_path / "v.txt").index_to_key == ["Rash"]
    assert subset.export(tmp_path / "v.txt", min_patients=1) == 0
    assert len(model.wv.vectors_for_all([])) == 0


def test_vectors_for_all_of_a_file_withholds_nothing_and_protects_the_file(wv, tmp_path):
    wv.export(path := tmp_path / "v.txt")
    loaded = load_vectors(path)
    subset = loaded.vectors_for_all(loaded.index_to_key[:2])
    assert subset.export(tmp_path / "subset.txt") == 0
    with pytest.raises(InputError, match=r"v\.txt"):
        subset.save_word2vec_format(path)
