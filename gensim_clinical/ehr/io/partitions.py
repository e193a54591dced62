"""Partitioning of staged rows into ranges of patients that each fit in memory.

No step sorts or joins more than one chunk or one partition, so time is linear in the input.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...persistence.spill import SpillFile
from ...segments import compute_offsets
from ...tables.database import Database
from .staging import StagingTable

#: A row counts as `_ROW_OVERHEAD_BYTES` plus the length of its ids and raw codes.
PARTITION_BYTES = 2**25
_ROW_OVERHEAD_BYTES = 40
_SAMPLES_PER_PARTITION = 128

# Integer ids sort first, by value; other ids follow in text order.
MACROS = """
CREATE MACRO get_sort_key(id) AS
    (TRY_CAST(id AS BIGINT) IS NULL, coalesce(TRY_CAST(id AS BIGINT), 0), id);
CREATE MACRO get_binary_key(id) AS create_sort_key(get_sort_key(id), 'ASC NULLS LAST');
"""


class Partitions:
    """The valid rows of `staging_tables`, each with its `time_value` and `grouping_time`.

    `grouping_time` identifies the visit of a row that has no visit id.
    """

    def __init__(self, db: Database, staging_tables: Sequence[StagingTable]) -> None:
        self._boundaries = _find_boundaries(db, staging_tables)
        self._file = SpillFile(PARTITION_BYTES)
        self._schemas: dict[str, pa.Schema] = {}
        self._byte_ranges: dict[tuple[str, int], list[slice]] = defaultdict(list)
        for staging in staging_tables:
            for chunk, times in zip(staging.chunks, staging.time_chunks, strict=True):
                self._distribute_rows(db, staging.name, chunk, times)

    def __len__(self) -> int:
        return len(self._boundaries) + 1

    def select_partition(self, db: Database, index: int) -> None:
        """Point each view `<name>_partition` at the rows of partition `index`."""
        for name, schema in self._schemas.items():
            streams = map(self._file.read_bytes, self._byte_ranges[name, index])
            batches = [batch for stream in streams for batch in pa.ipc.open_stream(stream)]
            db.register(f"{name}_partition", pa.Table.from_batches(batches, schema))

    def _distribute_rows(self, db: Database, name: str, chunk: str, times: str) -> None:
        """Store the rows of one chunk, grouped by partition."""
        rows = db.sql(f"""
            SELECT * EXCLUDE (time, rounded_time, row_count, uncoded_count, drop_reason),
                CASE WHEN visit IS NULL THEN rounded_time END AS grouping_time
            FROM (FROM {chunk} WHERE drop_reason IS NULL) LEFT JOIN {times} USING (time)
        """).to_arrow_table()
        self._schemas[name], indices = rows.schema, self._find_partitions(db, rows["patient"])
        rows = rows.take(np.argsort(indices, kind="stable"))
        for index, (start, stop) in enumerate(pairwise(compute_offsets(np.bincount(indices)))):
            if stop > start:  # Unlike a pickle, Arrow's stream omits the data outside a slice.
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
                    writer.write_table(rows[start:stop])
                self._byte_ranges[name, index].append(self._file.append_bytes(sink.getvalue()))

    def _find_partitions(self, db: Database, patients: pa.ChunkedArray) -> NDArray[np.intp]:
        """Return the index of the partition of each of `patients`."""
        if not (self._boundaries and len(patients)):
            return np.zeros(len(patients), np.intp)
        encoded = patients.combine_chunks().dictionary_encode()
        distinct = db.from_arrow(pa.table({"id": encoded.dictionary}))
        keys = distinct.select("get_binary_key(id)").to_arrow_table()[0].to_numpy()
        indices = np.array(self._boundaries, object).searchsorted(keys, "right")
        return np.asarray(indices[encoded.indices])


def _find_boundaries(db: Database, staging_tables: Sequence[StagingTable]) -> list[bytes]:
    """Return the first key of each partition after the first, from a sample of the rows."""
    stride = PARTITION_BYTES // _SAMPLES_PER_PARTITION
    rows = " UNION ALL ".join(map(_build_row_size_query, staging_tables))
    # A row is sampled with probability size / stride.
    query = f"""
        SELECT get_binary_key(patient), sum(greatest(size, {stride})) FROM ({rows})
        WHERE row_hash % {stride} < size GROUP BY 1 ORDER BY 1"""
    boundaries, total = [], 0
    for key, size in db.execute(query).fetchall():
        if total >= PARTITION_BYTES:
            boundaries.append(key)
            total = 0
        total += size
    return boundaries


def _build_row_size_query(staging: StagingTable) -> str:
    columns = ["patient", "visit", *(f"codes{index}" for index in range(len(staging.code_columns)))]
    lengths = "".join(f" + coalesce(strlen({column}), 0)" for column in columns)
    return f"""SELECT patient, {_ROW_OVERHEAD_BYTES}{lengths} AS size,
            hash(patient, visit, time) AS row_hash
        FROM {staging.name} WHERE drop_reason IS NULL"""
