"""The format of this package's `.keras` files, and reading them without Keras."""

import io
import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...persistence.formats import State, migrate_state, translate_read_errors

#: Version 2 added checkpoints and the vocabulary's `fitted`. Version 3 stores a `TrainingState`.
FORMAT_VERSION = 3
#: The asset that contains the keyword arguments of `CodeVectors.compose`.
CODE_TABLE_ASSET = "code_table.npz"


def _convert_position(config: State) -> State:
    """Convert the `position` of a format 2 checkpoint to a `training_state`."""
    if "position" in config:
        state = json.loads(config.pop("position"))
        state["epoch_state"] = {"scalars": state.pop("scalars")}
        config["training_state"] = json.dumps(state)
    return config


def migrate_config(class_name: str, config: State) -> State:
    """Return a model's `config` in the current format, without its `format_version`."""
    config = dict(config)
    version = config.pop("format_version")
    return migrate_state(class_name, config, version, FORMAT_VERSION, {2: _convert_position})


def translate_keras_errors(path: str | os.PathLike[str]) -> AbstractContextManager[None]:
    """Convert errors in reading `path` to ones that name it and quote none of its content."""
    return translate_read_errors(path, ".keras file")


def get_model_name(config: State) -> str:
    """Return "History2Vec" or "Med2Vec" for the `config` of either, or of a subclass."""
    return "History2Vec" if "targets" in config else "Med2Vec"


def read_config(
    path: str | os.PathLike[str], *, verify: bool = False, expected_class: str | None = None
) -> State:
    """Return the migrated config of a model that has a vocabulary.

    `verify` checks all checksums of the archive, because Keras ignores a mismatch.
    """
    with _open_archive(path) as archive:
        model = json.loads(archive.read("config.json"))
        class_name, config = model.get("class_name"), model.get("config", {})
        if not {"format_version", "vocabulary"} <= set(config):
            raise InputError(f"{path} contains a {class_name}, not a Med2Vec or a History2Vec")
        if expected_class not in (None, get_model_name(config)):
            raise InputError(f"{path} contains a {class_name}, not a {expected_class}")
        migrated = migrate_config(class_name, config)
        if verify and archive.testzip():
            raise zipfile.BadZipFile
    return migrated


def read_code_table(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the arrays of `CODE_TABLE_ASSET`."""
    with _open_archive(path) as archive:
        # Buffered, because NumPy seeks and each seek in a zip member reads from its start.
        return dict(np.load(io.BytesIO(archive.read(f"assets/{CODE_TABLE_ASSET}"))))


def read_variables(path: str | os.PathLike[str], names: Iterable[str]) -> list[NDArray[Any]]:
    """Return variables by their HDF5 names, such as `head/vars/0`."""
    import h5py

    with (
        _open_archive(path) as archive,
        h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as variables,
    ):
        return [variables[name][()] for name in names]


@contextmanager
def _open_archive(path: str | os.PathLike[str]) -> Iterator[zipfile.ZipFile]:
    with translate_keras_errors(path), zipfile.ZipFile(Path(path).expanduser()) as archive:
        yield archive
