"""Conformance checks that plugin authors call from their tests."""

import inspect
import math
import numbers
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import Concept, InputError, Result, Visits
from .registry import HOOK_LABELS, find_implementation, get_registry, list_implementations

__all__ = ["check_evaluator", "check_grouper", "check_plugin", "check_reader", "check_source"]

_NameOrCallable = str | Callable[..., Any]
_HEAVY_MODULES = {
    *("duckdb", "gensim", "numba", "pandas", "sklearn"),
    *("jax", "keras", "tensorflow", "torch"),
}
_LIST_IMPORTS_SCRIPT = """import importlib, sys
sys.path[:] = sys.argv[2:]
from gensim_clinical.registry import list_implementations
list_implementations(importlib.import_module(sys.argv[1]), sys.argv[1])
print(*sys.modules)"""


def check_plugin(plugin: object) -> None:
    """Check a plugin's hooks, names, signatures and imports.

    Parameters
    ----------
    plugin
        A module, class or object with `@hookimpl` functions. A module is also loaded in a new
        process, to list what it imports.

    Raises
    ------
    AssertionError
        If a hook is unknown, another plugin provides one of its names, a callable takes no
        positional argument, or loading the plugin imports a heavy library such as pandas.

    Examples
    --------
    >>> from gensim_clinical import hookimpl
    >>> class Initials:
    ...     @hookimpl
    ...     def clinical_groupers(self):
    ...         return {"initial": lambda location=None: lambda code: [code[0]]}
    >>> check_plugin(Initials)
    """
    try:
        entries = list_implementations(plugin, getattr(plugin, "__name__", "the plugin"))
    except Exception as error:
        raise AssertionError(str(error)) from error
    for entry in entries:
        label = f"the {HOOK_LABELS[entry.hook]} {entry.name!r}"
        try:
            inspect.signature(entry.function).bind_partial(None)
        except TypeError:
            raise AssertionError(f"{label} must take a location or a model first") from None
        for other in get_registry().get_implementations(entry.hook):
            is_same_module = inspect.getmodule(other.function) is inspect.getmodule(entry.function)
            is_conflict = other.name.lower() == entry.name.lower() and not is_same_module
            _assert_true(not is_conflict, f"{label} is already provided by {other.plugin}")
    if inspect.ismodule(plugin):
        command = [sys.executable, "-c", _LIST_IMPORTS_SCRIPT, plugin.__name__, *sys.path]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        _assert_true(
            not process.returncode, f"the plugin fails in a new process:\n{process.stderr}"
        )
        names = ", ".join(sorted(_HEAVY_MODULES.intersection(process.stdout.split())))
        _assert_true(not names, f"loading the plugin imports {names}: import inside the callables")


def check_source(source: _NameOrCallable, location: Any = None, **options: Any) -> None:
    """Check that a definition source returns valid concepts deterministically.

    Parameters
    ----------
    source
        The source's callable, or its registered name.
    location, **options
        The arguments to call it with.

    Raises
    ------
    AssertionError
        If an item is not a `Concept` with an id and a term or code, no concept has a definition,
        or two calls return different concepts.

    Examples
    --------
    >>> check_source(lambda location: [Concept("1", ["gout"], ["Urate in a joint."])])
    """
    read_concepts = _resolve_callable("clinical_definition_sources", source)
    concepts = list(read_concepts(location, **options))
    for concept in concepts:
        _assert_instance(concept, Concept)
        _assert_true(concept.id, "every concept needs an id")
        _assert_true(concept.terms or concept.codes, f"{concept.id!r} has no term and no code")
    _assert_true(any(concept.definitions for concept in concepts), "no concept has a definition")
    is_deterministic = concepts == list(read_concepts(location, **options))
    _assert_true(is_deterministic, "a second call returned different concepts")


def check_grouper(
    grouper: _NameOrCallable, location: Any = None, *, codes: Iterable[str], **options: Any
) -> None:
    """Check that a grouper returns group names for known codes, and accepts unknown codes.

    Parameters
    ----------
    grouper
        The callable that creates the grouper, or its registered name.
    location, **options
        The arguments to call it with.
    codes
        Codes that must each belong to at least one group.

    Raises
    ------
    AssertionError
        If the grouper returns anything but a sequence of strings, returns no group for one of
        `codes`, is not deterministic, or raises `LookupError` for an unknown code.

    Examples
    --------
    >>> check_grouper(lambda location: lambda code: code[0], codes=["E11.9"])
    Traceback (most recent call last):
    AssertionError: a grouper must return a sequence of names; for 'E11.9' it returned 'E'
    """
    group_code = _resolve_callable("clinical_groupers", grouper)(location, **options)
    _assert_true(callable(group_code), "a grouper must return a function from a code to its groups")

    def get_groups(code: str) -> list[str]:
        try:
            groups = group_code(code)
        except LookupError as error:
            raise AssertionError(f"a grouper must return no groups for {code!r}") from error
        is_sequence = isinstance(groups, Sequence) and not isinstance(groups, str)
        _assert_true(
            is_sequence and all(isinstance(name, str) for name in groups),
            f"a grouper must return a sequence of names; for {code!r} it returned {groups!r}",
        )
        return list(groups)

    for code in codes:
        groups = get_groups(code)
        _assert_true(groups, f"{code!r} is in no group")
        _assert_true(get_groups(code) == groups, f"the groups of {code!r} change between calls")
    get_groups("UNKNOWN/?")


def check_reader(reader: _NameOrCallable, location: Any, **options: Any) -> None:
    """Check that a visit reader returns valid `Visits` deterministically.

    Parameters
    ----------
    reader
        The reader's callable, or its registered name.
    location, **options
        The arguments to call it with.

    Raises
    ------
    AssertionError
        If the result is not a non-empty `Visits`, a code is duplicated, two calls return different
        visits, or a missing file raises neither `InputError` nor `FileNotFoundError`.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("claims.csv").write_text("id,day,dx\\n1,2020-01-02,428.0\\n")
    >>> check_reader("table", "claims.csv", patient="id", time="day", codes="dx")
    """
    read_visits = _resolve_callable("clinical_visit_readers", reader)
    visits = read_visits(location, **options)
    _assert_instance(visits, Visits)
    _assert_true(len(visits), "the reader returned no visits")
    _assert_true(len(set(visits.codes)) == len(visits.codes), "a code is listed twice in codes")
    for index in range(len(visits)):
        _assert_true(len(set(visits[index])) == len(visits[index]), "a visit repeats a code")
    is_deterministic = visits.to_sequences() == read_visits(location, **options).to_sequences()
    _assert_true(is_deterministic, "a second call returned different visits")
    try:
        read_visits("no such file", **options)
    except (InputError, FileNotFoundError):
        return
    raise AssertionError("a missing file must raise InputError")


def check_evaluator(evaluator: _NameOrCallable, model: Any, **options: Any) -> None:
    """Check that an evaluator returns finite scores deterministically, without side effects.

    Parameters
    ----------
    evaluator
        The evaluator's callable, or its registered name.
    model, **options
        The arguments to call it with.

    Raises
    ------
    AssertionError
        If the result is not a `Result` with finite metrics, an interval has no metric, the model's
        vectors change, or two calls return different scores.

    Examples
    --------
    >>> from gensim_clinical import Vectors
    >>> check_evaluator(lambda model: Result({"size": model.vector_size}), Vectors(2))
    """
    import numpy as np

    score_model = _resolve_callable("clinical_evaluators", evaluator)
    wv = getattr(model, "wv", model)
    original_vectors = np.array(getattr(wv, "vectors", ()))
    result = score_model(model, **options)
    _assert_instance(result, Result)
    _assert_true(result.metrics, "the result has no metrics")
    for name, value in result.metrics.items():
        is_finite = isinstance(value, numbers.Real) and math.isfinite(value)
        _assert_true(is_finite, f"the metric {name!r} must be a finite number, got {value!r}")
    _assert_true(set(result.intervals) <= set(result.metrics), "an interval belongs to no metric")
    is_unchanged = np.array_equal(original_vectors, getattr(wv, "vectors", ()))
    _assert_true(is_unchanged, "the vectors were changed")
    is_deterministic = score_model(model, **options).metrics == result.metrics
    _assert_true(is_deterministic, "a second call returned different scores")


def _resolve_callable(hook: str, value: _NameOrCallable) -> Callable[..., Any]:
    return find_implementation(hook, value) if isinstance(value, str) else value


def _assert_true(condition: object, message: str) -> None:
    """Raise `AssertionError` unless `condition` is true, even under `python -O`."""
    if not condition:
        raise AssertionError(message)


def _assert_instance(value: object, cls: type) -> None:
    _assert_true(isinstance(value, cls), f"expected {cls.__name__}, got {type(value).__name__}")
