"""One module per command.

To add a command, add a line to `COMMANDS` and a module of the same name (with `_` for `-`) that
defines `USAGE`, `add_arguments(parser)` and `run_command(args)`. The module must import heavy
libraries inside its functions, so that `--help` stays fast.
"""

import argparse
from collections.abc import Sequence
from importlib import import_module

from ..parser import PROGRAM, CommandParser

COMMANDS = {
    "demo": "Train the models on simulated data, offline.",
    "train-history": "Train History2Vec on dated visits.",
    "train-terms": "Train Definition2Vec on notes.",
    "train-visits": "Train Med2Vec on coded visits.",
    "predict": "Write the risk of some codes at each prediction time.",
    "similar": "List the neighbours of terms or codes.",
    "link": "Link free text to the concepts of a glossary.",
    "encode": "Write a vector for each visit, patient or prediction time.",
    "encode-notes": "Write a vector for each note.",
    "evaluate": "Score a model.",
    "report": "Write a page of scores, a map and neighbours.",
    "export": "Write term or code vectors for other tools.",
    "plugins": "List sources, groupers, readers and evaluators.",
}


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. The result's `run_command` is the function to call with it."""
    root = CommandParser(prog=PROGRAM, description="Vectors for medical terms, codes and visits.")
    root.add_argument(
        "--version",
        action="store_const",
        dest="run_command",
        const=_print_version,
        help="print the version and exit",
    )
    _add_traceback_flag(root)
    subparsers = root.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary, description=summary)

    # No flag of the root parser takes a value, so the first positional argument is the command.
    name = next((argument for argument in argv if not argument.startswith("-")), "")
    parser = subparsers.choices.get(name, root)
    if name in COMMANDS:
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        parser.usage = f"{PROGRAM} {name} {module.USAGE} [options]"
        parser.argv = argv[argv.index(name) + 1 :]
        parser.set_defaults(run_command=module.run_command)
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
        _add_traceback_flag(parser)
        module.add_arguments(parser)

    args, unknown_arguments = root.parse_known_args(argv or ["--help"])
    if unknown_arguments:
        parser.error(f"unknown arguments: {' '.join(unknown_arguments)}")
    if not args.run_command:
        parser.error("a command is required")
    vars(args).update({name: compute(args) for name, compute in parser.derived_arguments.items()})
    return args


def _add_traceback_flag(parser: CommandParser) -> None:
    parser.add_argument(
        "--traceback",
        action="store_true",
        help="show the traceback of an error instead of a one-line message",
    )


def _print_version(args: argparse.Namespace) -> None:
    from importlib import metadata

    print(metadata.version("gensim-clinical"))
