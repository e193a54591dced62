"""Descriptions of codes from a column of event rows, without text that is specific to a patient."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from ...errors import InputError
from ...tables import Table
from ...tables.database import Database, quote_literal
from .records import Records

_SUFFIXES = ("description", "desc", "descr", "name", "title", "label", "display", "text")
# These do not refer to a code column, so they apply only if there is exactly one.
_GENERIC_NAMES = (
    *("description", "desc", "codedescription", "codedesc", "codename", "longtitle"),
    *("longdescription", "shorttitle", "shortdescription", "display", "conceptname"),
)
#: The fraction of rows that may have one patient's text in a column that `descriptions=` names.
_MAX_UNSHARED_FRACTION = 0.1


def find_description_columns(
    table: Table, code_columns: Sequence[str], records: Records
) -> dict[str, str]:
    """Map code columns to the columns that describe them, as DX1 to DX1_DESC."""
    if records.descriptions is not None:
        if len(code_columns) != 1:
            raise InputError(
                f"descriptions= requires one column in codes=, got {len(code_columns)}; "
                "with several, a description column must be named like dx1_description for dx1"
            )
        return {code_columns[0]: table.column(records.descriptions)}
    candidates = {
        _remove_separators(column): column
        for column in table.columns
        if column not in code_columns
        and all(len(part.find_column_indices(column)) == 1 for part in table.parts)
    }
    columns = {}
    for column in code_columns:
        name = _remove_separators(column)
        stems = filter(None, [name, re.sub("(code|cd|id)$", "", name)])
        names = [stem + suffix for stem in stems for suffix in _SUFFIXES]
        names += _GENERIC_NAMES if len(code_columns) == 1 else ()
        if match := next(filter(None, map(candidates.get, names)), None):
            columns[column] = match
    return columns


def build_description_query(
    pairs: Sequence[tuple[int, str, str]], patient: str, system: str, condition: str
) -> str:
    """Return a query that aggregates `cells` by code and text.

    Each of `pairs` has a column group's index, and SQL expressions for a code and its text.
    """
    return " UNION ALL ".join(
        f"""SELECT {index} AS group_index, normalize_id({system}) AS system, {code} AS code,
            normalize_cell({text}) AS text, normalize_id(min({patient})) AS first_patient,
            normalize_id(max({patient})) AS last_patient, count(*) AS row_count
        FROM cells WHERE {condition} GROUP BY {system}, {code}, {text}"""
        for index, code, text in pairs
    )


def read_descriptions(
    db: Database, table_name: str, group_index: int, system: str | None, is_declared: bool
) -> dict[str, str]:
    """Map raw codes to their most frequent safe text, or to "" if no text is safe.

    A text is safe if two patients have it for the code. So is a code's only text, if the codes
    that several patients have show that the column contains constant labels. `is_declared` is
    true if the caller specified the column, which lowers the evidence required.
    """
    db.execute(f"""
        CREATE OR REPLACE TABLE code_texts AS SELECT *,
            count(*) OVER codes AS text_count,
            min(first_patient) OVER codes <> max(last_patient) OVER codes AS is_code_shared
        FROM (
            SELECT trim(code) AS code, text, sum(row_count) AS row_count,
                min(first_patient) AS first_patient, max(last_patient) AS last_patient,
                min(first_patient) <> max(last_patient) AS is_shared
            FROM {table_name}
            WHERE group_index = {group_index} AND text IS NOT NULL AND code IS NOT NULL
                AND system IS NOT DISTINCT FROM {quote_literal(system)}
            GROUP BY 1, 2
        ) WINDOW codes AS (PARTITION BY code)""")
    query = """SELECT sum(if(is_shared, 0, row_count)) / sum(row_count)
        FROM code_texts WHERE is_code_shared"""
    unshared_fraction = db.execute(query).fetchall()[0][0]
    if is_declared:
        has_labels = (unshared_fraction or 0) <= _MAX_UNSHARED_FRACTION
    else:
        has_labels = unshared_fraction == 0
    query = f"""
        SELECT code, first(text ORDER BY row_count DESC, text)
            FILTER (is_shared OR ({has_labels} AND text_count = 1))
        FROM code_texts GROUP BY code ORDER BY sum(row_count) DESC, code"""
    rows = db.execute(query).fetchall()
    return {unicodedata.normalize("NFKC", code): text or "" for code, text in rows}


def merge_descriptions(
    texts: Sequence[Mapping[str, str]], keys: Sequence[Mapping[str, str]], remarks: Counter[str]
) -> dict[str, str]:
    """Map keys to descriptions, given each source's text and key for each raw code."""
    descriptions: dict[str, str] = {}
    for source_texts, source_keys in zip(texts, keys, strict=True):
        for raw, text in source_texts.items():
            if raw in source_keys and not descriptions.get(source_keys[raw]):
                descriptions[source_keys[raw]] = text
    named = {key: text for key, text in descriptions.items() if text}
    remarks["codes without the description that only one patient has"] += len(descriptions) - len(
        named
    )
    return named


def _remove_separators(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()
