"""Selects and labels the keys that a report shows. No other module sees the excluded keys."""

import textwrap
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ehr.codes.keys import split_key
from ..ehr.inference.code_vectors import CodeVectors
from ..evaluation.lookup import normalize_vectors
from ..text.vectors.term_vectors import TermVectors
from ..vectors.exports import describe_key
from ..vectors.privacy import get_count_unit, get_key_counts

_MAX_DEFINITION_LENGTH = 240


@dataclass(frozen=True)
class Entries:
    """The selected keys and their vectors, in descending order of frequency."""

    keys: list[str]
    vectors: NDArray[np.float32]
    unit_vectors: NDArray[np.float32]
    #: "code", "term" or "key".
    key_type: str
    #: The number of excluded keys, by reason.
    excluded_counts: dict[str, int]
    #: Non-empty if the vectors have no patient counts, so that rare keys may remain.
    privacy_warning: str


def select_entries(wv: Any, min_patients: int, max_keys: int) -> Entries:
    """Select the most frequent keys that have `min_patients` and a finite, nonzero vector."""
    key_type = (
        "code" if isinstance(wv, CodeVectors) else "term" if isinstance(wv, TermVectors) else "key"
    )
    vectors = np.asarray(wv.vectors[: len(wv)], np.float32)
    patient_counts, occurrence_counts = get_key_counts(wv, "patients"), get_key_counts(wv)
    unit = get_count_unit(wv)
    rare_reason, privacy_warning = f"seen in fewer than {min_patients} {unit}", ""
    if unit != "patients" and min_patients > 1:
        counted = unit if "patients" in unit else f"{unit}, not patients"
        privacy_warning = (
            f"These vectors count {counted}, so a {key_type} that is shown may "
            f"come from fewer than {min_patients} patients."
        )
    if patient_counts is None and min_patients > 1:
        rare_reason = f"seen fewer than {min_patients} times"
        if occurrence_counts is None:
            privacy_warning = "These vectors contain no counts, so rare keys could not be left out."
        warnings.warn(privacy_warning, stacklevel=3)
    counts = occurrence_counts if patient_counts is None else patient_counts
    is_frequent = np.full(len(vectors), True) if counts is None else counts >= min_patients
    candidates = np.flatnonzero(
        is_frequent & vectors.any(axis=1) & np.isfinite(vectors).all(axis=1)
    )
    if occurrence_counts is not None:
        candidates = candidates[np.argsort(-occurrence_counts[candidates], kind="stable")]
    rows = candidates[:max_keys]
    excluded_counts = {
        rare_reason: int(np.count_nonzero(~is_frequent)),
        "with a vector that is all zeros or not finite": int(is_frequent.sum()) - len(candidates),
        f"beyond the {max_keys:,} most frequent": len(candidates) - len(rows),
    }
    return Entries(
        keys=[str(wv.index_to_key[row]) for row in rows],
        vectors=vectors[rows],
        unit_vectors=normalize_vectors(vectors[rows]).astype(np.float32),
        key_type=key_type,
        excluded_counts={reason: count for reason, count in excluded_counts.items() if count},
        privacy_warning=privacy_warning,
    )


def create_labels(wv: Any, keys: Sequence[str]) -> dict[str, list[str]]:
    """Return each key's display name, definition, and code (empty if it equals the name)."""
    names, definitions = [describe_key(wv, key) for key in keys], [""] * len(keys)
    if isinstance(wv, TermVectors):
        for row, key in enumerate(keys):
            # The definition of a learned abbreviation can come from a single patient's note.
            concepts = () if key in wv.tokenizer.abbreviations else wv.tokenizer.concepts(key)
            is_concept_id = wv.tokenizer.emit == "concepts" and concepts and concepts[0].terms
            names[row] = concepts[0].terms[0] if is_concept_id else key.replace("_", " ")
            text = next((text for concept in concepts for text in concept.definitions), "")
            definitions[row] = textwrap.shorten(text, _MAX_DEFINITION_LENGTH, placeholder=" ...")
    # Codes of the most frequent system are shown without their system prefix.
    system_counts = Counter(split_key(key)[0] for key in keys)
    prefix = f"{max(system_counts, key=system_counts.__getitem__, default='')}/"
    codes = [
        "" if name in ("", key, key.replace("_", " ")) else key.removeprefix(prefix)
        for key, name in zip(keys, names, strict=True)
    ]
    names = [name or key for key, name in zip(keys, names, strict=True)]
    return {"keys": list(keys), "names": names, "codes": codes, "definitions": definitions}
