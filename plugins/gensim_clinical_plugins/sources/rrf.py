"""Reading UMLS Rich Release Format (RRF) files from a directory or a release archive."""

import gzip
import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZipFile

from gensim_clinical import InputError

_COLUMN_COUNTS = {"MRCONSO": 18, "MRDEF": 8, "MRSTY": 6}
# The full release splits a large file into MRCONSO.RRF.aa.gz, MRCONSO.RRF.ab.gz and so on.
_FILE_NAME = re.compile(rf"({'|'.join(_COLUMN_COUNTS)})\.RRF(\.[a-z]{{2}})??(\.gz)?", re.IGNORECASE)
_BLOCK_BYTES = 2**20
_Opener = Callable[[], IO[bytes]]


class RrfRelease:
    """The RRF tables in a directory or zip archive. Open archives are registered on `stack`."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self._openers: dict[str, dict[str, _Opener]] = {}  # by table name, then by part suffix
        for name, opener in _list_files(path, stack):
            if match := _FILE_NAME.fullmatch(PurePosixPath(name).name):
                table, part_suffix, gzip_suffix = match.groups("")
                openers = self._openers.setdefault(table.upper(), {})
                if part_suffix in openers:
                    raise InputError(
                        f"{path} contains more than one {table}.RRF: specify one META directory"
                    )
                openers[part_suffix] = partial(_open_gzip, opener, stack) if gzip_suffix else opener

    def __contains__(self, table: str) -> bool:
        return table in self._openers

    def read_rows(self, table: str, cuis: Container[bytes] | None = None) -> Iterator[list[str]]:
        """Yield the rows of `table` for `cuis`. Other rows are validated but not decoded."""
        if table not in self:
            raise InputError(f"{self._path} contains no {table}.RRF")
        expected_count, line_number = _COLUMN_COUNTS[table], 0
        try:
            for lines in self._read_line_blocks(table):
                for line in lines:
                    line_number += 1
                    if (count := line.count(b"|")) != expected_count:
                        if line.strip():
                            raise ValueError(
                                f"expected {expected_count} columns, got {count}; "
                                "the file may be truncated"
                            )
                    elif cuis is None or line[: line.index(b"|")] in cuis:
                        yield line.decode().split("|")
        except ValueError as error:
            raise InputError(f"{self._path}: {table}.RRF, line {line_number}: {error}") from None

    def _read_line_blocks(self, table: str) -> Iterator[list[bytes]]:
        openers, remainder = self._openers[table], b""
        for part_suffix in [""] if "" in openers else sorted(openers):
            with openers[part_suffix]() as file:
                while block := file.read(_BLOCK_BYTES):
                    *lines, remainder = (remainder + block).removeprefix(BOM_UTF8).split(b"\n")
                    yield lines
        yield [remainder]


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _open_gzip(opener: _Opener, stack: ExitStack) -> IO[bytes]:
    return io.BufferedReader(gzip.open(stack.enter_context(opener())))


def _list_files(path: Path, stack: ExitStack) -> Iterator[tuple[str, _Opener]]:
    if not path.is_dir():
        yield from _list_zip_members(stack.enter_context(ZipFile(path)), stack)
        return
    for directory in ("", "META/", "*/META/"):
        if files := [
            file for file in path.glob(f"{directory}*") if _FILE_NAME.fullmatch(file.name)
        ]:
            yield from ((file.name, partial(_open_file, file)) for file in files)
            return
    for archive in path.glob("*meta.nlm"):
        yield from _list_files(archive, stack)


def _list_zip_members(archive: ZipFile, stack: ExitStack) -> Iterator[tuple[str, _Opener]]:
    for name in archive.namelist():
        if name.endswith("meta.nlm"):
            nested_archive = ZipFile(stack.enter_context(archive.open(name)))
            yield from _list_zip_members(stack.enter_context(nested_archive), stack)
        else:
            yield name, partial(archive.open, name)
