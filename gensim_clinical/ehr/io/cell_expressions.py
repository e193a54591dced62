"""SQL expressions for the cells of a source table."""

import re
from collections.abc import Mapping

import pyarrow.compute as pc

from ...errors import InputError
from ...tables.database import quote_literal
from .records import Columns, list_columns

#: The ASCII unit separator. No code or date contains it.
CELL_SEPARATOR = "\x1f"
SQL_CELL_SEPARATOR = f"chr({ord(CELL_SEPARATOR)})"


class CellExpressions:
    """Builds expressions, and collects in `aliases` the source columns that they read."""

    def __init__(self, fallbacks: Mapping[str, str]) -> None:
        self.aliases: dict[str, str] = {}
        self._fallbacks = fallbacks

    def get_alias(self, column: str | None) -> str:
        """Return the name of a source column in queries: c0, c1 and so on."""
        if column is None:
            return "NULL::VARCHAR"
        return self.aliases.setdefault(column, f"c{len(self.aliases)}")

    def apply_macro(self, macro: str, column: str | None) -> str:
        """Return `macro` of a source column. Planning a macro is slow, so NULL gets none."""
        return f"{'' if column is None else macro}({self.get_alias(column)})"

    def build_cell(self, column: str | None) -> str:
        """Return the normalized cell of `column`, or if it is missing that of its fallback."""
        cell = self.apply_macro("normalize_cell", column)
        fallback = self._fallbacks.get(column or "")
        return f"coalesce({cell}, {self.build_cell(fallback)})" if fallback else cell

    def join_cells(self, columns: list[str]) -> str:
        """Return the cells joined by `CELL_SEPARATOR`, or NULL if all are missing."""
        if len(columns) <= 1:
            return self.build_cell(columns[0] if columns else None)
        cells = (f"coalesce({self.build_cell(name)}, '')" for name in columns)
        joined = f" || {SQL_CELL_SEPARATOR} || ".join(cells)
        return f"nullif({joined}, repeat({SQL_CELL_SEPARATOR}, {len(columns) - 1}))"

    def build_condition(self, patterns: Mapping[str, Columns]) -> str:
        """Return a test that each column matches its pattern, or "" if there is no pattern."""
        return " AND ".join(
            f"regexp_full_match(trim_cell({self.get_alias(name)}), {_quote_regex(pattern)}, 'i')"
            for name, pattern in patterns.items()
        )


def _quote_regex(pattern: Columns) -> str:
    """Return a SQL literal for a `where` value: a regular expression or a list of values."""
    if not isinstance(pattern, str):
        pattern = "|".join(map(re.escape, list_columns(pattern)))
    try:
        pc.match_substring_regex([""], pattern)  # Arrow and DuckDB both use RE2
    except ValueError:
        raise InputError(f"where= takes regular expressions, got {pattern!r}") from None
    return quote_literal(pattern)
