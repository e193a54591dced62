"""The argument parser class, and the argument definitions that several commands share."""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

from ..errors import InputError

PROGRAM = "gensim-clinical"
MODEL_HELP = "a saved model of any kind, or a word2vec file"

#: `add_argument` options of a repeatable flag that takes `NAME [LOCATION] [OPTION=VALUE ...]`.
PLUGIN_CALL_ARGUMENT: dict[str, Any] = {
    "nargs": "+",
    "action": "append",
    "metavar": ("NAME", "ARGUMENT"),
}
#: `add_argument` options of a repeatable flag whose values form one list.
LIST_ARGUMENT: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


class CommandParser(argparse.ArgumentParser):
    """An argument parser that raises `InputError` instead of exiting."""

    def __init__(self, **options: Any) -> None:
        formatter = partial(argparse.HelpFormatter, max_help_position=32)
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)
        #: The command's unparsed arguments, which select the plugins whose flags it accepts.
        self.argv: Sequence[str] = ()
        #: For each attribute to set after parsing, the function that computes it.
        self.derived_arguments: dict[str, Callable[[argparse.Namespace], Any]] = {}

    def error(self, message: str) -> NoReturn:
        if re.search(r"required: (model|notes|visits)", message):
            message += "; files go before the flags, some of which take several values"
        raise InputError(f"{message} (see {self.prog} --help)")


def parse_integer(text: str, minimum: int = 1) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise argparse.ArgumentTypeError(f"must be an integer of at least {minimum}, got {text!r}")
    return int(text)


POSITIVE_INTEGER: dict[str, Any] = {"type": parse_integer, "metavar": "N"}
NON_NEGATIVE_INTEGER: dict[str, Any] = {"type": partial(parse_integer, minimum=0), "metavar": "N"}


def get_specified_arguments(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return the arguments among `names` that were given, so the others keep library defaults."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}
