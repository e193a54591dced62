"""The delimiter and quoting of a text table, and their detection from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from .header import SAMPLE_ROW_COUNT, count_expected_names
from .options import ReadOptions

_DELIMITERS = ",\t;|"
# AHRQ's files put some cells in single quotes and others in double quotes.
_SINGLE_QUOTED_HEADER = re.compile(r"""[ "]*'[^']+'[ "]*[,;\t][ "]*'""")
_SINGLE_QUOTED_CELL = re.compile(r""""'([^"]*)'"|"[^"]*"|(?<![^,;\t]) *'(.*?)' *(?=[,;\t\r\n]|$)""")
# Tab-separated files often have no quoting, so that a cell can be: "Wet" macula
_LITERAL_QUOTE_CELL = re.compile(r'(?<![^\t])("[^"\t](?:[^"\t]|"")*+"[^\t\r\n]+)')


@dataclass(frozen=True)
class Dialect:
    """The syntax of a text table."""

    delimiter: str
    #: The quote character, or "" if cells are never quoted.
    quote: str
    #: Whether the caller did not specify `quote`, so that nonstandard quoting is accepted.
    is_quote_detected: bool
    has_single_quotes: bool
    #: Whether spaces follow closing quotes, as in a file with aligned columns.
    is_padded: bool = False

    def create_reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        """Return a `csv.reader` of `lines`."""
        return csv.reader(
            self.standardize_quotes(lines),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.delimiter != " ",
            strict=strict,
        )

    def standardize_quotes(self, lines: Iterable[str]) -> Iterable[str]:
        """Rewrite the forms of quoting that `csv.reader` cannot parse."""
        if self.is_padded:
            padding = self.compile_padding_pattern()
            lines = (padding.sub("", line) for line in lines)
        if self.has_single_quotes:
            return (_SINGLE_QUOTED_CELL.sub(_quote_match, line) for line in lines)
        if self.is_quote_detected and self.delimiter == "\t":
            return (
                _LITERAL_QUOTE_CELL.sub(_quote_match, line) if '"' in line else line
                for line in lines
            )
        return lines

    def compile_padding_pattern(self) -> re.Pattern[str]:
        """Return a pattern for the spaces between a closing quote and the end of its cell."""
        return re.compile(rf"(?<={re.escape(self.quote)}) +(?=[{re.escape(self.delimiter)}\r\n]|$)")

    def parse_sample(self, lines: Sequence[str]) -> tuple[list[list[str]], list[int]]:
        """Return the first rows, and the line number on which each ends."""
        reader = self.create_reader(lines, strict=False)
        rows, end_line_numbers = [], []
        with suppress(csv.Error):
            for row in islice(reader, SAMPLE_ROW_COUNT):
                is_excel_directive = "".join(row[:1]).lower().startswith("sep=")
                rows.append([] if is_excel_directive else row)
                end_line_numbers.append(reader.line_num)
        return rows, end_line_numbers

    def detect_padding(self, header_lines: Iterable[str]) -> "Dialect":
        """Return this dialect with `is_padded` set from the lines up to the header."""
        is_padded = self.quote and any(map(self.compile_padding_pattern().search, header_lines))
        return replace(self, is_padded=bool(is_padded))


def detect_dialect(lines: Sequence[str], options: ReadOptions) -> Dialect:
    """Return the dialect that best matches `lines`, among those that `options` permits."""
    is_quote_detected = options.quote is None
    quote = '"' if options.quote is None else options.quote
    has_single_quotes = is_quote_detected and any(map(_SINGLE_QUOTED_HEADER.match, lines[:5]))
    dialects = [
        Dialect(delimiter, quote, is_quote_detected, has_single_quotes)
        for delimiter in options.delimiter or _DELIMITERS
        if delimiter != quote
    ]
    return max(dialects, key=lambda item: _score_rows(item.parse_sample(lines)[0], options.expect))


def _score_rows(rows: list[list[str]], expected_names: Sequence[str]) -> tuple[int, int, int]:
    """Return the number of expected names found, the number of rows of one width, and the width."""
    name_counts = [count_expected_names(row, expected_names) for row in rows]
    row_counts = Counter(len(row) for row in rows if len(row) > 1)
    if any(name_counts):
        width = len(rows[name_counts.index(max(name_counts))])
        return max(name_counts), row_counts[width], width
    row_count, width = max(((count, width) for width, count in row_counts.items()), default=(0, 0))
    return (0, row_count, width) if 2 * row_count >= sum(map(bool, rows)) else (0, 0, 0)


def _quote_match(match: re.Match[str]) -> str:
    if match.lastindex is None:
        return match[0]
    return '"' + match[match.lastindex].replace('"', '""') + '"'
