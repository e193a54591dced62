"""Reading notes from text files and tables."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError
from ...persistence.input_files import record_input_files
from ...registry import get_registry
from ...tables.files import TABLE_SUFFIXES, File, list_files
from ...tables.options import ReadOptions
from .note_tables import NoteRecord, NoteTable, list_values
from .table_detection import is_delimited_file

_TEXT_SUFFIXES = {".txt", ".text", ".md", ""}
_SAMPLE_FILE_COUNT = 5


class Notes:
    """An iterable of notes that reads its source again on each pass, and so uses little memory.

    `read_notes` creates it. Iteration and training skip blank notes. `Definition2Vec.encode` and
    `write_vectors` give them zero vectors, so that the output has a row per row of the source.

    Parameters
    ----------
    read
        Yields `(patient id, text)` pairs, and counts skipped records in the `Counter` it receives.
        A tuple may continue with the row index, the note id, the reason to report if the text is
        empty, and the time.
    name
        Description of the source, for error messages.

    Attributes
    ----------
    left_out
        The number of rows or files that the last complete pass skipped, by reason.

    Examples
    --------
    >>> import pandas as pd
    >>> notes = read_notes(pd.DataFrame({"text": ["No fever.", None]}))
    >>> list(notes), dict(notes.left_out)
    (['No fever.'], {'blank': 1})
    """

    def __init__(self, read: Callable[[Counter[str]], Iterator[Any]], name: str) -> None:
        self._read, self._name = read, name
        self.left_out: Counter[str] = Counter()
        #: The keys of `left_out` for the records that are encoded as zero vectors.
        self._empty_reasons: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        return (text for _, text in self.with_patients())

    def __repr__(self) -> str:
        return f"<Notes in {self._name}>"

    def with_patients(self) -> Iterator[tuple[str | None, str]]:
        """Iterate over the notes with their patient ids.

        Yields
        ------
        tuple
            `(patient id, text)`. The id is None without a patient column, and "" if it is missing.

        Raises
        ------
        InputError
            If the source has no notes, or a filter value matches no row.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"id": ["p1"], "text": ["No fever today."]})
        >>> list(read_notes(frame, patient="id").with_patients())
        [('p1', 'No fever today.')]
        """
        for record in self._iter_records(include_blank=False):
            yield record.patient, record.text or ""

    def with_metadata(self) -> Iterator[dict[str, str | None]]:
        """Iterate over the notes with their ids and times.

        Yields
        ------
        dict
            `note_id`, `patient`, `time` and `text`. A field that the source lacks is None. Only
            FHIR notes have a time.

        Raises
        ------
        InputError
            If the source has no notes, or a filter value matches no row.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"note_id": ["n1"], "text": ["No fever today."]})
        >>> list(read_notes(frame).with_metadata())
        [{'note_id': 'n1', 'patient': None, 'time': None, 'text': 'No fever today.'}]
        """
        for record in self._iter_records(include_blank=False):
            yield {name: getattr(record, name) for name in ("note_id", "patient", "time", "text")}

    def _iter_records(self, include_blank: bool) -> Iterator[NoteRecord]:
        skipped_counts: Counter[str] = Counter()
        is_empty = True
        for fields in self._read(skipped_counts):
            record = NoteRecord(*fields)
            if record.text:
                is_empty = False
            else:
                skipped_counts[record.empty_reason] += 1
                self._empty_reasons.add(record.empty_reason)
            if record.text or include_blank:
                yield record
        self.left_out = skipped_counts
        if is_empty:
            reasons = "".join(f"; {reason}: {count:,}" for reason, count in skipped_counts.items())
            raise InputError(f"{self._name} contains no notes{reasons}")


def read_notes(
    location: Any,
    *,
    column: str | None = None,
    patient: str | None = None,
    category: str | Iterable[str] | None = None,
    where: Mapping[str, str | Iterable[str]] | None = None,
    one_per: Literal["line", "file"] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
) -> Notes:
    """Read notes from a table column, a directory of text files, or the lines of a text file.

    Parameters
    ----------
    location
        A text file, a directory, glob or zip archive of text files, any source of a `Table`, or
        FHIR files with DocumentReference resources.
    column
        The column of note text. Required only if several columns contain text.
    patient
        The column of patient ids. By default, a column with a name such as `patient_id`,
        `subject_id` or `MRN`.
    category
        Read only rows whose `category` or `note_type` is one of these values, in any letter case.
    where
        The same filter for other columns, as a mapping from column name to values.
    one_per
        Whether each line or each text file is a note. The default is "line" for a single file and
        "file" otherwise.
    encoding
        The text encoding. None detects it.
    delimiter, quote
        The field delimiter and quote character of a table. None detects them, and `quote=""`
        disables quoting.

    Returns
    -------
    Notes
        An iterable of strings that supports repeated passes.

    Raises
    ------
    InputError
        If `location` is unreadable, a column is missing or ambiguous, or an option does not apply
        to the format of `location`.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"CATEGORY": ["Echo", "Nursing"], "TEXT": ["No leak.", "Slept."]})
    >>> list(read_notes(frame, category="echo"))
    ['No leak.']
    """
    if one_per not in (None, "line", "file"):
        raise InputError(f"one_per must be 'line' or 'file', not {one_per!r}")
    text_format = {"encoding": encoding, "delimiter": delimiter, "quote": quote}
    if isinstance(location, str | os.PathLike) and not (column or one_per):
        filters = {**(where or {}), **({"category": category} if category else {})}
        if (plugin_notes := _read_plugin_notes(location, filters)) is not None:
            for name, value in (text_format | {"patient": patient}).items():
                if value is not None:
                    raise InputError(f"the format of {location} determines {name}: omit {name}=")
            return plugin_notes
    has_table_options = column or patient or category or where or delimiter or quote is not None
    if isinstance(location, str | os.PathLike) and not has_table_options:
        options = ReadOptions(True, (), encoding, delimiter, quote)  # validates `encoding`
        files = [replace(file, declared_encoding=options.encoding) for file in list_files(location)]
        is_single = len(files) == 1 and not Path(location).is_dir() and "*" not in str(location)
        if one_per or not _is_table(location, files, is_single):
            split_lines = one_per == "line" if one_per else is_single
            notes = Notes(partial(_read_text_files, files, split_lines), str(location))
            record_input_files(notes, *(file.path for file in files))
            return notes
    if one_per:
        raise InputError("one_per is for text files, and the other options are for tables")
    note_table = NoteTable(location, column, patient, category, where or {}, text_format)
    notes = Notes(note_table.read_records, str(note_table.table))
    record_input_files(notes, note_table.table)
    return notes


def _read_plugin_notes(location: object, filters: Mapping[str, object]) -> Notes | None:
    """Return the result of the first note reader that recognizes `location`, or None."""
    where = {name: list_values(values) for name, values in filters.items()}
    readers = get_registry().get_implementations("clinical_note_readers")
    return next(filter(None, (reader.function(location, where=where) for reader in readers)), None)


def _is_table(location: object, files: list[File], is_single: bool) -> bool:
    has_tables = any(file.name.suffix in TABLE_SUFFIXES - _TEXT_SUFFIXES for file in files)
    text_files = files if is_single else [file for file in files if file.name.suffix == ".txt"]
    if not has_tables:
        return bool(text_files) and all(map(is_delimited_file, text_files[:_SAMPLE_FILE_COUNT]))
    if text_files and not is_single:
        raise InputError(
            f"{location} contains both tables and text files: "
            f"specify one table, or use {location}/*.txt"
        )
    return has_tables


def _read_text_files(
    files: list[File], split_lines: bool, skipped_counts: Counter[str]
) -> Iterator[NoteRecord]:
    # If no file has a text suffix, all of the files are read.
    text_files = [file for file in files if file.name.suffix in _TEXT_SUFFIXES] or files
    if skipped_count := len(files) - len(text_files):
        skipped_counts["not a text file"] = skipped_count
        warnings.warn(f"left out {skipped_count:,} files that are not .txt files", stacklevel=2)
    for file in text_files:
        lines, note_id = file.iter_lines(), None if split_lines else str(file)
        blank_count = 0  # blank lines are held back, since those at the end of a file are no notes
        for text in lines if split_lines else ["".join(lines)]:
            if "\0" in text or text.startswith(("%PDF", "{\\rtf")):
                raise InputError(f"{file} is not plain text: save it as a .txt file")
            if text.startswith('{"') and text.rstrip().endswith("}"):
                raise InputError(f"{file} contains JSON: give it the suffix .jsonl")
            if split_lines and not text.strip():
                blank_count += 1
                continue
            yield from [NoteRecord(None, "")] * blank_count
            yield NoteRecord(None, text.strip(), note_id=note_id)
            blank_count = 0
