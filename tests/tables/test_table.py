"""Column errors and imports of `Table`."""

import subprocess
import sys

import pytest

from gensim_clinical import InputError, Table

from .samples import FRAME, format_error_chain


def test_missing_column_error_lists_names_but_not_data(tmp_path):
    with pytest.raises(InputError, match="columns are: id, term, note"):
        Table(FRAME).column("text")
    (tmp_path / "t.csv").write_text("Smith,2020-01-01,4280\nJones,2020-01-02,4019\n")
    with pytest.raises(InputError, match="header row missing") as error_info:
        Table(tmp_path / "t.csv").column("patient")
    assert "Smith" not in str(error_info.value)


@pytest.mark.parametrize("row", ["Smith was seen at home,gout", "Smith,Has gout."])
def test_first_row_with_sentence_is_not_listed(tmp_path, row):
    (tmp_path / "t.csv").write_text(f"{row}\n{row}\n")
    with pytest.raises(InputError, match="header row missing") as error_info:
        Table(tmp_path / "t.csv").rows("text")
    assert "Smith" not in format_error_chain(error_info.value)


def test_reading_rows_imports_no_large_library(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    script = f"""
import sys
from gensim_clinical import Table, Visits, load_grouper
assert list(Table({str(tmp_path / "t.csv")!r}).rows()) and load_grouper("ccs")("428.0")
assert not {{"duckdb", "pandas", "pyarrow", "keras"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
