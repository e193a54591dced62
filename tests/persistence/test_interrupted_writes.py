"""Atomicity and durability of saves."""

import os
import subprocess
import sys

import gensim
import numpy as np
import pytest

from gensim_clinical import Word2Vec, read_notes
from gensim_clinical.persistence.atomic import write_atomically

# Saves a model of ones over one of zeros repeatedly, killed one system call later each time.
KILL_SCRIPT = """
import itertools, os, signal, sys
from gensim_clinical import Word2Vec

model = Word2Vec(min_count=1, vector_size=4)
model.build_vocab([["a", "b"]])
for step in itertools.count():
    os.mkdir(str(step))
    model.wv.vectors[:] = model.syn1neg[:] = model.comment = 0
    model.save(f"{step}/m", sep_limit=8)
    model.wv.vectors[:] = model.syn1neg[:] = model.comment = 1
    if not os.fork():
        call_counter = itertools.count()
        events = ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
        def kill_at_step(event, _):
            if event in events and next(call_counter) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill_at_step)
        model.save(f"{step}/m", sep_limit=8)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def test_killed_save_leaves_old_or_new_model_and_next_save_cleans_up(tmp_path):
    subprocess.run([sys.executable, "-c", KILL_SCRIPT], cwd=tmp_path, check=True)
    versions, interrupted_count, leftover_count = [], 0, 0
    for step, directory in enumerate(sorted(tmp_path.iterdir(), key=lambda path: int(path.name))):
        interrupted_count += any(directory.glob(".*/*.npy")) and not any(directory.glob(".*/m"))
        model = (gensim.models.Word2Vec if step % 2 else Word2Vec).load(str(directory / "m"))
        assert {*np.ravel([model.wv.vectors, model.syn1neg])} == {model.comment}
        versions.append(model.comment)
        leftover_count += any(directory.glob(".*"))
        Word2Vec().save(directory / "m")
        assert not list(directory.glob(".*"))
    assert versions == sorted(versions)
    assert {*versions} == {0, 1}
    assert interrupted_count >= 2  # killed after the commit, with sidecars still to move
    assert leftover_count >= 2


def test_staged_file_is_neither_deleted_nor_read_as_input(tmp_path):
    (tmp_path / "note.txt").write_text("a cough")
    with write_atomically(tmp_path / "slow.txt") as outer_path:
        outer_path.write_text("partial")
        with write_atomically(tmp_path / ".quick") as inner_path:
            inner_path.touch()
        assert list(read_notes(tmp_path)) == ["a cough"]
    assert (tmp_path / "slow.txt").read_text() == "partial"


@pytest.mark.skipif(sys.platform != "linux", reason="finds a descriptor's file through /proc")
def test_file_is_synced_before_rename_and_directory_after(tmp_path, monkeypatch):
    synced_paths, target = [], tmp_path / "file"

    def record_fsync(descriptor):
        synced_paths.append((os.path.realpath(f"/proc/self/fd/{descriptor}"), target.exists()))

    monkeypatch.setattr(os, "fsync", record_fsync)
    with write_atomically(target) as staging_path:
        staging_path.write_text("new")
    assert synced_paths == [(str(staging_path), False), (str(tmp_path.resolve()), True)]
