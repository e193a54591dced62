"""Assembly of `Visits` from tables of records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ...persistence.input_files import record_input_files
from ...persistence.spill import SpilledItems
from ...segments import compute_offsets
from ...tables.database import Database, open_private_database
from ..data.dated_demographics import is_age
from ..data.disk_visits import concatenate_visits
from ..data.partial_visits import LATE_TIME_PREFIX
from ..data.visits import Visits
from . import partitions, times, visit_ordering
from .attributes import AttributeCells, find_attributes
from .code_cells import RawCodes, build_key_tables, find_code_sources, merge_codes
from .patient_dates import PatientDates
from .records import Records
from .staging import STAGING_MACROS, StagingTable

_MISSING_ID_REMARKS = {"time": "undated visits, last", "visit": "visits with no id, by time"}


def assemble_visits(*records: Records) -> Visits:
    """Join tables of codes, visits and patients into `Visits`.

    Parameters
    ----------
    *records
        The tables, each with the roles of its columns. At least one must have `codes`.

    Returns
    -------
    Visits
        Patients are sorted by id, and their visits by time and then id, with undated visits last.
        A visit's time is its latest time in any table, so none of its codes is recorded later.

    Raises
    ------
    InputError
        If a column is missing, a value is invalid or ambiguous, or no visit has a code.

    Examples
    --------
    >>> import pandas as pd
    >>> stays = pd.DataFrame({"id": [7, 7], "stay": [1, 2], "day": ["2020-05-01", "2020-01-01"]})
    >>> codes = pd.DataFrame({"id": [7, 7], "stay": [1, 2], "dx": ["I10", "E119"]})
    >>> assemble_visits(
    ...     Records(stays, patient="id", visit="stay", time="day"),
    ...     Records(codes, patient="id", visit="stay", codes="dx", system="ICD10CM"),
    ... ).to_sequences()
    [[['ICD10CM/E11.9'], ['ICD10CM/I10']]]
    """
    staging_tables = [StagingTable(item, f"staging{index}") for index, item in enumerate(records)]
    if not any(staging.code_columns for staging in staging_tables):
        columns = f"; {staging_tables[0].table.describe_columns()}" if staging_tables else ""
        raise InputError(f"codes= is required in at least one table{columns}")
    assembler = _Assembler(staging_tables)
    with open_private_database() as db:
        assembler.load_tables(db)
        reader = assembler.read_partitions(db)
        raw_partitions = iter(SpilledItems(reader, partitions.PARTITION_BYTES))
    # Column types and code keys depend on all rows, so conversion starts after the last read.
    visits = concatenate_visits(assembler.convert_partitions(raw_partitions))
    visits.left_out, visits.remarks = dict(+assembler.left_out), dict(+assembler.remarks)
    record_input_files(visits, *(staging.table for staging in staging_tables))
    return visits


@dataclass
class _RawPartition:
    """The visits of a range of patients, with codes and attributes not yet converted."""

    visit_count: int
    ids: dict[str, Any]
    ages: dict[str, Any]
    attributes: list[AttributeCells]
    codes: list[RawCodes]
    late_times: dict[str, NDArray[Any]]


class _Assembler:
    """The state of one `assemble_visits` call: load tables, read partitions, convert them."""

    def __init__(self, staging_tables: Sequence[StagingTable]) -> None:
        self.staging_tables = staging_tables
        self.left_out: Counter[str] = Counter()
        self.remarks: Counter[str] = Counter()
        #: Whether any code precedes its visit's time, so that code times must be stored.
        self.has_code_times = False
        #: The demographics that are recorded during some visit, after its first row.
        self.late_names: set[str] = set()
        #: Tables of patients in which no id has matched a visit so far.
        self.unmatched_tables = [
            staging
            for staging in staging_tables
            if not (staging.defines_visits or staging.records.where or staging.end_time is not None)
        ]

    def load_tables(self, db: Database) -> None:
        """Load every table into `db`, and infer the formats of its columns."""
        staging_tables = self.staging_tables
        db.execute(STAGING_MACROS + times.MACROS + partitions.MACROS)
        for staging in staging_tables:
            self.left_out.update(staging.load_rows(db))
        self.time_kind = times.parse_times(db, staging_tables)
        is_sort_key = self.time_kind == "key"
        self.time_dtype = (
            visit_ordering.read_sort_key_dtype(db, staging_tables) if is_sort_key else None
        )
        self.has_visit_rows = any(
            staging.defines_visits and staging.has_valid_rows(db) for staging in staging_tables
        )
        self.patient_dates = PatientDates(
            db, staging_tables if self.has_visit_rows else [], self.time_kind
        )
        self.attributes = find_attributes(db, staging_tables)
        self.is_dated = self.time_kind == "date"
        self.code_sources = [
            source
            for staging in staging_tables
            for source in find_code_sources(db, staging, self.is_dated)
        ]

    def read_partitions(self, db: Database) -> Iterator[_RawPartition]:
        rows = partitions.Partitions(db, self.staging_tables)
        for index in range(len(rows)):
            rows.select_partition(db, index)
            yield self._read_partition(db)

    def _read_partition(self, db: Database) -> _RawPartition:
        visit_count = visit_ordering.index_visits(
            db, self.staging_tables, self.time_kind, self.remarks
        )
        self.unmatched_tables = [
            staging
            for staging in self.unmatched_tables
            if not db.execute(
                f"FROM {staging.name}_partition SEMI JOIN visits USING (patient) LIMIT 1"
            ).fetchall()
        ]
        ids = visit_ordering.read_ids(db, self.staging_tables, self.time_kind)
        if self.is_dated:
            ids["observation_end"] = self.patient_dates.read_observation_ends(db, visit_count)
        codes = [source.read_codes(db) for source in self.code_sources]
        has_code_times = any(raw.times is not None for raw in codes)
        self.has_code_times |= has_code_times
        has_births = bool(self.patient_dates.birth_queries)
        return _RawPartition(
            visit_count,
            ids,
            {"age": self.patient_dates.read_ages(db, self.remarks)} if has_births else {},
            [attribute.read_cells(db) for attribute in self.attributes],
            codes,
            self._read_late_times(db) if has_code_times else {},
        )

    def _read_late_times(self, db: Database) -> dict[str, NDArray[Any]]:
        """Return the times of each demographic that a history during a visit must not see yet."""
        late_times = {}
        for attribute in self.attributes:
            is_dated = any(staging.time_columns for staging, _ in attribute.columns)
            if attribute.role != "demographics" or not is_dated or is_age(attribute.name):
                continue
            if not np.isnat(values := attribute.read_late_times(db)).all():
                late_times[attribute.name] = values
        self.late_names.update(late_times)
        return late_times

    def convert_partitions(self, raw_partitions: Iterator[_RawPartition]) -> Iterator[Visits]:
        if self.has_visit_rows and self.unmatched_tables:
            staging = self.unmatched_tables[0]
            raise InputError(
                f"no id in column {staging.patient_column!r} of {staging.table} has a visit; "
                "check that both tables format ids identically, including leading zeros"
            )
        for attribute in self.attributes:
            attribute.infer_type()
        keys, descriptions, key_indices = build_key_tables(
            self.code_sources, self.left_out, self.remarks
        )
        is_empty = True
        for partition in raw_partitions:
            if (visits := self._convert_partition(partition, keys, key_indices)) is not None:
                is_empty, visits.descriptions = False, descriptions
                yield visits
        if is_empty:
            table = next(staging.table for staging in self.staging_tables if staging.code_columns)
            counts = "".join(f"; {reason}: {count:,}" for reason, count in (+self.left_out).items())
            raise InputError(f"{table} has no visit with a code{counts}")

    def _convert_partition(
        self, partition: _RawPartition, keys: list[str], key_indices: list[NDArray[np.int32]]
    ) -> Visits | None:
        """Return the visits of `partition` that have a code, or None if there are none."""
        ids, visit_count = partition.ids, partition.visit_count
        columns = {"demographics": partition.ages, "outcomes": {}, "ids": ids}
        for attribute, cells in zip(self.attributes, partition.attributes, strict=True):
            values = attribute.convert_cells(cells, visit_count, self.remarks)
            columns[attribute.role][attribute.name] = values
        if self.time_dtype is not None:
            ids["time"] = pd.Categorical.from_codes(ids["time"], dtype=self.time_dtype)
        code_ids, visit_sizes, code_times = merge_codes(
            partition.codes, key_indices, visit_count, ids["time"] if self.has_code_times else None
        )
        has_codes = visit_sizes > 0
        patients = ids["patient"].codes[has_codes]
        starts = np.flatnonzero(np.diff(patients, prepend=-1))
        self.left_out["visits with no code"] += visit_count - len(patients)
        self.left_out["patients with no code"] += len(ids["patient"].categories) - len(starts)
        if not len(patients):
            return None
        for name, values in (columns["demographics"] | columns["outcomes"] | ids).items():
            if name != "observation_end" or self.patient_dates.end_queries:
                remark = _MISSING_ID_REMARKS.get(name, f"visits with no {name}")
                self.remarks[remark] += int(pd.isna(values)[has_codes].sum())
        if self.is_dated:
            is_late = ids["time"] - ids["observation_end"] >= np.timedelta64(1, "D")
            self.remarks["visits after observation_end"] += int(is_late[has_codes].sum())
        for name in sorted(self.late_names):
            no_times = np.full(visit_count, "NaT", "datetime64[us]")
            ids[LATE_TIME_PREFIX + name] = partition.late_times.get(name, no_times)
        frames = {role: _build_frame(data, has_codes) for role, data in columns.items() if data}
        offsets = compute_offsets(visit_sizes[has_codes]), np.append(starts, len(patients))
        return Visits(keys, code_ids, *offsets, code_times=code_times, **frames)


def _build_frame(columns: dict[str, Any], row_mask: NDArray[np.bool_]) -> Any:
    frame = pd.DataFrame(columns, copy=False)
    return frame if row_mask.all() else frame[row_mask]
