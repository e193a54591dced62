"""Detection of a forked child process, in which the backend's thread pools would deadlock."""

import os
from functools import cache


@cache
def get_backend_process_id() -> int:
    """Return the id of the process that first called this function, which a fork inherits."""
    return os.getpid()


def check_not_forked() -> None:
    """Raise `RuntimeError` if this process was forked from one that had created a model."""
    if get_backend_process_id() != os.getpid():
        raise RuntimeError(
            "Keras cannot run in a process that was forked after a model was created: start "
            "processes with multiprocessing.get_context('spawn'), or encode with model.frozen()"
        )
