from collections.abc import Mapping, Sequence
from typing import Literal, Optional

import pytest

from gensim_clinical import InputError, hookimpl, register_plugin, unregister_plugin
from gensim_clinical.cli.commands import parse_arguments
from gensim_clinical.cli.options import parse_plugin_call, translate_option_names
from gensim_clinical.cli.signatures import get_options, parse_docstring
from gensim_clinical.registry import get_registry


def plugin_function(
    location=None,
    *,
    code: str = "",
    level: int | None = None,
    fraction=0.5,
    strict: "bool | None" = None,
    columns: str | Sequence[str] = (),
    terms: Optional[list[str]] = None,  # noqa: UP045
    where: Mapping[str, str] | None = None,
    sizes: Sequence[int] | int = 1,
    mode: Literal["int", "list"] = "int",
    seed: int = 0,
): ...


@pytest.fixture(autouse=True)
def plugin():
    class Plugin:
        @hookimpl
        def clinical_groupers(self):
            return {"custom": plugin_function}

        @hookimpl
        def clinical_visit_readers(self):
            return {"custom": plugin_function}

    name = register_plugin(Plugin)
    yield
    unregister_plugin(name)


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("code=0042", "0042"),
        ("code=a,b=c", "a,b=c"),
        ("level=3", 3),
        ("fraction=1e-2", 0.01),
        ("strict=No", False),
        ("columns=a", "a"),
        ("columns=a,b", ["a", "b"]),
        ("terms=gout", ["gout"]),
        ("where=kind=a,b", {"kind": "a,b"}),
        ("sizes=5,10", [5, 10]),
        ("mode=list", "list"),
    ],
)
def test_values_follow_the_signature(argument, value):
    expected = ("custom", "location", {argument.partition("=")[0]: value})
    assert parse_plugin_call("clinical_groupers", ["custom", "location", argument]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["level=high"], "level must be an integer, got 'high'"),
        (["sizes=5,many"], "sizes must be an integer, got 'many'"),
        (["strict=maybe"], "true or false"),
        (["level=1", "level=2"], "one value"),
        (["here", "there"], "expected NAME=VALUE"),
    ],
)
def test_invalid_values_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        parse_plugin_call("clinical_groupers", ["custom", *arguments])


def test_file_without_a_source_name_is_dispatched_by_suffix():
    hook = "clinical_definition_sources"
    assert parse_plugin_call(hook, ["terms.csv.gz", "term=a"]) == (
        "table",
        "terms.csv.gz",
        {"term": "a"},
    )
    assert parse_plugin_call(hook, ["doid.obo"]) == ("obo", "doid.obo", {})


def test_errors_show_options_as_flags_except_in_calls():
    with pytest.raises(InputError) as error, translate_option_names(plugin_function):
        raise InputError("use strict=False or level=2, or split(0.2, seed=1)")
    assert str(error.value) == "use --no-strict or --level 2, or split(0.2, seed=1)"


def test_every_non_callable_evaluator_option_has_a_flag(capsys):
    for entry in get_registry().get_implementations("clinical_evaluators"):
        with pytest.raises(SystemExit):
            parse_arguments(["evaluate", entry.name, "--help"])
        help_text, names = capsys.readouterr().out, set(get_options(entry.function)) - {"tokenizer"}
        assert all(f"--{name.replace('_', '-')} " in help_text.replace(",", " ") for name in names)


def test_reader_options_become_flags():
    flags = "--no-strict --columns a b --level 2 --where k=v --seed 1 --custom-seed 2"
    args = parse_arguments(f"train-visits x --format custom --out m.keras {flags}".split())
    assert args.seed == 1
    assert args.reader_options == {
        "strict": False,
        "columns": ["a", "b"],
        "level": 2,
        "where": {"k": "v"},
        "seed": 2,
    }


def test_every_option_of_every_reader_has_a_flag(capsys):
    for entry in get_registry().get_implementations("clinical_visit_readers"):
        with pytest.raises(SystemExit):
            parse_arguments(["encode", "--format", entry.name, "--help"])
        help_text = capsys.readouterr().out
        assert all(
            f"--{name.replace('_', '-')}" in help_text for name in get_options(entry.function)
        )


def read_numpy_style(location, *, level: int = 2, first: str = "", last: str = ""):
    """Read a custom format.

    Parameters
    ----------
    location
        The input directory.
    level : int
        The depth, from 0% to
        100%.

        A second paragraph.
    first, last
        A date.

    Returns
    -------
    level
        Not a parameter.

    Examples
    --------
    >>> read_numpy_style("example")
    """


def read_bullet_style(location, *, level: int = 2, first: str = "", last: str = ""):
    """Read a custom format.

    - `level`: The depth, from 0% to
      100%. A second paragraph.
    - `first`, `last`: A date.

    >>> read_bullet_style("example")
    """


@pytest.mark.parametrize("reader", [read_numpy_style, read_bullet_style])
def test_help_is_built_from_the_docstring(reader, capsys):
    class Plugin:
        @hookimpl
        def clinical_visit_readers(self):
            return {"custom": reader}

    register_plugin(Plugin)  # replaces the fixture's plugin, which has the same name
    with pytest.raises(SystemExit):
        parse_arguments(["encode", "--format", "custom", "--help"])
    assert " ".join(capsys.readouterr().out.split()).endswith(
        "the visit reader 'custom': Read a custom format. "
        "--level LEVEL The depth, from 0% to 100%. A second paragraph (default: 2) "
        "--first FIRST A date. --last LAST A date."
    )


@pytest.mark.parametrize("hook", ["clinical_visit_readers", "clinical_evaluators"])
def test_every_built_in_option_has_help_text(hook):
    undocumented = [
        (entry.name, option)
        for entry in get_registry().get_implementations(hook)
        if entry.function is not plugin_function
        for option in get_options(entry.function)
        if option != "against" and not parse_docstring(entry.function)[1].get(option)
    ]
    assert undocumented == []
