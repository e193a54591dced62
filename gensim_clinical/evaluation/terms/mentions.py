"""Reader of free-text mentions with their correct concepts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import code_key, restore_zeros
from ...errors import InputError
from ...tables import Table
from .pairs import convert_tuples

_DEFAULT_COLUMNS = {
    "mention": ("mention", "query", "text", "term"),
    "concept": ("concept", "concept_id", "cui", "code"),
}
_LIST_DELIMITER = re.compile(r"\s*[;|]\s*")


@dataclass(frozen=True)
class LabelledMentions:
    """The complete rows of `table`, as a mention and the keys of its correct concepts."""

    pairs: list[tuple[str, list[str]]]
    incomplete_row_count: int
    table: Table


def read_mentions(
    source: Any, mention: str | None, concept: str | None, system: str | None
) -> LabelledMentions:
    """Read a table or a list of `(mention, concept)`. With `system`, concepts become code keys."""
    candidates = {
        role: (name,) if name else defaults
        for name, (role, defaults) in zip((mention, concept), _DEFAULT_COLUMNS.items(), strict=True)
    }
    source = convert_tuples(source, list(_DEFAULT_COLUMNS), "(mention, concept)")
    table = Table(source, expect=[name for names in candidates.values() for name in names])
    columns = [_find_column(table, role, names) for role, names in candidates.items()]
    rows = [row for row in table.rows(*columns, nullable=columns[1:]) if any(row)]
    pairs = [
        (text, list(filter(None, _LIST_DELIMITER.split(cell))))
        for text, cell in rows
        if text and cell
    ]
    if not pairs:
        raise InputError(f"{table} has no row with both a mention and a concept")
    if system:
        codes = {code for _, keys in pairs for code in keys}
        restored = restore_zeros(table, columns[1:], codes, system)
        code_keys = {code: code_key(restored.get(code, code), system) for code in codes}
        pairs = [(text, [code_keys[code] for code in keys]) for text, keys in pairs]
    return LabelledMentions(pairs, len(rows) - len(pairs), table)


def _find_column(table: Table, role: str, names: Sequence[str]) -> str:
    if column := next((name for name in names if name in table), None):
        return column
    raise InputError(
        f"{table} has no column {names[0]!r}, so {role}= is required; {table.describe_columns()}"
    )
