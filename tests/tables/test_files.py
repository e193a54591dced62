"""File formats, compression, encodings, directories and archives."""

import bz2
import gzip
import lzma
import zipfile

import pyarrow as pa
import pytest

from gensim_clinical import InputError, Table, read_notes, read_visits

from .samples import (
    CSV_TEXT,
    FRAME,
    NAMES,
    ROWS,
    format_error_chain,
    read_with_database,
)

WRITERS = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV_TEXT.encode())),
    "T.CSV.GZ": lambda path: path.write_bytes(gzip.compress(CSV_TEXT.encode())),
    "t.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV_TEXT.encode())),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV_TEXT.encode())),
    "t.csv.zst": lambda path: path.write_bytes(
        pa.compress(CSV_TEXT.encode(), "zstd", asbytes=True)
    ),
    "t.csv.zip": lambda path: FRAME.to_csv(path, index=False),
    "it's [a] copy.csv": lambda path: FRAME.to_csv(path, index=False),
    "t.parquet": FRAME.to_parquet,
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    table = Table(tmp_path / name)
    assert list(table.rows()) == ROWS
    assert read_with_database(table) == ROWS


def test_gzip_checksum_is_verified(tmp_path, monkeypatch):
    monkeypatch.setattr("gensim_clinical.tables.files._ENCODING_SAMPLE_BYTES", 1 << 16)
    compressed = gzip.compress((CSV_TEXT + "10,flu,fever\n" * 50_000 + "11,gout,\n").encode(), 0)
    (tmp_path / "t.csv.gz").write_bytes(compressed.replace(b"11,gout", b"12,gout"))
    table = Table(tmp_path / "t.csv.gz")
    with pytest.raises(InputError, match="damaged"):
        read_with_database(table)


@pytest.mark.parametrize("name", [n for n in WRITERS if "copy" not in n])
def test_truncated_file_error_has_no_content(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=name) as error_info:
        read_with_database(Table(path))
    assert error_info.value.__context__ is None
    assert "gout" not in format_error_chain(error_info.value)


def test_files_may_order_columns_differently(tmp_path):
    FRAME[:1].to_csv(tmp_path / "a.csv", index=False)
    FRAME[1:][NAMES[::-1]].to_csv(tmp_path / "b.csv", index=False, sep=";")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "*.csv", sorted(tmp_path.glob("*.csv"))):
        assert list(Table(source).rows(*NAMES)) == ROWS


def test_zip_with_two_tables_requires_member_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/one.csv", CSV_TEXT)
        archive.writestr("two.csv", "x\n1\n")
        archive.writestr("__MACOSX/._two.csv", "")
    with pytest.raises(InputError, match=r"\(data/one.csv, two.csv\)"):
        Table(tmp_path / "a.zip")
    assert list(Table(tmp_path / "a.zip/data/one.csv").rows()) == ROWS
    with pytest.raises(InputError, match="no member 'three"):
        Table(tmp_path / "a.zip/three.csv")


def test_single_cp1252_byte_does_not_corrupt_utf8_text(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_bytes("Ménière disease.\n".encode() + "Fever of 39 °C.\n".encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        list(read_notes(path))


def test_cp1252_text_that_contains_valid_utf8_sequence_is_read(tmp_path):
    note = "Dit «\xa0fatigué\xa0» à 39 °C."
    (tmp_path / "notes.txt").write_bytes(note.encode("cp1252"))
    assert list(read_notes(tmp_path / "notes.txt")) == [note]


@pytest.mark.parametrize("name", ["visits.rds", "visits.RData", "visits.rda.gz", "visits.sas7bdat"])
def test_statistical_data_file_is_reported_as_unsupported(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b"X\n\0\0\0\3"))
    with pytest.raises(InputError, match=r"not supported.*CSV or Parquet"):
        read_visits(tmp_path / name, patient="patient", time="date", codes="code")


def test_note_file_with_leading_underscore_is_read_and_metadata_is_not(tmp_path):
    (tmp_path / "_temporary").mkdir()
    for name in "a.txt", "_b.txt", "_manifest.json", "._a.txt", "~$a.txt", "_temporary/c.txt":
        (tmp_path / name).write_text(name)
    assert list(read_notes(tmp_path)) == ["_b.txt", "a.txt"]
