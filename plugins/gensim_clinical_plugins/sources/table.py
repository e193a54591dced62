"""Definitions from a table with one row per term or code."""

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from gensim_clinical import Concept, InputError, Table, code_key, restore_zeros

_DEFAULT_COLUMNS = {
    "term": ("term", "terms", "name", "label", "word"),
    "definition": ("definition", "definitions", "description", "meaning", "long_title"),
    "concept": ("concept", "concept_id", "cui"),
    "synonyms": ("synonyms", "synonym"),
    "semantic_type": ("semantic_type", "semantic_types", "tui"),
    "code": ("code", "icd9_code", "icd_code"),
}
_LIST_DELIMITER = re.compile(r"\s*[;|]\s*")
# The diagnosis and procedure systems of each ICD version.
_ICD_SYSTEMS = {"9": ("ICD9CM", "ICD9PROC"), "10": ("ICD10CM", "ICD10PCS")}


def read_table(
    location: Any = None,
    *,
    term: str | None = None,
    definition: str | None = None,
    concept: str | None = None,
    synonyms: str | None = None,
    semantic_type: str | None = None,
    code: str | None = None,
    system: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
) -> Iterator[Concept]:
    """Return the concepts of a table file or data frame.

    Parameters
    ----------
    location
        Any source of a `Table`.
    term, definition, concept, synonyms, semantic_type, code
        The name of the column with that role, if it is not one of the default names.
    system
        The code system of the `code` column.
    encoding, delimiter, quote
        Passed to `Table`.
    """
    if location is None:
        raise InputError("location must be a table of terms and definitions, and none was given")
    given_names = (term, definition, concept, synonyms, semantic_type, code)
    candidates = [
        (name,) if name else defaults
        for name, defaults in zip(given_names, _DEFAULT_COLUMNS.values(), strict=True)
    ]
    expected = [name for names in candidates for name in names]
    table = Table(location, expect=expected, encoding=encoding, delimiter=delimiter, quote=quote)
    columns: dict[str, str] = {}  # by role
    for role, given_name, names in zip(_DEFAULT_COLUMNS, given_names, candidates, strict=True):
        available = (name for name in names if name in table and name not in given_names)
        if column := given_name or next(available, None):
            columns[role] = table.column(column)
    if "definition" not in columns or not {"term", "code"} & set(columns):
        role = "term" if "definition" in columns else "definition"
        raise InputError(
            f"{table} has no column {role!r}, so {role}= is required; {table.describe_columns()}"
        )
    if system and "code" not in columns:
        raise InputError(f"system= requires code=, the column of codes in {table}")
    if system and "ICD" in system.upper() and "icd_version" in table:
        columns["version"] = "icd_version"
    return _build_concepts(table, columns, system)


def _build_concepts(table: Table, columns: dict[str, str], system: str | None) -> Iterator[Concept]:
    # The columns that can identify a concept come first, in order of precedence.
    id_roles = [role for role in ("concept", "code", "term") if role in columns]
    roles = id_roles + [role for role in columns if role not in id_roles]
    rows_by_id: dict[str, list[Sequence[str | None]]] = {}
    skipped_count = 0
    code_keys = _build_code_keys(table, columns, system) if "code" in columns else {}
    nullable = [columns[role] for role in roles if role != "term"]  # "NA" is a valid term
    for row in table.rows(*(columns[role] for role in roles), nullable=nullable):
        if code_keys and (code := row[index := id_roles.index("code")]):
            version = row[-1] if "version" in columns else None
            row = (*row[:index], code_keys[version, code], *row[index + 1 :])
        if concept_id := row[0] or next(filter(None, row[: len(id_roles)]), None):
            rows_by_id.setdefault(concept_id, []).append(row)
        else:
            skipped_count += any(row)
    for concept_id, rows in rows_by_id.items():
        cells = dict(zip(roles, zip(*rows, strict=True), strict=True))
        if not (any(cells.get("term", ())) or any(cells.get("code", ()))):
            skipped_count += len(rows)
            continue
        yield Concept(
            id=concept_id,
            terms=cells.get("term", ()) + _split_cells(cells.get("synonyms")),
            definitions=cells["definition"],
            semantic_types=_split_cells(cells.get("semantic_type")),
            codes=cells.get("code", ()),
        )
    if skipped_count:
        warnings.warn(f"{table}: left out {skipped_count:,} rows that have no term", stacklevel=2)


def _build_code_keys(
    table: Table, columns: dict[str, str], system: str | None
) -> dict[tuple[str | None, str], str]:
    """Map each pair of an ICD version and a raw code to its code key."""
    names = [columns[role] for role in ("code", "version") if role in columns]
    codes_by_version: dict[str | None, set[str]] = {}
    for code, *versions in table.rows(*names, nullable=names):
        if code:
            codes_by_version.setdefault(next(iter(versions), None), set()).add(code)
    keys: dict[tuple[str | None, str], str] = {}
    for version, codes in codes_by_version.items():
        row_system = system and _resolve_icd_system(system, version)
        restored = restore_zeros(table, names[:1], codes, row_system)
        keys |= {(version, code): code_key(restored.get(code, code), row_system) for code in codes}
    return keys


def _resolve_icd_system(system: str, version: str | None) -> str:
    """Return `system` in a row's ICD version. MIMIC-IV mixes versions, whose codes can collide."""
    is_procedure = code_key("000", system).startswith(("ICD9PROC", "ICD10PCS"))
    return _ICD_SYSTEMS[version][is_procedure] if version in _ICD_SYSTEMS else system


def _split_cells(cells: Sequence[str | None] | None) -> tuple[str, ...]:
    return tuple(_LIST_DELIMITER.split(";".join(filter(None, cells)))) if cells else ()
