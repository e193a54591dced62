"""Reading concepts through the definition source plugins."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..persistence.input_files import get_input_files
from ..registry import call_implementation
from ..tables.files import list_files
from .concepts import Concept


def read_source(source: str, location: Any, options: dict[str, Any]) -> Iterable[Concept]:
    """Return the concepts of the definition source named `source`."""
    if Path(source).suffix and Path(source).is_file():
        raise InputError(
            f"source must be a source's name, as in load_glossary('table', {source!r})"
        )
    concepts: Iterable[Concept] = call_implementation(
        "clinical_definition_sources", source, location, **options
    )
    return concepts


def list_source_files(location: Any) -> list[Path]:
    """Return the local files in `location`: a file, directory, glob, `Table` or list of those."""
    if isinstance(location, list | tuple):
        return [path for item in location for path in list_source_files(item)]
    if isinstance(location, str | os.PathLike):
        with suppress(InputError, OSError):  # a plugin's location need not be a path
            return [file.path for file in list_files(location)]
    return list(get_input_files(location))
