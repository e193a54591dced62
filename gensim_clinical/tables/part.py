"""The base class for one file or data frame of a table."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from ..errors import InputError
from .header import normalize_column_name as normalize_column_name

if TYPE_CHECKING:
    from pyarrow import Array

    from .files import File

Cells = tuple[str | None, ...]

BATCH_ROW_COUNT = 1 << 20
#: The markers of a missing value, in lower case.
MISSING_VALUES = ("", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
# Matches a number, a date, an id or a sentence, which a column name is not.
_DATA_PATTERN = re.compile(r"^[\d\W]|\d{3}|.{65}|^(\S+\s+){4}\S|\.$")


class Part:
    """Named columns of text. A subclass overrides `iterate_rows`, `iterate_batches` or both."""

    name: str
    columns: list[str]
    #: None for a data frame.
    file: File | None = None
    #: What row numbers count, for error messages.
    row_unit = "row"

    def iterate_rows(self, indices: Sequence[int]) -> Iterator[tuple[int, Cells]]:
        """Yield each row's number, and its trimmed cells in the columns `indices`."""
        import pyarrow.compute as pc

        row_number = 1
        for batch in self.iterate_batches(indices, 1024):
            columns = (pc.utf8_trim_whitespace(column).to_pylist() for column in batch)
            rows = zip(*([cell or None for cell in column] for column in columns), strict=True)
            yield from enumerate(rows, row_number)
            row_number += len(batch[0])

    def iterate_batches(
        self, indices: Sequence[int], row_count: int = BATCH_ROW_COUNT
    ) -> Iterator[list[Array]]:
        """Yield the columns `indices` as Arrow strings, at most `row_count` rows at a time."""
        import pyarrow as pa

        rows = self.iterate_rows(indices)
        while batch := [cells for _, cells in islice(rows, min(row_count, 1 << 16))]:
            yield [pa.array(column, pa.large_string()) for column in zip(*batch, strict=True)]

    def get_storage_type(self, index: int) -> type:
        """Return `int` or `float` for a column that is stored as numbers, else `str`."""
        return str

    def find_column_indices(self, name: str) -> list[int]:
        """Return the indices of the columns that match `name`, preferring exact matches."""
        key = normalize_column_name(name)
        return [index for index, column in enumerate(self.columns) if column == name] or [
            index
            for index, column in enumerate(self.columns)
            if normalize_column_name(column) == key
        ]

    def get_column_index(self, name: str) -> int:
        """Return the index of the only column that matches `name`, or raise `InputError`."""
        indices = self.find_column_indices(name)
        if len(indices) > 1:
            raise InputError(f"{self.name} has {len(indices)} columns named {name!r}: rename one")
        if not indices:
            raise InputError(f"{self.name} has no column {name!r}; {self.describe_columns(name)}")
        return indices[0]

    def select_columns(self, names: Iterable[str]) -> list[int]:
        """Return the indices of columns whose values the caller will use as text."""
        return list(map(self.get_column_index, names))

    def describe_columns(self, requested_name: str = "") -> str:
        """List the column names, unless they resemble a row of data, which may be private."""
        names = [column for column in self.columns if column]
        if not any(map(_DATA_PATTERN.search, names)):
            return f"its columns are: {', '.join(names)}"
        matches = difflib.get_close_matches(
            normalize_column_name(requested_name), map(normalize_column_name, names), cutoff=0.8
        )
        return f"did you mean {matches[0]!r}?" if matches else "is its header row missing?"

    def format_cell_location(self, row_number: int, index: int) -> str:
        """Return the file, row and column name of a cell, for an error message."""
        return f"{self.name}, {self.row_unit} {row_number}, column {self.columns[index]!r}"
