"""Validation of the settings, memory use and weights of the text models."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...errors import InputError, check_limit
from ..kernel.rows import FloatArray

_MIN_SETTINGS = {"vector_size": 1, "window": 1, "negative": 0}
_MAX_SETTINGS = {"vector_size": 4_096, "window": 10**9, "negative": 10_000, "workers": 4_096}
_MAX_WEIGHT = 1e15  # products of larger weights overflow
_MIN_INITIAL_ALPHA = 1e-4  # gensim's default final rate, at which new vectors stay random
# The mean absolute logit of frequent words is below 5 after stable training, and over 80 otherwise.
_MAX_MEAN_LOGIT = 30
_LOGIT_SAMPLE_SIZE = 200


def validate_settings(settings: Mapping[str, Any]) -> None:
    for name, minimum in _MIN_SETTINGS.items():
        if int(settings[name]) < minimum:
            raise InputError(f"{name} must be at least {minimum}, got {settings[name]}")
    for name, maximum in _MAX_SETTINGS.items():
        check_limit(name, int(settings[name]), maximum)
    if not (settings["sample"] or 0) >= 0:
        raise InputError(f"sample must be at least 0, got {settings['sample']}")
    if not np.isfinite(settings["ns_exponent"]):
        raise InputError(f"ns_exponent must be finite, got {settings['ns_exponent']}")
    _validate_learning_rate("alpha", settings["alpha"])
    _validate_learning_rate("min_alpha", settings["min_alpha"], is_final=True)


def _validate_learning_rate(name: str, value: Any, *, is_final: bool = False) -> None:
    """Raise `InputError` unless `value` is in (0, 1], or in [0, 1] for the end of a schedule."""
    if not (0 < float(value) <= 1 or (is_final and float(value) == 0)):
        minimum = "at least 0" if is_final else "greater than 0"
        raise InputError(f"{name} must be finite, {minimum} and at most 1, got {value}")


def validate_initial_alpha(alpha: Any) -> None:
    if float(alpha) < _MIN_INITIAL_ALPHA:
        raise InputError(f"alpha must be at least {_MIN_INITIAL_ALPHA} in a new model, got {alpha}")


def check_memory(row_count: int, vector_size: int, table_count: int) -> None:
    """Raise `InputError` if the tables exceed physical memory, on systems that report its size."""
    if hasattr(os, "sysconf"):
        check_limit(
            f"the memory in MB for {row_count:,} vectors of vector_size {vector_size:,}",
            4 * row_count * vector_size * table_count // 10**6,
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 10**6,
            "that is the physical memory, so lower vector_size or raise min_count",
        )


def _suggest_lower_rate(model: Any) -> str:
    """Name the higher end of the model's learning rate schedule."""
    name = "min_alpha" if model.min_alpha > model.alpha else "alpha"
    return f"lower {name}, which is {getattr(model, name)}"


def check_divergence(tables: Iterable[FloatArray], model: Any) -> None:
    """Raise `InputError` if a weight is not finite or is close to overflow."""
    for table in tables:
        if not np.abs([table.min(initial=0), table.max(initial=0)]).max() < _MAX_WEIGHT:
            raise InputError(
                f"training diverged: some weights exceed {_MAX_WEIGHT:g} or are not finite; "
                f"{_suggest_lower_rate(model)}"
            )


def check_saturation(input_rows: FloatArray, output_rows: FloatArray, model: Any) -> None:
    """Raise `InputError` if training oscillated, which leaves finite but meaningless weights."""
    logits = input_rows[:_LOGIT_SAMPLE_SIZE] @ output_rows[:_LOGIT_SAMPLE_SIZE].T
    if np.abs(logits).sum() > _MAX_MEAN_LOGIT * logits.size:
        raise InputError(
            f"training diverged: the mean absolute logit of frequent words exceeds "
            f"{_MAX_MEAN_LOGIT}; {_suggest_lower_rate(model)}"
        )


def check_vocabulary_size(model: Any) -> None:
    """Raise `ValueError` if `model.wv` has keys that `build_vocab` did not add."""
    per_word_arrays = [model.wv.expandos["sample_int"]]
    if model.hs:
        per_word_arrays.append(model.wv.expandos["point"])
    if model.negative:
        per_word_arrays.append(model.cum_table)
    for array in per_word_arrays:
        if len(array) != len(model.wv):
            raise ValueError(
                f"the model can train {len(array)} words but wv contains {len(model.wv)}: "
                "add words with build_vocab(update=True)"
            )


def require_trainable_array(owner: Any, name: str, row_count: int, vector_size: int) -> FloatArray:
    """Convert `owner.name` to a writable, contiguous float32 array, and return it.

    The shape is validated here because the kernel has no bounds checks.
    """
    array: FloatArray = np.require(getattr(owner, name), np.float32, ["C", "W", "A"])
    if array.ndim != 2 or len(array) < row_count or array.shape[1] != vector_size:
        raise ValueError(f"{name} must have shape {(row_count, vector_size)}, got {array.shape}")
    setattr(owner, name, array)
    return array
