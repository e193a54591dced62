"""The `link` command."""

import argparse
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...formatting import format_text_table
from ...loading import is_keras_file, load_model
from ..console import print_result, print_status, show_progress
from ..options import read_definitions
from ..outputs import validate_output_flag
from ..parser import LIST_ARGUMENT, PLUGIN_CALL_ARGUMENT, POSITIVE_INTEGER, CommandParser

USAGE = "MODEL (TEXT [TEXT ...] | --input FILE)"
_OUTPUT_COLUMNS = "row", "query", "rank", "concept", "term", "score"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help="a Definition2Vec model")
    parser.add_argument("queries", nargs="*", metavar="text", help="terms or short phrases")
    parser.add_argument("--input", metavar="FILE", help="a table, or a .txt file of one per line")
    parser.add_argument("--column", help="the table's column of text, if it has several")
    parser.add_argument(
        "--keep", **LIST_ARGUMENT, metavar="COLUMN", help="columns to copy to the output"
    )
    parser.add_argument(
        "--glossary",
        "--definitions",
        **PLUGIN_CALL_ARGUMENT,
        help="the concepts to link to, as in 'icd system=ICD10CM'; by default, the model's",
    )
    parser.add_argument("--topn", **POSITIVE_INTEGER, default=5, help="concepts per query")
    parser.add_argument("--out", metavar="FILE", help=".csv; by default, the links are printed")


def run_command(args: argparse.Namespace) -> None:
    from ... import Definition2Vec
    from ...vectors.exports import write_csv

    path = validate_output_flag(args, suffixes=[".csv"]) if args.out else None
    inputs = _read_queries(args)
    if is_keras_file(args.model) or not isinstance(model := load_model(args.model), Definition2Vec):
        raise InputError(f"link needs a Definition2Vec model, and {args.model} is not one")
    glossary = read_definitions(args.glossary) if args.glossary else None
    with show_progress("Linking"):
        queries = [query for query in dict.fromkeys(inputs["query"]) if query]
        links = model.link_terms(queries, glossary=glossary, topn=args.topn)
    links = links.dropna(subset="concept")
    # The left join keeps the input's order, and gives a row without links one output row.
    output = inputs.merge(links, how="left", on="query").astype({"rank": "Int64"})
    unlinked_count = int(output["concept"].isna().sum())
    if unlinked_count:
        print_status(f"Rows without a link: {unlinked_count:,}")
    if path:
        write_csv(path, output)
        result = {"out": path, "rows": len(inputs), "unlinked_rows": unlinked_count}
        print_result(args, result, f"Wrote the links of {len(inputs):,} rows to {path}")
    else:
        records = output.astype(object).where(output.notna(), None).to_dict("records")
        cells = [list(map(_format_cell, record.values())) for record in records]
        print_result(args, records, format_text_table([list(output), *cells]))


def _read_queries(args: argparse.Namespace) -> Any:
    """Return a data frame of `row`, the columns in `--keep` and `query`, with a row per input."""
    import pandas as pd

    if bool(args.queries) == bool(args.input):
        raise InputError("give either the text to link or --input FILE")
    if (args.column or args.keep) and not args.input:
        raise InputError("--column and --keep need a table in --input")
    if reserved_names := set(args.keep) & set(_OUTPUT_COLUMNS):
        raise InputError(f"--keep cannot include the output column {min(reserved_names)!r}")
    kept_columns = list(dict.fromkeys(args.keep))
    rows = _read_rows(args, kept_columns) if args.input else [(text,) for text in args.queries]
    if not any(row[-1] for row in rows):
        raise InputError(f"{args.input or 'the command line'} has no text to link")
    inputs = pd.DataFrame(rows, columns=[*kept_columns, "query"], dtype=object)
    inputs.insert(0, "row", range(len(rows)))
    return inputs.fillna({"query": ""})


def _read_rows(args: argparse.Namespace, kept_columns: list[str]) -> list[Any]:
    from ...tables import Table
    from ...tables.files import list_files
    from ...text.io.table_detection import is_delimited_file

    if not args.column and not kept_columns and Path(args.input).suffix.lower() == ".txt":
        files = list_files(args.input)
        if not any(map(is_delimited_file, files)):
            return [(line.strip(),) for file in files for line in file.iter_lines()]
    table = Table(
        args.input, expect=filter(None, [args.column, *kept_columns]), keep_blank_rows=True
    )
    if not args.column and len(table.columns) > 1:
        raise InputError(f"--column is required for {table}; {table.describe_columns()}")
    return list(table.rows(*kept_columns, args.column or table.columns[0]))


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else " ".join(str(value).split())
