"""The files that an object was made from, which its outputs must not overwrite."""

import os
from pathlib import Path
from typing import Any


class InputFiles(tuple[Path, ...]):
    """Absolute paths. It pickles as an empty tuple, so that no saved file names a local path."""

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()

    def __deepcopy__(self, memo: object) -> "InputFiles":
        return self  # the default would use `__reduce__`, which omits the paths


def get_input_files(*sources: object) -> InputFiles:
    """Return the sources that are paths, and the `_input_files` attribute of the others."""
    paths: list[Path] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            paths.append(Path(source).expanduser().absolute())
        else:
            paths += getattr(source, "_input_files", ())
    return InputFiles(dict.fromkeys(paths))


def record_input_files(result: Any, *sources: object) -> None:
    """Record the files that an object was made from, so that its outputs never overwrite them.

    Parameters
    ----------
    result
        The object, such as the `Visits` that a reader returns.
    *sources
        Paths, or objects that were read from files, such as a `Table`.

    Examples
    --------
    >>> from gensim_clinical import Visits
    >>> record_input_files(Visits.from_sequences([[["428.0"]]]), "visits.seqs")
    """
    object.__setattr__(result, "_input_files", get_input_files(result, *sources))
