import pandas as pd
import pytest

from gensim_clinical import Concept, InputError, load_glossary

CSV_TEXT = "term,definition\nMénière's,Vertigo\nNA,Sodium\n"


@pytest.mark.parametrize(
    "content",
    [
        CSV_TEXT.encode(),
        CSV_TEXT.encode("utf-8-sig"),
        CSV_TEXT.replace(",", ";").encode("cp1252"),
        CSV_TEXT.replace(",", "\t").encode("utf-16"),
        f"Ward glossary,\n,\n{CSV_TEXT},\n\n".encode(),
        CSV_TEXT.replace("term,definition", "NAME,Description ").encode(),
    ],
)
def test_common_encodings_and_layouts_are_read(tmp_path, content):
    (tmp_path / "g.csv").write_bytes(content)
    assert list(load_glossary("table", tmp_path / "g.csv")) == [
        Concept("Ménière's", "Ménière's", "Vertigo"),
        Concept("NA", "NA", "Sodium"),
    ]


def test_rows_of_one_concept_are_merged():
    frame = pd.DataFrame(
        [["C1", "MI", "Infarct.", "AMI; STEMI", "T047"], ["C1", "heart attack", None, None, None]],
        columns=["cui", "word", "gloss", "synonyms", "tui"],
    )
    assert list(load_glossary("table", frame, definition="gloss")) == [
        Concept("C1", ["MI", "heart attack", "AMI", "STEMI"], "Infarct.", "T047")
    ]


def test_codes_are_converted_to_keys():
    frame = pd.DataFrame({"icd9_code": ["0420", "4280"], "long_title": ["HIV", "Heart failure"]})
    assert load_glossary("table", frame, system="icd9").define("ICD9CM/042.0") == "HIV"


@pytest.mark.parametrize("cell_type", [int, str])
def test_leading_zeros_are_restored_or_rejected(cell_type):
    def load_ids(*numbers):
        frame = pd.DataFrame({"code": list(map(cell_type, numbers)), "definition": "a"})
        return [concept.id for concept in load_glossary("table", frame, system="CPT")]

    assert load_ids(100, 99213) == ["CPT/00100", "CPT/99213"]
    frame = pd.DataFrame({"code": list(map(cell_type, [389, 42, 4280])), "definition": "a"})
    with pytest.raises(InputError, match="row 1, column 'code': these codes were converted"):
        load_glossary("table", frame, system="icd9")


def test_missing_value_markers_do_not_merge_concepts(tmp_path):
    text = "term,concept,definition,synonyms\ngout,NA,Urate,NA\nsodium,NA,NULL,Na\n"
    (tmp_path / "g.csv").write_text(text)
    assert list(load_glossary("table", tmp_path / "g.csv")) == [
        Concept("gout", "gout", "Urate"),
        Concept("sodium", ["sodium", "Na"]),
    ]


def test_rows_without_a_term_are_counted():
    frame = pd.DataFrame({"term": ["gout", None], "definition": ["Urate.", "Lost."]})
    with pytest.warns(UserWarning, match="left out 1 rows"):
        assert len(load_glossary("table", frame)) == 1


def test_missing_column_error_names_the_option():
    with pytest.raises(InputError, match=r"definition=.*term, gloss"):
        load_glossary("table", pd.DataFrame({"term": ["gout"], "gloss": ["Urate."]}))


def test_real_glossary(data_directory):
    assert len(load_glossary("table", data_directory / "text/glossary/glossary.csv.gz")) == 58_225


def test_each_row_uses_its_icd_version():
    frame = pd.DataFrame(
        {"icd_code": "E8889", "icd_version": [9, 10], "long_title": ["Fall", "Other"]}
    )
    glossary = load_glossary("table", frame, system="ICD10CM")
    assert [concept.id for concept in glossary] == ["ICD9CM/E888.9", "ICD10CM/E88.89"]


def test_encoding_delimiter_and_quote_override_detection(tmp_path):
    (path := tmp_path / "g.csv").write_text('term^definition\nЩит^"Shield" gland\n', "cp1251")
    glossary = load_glossary("table", path, encoding="cp1251", delimiter="^", quote="")
    assert list(glossary) == [Concept("Щит", "Щит", '"Shield" gland')]
