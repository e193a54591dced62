"""The `Table` class, through which every tabular input is read."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..persistence.input_files import record_input_files
from .delimited import DelimitedPart
from .files import (
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    TABLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    File,
    list_files,
    list_table_files,
)
from .options import ReadOptions
from .part import MISSING_VALUES, Cells, Part

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_UNSUPPORTED_FORMATS = {
    **dict.fromkeys([".rds", ".rda", ".rdata"], "R"),
    **dict.fromkeys([".sas7bdat", ".xpt"], "SAS"),
    ".dta": "Stata",
    ".sav": "SPSS",
}


class Table:
    """Named columns of text, read from files or from a data frame.

    Parameters
    ----------
    source
        A CSV, TSV, JSON, JSON Lines, Parquet or Excel file, optionally compressed;
        `archive.zip/member` or `book.xlsx/sheet`; a directory, glob or list of such files; a
        pandas, Polars or Arrow frame; or another `Table`, which keeps its own options.
    header
        Whether the files have a header row. If False, the columns are named "1", "2", ...
    expect
        Column names that identify the header row, the delimiter and the sheet.
    encoding
        The encoding of text files. None detects UTF-8, UTF-16 or Windows-1252.
    delimiter
        The character between cells. None detects a comma, semicolon, tab or vertical bar.
    quote
        The character around quoted cells, or "" if no cell is quoted. None detects it, and
        raises for a quoted cell whose lines each look like a row.
    keep_blank_rows
        Whether a row of empty cells is read, so that row indices match those of pandas. An empty
        line of a text file is never a row.

    Raises
    ------
    InputError
        If an option is invalid, or a file is missing, empty, damaged or of an unsupported format.

    Examples
    --------
    >>> import pandas as pd
    >>> table = Table(pd.DataFrame({"Term": ["gout", " "], "Score": ["1,5", "2"]}))
    >>> list(table.rows("term")), table.numbers("score").tolist()
    ([('gout',), (None,)], [1.5, 2.0])
    """

    def __init__(
        self,
        source: Any,
        *,
        header: bool = True,
        expect: Iterable[str] = (),
        encoding: str | None = None,
        delimiter: str | None = None,
        quote: str | None = None,
        keep_blank_rows: bool = False,
    ) -> None:
        options = ReadOptions(header, tuple(expect), encoding, delimiter, quote, keep_blank_rows)
        self.parts: list[Part] = list(_open_parts(source, options))
        if not self.parts:
            raise InputError(f"source must contain at least one file, got {source!r}")
        record_input_files(self, *(part.file.path for part in self.parts if part.file))

    @staticmethod
    def files(location: str | os.PathLike[str], name: str = "*") -> list[str]:
        """List the table files that are called `name`, or are in a directory called `name`.

        Parameters
        ----------
        location
            A directory or zip archive, which is searched at any depth.
        name
            A lower-case name without a suffix, in which `*` matches any characters.

        Returns
        -------
        The sorted paths, each of which is a valid `source`.

        Raises
        ------
        InputError
            If `location` does not exist.

        Examples
        --------
        >>> _ = Path("Claims.csv").write_text("id")
        >>> Table.files(".", "claim*")
        ['Claims.csv']
        """
        depth = len(Path(location).expanduser().parts)
        return [
            str(file)
            for file in list_files(location)
            if file.name.suffix in TABLE_SUFFIXES
            and any(
                fnmatchcase(component.partition(".")[0].lower(), name)
                for component in (*Path(str(file)).parts[depth:], file.name.name)
            )
        ]

    def __str__(self) -> str:
        other_count = len(self.parts) - 1
        return self.parts[0].name + (f" and {other_count} more" if other_count else "")

    def __contains__(self, name: str) -> bool:
        return bool(self.parts[0].find_column_indices(name))

    @property
    def columns(self) -> list[str]:
        """The names of the first file's columns, without the unnamed ones."""
        return [column for column in self.parts[0].columns if column]

    @property
    def decimal_comma(self) -> bool:
        """Whether a file is delimited by semicolons, as in locales with a decimal comma."""
        return any(
            isinstance(part, DelimitedPart) and part.dialect.delimiter == ";" for part in self.parts
        )

    def column(self, name: str) -> str:
        """Return the name of a column as the table spells it.

        Parameters
        ----------
        name
            The column's name in any letter case, with spaces or underscores.

        Returns
        -------
        The matching item of `columns`.

        Raises
        ------
        InputError
            If no column or several columns match.

        Examples
        --------
        >>> import pandas as pd
        >>> Table(pd.DataFrame({"Patient ID": [1]})).column("patient_id")
        'Patient ID'
        """
        return self.parts[0].columns[self.parts[0].get_column_index(name)]

    def describe_columns(self) -> str:
        """List the columns for an error message, unless their names resemble data.

        Returns
        -------
        A clause in lower case.

        Examples
        --------
        >>> import pandas as pd
        >>> Table(pd.DataFrame({"id": [1], "term": ["gout"]})).describe_columns()
        'its columns are: id, term'
        """
        return self.parts[0].describe_columns()

    def stored_as(self, name: str) -> type:
        """Return the type in which the source stores a column.

        Parameters
        ----------
        name
            The column's name.

        Returns
        -------
        `float` or `int` if any file stores the column as numbers, else `str`.

        Examples
        --------
        >>> import pandas as pd
        >>> Table(pd.DataFrame({"code": [4280]})).stored_as("code")
        <class 'int'>
        """
        types = {
            part.get_storage_type(index)
            for part in self.parts
            for index in part.find_column_indices(name)
        }
        return next((number_type for number_type in (float, int) if number_type in types), str)

    def rows(self, *names: str, nullable: Collection[str] = ()) -> Iterator[Cells]:
        """Iterate over the rows without loading a text file into memory.

        Parameters
        ----------
        *names
            The columns to read. The default is all of `columns`.
        nullable
            Those of `names` in which markers such as `NA` and `NULL` are missing values.

        Returns
        -------
        An iterator of tuples with one item per column: trimmed text, or None if missing.

        Raises
        ------
        InputError
            If a named column is absent or contains nested objects, or a row is malformed.

        Examples
        --------
        >>> import pandas as pd
        >>> table = Table(pd.DataFrame({"term": ["NA"], "code": ["NA"]}))
        >>> list(table.rows("term", "code", nullable=["code"]))
        [('NA', None)]
        """
        selections = [
            part.select_columns(names) if names else list(map(part.get_column_index, self.columns))
            for part in self.parts
        ]
        rows = (
            cells
            for part, indices in zip(self.parts, selections, strict=True)
            for _, cells in part.iterate_rows(indices)
        )
        if not nullable:
            return rows
        is_nullable = [name in nullable for name in names or self.columns]
        return (tuple(map(_replace_missing_marker, cells, is_nullable)) for cells in rows)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Read a column of numbers, which may have a decimal comma and a currency sign.

        Parameters
        ----------
        name
            The column's name.

        Returns
        -------
        An array of shape (row_count,) in the order of `rows`, with NaN for missing values.

        Raises
        ------
        InputError
            If a cell is not a number, or its separator can mark either decimals or thousands.

        Examples
        --------
        >>> import pandas as pd
        >>> Table(pd.DataFrame({"cost": ["$1,200.50", "n/a"]})).numbers("cost").tolist()
        [1200.5, nan]
        """
        import numpy as np
        import pyarrow as pa

        from .numbers import is_missing, read_numbers

        cells = pa.array([cell for (cell,) in self.rows(name)], pa.string())
        numbers = read_numbers(cells, self, name)
        if len(invalid_cells := cells.filter(np.isnan(numbers) & ~is_missing(cells))):
            raise InputError(f"{self.locate(name, invalid_cells[0].as_py())}: expected a number")
        return numbers

    def locate(self, names: str | Sequence[str], value: str) -> str:
        """Describe where a value first occurs, for an error message that must not quote it.

        Parameters
        ----------
        names
            The column or columns to search.
        value
            The trimmed text of the cell.

        Returns
        -------
        The file, line and column; without the line if `value` does not occur.

        Examples
        --------
        >>> import pandas as pd
        >>> Table(pd.DataFrame({"Term": ["flu", "gout"]})).locate("term", "gout")
        "the data frame, row 2, column 'Term'"
        """
        names = [names] if isinstance(names, str) else names
        for part in self.parts:
            indices = [index for name in names for index in part.find_column_indices(name)]
            for row_number, cells in part.iterate_rows(indices) if indices else ():
                if value in cells:
                    return part.format_cell_location(row_number, indices[cells.index(value)])
        return f"{self}, column {' or '.join(map(repr, names))}"


def _replace_missing_marker(cell: str | None, is_nullable: bool) -> str | None:
    is_marker = is_nullable and cell and len(cell) < 5 and cell.lower() in MISSING_VALUES
    return None if is_marker and cell != "Na" else cell  # "Na" is sodium


def _open_parts(source: Any, options: ReadOptions) -> Iterator[Part]:
    if isinstance(source, Table):
        yield from source.parts
    elif isinstance(source, str | os.PathLike):
        for file in list_table_files(source):
            yield _open_file(replace(file, declared_encoding=options.encoding), options)
    elif isinstance(source, list | tuple):
        for item in source:
            yield from _open_parts(item, options)
    elif hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__"):
        from .typed import FramePart

        yield FramePart(source)
    else:
        raise InputError(f"a table must be a path or a data frame, got a {type(source).__name__}")


def _open_file(file: File, options: ReadOptions) -> Part:
    suffix = file.name.suffix
    if program := _UNSUPPORTED_FORMATS.get(suffix):
        raise InputError(f"{file}: {program} data files are not supported; export CSV or Parquet")
    if suffix not in PARQUET_SUFFIXES | WORKBOOK_SUFFIXES | JSON_SUFFIXES:
        return DelimitedPart(file, options)
    from .typed import JsonPart, ParquetPart, SheetPart

    if suffix in WORKBOOK_SUFFIXES:
        return SheetPart(file, options)
    return JsonPart(file) if suffix in JSON_SUFFIXES else ParquetPart(file)
