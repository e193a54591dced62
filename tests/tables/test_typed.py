"""Data frames, workbooks and JSON."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gensim_clinical import InputError, Table, read_notes, read_visits

from .samples import FRAME, NAMES, ROWS, format_error_chain


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype("category"),
        FRAME.set_index("id"),
        pa.table(FRAME),
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).cast(pl.Categorical),
    ],
)
def test_data_frames_give_same_rows(frame):
    assert list(Table(frame).rows(*NAMES)) == ROWS


def test_typed_cells_are_formatted_as_in_csv():
    frame = pd.DataFrame(
        {
            "whole": [22580999.0, np.nan],
            "long": [-(2**63) + 1, 1],
            "day": pd.to_datetime(["2150-03-04", None]).date,
            "list": [["a", "b"], None],
            "mixed": [4280, np.array(["V30"])],
            "band": pd.cut([5, np.nan], [0, 10]),
        }
    )
    assert list(Table(frame).rows()) == [
        ("22580999", "-9223372036854775807", "2150-03-04", "a; b", "4280", "(0.0, 10.0]"),
        (None, "1", None, None, "V30", None),
    ]


def test_workbook_with_two_sheets_requires_name_or_expected_columns(tmp_path):
    path = tmp_path / "b.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"about": ["read me"]}).to_excel(workbook, sheet_name="About", index=False)
        FRAME.reindex([0, 7, 1, 2]).to_excel(workbook, sheet_name="Terms", index=False)
    with pytest.raises(InputError, match="About, Terms"):
        Table(path)
    assert list(Table(path / "terms").rows()) == ROWS
    table = Table(path, expect=["term"])
    assert list(table.rows("note")) == [row[2:] for row in ROWS]
    assert table.locate("term", "gout").endswith("row 4, column 'term'")


def test_json_key_in_last_object_is_column(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"dx1": "a"}\n' * 5000 + '{"dx2": "b"}\n')
    assert list(Table(tmp_path / "t.jsonl").rows())[-1] == (None, "b")


def test_invalid_json_error_has_location_and_no_content(tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps({"a": 1}) + '\n{"a": Smith}\n')
    with pytest.raises(InputError, match="line 2, column 7") as error_info:
        Table(tmp_path / "t.jsonl")
    assert error_info.value.__context__ is None


@pytest.mark.parametrize("create_series", [pd.Series, lambda cells, name: pl.Series(name, cells)])
def test_series_is_table_with_one_column(create_series):
    assert list(Table(create_series(["a"], name="term")).rows("term")) == [("a",)]


def test_surrogate_in_frame_is_not_quoted():
    table = Table(pd.DataFrame({"name": pd.Series(["Smith\ud83d"], dtype=object)}))
    with pytest.raises(InputError, match="encoding is invalid or mixed") as error_info:
        list(table.rows())
    assert error_info.value.__context__ is None


@pytest.mark.parametrize("code", [{"text": "Smith"}, [{"text": "Smith"}]])
def test_nested_json_column_is_not_split_into_codes(tmp_path, code):
    items = [{"id": 1, "day": 1, "code": "I10"}, {"id": 2, "day": 1, "code": code}]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, items)))
    with pytest.raises(InputError, match=r"line 2, column 'code'.*nested") as error_info:
        read_visits(path, patient="id", time="day", codes="code")
    assert "Smith" not in format_error_chain(error_info.value)
    with pytest.raises(InputError, match="nested"):
        Table(path).rows("code")


def test_unused_nested_json_column_is_ignored(tmp_path):
    item = {"text": "The cough has resolved.", "meta": {"ward": 4}}
    (tmp_path / "t.jsonl").write_text(json.dumps(item))
    assert list(read_notes(tmp_path / "t.jsonl")) == [item["text"]]
