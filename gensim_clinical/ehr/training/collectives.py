"""Byte messages and errors exchanged among the workers of a TensorFlow cluster."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .private_api import abort_cluster

_Error = TypeVar("_Error", bound=BaseException)
_GROUP_KEY = 2**30  # a strategy numbers its groups from 1
_MAX_CHUNK_LENGTH = 2**19  # in int64 values
_FAILURE_PATTERN = r"worker \d+ failed with \w+"


def gather_bytes(message: bytes, worker_index: int, worker_count: int) -> list[bytes]:
    """Return each worker's `message`. Messages are sent in chunks padded to one length."""
    header = np.array([worker_index, len(message)], np.int64)
    indices, sizes = _gather_rows(header, worker_count).T
    chunk_size = 8 * min(1 << (int(sizes.max()) // 8).bit_length(), _MAX_CHUNK_LENGTH)
    chunks: list[list[bytes]] = [[] for _ in sizes]
    for start in range(0, sizes.max(), chunk_size):
        chunk = message[start : start + chunk_size].ljust(chunk_size, b"\0")
        rows = _gather_rows(np.frombuffer(chunk, np.int64), worker_count)
        for index, size, row in zip(indices, sizes, rows, strict=True):
            chunks[index].append(row.tobytes()[: max(size - start, 0)])
    return [b"".join(worker_chunks) for worker_chunks in chunks]


def _gather_rows(row: NDArray[np.int64], worker_count: int) -> NDArray[np.int64]:
    """Return each worker's `row`. `Strategy.gather` would be traced again at every call."""
    import tensorflow as tf

    with tf.device("CPU:0"):
        rows = tf.raw_ops.CollectiveGatherV2(
            input=row[None],
            group_size=worker_count,
            group_key=_GROUP_KEY,
            instance_key=len(row),  # an instance key is bound to one shape
            ordering_token=[],
        )
    return np.asarray(rows)


@contextmanager
def propagate_errors(worker_index: int) -> Iterator[None]:
    """Abort the cluster if this worker fails, and raise `ConnectionError` if another does."""
    from tensorflow import errors

    try:
        yield
    except (
        errors.UnavailableError,
        errors.AbortedError,
        errors.CancelledError,
        errors.DeadlineExceededError,
    ) as error:
        failure = re.search(_FAILURE_PATTERN, error.message)
        cause = f"{failure[0]} (see its output)" if failure else "another worker has stopped"
        advice = "start all workers again, and they resume from any checkpoint"
        raise mark_propagated(ConnectionError(f"{cause}: {advice}")) from error
    except BaseException as error:
        if not vars(error).get("is_propagated"):
            # Only the type is sent, because a library's message could quote patient data.
            abort_cluster(f"worker {worker_index} failed with {type(error).__name__}")
        mark_propagated(error)
        raise


def mark_propagated(error: _Error) -> _Error:
    """Mark `error` as raised on all workers, so that it does not abort the cluster."""
    vars(error)["is_propagated"] = True
    return error
