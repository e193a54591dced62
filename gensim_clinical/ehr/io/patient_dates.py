"""Dates of birth and ends of observation."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...tables.database import Database
from .cell_expressions import SQL_CELL_SEPARATOR
from .staging import StagingTable
from .times import MAX_TIME, SECONDS_PER_YEAR, TimeKind, parse_dates

# A year of birth means its July 1, and a month its 15th day.
# In the patterns, \x1f is the separator.
_BIRTH_CELL = rf"""CASE
    WHEN regexp_matches(birth, '^\d{{4}}(\.0)?($|\x1f\x1f|\x1f$)') THEN birth[:4] || '-07-01'
    WHEN starts_with(birth, {SQL_CELL_SEPARATOR}) THEN NULL
    WHEN contains(birth, {SQL_CELL_SEPARATOR}) THEN regexp_replace(
        regexp_replace(rtrim(birth, {SQL_CELL_SEPARATOR}), '\.0', '', 'g')
            || {SQL_CELL_SEPARATOR} || '15',
        '^(\w+)\x1f(\w+)\x1f(\w+).*', '\1-\2-\3'
    )
    ELSE birth
END"""


class PatientDates:
    """Queries for the `birth` and `observation_end` of all tables, in the selected partition."""

    def __init__(
        self, db: Database, staging_tables: Sequence[StagingTable], time_kind: TimeKind | None
    ) -> None:
        self.birth_queries: list[str] = []
        self.end_queries: list[str] = []
        for index, staging in enumerate(staging_tables):
            for role in ("birth", "observation_end"):
                if getattr(staging.records, role) and time_kind != "date":
                    raise InputError(
                        f"{role}= requires time= to be one column of dates, as in 2020-04-23; "
                        f"got {_describe_time_columns(staging_tables)}"
                    )
            if staging.birth_columns:
                dates = parse_dates(db, staging, "birth", staging.birth_columns[0], _BIRTH_CELL)
                self.birth_queries.append(f"""
                    SELECT visit_index, {index} AS source, max(seconds) AS birth_time
                    FROM {staging.name}_indexed JOIN {dates} ON cell = {_BIRTH_CELL} GROUP BY 1""")
            if staging.end_column:
                role = "observation_end"
                dates = parse_dates(db, staging, role, staging.end_column, role)
                self.end_queries.append(f"""
                    SELECT patient, max(seconds) AS last_time
                    FROM {staging.name}_partition JOIN {dates} ON cell = {role} GROUP BY 1""")
            elif staging.end_time is not None:
                query = (
                    f"SELECT DISTINCT patient, {staging.end_time}::DOUBLE AS last_time FROM visits"
                )
                self.end_queries.append(query)

    def read_ages(self, db: Database, remarks: Counter[str]) -> NDArray[np.float64]:
        """Return the age in years at each visit, from the latest birth recorded by then."""
        query = f"""
            SELECT (time_value - last_value(birth_time IGNORE NULLS) OVER (
                PARTITION BY patient ORDER BY visit_index
            )) / {SECONDS_PER_YEAR} FROM visits LEFT JOIN (
                SELECT visit_index, arg_min(birth_time, source) AS birth_time
                FROM ({" UNION ALL ".join(self.birth_queries)}) GROUP BY 1
            ) USING (visit_index) ORDER BY visit_index"""
        ages = db.sql(query).to_arrow_table().column(0).to_numpy()
        is_before_birth = ages < -1  # a year of birth has a tolerance of one year
        remarks["visits before birth, with no age"] += int(is_before_birth.sum())
        return np.where(is_before_birth, np.nan, ages.clip(0).round(2))

    def read_observation_ends(self, db: Database, visit_count: int) -> NDArray[Any]:
        """Return the patient's end of observation for each visit, or NaT."""
        if not self.end_queries:
            return np.full(visit_count, "NaT", "datetime64[us]")
        query = f"""
            SELECT make_timestamp(to_microseconds(last_time)) FROM visits LEFT JOIN (
                SELECT patient, min(last_time) AS last_time
                FROM ({" UNION ALL ".join(self.end_queries)})
                WHERE last_time < {MAX_TIME} GROUP BY 1
            ) USING (patient) ORDER BY visit_index"""
        return np.asarray(db.sql(query).to_arrow_table().column(0).to_numpy())


def _describe_time_columns(staging_tables: Sequence[StagingTable]) -> str:
    columns = (
        f"{staging.time_columns} of {staging.table}"
        for staging in staging_tables
        if staging.time_columns
    )
    return next(columns, "no time=")
