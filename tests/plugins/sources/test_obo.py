import gzip

import pytest

from gensim_clinical import Concept, InputError, load_glossary

OBO = r"""format-version: 1.2

[Term]
id: X:1 ! gout
name: Gout {source="a"}
def: "The \"rich\" disease!\nPainful." [url:http\://a, Not A Valid Reference]
synonym: "podagra " EXACT layperson []
synonym: "arthritis" BROAD []
xref: ICD9CM:274.9 "Gout"
xref: ICD9CM:274-274.99
xref: SNOMEDCT_US_2025_09_01:90560007

[Term]
id: X:2
name: old
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""


def test_obo_terms_are_parsed(tmp_path):
    (tmp_path / "x.obo").write_text(OBO, newline="\r\n")
    codes = ["ICD9CM/274.9", "SNOMED/90560007"]
    assert list(load_glossary("obo", tmp_path / "x.obo")) == [
        Concept("X:1", ["Gout", "podagra"], 'The "rich" disease! Painful.', codes=codes)
    ]
    assert "arthritis" in load_glossary("obo", tmp_path / "x.obo", synonyms="exact,broad")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.obo", OBO[: OBO.index("Painful")].encode(), "line 6"),
        ("x.obo.gz", gzip.compress(OBO.encode())[:-20], "cannot read"),
        ("x.obo", b"<rdf:RDF/>", "no concepts"),
    ],
)
def test_invalid_obo_file_is_rejected(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_glossary("obo", tmp_path / name)


@pytest.mark.parametrize("name", ["HumanDO_2015", "doid_2026_NCIthesaurus_subset"])
def test_real_obo_files(data_directory, name):
    path = data_directory / f"formats/obo/{name}.obo.gz"
    text = gzip.decompress(path.read_bytes())
    glossary = load_glossary("obo", path)
    assert len(glossary) == text.count(b"[Term]") - text.count(b"is_obsolete: true")
    assert "vascular" in glossary.define("hemangiosarcoma")


def test_hpo_is_bundled():
    assert "heart" in load_glossary("hpo").define("HP:0001649")


def test_parent_names_follow_the_definition(tmp_path):
    (tmp_path / "x.obo").write_text(
        '[Term]\nid: X:1\nname: gout\ndef: "Urate." []\nis_a: X:2 {source="a"} ! old label\n'
        "is_a: Y:9\n\n[Term]\nid: X:2\nname: arthritis\n"
    )
    assert load_glossary("obo", tmp_path / "x.obo").define("gout") == "Urate. arthritis."


@pytest.mark.parametrize(
    ("xref", "codes"),
    [
        ('SCTID:90560007 {source="MONDO:equivalentTo"}', ["SNOMED/90560007"]),
        ("ICD9:274.9", ["ICD9CM/274.9"]),
        ("ICD-9:274.9", ["ICD9CM/274.9"]),
        ("ICD-10:M10.9", ["ICD10/M10.9"]),
        ("ICD10WHO:M10.9", ["ICD10/M10.9"]),
        ("ICD10CM:M10.9", ["ICD10CM/M10.9"]),
        ("MeSH:D006073", ["MESH/D006073"]),
        ("ICD10:M05-M14", []),
        ("Wikipedia:Gout", []),
    ],
)
def test_xref_prefix_selects_the_code_system(tmp_path, xref, codes):
    (tmp_path / "x.obo").write_text(f"[Term]\nid: X:1\nname: gout\nxref: {xref}\n")
    assert list(load_glossary("obo", tmp_path / "x.obo")) == [Concept("X:1", "gout", codes=codes)]
