"""Just-in-time compilation with Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compile_function(function: _Function) -> _Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Only a change to the function's source file invalidates the cache, so define its callees there.
    """
    jit = partial(njit, function, nogil=True, error_model="numpy")
    try:
        return cast(_Function, jit(cache=True))
    except RuntimeError:  # no cache directory is writable, so each process compiles
        return cast(_Function, jit())
