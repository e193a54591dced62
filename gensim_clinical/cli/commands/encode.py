"""The `encode` command."""

import argparse

from ...errors import InputError
from ...loading import is_keras_file, load_frozen_model
from ..console import print_result, show_progress
from ..outputs import validate_output_flag
from ..parser import CommandParser, get_specified_arguments
from ..visits import add_label_argument, add_visit_arguments, read_input_visits

USAGE = "MODEL VISITS --out FILE"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help="a History2Vec or Med2Vec model")
    parser.add_argument("--out", required=True, metavar="FILE", help=".csv, .parquet or .npy")
    rows = parser.add_mutually_exclusive_group()
    add_label_argument(rows)
    rows.add_argument(
        "--per",
        choices=["visit", "patient", "history"],
        help="a row for each visit (Med2Vec's default), each patient (History2Vec's default), or "
        "the history up to each visit",
    )
    add_visit_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    from ... import FrozenMed2Vec
    from ...vectors.exports import ROW_FILE_SUFFIXES

    path = validate_output_flag(args, suffixes=ROW_FILE_SUFFIXES)
    if not is_keras_file(args.model):
        raise InputError(
            f"encode needs a History2Vec or Med2Vec model, ending in .keras; got {args.model}: "
            "see encode-notes"
        )
    model = load_frozen_model(args.model)
    visits = read_input_visits(args)
    options = get_specified_arguments(args, ["at", "per"])
    with show_progress("Encoding"):
        row_count = model.write_vectors(visits, path, **options)
    size = model.visit_size if isinstance(model, FrozenMed2Vec) else model.vector_size
    coverage = model.vocabulary.compute_coverage(visits)
    result = {"out": path, "rows": row_count, "size": size, "coverage": coverage}
    print_result(args, result, f"Wrote {row_count:,} vectors of size {size} to {path}")
