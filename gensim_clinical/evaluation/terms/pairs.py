"""Reader of term pairs with human similarity ratings."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...tables import Table
from ...tables.part import MISSING_VALUES
from .published import resolve_source

_TERM_COLUMNS = [
    (f"{stem}{separator}1", f"{stem}{separator}2")
    for stem in ("term", "word")
    for separator in ("", "_")
]
_CUI_COLUMNS = [("cui1", "cui2"), ("cui_1", "cui_2")]
# MiniMayoSRS has a column for each of two rater groups, and none for their mean.
_RATING_COLUMNS = [("mean",), ("rating",), ("score",), ("physicians", "coders")]
_NUMBER_PATTERN = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_MAX_SAMPLED_ROWS = 100


@dataclass(frozen=True)
class RatedPairs:
    """The complete rows of `table`, and the names of the columns that were read."""

    terms: list[tuple[str, str]]
    ratings: NDArray[np.float64]
    columns: list[str]
    incomplete_row_count: int
    table: Table


def read_pairs(
    source: Any,
    terms: Sequence[str] | None = None,
    rating: str | Sequence[str] | None = None,
    *,
    use_cuis: bool = False,
) -> RatedPairs:
    """Read a published set by name, a table, or a list of `(term, term, rating)`."""
    if terms is not None and (isinstance(terms, str) or len(terms) != 2):
        raise InputError(f"terms must name two columns, got {terms!r}")
    ratings = [rating] if isinstance(rating, str) else rating
    table = _open_table(resolve_source(source), [*(terms or ()), *(ratings or ())])
    terms = terms or (_match_columns(table, _CUI_COLUMNS) if use_cuis else ())
    terms = terms or _match_columns(table, _TERM_COLUMNS) or _infer_columns(table, 2, numeric=False)
    ratings = (
        ratings or _match_columns(table, _RATING_COLUMNS) or _infer_columns(table, 1, numeric=True)
    )
    if not terms or not ratings:
        missing = "the column of ratings with rating" if terms else "the two columns with terms"
        raise InputError(f"{table}: name {missing}=; {table.describe_columns()}")

    scores = np.mean([table.numbers(name) for name in ratings], axis=0)
    rows = list(table.rows(*terms))
    is_complete = np.isfinite(scores) & np.array([all(row) for row in rows], bool)
    if is_complete.sum() < 3:
        raise InputError(f"{table} must contain at least 3 rated pairs, got {is_complete.sum()}")
    if use_cuis and not any(re.search(r"\d{3}", cell or "") for row in rows for cell in row):
        raise InputError(f"{table} has no concept ids: omit by=, or pass their columns as terms=")
    blank_count = sum(not any(row) for row in table.rows())
    return RatedPairs(
        terms=[(str(rows[i][0]), str(rows[i][1])) for i in np.flatnonzero(is_complete)],
        ratings=scores[is_complete],
        columns=[table.column(name) for name in (*terms, *ratings)],
        incomplete_row_count=len(rows) - int(is_complete.sum()) - blank_count,
        table=table,
    )


def convert_tuples(source: Any, columns: list[str], expected: str) -> Any:
    """Return a list of tuples as a data frame, and any other source of a `Table` unchanged."""
    if not isinstance(source, list | tuple) or all(
        isinstance(item, str | os.PathLike) for item in source
    ):
        return source
    import pandas as pd

    if any(not isinstance(row, Sequence) or len(row) != len(columns) for row in source):
        raise InputError(f"each item of pairs must be {expected}")
    return pd.DataFrame(source, columns=columns)


def _open_table(source: Any, requested_columns: list[str]) -> Table:
    source = convert_tuples(source, ["term1", "term2", "rating"], "(term, term, rating)")
    default_columns = [
        name for names in _TERM_COLUMNS + _CUI_COLUMNS + _RATING_COLUMNS for name in names
    ]
    table = Table(source, expect=[*requested_columns, *default_columns])
    if not _match_columns(table, _TERM_COLUMNS) and any(map(_is_rating, table.columns)):
        return Table(source, header=False)
    return table


def _is_rating(cell: str) -> bool:
    """Return whether `cell` is a number, a spreadsheet error or a missing value, not a name."""
    return (
        bool(_NUMBER_PATTERN.fullmatch(cell) or re.fullmatch(r"#\w.*[!?]", cell))
        or cell.lower() in MISSING_VALUES
    )


def _match_columns(table: Table, candidates: Sequence[Sequence[str]]) -> Sequence[str]:
    """Return the first candidate whose columns are all in `table`."""
    return next((names for names in candidates if all(name in table for name in names)), ())


def _infer_columns(table: Table, count: int, *, numeric: bool) -> Sequence[str]:
    """Return the numeric or the text columns, if there are exactly `count` of them."""
    columns = []
    for name in table.columns:
        cells = [cell for (cell,) in islice(table.rows(name), _MAX_SAMPLED_ROWS) if cell]
        number_count = sum(bool(_NUMBER_PATTERN.fullmatch(cell)) for cell in cells)
        if cells and (2 * number_count > len(cells)) == numeric:
            columns.append(name)
    return columns if len(columns) == count else ()
