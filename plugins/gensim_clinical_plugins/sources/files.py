"""Locating and opening the files of definition sources, and parsing their list options."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile

from gensim_clinical import InputError

Location = str | os.PathLike[str] | None
# Directories, hidden files such as those of macOS, and XML schemas.
_AUXILIARY_MEMBER = re.compile(r"/$|(?:^|/)\.|\.dtd$")


def parse_list_option(values: str | Iterable[str] | None) -> list[str]:
    """Return the items of an option given as an iterable or a comma-separated string."""
    values = values.split(",") if isinstance(values, str) else values or ()
    return [value.strip() for value in values]


def validate_location(location: Location, expected: str) -> Path:
    """Return `location` as an existing path. `expected` describes it in the error message."""
    if location is None:
        raise InputError(f"location must be {expected}, and none was given")
    path = Path(location).expanduser()
    if not path.exists():
        raise InputError(f"location must be {expected}, and {path} does not exist")
    return path


def find_package_file(package: str, relative_path: str) -> Path:
    """Return the path of an installed package's data file, without importing the package."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"the package {package}, which provides {relative_path}, is not installed")
    return Path(spec.origin).parent / relative_path


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O, decoding and parsing errors to an `InputError` that names `path`."""
    try:
        yield
    except (OSError, EOFError, UnicodeError, ParseError, BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from None


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, or the only file of a zip archive, and decompress it according to its suffix."""
    import smart_open

    with translate_read_errors(path):
        if path.suffix.lower() == ".zip":
            with ZipFile(path) as archive, archive.open(_find_only_member(archive)) as member:
                yield member
        else:
            # smart_open reads the suffix, which the target of a symbolic link may lack.
            with smart_open.open(path.absolute(), "rb") as file:
                yield file


def _find_only_member(archive: ZipFile) -> str:
    names = [name for name in archive.namelist() if not _AUXILIARY_MEMBER.search(name)]
    if len(names) != 1:
        raise InputError(f"{archive.filename} must contain one data file, but has {len(names)}")
    return names[0]


def iter_xml_elements(path: Path, tag: str) -> Iterator[Element]:
    """Stream the elements named `tag`, in any namespace."""
    with open_binary(path) as file:
        events = iterparse(file, ("start", "end"))
        _, root = next(events)
        for event, element in events:
            if event == "end" and element.tag.rpartition("}")[2] == tag:
                yield element
                root.clear()  # the root would otherwise keep every element
