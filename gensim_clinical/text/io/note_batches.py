"""Splitting notes into batches, and processing the batches on worker threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from ...errors import InputError
from .note_tables import NoteRecord
from .notes import Notes

_Result = TypeVar("_Result")

_MAX_BATCH_CHARACTERS = 1 << 23
_MAX_BATCH_NOTES = 1 << 15
_THREAD_COUNT = 2  # about half of the work holds the GIL, so more threads would only wait


class NoteBatch(NamedTuple):
    """The fields of consecutive `NoteRecord`s. A blank note's text is ""."""

    patients: list[str | None]
    texts: list[str]
    row_indices: list[int]
    note_ids: list[str | None]
    times: list[str | None]


def validate_note(text: object) -> None:
    if not isinstance(text, str):
        raise InputError(f"a note must be a string, not {type(text).__name__}")


def _replace_missing_note(text: object) -> str:
    """Return a string unchanged, and "" for the None, NaN or NA of a blank cell."""
    if isinstance(text, str):
        return text
    import pandas as pd

    if pd.isna(text) is not True:
        validate_note(text)
    return ""


def iter_note_batches(notes: Iterable[str], *, include_blank: bool = False) -> Iterator[NoteBatch]:
    """Yield non-empty batches with a bounded number of notes and characters.

    `include_blank` applies to `Notes`. In other iterables, a missing value is always a blank note.
    """
    if isinstance(notes, str | bytes | os.PathLike) or hasattr(notes, "columns"):
        raise InputError(
            "notes must be a collection of strings: for a file or table, use read_notes"
        )
    if isinstance(notes, Notes):
        records = notes._iter_records(include_blank)
    else:
        records = (NoteRecord(None, text) for text in notes)
    batch, character_count = NoteBatch([], [], [], [], []), 0
    for index, record in enumerate(records):
        text = _replace_missing_note(record.text)
        batch.patients.append(record.patient)
        batch.texts.append(text)
        batch.row_indices.append(index if record.row_index is None else record.row_index)
        batch.note_ids.append(record.note_id)
        batch.times.append(record.time)
        character_count += len(text)
        if character_count >= _MAX_BATCH_CHARACTERS or len(batch.texts) >= _MAX_BATCH_NOTES:
            yield batch
            batch, character_count = NoteBatch([], [], [], [], []), 0
    if batch.texts:
        yield batch


def map_with_prefetch(
    function: Callable[[NoteBatch], _Result], batches: Iterable[NoteBatch]
) -> Iterator[_Result]:
    """Yield `function(batch)` in order, while worker threads compute the next results."""
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for batch in batches:
            pending.append(executor.submit(function, batch))
            if len(pending) > _THREAD_COUNT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
