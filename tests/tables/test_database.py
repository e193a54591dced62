"""The temporary DuckDB database."""

from pathlib import Path

import pytest

from gensim_clinical import InputError, Table
from gensim_clinical.tables.chunks import load_tables
from gensim_clinical.tables.database import open_private_database

from .samples import format_error_chain


def test_large_file_is_loaded_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("gensim_clinical.tables.chunks.BATCH_ROW_COUNT", 100)
    (tmp_path / "t.csv").write_text("id,term\n" + "".join(f"{n},flu\n" for n in range(1050)))
    parts = Table(tmp_path / "t.csv").parts
    with open_private_database() as db:
        db.execute("SET memory_limit = '150MB'; SET threads = 1")
        # Each row allocates 300 kB that cannot spill.
        query = """SELECT count(*), sum(c0::INT), strlen(string_agg(repeat(c1, 100000), ''))
            FROM cells HAVING count(*) > 0"""
        load_tables(db, {"t": query}, parts, ["id", "term"])
        counts, sums, _ = zip(*db.execute("FROM t").fetchall(), strict=True)
    assert (sorted(counts), sum(sums)) == ([50] + [100] * 10, sum(range(1050)))


def test_database_downloads_no_extension_and_removes_its_directory():
    with open_private_database() as db:
        settings = dict(db.execute("SELECT name, value FROM duckdb_settings()").fetchall())
        directory = Path(settings["temp_directory"])
        assert directory.stat().st_mode & 0o077 == 0
    assert settings["autoinstall_known_extensions"] == "false"
    assert settings["autoload_known_extensions"] == "false"
    assert not directory.exists()


def test_database_error_has_no_content():
    with pytest.raises(InputError, match="Conversion") as error_info, open_private_database() as db:
        db.execute("SELECT 'Smith'::INTEGER")
    assert "Smith" not in format_error_chain(error_info.value)


def test_interrupted_query_raises_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt), open_private_database():
        raise RuntimeError("Query interrupted")
