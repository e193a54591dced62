"""AHRQ's Clinical Classifications Software."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

from gensim_clinical import InputError

from .resources import Location, list_table_paths, read_packaged_file

if TYPE_CHECKING:
    from gensim_clinical import Table

_CODE_COLUMNS = {
    "ICD-9-CM CODE": "ICD9CM",
    "ICD-10-CM CODE": "ICD10CM",
    "ICD-10-PCS CODE": "ICD10PCS",
}
_APPENDIX_FILE = "CCS-SingleDiagnosisGrouper.txt"


def load_ccs(
    location: Location = None, *, level: int | None = None
) -> Callable[[str], Sequence[str]]:
    """CCS categories: built in for ICD-9 diagnoses, and from AHRQ's files for the rest.

    `location` is a file, zip file or directory of single- or multi-level tables, or a list of them.
    `level` (1 to 4) selects a multi-level category, and is 2 if all the files are multi-level.
    """
    from gensim_clinical import CodeGroups, Table

    if level not in (None, 1, 2, 3, 4):
        raise InputError(f"level must be 1, 2, 3 or 4, got {level!r}")
    paths = [_APPENDIX_FILE] if location is None else list_table_paths(location)
    tables = [Table(path, expect=_CODE_COLUMNS) for path in paths if not _is_appendix(path)]
    tables = [table for table in tables if any(column in table for column in _CODE_COLUMNS)]
    use_appendix = level is None and any(map(_is_appendix, paths))
    if not (level or use_appendix or any("CCS CATEGORY" in table for table in tables)):
        level = 2
    # The tables abbreviate labels inconsistently, so each category keeps its first label.
    labels = {f"CCS {number}": label for number, label, _ in _parse_appendix()}
    pairs = [pair for table in tables for pair in _read_pairs(table, level, labels)]
    pairs += _read_appendix_pairs() if use_appendix else []
    if not pairs:
        kind = "multi-level tables, such as ccs_multi_dx_tool_2015.csv" if level else "tables"
        raise InputError(f"location must contain AHRQ's CCS {kind}, got {location}")
    return CodeGroups(pairs)


def _read_pairs(
    table: "Table", level: int | None, labels: dict[str, str]
) -> Iterator[tuple[str, str]]:
    if not (columns := [pair for pair in _list_category_columns(level) if pair[0] in table]):
        return
    column = next(column for column in _CODE_COLUMNS if column in table)
    rows = [(code, cells) for code, *cells in table.rows(column, *chain(*columns)) if code]
    system = _CODE_COLUMNS[column]
    # Diagnoses and procedures have the same header; only diagnoses have five characters.
    if system == "ICD9CM" and all(len(code) < 5 for code, _ in rows):
        system = "ICD9PROC"
    prefix = ("CCS" if system.endswith("CM") else "CCS procedure") + " multi-level" * bool(level)
    for code, cells in rows:
        for number, label in zip(cells[::2], cells[1::2], strict=True):
            if number:
                name = f"{prefix} {number}"
                label = labels.setdefault(name, (label or "").partition(" [")[0])
                yield f"{system}/{code}", f"{name}: {label}"
                break


def _list_category_columns(level: int | None) -> list[tuple[str, str]]:
    """Return candidate (category, label) column names, deepest level first."""
    if level is None:
        return [("CCS CATEGORY", "CCS CATEGORY DESCRIPTION")]
    names = [
        f"{prefix}CCS LVL {depth}" for depth in range(level, 0, -1) for prefix in ("", "MULTI ")
    ]
    return [(name, f"{name} LABEL") for name in names]


def _is_appendix(path: str) -> bool:
    return path.lower().endswith(("appendixasingledx.txt", _APPENDIX_FILE.lower()))


@cache
def _parse_appendix() -> list[tuple[str, str, str]]:
    """Return the number, label and codes of each single-level diagnosis category."""
    return re.findall(
        r"^(\d+) +(.*\S) *\n((?: +\S.*\n?)+)", read_packaged_file(_APPENDIX_FILE), re.MULTILINE
    )


def _read_appendix_pairs() -> Iterator[tuple[str, str]]:
    for number, label, codes in _parse_appendix():
        yield from ((f"ICD9CM/{code}", f"CCS {number}: {label}") for code in codes.split())
