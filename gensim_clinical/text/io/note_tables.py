"""Selection of the text column and the rows of a table of notes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ...errors import InputError
from ...tables import Table
from ...tables.part import normalize_column_name
from .id_columns import find_note_id_column, find_patient_column, is_id_column_name

_BLANK, _RETRACTED, _SUBHEADER = "blank", "marked as an error", "a second header row"

_TEXT_COLUMNS = ("text", "note", "notes", "note_text", "transcription", "report", "body", "content")
_CATEGORY_COLUMNS = ("category", "note_type")
_MAX_LISTED_CATEGORIES = 30
_SAMPLE_ROW_COUNT = 500
_MAX_HEADER_WORDS = 4


class NoteRecord(NamedTuple):
    """A row of a table, a text file or a line. An id is None without a column, "" if missing."""

    patient: str | None
    text: str | None
    #: The index in the source, which counts the rows that a filter excludes.
    row_index: int | None = None
    note_id: str | None = None
    #: The reason for which an empty `text` is excluded from training.
    empty_reason: str = _BLANK
    #: The note's date, as its source writes it.
    time: str | None = None


class NoteTable:
    """A table with the columns and filters of `read_notes` resolved."""

    def __init__(
        self,
        location: Any,
        column: str | None,
        patient: str | None,
        category: str | Iterable[str] | None,
        where: Mapping[str, str | Iterable[str]],
        text_format: Mapping[str, Any],
    ) -> None:
        open_table = partial(Table, location, keep_blank_rows=True, **text_format)
        named_columns = [*filter(None, [column, patient]), *where]
        table = open_table(expect=named_columns if column else [*_TEXT_COLUMNS, *named_columns])
        if not column:
            if not any(
                is_text_column_name(name) and word_count > 2
                for name, word_count in _measure_long_columns(table).items()
            ):
                # A data row with the category "Note" or "Report" may have matched as the header.
                table = open_table(expect=named_columns)
            if len(table.columns) == 1 and is_prose(table.columns[0]):
                table = open_table(header=False)
        if len(table.columns) == 1 and has_unusual_delimiter(table.columns[0]):
            raise InputError(
                f"{table} seems to have several columns, but its delimiter is unknown: "
                "pass delimiter=, or export it as CSV"
            )
        self.table = table
        self._filters = {table.column(name): _normalize_values(where[name]) for name in where}
        if category:
            name = next((name for name in _CATEGORY_COLUMNS if name in table), "category")
            self._filters[table.column(name)] = _normalize_values(category)
        self._text_column = table.column(column) if column else _infer_text_column(table)
        self._patient_column = table.column(patient) if patient else find_patient_column(table)
        self._id_column = find_note_id_column(table)
        if self._id_column == self._text_column:
            self._id_column = None
        if self._patient_column == self._text_column:
            raise InputError(
                f"{table}: the column {self._text_column!r} cannot be both the patients and the "
                "notes"
            )

    def read_records(self, skipped_counts: Counter[str]) -> Iterator[NoteRecord]:
        """Yield the rows that pass the filters, and count the others in `skipped_counts`."""
        filters = self._filters
        error_columns = ["iserror"] if "iserror" in self.table else []  # MIMIC's retraction flag
        columns = [self._text_column, self._patient_column or self._text_column]
        id_column = self._id_column or self._text_column
        rows = self.table.rows(*columns, id_column, *filters, *error_columns, nullable=columns)
        seen_values: dict[str, set[str]] = {name: set() for name in filters}
        has_subheader = _has_subheader(self.table)
        for row_index, (text, patient, note_id, *cells) in enumerate(rows):
            failed_column = None
            for name, cell in zip(filters, cells, strict=False):
                value = _normalize_value(cell or "")
                if value in filters[name] or len(seen_values[name]) <= _MAX_LISTED_CATEGORIES:
                    seen_values[name].add(value)
                if value not in filters[name]:
                    failed_column = failed_column or name
            if failed_column:
                skipped_counts[f"another {failed_column}"] += 1
                continue
            patient = self._patient_column and (patient or "")
            note_id = self._id_column and (note_id or "")
            if error_columns and cells[-1] in ("1", "1.0"):
                yield NoteRecord(patient, None, row_index, note_id, _RETRACTED)
            elif has_subheader and row_index == 0:
                yield NoteRecord(patient, None, row_index, note_id, _SUBHEADER)
            else:
                yield NoteRecord(patient, text, row_index, note_id)
        for name, values in seen_values.items():
            if filters[name] - values:
                message = f"{self.table}: a filter value matches no row of the column {name!r}"
                # The values of any other column may be patient data.
                is_category = normalize_column_name(name) in _CATEGORY_COLUMNS
                if is_category and 0 < len(values) <= _MAX_LISTED_CATEGORIES:
                    message += f", which contains: {', '.join(sorted(values))}"
                raise InputError(message)


def is_text_column_name(name: str) -> bool:
    return normalize_column_name(name) in _TEXT_COLUMNS


def has_unusual_delimiter(line: str) -> bool:
    """Return whether `line` is a header row with an id column, such as `MRN~Text`."""
    # Aligned names, as in "Name  MRN  DOB", are also the banner of a note.
    is_aligned = not re.search("[~^,]", line)
    cells = re.split(r" {2,}" if is_aligned else r" *[~^,] *", line.replace('"', "").strip())
    return (
        len(cells) > 1
        and not any(is_prose(cell) or re.search(r"\d{3}|:", cell) for cell in cells)
        and any(map(is_id_column_name, cells))
        and (not is_aligned or any(map(is_text_column_name, cells)))
    )


def _has_subheader(table: Table) -> bool:
    """Return whether the first row has units, types or a ruler instead of values."""
    rows = list(islice(table.rows(nullable=table.columns), _SAMPLE_ROW_COUNT))
    labels = list(filter(None, rows[0])) if rows else []
    if labels and all(re.fullmatch("[-=]{2,}", label) for label in labels):
        return True
    if any(label[0].isdigit() or is_prose(label) for label in labels):
        return False
    # The row must have a word in a column of numbers or dates.
    return any(
        label and any(cells) and all(cell[0].isdigit() for cell in cells if cell)
        for label, *cells in zip(*rows, strict=True)
    )


def _infer_text_column(table: Table) -> str:
    """Return the only column that has a standard name or far more words than the others."""
    if len(table.columns) == 1:
        return table.columns[0]
    word_counts = _measure_long_columns(table)
    if names := list(filter(is_text_column_name, table.columns)):
        candidates = [name for name in names if name in word_counts]
    else:
        candidates = [name for name, word_count in word_counts.items() if word_count > 2]
    if any(map(is_prose, candidates)):
        raise InputError(
            f"{table} seems to have no header row: add one, or pass column=; "
            'if it is plain text, pass one_per="line"'
        )
    if len(candidates) != 1:
        raise InputError(f"column= is required for {table}; {table.describe_columns()}")
    return candidates[0]


def _measure_long_columns(table: Table) -> dict[str, float]:
    """Return the mean words per row of each column that has at least a fifth of the maximum."""
    rows = list(islice(table.rows(), _SAMPLE_ROW_COUNT))
    means = {
        name: sum(len((row[index] or "").split()) for row in rows) / max(len(rows), 1)
        for index, name in enumerate(table.columns)
    }
    return {name: mean for name, mean in means.items() if 5 * mean >= max(means.values())}


def is_prose(column_name: str) -> bool:
    return len(column_name.split()) > _MAX_HEADER_WORDS or column_name.endswith(".")


def list_values(values: object) -> list[str]:
    """Normalize the value or values of a filter to a list of strings."""
    items = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return list(map(str, items))


def _normalize_values(values: object) -> set[str]:
    return set(map(_normalize_value, list_values(values)))


def _normalize_value(text: str) -> str:
    return normalize_column_name(text).rstrip(".")
