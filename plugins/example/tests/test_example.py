"""Checks the plugin, then uses it from the command line. Install it first."""

import json
import subprocess
from pathlib import Path

import pytest

import gensim_clinical_example
from gensim_clinical import Vectors
from gensim_clinical.testing import check_evaluator, check_grouper, check_plugin, check_source


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ward.txt").write_text("SOB: shortness of breath\nDOE: short of breath on exertion\n")
    Path("notes.txt").write_text("".join(f"SOB on day {day}.\n" for day in range(20)))
    rows = (f"{i},{day},E11.9 I10 E10.65\n" for i in range(20) for day in (1, 2))
    Path("claims.csv").write_text("id,visit,dx\n" + "".join(rows))


def run_command(command_line):
    command = ["gensim-clinical", *command_line.split(), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_plugin_passes_conformance_checks():
    wv = Vectors(2)
    wv.add_vectors(["a"], [[0, 1]])
    check_plugin(gensim_clinical_example)
    check_grouper("diabetes", codes=["ICD9CM/250.01", "ICD10CM/E11.9"])
    check_source("shorthand", "ward.txt", separator=":")
    check_evaluator("sparsity", wv)


def test_source_and_evaluator_run_from_the_command_line():
    run_command(
        "train-terms notes.txt --definitions shorthand ward.txt separator=: --out terms.model"
    )
    assert "SOB" in [row["key"] for row in run_command("similar terms.model DOE")["DOE"]]
    assert run_command("evaluate sparsity terms.model --below 1000")["metrics"] == {"sparsity": 1}


def test_grouper_runs_from_the_command_line():
    columns = "--patient id --visit visit --codes dx --system ICD10CM"
    result = run_command(
        f"train-visits claims.csv {columns} --grouper diabetes --epochs 1 --out v.keras"
    )
    assert (result["groups"]["groups"], result["groups"]["ungrouped"]) == (2, 1)
