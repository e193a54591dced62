import subprocess
import sys

import pytest

import gensim_clinical_plugins.groupers
import gensim_clinical_plugins.readers
import gensim_clinical_plugins.sources
from gensim_clinical import (
    InputError,
    Result,
    evaluate,
    evaluation,
    hookimpl,
    load_glossary,
    load_grouper,
    register_plugin,
    unregister_plugin,
)
from gensim_clinical.registry import get_registry
from gensim_clinical.testing import check_plugin


@pytest.fixture(autouse=True)
def reset_registry():
    get_registry.cache_clear()
    yield
    get_registry.cache_clear()


def create_grouper_plugin(name, group):
    class GrouperPlugin:
        @hookimpl
        def clinical_groupers(self):
            return {name: lambda location=None, *, level=1: lambda code: [group]}

    return GrouperPlugin


def test_registering_again_replaces_a_plugin_and_unregistering_removes_it():
    register_plugin(create_grouper_plugin("custom", "old"))
    name = register_plugin(create_grouper_plugin("custom", "new")())
    assert list(load_grouper("Custom")("x")) == ["new"]
    unregister_plugin(name)
    with pytest.raises(InputError, match="no grouper is named 'custom'"):
        load_grouper("custom")


def test_name_conflict_names_both_plugins_and_affects_no_other_name():
    register_plugin(create_grouper_plugin("ccs", "x"), name="other")
    with pytest.raises(InputError, match="'ccs' is provided by gensim-clinical:groupers and other"):
        load_grouper("ccs")
    assert load_grouper("icd-category")("ICD10CM/E11.9")
    unregister_plugin("gensim-clinical:groupers")
    assert list(load_grouper("ccs")("428.0")) == ["x"]


def test_an_unknown_name_suggests_close_matches_or_lists_all():
    with pytest.raises(InputError, match="did you mean 'umls'"):
        load_glossary("ulms")
    with pytest.raises(InputError, match=r"choose from: .*hpo, icd"):
        load_glossary("zzz")


def test_unknown_and_missing_options_are_rejected_by_name():
    register_plugin(create_grouper_plugin("custom", "x"))
    with pytest.raises(InputError, match=r"'levle'.*its options are: level"):
        load_grouper("custom", levle=2)
    with pytest.raises(InputError, match=r"missing.*'pairs'"):
        evaluate("similarity", object())


class UnknownHookPlugin:
    @hookimpl
    def clinical_grouper(self):
        return {}


class ListReturningPlugin:
    @hookimpl
    def clinical_groupers(self):
        return ["custom"]


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (UnknownHookPlugin, "clinical_grouper'"),
        (ListReturningPlugin, "mapping from name"),
        (object, "provides nothing"),
    ],
)
def test_invalid_plugin_is_rejected_and_not_registered(plugin, message):
    original_plugins = dict(get_registry().plugins)
    with pytest.raises(InputError, match=message):
        register_plugin(plugin)
    assert get_registry().plugins == original_plugins


def test_an_evaluator_must_return_a_result():
    class EvaluatorPlugin:
        @hookimpl
        def clinical_evaluators(self):
            return {
                "valid": lambda model: Result({"n": len(model)}),
                "invalid": lambda model: {"n": 1},
            }

    register_plugin(EvaluatorPlugin)
    assert evaluate("valid", [1, 2]).metrics == {"n": 2}
    with pytest.raises(InputError, match="must return a Result, got dict"):
        evaluate("invalid", [])


@pytest.mark.parametrize("source", ["import no_such_module", "raise SystemExit(1)", "def ("])
def test_an_installed_plugin_that_fails_to_load_is_reported(tmp_path, monkeypatch, source):
    (tmp_path / "faulty_plugin.py").write_text(source)
    metadata_directory = tmp_path / "faulty-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: faulty\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[gensim_clinical]\nmain = faulty_plugin\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning, match="plugin faulty:main failed to load"):
        assert load_grouper("icd-category")("ICD10CM/E11.9")
    with pytest.raises(InputError, match="plugin faulty:main failed to load"):
        load_grouper("unavailable")
    command = [sys.executable, "-m", "gensim_clinical", "plugins"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Failed to load\n  faulty:main" in process.stdout


@pytest.mark.parametrize(
    "plugin",
    [
        gensim_clinical_plugins.sources,
        gensim_clinical_plugins.groupers,
        gensim_clinical_plugins.readers,
        evaluation,
    ],
)
def test_built_in_plugins_pass_the_checks_for_third_parties(plugin):
    check_plugin(plugin)
    assert not get_registry().load_errors
