"""Restricted unpickling, which loads data and calls no function that the pickle names."""

import pickle
from os import PathLike
from pathlib import Path
from typing import Any

from gensim_clinical import InputError


class _NumpyStub:
    """Replaces a NumPy array or dtype, and records its constructor arguments and state."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _decode_array(
    data: bytes | str, dtype_stub: _NumpyStub, shape: Any = (), order: Any = "C"
) -> Any:
    import numpy as np

    dtype = np.dtype(dtype_stub.state[1] + dtype_stub.arguments[0])
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError
    return np.frombuffer(_encode_bytes(data), dtype).reshape(shape, order=order).tolist()


def _encode_bytes(data: bytes | str = b"", *_: object) -> bytes:
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


_NUMPY_STUBS = {
    "_reconstruct": _NumpyStub,
    "ndarray": _NumpyStub,
    "matrix": _NumpyStub,
    "dtype": _NumpyStub,
    "scalar": lambda dtype_stub, data: _decode_array(data, dtype_stub),
    "_frombuffer": _decode_array,
}


class RestrictedUnpickler(pickle.Unpickler):
    """Loads built-in containers, strings and numbers, and stubs of NumPy arrays."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY_STUBS:
            return _NUMPY_STUBS[name]
        if (module, name) == ("_codecs", "encode"):  # bytes, in pickle protocols below 3
            return _encode_bytes
        raise InputError(f"it refers to {module}.{name}, which is not allowed")


def load_data_pickle(path: str | PathLike[str]) -> Any:
    """Load lists, dictionaries, strings and numbers. Numeric arrays are returned as lists."""
    try:
        with Path(path).open("rb") as stream:
            return _convert_arrays(RestrictedUnpickler(stream, encoding="latin-1").load())
    except (InputError, OSError) as error:
        problem = getattr(error, "strerror", None) or str(error)
    except Exception:  # a damaged pickle can raise any exception
        problem = "it is not a valid pickle of lists and numbers"
    raise InputError(f"cannot read {path}: {problem}")


def _convert_arrays(value: Any, depth: int = 1) -> Any:
    if isinstance(value, _NumpyStub):
        _, shape, dtype_stub, is_fortran, data = value.state
        value = (
            data
            if isinstance(data, list)
            else _decode_array(data, dtype_stub, shape, "CF"[is_fortran])
        )
    if depth and isinstance(value, list):
        return [_convert_arrays(item, depth - 1) for item in value]
    return value
