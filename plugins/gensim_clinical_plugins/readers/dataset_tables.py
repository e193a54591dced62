"""Lookup of the tables of a data set, in a directory or zip file."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from gensim_clinical import InputError

if TYPE_CHECKING:
    from gensim_clinical import Table

Location = str | PathLike[str]


def find_table(location: Location, name: str, *expect: str) -> Table | None:
    """Return the table `name`, from matching files at any depth in `location`, or None."""
    from gensim_clinical import Table

    paths = Table.files(location, name)
    return Table(paths, expect=expect) if paths else None


def require_table(location: Location, name: str, *expect: str) -> Table:
    if (table := find_table(location, name, *expect)) is None:
        raise InputError(
            f"{location} has no table named {name}; pass the data set's directory or zip file"
        )
    return table


def list_present_columns(table: Table, *columns: str) -> list[str]:
    return [column for column in columns if column in table]


def normalize_id(cell: str | None) -> str:
    """Return an integer id without the `.0` of a float column, as `assemble_visits` reads it."""
    text = cell or ""
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def find_code_tables(
    location: Location,
    include: str | Sequence[str] | None,
    table_names: Mapping[str, str],
    *expect: str,
) -> dict[str, Table]:
    """Return the table of each kind of code in `include`; by default, all that are present."""
    kinds = validate_include(include, table_names)
    find = find_table if include is None else require_table
    tables = {
        kind: table for kind in kinds if (table := find(location, table_names[kind], *expect))
    }
    if not tables:
        raise InputError(f"{location} has none of the tables {', '.join(table_names.values())}")
    return tables


def validate_include(include: str | Sequence[str] | None, kinds: Collection[str]) -> list[str]:
    selected = (
        [include] if isinstance(include, str) else list(kinds if include is None else include)
    )
    if not selected or not set(selected) <= set(kinds):
        raise InputError(f"include must be among {', '.join(kinds)}, got {include!r}")
    return selected
