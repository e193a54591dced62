"""Temporary file storage for data that exceeds a memory limit."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any, TypeVar

from .atomic import report_full_disk

_Item = TypeVar("_Item")


class SpillFile:
    """Append-only storage, in memory up to `max_memory_bytes` and then in a temporary file.

    The file has no name, so a killed process leaves nothing behind. Threads and forked processes
    can read concurrently.
    """

    def __init__(self, max_memory_bytes: int = 0) -> None:
        self._max_memory_bytes = max_memory_bytes
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None
        self._size = 0

    def append_bytes(self, data: bytes | memoryview) -> slice:
        """Store `data`, and return its byte range."""
        view = memoryview(data).cast("B")
        byte_range = slice(self._size, self._size + len(view))
        if byte_range.stop <= self._max_memory_bytes:
            self._buffer += view
        else:
            with report_full_temporary_directory():
                file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                if file is not self._file:
                    weakref.finalize(self, file.close)
                file.seek(self._size - len(self._buffer))  # overwrites a failed append
                for pending in memoryview(self._buffer), view:
                    while pending:  # an unbuffered write can be partial
                        pending = pending[file.write(pending) :]
            self._file, self._buffer = file, bytearray()
        self._size = byte_range.stop
        return byte_range

    def read_bytes(self, byte_range: slice) -> bytearray:
        """Return a copy of any range of the stored bytes."""
        if self._file is None:
            return self._buffer[byte_range]
        # A memory map has no shared file position, and releases its memory when closed.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return bytearray(memoryview(mapped)[byte_range])

    def append(self, item: object) -> slice:
        """Store the pickle of `item`, and return its byte range."""
        return self.append_bytes(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))

    def read(self, byte_range: slice) -> Any:
        """Return the item for which `append` returned `byte_range`."""
        return pickle.loads(self.read_bytes(byte_range))


class SpilledItems(Iterable[_Item]):
    """Consumes `items` into a `SpillFile`, and can then be iterated any number of times."""

    def __init__(self, items: Iterable[_Item], max_memory_bytes: int = 0) -> None:
        self._file = SpillFile(max_memory_bytes)
        self._byte_ranges = list(map(self._file.append, items))

    def __iter__(self) -> Iterator[_Item]:
        return map(self._file.read, self._byte_ranges)


def report_full_temporary_directory() -> AbstractContextManager[None]:
    """Convert an out-of-space error to one that names the temporary directory."""
    problem = f"cannot write temporary files in {tempfile.gettempdir()}"
    return report_full_disk(problem, "free some space, or set TMPDIR to another directory")
