"""Atomic file writes, and validation of output paths.

A file is written in a hidden staging directory and then renamed. Renaming the main file commits the
write. Sidecar files, such as gensim's arrays, follow it; if the process is killed in between, the
next read or write of that path moves them.
"""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

from ..errors import InputError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class MissingFileError(InputError, FileNotFoundError):
    """A path does not exist. Programs written for gensim or Keras catch `FileNotFoundError`."""


class DiskFullError(OSError):
    """A disk or a quota is full."""

    def __str__(self) -> str:
        return str(self.strerror)


def validate_writable(path: str | os.PathLike[str]) -> Path:
    """Return `path` if its directory exists and the user may write it."""
    target = Path(path).expanduser()
    real_directory = target if target.is_dir() else target.resolve().parent
    for directory in target.parent, real_directory:
        if not directory.is_dir():
            raise MissingFileError(
                f"cannot write {target}: the directory {directory} does not exist"
            )
    # A rename would replace even a read-only file.
    if not all(os.access(item, os.W_OK) for item in (real_directory, target) if item.exists()):
        raise PermissionError(f"cannot write {target}: permission denied")
    return target


def validate_output_file(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Path:
    """Return `path` if it is writable and is not the same file as any of `inputs`."""
    target = validate_writable(path)
    if target.exists():
        if not target.is_file():
            raise InputError(f"cannot write {target}: it exists and is not a regular file")
        if any(file.exists() and target.samefile(file) for file in inputs):
            raise InputError(f"cannot write {target}: that would overwrite an input file")
    return target


@contextmanager
def write_atomically(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a staging path, and rename it to `path` once its content is on disk.

    Other files written in the staging directory become siblings of `path`. A symbolic link is
    followed, and a replaced file keeps its permissions. No file in `inputs` is replaced.
    """
    inputs = list(inputs)
    target = validate_output_file(path, inputs)
    staged = _get_staging_path(target)
    with (
        report_full_disk(f"cannot write {target}", "an existing file is unchanged"),
        _lock_path(staged),
    ):
        _finish_write(staged, target)
        try:
            staged.parent.mkdir(mode=0o700)
            staged.touch()  # its absence marks a committed write
            try:
                yield staged
            except BaseException:
                staged.touch()  # some writers delete their output on failure
                raise
            for file in staged.parent.iterdir():
                destination = validate_output_file(target.with_name(file.name), inputs)
                _sync_file(file)
                with suppress(FileNotFoundError):
                    shutil.copymode(destination, file)
            staged.replace(target.resolve())
        finally:
            _finish_write(staged, target)


def finish_interrupted_write(target: Path) -> None:
    """Move the sidecar files of a write that was killed after its commit."""
    staged = _get_staging_path(target)
    if staged.parent.is_dir() and os.access(staged.parent, os.W_OK) and not staged.exists():
        with _lock_path(staged):
            _finish_write(staged, target)


@contextmanager
def report_full_disk(problem: str, advice: str) -> Iterator[None]:
    """Convert an out-of-space error to a `DiskFullError` that states `problem` and `advice`."""
    try:
        yield
    except OSError as error:
        # NumPy reports a short write without an error number.
        is_short = error.errno is None and re.search(r"requested and \d+ written", str(error))
        if isinstance(error, DiskFullError) or not (is_short or error.errno in _DISK_FULL_ERRNOS):
            raise
        number = error.errno or errno.ENOSPC
        raise DiskFullError(number, f"{problem}: {os.strerror(number)}; {advice}") from None


def _get_staging_path(target: Path) -> Path:
    # The directory is hidden so that readers of a directory of notes skip it.
    suffix = blake2b(os.fsencode(target.name), digest_size=8).hexdigest()
    return target.resolve().parent / f".gensim-clinical-saving-{suffix}" / target.name


def _finish_write(staged: Path, target: Path) -> None:
    """Move the sidecar files of a committed write, or delete an uncommitted one."""
    # The name is predictable, and following a link would move or delete unrelated files.
    if staged.parent.is_symlink() or not staged.parent.is_dir():
        return
    for sidecar in sorted(set(staged.parent.iterdir()) - {staged}):
        if staged.exists():
            sidecar.unlink()
        else:
            shutil.move(sidecar, target.with_name(sidecar.name).resolve())
    staged.unlink(missing_ok=True)
    staged.parent.rmdir()
    with suppress(OSError):  # Windows and some network file systems cannot sync a directory
        _sync_file(staged.parent.parent, os.O_RDONLY)


@contextmanager
def _lock_path(staged: Path) -> Iterator[None]:
    """Serialize the writes to one path. The system releases the lock of a killed process."""
    from filelock import FileLock

    lock_path = staged.parent.with_name(f"{staged.parent.name}.lock")
    with ExitStack() as stack:
        with suppress(NotImplementedError):  # some network file systems have no locks
            stack.enter_context(FileLock(lock_path))
        try:
            yield
        finally:
            # Delete the file only while it is locked: afterwards, it can be the next writer's.
            with suppress(OSError):  # on Windows, releasing the lock deletes the file
                lock_path.unlink()


def _sync_file(path: Path, mode: int = os.O_RDWR) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
