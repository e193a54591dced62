"""The visit evaluators from the command line."""

import json

import pandas as pd
import pytest

from gensim_clinical import evaluate
from gensim_clinical.cli import main
from gensim_clinical.evaluation.baselines.visits import train_svd

READER_FLAGS = "--visits v.csv --patient patient --time day --codes codes --demographics age"


@pytest.fixture
def run_command(records, visits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    records.to_csv("v.csv", index=False)
    train_svd(visits.split(0.2, seed=0)[0], size=20).save("codes.kv")

    def run_command(line):
        status = main(["evaluate", *line.split(), "--json"])
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return run_command


def test_next_visit_with_baselines(run_command, visits):
    output = run_command(
        f"next-visit codes.kv {READER_FLAGS} --k 2 4 --grouper none --against one-hot"
    )
    assert output["details"]["held_out"].startswith("yes")
    assert list(output["baselines"]) == ["most-frequent", "repeat", "transitions", "one-hot"]
    expected = evaluate("next-visit", "one-hot", visits=visits, k=[2, 4]).metrics
    assert output["baselines"]["one-hot"]["metrics"] == expected


def test_outcome_detects_a_leaked_split(run_command):
    line = f"outcome codes.kv {READER_FLAGS} --outcome severe"
    assert run_command(line)["metrics"]["auc"] > 0.8
    assert "--allow-seen scores it anyway" in run_command(f"{line} --seed 1")
    assert run_command(f"{line} --seed 1 --allow-seen")["details"]["held_out"].startswith("NO")


def test_relatedness_sheet_round_trip(run_command):
    run_command("relatedness codes.kv --codes 10 --out sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    is_related = sheet["code"].str[:-2] == sheet["neighbour"].str[:-2]
    sheet.assign(rating=is_related.map({True: "related", False: "unrelated"})).to_csv("rated.csv")
    metrics = run_command("relatedness codes.kv --codes 10 --ratings rated.csv")["metrics"]
    assert metrics["mean"] == pytest.approx(2 * 3 / 5)  # 3 of 5 neighbours have the same disease
