"""Med2Vec under `tf.distribute`, against one process that has all the visits."""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Med2Vec
from gensim_clinical.ehr.training.cluster import Cluster

PROGRAM = Path(__file__).with_name("worker_job.py")
JOB = SimpleNamespace(**runpy.run_path(str(PROGRAM)))
requires_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="tf.distribute needs the TensorFlow backend"
)


def format_tf_config(addresses, index, **other_jobs):
    task = {"type": "worker", "index": index}
    return json.dumps({"cluster": {"worker": addresses, **other_jobs}, "task": task})


def run_cluster(directory, *commands):
    """Run Python once for each command, as the workers of a cluster; return statuses and logs."""
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in commands]
        addresses = [f"127.0.0.1:{port.getsockname()[1]}" for port in ports]
    logs = [directory / f"{index}.log" for index in range(len(commands))]
    with ExitStack() as stack:
        workers = []
        for index, (command, log) in enumerate(zip(commands, logs, strict=True)):
            options = {"stdout": stack.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
            env = os.environ | {"TF_CONFIG": format_tf_config(addresses, index)}
            workers.append(
                subprocess.Popen([sys.executable, *command], cwd=directory, env=env, **options)
            )
            stack.callback(workers[-1].kill)
        statuses = [worker.wait(300) for worker in workers]
    return statuses, [log.read_text() for log in logs]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Two shards of 171 and 9 visits, with different codes and ages, and one file with both."""
    directory, random = tmp_path_factory.mktemp("workers"), np.random.default_rng(0)
    rows = [
        (f"p{person:02}", day, f"c{code + 8 * (person > 56)}", 20 + person)
        for person in range(60)
        for day in range(3)
        for code in random.choice(12, random.integers(1, 5), replace=False)
    ]
    frame = pd.DataFrame(rows, columns=["person", "day", "dx", "age"])
    for name, part in {"all": frame, 0: frame[frame.age < 77], 1: frame[frame.age >= 77]}.items():
        part.to_csv(directory / f"{name}.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def single_process(directory):
    """The results of one process that has all the visits."""
    visits = JOB.read_shard(directory / "all.csv")
    model, options = Med2Vec.from_visits(visits, **JOB.SIZES), {"batch_size": 180, "verbose": 0}
    results = {"vocabulary": json.loads(model.vocabulary.to_json())}
    results["evaluated"] = model.evaluate(visits, return_dict=True, **options)
    results["history"] = model.fit(visits, epochs=3, **options).history
    return results | {"weights": JOB.get_weights(model)}


@pytest.fixture(scope="module")
def workers(directory):
    statuses, logs = run_cluster(directory, [PROGRAM, "0"], [PROGRAM, "1"])
    assert statuses[1] == -signal.SIGKILL, logs[1]
    assert (directory / "0.json").exists(), logs[0]
    return [json.loads((directory / f"{index}.json").read_text()) for index in range(2)]


@requires_tensorflow
def test_replicas_on_one_host_take_the_steps_of_one_device(directory, single_process):
    statuses, logs = run_cluster(directory, [PROGRAM, "mirrored"])
    assert statuses == [0], logs[0]
    results = json.loads((directory / "mirrored.json").read_text())
    assert results["copies"] == [results["weights"][0]] * 3
    for name, losses in single_process["history"].items():
        assert results["history"][name] == pytest.approx(losses, rel=1e-5)
    for actual, expected in zip(results["weights"], single_process["weights"], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert "within the strategy's scope" in results["unscoped_model"]
    assert "takes a Visits" in results["batches"]


@requires_tensorflow
def test_workers_see_unequal_shards_as_one_set_and_divide_equal_ones(workers, single_process):
    for results in workers:
        for name in "vocabulary", "replicated_vocabulary":
            vocabulary, expected = json.loads(results[name]), single_process["vocabulary"]
            assert vocabulary | {"demographics": 0} == expected | {"demographics": 0}
            assert vocabulary["demographics"] == [pytest.approx(expected["demographics"][0])]
        assert results["evaluated"] == pytest.approx(single_process["evaluated"], rel=1e-5)
        assert results["fitted"] == single_process["vocabulary"]["counts"]


@requires_tensorflow
def test_workers_end_with_identical_weights(workers):
    chief, other = workers
    assert (chief["is_chief"], other["is_chief"]) == (True, False)
    assert (chief["weights"], chief["history"]) == (other["weights"], other["history"])
    # An epoch's training loss also depends on its batches, whereas `evaluate` is exact.
    for name in "loss", "code_loss", "visit_loss":
        assert chief["trained"][name] < chief["evaluated"][name]


@requires_tensorflow
def test_workers_train_one_history_model(workers):
    chief, other = (results["history_model"] for results in workers)
    assert chief == other
    assert chief["patient_count"] == 60
    assert chief["losses"][-1] < chief["losses"][0]


@requires_tensorflow
def test_every_worker_reports_a_setting_that_differs(workers):
    for results in workers:
        assert results["settings"].endswith("in its settings: it has window 2, not 1")
        assert results["epochs"].endswith("in fit: it has epochs 2, not 1")


@requires_tensorflow
def test_a_callback_that_stops_one_worker_stops_both(workers):
    assert 15 < workers[0]["stopped"] == workers[1]["stopped"] <= 20  # within the next epoch


@requires_tensorflow
def test_the_command_resumes_a_job_that_lost_a_worker(workers, directory):
    assert "start all workers again" in workers[0]["lost"]
    assert not (directory / "run1.keras").exists()
    assert Med2Vec.load(directory / "run0.keras").optimizer.iterations.numpy() == 6

    command_line = (
        "-m gensim_clinical train-visits {0}.csv --patient person --time day --codes dx "
        "--demographics age --code-size 8 --visit-size 6 --batch-size 40 --epochs 3 "
        "--checkpoint run{0}.keras --out out{0}.keras"
    )
    statuses, logs = run_cluster(
        directory, command_line.format(0).split(), command_line.format(1).split()
    )
    assert statuses == [0, 0], logs
    assert "Resuming from" in logs[0]
    assert all("Epoch 2 of 3" in log and "Epoch 1 of 3" not in log for log in logs)
    assert [path.name for path in directory.glob("*[01].keras")] == ["out0.keras"]
    assert JOB.get_weights(Med2Vec.load(directory / "out0.keras")) == workers[0]["weights"]


ADDRESSES = ["127.0.0.1:1", "127.0.0.1:2"]  # only parsed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{cluster", "must be JSON"),
        (format_tf_config(ADDRESSES, 2), "one of its cluster's 2"),
        (format_tf_config(ADDRESSES[:1] * 2, 0), "distinct"),
        (format_tf_config(["127.0.0.1", ADDRESSES[1]], 0), "HOST:PORT"),
        (format_tf_config(ADDRESSES, 0, ps=["127.0.0.1:3"]), "at most one chief"),
    ],
)
def test_an_invalid_tf_config_is_rejected(text, message, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match=message):
        Cluster.from_environment()


def test_a_named_chief_comes_first(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", format_tf_config(ADDRESSES[1:], 0, chief=ADDRESSES[:1]))
    assert Cluster.from_environment() == Cluster(ADDRESSES, 1)
