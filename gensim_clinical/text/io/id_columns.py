"""Detection of the columns that identify patients and notes, from their names."""

import re
from collections.abc import Sequence
from itertools import islice

from ...tables import Table

# In order of precedence, in lowercase and without separators.
_PATIENT_NAMES = (
    *(
        subject + suffix
        for subject in (
            "subject",
            "patient",
            "person",
            "pat",
            "pt",
            "member",
            "participant",
            "client",
        )
        for suffix in (
            "id",
            "identifier",
            "key",
            "durablekey",
            "number",
            "num",
            "nbr",
            "no",
            "guid",
            "uuid",
            "hash",
            "idhash",
            "code",
            "ref",
            "sourcevalue",
        )
    ),
    *("mrn", "patientmrn", "patmrn", "patmrnid", "ptmrn", "mrnid", "mrnnumber", "mrnno", "empi"),
    *("medicalrecordnumber", "medicalrecordno", "medrecno", "nhsnumber", "nhsno", "hospitalnumber"),
    *("uniquepid", "pid", "beneid", "usubjid", "subjid", "patienticn", "patientsid", "patient"),
    *("chinumber", "chartnumber", "idpatient", "mrnhash", "patientunitstayid", "patientname"),
)
# These names also end those of other columns, such as "new_patient".
_AMBIGUOUS_NAMES = ("patient", "pid")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NOTE_NAMES = ("noteid", "documentid", "docid", "reportid", "notecsnid", "rowid", "id")
_SAMPLE_ROW_COUNT = 500
_MAX_ID_WORDS = 4


def find_patient_column(table: Table) -> str | None:
    """Return the column whose name marks it as patient ids, such as SUBJECT_ID or MRN."""
    qualified_columns = filter(_is_qualified_patient_name, table.columns)
    return _find_id_column(table, [*_PATIENT_NAMES, *map(_remove_separators, qualified_columns)])


def find_note_id_column(table: Table) -> str | None:
    """Return the column whose name marks it as note ids, such as note_id or ROW_ID."""
    return _find_id_column(table, _NOTE_NAMES)


def is_patient_column_name(name: str) -> bool:
    return _remove_separators(name) in _PATIENT_NAMES


def is_id_column_name(name: str) -> bool:
    """Return whether `name` is that of a patient or note id, and is not the word "patient"."""
    return _remove_separators(name) in _NOTE_NAMES or _is_qualified_patient_name(name)


def _is_qualified_patient_name(name: str) -> bool:
    """Return whether the last words of `name` are a patient id's name, as in `hashed_mrn`."""
    words = _WORD.findall(name.replace("#", " no"))
    suffixes = {"".join(words[index:]).lower() for index in range(len(words))}
    return not suffixes.difference(_AMBIGUOUS_NAMES).isdisjoint(_PATIENT_NAMES)


def _find_id_column(table: Table, names: Sequence[str]) -> str | None:
    columns = {_remove_separators(column): column for column in table.columns}
    for column in filter(None, map(columns.get, names)):
        # An empty column has no ids, and in a transcript the column "patient" is prose.
        cells = list(islice((cell for (cell,) in table.rows(column) if cell), _SAMPLE_ROW_COUNT))
        if 0 < sum(len(cell.split()) for cell in cells) <= _MAX_ID_WORDS * len(cells):
            return column
    return None


def _remove_separators(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.replace("#", "no")).lower()
