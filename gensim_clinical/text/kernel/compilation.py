"""Numba decorators for the training kernel. All use of Numba's private options is here."""

from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

from ...jit import compile_function

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Numba's cache tracks only the source file of the compiled function, and survives an upgrade.
_KERNEL_SOURCE = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
# `_nrt=False` disables reference counting, whose atomic operations would slow the inner loops.
_PRIVATE_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def compile_entry_point(function: _Function) -> _Function:
    """Apply `compile_function` with a cache key that covers every module of the kernel."""
    function.__qualname__ += f"_{blake2b(_KERNEL_SOURCE, digest_size=4).hexdigest()}"
    return compile_function(function)


def compile_inline(function: _Function) -> _Function:
    """Compile a function that only compiled code calls. It cannot allocate arrays."""
    decorator = njit(forceinline=True, error_model="numpy", **_PRIVATE_OPTIONS)
    return cast(_Function, decorator(function))
