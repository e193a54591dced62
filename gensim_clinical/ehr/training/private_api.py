"""Every use of a private name of Keras or a backend. pyproject.toml bounds their versions."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from operator import is_
from typing import Any

import keras

#: Yields a function that returns False if a variable may have changed since the block began.
_Watch = AbstractContextManager[Callable[[], bool]]

# A DLPack capsule points to a structure that starts with the address of the data.
_open_capsule = ctypes.PYFUNCTYPE(
    ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


@contextmanager
def disable_keras_distribution(model: Any, default_strategy: Any) -> Iterator[None]:
    """Make Keras's loops pass each dataset element to the step function unsplit."""
    attributes = vars(model)
    overrides = {
        "_distribute_strategy": default_strategy,
        # The model is already built, and this method would average a batch over the replicas.
        "_maybe_symbolic_build": lambda *args, **kwargs: None,
    }
    originals = {name: attributes[name] for name in overrides if name in attributes}
    attributes.update(overrides)
    try:
        yield
    finally:
        for name in overrides:
            del attributes[name]
        attributes.update(originals)


def abort_cluster(message: str) -> None:
    """Make the pending collective operations of all workers fail with `message`."""
    from tensorflow import errors
    from tensorflow.python.eager.context import context

    with suppress(errors.OpError):
        context().report_error_to_cluster(errors.ABORTED, message)


def attach_values(model: Any, variables: Sequence[Any]) -> bool:
    """Return whether `variables` have values, after restoring those that JAX's `fit` detached."""
    if any(variable._value is None for variable in variables):
        model.jax_state_sync()
    return all(variable._value is not None for variable in variables)


def watch_variables(variables: Sequence[Any]) -> _Watch:
    """Return a context in which to copy `variables`. It yields a test that they are unchanged.

    The test takes constant time per variable. It can report a change that left the values equal.
    """
    watchers = {"tensorflow": _watch_buffers, "torch": _watch_storages}
    return watchers.get(keras.backend.backend(), _watch_arrays)(variables)


def _watch_arrays(variables: Sequence[Any]) -> _Watch:
    """JAX: arrays are immutable, so an assignment replaces the object."""

    def get_arrays() -> list[Any]:
        return [None if variable._value is None else variable.value for variable in variables]

    arrays = get_arrays()
    return nullcontext(lambda: all(map(is_, arrays, get_arrays())))


def _watch_buffers(variables: Sequence[Any]) -> _Watch:
    """TensorFlow: while a tensor that was read is alive, a write moves the variable's buffer."""
    import tensorflow as tf
    from tensorflow.python.eager.context import context
    from tensorflow.python.pywrap_tfe import TFE_Py_FastPathExecute, TFE_ToDlpackCapsule

    # A mirrored variable has equal `values` on all devices.
    resources = [getattr(variable.value, "values", [variable.value])[0] for variable in variables]
    handles = [resource.handle for resource in resources]
    dtypes = [resource.dtype.as_datatype_enum for resource in resources]
    # One operation reads all variables, because its dispatch is most of the cost.
    operation = context(), "_ReadVariablesOp", None, handles, "dtypes", dtypes

    def read_buffers() -> tuple[list[Any], list[Any]]:
        tensors = TFE_Py_FastPathExecute(*operation)
        capsules = map(TFE_ToDlpackCapsule, tensors)
        return tensors, [_open_capsule(capsule, b"dltensor")[0] for capsule in capsules]

    try:
        snapshot = read_buffers()
    except tf.errors.OpError:  # DLPack has no type for a plugin's device
        return nullcontext(lambda: False)
    return nullcontext(lambda: read_buffers()[1] == snapshot[1])


@contextmanager
def _watch_storages(variables: Sequence[Any]) -> Iterator[Callable[[], bool]]:
    """PyTorch: the version counter misses a write through `.data`, but copy-on-write does not.

    A lazy clone marks a storage as copy-on-write, and the next write clears that mark. The clone
    is discarded, so that the write copies nothing.
    """
    import torch

    def get_versions() -> list[tuple[int, Any]]:
        return [(item._value._version, item._value.untyped_storage()) for item in variables]

    def is_unchanged() -> bool:
        is_marked = (torch._C._is_cow_tensor(variable._value) for variable in variables)
        return all(is_marked) and get_versions() == versions

    versions = get_versions()
    yield is_unchanged
    # After the block, because a conversion to NumPy clears the mark too.
    for variable in variables:
        with suppress(RuntimeError):  # shared memory cannot be marked, so it counts as changed
            variable._value.detach()._lazy_clone()


def get_adam_moments(optimizer: Any, variable: Any) -> tuple[Any, Any]:
    """Return the momentum and the velocity that a built Adam optimizer keeps for `variable`."""
    index = optimizer._get_variable_index(variable)
    return optimizer._momentums[index], optimizer._velocities[index]
