"""Dialects, header detection and errors of text tables."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical import InputError, Table
from gensim_clinical.tables import delimited

from .samples import (
    CSV_TEXT,
    FRAME,
    NAMES,
    ROWS,
    format_error_chain,
    format_frame,
    read_with_database,
)

CSV_VARIANTS = {
    "clean": CSV_TEXT.encode(),
    "byte-order mark": CSV_TEXT.encode("utf-8-sig"),
    "windows-1252": CSV_TEXT.encode("cp1252"),
    "excel's unicode text": format_frame("\t").encode("utf-16"),
    "semicolons": format_frame(";").encode(),
    "pipes": format_frame("|").encode(),
    "sep line": ("sep=;\n" + format_frame(";")).encode(),
    "crlf": format_frame(lineterminator="\r\n").encode(),
    "mixed line ends": CSV_TEXT.replace("gout,\n", "gout,\r\n").encode(),
    "title": ("Export of 3 May, ward 4\n\n" + CSV_TEXT).encode(),
    "padded title": ("Export;;\nBy;Ward 4;\n;;\n" + format_frame(";")).encode(),
    "blank rows": CSV_TEXT.replace("8,", "\n  \n,,\n8,").encode() + b",,\n\n",
    "header case": CSV_TEXT.replace("id,term,note", "ID ,Term, NOTE").encode(),
    "spaces": CSV_TEXT.replace(',"r', ',  "r').replace(",gout", ", gout ").encode(),
    "pandas index": format_frame(index=True).encode(),
    "unnamed last column": CSV_TEXT.replace("note\n", "note,\n").encode(),
}


@pytest.mark.parametrize("expect", [(), NAMES])
@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_same_rows(tmp_path, variant, expect):
    (tmp_path / "t.csv").write_bytes(CSV_VARIANTS[variant])
    table = Table(tmp_path / "t.csv", expect=expect)
    assert list(table.rows(*NAMES)) == ROWS
    assert read_with_database(table) == ROWS


def test_headerless_file_keeps_first_row(tmp_path):
    (tmp_path / "t.txt").write_text("Rated pairs\ngout\tpain, acute\t\nflu\tfever\t2,5\n")
    rows = list(Table(tmp_path / "t.txt", header=False).rows("1", "3"))
    assert rows == [("gout", None), ("flu", "2,5")]


def test_tab_delimited_file_with_literal_quotes(tmp_path):
    (tmp_path / "t.tsv").write_text('a\tb\n"Wet" macula\t"x\n""y"" z"\n')
    assert list(Table(tmp_path / "t.tsv").rows()) == [('"Wet" macula', 'x\n"y" z')]


@pytest.mark.parametrize(
    "text",
    [
        "NOTE: new\n'CODE','A','B'\n'0101 ','Crohn's, ileum',\"x, 'y', z\"\n",
        "\"'CODE'\", 'A' ,B,\n\"'0101'\", 'Crohn's, ileum',\"x, 'y', z\",\n",
    ],
)
def test_single_and_double_quotes_in_one_file(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    rows = list(Table(tmp_path / "t.csv").rows("code", "a", "b"))
    assert rows == [("0101", "Crohn's, ileum", "x, 'y', z")]


@pytest.mark.parametrize(
    ("row", "location"),
    [
        ("10,Smith,Jane,Smith", "line 6, column 4"),
        ("10,Smith", "line 6, column 3"),
        ('10,"Jane, J.","Smith\n11,a,b', "line 6, column 3"),
        ('10,"Jane" Smith,x', "line 6, column 2"),
    ],
)
def test_malformed_row_error_has_location_and_no_content(tmp_path, row, location):
    (tmp_path / "t.csv").write_text(CSV_TEXT + row + "\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"t.csv, {location}") as error_info:
        read_with_database(Table(tmp_path / "t.csv"))
    assert "Smith" not in format_error_chain(error_info.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"a\0b\0", "not a text table"), (b"a,A \n1,2\n", "2 columns named")],
)
def test_invalid_file_is_rejected(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Table(tmp_path / "t.csv").column(" a")


@pytest.mark.parametrize(
    "preamble",
    [
        'id,term,note,"two\nlines"\n',
        '"A title\non two lines",,,\nid,term,note,x\n',
        '"Adult" wards\nid,term,note,x\n',
        "A title\rid,term,note,x\n",
        "id,term,note,x\r\r\n",
    ],
)
def test_irregular_preamble_drops_no_row(tmp_path, preamble):
    (tmp_path / "t.csv").write_text(preamble + "1,a,b,\n2,c,d,\n", newline="")
    table = Table(tmp_path / "t.csv", expect=NAMES)
    assert read_with_database(table) == [("1", "a", "b"), ("2", "c", "d")]


def test_spaces_after_closing_quotes_are_ignored(tmp_path):
    (tmp_path / "t.csv").write_text('"id"  , "term"\n"1"   , "a, b" \n')
    assert list(Table(tmp_path / "t.csv").rows()) == [("1", "a, b")]


STRAY_QUOTES = 'id,term,note\n1,a,x\n2,b,"dizzy\n3,c,x\n4,d,height 70"\n5,e,x\n'


def test_stray_quotes_do_not_drop_rows(tmp_path):
    (path := tmp_path / "t.csv").write_text(STRAY_QUOTES)
    for read_rows in read_with_database, lambda table: list(table.rows()):
        with pytest.raises(InputError, match=r'line 3, column 3.*quote=""') as error_info:
            read_rows(Table(path))
        assert "dizzy" not in format_error_chain(error_info.value)
        notes = [row[2] for row in read_rows(Table(path, quote=""))]
        assert notes == ["x", '"dizzy', "x", 'height 70"', "x"]
        assert [row[0] for row in read_rows(Table(path, quote='"'))] == ["1", "2", "5"]


def test_multiline_note_with_one_comma_per_line_is_one_cell(tmp_path):
    note = "Seen today\nBP 120/80, HR 70\nStable, discharged"
    (tmp_path / "t.csv").write_text(f'id,text\n1,"{note}"\n')
    assert list(Table(tmp_path / "t.csv").rows()) == [("1", note)]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b"a^b\n1,2^3\n", {"delimiter": "^"}, ("1,2", "3")),
        (b"a b\n 3\n", {"delimiter": " ", "expect": ["a"]}, (None, "3")),
        (b"a,b\n'x,y','it''s'\n", {"quote": "'"}, ("x,y", "it's")),
        (b'a|b\n"x"|"y\n', {"quote": ""}, ('"x"', '"y')),
        ("a,b\nшиш,1\n".encode("cp1251"), {"encoding": "cp1251"}, ("шиш", "1")),
        ("a,b\nx,1\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, ("x", "1")),
        ("a,b\nx,1\n".encode("utf-8-sig"), {"encoding": "UTF8"}, ("x", "1")),
    ],
)
def test_options_override_detection(tmp_path, content, options, expected):
    (tmp_path / "t.csv").write_bytes(content)
    table = Table(tmp_path / "t.csv", **options)
    assert (table.columns, list(table.rows())) == (["a", "b"], [expected])
    [batch] = table.parts[0].iterate_batches([0, 1])
    assert tuple(column[0].as_py() for column in batch) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("delimiter", "||"),
        ("delimiter", ""),
        ("delimiter", '"'),
        ("quote", "\n"),
        ("encoding", "x"),
    ],
)
def test_invalid_option_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} .*must"):
        Table(FRAME, **{name: value})


CELLS = st.sampled_from(["", " ", "a", " é", '"a,b"', '""', '"a""b"', ' "a"', '"a\nb"', 'a"', '"a'])
LINES = st.tuples(
    (st.tuples(CELLS, CELLS) | st.lists(CELLS, max_size=3)).map(",".join),
    st.sampled_from(["\n", "\r\n", "\r", ""]),
).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(LINES, max_size=5), st.sampled_from([1, 8, 1000]))
def test_batches_equal_rows_for_any_block_size(tmp_path_factory, lines, block_size):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_bytes(("x,y\n1,2\n" + "".join(lines)).encode())
    table = Table(path, expect=["x", "y"])

    def read_batches():
        for batch in table.parts[0].iterate_batches([0, 1], 2):
            for row in zip(*(column.to_pylist() for column in batch), strict=True):
                if any(cells := tuple((cell or "").strip() or None for cell in row)):
                    yield cells

    def collect_result(rows):
        try:
            return list(rows)
        except InputError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", block_size)
        assert collect_result(read_batches()) == collect_result(table.rows())
