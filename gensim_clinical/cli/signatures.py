"""Reads a plugin callable's signature and docstring, and converts strings to its option types."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError

SEQUENCE_TYPES = {"Collection", "Iterable", "Sequence", "list", "set", "tuple"}
MAPPING_TYPES = {"Mapping", "dict"}
BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}

#: In order of precedence: each scalar type's parser, and its description in error messages.
_SCALAR_TYPES: dict[str, tuple[Callable[[str], Any], str]] = {
    "bool": (lambda text: BOOLEANS[text.lower()], "true or false"),
    "float": (float, "a number"),
    "int": (int, "an integer"),
}
#: A comma, except within a name such as "Arthritis, Rheumatoid" or "1,25-dihydroxyvitamin D".
_LIST_SEPARATOR = re.compile(r",(?! +[^\W\d]|(?:\d\d?,)*(?:\d\d?|N)'?-[A-Za-z]{2})")
_SECTION_HEADER = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)
#: `name, other_name : type`, followed by an indented description.
_NUMPY_ENTRY = re.compile(r"^(\w+(?:, \w+)*)(?: ?:.*)?((?:\n+ .*)+)", re.MULTILINE)
#: ``- `name`, `other_name`: description``, with indented continuation lines.
_BULLET_ENTRY = re.compile(r"^- ((?:`\w+`(?:, )?)+): (.*(?:\n .*)*)", re.MULTILINE)


def get_options(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the named parameters after the first, which is the location or the model."""
    return {
        parameter.name: parameter
        for parameter in list(inspect.signature(function).parameters.values())[1:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def get_summary(function: Callable[..., Any]) -> str:
    """Return the first paragraph of the docstring as one line."""
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


def parse_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """Return the description that precedes all sections, and the help text of each parameter.

    Parameters are documented in a NumPy-style `Parameters` section or in a bullet list.
    """
    description, *parts = _SECTION_HEADER.split(inspect.getdoc(function) or "")
    description = description.partition(">>>")[0]
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    entries = _BULLET_ENTRY.findall(description)
    entries += _NUMPY_ENTRY.findall(sections.get("Parameters", ""))
    help_texts = {
        name: " ".join(text.split())
        for names, text in entries
        for name in re.findall(r"\w+", names)
    }
    return _BULLET_ENTRY.sub("", description).strip(), help_texts


def get_type_names(parameter: inspect.Parameter) -> set[str]:
    """Return the outermost type names of an annotation, which may be an unevaluated string."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        has_builtin_type = isinstance(parameter.default, int | float | str | list | tuple | dict)
        return {type(parameter.default).__name__ if has_builtin_type else "Any"}
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"^(?:Optional|Union)\[(.*)\]$", r"\1", text)
    while (unsubscripted := re.sub(r"\[[^\[\]]*\]", "", text)) != text:
        text = unsubscripted
    return set(re.findall(r"(\w+)\b(?!\.)", text)) - {"None", "NoneType"}


def convert_values(parameter: inspect.Parameter, values: Sequence[str]) -> Any:
    """Convert command-line strings to the parameter's type. In a union, `str` takes precedence."""
    types = get_type_names(parameter)
    if types & MAPPING_TYPES and (types <= MAPPING_TYPES or any("=" in text for text in values)):
        return dict(parse_assignments(values))
    accepts_list = types & (SEQUENCE_TYPES | {"Any"})
    if accepts_list and not Path(values[0]).exists():
        values = [item.strip() for text in values for item in _LIST_SEPARATOR.split(text)]
    if len(values) > 1 and not accepts_list:
        raise InputError(f"{parameter.name} takes one value, got {len(values)}")
    if len(values) > 1 or (types & SEQUENCE_TYPES and "str" not in types):
        item_types = set(re.findall(r"\[(int|float)\b", str(parameter.annotation)))
        return [_convert_scalar(parameter.name, item_types, text) for text in values]
    return _convert_scalar(parameter.name, types, values[0])


def _convert_scalar(name: str, types: set[str], text: str) -> Any:
    for type_name, (parse_text, expected) in _SCALAR_TYPES.items():
        if type_name in types and "str" not in types:
            try:
                return parse_text(text)
            except (KeyError, ValueError):
                raise InputError(f"{name} must be {expected}, got {text!r}") from None
    return text


def parse_assignments(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Split each `NAME=VALUE` argument."""
    for argument in arguments:
        name, separator, value = argument.partition("=")
        if not (name and separator):
            raise InputError(f"expected NAME=VALUE, got {argument!r}")
        yield name, value


def group_values(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Collect the values of each name, which may be repeated."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values
