"""Copies of a model's variables, which are kept until one of the variables changes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras

from ...errors import InputError
from . import private_api

_Result = TypeVar("_Result")


class WeightCache:
    """Caches a copy of each of some named, disjoint groups of variables."""

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Callable[[], bool], Any]] = {}

    def get_copy(
        self,
        name: str,
        model: keras.Model,
        get_variables: Callable[[], Sequence[keras.Variable]],
        copy_values: Callable[[], _Result],
    ) -> _Result:
        """Return `copy_values()`, which is the same object until one of the variables changes.

        The cost of the test does not depend on the size of the variables.
        """
        value: _Result
        if entry := self._copies.get(name):
            is_unchanged, value = entry
            if is_unchanged():
                return value
        variables = get_variables()
        if not private_api.attach_values(model, variables):
            raise InputError(
                "on JAX, another model's fit holds these weights during an epoch: "
                "read the callback's self.model first, which makes Keras attach them"
            )
        with private_api.watch_variables(variables) as is_unchanged:
            value = copy_values()
        self._copies[name] = is_unchanged, value
        return value
