import csv
from pathlib import Path

import pytest

from gensim_clinical import Concept, Definition2Vec, Glossary, evaluate

GLOSSARY = Glossary(
    [
        Concept("C1", ["heart attack", "myocardial infarction"], "Death of heart muscle."),
        Concept("C2", "gout", "Urate in a joint."),
        Concept("C3", "cough", "A sudden breath out."),
    ]
)


@pytest.fixture(scope="module")
def model():
    notes = [f"Heart attack, gout and a cough on day {day}." for day in range(10)]
    return Definition2Vec.from_texts(notes, GLOSSARY, vector_size=32, epochs=1, seed=0)


@pytest.fixture(autouse=True)
def working_directory(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.model")
    Path("in.csv").write_text("id,said\n7,Gout\n8,\n9,=heart atack\n10,Gout\n")


def read_rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_arguments_are_linked_in_order(run_command):
    rows = run_command("link m.model 'myocardial infarction' gout --topn 1")
    assert [(row["row"], row["rank"], row["concept"], row["term"]) for row in rows] == [
        (0, 1, "C1", "heart attack"),
        (1, 1, "C2", "gout"),
    ]


def test_every_table_row_gets_its_own_group_of_safe_csv_rows(run_command):
    result = run_command("link m.model --input in.csv --column said --keep id --topn 2 --out o.csv")
    assert (result["rows"], result["unlinked_rows"]) == (4, 1)
    rows = read_rows("o.csv")
    assert [row["row"] for row in rows] == sorted(row["row"] for row in rows)
    assert [tuple(row.values())[:5] for row in rows if row["rank"] != "2"] == [
        ("0", "7", "Gout", "1", "C2"),
        ("1", "8", "", "", ""),
        ("2", "9", "'=heart atack", "1", "C1"),
        ("3", "10", "Gout", "1", "C2"),
    ]


def test_row_is_the_index_that_pandas_gives(run_command):
    Path("in.csv").write_text("id,said\n7,gout\n\n,\n9,cough\n")
    rows = run_command("link m.model --input in.csv --column said --topn 1")
    assert [(row["row"], row["concept"]) for row in rows] == [(0, "C2"), (1, None), (2, "C3")]


def test_text_file_has_a_query_per_line(run_command):
    Path("list.txt").write_text('gout\n\nattack, "heart"\ncough\n')
    rows = run_command("link m.model --input list.txt --topn 1")
    assert [(row["row"], row["concept"]) for row in rows] == [
        (0, "C2"),
        (1, None),
        (2, "C1"),
        (3, "C3"),
    ]


def test_delimited_text_file_is_a_table(get_error):
    Path("list.txt").write_text("mrn\tsaid\n7\tgout\n")
    assert "--column" in get_error("link m.model --input list.txt")


def test_text_without_a_link_has_an_empty_row(run_command):
    run_command("link m.model ?! --out o.csv")
    assert [tuple(row.values()) for row in read_rows("o.csv")] == [("0", "?!", "", "", "", "")]


def test_text_is_linked_to_another_glossary(run_command):
    Path("codes.csv").write_text("code,term,definition\n274.9,Gout NOS,\n786.2,Cough,\n")
    rows = run_command("link m.model gout --topn 1 --glossary codes.csv system=ICD9CM")
    assert rows[0]["concept"] == "ICD9CM/274.9"


def test_linking_evaluator_scores_the_links_of_the_model(model):
    result = evaluate("linking", model, pairs=[("heart atack", "C1"), ("GOUT", "C3")])
    assert result.items["linked_concept"] == ["C1", "C2"]
    assert result.metrics["accuracy@1"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("m.model", "either the text"),
        ("m.model gout --input in.csv", "either the text"),
        ("m.model gout --column said", "need a table"),
        ("m.model --input in.csv", "--column"),
        ("m.model --input in.csv --column sad", "no column 'sad'"),
        ("m.model --input in.csv --column said --keep rank", "output column 'rank'"),
        ("m.model --input in.csv --column said --out in.csv", "which is an input"),
        ("m.keras gout", "needs a Definition2Vec"),
    ],
)
def test_invalid_arguments_are_rejected(get_error, arguments, cause):
    assert cause in get_error(f"link {arguments}")
