"""A temporary DuckDB database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from ..errors import raise_without_context

Database = duckdb.DuckDBPyConnection

# DuckDB spills to disk above this limit. Each thread needs a part of it, hence the thread limit.
MEMORY_LIMIT = "1GB"
_MAX_THREAD_COUNT = 8


@contextmanager
def open_private_database() -> Iterator[Database]:
    """Open a temporary DuckDB database for patient data, as a context manager.

    It never installs or loads an extension, and spills to a private temporary directory.

    Yields
    ------
    duckdb.DuckDBPyConnection
        The connection, whose time zone is UTC.

    Raises
    ------
    InputError
        In place of a DuckDB error, whose message may quote a record.

    Examples
    --------
    >>> with open_private_database() as db:
    ...     db.execute("SELECT 1 + 1").fetchall()
    [(2,)]
    """
    with TemporaryDirectory(prefix="gensim-clinical-") as directory:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,  # it would fill the memory limit
            "temp_directory": directory,
            "memory_limit": MEMORY_LIMIT,
        }
        try:
            with duckdb.connect(config=config) as db:
                db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                db.execute(f"SET threads = least(current_setting('threads'), {_MAX_THREAD_COUNT})")
                try:
                    yield db
                except RuntimeError as error:
                    if str(error) != "Query interrupted":  # how DuckDB reports Ctrl-C
                        raise
                    db.interrupt()  # otherwise closing waits for the other threads
                    raise KeyboardInterrupt from None
        except duckdb.Error as error:
            raise_without_context(
                f"reading stopped with DuckDB's {type(error).__name__}, whose text may quote a "
                f"record; check that {Path(directory).parent} has free space, or set TMPDIR"
            )


def quote_literal(text: str | None) -> str:
    """Return `text` as an SQL string literal."""
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"
