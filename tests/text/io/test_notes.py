import gzip
import json
import zipfile

import pandas as pd
import pytest

from gensim_clinical import InputError, read_notes

NOTES = ["Chest pain, since Monday.", 'Says "café" coffee helps; no fever.']
FRAME = pd.DataFrame({"id": ["1", "2"], "Narrative": NOTES})
NOTEEVENTS = """ROW_ID,SUBJECT_ID,CATEGORY,DESCRIPTION,ISERROR,TEXT
1,7,"Discharge summary","Report",,"Admission Date: [**2151-7-16**]

Said ""no pain"", went home."
2,7,"Physician ","Note",,"Seen on the ward today."
3,8,"Discharge summary","Report",1,"Wrong patient."
4,,"Discharge summary","Report",,"Well at discharge."
5,9,"Discharge summary","Report",,""
"""


@pytest.fixture
def noteevents(tmp_path):
    path = tmp_path / "NOTEEVENTS.csv.gz"
    path.write_bytes(gzip.compress(NOTEEVENTS.encode()))
    return path


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("n.csv.gz", FRAME.to_csv),
        ("n.csv", lambda path: FRAME.to_csv(path, sep=";", encoding="cp1252", index=False)),
        ("n.csv", lambda path: FRAME["Narrative"].to_csv(path, header=False, index=False)),
        ("n.jsonl.bz2", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("n.parquet", FRAME.to_parquet),
        ("n.txt", lambda path: path.write_text("\r\n\r\n".join(NOTES), "utf-16")),
        ("n.txt", lambda path: FRAME.set_axis(["id", "Text"], axis=1).to_csv(path, sep="\t")),
        ("n.txt", FRAME.set_axis(["id", "note"], axis=1).to_csv),
        ("n.txt.gz", lambda path: path.write_bytes(gzip.compress("\n".join(NOTES).encode()))),
    ],
)
def test_every_format_yields_the_same_notes_on_every_pass(tmp_path, name, write):
    write(tmp_path / name)
    notes = read_notes(tmp_path / name)
    assert list(notes) == list(notes) == NOTES


def test_title_and_blank_rows_are_skipped(tmp_path):
    (tmp_path / "n.csv").write_text("Ward export\n\nID;Note\n1;No pain today\n;\n2;Slept well\n")
    assert list(read_notes(tmp_path / "n.csv")) == ["No pain today", "Slept well"]


def test_directory_or_zip_has_one_note_per_file(tmp_path):
    directory = tmp_path / "notes"
    (directory / "ward").mkdir(parents=True)
    (directory / "a.txt").write_text("One.\nTwo.")
    assert list(read_notes(directory)) == ["One.\nTwo."]
    (directory / "ward/b.TXT").write_text("Three.")
    assert list(read_notes(directory, one_per="line")) == ["One.", "Two.", "Three."]
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("a.txt", "One.\nTwo.")
        archive.writestr("b.txt", "Three.")
    assert list(read_notes(tmp_path / "notes.zip")) == list(read_notes(directory))


def test_non_text_files_are_counted_or_rejected(tmp_path):
    (tmp_path / "scan.pdf").write_text("%PDF-1.7")
    with pytest.raises(InputError, match="not plain text"):
        list(read_notes(tmp_path))
    (tmp_path / "a.txt").write_text("One.")
    with pytest.warns(UserWarning, match="left out 1 files"):
        assert list(read_notes(tmp_path)) == ["One."]
    (tmp_path / "index.csv").write_text("file,ward\na.txt,3\n")
    with pytest.raises(InputError, match="both tables and text files"):
        read_notes(tmp_path)


def test_mimic_notes_are_filtered_by_category(noteevents):
    notes = read_notes(noteevents, patient="subject_id", category="discharge summary.")
    assert list(notes.with_patients()) == [
        ("7", 'Admission Date: [**2151-7-16**]\n\nSaid "no pain", went home.'),
        ("", "Well at discharge."),
    ]
    assert notes.left_out == {"another CATEGORY": 1, "marked as an error": 1, "blank": 1}


def test_where_filters_rows(noteevents):
    notes = read_notes(noteevents, where={"subject_id": [7, 8], "category": "Physician"})
    assert list(notes.with_patients()) == [("7", "Seen on the ward today.")]


def test_unknown_category_is_rejected(noteevents):
    with pytest.raises(
        InputError, match="'CATEGORY', which contains: discharge_summary, physician"
    ):
        list(read_notes(noteevents, category=["Physician", "Discharge"]))


def test_ambiguous_text_column_must_be_named():
    frame = FRAME.assign(Plan=["Rest and come back.", "Less coffee from now on."])
    with pytest.raises(InputError, match=r"column= is required.*Narrative, Plan"):
        read_notes(frame)
    assert list(read_notes(frame, column="narrative")) == NOTES


def test_missing_header_error_quotes_no_note(tmp_path):
    (tmp_path / "n.csv").write_text("a,Mrs Zabriskie has chest pain\nb,Slept well all night\n")
    with pytest.raises(InputError, match="no header") as error:
        read_notes(tmp_path / "n.csv")
    assert "Zabriskie" not in str(error.value)


def test_empty_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no notes"):
        list(read_notes(tmp_path))


def test_real_notes_need_no_options(data_directory):
    path = data_directory / "text/mtsamples/mtsamples.csv.gz"
    expected = pd.read_csv(path)["transcription"].dropna().str.strip()
    assert list(read_notes(path)) == list(expected)
    assert sum(1 for _ in read_notes(data_directory / "text/ohsumed/ohsumed.jsonl.gz")) == 13_929


def test_row_with_category_note_is_not_a_header(tmp_path):
    (tmp_path / "n.csv").write_text("type,narrative\nLetter,Seen in the clinic\nNote,Has a cough\n")
    assert list(read_notes(tmp_path / "n.csv")) == ["Seen in the clinic", "Has a cough"]


def test_missing_value_markers_are_neither_notes_nor_patients():
    notes = read_notes(pd.DataFrame({"id": ["NA", "2"], "text": [NOTES[0], "NULL"]}), patient="id")
    assert list(notes.with_patients()) == [("", NOTES[0])]
    assert notes.left_out == {"blank": 1}


def test_patient_column_cannot_be_the_text_column(tmp_path):
    (path := tmp_path / "t.csv").write_text("id\n1\n2\n")
    with pytest.raises(InputError, match="both the patients and the notes"):
        read_notes(path, patient="id")


def test_encoding_delimiter_and_quote_override_detection(tmp_path):
    (path := tmp_path / "notes.txt").write_text('id^text\n1^"Щит" шиш\n', "cp1251")
    assert list(read_notes(path, encoding="cp1251", delimiter="^", quote="")) == ['"Щит" шиш']
    with pytest.raises(InputError, match="pass delimiter="):
        read_notes(path, encoding="cp1251")
    with pytest.raises(InputError, match="encoding must"):
        read_notes(path, encoding="unknown")


@pytest.mark.parametrize(
    "name",
    [
        "SUBJECT_ID",
        "PatientID",
        "Patient #",
        "mrn",
        "PAT_MRN_ID",
        "hashed_mrn",
        "PatientGUID",
        "note.subject_id",
        "Patient ID (MRN)",
    ],
)
def test_evident_patient_column_is_used(name):
    notes = read_notes(FRAME.assign(**{name: ["p1", "p2"]}))
    assert list(notes.with_patients()) == [("p1", NOTES[0]), ("p2", NOTES[1])]


@pytest.mark.parametrize(
    "columns",
    [
        {"mrn": None},
        {"patient": NOTES[::-1]},
        {"subject": "Re"},
        {"new_patient": "Y"},
        {"dept_id": "7"},
    ],
)
def test_column_without_patient_ids_is_ignored(columns):
    notes = read_notes(FRAME.assign(**columns), column="Narrative")
    assert [patient for patient, _ in notes.with_patients()] == [None, None]


@pytest.mark.parametrize("delimiter", "\t|,;")
def test_delimited_txt_files_are_tables(tmp_path, delimiter):
    frame = FRAME.assign(surname=["Okafor", "Lindqvist"])
    for name in "a.txt", "b.txt":
        frame.to_csv(tmp_path / name, sep=delimiter, index=False)
    assert list(read_notes(tmp_path / "a.txt")) == NOTES
    assert list(read_notes(tmp_path)) == NOTES * 2
    frame.to_csv(tmp_path / "a.txt", sep=delimiter, index=False, header=False)
    with pytest.raises(InputError, match="no header row"):
        read_notes(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "lines",
    [
        ["Fever, cough", "Nausea, vomiting", "Rash, itch"],
        ["\tSlept well.", "\tNo pain.", "\tWalks."],
        ["PLAN:,Rest.,Fluids.", "HISTORY:,None.", "EXAM:,Well.,Alert.,Calm."],
    ],
)
def test_prose_with_delimiters_is_not_a_table(tmp_path, lines):
    (tmp_path / "n.txt").write_text("\n".join(lines))
    assert list(read_notes(tmp_path / "n.txt")) == [line.strip() for line in lines]


@pytest.mark.parametrize("name", ["notes.csv", "notes.tsv", "notes.xlsx"])
def test_row_indices_match_pandas(tmp_path, name):
    frame, path = FRAME.set_axis([0, 2]).reindex(range(3)), tmp_path / name
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
        expected = pd.read_excel(path)
    else:
        delimiter = "," if path.suffix == ".csv" else "\t"
        path.write_text(frame.to_csv(sep=delimiter, index=False).replace("\n", "\n\n"), "utf-8")
        expected = pd.read_csv(path, sep=delimiter)
    records = read_notes(path)._iter_records(include_blank=True)
    texts = {record.row_index: record.text or "" for record in records}
    assert texts == expected["Narrative"].fillna("").to_dict() == {0: NOTES[0], 1: "", 2: NOTES[1]}


@pytest.mark.parametrize(
    ("first_row", "is_note"),
    [("id,kg,free text", False), ("---,--,----", False), ("3,NA,Cough", True), (",,Cough", True)],
)
def test_units_row_is_not_a_note(tmp_path, first_row, is_note):
    (path := tmp_path / "notes.csv").write_text(f"mrn,weight,text\n{first_row}\n1,70,Slept well\n")
    notes = read_notes(path)
    assert list(notes) == ["Cough"] * is_note + ["Slept well"]
    assert notes.left_out["a second header row"] == (not is_note)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("PAT_ID~Comment\n7~Slept well all night\n", "pass delimiter="),
        ("MRN    TEXT\n7      Slept well all night\n", "pass delimiter="),
        ('{"mrn": "7", "text": "Slept well all night"}\n', "contains JSON"),
    ],
)
def test_txt_file_with_ids_is_never_read_as_prose(tmp_path, text, cause):
    (path := tmp_path / "notes.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        list(read_notes(path))


def test_txt_table_can_have_a_space_after_each_comma(tmp_path):
    (path := tmp_path / "notes.txt").write_text("MRN, Comment\n7, Slept well all night\n")
    assert list(read_notes(path).with_patients()) == [("7", "Slept well all night")]


def test_each_note_file_has_its_own_encoding(tmp_path):
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    for encoding in encodings:
        (tmp_path / f"{encoding}.txt").write_text(NOTES[1], encoding)
    assert list(read_notes(tmp_path, one_per="file")) == [NOTES[1]] * len(encodings)
    with pytest.raises(InputError, match=r"cp1252\.txt: its encoding is invalid"):
        list(read_notes(tmp_path, one_per="file", encoding="utf-8"))


@pytest.mark.parametrize(
    ("name", "value"),
    [("encoding", "cp1252"), ("delimiter", ";"), ("quote", ""), ("patient", "id")],
)
def test_option_that_a_note_reader_would_ignore_is_rejected(tmp_path, name, value):
    document = {"resourceType": "DocumentReference", "content": [{"attachment": {"data": "T0su"}}]}
    (path := tmp_path / "documents.ndjson").write_text(json.dumps(document))
    assert list(read_notes(path)) == ["OK."]
    with pytest.raises(InputError, match=f"omit {name}="):
        read_notes(path, **{name: value})
