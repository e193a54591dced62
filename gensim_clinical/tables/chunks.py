"""Database tables that are built and stored in chunks, so that memory does not limit their size."""

import glob
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from .database import Database, quote_literal
from .part import BATCH_ROW_COUNT, Part

#: A chunk ends when its source cells reach this size, or `BATCH_ROW_COUNT` rows.
CHUNK_BYTES = 2**25
_MAX_IN_MEMORY_BYTES = 2**22
_READ_ROW_COUNT = 2**16


class ChunkedTable:
    """The relation `name`, with the results of some queries, which `chunks` lists in SQL.

    Each chunk is a Parquet file in the database's private directory, because DuckDB would keep a
    table in memory up to its limit. With `in_memory`, there is one chunk, which is a table.
    """

    def __init__(self, db: Database, name: str, *, in_memory: bool) -> None:
        self._db, self.name, self.in_memory = db, name, in_memory
        self.chunks: list[str] = []

    def append_chunk(self, query: str) -> None:
        """Store the result of `query` as the next chunk."""
        db, name, index = self._db, self.name, len(self.chunks)
        if self.in_memory:
            db.execute(f"CREATE TABLE {name} AS {query}")
            self.chunks.append(name)
            return
        [(directory,)] = db.execute("SELECT current_setting('temp_directory')").fetchall()
        prefix = str(Path(directory, f"{name}-"))
        path = quote_literal(f"{prefix}{index}.parquet")
        db.execute(f"COPY ({query}) TO {path} (COMPRESSION uncompressed, WRITE_BLOOM_FILTER false)")

        def build_scan(suffix: object) -> str:
            pattern = quote_literal(f"{glob.escape(prefix)}{suffix}.parquet")
            return f"read_parquet({pattern}, hive_partitioning = false)"

        self.chunks.append(build_scan(index))
        if not index:
            db.execute(f"CREATE VIEW {name} AS FROM {build_scan('*')}")


def load_tables(
    db: Database,
    queries: Mapping[str, str],
    parts: Sequence[Part],
    columns: Sequence[str],
    optional: Container[str] = (),
) -> dict[str, ChunkedTable]:
    """Create a table for each name in `queries`, from its results on each chunk of `parts`.

    A query reads the relation `cells`, which has `columns` as untrimmed text under the names
    c0, c1, ... The `optional` columns are NULL in a part that lacks them.
    """
    tables: dict[str, ChunkedTable] = {}
    schema = pa.schema((f"c{index}", pa.large_string()) for index in range(len(columns)))
    batches = (batch for part in parts for batch in _read_batches(part, columns, optional, schema))
    for cells in _prefetch_chunks(_concatenate_batches(batches, schema)):
        db.register("cells", cells)
        is_small = len(cells) < BATCH_ROW_COUNT and cells.nbytes < _MAX_IN_MEMORY_BYTES
        for name, query in queries.items():
            tables.setdefault(name, ChunkedTable(db, name, in_memory=is_small)).append_chunk(query)
        db.unregister("cells")
    return tables


def _prefetch_chunks(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Yield `chunks`, and read each one in a thread while the caller processes the previous one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, chunks, None)
        while (chunk := future.result()) is not None:
            future = executor.submit(next, chunks, None)
            yield chunk


def _read_batches(
    part: Part, columns: Sequence[str], optional: Container[str], schema: pa.Schema
) -> Iterator[pa.Table]:
    names = [name for name in columns if name not in optional or part.find_column_indices(name)]
    row_count = min(_READ_ROW_COUNT, BATCH_ROW_COUNT)
    for batch in part.iterate_batches(part.select_columns(names), row_count):
        arrays = dict(zip(names, batch, strict=True))
        nulls = pa.nulls(len(batch[0]), pa.large_string())
        yield pa.table([arrays.get(name, nulls) for name in columns], schema=schema)


def _concatenate_batches(batches: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield at least one chunk, which is empty if there are no rows."""
    pending, row_count, byte_count = [schema.empty_table()], 0, 0
    for batch in batches:
        if row_count >= BATCH_ROW_COUNT or byte_count >= CHUNK_BYTES:
            yield pa.concat_tables(pending)
            pending, row_count, byte_count = [], 0, 0
        pending.append(batch)
        row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
    yield pa.concat_tables(pending)
