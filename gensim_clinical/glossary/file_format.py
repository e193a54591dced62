"""The saved forms of a glossary: a `.glossary` file, and the state of a pickle.

Both contain the arrays of `GlossaryTables`. The file is a NumPy archive without Python objects, so
reading it runs no code, and the archive's checksums detect damage.
"""

import gzip
import json
import os
import pickle
import zlib
from collections.abc import Iterable
from itertools import islice, repeat
from pathlib import Path
from typing import IO

import numpy as np

from ..persistence.atomic import write_atomically
from ..persistence.formats import State, check_format_version, migrate_state, translate_read_errors
from .concept_table import encode_concepts
from .strings import Arrays

FILE_SUFFIX = ".glossary"
PICKLE_VERSION = 4
_FILE_VERSION = 2
_GZIP_SIGNATURE = b"\x1f\x8b"


def write_glossary_file(
    arrays: Arrays, has_note_text: bool, path: str | os.PathLike[str], inputs: Iterable[Path]
) -> None:
    with write_atomically(path, inputs) as staged_path, staged_path.open("wb") as file:
        np.savez(file, **arrays, format=_FILE_VERSION, note_text=has_note_text)  # type: ignore[arg-type]


def read_glossary_file(path: str | os.PathLike[str]) -> tuple[Arrays, bool]:
    """Return the arrays, and whether some terms were taken from notes."""
    with translate_read_errors(path, "saved glossary"), Path(path).expanduser().open("rb") as file:
        if file.peek().startswith(_GZIP_SIGNATURE):
            return _read_format_1(file), False
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            check_format_version("glossary", int(archive["format"]), _FILE_VERSION)
            if archive.zip.testzip():  # type: ignore[union-attr]
                raise ValueError
            arrays = {name: archive[name] for name in archive.files if "." in name}
            return arrays, bool(archive["note_text"])


def _read_format_1(file: IO[bytes]) -> Arrays:
    """Read compressed JSON, in which each field is a flat list with a count per concept."""
    state = json.loads(gzip.decompress(file.read()))
    check_format_version("glossary", state["format"], _FILE_VERSION)
    columns = (
        map(tuple, map(islice, repeat(iter(strings)), counts))
        for counts, strings in state["fields"]
    )
    return encode_concepts(zip(state["ids"], *columns, strict=True))


def migrate_pickle_state(state: State) -> State:
    return migrate_state("glossary", state, state["format"], PICKLE_VERSION, {3: _encode_old_rows})


def _encode_old_rows(state: State) -> State:
    """Convert the rows of format 1, or their compressed blocks in formats 2 and 3, to arrays."""
    if (rows := state.get("rows")) is None:
        *_, blocks = state["packed"].get("_row_at") or state["packed"]["_rows_by_index"]
        rows = (row for block in blocks for row in pickle.loads(zlib.decompress(block)).values())
    return state | {"arrays": encode_concepts(rows)}
