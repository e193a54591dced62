"""The `predict` command."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import InputError
from ...persistence.atomic import write_atomically
from ..console import print_result, show_progress
from ..outputs import validate_output_flag
from ..parser import LIST_ARGUMENT, CommandParser
from ..visits import add_label_argument, add_visit_arguments, read_input_visits

if TYPE_CHECKING:
    import pyarrow as pa

    from ... import Table

USAGE = "MODEL VISITS --at LABELS --risk-codes CODE [CODE ...] --days N --out FILE"
_RISK_COLUMN = "risk"


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help="a History2Vec model")
    add_label_argument(parser, required=True)
    parser.add_argument(
        "--risk-codes",
        **LIST_ARGUMENT,
        required=True,
        metavar="CODE",
        help="codes, categories or groups; the risk is that any of them is recorded",
    )
    parser.add_argument("--days", type=float, required=True, metavar="N", help="the horizon")
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help=f".csv or .parquet, for the rows of --at with the added column {_RISK_COLUMN}",
    )
    add_visit_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    from ... import FrozenHistory2Vec, Table
    from ...ehr.data.prediction_times import SUBJECT_COLUMN, TIME_COLUMN, read_prediction_times

    path = validate_output_flag(args, suffixes=[".csv", ".parquet"])
    model = FrozenHistory2Vec.load(args.model)
    table = Table(args.at, expect=[SUBJECT_COLUMN, TIME_COLUMN])
    if _RISK_COLUMN in table:
        raise InputError(f"{table} already has a column {_RISK_COLUMN!r}: rename it")
    times, rows = read_prediction_times(table), _read_rows(table)
    visits = read_input_visits(args)
    with show_progress("Predicting"):
        risks = model.predict_risk(visits, args.risk_codes, days=args.days, at=times)
    _write_rows(rows.append_column(_RISK_COLUMN, [risks]), path)
    result = {"out": path, "rows": len(risks), "codes": args.risk_codes, "days": args.days}
    print_result(args, result, f"Wrote {len(risks):,} risks within {args.days:g} days to {path}")


def _read_rows(table: "Table") -> "pa.Table":
    """Return all columns: with their types from Parquet files, and otherwise as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from ...tables.typed import ParquetPart

    parquet_parts = [part for part in table.parts if isinstance(part, ParquetPart)]
    if len(parquet_parts) < len(table.parts):
        columns = list(zip(*table.rows(), strict=True)) or [()] * len(table.columns)
        return pa.table([pa.array(cells, pa.string()) for cells in columns], table.columns)
    shards = []
    for part in parquet_parts:
        with part.file.open() as stream:
            shards.append(pq.read_table(stream).replace_schema_metadata())
    return pa.concat_tables(shards, promote_options="permissive")


def _write_rows(rows: "pa.Table", path: Path) -> None:
    import pyarrow.parquet as pq

    from ...vectors.exports import write_csv

    if path.suffix == ".csv":
        write_csv(path, dict(zip(rows.column_names, rows.columns, strict=True)))
        return
    with write_atomically(path, ()) as staging_path:
        pq.write_table(rows, staging_path)
