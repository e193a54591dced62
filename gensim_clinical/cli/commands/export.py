"""The `export` command."""

import argparse

from ...loading import load_vectors
from ..console import print_result
from ..outputs import validate_output_flag
from ..parser import MODEL_HELP, POSITIVE_INTEGER, CommandParser

USAGE = "MODEL --out FILE"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("--out", required=True, metavar="FILE", help=".txt, .bin or .parquet")
    parser.add_argument(
        "--format",
        choices=["text", "binary", "parquet", "projector"],
        help="by default, inferred from the suffix; projector writes a directory for TensorBoard",
    )
    parser.add_argument(
        "--min-patients",
        **POSITIVE_INTEGER,
        help="withhold the keys that occur in fewer patients (default: 5)",
    )


def run_command(args: argparse.Namespace) -> None:
    from ...vectors.exports import export_vectors, resolve_format
    from ...vectors.privacy import MIN_EXPORT_PATIENTS

    file_format = resolve_format(args.out, args.format)
    path = validate_output_flag(args, is_directory=file_format == "projector")
    wv = load_vectors(args.model)
    min_patients = args.min_patients or MIN_EXPORT_PATIENTS
    withheld_count = export_vectors(wv, path, format=file_format, min_patients=min_patients)
    key_count, size = len(wv) - withheld_count, wv.vector_size
    result = {"out": path, "format": file_format, "vectors": key_count, "size": size}
    text = f"Wrote {key_count:,} vectors of size {size} to {path}"
    print_result(args, result | {"withheld": withheld_count}, text)
