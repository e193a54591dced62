import csv
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Result, Vectors, evaluate
from gensim_clinical.persistence.input_files import record_input_files
from gensim_clinical.vectors.exports import write_csv

RESULT = Result(
    {"auc": np.float32(0.75), "f1": math.nan},
    intervals={"auc": (0.5, 1.0)},
    details={"note": "<script>$x$", "cases": np.int64(4)},
    baselines={"<b>chance": Result({"auc": 0.5})},
    items={"term": ["=1+1"], "score": [-0.5]},
    evaluator="outcome",
)


def make_vectors(*rows):
    wv = Vectors(2)
    wv.add_vectors(["fever", "<i>pyrexia", "gout"], list(rows))
    return wv


def test_text_compares_the_model_with_baselines():
    assert str(RESULT).split("\n\n")[1].splitlines() == [
        "            auc",
        "this model  0.750",
        "<b>chance   0.500",
    ]


def test_save_and_load_preserve_all_fields_except_items(tmp_path):
    RESULT.save(tmp_path / "r.json")
    loaded = Result.load(tmp_path / "r.json")
    assert loaded.to_dict() == RESULT.to_dict()
    assert str(loaded) == str(RESULT)
    assert "1+1" not in (tmp_path / "r.json").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b", "not a valid result"),
        ("[1]", "not a valid result"),
        ('{"format_version": 9}', "upgrade"),
    ],
)
def test_load_rejects_invalid_files(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Result.load(tmp_path / "r.json")


def test_other_models_become_baselines():
    pairs = [("fever", "<i>pyrexia", 9), ("fever", "gout", 1), ("gout", "<i>pyrexia", 2)]
    good, bad = make_vectors([1, 0], [1, 0.1], [0, 1]), make_vectors([1, 0], [0, 1], [1, 0.1])
    result = evaluate("similarity", good, pairs=pairs, against={"bad": bad})
    assert result.metrics["spearman"] == pytest.approx(1)
    assert result.baselines["bad"].metrics["spearman"] == pytest.approx(-1)
    with pytest.raises(InputError, match="against must map"):
        evaluate("similarity", good, pairs=pairs, against=[bad])


def test_csv_escapes_formulas_and_preserves_numbers(tmp_path):
    texts = ["=1+1", "+x", "-2+3", "@SUM(A1)", "\tx", " =1", "-7", 'a,"b"\n=c']
    columns = {"=name": texts, "number": [-0.5] * 8, "mixed": [1, "=x", None, [1]] * 2}
    write_csv(tmp_path / "a.csv", columns | {"kinds": pd.Categorical(texts)})
    with (tmp_path / "a.csv").open(newline="") as file:
        names, numbers, mixed, kinds = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", *(f"'{text}" for text in texts[:6]), *texts[6:])
    assert kinds[1:] == names[1:]
    assert set(numbers[1:]) == {"-0.5"}
    assert mixed[1:5] == ("1", "'=x", "", "[1]")


def test_items_are_written_as_csv(tmp_path):
    RESULT.to_csv(tmp_path / "a.csv")
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == {"term": ["'=1+1"], "score": [-0.5]}
    with pytest.raises(InputError, match="no items"):
        Result({"auc": 1}).to_csv(tmp_path / "b.csv")


def test_result_html_escapes_text():
    html = RESULT._repr_html_()
    assert "0.750  (0.500 to 1.000)" in html
    assert "&lt;b&gt;chance" in html
    assert "<script" not in html


def test_vectors_html_omits_rare_keys():
    wv = make_vectors([1, 0], [1, 0.1], [0, 1])
    assert "3 vectors of size 2" in wv._repr_html_()
    wv.expandos["patients"] = np.array([50, 11, 10])
    assert "&lt;i&gt;pyrexia" in wv._repr_html_()
    assert "gout" not in wv._repr_html_()
    assert "0 vectors" in Vectors(2)._repr_html_()


@pytest.mark.parametrize("method", ["save", "to_csv"])
@pytest.mark.parametrize("location", ["pairs.csv", "*.csv", ["pairs.csv"]])
def test_output_cannot_overwrite_an_input(method, location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = "fever,gout,1\nfever,<i>pyrexia,9\ngout,<i>pyrexia,2\n"
    (tmp_path / "pairs.csv").write_text(content)
    wv, other = make_vectors([1, 0], [1, 0.1], [0, 1]), make_vectors([1, 0], [0, 1], [1, 1])
    for model, name in (wv, "model.kv"), (other, "other.kv"):
        model.save(name)
        record_input_files(model, name)
    result = evaluate("similarity", wv, pairs=location, against={"other": other}, resamples=0)
    for writer in result, result.baselines["other"]:
        for name in "pairs.csv", "model.kv", "other.kv":
            with pytest.raises(InputError, match="overwrite an input"):
                getattr(writer, method)(name)
    assert (tmp_path / "pairs.csv").read_text() == content
    getattr(result, method)("output")
    assert (tmp_path / "output").stat().st_size
    assert b"pairs.csv" not in pickle.dumps(result)


def test_files_in_options_are_inputs(tmp_path):
    path = tmp_path / "types.csv"
    path.write_text("term,type\nfever,symptom\ngout,symptom\n")
    wv = make_vectors([1, 0], [1, 0.1], [0, 1])
    result = evaluate("neighbours", wv, queries=["gout", "x" * 5000], types=[str(path)])
    with pytest.raises(InputError, match="overwrite an input"):
        result.to_csv(path)
