"""Listing of files in directories, globs and archives, and their decompression and decoding."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any

from ..errors import InputError, raise_without_context

_TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".psv", ".txt"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
PARQUET_SUFFIXES = {".parquet", ".pq", ".parq"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
TABLE_SUFFIXES = _TEXT_SUFFIXES | JSON_SUFFIXES | PARQUET_SUFFIXES | WORKBOOK_SUFFIXES

# The errors from reading a truncated, damaged or encrypted file.
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)

_ENCODINGS = {"utf_16": "utf-16", "utf_8": "utf-8-sig", "cp1252": "cp1252"}
_ENCODING_SAMPLE_BYTES = 1 << 25
# UTF-8 for Latin-1 and Greek letters, punctuation and mathematical signs. As Windows-1252, these
# byte sequences are character pairs that do not occur in words.
_COMMON_UTF8_SEQUENCE = re.compile(rb"[\xc2\xc3\xce][\x80-\xbf]|\xe2[\x80-\x89][\x80-\xbf]")


def _open_zstd(source: Path | IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.input_stream(source, compression="zstd"))


_DECOMPRESSORS: dict[str, Callable[[Any], IO[bytes] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
}


@dataclass(frozen=True)
class File:
    """A file, optionally compressed. `member` selects a file in a zip or a sheet in a workbook."""

    path: Path
    member: str = ""
    declared_encoding: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def is_zip(self) -> bool:
        return self.path.suffix.lower() == ".zip"

    @property
    def name(self) -> PurePath:
        """The name in lower case, without a compression suffix."""
        name = PurePath(PurePath(self.member if self.is_zip else self.path).name.lower())
        return name.with_suffix("") if name.suffix in _DECOMPRESSORS else name

    def open(self) -> IO[bytes]:
        """Return a stream of the decompressed bytes."""
        stored_path = PurePath(self.member) if self.is_zip else self.path
        decompress = _DECOMPRESSORS.get(stored_path.suffix.lower())
        if not self.is_zip:
            return decompress(self.path) if decompress else self.path.open("rb")
        with zipfile.ZipFile(self.path) as archive:
            member = archive.open(self.member)
        return decompress(member) if decompress else member

    @cached_property
    def encoding(self) -> str:
        """The declared encoding, or else the first valid one of UTF-16, UTF-8 and Windows-1252."""
        if self.declared_encoding:
            is_utf8 = codecs.lookup(self.declared_encoding).name == "utf-8"
            return "utf-8-sig" if is_utf8 else self.declared_encoding
        with self.open() as stream:
            # One large read would allocate the whole sample size even for a small file.
            chunks = iter(partial(stream.read, 1 << 16), b"")
            sample = b"".join(islice(chunks, _ENCODING_SAMPLE_BYTES >> 16))
        if len(sample) == _ENCODING_SAMPLE_BYTES:  # the last character may be incomplete
            sample = sample[: len(sample.rstrip(bytes(range(128, 256)))) & ~1]
        return _detect_encoding(sample)

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Yield a stream of the decoded text, with its line endings unchanged."""
        with (
            translate_file_errors(self),
            io.TextIOWrapper(self.open(), self.encoding, newline="") as stream,
        ):
            yield stream

    def iter_lines(self) -> Iterator[str]:
        """Yield the decoded lines, with their line endings."""
        with self.open_text() as stream:
            yield from stream


def _detect_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # With an infinite threshold, the matches are all encodings in which the sample is valid.
    matches = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=float("inf"))
    valid_names = {name for match in matches for name in match.could_be_from_charset}
    codec = next((codec for name, codec in _ENCODINGS.items() if name in valid_names), "utf-8-sig")
    # Partly UTF-8 text is also valid Windows-1252. Decoding it as UTF-8 reports the mixture.
    return "utf-8-sig" if codec == "cp1252" and _COMMON_UTF8_SEQUENCE.search(sample) else codec


@contextmanager
def translate_file_errors(file: object, *error_types: type[Exception]) -> Iterator[None]:
    """Convert read errors, and `error_types`, to an `InputError` that quotes no content."""
    error_types += _READ_ERRORS
    try:
        yield
    except UnicodeError:
        raise_without_context(
            f"cannot read {file}: its encoding is invalid or mixed; save it as UTF-8, or pass "
            "encoding= to Table"
        )
    except error_types as error:
        problem = getattr(error, "strerror", None) or "it is truncated, damaged or encrypted"
        raise_without_context(f"cannot read {file}: {problem}")


@contextmanager
def open_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file that may be compressed or in a zip archive, as a context manager.

    Parameters
    ----------
    path
        One file, such as an item of `Table.files` or `archive.zip/member`.

    Yields
    ------
    file object
        A binary stream of the decompressed content.

    Raises
    ------
    InputError
        If `path` is not exactly one file, or the file is truncated or damaged.

    Examples
    --------
    >>> _ = Path("codes.txt.gz").write_bytes(gzip.compress(b"I10"))
    >>> with open_file("codes.txt.gz") as stream:
    ...     stream.read()
    b'I10'
    """
    if len(files := list_files(path)) != 1:
        raise InputError(f"path must be one file, and {path} has {len(files)}")
    with translate_file_errors(files[0]), files[0].open() as stream:
        yield stream


def list_files(location: str | os.PathLike[str]) -> list[File]:
    """Return the sorted files of a path, directory, glob, zip or `archive.zip/member`."""
    path = Path(location).expanduser()
    container = next((parent for parent in path.parents if parent.is_file()), None)
    if container and container.suffix.lower() in WORKBOOK_SUFFIXES:
        return [File(container, path.relative_to(container).as_posix())]
    if container and File(container).is_zip:
        return _list_members(container, path.relative_to(container).as_posix())
    if path.is_file():
        paths = [path]
    elif path.is_dir():
        names = (str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
        paths = [path / name for name in _exclude_metadata_files(names)]
    elif not (paths := list(map(Path, glob.glob(str(path), recursive=True)))):  # noqa: PTH207
        raise InputError(f"no such file: {location}")
    files = [File(file) for file in sorted(paths) if file.is_file()]
    return [
        item for file in files for item in (_list_members(file.path) if file.is_zip else [file])
    ]


def list_table_files(location: str | os.PathLike[str]) -> list[File]:
    """Return the files of one table. A directory or glob can have several, and a zip one."""
    files = list_files(location)
    if len(files) > 1 or Path(location).is_dir():
        files = [file for file in files if file.name.suffix in TABLE_SUFFIXES]
    if not files:
        raise InputError(f"{location} contains no table ({', '.join(sorted(TABLE_SUFFIXES))})")
    archives = [file.path for file in files if file.is_zip]
    if len(set(archives)) < len(archives) and not re.search(r"\.zip/.*\*", str(location)):
        names = ", ".join(file.member for file in files)
        raise InputError(
            f"{location} contains several tables ({names}): specify one, as in {files[0]}"
        )
    return files


def _list_members(path: Path, pattern: str = "") -> list[File]:
    with translate_file_errors(path), zipfile.ZipFile(path) as archive:
        names = [item.filename for item in archive.infolist() if not item.is_dir()]
    names = sorted(_exclude_metadata_files(names))
    matches = [name for name in names if name == pattern] or [
        name
        for name in names
        if not pattern or name.startswith(f"{pattern}/") or PurePath(name).match(pattern)
    ]
    if pattern and not matches:
        raise InputError(f"{path} has no member {pattern!r}; it contains: {', '.join(names)}")
    return [File(path, name) for name in matches]


def _exclude_metadata_files(names: Iterable[str]) -> list[str]:
    """Remove hidden files, Office lock files, and metadata such as `_SUCCESS` and `_delta_log/`.

    A file whose name starts with an underscore is data if it has the suffix of the other files.
    """
    paths = {
        name: path
        for name in names
        if not (path := PurePath(name)).name.startswith((".", "~$"))
        and not any(directory.startswith((".", "_", "~$")) for directory in path.parts[:-1])
    }
    suffixes = {path.suffix for path in paths.values() if not path.name.startswith("_")}
    return [name for name, path in paths.items() if path.suffix in suffixes or not suffixes]
