"""Objects that are built from a model's arrays once, and not on every call."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class ResultCache:
    """Keeps the last result of each function."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[Sequence[Any], Any]] = {}

    def get_result(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Return `function(*arguments)`, which is cached until an argument is another object."""
        entry = self._entries.get(function)
        if entry is None or not all(map(is_, entry[0], arguments)):
            entry = self._entries[function] = arguments, function(*arguments)
        result: _Result = entry[1]
        return result
