"""Checkpoint files, with a JSON file in place of a model."""

import json
from argparse import Namespace

import numpy as np
import pytest

from gensim_clinical import InputError
from gensim_clinical.cli.outputs import create_checkpoint
from gensim_clinical.persistence import checkpoints
from gensim_clinical.persistence.checkpoints import Checkpoint, compute_digest

RUN = {"notes": compute_digest(b"Jane"), "window": np.int64(5), "sizes": (1, 2)}


def start_run(checkpoint, **changes):
    """Start or resume a run, and return whether it was resumed."""
    saved = checkpoint.resume(RUN | changes, lambda path: json.loads(path.read_text()), dict)
    checkpoint.save(lambda path: path.write_text(json.dumps(checkpoint.run)))
    return saved is not None


def test_only_same_run_resumes(tmp_path):
    path = tmp_path / "run"
    assert [start_run(Checkpoint(path)), start_run(Checkpoint(path))] == [False, True]
    original_text = path.read_text()
    with pytest.raises(InputError, match=r"\(other notes; window was 5 and is now 6\)"):
        start_run(Checkpoint(path), window=6, notes=compute_digest(b"John"))
    assert path.read_text() == original_text


@pytest.mark.parametrize(("save_seconds", "interval"), [(0.1, 60), (10, 300)])
def test_interval_grows_with_save_duration(save_seconds, interval, tmp_path, monkeypatch):
    times = iter([0, save_seconds, save_seconds + interval - 1, save_seconds + interval])
    monkeypatch.setattr(checkpoints, "monotonic", times.__next__)
    checkpoint = Checkpoint(tmp_path / "run")
    checkpoint.save(lambda path: path.touch())
    assert [checkpoint.is_due(), checkpoint.is_due()] == [False, True]


def test_command_with_other_options_keeps_existing_checkpoint(tmp_path, capsys):
    args = Namespace(out=str(tmp_path / "m[1].model"), checkpoint=None)
    original, mistyped, repeated = (create_checkpoint(args) for _ in range(3))
    assert [start_run(original), start_run(mistyped, window=50)] == [False, False]
    mistyped.remove()
    assert f"Kept {original.path}" in capsys.readouterr().err
    assert start_run(repeated)
    assert f"Resuming from {original.path}" in capsys.readouterr().err
    repeated.remove()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("m.model", "must not be --out"), ("notes.txt", "is an input"), ("no/c", "does not exist")],
)
def test_command_validates_checkpoint_path_before_training(name, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=cause):
        create_checkpoint(Namespace(notes="notes.txt", out="./m.model", checkpoint=name))


def test_checkpoint_in_input_directory_is_accepted(tmp_path):
    (path := tmp_path / "run.keras").touch()
    args = Namespace(visits=str(tmp_path), out=str(tmp_path / "m.keras"), checkpoint=str(path))
    assert create_checkpoint(args, [".keras"]).path == path
