"""Independent copies of a model's code vectors, which cost nothing until they can be changed."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..data.vocabulary import Vocabulary
from .code_vectors import CodeVectors
from .result_cache import ResultCache

#: The members that neither change the vectors nor return a writable part of them.
_QUERY_NAMES = frozenset(
    {
        *("closer_than", "describe", "distance", "distances", "doesnt_match", "get_index"),
        *("get_mean_vector", "get_vecattr", "get_vector", "has_index_for", "most_similar"),
        *("most_similar_cosmul", "most_similar_to_given", "n_similarity", "rank"),
        *("similar_by_key", "similar_by_vector", "similar_by_word", "similarity"),
        *("__contains__", "__len__"),
    }
)


class CodeVectorMixin:
    """Gives a model its `wv`, and a cache for other objects that it builds from its arrays."""

    vocabulary: Vocabulary

    def _get_code_arrays(self) -> Mapping[str, Any]:
        """Return the arguments of `CodeVectors.compose`, as the same object until they change."""
        raise NotImplementedError

    @cached_property
    def _cache(self) -> ResultCache:
        return ResultCache()

    @property
    def wv(self) -> CodeVectors:
        """A copy of the current code vectors. Changing it does not change the model."""
        source = self._cache.get_result(_VectorSource, self.vocabulary, self._get_code_arrays())
        copy = object.__new__(_DeferredCopy)
        _get_state(copy).update(_source=source, _input_files=getattr(self, "_input_files", ()))
        return copy


class _VectorSource:
    """Composes the vectors on first use, because Keras reads every property when it saves."""

    def __init__(self, vocabulary: Vocabulary, arrays: Mapping[str, Any]) -> None:
        self._vocabulary, self._arrays = vocabulary, arrays

    @cached_property
    def contents(self) -> tuple[CodeVectors, dict[str, Any]]:
        """The shared vectors, and their attributes before any query cached a result."""
        vectors = CodeVectors.compose(self._vocabulary, **self._arrays)
        return vectors, dict(vars(vectors))


class _DeferredCopy(CodeVectors):
    """Queries the shared vectors until an attribute is read or set, which copies that attribute.

    Any other use copies the remaining attributes, and makes the object a plain `CodeVectors`.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return CodeVectors(*args, **kwargs)  # `type(wv)(...)` has no source to copy

    def __getattribute__(self, name: str) -> Any:
        state = _get_state(self)
        if name == "__class__":  # `isinstance` reads it
            return CodeVectors
        if source := state.get("_source"):  # another thread may have completed the copy
            shared, attributes = source.contents
            if name in _QUERY_NAMES and state.keys() == {"_source", "_input_files"}:
                return getattr(shared, name)
            for key in [name] if name in attributes else attributes:
                if key not in state:
                    state.setdefault(key, _copy_value(attributes[key]))
            if name not in attributes:
                object.__setattr__(self, "__class__", CodeVectors)
                state.pop("_source", None)
        return object.__getattribute__(self, name)

    def __contains__(self, key: Any) -> bool:
        return self.__contains__(key)  # operators bypass `__getattribute__`

    def __len__(self) -> int:
        return int(self.__len__())


def _get_state(copy: _DeferredCopy) -> dict[str, Any]:
    state: dict[str, Any] = object.__getattribute__(copy, "__dict__")
    return state


def _copy_value(value: Any) -> Any:
    """Copy an attribute as `deepcopy` would, without visiting each string and number."""
    if isinstance(value, dict) and isinstance(next(iter(value.values()), 0), list | np.ndarray):
        return {key: item.copy() for key, item in value.items()}
    return value.copy() if hasattr(value, "copy") else value
