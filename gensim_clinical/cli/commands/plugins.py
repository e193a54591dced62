"""The `plugins` command."""

import argparse
import inspect
from typing import Any

from ...errors import InputError
from ...formatting import format_text_table
from ...registry import HOOK_LABELS, Implementation, get_registry, suggest_names
from ..console import print_result
from ..parser import CommandParser
from ..signatures import get_options, get_summary

USAGE = "[NAME]"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("name", nargs="?", help="describe this entry and its options")


def run_command(args: argparse.Namespace) -> None:
    registry = get_registry()
    names = {entry.name for entries in registry.plugins.values() for entry in entries}
    if args.name and args.name not in names:
        hint = suggest_names(args.name, sorted(names))
        raise InputError(f"no plugin provides {args.name!r}; {hint}")
    result: dict[str, Any] = {}
    sections: list[str] = []
    for hook, label in HOOK_LABELS.items():
        entries = registry.get_implementations(hook)
        if args.name:
            entries = [entry for entry in entries if entry.name == args.name]
            sections += map(_describe_implementation, entries)
        else:
            rows = [
                (entry.name, entry.plugin.partition(":")[0], get_summary(entry.function))
                for entry in entries
            ]
            sections.append(f"{label.capitalize()}s\n{format_text_table(rows, '  ')}")
        result[hook] = [
            {
                "name": entry.name,
                "plugin": entry.plugin,
                "summary": get_summary(entry.function),
                "options": list(get_options(entry.function)),
            }
            for entry in entries
        ]
    if errors := registry.load_errors:
        sections.append(f"Failed to load\n{format_text_table(list(errors.items()), '  ')}")
    print_result(args, result | {"broken": errors}, "\n\n".join(sections))


def _describe_implementation(entry: Implementation) -> str:
    text = f"{entry.name}: {HOOK_LABELS[entry.hook]} from {entry.plugin}\n"
    text += inspect.getdoc(entry.function) or ""
    rows = [
        (name, "(required)" if option.default is option.empty else repr(option.default))
        for name, option in get_options(entry.function).items()
    ]
    return (
        f"{text}\n\nOptions and their defaults:\n{format_text_table(rows, '  ')}" if rows else text
    )
