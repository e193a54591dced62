"""The roles of the columns of one table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date
from typing import Any

Columns = str | Sequence[str]


@dataclass(frozen=True)
class Records:
    """A table and the roles of its columns: an argument of `assemble_visits`.

    Rows with the same `patient` and `visit` form one visit, across all tables. Rows with no visit
    id are grouped by `time`. A table with no `visit`, `codes` or `outcomes` describes patients:
    a row applies from its `time` on, or always if it has none.

    Tables with `visit` and `time` but no `codes` give a visit's start and end. A code counts as
    recorded at its row's time, but not before that start; with no time, it counts at that end.

    Parameters
    ----------
    source
        Any source that `Table` accepts.
    patient, visit
        The columns of patient ids and of visit ids.
    time
        A column of dates or numbers, or several columns that form a sort key.
    codes
        Columns, or a mapping from column to code system. `DX*` matches DX1, DX2 and so on or, if
        there are none, every column that starts with DX.
    system
        The code system of `codes`, or a mapping from the values of `system_column` to systems.
    system_column
        The column that contains each row's code system.
    descriptions
        The column that describes each row's code. By default, a column named like `description`
        or, for the code column `dx`, like `dx_name`. Text that is specific to a patient is ignored.
    separator
        The separator between codes in a cell, or `""` for none. The default is `;` and `|`, plus
        commas and spaces unless the cell contains a word.
    demographics, outcomes
        Columns, or a mapping from output name to column.
    categories
        The demographics and outcomes that are categorical even if their values are numeric.
    birth
        The column of dates or years of birth, or the columns of year, month and day, from which
        the demographic `age` is computed. The first table with a value takes precedence.
    observation_end
        The column of dates until which each patient was observed, or one date for every patient.
        A patient's end is the latest within a table, and the earliest across tables.
    day_first
        Whether 03/04/2020 is in April. Required only if every date is ambiguous.
    by_day
        Whether rows with no visit id are grouped by day rather than by exact time.
    where
        A mapping from column to the regular expression or list of values that a row must match.
    at_visit_end
        Like `where`: the rows whose codes are known only at the visit's end, as billing codes are.
    fallbacks
        A mapping from a column to the column that replaces its empty cells.
    exclude
        A mapping from the reason that `left_out` reports to a regular expression for codes to drop.
    translate
        A function that rewrites each distinct code, and may return `SYSTEM/code`.
    encoding, delimiter, quote
        Passed to `Table`. None means detect, and `quote=""` means no quoting.

    Examples
    --------
    >>> import pandas as pd
    >>> from gensim_clinical import assemble_visits
    >>> frame = pd.DataFrame({"id": [7], "day": [1], "dx": ["I10 E119"]})
    >>> assemble_visits(Records(frame, patient="id", time="day", codes="dx"))[0]
    ['E119', 'I10']
    """

    source: Any = field(repr=False)
    _: KW_ONLY
    patient: str | None = None
    visit: str | None = None
    time: Columns = ()
    codes: Columns | Mapping[str, str | None] = ()
    system: str | Mapping[str, str] | None = None
    system_column: str | None = None
    descriptions: str | None = None
    separator: str | None = None
    demographics: Columns | Mapping[str, str] = ()
    outcomes: Columns | Mapping[str, str] = ()
    categories: Columns = ()
    birth: Columns | None = None
    observation_end: str | date | None = None
    day_first: bool | None = None
    by_day: bool = False
    where: Mapping[str, Columns] = field(default_factory=dict)
    at_visit_end: Mapping[str, Columns] = field(default_factory=dict)
    fallbacks: Mapping[str, str] = field(default_factory=dict)
    exclude: Mapping[str, str] = field(default_factory=dict)
    translate: Callable[[str], str] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None


def list_columns(columns: Columns | Mapping[str, Any] | None) -> list[str]:
    """Normalize None, one name or an iterable of names to a list."""
    if columns is None:
        return []
    is_collection = isinstance(columns, Iterable) and not isinstance(columns, str)
    return [str(column) for column in (columns if is_collection else [columns])]


def map_columns(columns: Columns | Mapping[str, str] | None) -> dict[str, str]:
    """Normalize `columns` to a mapping from output name to column name."""
    if isinstance(columns, Mapping):
        return dict(columns)
    return {column: column for column in list_columns(columns)}
