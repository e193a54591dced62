"""Format versions, migrations and read errors of saved files."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, raise_without_context
from .atomic import MissingFileError

State = dict[str, Any]
#: From a format version to the function that converts its state to the next version's.
Migrations = Mapping[int, Callable[[State], State]]


class NewerFormatError(InputError):
    """A later release wrote the file."""


def check_format_version(kind: str, version: int, current_version: int) -> None:
    """Raise `NewerFormatError` if a later release wrote this `kind` of file."""
    if version > current_version:
        raise NewerFormatError(
            f"this {kind} file has format version {version}, and this release reads up to "
            f"{current_version}: upgrade gensim-clinical"
        )


def migrate_state(
    kind: str, state: State, version: int, current_version: int, migrations: Migrations
) -> State:
    """Convert saved `state` from `version` to `current_version`, one version at a time."""
    check_format_version(kind, version, current_version)
    for old_version in range(version, current_version):
        state = migrations.get(old_version, dict)(state)
    return state


def rename_keys(state: State, **new_names: str) -> State:
    """Return `state` with some keys renamed, as in `rename_keys(state, n_words="word_count")`."""
    return {new_names.get(name, name): value for name, value in state.items()}


@contextmanager
def translate_read_errors(path: str | os.PathLike[str], expected: str) -> Iterator[None]:
    """Convert a parser's errors to ones that name `path` and quote none of its content.

    `expected` describes the kind of file, such as "saved model".
    """
    if Path(path).expanduser().is_dir():
        raise InputError(f"{path} is a directory, not a {expected}")
    try:
        yield
    except NewerFormatError as error:
        raise NewerFormatError(f"cannot read {path}: {error}") from None
    except InputError:
        raise
    except MemoryError:
        problem = "it needs more memory than is free, or is damaged"
        raise MemoryError(f"cannot read {path}: {problem}") from None
    except FileNotFoundError as error:
        raise MissingFileError(f"no such file: {error.filename or path}") from None
    except Exception as error:  # a parser can raise any exception on damaged input
        # A damaged offset causes a seek that fails with EINVAL.
        cause = getattr(error, "errno", None) != errno.EINVAL and getattr(error, "strerror", None)
        raise_without_context(
            f"cannot read {path}: {cause}"
            if cause
            else f"{path} is not a valid {expected}: it is truncated, damaged or another file type"
        )
