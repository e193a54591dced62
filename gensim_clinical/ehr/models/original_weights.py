"""Reads the weights that the original med2vec program saves."""

import os
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..codes.code_concepts import CodeConcepts
from ..codes.descriptions import (
    CompositionWeights,
    Definitions,
    build_composition,
    find_concepts,
    format_description,
)
from ..codes.groupers import GrouperLike, as_grouper
from ..codes.keys import code_key
from ..data.vocabulary import Vocabulary

_ARRAY_NAMES = ("W_emb", "b_emb", "W_hidden", "b_hidden", "W_output", "b_output")

Names = Sequence[str] | Mapping[str, int] | None


def read_weights(path: str | os.PathLike[str]) -> list[NDArray[np.float32]]:
    """Return the six arrays, in the order of a model's trainable weights. Nothing is unpickled."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            weights = [archive[name].astype(np.float32) for name in _ARRAY_NAMES]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} must be an .npz file of the numeric arrays {', '.join(_ARRAY_NAMES)}"
        ) from None
    kernels, biases = weights[::2], weights[1::2]
    if not (
        all(
            kernel.ndim == 2 and kernel.shape[1:] == bias.shape
            for kernel, bias in zip(kernels, biases, strict=True)
        )
        and len(kernels[1]) >= len(biases[0])
        and len(kernels[2]) == len(biases[1])
    ):
        shapes = [array.shape for array in weights]
        raise InputError(f"the arrays in {path} have incompatible shapes: {shapes}")
    return weights


def build_vocabulary(
    weights: Sequence[NDArray[np.float32]],
    codes: Names,
    groups: Names,
    grouper: GrouperLike | None,
    definitions: Definitions,
) -> tuple[Vocabulary, CompositionWeights]:
    """Return the vocabulary that `weights` imply. The file has neither names nor counts."""
    code_count, target_count = len(weights[0]), len(weights[5])
    # The authors' script for MIMIC-III writes ICD-9 diagnoses as D_428.0.
    keys = [
        code_key(name[2:], "ICD9CM") if name.startswith("D_") and name[2:] else name
        for name in _resolve_names("codes", codes, code_count)
    ]
    if groups is None and grouper is None and target_count == code_count:
        targets, members = keys, [[index] for index in range(code_count)]
    else:
        targets = _resolve_names("groups", groups, target_count)
        target_indices = {name: index for index, name in enumerate(targets)}
        code_groups = list(map(as_grouper([] if grouper is None else grouper), keys))
        if unknown_groups := {name for names in code_groups for name in names} - set(targets):
            raise InputError(
                f"grouper gives {len(unknown_groups):,} names that are not among groups"
            )
        members = [[target_indices[name] for name in names] for names in code_groups]
    concepts = find_concepts(keys, definitions)
    unscaled = {"mean": 0.0, "centre": 0.0, "scale": 1.0, "flag_missing": False}
    feature_count = len(weights[2]) - len(weights[1])
    vocabulary = Vocabulary(
        codes=keys,
        counts=[1] * code_count,
        n_visits=code_count,
        patients=[1] * code_count,
        descriptions=[format_description(key, concepts.get(key, ())) for key in keys],
        unseen=[],
        targets=targets,
        groups=members,
        demographics=[
            {"name": f"demographic_{index}", **unscaled} for index in range(feature_count)
        ],
    )
    return vocabulary, build_composition(
        keys, np.ones(code_count, np.int64), CodeConcepts(), beta=0
    )[0]


def _resolve_names(parameter: str, names: Names, count: int) -> list[str]:
    """Return `count` distinct names in index order. By default each name is its index."""
    if isinstance(names, Mapping):
        if sorted(names.values()) != list(range(count)):
            raise InputError(f"{parameter} must map names to each of the numbers 0 to {count - 1}")
        names = sorted(names, key=names.__getitem__)
    ordered_names = [str(name) for name in (range(count) if names is None else names)]
    if len(ordered_names) != count or len(set(ordered_names)) != count:
        raise InputError(
            f"{parameter} must contain {count:,} distinct names, "
            f"got {len(set(ordered_names)):,} in {len(ordered_names):,}"
        )
    return ordered_names
