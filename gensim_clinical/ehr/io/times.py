"""Parsing of dates and numbers into values that sort chronologically."""

from collections.abc import Sequence
from typing import Literal

from ...errors import InputError
from ...tables.chunks import ChunkedTable
from ...tables.database import Database
from ...tables.numbers import build_ambiguous_number_error, get_ambiguous_separator_pattern
from .cell_expressions import SQL_CELL_SEPARATOR
from .staging import StagingTable

#: "key" is a sort key of several columns.
TimeKind = Literal["date", "number", "key"]

SECONDS_PER_DAY = 86_400
SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY
#: A later date, such as 9999-12-31, is a placeholder for a period that is still open.
MAX_TIME = "epoch(DATE '2999-01-01')"

# Each parser returns seconds, or NULL for invalid input. `ignore_offset` drops the UTC offset.
MACROS = r"""
CREATE MACRO to_microseconds(seconds) AS (seconds * 1e6)::BIGINT;
CREATE MACRO has_offset(x) AS x LIKE '%:%-%' OR x LIKE '%:%+%';
CREATE MACRO parse_iso_date(x, ignore_offset) AS CASE
    WHEN NOT regexp_matches(x, '^\d{4}-\d\d-\d\d($|[ T][\d:.]+ ?(Z|UTC|[-+][\d:]+)?$)') THEN NULL
    WHEN ignore_offset OR NOT has_offset(x) THEN epoch(TRY_CAST(x AS TIMESTAMP))
    ELSE epoch(TRY_CAST(x AS TIMESTAMPTZ))
END;
CREATE MACRO parse_day(x, tokens, day_first) AS epoch(CASE
    WHEN x = '' THEN TIMESTAMP '1970-01-01'
    WHEN regexp_matches(x, '^(1[89]|2\d)\d{6}(\.0)?$') THEN try_strptime(x[:8], '%Y%m%d')
    WHEN regexp_matches(x, '^\d\d?[-/.](19|2[01])\d\d$') THEN try_strptime(tokens, '%m %Y')
    -- A number, or 20-03-15, which is ambiguous between three formats.
    WHEN regexp_matches(x, '^(-?\d*[.,]?\d*|\d\d?-\d\d?-\d\d)$') THEN NULL
    WHEN regexp_matches(x, '^\d{4}') THEN try_strptime(tokens, ['%Y %m %d', '%Y %b %d', '%Y %m'])
    WHEN regexp_matches(x, '[a-zA-Z]') THEN try_strptime(tokens, [
        '%d %b %y', '%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y', '%d%b%y', '%d%b%Y', '%b', '%B',
        '%A %B %d %Y', '%A %d %B %Y'
    ])
    WHEN day_first THEN try_strptime(tokens, ['%d %m %y', '%d %m %Y'])
    ELSE try_strptime(tokens, ['%m %d %y', '%m %d %Y'])
END);
CREATE MACRO parse_hour(x) AS CASE WHEN x = '' THEN 0 ELSE epoch(
    try_strptime(
        replace(x, ' ', ''), ['%H:%M', '%H:%M:%S', '%H:%M:%S.%f', '%I:%M%p', '%I:%M:%S%p']
    )::TIME
) END;
"""

# Parses each distinct cell in every format. The date part is deduplicated again before parsing.
_PARSE_QUERY = r"""
WITH parts AS MATERIALIZED (
    SELECT cell, iso, CASE WHEN iso IS NULL THEN
        regexp_extract(cell, '^(.*?)(?:(?:^|[ T:])(\d\d?:\d\d.*))?$', ['day', 'hour'])
    END AS part
    FROM (
        SELECT cell, parse_iso_date(cell, false) AS iso FROM (SELECT DISTINCT cell FROM {cells})
    )
    WHERE cell IS NOT NULL
), days AS (
    SELECT day, trim(regexp_replace(day, '[-/., ]+', ' ', 'g')) AS tokens,
        parse_day(day, tokens, true) AS day_first, parse_day(day, tokens, false) AS month_first
    FROM (SELECT DISTINCT part.day FROM parts)
)
SELECT cell, parse_hour(part.hour) AS hour,
    coalesce(iso, days.day_first + hour) AS day_first,
    coalesce(iso, days.month_first + hour) AS month_first,
    CASE WHEN iso IS NULL AND regexp_matches(cell, '^-?\d')
        THEN TRY_CAST(replace(cell, ',', '.') AS DOUBLE)
    END AS number,
    coalesce(CASE WHEN {by_day} AND has_offset(cell)
        THEN parse_iso_date(cell, true) - iso
    END, 0) AS utc_offset
FROM parts LEFT JOIN days ON part.day = days.day
"""

# Whether all cells are like 03152008, or like 031508 and not a year and month such as 200803.
_IS_YEAR_LAST = r"""
bool_and(regexp_full_match(cell, '\d{3,4}(19|20)\d\d')) OR (
    min(strlen(cell)) >= 5 AND max(strlen(cell)) = 6
    AND bool_and(try_strptime(lpad(cell, 6, '0'), ['%m%d%y', '%d%m%y']) IS NOT NULL)
    AND NOT bool_and(regexp_full_match(cell, '(19|2\d)\d\d(0\d|1[012])'))
)"""

_HAS_SHORT_YEAR = r"regexp_matches(cell, '^\d\d?\D+\w+\D\d\d?($| )')"


def parse_times(db: Database, staging_tables: Sequence[StagingTable]) -> TimeKind | None:
    """Set `time_chunks`, which map each `time` to a `time_value`, and return their kind.

    Their column `rounded_time` is the value by which rows with no visit id are grouped.
    """
    tables = {item: kind for item in staging_tables if (kind := _create_time_table(db, item))}
    kinds = list(tables.values())
    if len(set(kinds)) > 1 or kinds.count("key") > 1:
        details = (
            f"{kind}s in {item.time_columns} of {item.table}" for item, kind in tables.items()
        )
        raise InputError(
            "time= must be dates in every table, numbers in every table, or set for only one "
            f"table; got {', '.join(details)}"
        )
    return kinds[0] if kinds else None


def parse_dates(db: Database, staging: StagingTable, role: str, column: str, cell: str) -> str:
    """Parse the SQL expression `cell`, and return a query for its distinct values and their times.

    The query has the columns `cell` and `seconds`. `role` and `column` are for error messages.
    """
    name = f"{staging.name}_{role}"
    cells = f"(SELECT {cell} AS cell FROM {staging.name} WHERE drop_reason IS NULL)"
    if role == "birth" and (value := _find_cell(db, cells, _HAS_SHORT_YEAR)):
        location = staging.table.locate(column, value)
        raise InputError(f"{location}: a year of birth must have four digits")
    parsed = ChunkedTable(db, name, in_memory=True)
    expression, kind = _parse_column(db, staging, column, [cells], parsed)
    if kind == "number":
        expected = "dates or years" if role == "birth" else "dates"
        raise InputError(f"{role}= must be {expected}; {column!r} of {staging.table} has numbers")
    return f"(SELECT cell, {expression} AS seconds FROM {name})"


def _create_time_table(db: Database, staging: StagingTable) -> TimeKind | None:
    name = f"{staging.name}_times"
    if not staging.time_columns:
        no_times = "(SELECT '' AS time, NULL::DOUBLE AS time_value, NULL::DOUBLE AS rounded_time)"
        staging.time_chunks = [no_times] * len(staging.chunks)
        return None
    valid_times = "FROM {} WHERE drop_reason IS NULL AND time IS NOT NULL".format
    if len(staging.time_columns) == 1:
        # Times of day can be as many as the rows, so each chunk has its own parsed cells.
        chunks = [f"(SELECT time AS cell {valid_times(chunk)})" for chunk in staging.chunks]
        parsed = ChunkedTable(db, name, in_memory=staging.in_memory)
        value, kind = _parse_column(db, staging, staging.time_columns[0], chunks, parsed)
        if kind == "date":
            value = f"if({value} < {MAX_TIME}, {value}, NULL)"
        day_length = SECONDS_PER_DAY if kind == "date" else 1
        # Days are local, but times stay in UTC, as prediction times are.
        local_day = f"floor(({value} + utc_offset) / {day_length}) * {day_length}"
        rounded = local_day if staging.records.by_day else value
        columns = f"cell AS time, {value} AS time_value, {rounded} AS rounded_time"
        staging.time_chunks = [f"(SELECT {columns} FROM {item} {name})" for item in parsed.chunks]
        return kind
    db.execute(f"CREATE TABLE {name} AS SELECT DISTINCT time {valid_times(staging.name)}")
    staging.time_chunks = [name] * len(staging.chunks)
    sort_keys, joins = [], ""
    for index, column in enumerate(staging.time_columns, 1):
        cell = f"nullif(split_part(time, {SQL_CELL_SEPARATOR}, {index}), '')"
        cells = f"(SELECT {cell} AS cell FROM {name})"
        parsed = ChunkedTable(db, f"{name}{index}", in_memory=True)
        sort_keys.append(_parse_column(db, staging, column, [cells], parsed)[0])
        joins += f" LEFT JOIN {name}{index} ON {name}{index}.cell = {cell}"
    rank = f"dense_rank() OVER (ORDER BY {', '.join(sort_keys)})::DOUBLE AS time_value"
    db.execute(f"""CREATE OR REPLACE TABLE {name} AS
        SELECT *, time_value AS rounded_time FROM (SELECT time, {rank} FROM {name}{joins})""")
    return "key"


def _parse_column(
    db: Database, staging: StagingTable, column: str, chunks: Sequence[str], parsed: ChunkedTable
) -> tuple[str, TimeKind | None]:
    """Parse the cells of `chunks` into `parsed`, and return its column of the matching format."""
    day_first, name = staging.records.day_first, parsed.name
    for cells in chunks:
        parsed.append_chunk(_PARSE_QUERY.format(cells=cells, by_day=bool(staging.records.by_day)))
    orders = {"day_first": day_first is None or day_first, "month_first": not day_first}
    formats = [order for order, is_allowed in orders.items() if is_allowed] + ["number"]
    aggregates = ", ".join(map("count({})".format, formats))
    total, *parsed_counts = db.execute(f"SELECT count(*), {aggregates} FROM {name}").fetchall()[0]
    best_format = formats[parsed_counts.index(max(parsed_counts))]
    if max(parsed_counts) < total:
        raise InputError(
            f"{staging.table.locate(column, _find_cell(db, name, f'{best_format} IS NULL'))}: not "
            "a date, or its day and month order differs from other rows; write dates as 2020-04-23"
        )
    if best_format == "number":
        _reject_unsortable_numbers(db, staging, column, name)
        return f"{name}.number", "number"
    matches_both_orders = parsed_counts[:-1] == [total, total]
    if matches_both_orders and (value := _find_cell(db, name, "day_first <> month_first")):
        raise InputError(
            f"{staging.table.locate(column, value)}: the order of day and month is ambiguous in "
            "this column; pass day_first=True or day_first=False"
        )
    return f"{name}.{best_format}", "date" if total else None


def _reject_unsortable_numbers(
    db: Database, staging: StagingTable, column: str, cells: str
) -> None:
    """Raise `InputError` if numeric order may differ from chronological order."""
    if db.execute(f"SELECT {_IS_YEAR_LAST} FROM {cells}").fetchall()[0][0]:
        raise InputError(
            f"{staging.table}, column {column!r} looks like dates that end in the year with no "
            "separator, which do not sort; write dates as 2020-04-23"
        )
    has_separator = f"regexp_matches(cell, '{get_ambiguous_separator_pattern(staging.table)}')"
    may_be_thousands = r"regexp_full_match(cell, '-?[1-9]\d{0,2}.\d{3}')"
    value = _find_cell(db, cells, f"{has_separator} AND {may_be_thousands}")
    if value and not _find_cell(db, cells, f"{has_separator} AND NOT {may_be_thousands}"):
        raise build_ambiguous_number_error(staging.table, column, value)


def _find_cell(db: Database, cells: str, condition: str) -> str:
    """Return the smallest cell that satisfies `condition`, or an empty string."""
    return db.execute(f"SELECT min(cell) FROM {cells} WHERE {condition}").fetchall()[0][0] or ""
