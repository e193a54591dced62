"""Kill each trainer at random times, and check that its checkpoint loads and resumes.

Usage: python benchmarks/kill_recovery.py [--kills 20] [MODEL ...]

Each run is forked from this process, which imports the libraries once and does not train.
"""

import argparse
import math
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from harness import print_table

import gensim_clinical as gc
from gensim_clinical.datasets import simulate_notes, simulate_visits
from gensim_clinical.datasets.conditions import CONDITIONS
from gensim_clinical.persistence.checkpoints import Checkpoint, compute_digest

# Cycled per kill: "any" is during training, "save" during a save, "start" during start-up.
KILL_PHASES = ("any", "save", "any", "start", "any")
FORK = get_context("fork")


class Word2VecTrainer:
    file_name, save_interval_seconds = "run.model", 0.02

    def __init__(self) -> None:
        self.model_class = getattr(gc, type(self).__name__.removesuffix("Trainer"))
        self.notes = simulate_notes(6000)
        self.options = {"workers": 1, "epochs": 20, "compute_loss": True}

    def train(self, checkpoint: Checkpoint | None) -> Any:
        sentences = map(str.split, self.notes)
        return self.model_class(sentences, sg=1, checkpoint=checkpoint, **self.options)

    def get_weights(self, model: Any) -> list[Any]:
        return [model.wv.vectors, model.syn1neg, np.array(model.epoch_losses)]

    def get_position(self, model: Any) -> tuple[int, ...]:
        return model._training_state["epoch"], model._training_state["step"]


class Definition2VecTrainer(Word2VecTrainer):
    def train(self, checkpoint: Checkpoint | None) -> Any:
        glossary = {
            term: " ".join(condition.findings)
            for condition in CONDITIONS
            for term in condition.findings
        }
        return self.model_class.from_texts(
            self.notes, glossary, checkpoint=checkpoint, **self.options
        )


class Med2VecTrainer:
    file_name, save_interval_seconds = "run.keras", 0.2

    def __init__(self) -> None:
        self.model_class = gc.Med2Vec
        self.visits = simulate_visits(3000)

    def train(self, checkpoint: Checkpoint | None) -> Any:
        sizes = {"code_size": 64, "visit_size": 64}
        model = self.model_class.from_visits(self.visits, grouper=None, definitions=None, **sizes)
        model.fit(self.visits, batch_size=32, epochs=12, verbose=0, checkpoint=checkpoint)
        return model

    def get_weights(self, model: Any) -> list[Any]:
        return [variable.numpy() for variable in (*model.weights, *model.optimizer.variables)]

    def get_position(self, model: Any) -> tuple[int, ...]:
        return (int(model.optimizer.iterations.numpy()),)


class ChildProcess:
    """Runs a function in a forked process."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._result, sender = FORK.Pipe(duplex=False)
        self._process = FORK.Process(target=lambda: sender.send(function()), daemon=True)
        self._process.start()
        sender.close()

    def get_result(self) -> Any:
        """Return the result. If the child fails, it prints a traceback and this raises EOFError."""
        result = self._result.recv()
        self._process.join()
        return result

    def wait_for_change(self, get_value: Callable[[], object], seconds: float = math.inf) -> None:
        initial_value, deadline = get_value(), time.monotonic() + seconds
        while (
            get_value() == initial_value
            and time.monotonic() < deadline
            and not self._result.poll(0.005)
        ):
            pass

    def kill_if(self, predicate: Callable[[], object]) -> bool:
        """Suspend the process, and kill it if it is unfinished and `predicate()` is true."""
        os.kill(self._process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if self.is_done() or not predicate():
            os.kill(self._process.pid, signal.SIGCONT)
            return False
        self._process.kill()
        self._process.join()
        return True

    def is_done(self) -> bool:
        return self._result.poll()


class KillTrial:
    """Runs of one trainer that share a checkpoint."""

    def __init__(self, trainer: Any, directory: Path, rng: Random) -> None:
        self.trainer, self.path, self.rng = trainer, directory / trainer.file_name, rng
        self.counts: Counter[str] = Counter()
        self.position: tuple[int, ...] = ()
        self.expected = ChildProcess(lambda: self._train(None)).get_result()
        # An uninterrupted run measures the start-up and training times.
        start_time = time.monotonic()
        child = self._start(save_count=1)
        self.start_seconds = time.monotonic() - start_time
        child.wait_for_change(self._get_mtime)
        start_time = time.monotonic()
        self._finish(child)
        self.run_seconds = time.monotonic() - start_time

    def kill(self, phase: str, max_fraction: float) -> None:
        """Kill a run within `max_fraction` of its training time, unless it finishes first."""
        stale_saves, mtime = self._list_partial_saves(), self._get_mtime()
        if phase == "start" and self.path.exists():
            child = self._start(save_count=0)
            child.wait_for_change(self._get_mtime, self.rng.uniform(0, self.start_seconds))
        else:
            child = self._start(save_count=2)  # compilation can follow the first save
            time.sleep(self.rng.uniform(0, max_fraction * self.run_seconds))
        while not child.kill_if(
            lambda: phase != "save" or self._list_partial_saves() - stale_saves
        ):
            if child.is_done():
                self._finish(child)
                return
            time.sleep(self.rng.uniform(0, 0.02))
        partial_sizes = [size for _, size in self._list_partial_saves() - stale_saves]
        position = ChildProcess(self._load).get_result()
        self.counts.update(kills=1, loaded=1)
        self.counts.update(starting=self._get_mtime() == mtime, saving=bool(partial_sizes))
        self.counts.update(advanced=position > self.position, regressed=position < self.position)
        self.position = position
        print(
            f"killed ({phase}): the file of {self.path.stat().st_size:,} bytes is at {position}",
            *(f"with a partial save of {size:,} bytes" for size in partial_sizes),
            file=sys.stderr,
        )

    def finish(self) -> None:
        self._finish(self._start(save_count=0))

    def _train(self, checkpoint: Checkpoint | None) -> str:
        return compute_digest(*self.trainer.get_weights(self.trainer.train(checkpoint)))

    def _load(self) -> tuple[int, ...]:
        """Load and query the checkpoint, and return its training position."""
        model = self.trainer.model_class.load(self.path)
        assert np.isfinite([cosine for _, cosine in model.wv.most_similar(0)]).all()
        return self.trainer.get_position(model)

    def _start(self, save_count: int) -> ChildProcess:
        """Start a run and wait for `save_count` checkpoints."""
        child = ChildProcess(
            lambda: self._train(Checkpoint(self.path, seconds=self.trainer.save_interval_seconds))
        )
        for _ in range(save_count):
            child.wait_for_change(self._get_mtime)
        return child

    def _finish(self, child: ChildProcess) -> None:
        is_identical = child.get_result() == self.expected
        self.counts.update(runs=bool(self.position), different=not is_identical)
        self.counts["orphaned"] += sum(file != self.path for file in self._list_files())
        self.path.unlink()
        self.position = ()

    def _get_mtime(self) -> int:
        return self.path.stat().st_mtime_ns if self.path.exists() else 0

    def _list_partial_saves(self) -> set[tuple[int, int]]:
        """Return the mtime and size of each staged file; all saves use the same staging path."""
        stats = [file.stat() for file in self.path.parent.glob(f".*/{self.path.name}")]
        return {(stat.st_mtime_ns, stat.st_size) for stat in stats}

    def _list_files(self) -> list[Path]:
        return [
            file for file in self.path.parent.rglob("*") if file.is_file() and file.stat().st_size
        ]


def main() -> None:
    trainers = {
        "Word2Vec": Word2VecTrainer,
        "Definition2Vec": Definition2VecTrainer,
        "Med2Vec": Med2VecTrainer,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(trainers))
    parser.add_argument("--kills", type=int, default=20)
    args = parser.parse_args()

    def build_row(name: str) -> list[object]:
        with (
            tempfile.TemporaryDirectory() as directory,
            tempfile.TemporaryDirectory() as keras_directory,
        ):
            previous_tempdir = tempfile.tempdir
            tempfile.tempdir = keras_directory  # collects the files that a killed Keras save leaves
            trial = KillTrial(trainers[name](), Path(directory), Random(0))
            while (kill_count := trial.counts["kills"]) < args.kills:
                trial.kill(KILL_PHASES[kill_count % len(KILL_PHASES)], 1 / args.kills)
            trial.finish()
            tempfile.tempdir = previous_tempdir
        return [name, *(int(trial.counts[count]) for count in columns)]

    columns = {
        "kills": "Kills",
        "saving": "During a save",
        "starting": "While resuming",
        "loaded": "Checkpoint loaded",
        "advanced": "Advanced",
        "regressed": "Regressed",
        "runs": "Killed runs finished",
        "different": "Different weights",
        "orphaned": "Orphaned files",
    }
    print_table(["Model", *columns.values()], map(build_row, args.models))


if __name__ == "__main__":
    main()
