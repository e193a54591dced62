"""Atomic writes and pickling of Keras models."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ...errors import InputError
from ...persistence.atomic import write_atomically
from .callbacks import are_finite


def write_model(
    model: Any,
    write: Callable[..., None],
    path: str | os.PathLike[str],
    overwrite: bool,
    **options: Any,
) -> None:
    """Call Keras's `write` method atomically, unless the weights are not finite."""
    if not overwrite and Path(path).expanduser().exists():
        raise InputError(f"{path} exists, and overwrite is False")
    if not are_finite([*model.weights, *(model.optimizer.variables if model.compiled else ())]):
        raise InputError(f"did not write {path}: some weights are NaN or infinite")
    with write_atomically(path) as staging_path:
        model.distribution.call_outside_scope(write, staging_path, **options)


def replace_module_path(cls: type, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Make the result of Keras's `__reduce__` refer to `cls` by its public name."""
    if not cls.__module__.startswith("gensim_clinical."):  # a user's subclass
        return reduced
    class_method, *arguments = reduced
    return _NamedFunction(f"gensim_clinical:{cls.__name__}.{class_method.__name__}"), *arguments


@dataclass
class _NamedFunction:
    """Unpickles as the function that `name` resolves to."""

    name: str

    def __call__(self, *args: Any) -> Any:
        return resolve_name(self.name)(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self.name,)
