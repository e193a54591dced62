"""Exposes the options of plugin callables on the command line."""

import argparse
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..registry import HOOK_LABELS, find_implementation, get_registry
from .console import print_status
from .parser import PLUGIN_CALL_ARGUMENT
from .signatures import (
    MAPPING_TYPES,
    SEQUENCE_TYPES,
    convert_values,
    get_options,
    get_type_names,
    group_values,
    parse_assignments,
    parse_docstring,
)

#: Matches a Python call, which is left unchanged, or a `name=value` outside any call.
_CALL_OR_KEYWORD = re.compile(
    r"\w\([^()]*\)|\b(?P<name>\w+)=(?:(?P<boolean>True|False)|(?=(?P<value>[^\s;,.]))|)"
)


def add_plugin_flags(
    parser: argparse.ArgumentParser, hook: str, name: str, exclude: Collection[str] = ()
) -> Callable[[argparse.Namespace], dict[str, Any]]:
    """Add a flag for each option of a plugin callable, except for those in `exclude`.

    Returns a function that converts the parsed flags to the callable's keyword arguments.
    """
    function = find_implementation(hook, name)
    description, help_texts = parse_docstring(function)
    group = parser.add_argument_group(f"the {HOOK_LABELS[hook]} {name!r}", description)
    converters: dict[str, Any] = {}
    for option, parameter in get_options(function).items():
        types = get_type_names(parameter)
        settings: dict[str, Any] = {"dest": f"{hook} {option}"}
        if option in ("grouper", "glossary"):
            settings |= PLUGIN_CALL_ARGUMENT
            converters[option] = read_grouper if option == "grouper" else read_definitions
        elif "Callable" in types or option in exclude:
            continue
        elif "bool" in types:
            settings["action"] = argparse.BooleanOptionalAction
            converters[option] = bool
        else:
            settings["action"] = "extend"
            settings["nargs"] = "+" if types & (SEQUENCE_TYPES | MAPPING_TYPES | {"Any"}) else 1
            settings["metavar"] = "COLUMN=VALUE" if types <= MAPPING_TYPES else option.upper()
            converters[option] = partial(convert_values, parameter)
        default, help_text = parameter.default, help_texts.get(option, "")
        settings["required"] = default is parameter.empty
        if default and not settings["required"]:
            default = " ".join(map(str, default)) if isinstance(default, tuple) else default
            help_text = f"{help_text.removesuffix('.')} (default: {default})"
        settings["help"] = help_text.replace("%", "%%")
        flag = option.replace("_", "-")
        try:
            group.add_argument(f"--{flag}", **settings)
        except argparse.ArgumentError:  # the command already has a flag with this name
            group.add_argument(f"--{name}-{flag}", **settings)

    def convert_flags(args: argparse.Namespace) -> dict[str, Any]:
        return {
            option: convert(value)
            for option, convert in converters.items()
            if (value := getattr(args, f"{hook} {option}")) is not None
        }

    return convert_flags


@contextmanager
def translate_option_names(function: Callable[..., Any]) -> Iterator[None]:
    """In an `InputError`, rewrite options of `function` as flags: `by_day=True` as `--by-day`."""

    def format_flag(match: re.Match[str]) -> str:
        if match["name"] not in get_options(function):
            return match[0]
        prefix = "--no-" if match["boolean"] == "False" else "--"
        return prefix + match["name"].replace("_", "-") + (" " if match["value"] else "")

    try:
        yield
    except InputError as error:
        error.args = (_CALL_OR_KEYWORD.sub(format_flag, str(error)),)
        raise


def parse_plugin_call(
    hook: str, arguments: Sequence[str]
) -> tuple[str, str | None, dict[str, Any]]:
    """Return the name, location and options in `NAME [LOCATION] [OPTION=VALUE ...]`.

    If the first argument is a file, the name is its suffix if that is registered, else "table".
    """
    known_names = {entry.name.lower() for entry in get_registry().get_implementations(hook)}
    name, *remaining = arguments
    if name.lower() not in known_names and (Path(name).exists() or Path(name).suffix):
        suffix = Path(name).suffix[1:].lower()
        name, remaining = suffix if suffix in known_names else "table", list(arguments)
    location = None
    if remaining and (not re.match(r"[\w-]+=", remaining[0]) or Path(remaining[0]).exists()):
        location = remaining.pop(0)
    parameters = get_options(find_implementation(hook, name))
    assignments = ((key.replace("-", "_"), value) for key, value in parse_assignments(remaining))
    options = {
        option: convert_values(parameters[option], values) if option in parameters else values[-1]
        for option, values in group_values(assignments).items()
    }
    return name, location, options


def read_definitions(specifications: Iterable[Sequence[str]]) -> Any:
    """Load and merge the glossaries of all `--definitions` flags."""
    from .. import load_glossary

    glossaries = []
    print_status("Reading definitions")  # a source may show a progress bar of its own
    for arguments in specifications:
        if len(arguments) == 1 and arguments[0].endswith(".glossary"):
            glossaries.append(load_glossary(arguments[0]))
        else:
            name, location, options = parse_plugin_call("clinical_definition_sources", arguments)
            glossaries.append(load_glossary(name, location, **options))
    return reduce(operator.or_, glossaries)


def read_grouper(specifications: list[list[str]]) -> Any:
    """Load and combine the groupers of all `--grouper` flags. Return None for `none`."""
    from ..ehr.codes.groupers import as_grouper, load_grouper

    if specifications == [["none"]]:
        return None
    calls = [parse_plugin_call("clinical_groupers", arguments) for arguments in specifications]
    groupers = [load_grouper(name, location, **options) for name, location, options in calls]
    return as_grouper(groupers)
