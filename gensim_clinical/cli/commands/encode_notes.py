"""The `encode-notes` command."""

import argparse

from ...errors import InputError
from ...loading import is_keras_file, load_model
from ..console import print_result, print_status, show_progress
from ..outputs import validate_output_flag
from ..parser import CommandParser
from ..terms import add_note_arguments, read_input_notes

USAGE = "MODEL NOTES --out FILE"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help="a Definition2Vec model")
    parser.add_argument("--out", required=True, metavar="FILE", help=".csv or .parquet")
    add_note_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    from ... import Definition2Vec

    path = validate_output_flag(args, suffixes=[".csv", ".parquet"])
    if is_keras_file(args.model) or not isinstance(model := load_model(args.model), Definition2Vec):
        raise InputError(f"encode-notes needs a Definition2Vec model, and {args.model} is not one")
    notes = read_input_notes(args)
    with show_progress("Encoding"):
        row_count = model.write_vectors(notes, path)
    for reason, count in notes.left_out.items():
        outcome = "Encoded as zeros" if reason in notes._empty_reasons else "Left out"
        print_status(f"{outcome}: {reason}: {count:,}")
    size = model.vector_size
    result = {"out": path, "rows": row_count, "size": size, "left_out": notes.left_out}
    print_result(args, result, f"Wrote {row_count:,} vectors of size {size} to {path}")
