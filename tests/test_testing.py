import importlib
import itertools

import pytest

from gensim_clinical import Concept, InputError, Result, Vectors, Visits, hookimpl
from gensim_clinical.testing import (
    check_evaluator,
    check_grouper,
    check_plugin,
    check_reader,
    check_source,
)

GOUT = Concept("1", ["gout"], ["Urate in a joint."])
SINGLE_USE_ITERATOR = iter([GOUT])
COUNTER = itertools.count()


@pytest.fixture
def wv():
    wv = Vectors(2)
    wv.add_vectors(["a", "b", "c"], [[1, 0], [1, 1], [0, 3]])
    return wv


def test_built_in_implementations_pass(tmp_path, wv):
    table = tmp_path / "table.csv"
    table.write_text("term,definition,id,day\ngout,Urate in a joint.,1,2020-01-02\n")
    check_source("table", table)
    check_grouper("icd-category", codes=["ICD10CM/E11.9"])
    check_reader("table", table, patient="id", time="day", codes="term")
    check_evaluator("similarity", wv, pairs=[("a", "b", 2), ("a", "c", 1), ("b", "c", 3)])


@pytest.mark.parametrize(
    ("concepts", "message"),
    [
        ([("gout", "Urate.")], "expected Concept"),
        ([GOUT, Concept("2", [], ["Nameless."])], "no term and no code"),
        ([Concept("1", ["gout"])], "no concept has a definition"),
        (SINGLE_USE_ITERATOR, "second call"),
    ],
)
def test_invalid_source_is_detected(concepts, message):
    with pytest.raises(AssertionError, match=message):
        check_source(lambda location: concepts)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (lambda code: "heart", "sequence of names"),
        (lambda code: [108], "sequence of names"),
        (lambda code: [], "in no group"),
        ({"428.0": ["heart"]}.__getitem__, "must return no groups"),
        ({"428.0": ["heart"]}, "must return a function"),
    ],
)
def test_invalid_grouper_is_detected(group, message):
    with pytest.raises(AssertionError, match=message):
        check_grouper(lambda location: group, codes=["428.0"])


@pytest.mark.parametrize(
    ("visits", "message"),
    [
        ([[["a"]]], "expected Visits"),
        (Visits(["a"], [0, 0], [0, 2], [0, 1]), "repeats a code"),
        (Visits.from_sequences([[["a"]]]), f"must raise {InputError.__name__}"),
    ],
)
def test_invalid_reader_is_detected(visits, message):
    with pytest.raises(AssertionError, match=message):
        check_reader(lambda location: visits, "location")


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (lambda wv: {"score": 1}, "expected Result"),
        (lambda wv: Result({"score": float("nan")}), "finite number"),
        (lambda wv: wv.unit_normalize_all() or Result({"score": 1}), "were changed"),
        (lambda wv: Result({"score": next(COUNTER)}), "second call"),
    ],
)
def test_invalid_evaluator_is_detected(wv, evaluator, message):
    with pytest.raises(AssertionError, match=message):
        check_evaluator(evaluator, wv)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"CCS": lambda location=None: None}, "already provided by gensim-clinical:groupers"),
        ({"custom": lambda: None}, "must take a location"),
    ],
)
def test_invalid_plugin_is_detected(functions, message):
    class Plugin:
        @hookimpl
        def clinical_groupers(self):
            return functions

    with pytest.raises(AssertionError, match=message):
        check_plugin(Plugin)


def test_heavy_import_is_detected(tmp_path, monkeypatch):
    (tmp_path / "heavy_plugin.py").write_text(
        "import duckdb, gensim_clinical\n"
        "@gensim_clinical.hookimpl\n"
        "def clinical_groupers(): return {'custom': lambda location=None: list}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AssertionError, match="imports duckdb"):
        check_plugin(importlib.import_module("heavy_plugin"))
