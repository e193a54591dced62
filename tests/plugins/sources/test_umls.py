import gzip
import io
import os
import subprocess
import sys
import tracemalloc
import zipfile

import pytest

from gensim_clinical import Concept, InputError, load_glossary


def make_atom_row(
    number, text, *, aui="A0", lat="ENG", sab="MSH", code="NOCODE", suppress="N", ts="S"
):
    return f"C{number:07}|{lat}|{ts}|L1|PF|S1|Y|{aui}||||{sab}|PT|{code}|{text}|0|{suppress}||\n"


FILES = {
    "MRCONSO.RRF": make_atom_row(1, '"Ménière', sab="ICD9CM", code="386.0")
    + make_atom_row(1, "Vertigo", ts="P", sab="SNOMEDCT_US", code="13445001")
    + make_atom_row(1, "Vértigo aural", aui="A2", lat="SPA", sab="MSHSPA")
    + make_atom_row(1, "Old name", suppress="O")
    + make_atom_row(2, "aspirin", sab="RXNORM", code="1191")
    + make_atom_row(3, "Venous catheter", sab="ICD9CM", code="38.93"),
    "MRDEF.RRF": 'C0000001|A0|AT1||MSH|<p>"Spins" &amp; '
    '<a href="x">rings</a>.</p><p>If <5 or >9.|N||\n'
    "C0000001|A2|AT2||MSHSPA|Da vueltas.|N||\n"
    "C0000001|A0|AT3||MSH|Withdrawn.|Y||\n"
    "C0000002|A0|AT4||NCI|A drug.|N||\n",
    "MRSTY.RRF": "C0000001|T047|B2|Disease or Syndrome|AT5||\n"
    "C0000003|T116|A1|Amino Acid, Peptide, or Protein|AT6||\n",
}
EXPECTED = [
    Concept(
        "C0000001",
        ["Vertigo", '"Ménière'],
        '"Spins" & rings. If <5 or >9.',
        "T047",
        ["ICD9CM/386.0", "SNOMED/13445001"],
    ),
    Concept("C0000002", "aspirin", "A drug.", (), "RXNORM/1191"),
]


@pytest.fixture
def meta_directory(tmp_path):
    directory = tmp_path / "2026AA/META"
    directory.mkdir(parents=True)
    for name, text in FILES.items():
        (directory / name).write_text(text, "utf-8")
    return directory


def make_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_suppressed_and_other_language_rows_are_excluded(meta_directory):
    assert (
        list(load_glossary("umls", meta_directory))
        == list(load_glossary("umls", meta_directory.parent))
        == EXPECTED
    )


def test_utf8_is_read_under_the_c_locale(meta_directory):
    code = (
        "import gensim_clinical as g; "
        f"assert 'meniere' in g.load_glossary('umls', {str(meta_directory)!r})"
    )
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0


def test_release_zip_is_read(tmp_path):
    path = tmp_path / "umls.zip"
    path.write_bytes(make_zip({f"2026AA/META/{name}": text for name, text in FILES.items()}))
    assert list(load_glossary("umls", path)) == EXPECTED


def test_nested_archives_and_split_files_are_read(tmp_path):
    parts = {**FILES, "MRCONSO.RRF.ab": FILES["MRCONSO.RRF"][90:]}
    parts["MRCONSO.RRF.aa"] = parts.pop("MRCONSO.RRF")[:90]
    inner = make_zip({f"2026AA/META/{n}.gz": gzip.compress(t.encode()) for n, t in parts.items()})
    (tmp_path / "full.zip").write_bytes(make_zip({"2026AA-full/2026aa-1-meta.nlm": inner}))
    assert list(load_glossary("umls", tmp_path / "full.zip")) == EXPECTED


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"languages": "spa"}, ["Vértigo aural"]),
        ({"vocabularies": ["RXNORM", "ICD9CM"]}, ['"Ménière', "aspirin"]),
        ({"semantic_types": "T047"}, ["Vertigo", '"Ménière']),
        ({"semantic_types": ["T047"], "suppressed": True}, ["Vertigo", '"Ménière', "Old name"]),
        (
            {"semantic_types": "Amino Acid, Peptide, or Protein", "undefined": "keep"},
            ["Venous catheter"],
        ),
    ],
)
def test_filters(meta_directory, options, terms):
    glossary = load_glossary("umls", meta_directory, **options)
    assert [term for concept in glossary for term in concept.terms] == terms


def test_undefined_concept_can_be_defined_by_its_terms(meta_directory):
    glossary = load_glossary("umls", meta_directory, undefined="names")
    assert glossary.define("ICD9PROC/38.93") == "Venous catheter"
    assert glossary.define("RXNORM/1191") == "A drug."


@pytest.mark.parametrize("name", FILES)
def test_truncated_row_error_names_the_line(meta_directory, name):
    (meta_directory / name).write_text(FILES[name] + "C0000009|ENG|P", "utf-8")
    with pytest.raises(InputError, match=f"{name}, line {FILES[name].count(chr(10)) + 1}"):
        load_glossary("umls", meta_directory)


def test_missing_table_is_named(meta_directory):
    (meta_directory / "MRDEF.RRF").unlink()
    with pytest.raises(InputError, match="no MRDEF"):
        load_glossary("umls", meta_directory)


def test_memory_does_not_grow_with_skipped_rows(meta_directory):
    load_glossary("umls", meta_directory)
    with (meta_directory / "MRCONSO.RRF").open("a") as file:
        file.writelines(make_atom_row(number, "unused " * 40) for number in range(10, 100_000))
    tracemalloc.start()
    glossary = load_glossary("umls", meta_directory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(glossary) == 2
    assert peak < (meta_directory / "MRCONSO.RRF").stat().st_size / 4


@pytest.mark.parametrize(
    ("option", "values"), [("vocabularies", "ICD9CM,SNOMED"), ("semantic_types", "T047,T999")]
)
def test_unmatched_filter_value_warns(meta_directory, option, values):
    with pytest.warns(UserWarning, match=f"(?i){option}: no concept has {values.split(',')[1]}$"):
        load_glossary("umls", meta_directory, **{option: values})
