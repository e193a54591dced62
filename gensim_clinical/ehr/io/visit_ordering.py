"""Sorting and indexing of the visits in the selected partition."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...tables.database import Database
from .cell_expressions import SQL_CELL_SEPARATOR
from .staging import StagingTable
from .times import SECONDS_PER_YEAR, TimeKind


def index_visits(
    db: Database,
    staging_tables: Sequence[StagingTable],
    time_kind: TimeKind | None,
    remarks: Counter[str],
) -> int:
    """Create `visits` and `<name>_indexed`, both with a `visit_index`; return the visit count.

    `<name>_indexed` has each row's `visit_time` and, for a table of codes, its `code_time`.
    """
    visit_tables = [staging for staging in staging_tables if staging.defines_visits]
    sources = {staging.name: f"{staging.name}_partition" for staging in staging_tables}
    _create_visits(db, visit_tables, sources)
    if time_kind == "date" and _count_long_visits(db):
        id_tables = [staging for staging in staging_tables if staging.records.visit]
        # With visit ids in several tables, it is unknown which use of an id a row refers to.
        if len(id_tables) == 1:
            merged_count = _count_visits(db)
            sources[id_tables[0].name] = _split_reused_ids(sources[id_tables[0].name])
            _create_visits(db, visit_tables, sources)
            remark = "visit ids reused after a year, as new visits"
            remarks[remark] += _count_visits(db) - merged_count
        remarks["visits that span more than a year"] += _count_long_visits(db)
    for staging in staging_tables:
        query = _build_join_query(staging, sources[staging.name])
        db.execute(f"CREATE OR REPLACE VIEW {staging.name}_indexed AS {query}")
    return _count_visits(db)


def _create_visits(
    db: Database, staging_tables: Sequence[StagingTable], sources: dict[str, str]
) -> None:
    """Create `visits`. `time_value` is a visit's latest time, so no code is recorded after it."""
    rows = " UNION ALL ".join(
        f"""SELECT patient, visit, grouping_time, time_value AS row_time,
            {"NULL::DOUBLE" if staging.code_columns else "time_value"} AS bound
        FROM {sources[staging.name]}"""
        for staging in staging_tables
    )
    db.execute(f"""
        CREATE OR REPLACE TABLE visits AS SELECT *, row_number() OVER (ORDER BY
            get_sort_key(patient), time_value, TRY_CAST(visit AS BIGINT), strlen(visit), visit
        ) - 1 AS visit_index
        FROM (
            SELECT patient, visit, grouping_time, max(row_time) AS time_value,
                min(row_time) AS first_time, min(bound) AS start_time, max(bound) AS end_time,
                time_value - coalesce(start_time, min(row_time)) > {SECONDS_PER_YEAR} AS is_long
            FROM ({rows}) GROUP BY patient, visit, grouping_time
        )""")


def _count_visits(db: Database) -> int:
    return int(db.execute("SELECT count(*) FROM visits").fetchall()[0][0])


def _count_long_visits(db: Database) -> int:
    return int(db.execute("SELECT count(*) FROM visits WHERE is_long").fetchall()[0][0])


def _split_reused_ids(source: str) -> str:
    """Return `source` with a `grouping_time` that changes after a gap of a year in a visit id."""
    window = "OVER (PARTITION BY patient, visit ORDER BY time_value)"
    return f"""(
        SELECT * EXCLUDE (is_reused) REPLACE (
            if(visit IS NULL, grouping_time, count(*) FILTER (is_reused) {window}) AS grouping_time
        )
        FROM (
            SELECT *, time_value - lag(time_value) {window} > {SECONDS_PER_YEAR} AS is_reused
            FROM {source}
        )
    )"""


def _build_join_query(staging: StagingTable, source: str) -> str:
    """Return a query for the rows of `source`, each with the visits to which it applies."""
    query = f"""
        SELECT staged.*, visit_index, visits.time_value AS visit_time, CASE
            WHEN staged.time_value IS NULL THEN end_time
            ELSE greatest(staged.time_value, if(is_at_visit_end, end_time, start_time))
        END AS code_time
        FROM {source} staged JOIN visits ON staged.patient = visits.patient"""
    if staging.defines_visits:
        return f"""{query} AND staged.visit IS NOT DISTINCT FROM visits.visit
            AND staged.grouping_time IS NOT DISTINCT FROM visits.grouping_time"""
    if not staging.time_columns:
        return query
    return f"""{query} WHERE coalesce(staged.time_value <= visits.time_value, true)
        QUALIFY rank() OVER (PARTITION BY visit_index ORDER BY staged.time_value DESC) = 1"""


def read_ids(
    db: Database, staging_tables: Sequence[StagingTable], time_kind: TimeKind | None
) -> dict[str, Any]:
    """Return the patient, visit and time columns. A sort key is returned as its category index."""
    time_expression = {
        "key": "coalesce(time_value::INTEGER - 1, -1)",
        "date": "make_timestamp(to_microseconds(time_value))",
    }.get(time_kind or "", "time_value")
    query = f"SELECT patient, visit, {time_expression} FROM visits ORDER BY visit_index"
    patients, visits, times = db.sql(query).to_arrow_table().columns
    ids = {"patient": patients.dictionary_encode().combine_chunks().to_pandas().array}
    if any(staging.records.visit for staging in staging_tables):
        ids["visit"] = visits.to_pandas().array
    if time_kind:
        ids["time"] = times.to_numpy()
    return ids


def read_sort_key_dtype(
    db: Database, staging_tables: Sequence[StagingTable]
) -> pd.CategoricalDtype:
    """Return the ordered categories of a multi-column sort key."""
    name = next(
        f"{staging.name}_times" for staging in staging_tables if len(staging.time_columns) > 1
    )
    label = f"replace(min(time), {SQL_CELL_SEPARATOR}, ' ')"
    query = f"SELECT {label}, time_value FROM {name} GROUP BY 2 ORDER BY 2"
    return pd.CategoricalDtype(db.sql(query).to_arrow_table()[0].to_pandas(), ordered=True)
