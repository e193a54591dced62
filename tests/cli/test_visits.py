import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import CodeVectors, Med2Vec, Visits, read_visits
from gensim_clinical.cli import main
from gensim_clinical.cli import visits as visits_module

CODES = ["4280 4019", "25000 4019", "4280 42731", "49390"]
READER_FLAGS = (
    "--patient person --time day --codes dx --system ICD9CM --demographics age --day-first"
)
MODEL_FLAGS = "--grouper ccs --code-size 8 --visit-size 6 --epochs 2 --validation 0.2"
PATIENT_IDS = ["=cmd()", "007", *map(str, range(10, 28))]


def run_process(command_line, directory, *flags):
    arguments = [sys.executable, *flags, "-m", "gensim_clinical", *command_line.split()]
    return subprocess.run(arguments, cwd=directory, capture_output=True, text=True, check=True)


@pytest.fixture(scope="module")
def training_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("visits")
    rows = [
        f"{person},0{day}/02/2020,{CODES[(i + day) % 4]},{40 + i}"
        for i, person in enumerate(PATIENT_IDS)
        for day in (1, 2, 3)
    ]
    (directory / "claims.csv").write_text("\n".join(["person,day,dx,age", *rows]))
    return directory, run_process(
        f"train-visits claims.csv {READER_FLAGS} {MODEL_FLAGS} --out m.keras", directory
    )


@pytest.fixture(autouse=True)
def working_directory(training_run, tmp_path, monkeypatch):
    shutil.copytree(training_run[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_training_prints_a_summary_and_no_tensorflow_logs(training_run):
    output = training_run[1]
    assert "val_loss" in output.stdout
    assert "cover 100.0% of codes" in output.stderr
    assert output.stderr.splitlines()[-4:] == [
        "Starting Keras",
        "Compiling",
        "Epoch 1 of 2",
        "Epoch 2 of 2",
    ]


def test_similar_accepts_codes_without_a_system_and_imports_no_keras(tmp_path):
    output = run_process("similar m.keras 4280", tmp_path, "-X", "importtime")
    assert "Congestive heart failure" in output.stdout
    assert "ICD9CM/401.9" in output.stdout
    imported = {line.rpartition("|")[2].strip() for line in output.stderr.splitlines()}
    assert "gensim" in imported
    assert not imported & {"keras", "tensorflow"}


def test_gensim_loads_the_export(run_command):
    run_command("export m.keras --out v.txt")
    gensim_vectors, wv = KeyedVectors.load_word2vec_format("v.txt"), Med2Vec.load("m.keras").wv
    assert np.array_equal(gensim_vectors[wv.index_to_key], wv.vectors)


def test_encode_writes_the_model_vectors_with_ids(run_command):
    model = Med2Vec.load("m.keras")
    columns = {"patient": "person", "time": "day", "codes": "dx", "demographics": "age"}
    visits = read_visits("claims.csv", **columns, system="ICD9CM", day_first=True)
    encode = f"encode m.keras claims.csv {READER_FLAGS}"

    assert run_command(f"{encode} --out v.parquet")["rows"] == 60
    frame = pd.read_parquet("v.parquet")
    assert frame["patient"].tolist() == visits.ids["patient"].tolist()
    assert np.allclose(np.stack(frame["vector"]), model.encode(visits))

    run_command(f"{encode} --out p.csv --per patient")
    frame = pd.read_csv("p.csv", dtype={"patient": str}, index_col="patient")
    assert sorted(frame.index) == sorted(["'=cmd()", *PATIENT_IDS[1:]])
    assert np.allclose(frame, model.encode_patients(visits))

    run_command(f"{encode} --out h.npy --per history")
    assert np.allclose(np.load("h.npy")[2::3], frame, atol=1e-5)


TRAIN_COMMAND = f"train-visits claims.csv {READER_FLAGS}"


def test_an_interrupted_command_resumes_and_removes_its_checkpoint(monkeypatch, capsys):
    def interrupt(description, *_):
        if description == "Epoch 2 of 2":
            raise KeyboardInterrupt

    command_line = f"{TRAIN_COMMAND} {MODEL_FLAGS} --out n.keras".split()
    with monkeypatch.context() as patch:
        patch.setattr(visits_module, "show_progress", lambda _: nullcontext(interrupt))
        assert main(command_line) == 130
    (checkpoint,) = Path().glob("n.*")
    assert main(command_line) == 0
    assert f"Resuming from {checkpoint}" in capsys.readouterr().err
    assert list(Path().glob("n.*")) == [Path("n.keras")]
    np.testing.assert_array_equal(*(CodeVectors.load(f"{name}.keras").vectors for name in "mn"))


def test_progress_ends_at_its_total_with_several_steps_per_execution(monkeypatch):
    visits, updates = Visits.from_sequences([[["a", "b"]] * 5]), []
    model = Med2Vec.from_visits(visits, code_size=2, visit_size=2)
    model.compile(steps_per_execution=3, run_eagerly=True)
    bar = nullcontext(lambda _, completed, total: updates.append((completed, total)))
    monkeypatch.setattr(visits_module, "show_progress", lambda _: bar)
    visits_module.fit_visit_model(model, visits, batch_size=1, epochs=1)
    assert sorted(updates) == [(3, 5), (5, 5)]


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{TRAIN_COMMAND} --out m.h5", "must end in .keras"),
        (f"{TRAIN_COMMAND} --out n.keras --checkpoint c.h5", "--checkpoint must end in .keras"),
        (f"{TRAIN_COMMAND} --out n.keras --checkpoint m.keras", "the checkpoint of no run"),
        (f"{TRAIN_COMMAND} --out n.keras --code-size 1000000", "the limit is 100,000"),
        (f"{TRAIN_COMMAND} --out n.keras --grouper css", "did you mean 'ccs'"),
        (f"{TRAIN_COMMAND} --out n.keras --grouper atc levl=2", "its options are: level"),
        (f"{TRAIN_COMMAND} --out n.keras --validation 20", "between 0 and 1"),
        (f"{TRAIN_COMMAND} --out n.keras --codes icd", "no column 'icd'"),
        (f"{TRAIN_COMMAND.removesuffix('--day-first')} --out n.keras", "--day-first"),
        ("train-visits claims.csv --format mimc --out n.keras", "did you mean 'mimic'"),
        (f"encode m.keras claims.csv {READER_FLAGS} --out claims.csv", "which is an input"),
        (f"encode missing.keras claims.csv {READER_FLAGS} --out v.csv", "missing.keras"),
        ("similar m.keras 999.99x", "999.99x"),
        ("similar m.keras 4280 --unseen", "needs a Definition2Vec"),
    ],
)
def test_invalid_input_prints_one_line_and_modifies_no_file(get_error, command_line, message):
    original_files = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in get_error(command_line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_files
