"""The `report` command."""

import argparse
from pathlib import Path

from ..console import print_excluded_counts, print_result, show_progress
from ..options import read_grouper
from ..outputs import validate_output_flag
from ..parser import (
    LIST_ARGUMENT,
    MODEL_HELP,
    NON_NEGATIVE_INTEGER,
    PLUGIN_CALL_ARGUMENT,
    POSITIVE_INTEGER,
    CommandParser,
    get_specified_arguments,
)
from .evaluate import create_labels

USAGE = "MODEL --out FILE.html"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("--out", required=True, metavar="FILE", help="the page, ending in .html")
    parser.add_argument("--results", **LIST_ARGUMENT, metavar="FILE", help="JSON from evaluate")
    parser.add_argument("--title", help="the page's heading; by default, the model's file name")
    parser.add_argument(
        "--grouper", **PLUGIN_CALL_ARGUMENT, help="colour the map by this grouper's groups"
    )
    parser.add_argument(
        "--min-patients",
        **NON_NEGATIVE_INTEGER,
        help="exclude codes and terms seen in fewer patients (default: 11)",
    )
    parser.add_argument(
        "--max-keys", **POSITIVE_INTEGER, help="show only the N most frequent (default: 50000)"
    )


def run_command(args: argparse.Namespace) -> None:
    from ... import Report, Result

    path = validate_output_flag(args, suffixes=[".html", ".htm"])
    headings = (label.removesuffix(".json") for label in create_labels(args.results))
    results = dict(zip(headings, map(Result.load, args.results), strict=True))
    options = get_specified_arguments(args, ["min_patients", "max_keys"])
    options["grouper"] = args.grouper and read_grouper(args.grouper)
    with show_progress("Drawing the map"):
        report = Report(args.model, results, title=args.title or Path(args.model).name, **options)
    report.save(path)
    print_excluded_counts(report.left_out)
    result = {"out": path, "shown": report.shown, "left_out": report.left_out}
    print_result(args, result, f"Wrote a report on {report.shown:,} vectors to {path}")
