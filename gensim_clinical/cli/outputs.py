"""Validates a command's output paths before it does any work."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..loading import is_keras_file
from ..persistence.atomic import validate_writable
from ..persistence.checkpoints import Checkpoint, compute_digest
from .console import print_status

_RUN_ID_LENGTH = 8


def validate_output_flag(
    args: argparse.Namespace,
    name: str = "out",
    *,
    suffixes: Sequence[str] = (),
    is_directory: bool = False,
) -> Path:
    """Return the path in the flag `name`, which must be writable and must not be an input."""
    path, flag = Path(getattr(args, name)).expanduser(), f"--{name}"
    if suffixes and not path.name.endswith(tuple(suffixes)):
        raise InputError(f"{flag} must end in {' or '.join(suffixes)}, got {path}")
    if path.is_symlink() and not is_directory:  # its target may be data that no argument names
        raise InputError(f"{flag} must be a file, and {path} is a link")
    if path.exists() and not (path.is_dir() if is_directory else path.is_file()):
        expected = "directory" if is_directory else "file"
        raise InputError(f"{flag} must be a {expected}, and {path} is not one")
    validate_writable(path)
    # No reader accepts a .keras file, and resuming requires a checkpoint of the same run.
    is_resumable = name == "checkpoint" and is_keras_file(path)
    if path.is_file() and not is_resumable and any(map(path.samefile, _list_inputs(args, name))):
        raise InputError(f"{flag} would overwrite {path}, which is an input")
    return path


def create_checkpoint(args: argparse.Namespace, suffixes: Sequence[str] = ()) -> Checkpoint:
    """Return a training command's checkpoint. Call its `remove` after saving `--out`."""
    output_path = Path(args.out).expanduser()
    if args.checkpoint is None:
        return _DefaultCheckpoint(output_path)
    if Path(args.checkpoint).expanduser().resolve() == output_path.resolve():
        raise InputError("--checkpoint must not be --out, because it is removed after training")
    return _ConsoleCheckpoint(validate_output_flag(args, "checkpoint", suffixes=suffixes))


class _ConsoleCheckpoint(Checkpoint):
    """A checkpoint that prints its messages to standard error."""

    def _log_message(self, message: str) -> None:
        print_status(message)


class _DefaultCheckpoint(_ConsoleCheckpoint):
    """A checkpoint in the output directory, named by the run's digest so that runs cannot clash."""

    def __init__(self, output_path: Path) -> None:
        super().__init__(output_path)
        self._output_path = output_path
        self.path = self._get_run_path()

    def _get_run_path(self) -> Path:
        path, run_id = self._output_path, compute_digest(self.run)[-_RUN_ID_LENGTH:]
        return path.with_name(f"{path.stem}.checkpoint-{run_id}{path.suffix}")

    def remove(self) -> None:
        super().remove()
        path = self._output_path
        pattern = f"{escape(path.stem)}.checkpoint-{'?' * _RUN_ID_LENGTH}{escape(path.suffix)}"
        for other_path in sorted(path.parent.glob(pattern)):
            print_status(f"Kept {other_path}, the checkpoint of a run with other data or settings")


def _list_inputs(args: argparse.Namespace, output_name: str) -> Iterator[Path]:
    """Yield every file that any other argument could name, since plugin options can be paths."""
    from ..tables.files import list_files

    arguments = {name: value for name, value in vars(args).items() if name != output_name}
    for text in _flatten_strings(arguments):
        for location in {text, text.partition("=")[2]} - {""}:
            # A separator such as "/" or "*" is not a location.
            if any(map(str.isalnum, location)) or location in (".", ".."):
                with suppress(InputError, OSError):
                    yield from (file.path for file in list_files(location))


def _flatten_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _flatten_strings(item)
