"""Tables with typed cells: data frames, Parquet, workbooks and JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, raise_without_context
from .files import File, translate_file_errors
from .header import SAMPLE_ROW_COUNT, count_expected_names, find_header
from .options import ReadOptions
from .part import BATCH_ROW_COUNT, Cells, Part

_LIST_SEPARATOR = "; "


class FramePart(Part):
    """A pandas, Polars or Arrow frame."""

    name = "the data frame"

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "columns") and hasattr(frame, "to_frame"):  # one column
            frame = frame.to_frame()
        if not hasattr(frame, "iloc"):
            frame = pa.table(frame)
            self.columns = frame.column_names
        else:
            index_names = [name for name in frame.index.names if name and name not in frame.columns]
            frame = frame.reset_index(index_names) if index_names else frame
            self.columns = [str(column).strip() for column in frame.columns]
        self.frame = frame

    def iterate_batches(
        self, indices: Sequence[int], row_count: int = BATCH_ROW_COUNT
    ) -> Iterator[list[pa.Array]]:
        with translate_file_errors(self.name):
            table = pa.table(
                [self._get_column(index) for index in indices], list(map(str, indices))
            )
        for batch in table.to_batches(row_count):
            yield [
                _format_column(column, self, index)
                for column, index in zip(batch, indices, strict=True)
            ]

    def get_storage_type(self, index: int) -> type:
        if not isinstance(self.frame, pa.Table):
            column = self.frame.iloc[:, index]
            if column.dtype == object and (
                number_types := {int, float} & set(map(type, column.dropna()))
            ):
                return float if float in number_types else int
        with translate_file_errors(self.name):
            return _get_python_type(self._get_column(index).type)

    def _get_column(self, index: int) -> Any:
        if isinstance(self.frame, pa.Table):
            return self.frame.column(index)
        column = self.frame.iloc[:, index]
        if "interval" in str(getattr(column.dtype, "categories", column).dtype):  # from pd.cut
            column = column.astype("string")
        try:
            return pa.array(column)
        except (pa.ArrowException, TypeError, OverflowError):  # numbers and text in one column
            if column.astype(object).map(_contains_object).any():
                raise InputError(
                    f"{self.name}, column {self.columns[index]!r}: expected text or numbers, got "
                    "a dictionary; flatten it, as pandas.json_normalize does"
                ) from None
            return pa.array(
                column.astype(object).map(_format_cell, na_action="ignore"), from_pandas=True
            )


class ParquetPart(Part):
    """A Parquet file."""

    file: File

    def __init__(self, file: File) -> None:
        import pyarrow.parquet as pq

        self.file, self.name = file, str(file)
        with translate_file_errors(file, pa.ArrowException), file.open() as stream:
            self.schema = pq.read_schema(stream)
        self.columns = self.schema.names

    def iterate_batches(
        self, indices: Sequence[int], row_count: int = BATCH_ROW_COUNT
    ) -> Iterator[list[pa.Array]]:
        import pyarrow.parquet as pq

        names = [self.columns[index] for index in indices]
        with translate_file_errors(self.file, pa.ArrowException), self.file.open() as stream:
            # Read one page at a time, since a row group of notes can take gigabytes.
            reader = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            for batch in reader.iter_batches(row_count, columns=names):
                yield [_format_column(batch[self.columns[index]], self, index) for index in indices]

    def get_storage_type(self, index: int) -> type:
        return _get_python_type(self.schema.types[index])


class SheetPart(Part):
    """One sheet of a workbook: the named one, or the only one with the expected columns."""

    def __init__(self, file: File, options: ReadOptions) -> None:
        import fastexcel

        self.file, self.name = file, str(file)
        with translate_file_errors(file, fastexcel.FastExcelError), file.open() as stream:
            workbook = fastexcel.read_excel(stream.read())
            sheet = self._select_sheet(workbook, file, options.expect)
            cells = _load_sheet(workbook, sheet, "string")
            # Only numeric cells convert to booleans; the others become null.
            booleans = _load_sheet(workbook, sheet, "boolean")
        self.columns, start = find_header(_get_sample_rows(cells), options)
        self.is_numeric = [pc.count(column[start:]).as_py() > 0 for column in booleans]
        has_value = reduce(
            pc.or_, (pc.match_substring_regex(column.fill_null(""), r"\S") for column in cells)
        )
        self.row_numbers = start + 1 + np.flatnonzero(has_value[start:])
        if options.keep_blank_rows:
            self.row_numbers = np.arange(start, self.row_numbers.max(initial=start)) + 1
        self.cells = cells.take(self.row_numbers - 1)

    @staticmethod
    def _select_sheet(workbook: Any, file: File, expect: Sequence[str]) -> str:
        requested_name = "" if file.is_zip else file.member.casefold()
        scores = {}
        for name in workbook.sheet_names:
            if requested_name in ("", name.casefold()):
                sample_rows = _get_sample_rows(
                    _load_sheet(workbook, name, "string", SAMPLE_ROW_COUNT)
                )
                if any(any(row) for row in sample_rows):
                    scores[name] = max(count_expected_names(row, expect) for row in sample_rows)
        best_names: list[str] = [name for name in scores if scores[name] == max(scores.values())]
        if len(best_names) != 1:
            problem = "several sheets" if best_names else "no sheet"
            raise InputError(
                f"{file} has {problem} with a table: specify one of "
                f"{', '.join(workbook.sheet_names)}, as in {file.path}/{workbook.sheet_names[0]}"
            )
        return best_names[0]

    def iterate_rows(self, indices: Sequence[int]) -> Iterator[tuple[int, Cells]]:
        for row_number, cells in super().iterate_rows(indices):
            yield int(self.row_numbers[row_number - 1]), cells

    def iterate_batches(
        self, indices: Sequence[int], row_count: int = BATCH_ROW_COUNT
    ) -> Iterator[list[pa.Array]]:
        for start in range(0, len(self.cells), row_count):
            yield [self.cells.column(index).slice(start, row_count) for index in indices]

    def get_storage_type(self, index: int) -> type:
        return float if self.is_numeric[index] else str


class JsonPart(Part):
    """JSON Lines, or one JSON list of objects."""

    file: File

    def __init__(self, file: File) -> None:
        self.file, self.name = file, str(file)
        first_line = next((line for line in file.iter_lines() if line.strip()), "").lstrip()
        if not first_line:
            raise InputError(f"{file} is empty")
        self.row_unit = "item" if first_line.startswith("[") else "line"
        # Any object can add a key, such as the first DX25.
        keys: dict[str, Any] = {}
        self._nested_row_numbers: dict[str, int] = {}
        for row_number, item in self._iterate_objects():
            keys.update(item)
            for key, value in item.items():
                if type(value) is not str and _contains_object(value):
                    self._nested_row_numbers.setdefault(key, row_number)
        self.columns = list(keys)

    def select_columns(self, names: Iterable[str]) -> list[int]:
        indices = super().select_columns(names)
        for index in indices:
            if row_number := self._nested_row_numbers.get(self.columns[index]):
                raise InputError(
                    f"{self.format_cell_location(row_number, index)}: expected text or numbers, "
                    "got a nested JSON object; flatten it, as pandas.json_normalize does"
                )
        return indices

    def iterate_rows(self, indices: Sequence[int]) -> Iterator[tuple[int, Cells]]:
        names = [self.columns[index] for index in indices]
        for row_number, item in self._iterate_objects():
            yield (
                row_number,
                tuple([_format_cell(item.get(name)).strip() or None for name in names]),
            )

    def _iterate_objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        lines = self.file.iter_lines()
        items: Iterable[tuple[int, Any]]
        if self.row_unit == "item":
            items = enumerate(self._parse_json("".join(lines), 1), 1)
        else:
            numbered_lines = enumerate(lines, 1)
            items = (
                (row_number, self._parse_json(line, row_number))
                for row_number, line in numbered_lines
                if line.strip()
            )
        for row_number, item in items:
            if not isinstance(item, dict):
                raise InputError(
                    f"{self.name}, {self.row_unit} {row_number}: expected a JSON object"
                )
            yield row_number, item

    def _parse_json(self, text: str, row_number: int) -> Any:
        try:
            return json.loads(text.rstrip(), parse_float=str, parse_int=str, strict=False)
        except json.JSONDecodeError as error:
            location = f"line {row_number + error.lineno - 1}, column {error.colno}: {error.msg}"
            raise_without_context(f"{self.name} is not one JSON object per line; {location}")


def _format_column(column: pa.Array, part: Part, index: int) -> pa.Array:
    """Return `column` as strings, as in a CSV file. Integral floats have no decimal point."""
    arrow_type, location = column.type, f"{part.name}, column {part.columns[index]!r}"
    if pa.types.is_dictionary(arrow_type):
        return _format_column(column.dictionary, part, index).take(column.indices)
    if hasattr(column, "offsets") and not pa.types.is_map(arrow_type):
        items = _format_column(column.values, part, index).fill_null("")
        lists = pa.LargeListArray.from_arrays(column.offsets.cast(pa.int64()), items)
        return pc.binary_join(lists, pa.scalar(_LIST_SEPARATOR, pa.large_string()))
    if pa.types.is_temporal(arrow_type):  # formatting is slow, and values often repeat
        encoded = column.dictionary_encode()
        return encoded.dictionary.cast(pa.large_string()).take(encoded.indices)
    try:
        if not pa.types.is_floating(arrow_type):
            return column.cast(pa.large_string())
        # A larger float may have lost digits, so it keeps its exponent notation.
        max_exact_integer = 2.0 ** (53 if arrow_type.bit_width == 64 else 24)
        is_integral = pc.and_(
            pc.equal(pc.floor(column), column), pc.less(pc.abs(column), max_exact_integer)
        )
        integers = pc.if_else(is_integral, column, None).cast(pa.int64()).cast(pa.large_string())
        fractions = pc.if_else(pc.or_(is_integral, pc.is_nan(column)), None, column)
        return pc.coalesce(integers, fractions.cast(pa.large_string()))
    except pa.ArrowException:
        raise_without_context(f"{location} contains {arrow_type}, which cannot be read as text")


def _contains_object(value: Any) -> bool:
    if isinstance(value, list | tuple | np.ndarray):
        return any(map(_contains_object, value))
    return isinstance(value, dict)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return _LIST_SEPARATOR.join(map(_format_cell, cell))
    if cell is None or cell != cell:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _get_python_type(arrow_type: pa.DataType) -> type:
    arrow_type = getattr(arrow_type, "value_type", arrow_type)
    if pa.types.is_integer(arrow_type):
        return int
    return float if pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type) else str


def _load_sheet(
    workbook: Any, sheet: str, dtype: str, row_count: int | None = None
) -> pa.RecordBatch:
    loaded = workbook.load_sheet(
        sheet, header_row=None, skip_rows=0, dtypes=dtype, n_rows=row_count
    )
    return loaded.to_arrow()


def _get_sample_rows(cells: pa.RecordBatch) -> list[list[str]]:
    return [[cell or "" for cell in row.values()] for row in cells[:SAMPLE_ROW_COUNT].to_pylist()]
