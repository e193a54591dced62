"""Grouper for a user's table, such as the licensed AHFS classes or CPT sections."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gensim_clinical import InputError

_RANGE = re.compile(r"[^-]*\d[^-]*-[^-]*\d[^-]*")
_DASH = re.compile(r"\s*(?:[-\u2013\u2014]|\.\.|\bto\b)\s*")
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])([A-Z]?\d{1,3}),(\d\d?)(?![\w.,])")
# As in 428.x, 250.0x and E11*. An x with no dot before it may be part of an ICD-10-PCS code.
_WILDCARD = re.compile(r"^((?:\w+/)?[A-Z]{0,2}\d[\w.]*?)(?:\.?[*%]|\.[xX]+|(?<=\.\d)[xX])$")
# OMOP's column, as in PhecodeX. In it, ICD10 is WHO's edition.
_VOCABULARY_COLUMN = "vocabulary_id"


def load_table(
    location: Any = None,
    *,
    code: str = "code",
    group: str = "group",
    system: str | None = None,
    first: str = "first",
    last: str = "last",
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
) -> Callable[[str], Sequence[str]]:
    """Groups from a table with the columns `code` and `group`, and optionally `system`.

    OMOP's `vocabulary_id` column can replace `system`.
    A cell may contain several codes, ranges such as 00100-01999, and wildcards such as 428.x. The
    columns `first` and `last` may give a range too. A code in several rows has several groups.
    `encoding`, `delimiter` and `quote` are detected by default; `quote=""` means no quoting.
    """
    from gensim_clinical import CodeGroups, Table, restore_zeros

    if location is None:
        raise InputError("the grouper 'table' needs a location: a table of codes and groups")
    table = Table(
        location,
        expect=[code, group, first, last],
        encoding=encoding,
        delimiter=delimiter,
        quote=quote,
    )
    code_columns = [first, last] if code not in table and first in table else [code, code]
    system_columns = [name for name in ("system", _VOCABULARY_COLUMN) if name in table][:1]
    columns = [*code_columns, group, *system_columns]
    pairs: dict[str | None, list[tuple[str, str]]] = {}
    ranges: list[tuple[str, str, str]] = []
    ungrouped_count = 0
    for start, end, name, *system_cell in table.rows(*columns, nullable=columns):
        if not name:
            ungrouped_count += bool(start)
            continue
        if not start:
            raise InputError(f"{table.locate(group, name)}: a row of this group has no code")
        row_system = next(filter(None, system_cell), system)
        if system_columns == [_VOCABULARY_COLUMN] and system_cell == ["ICD10"]:
            row_system = "ICD10WHO"
        cells = [start] if end in (start, None) else [start, str(end)]
        if table.decimal_comma:
            cells = [_DECIMAL_COMMA.sub(r"\1.\2", cell) for cell in cells]
        for entry in _parse_entries(cells[0]) if len(cells) == 1 else [cells]:
            low, high = (_WILDCARD.sub(r"\1", bound) for bound in (entry[0], entry[-1]))
            if entry == [low]:
                pairs.setdefault(row_system, []).append((low, name))
            elif _is_valid_range(low, high, row_system):
                ranges.append((_add_prefix(low, row_system), high, name))
            else:
                raise InputError(
                    f"{table.locate(code_columns[0], start)}: a range must give both its codes "
                    "in full, the lower one first"
                )
    if not pairs and not ranges:
        raise InputError(f"{table} has no row with a code and a group")
    if ungrouped_count:
        warnings.warn(
            f"{table}: left out {ungrouped_count:,} rows that have no group", stacklevel=2
        )
    prefixed_pairs = []
    for code_system, system_pairs in pairs.items():
        restored = restore_zeros(
            table, code_columns[:1], {code for code, _ in system_pairs}, code_system
        )
        prefixed_pairs += [
            (_add_prefix(restored.get(code, code), code_system), name)
            for code, name in system_pairs
        ]
    return CodeGroups(prefixed_pairs, ranges=ranges)


def _add_prefix(code: str, system: str | None) -> str:
    """Return `code` with the key prefix of `system`, unless it has a prefix of its own."""
    from gensim_clinical import code_key, split_key

    if not system or split_key(code)[0]:
        return code
    return f"{code_key(code, system).partition('/')[0]}/{code}"


def _parse_entries(cell: str) -> Iterator[list[str]]:
    """Yield `[code]` for each code in `cell`, and `[first, last]` for each range."""
    items = re.findall(r"[^\s,;|]+", _DASH.sub("-", cell))
    if not all(re.search(r"\d", item) for item in items):  # a name, such as a drug's
        yield [cell]
        return
    for item in items:
        first, _, last = item.partition("-")
        # An NDC has two dashes, and a LOINC code ends in a single digit.
        is_range = _RANGE.fullmatch(item) and (
            "." in first or _get_category_width(first) <= _get_category_width(last)
        )
        yield [first, last] if is_range else [item]


def _is_valid_range(first: str, last: str, system: str | None) -> bool:
    """Return False for a range that is reversed, or abbreviated as in 428.0-9."""
    from gensim_clinical import CodeGroups, code_key

    range_grouper = CodeGroups(ranges=[(first, last, "range")], system=system)
    is_truncated = "." in first and _get_category_width(last) < _get_category_width(first)
    return not is_truncated and any(range_grouper(code_key(end, system)) for end in (first, last))


def _get_category_width(code: str) -> int:
    return len(code.rpartition("/")[2].partition(".")[0])
