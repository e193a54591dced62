"""Detection of tables that a spreadsheet or database exported as .txt files."""

import csv
import re
from contextlib import suppress
from itertools import islice

from ...tables.files import File
from .id_columns import is_patient_column_name
from .note_tables import has_unusual_delimiter, is_prose, is_text_column_name

_HEADER_SEARCH_LINES = 5
_SAMPLE_LINE_COUNT = 200
_MIN_DELIMITED_FRACTION = 0.8


def is_delimited_file(file: File) -> bool:
    """Return whether `file` has a header row of a table of notes, or mostly delimited rows."""
    lines = list(islice(filter(str.strip, file.iter_lines()), _SAMPLE_LINE_COUNT))
    if any(map(has_unusual_delimiter, lines[:1])):
        return True
    return any(map(_is_header_row, lines[:_HEADER_SEARCH_LINES])) or any(
        _has_delimited_rows(lines, delimiter) for delimiter in "\t|,;"
    )


def _is_header_row(line: str) -> bool:
    cells = re.split(r"[\t|;]|,(?! )", line.replace('"', "").strip())
    if len(cells) < 2 or any(map(is_prose, cells)):
        return False
    # "MRN<tab>123" is a field of a note.
    has_values = any(re.search(r"\d{3}", cell) for cell in cells)
    return any(map(is_text_column_name, cells)) or (
        not has_values and is_patient_column_name(cells[0]) and len(cells) > 2
    )


def _has_delimited_rows(lines: list[str], delimiter: str) -> bool:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(lines, delimiter=delimiter))
    # In prose, a space follows a comma or semicolon, and a tab indents a line.
    delimited_count = sum(
        sum(bool(cell.strip()) for cell in row) > 1
        and not (delimiter in ",;" and (row[1].startswith(" ") or all(map(is_prose, row[:2]))))
        for row in rows
    )
    if delimited_count < max(_MIN_DELIMITED_FRACTION * len(rows), 2):
        return False
    # Transcripts use a bare comma for a line break, which gives rows of many widths.
    widths = [len(row) for row in rows]
    return delimiter in "\t|" or widths.count(widths[-1]) >= _MIN_DELIMITED_FRACTION * len(rows)
