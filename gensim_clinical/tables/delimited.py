"""CSV and other delimited text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

from ..errors import InputError, raise_without_context
from .dialect import detect_dialect
from .files import File
from .header import find_header
from .options import ReadOptions
from .part import BATCH_ROW_COUNT, Cells, Part

if TYPE_CHECKING:
    import pyarrow as pa

MAX_CELL_CHARACTERS = 1 << 26
_SAMPLE_LINE_COUNT = 2000
_BLOCK_CHARACTERS = 1 << 20
_MAX_REGEX_REPETITIONS = 1000  # a limit of RE2


class DelimitedPart(Part):
    """A text table. `csv.reader` defines its rows, its line numbers and all of its errors.

    Batches skip that reader for a block of text only after verifying that each line is one
    well-formed row, which Arrow splits into the same cells without creating Python objects.
    """

    file: File
    row_unit = "line"

    def __init__(self, file: File, options: ReadOptions) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        self.file, self.name = file, str(file)
        self._keep_blank_rows = options.keep_blank_rows
        lines = list(islice(file.iter_lines(), _SAMPLE_LINE_COUNT))
        if lines and "\0" in lines[0]:
            raise InputError(
                f"{file} is not a text table, and its binary format is not supported: save it as "
                "CSV in UTF-8, or pass encoding= to Table if it is text"
            )
        dialect = detect_dialect(lines, options)
        rows, end_line_numbers = dialect.parse_sample(lines)
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{file} is empty")
        self.columns, data_index = find_header(rows, options)
        self._header_line_count = end_line_numbers[data_index - 1] if data_index else 0
        self.dialect = dialect.detect_padding(lines[: self._header_line_count + 1])

    def iterate_rows(self, indices: Sequence[int]) -> Iterator[tuple[int, Cells]]:
        with self._open_data() as stream:
            for line_number, _, row in self._parse_lines(stream, self._header_line_count):
                if row:
                    yield line_number, tuple([row[index].strip() or None for index in indices])

    def iterate_batches(
        self, indices: Sequence[int], row_count: int = BATCH_ROW_COUNT
    ) -> Iterator[list[pa.Array]]:
        import pyarrow as pa

        blocks = self._iterate_blocks(indices)
        for block in blocks:
            while len(block) < row_count and (next_block := next(blocks, None)) is not None:
                block = pa.concat_tables([block, next_block])
            for start in range(0, len(block), row_count):
                yield block.slice(start, row_count).columns

    @contextmanager
    def _open_data(self) -> Iterator[IO[str]]:
        with self.file.open_text() as stream:
            for _ in range(self._header_line_count):
                stream.readline()
            yield stream

    def _iterate_blocks(self, indices: Sequence[int]) -> Iterator[pa.Table]:
        import pyarrow as pa

        line_count = self._header_line_count
        with self._open_data() as stream:
            while text := stream.read(_BLOCK_CHARACTERS) + stream.readline():
                if self._is_rectangular(data := text.encode()):
                    block = self._split_rectangular_block(data, indices)
                    line_count += len(block)
                else:
                    lines, rows = io.StringIO(text, newline="").readlines(), []
                    last_line_number = line_count + len(lines)
                    # A quoted cell can continue past the end of the block.
                    records = self._parse_lines(chain(lines, stream), line_count)
                    while line_count < last_line_number:
                        _, line_count, row = next(records)
                        if row:
                            rows.append(row)
                    columns = [[row[index] or None for row in rows] for index in indices]
                    arrays = [pa.array(column, pa.large_string()) for column in columns]
                    block = pa.table(arrays, list(map(str, indices)))
                yield block

    def _is_rectangular(self, data: bytes) -> bool:
        """Return whether each line is one row of the header's width, with standard quoting."""
        import pyarrow as pa
        import pyarrow.compute as pc

        width, dialect = len(self.columns), self.dialect
        is_too_large = width > _MAX_REGEX_REPETITIONS or len(data) > MAX_CELL_CHARACTERS
        if is_too_large or dialect.has_single_quotes or dialect.is_padded:
            return False
        delimiter, quote = re.escape(dialect.delimiter), re.escape(dialect.quote)
        cell = rf"[^{delimiter}{quote}\r\n]*"
        if quote:
            cell += rf"|({quote}[^{quote}\r\n]*{quote})+"
        row = rf"(({cell}){delimiter}){{{width - 1}}}({cell})"
        pattern = rf"^({row}(\r\n?|\n))*({row})?$"
        return bool(pc.match_substring_regex(pa.scalar(data, pa.large_binary()), pattern).as_py())

    def _split_rectangular_block(self, data: bytes, indices: Sequence[int]) -> pa.Table:
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        names = list(map(str, range(len(self.columns))))
        selected_names = list(map(str, indices))
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quote or False,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(selected_names, pa.large_string()),
                include_columns=selected_names,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _parse_lines(
        self, lines: Iterable[str], line_offset: int
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Yield each row's first and last line number, and its cells (none for a blank row)."""
        reader = self.dialect.create_reader(lines)
        width, line_number = len(self.columns), line_offset + 1
        try:
            for row in reader:
                end_line_number = line_offset + reader.line_num
                # pandas writes the missing value of a single column as "", unlike a blank line.
                if not any(map(str.strip, row)) and (width > 1 or row != [""]):
                    is_kept = self._keep_blank_rows and (len(row) > 1 or row == [""])
                    row = [""] * width if is_kept else []
                elif len(row) != width:
                    row = self._resize_row(row, line_number)
                if end_line_number > line_number and self.dialect.is_quote_detected:
                    self._check_stray_quote(row, line_number)
                yield line_number, end_line_number, row
                line_number = end_line_number + 1
        except csv.Error as error:
            problem = (
                f"a cell is longer than {MAX_CELL_CHARACTERS:,} characters"
                if "limit" in str(error)
                else "a quote is not closed; double each quote inside a quoted cell, or pass "
                'quote="" to Table if no cell is quoted'
            )
            location = self._format_location(line_number, self._find_malformed_cell(line_number))
            raise_without_context(f"{location}: {problem}")

    def _resize_row(self, row: list[str], line_number: int) -> list[str]:
        """Accept a row of another width only if it drops no value and lacks no named column."""
        width = len(self.columns)
        if any(map(str.strip, row[width:])) or any(self.columns[len(row) :]):
            raise InputError(
                f"{self._format_location(line_number, min(len(row), width))}: expected {width} "
                f"cells, found {len(row)}; the row is truncated or has an unquoted "
                f"{self.dialect.delimiter!r}, or Table needs delimiter= or quote="
            )
        return row + [""] * (width - len(row))

    def _check_stray_quote(self, row: list[str], line_number: int) -> None:
        """Reject a multi-line row that is more likely several rows between two literal quotes.

        That is so if each line has the header's width, and one column has numbers, ids or dates
        of one format on every line.
        """
        delimiter = self.dialect.delimiter
        lines = list(filter(None, delimiter.join(row).splitlines()))
        if len(lines) < 2 or any(line.count(delimiter) != len(row) - 1 for line in lines):
            return
        masked_rows = [re.sub(r"\d+", "0", line).split(delimiter) for line in lines]
        columns = zip(*masked_rows, strict=False)
        if len(row) > 1 and any(len(set(column)) == 1 and "0" in column[0] for column in columns):
            index = next(index for index, cell in enumerate(row) if re.search("[\r\n]", cell))
            raise InputError(
                f"{self._format_location(line_number, index)}: a quoted cell spans {len(lines)} "
                'lines that each look like a row; pass quote="" to Table if the quotes are '
                "literal, or quote='\"' if it is one cell"
            )

    def _find_malformed_cell(self, line_number: int) -> int:
        """Return the index of the first unterminated cell of the row at `line_number`."""
        lines = islice(self.file.iter_lines(), line_number - 1, line_number + _SAMPLE_LINE_COUNT)
        text = "".join(self.dialect.standardize_quotes(lines))
        delimiter, quote = re.escape(self.dialect.delimiter), re.escape(self.dialect.quote or "\0")
        quoted, unquoted = f"({quote}[^{quote}]*{quote})+", rf"(?!{quote})[^{delimiter}\r\n]*"
        cell_pattern = re.compile(f" *+({quoted}|{unquoted}){delimiter}")
        index = offset = 0
        while match := cell_pattern.match(text, offset):
            index, offset = index + 1, match.end()
        return index

    def _format_location(self, line_number: int, index: int) -> str:
        return f"{self.name}, line {line_number}, column {index + 1}"
