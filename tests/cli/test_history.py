"""The commands on a History2Vec file."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import FrozenHistory2Vec, load_vectors, read_visits
from gensim_clinical.cli import main
from gensim_clinical.datasets import simulate_visits

READER_FLAGS = "--patient patient --time time --codes dx --system ICD9CM"
VISIT_FLAGS = f"--visits claims.csv {READER_FLAGS}"
MODEL_FLAGS = "--code-size 8 --vector-size 6 --epochs 1 --validation 0.5"
TRAIN_COMMAND = f"train-history claims.csv {READER_FLAGS} --observation-end observation_end"
PREDICT_COMMAND = f"predict h.keras claims.csv {READER_FLAGS} --risk-codes 585 428.0 --days 90"


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory, visits = tmp_path_factory.mktemp("history"), simulate_visits(120)
    claims = visits.ids.assign(dx=list(visits)).explode("dx")
    claims.assign(dx=claims["dx"].str[7:]).to_csv(directory / "claims.csv", index=False)
    labels = visits.ids.sample(150, random_state=0).reset_index(drop=True)
    labels = labels.set_axis(["subject_id", "prediction_time", "note"], axis=1)
    labels = labels.astype({"subject_id": int}).assign(note="=1+1", died=labels.index % 2 == 0)
    labels.to_csv(directory / "labels.csv", index=False)
    labels.to_parquet(directory / "labels.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert main(f"{TRAIN_COMMAND} {MODEL_FLAGS} --out h.keras".split()) == 0
    return directory


@pytest.fixture(autouse=True)
def working_directory(trained_directory, tmp_path, monkeypatch):
    shutil.copytree(trained_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def visits(working_directory):
    return read_visits("claims.csv", patient="patient", time="time", codes="dx", system="ICD9CM")


def test_predict_appends_the_risk_to_each_label_row(run_command, visits):
    labels = pd.read_parquet("labels.parquet")
    model = FrozenHistory2Vec.load("h.keras")
    labels["risk"] = model.predict_risk(visits, ["585", "428.0"], days=90, at=labels)
    assert run_command(f"{PREDICT_COMMAND} --at labels.parquet --out r.parquet")["rows"] == 150
    pd.testing.assert_frame_equal(pd.read_parquet("r.parquet"), labels)
    for name in "labels.csv", "labels.parquet":
        run_command(f"{PREDICT_COMMAND} --at {name} --out r.csv")
        rows = pd.read_csv("r.csv", parse_dates=["prediction_time"])
        pd.testing.assert_frame_equal(rows, labels.assign(note="'=1+1"), check_dtype=False)


def test_encode_writes_a_row_per_label_or_per_patient(run_command, visits):
    model, encode = FrozenHistory2Vec.load("h.keras"), f"encode h.keras claims.csv {READER_FLAGS}"
    assert run_command(f"{encode} --at labels.csv --out v.parquet")["size"] == 6
    frame = pd.read_parquet("v.parquet")
    assert frame["subject_id"].astype(int).equals(pd.read_csv("labels.csv")["subject_id"])
    assert np.allclose(np.stack(frame["vector"]), model.encode_patients(visits, at="labels.csv"))
    run_command(f"{encode} --out p.npy")
    assert np.allclose(np.load("p.npy"), model.encode_patients(visits))


NO_KERAS_SCRIPT = """
import sys
from gensim_clinical.cli import main

for command_line in sys.argv[1:]:
    assert main(command_line.split()) == 0, command_line
assert not {"keras", "tensorflow"} & set(sys.modules)
"""


def test_only_training_imports_keras():
    options = f"h.keras {VISIT_FLAGS} --held-out 0.5 --resamples 10"
    outcome_flags = "--at labels.csv --outcome died --risk-codes 585 --days 90"
    commands = [
        f"{PREDICT_COMMAND} --at labels.csv --out r.csv",
        f"encode h.keras claims.csv {READER_FLAGS} --at labels.csv --out v.npy",
        "similar h.keras 4280",
        "export h.keras --out v.txt",
        f"evaluate outcome {options} {outcome_flags} --label-counts 4 --draws 1 --out o.json",
        f"evaluate next-visit {options} --history --out n.json",
        "report h.keras --results o.json n.json --out h.html",
    ]
    subprocess.run([sys.executable, "-c", NO_KERAS_SCRIPT, *commands], check=True)
    exported = load_vectors("v.txt")
    assert np.array_equal(exported.vectors, load_vectors("h.keras")[exported.index_to_key])
    outcome, next_visit = (json.loads(Path(name).read_text()) for name in ("o.json", "n.json"))
    assert all(result["details"]["held_out"].startswith("yes") for result in (outcome, next_visit))
    assert list(outcome["metrics"]) == ["auc", "auc@4", "coverage"]
    assert "predict_risk, no labels" in outcome["baselines"]
    page = Path("h.html").read_text("utf-8")
    assert all(text in page for text in ('"modelType":"History2Vec"', '"val_loss":[', '"observed"'))


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{TRAIN_COMMAND} --out n.keras --window 2", "unknown arguments: --window"),
        (f"{TRAIN_COMMAND} --out n.keras --set vectr_size=2", "did you mean 'vector_size'"),
        (f"{PREDICT_COMMAND} --at labels.csv --out labels.csv", "which is an input"),
        (f"{PREDICT_COMMAND} --at claims.csv --out r.csv", "no column 'subject_id'"),
        (f"{PREDICT_COMMAND} --at labels.csv --out r.csv --days 9000", "days must be"),
        (f"encode h.keras claims.csv {READER_FLAGS} --per visit --out v.npy", "per must be"),
        ("encode h.keras claims.csv --at labels.csv --per patient --out v.npy", "not allowed with"),
        (
            f"evaluate next-visit h.keras {VISIT_FLAGS} --held-out 0.5",
            "pass --history",
        ),
        (
            f"evaluate outcome h.keras {VISIT_FLAGS} --at labels.csv --held-out 0.8",
            "trained on held-out patients",
        ),
    ],
)
def test_invalid_input_prints_one_line_and_modifies_no_file(get_error, command_line, message):
    original_files = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in get_error(command_line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_files
