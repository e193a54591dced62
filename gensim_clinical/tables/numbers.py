"""Parsing of numbers with a decimal point or a decimal comma."""

from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..errors import InputError
from .part import MISSING_VALUES

_GROUP_SEPARATORS = "'\u2019\u00a0\u202f"


class _CellSource(Protocol):
    """The members of `Table` that this module uses."""

    @property
    def decimal_comma(self) -> bool: ...

    def locate(self, names: str, value: str) -> str: ...


def _parse_numbers(cells: pa.Array, decimal: str, thousands: str) -> NDArray[np.float64]:
    digits = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_GROUP_SEPARATORS}]\d{{3}})+)"
    pattern = rf"^[-+]?({digits}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"
    valid_cells = pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)
    ungrouped = pc.replace_substring_regex(valid_cells, f"[+{thousands}{_GROUP_SEPARATORS}]", "")
    numbers = pc.replace_substring(ungrouped, decimal, ".").cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _remove_currency_sign(cells: pa.Array) -> pa.Array:
    """Remove the currency sign from `cells` if they contain exactly one distinct sign."""
    signs = pc.unique(pc.struct_field(pc.extract_regex(cells, r"(?P<sign>\p{Sc})"), "sign"))
    if len(signs.drop_null()) != 1:
        return cells
    return pc.replace_substring_regex(cells, r"^([-+]?)\p{Sc}\pZ*|\pZ*\p{Sc}$", r"\1")


def read_numbers(cells: pa.Array, table: _CellSource, column: str) -> NDArray[np.float64]:
    """Parse `cells` of `column` with the decimal separator matching most; the rest become NaN."""
    amounts = _remove_currency_sign(cells)
    with_point, with_comma = _parse_numbers(amounts, ".", ","), _parse_numbers(amounts, ",", ".")
    point_advantage = np.isnan(with_comma).sum() - np.isnan(with_point).sum()
    if point_advantage == 0 and not np.array_equal(with_point, with_comma, equal_nan=True):
        ambiguous_cells = cells.filter(
            pc.match_substring_regex(cells, rf"\d{get_ambiguous_separator_pattern(table)}\d")
        )
        if len(ambiguous_cells):
            raise build_ambiguous_number_error(table, column, ambiguous_cells[0].as_py())
    return with_comma if point_advantage < 0 else with_point


def get_ambiguous_separator_pattern(table: _CellSource) -> str:
    """Return a pattern for the characters that can mark either decimals or thousands."""
    return "[,.]" if table.decimal_comma else ","


def build_ambiguous_number_error(table: _CellSource, column: str, cell: str) -> InputError:
    """Return the error for a `cell` whose separator can mark either decimals or thousands."""
    return InputError(
        f"{table.locate(column, cell)}: the {'comma' if ',' in cell else 'point'} may mark "
        "decimals or thousands; save the table with commas between cells, decimal points and no "
        "thousands separator"
    )


def is_missing(cells: pa.Array) -> NDArray[np.bool_]:
    """Return a mask of the cells that are null or one of `MISSING_VALUES`."""
    mask = pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array(MISSING_VALUES))
    return np.asarray(mask.to_numpy(zero_copy_only=False))
