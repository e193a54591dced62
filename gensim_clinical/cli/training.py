"""The arguments that the training commands share."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import InputError
from ..registry import suggest_names
from .parser import (
    LIST_ARGUMENT,
    NON_NEGATIVE_INTEGER,
    PLUGIN_CALL_ARGUMENT,
    POSITIVE_INTEGER,
    CommandParser,
    get_specified_arguments,
)
from .signatures import BOOLEANS, get_options, parse_assignments

#: `add_argument` options of the model flags that are not positive integers.
_FLAG_SETTINGS: dict[str, dict[str, Any]] = {
    "method": {"choices": ["default", "paper"]},
    "beta": {"type": float, "help": "the weight of definitions for rare items"},
}


def add_training_arguments(
    parser: CommandParser, output_help: str, flag_names: Iterable[str]
) -> Any:
    """Add the shared arguments and `flag_names`, and return the group of the model's options."""
    parser.add_argument("--out", required=True, metavar="FILE", help=output_help)
    parser.add_argument(
        "--checkpoint",
        metavar="FILE",
        help="where to save progress until --out is written (by default, in the same directory); "
        "the same command resumes from it",
    )
    parser.add_argument(
        "--definitions",
        "--glossary",
        **PLUGIN_CALL_ARGUMENT,
        help="a source, its location and its options, as in 'umls META languages=ENG', or only a "
        "file; repeat to merge several",
    )
    group = parser.add_argument_group("the model (omit these for the library's defaults)")
    for name in flag_names:
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, **_FLAG_SETTINGS.get(name, POSITIVE_INTEGER))
    group.add_argument("--epochs", **POSITIVE_INTEGER)
    group.add_argument("--seed", **NON_NEGATIVE_INTEGER)
    group.add_argument(
        "--set", **LIST_ARGUMENT, metavar="NAME=VALUE", help="any other option of the model"
    )
    return group


def get_model_options(
    args: argparse.Namespace, flag_names: Iterable[str], *constructors: Callable[..., Any]
) -> dict[str, Any]:
    """Return the specified flags and the values of `--set`, which `constructors` must accept."""
    options = get_specified_arguments(args, ["seed", *flag_names])
    known_names = {name: None for function in constructors for name in get_options(function)}
    for name, text in parse_assignments(args.set):
        name = name.replace("-", "_")
        if name not in known_names:
            hint = suggest_names(name, list(known_names))
            raise InputError(f"the model has no option {name!r}; {hint}")
        options[name] = _parse_literal(name, text)
    return options


def _parse_literal(name: str, text: str) -> float | None:
    if text.lower() == "none":
        return None
    try:
        if text.isalpha():
            return BOOLEANS[text.lower()]
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except (KeyError, ValueError):
        raise InputError(f"{name} must be a number, true or false, got {text!r}") from None
