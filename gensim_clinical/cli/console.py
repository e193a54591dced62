"""Console output: results go to standard output, and progress to standard error."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..formatting import to_json_types


def print_status(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def print_excluded_counts(counts: Mapping[str, int]) -> None:
    """Print the number of items that were excluded for each reason."""
    for reason, count in counts.items():
        print_status(f"Left out: {reason}: {count:,}")


def print_result(args: argparse.Namespace, result: object, text: str) -> None:
    """Print `result` as JSON if `--json` was given, and otherwise print `text`."""
    print(json.dumps(to_json_types(result), indent=2) if args.json else text)


def initialize_keras() -> None:
    """Import Keras, suppressing the messages that TensorFlow prints regardless of its log level."""
    print_status("Starting Keras")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    original_stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), 2)
            import keras
            import tensorflow as tf  # on every backend, because Keras imports it to save a model

            tensor = keras.ops.ones(1)
            if keras.backend.backend() == "tensorflow":  # it logs the first XLA compilation
                tf.function(lambda x: x + x, jit_compile=True, autograph=False)(tensor)
    finally:
        os.dup2(original_stderr, 2)
        os.close(original_stderr)


@contextmanager
def show_progress(initial_description: str) -> Iterator[Callable[..., None]]:
    """Yield `update_progress(description, completed, total)`.

    A terminal shows a progress bar. Any other stream gets one line per distinct description.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=None)

    def update_progress(description: str, completed: float = 0, total: float | None = None) -> None:
        if not console.is_terminal and description != bar.tasks[0].description:
            print_status(description)
        bar.update(task, description=description, completed=completed, total=total)

    with bar:
        update_progress(initial_description)
        yield update_progress
