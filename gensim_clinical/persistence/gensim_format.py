"""gensim's `save` and `load`, with atomic writes and checksums.

A file ends in a trailer with its own checksum and those of its sidecar arrays. Unpickling stops
before the trailer, so gensim can load the file too.
"""

import errno
import json
import os
import pickle
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Self

from gensim import utils
from numpy.lib import format as npy

from ..errors import InputError
from .atomic import finish_interrupted_write, write_atomically
from .class_names import PickledByName
from .formats import check_format_version, translate_read_errors
from .input_files import get_input_files, record_input_files

_FORMAT_VERSION = 1
_TRAILER_MARKER = b"\ngensim-clinical checksums\n"
_MAX_TRAILER_BYTES = 1 << 16
_CRC_RESIDUE = zlib.crc32(bytes(4))  # the CRC of any bytes that end in their own CRC
PICKLE_PREFIXES = (pickle.PROTO, b"ccopy_reg\n")


class WrongModelError(InputError, AttributeError):
    """A file contains another class. Programs written for gensim catch `AttributeError`."""


class AtomicSaveLoad(PickledByName, utils.SaveLoad):
    """Mixin that must precede the gensim class in a list of base classes."""

    #: The class that `load` requires of the loaded object.
    _loadable_class: ClassVar[type] = utils.SaveLoad
    #: The file that this object was loaded from, and its sidecars. `save` may replace them.
    _loaded_files: tuple[Path, ...] = ()

    def save(self, fname_or_handle: Any, *args: Any, **kwargs: Any) -> None:
        """Save as gensim does, but atomically, and never over a file of training data."""
        with _restore_attributes_on_failure(self):
            if not is_local_path(fname_or_handle):
                super().save(fname_or_handle, *args, **kwargs)
                return
            if Path(fname_or_handle).suffix.lower() == ".keras":
                raise InputError(f"cannot write {fname_or_handle}: .keras is for a whole Med2Vec")
            inputs = set(get_input_files(self)).difference(self._loaded_files)
            with write_atomically(fname_or_handle, inputs) as staging_path:
                super().save(str(staging_path), *args, **kwargs)
                _append_trailer(staging_path)

    @classmethod
    def load(cls, fname: Any, mmap: str | None = None, *, rethrow: bool = False) -> Self:
        """Load as gensim does, and raise `InputError` if a checksum differs.

        The file is a pickle: load only files that you trust. gensim's `rethrow` has no effect.
        """
        model: Self = (
            _load_local_file(fname, mmap)
            if is_local_path(fname)
            else utils.SaveLoad.load(fname, mmap)
        )
        if not isinstance(model, cls._loadable_class):
            raise WrongModelError(
                f"{fname} contains a {type(model).__name__}, not a {cls.__name__}"
            )
        return model

    def _load_specials(self, fname: str, *args: Any) -> None:
        # gensim's own `load` calls this method too, so it also gets the committed sidecars.
        if is_local_path(fname) and any(
            vars(component).get("__numpys") for _, component in _iterate_components(self)
        ):
            finish_interrupted_write(Path(fname))
        super()._load_specials(fname, *args)


def is_local_path(location: object) -> bool:
    """Return whether `location` is a file system path rather than a file object or a URL."""
    return isinstance(location, str | os.PathLike) and "://" not in str(location)


def _load_local_file(fname: str | os.PathLike[str], mmap: str | None) -> Any:
    path = Path(fname).expanduser().absolute()  # gensim would parse "a:b" as a URL
    with translate_read_errors(fname, "saved model"):
        sidecar_checksums = _read_sidecar_checksums(path)
        if sidecar_checksums and mmap and path.suffix in (".gz", ".bz2"):
            raise InputError(f"{fname} is compressed, so load it without mmap")
        try:
            model = utils.SaveLoad.load(str(path), mmap)
        except (ImportError, AttributeError) as error:
            if error.name == "_load_specials":  # the pickle contains no model
                raise
            raise InputError(f"{fname} needs code that is missing here: {error}") from error
        for suffix, expected in (sidecar_checksums or {}).items():
            sidecar = path.with_name(path.name + suffix)
            if (
                not mmap and _compute_checksum(sidecar)[0] != expected
            ):  # mmap must not read the array
                raise InputError(f"{sidecar} is damaged, or was not saved with {fname}")
    _record_loaded_files(model, path)
    return model


def _record_loaded_files(model: Any, path: Path) -> None:
    """Record `path` and its sidecars as inputs of `model` and of components such as its `wv`."""
    components = list(_iterate_components(model, path.name))
    extension = "npz" if path.suffix in (".gz", ".bz2") else "npy"
    sidecars = [
        path.with_name(f"{prefix}.{attribute}.{extension}")
        for prefix, component in components
        for attribute in vars(component).get("__numpys", ())
    ]
    for _, component in components:
        record_input_files(component, path, *sidecars)
    model._loaded_files = get_input_files(path, *sidecars)


def _append_trailer(path: Path) -> None:
    """Append the checksums of `path` and of the other files in its staging directory."""
    sidecars = [file for file in sorted(path.parent.iterdir()) if file != path]
    for file in sidecars:
        if file.suffix == ".npy":
            _check_array_size(file)
    checksums = {file.name.removeprefix(path.name): _compute_checksum(file)[0] for file in sidecars}
    trailer = _TRAILER_MARKER + json.dumps({"format": _FORMAT_VERSION, "sides": checksums}).encode()
    checksum = zlib.crc32(trailer, _compute_checksum(path)[0])
    with utils.open(str(path), "ab") as file:
        file.write(trailer + checksum.to_bytes(4, "little"))


def _check_array_size(path: Path) -> None:
    """Raise if an array file is truncated: NumPy ignores a failed write of its last buffer."""
    with path.open("rb") as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (
            npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        )(file)
        expected_size = file.tell() + prod(shape) * dtype.itemsize
    if path.stat().st_size < expected_size and not dtype.hasobject:
        raise OSError(errno.ENOSPC, "short write")


def _read_sidecar_checksums(path: Path) -> dict[str, int] | None:
    """Verify `path`, and return its sidecar checksums by suffix, or None if it has no trailer."""
    with utils.open(str(path), "rb") as file:
        if not file.read(16).startswith(PICKLE_PREFIXES):
            raise pickle.UnpicklingError
    checksum, tail = _compute_checksum(path)
    _, marker, trailer = tail.rpartition(_TRAILER_MARKER)
    if not marker:
        return None
    if checksum != _CRC_RESIDUE:
        raise pickle.UnpicklingError
    state = json.loads(trailer[:-4])
    check_format_version("model", state["format"], _FORMAT_VERSION)
    return dict(state["sides"])


def _compute_checksum(path: Path) -> tuple[int, bytes]:
    """Return the CRC-32 and the last bytes of the decompressed file."""
    checksum, tail = 0, b""
    with utils.open(str(path), "rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
            tail = (tail + chunk[-_MAX_TRAILER_BYTES:])[-_MAX_TRAILER_BYTES:]
    return checksum, tail


def _iterate_components(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield `model` and its nested `SaveLoad` objects, each with its sidecar file name prefix."""
    yield prefix, model
    for name, value in vars(model).items():
        if isinstance(value, utils.SaveLoad):
            yield from _iterate_components(value, f"{prefix}.{name}")


@contextmanager
def _restore_attributes_on_failure(model: Any) -> Iterator[None]:
    """Restore the arrays that gensim detaches while saving and omits after a failed write."""
    snapshots = [(component, dict(vars(component))) for _, component in _iterate_components(model)]
    try:
        yield
    except BaseException:
        for component, attributes in snapshots:
            vars(component).update(attributes)
        raise
