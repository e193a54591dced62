"""The minimum patient counts of the keys in exports and reports."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import check_minimum

#: An export omits the keys that occur in fewer patients.
MIN_EXPORT_PATIENTS = 5


def get_key_counts(wv: Any, name: str = "count") -> NDArray[np.int64] | None:
    """Return the per-key counts `wv.expandos[name]`, or None. Keys added later get 0."""
    counts = np.asarray(getattr(wv, "expandos", {}).get(name, ()), np.int64)
    if not len(counts) or not len(wv):
        return None
    counts = counts[: len(wv)]
    # A word2vec file has no counts, so gensim sets them to n, n - 1, ..., 1.
    is_placeholder = name == "count" and np.array_equal(counts, np.arange(len(counts), 0, -1))
    return None if is_placeholder else np.pad(counts, (0, len(wv) - len(counts)))


def get_count_unit(wv: Any) -> str:
    """Return what `wv.expandos["patients"]` counts, or "occurrences" if it does not exist."""
    if get_key_counts(wv, "patients") is None:
        return "occurrences"
    return str(getattr(wv, "_patient_count_unit", "patients"))


def get_patient_counts(wv: Any) -> NDArray[np.int64] | None:
    """Return the per-key counts that exports compare with `min_patients`, or None."""
    counts = get_key_counts(wv, "patients")
    if counts is None and getattr(wv, "_keeps_rare_keys", False):
        return get_key_counts(wv)  # an upper bound on the patient counts
    return counts


def copy_patient_counts(source: Any, subset: Any) -> None:
    """Give each key of `subset` its count in `source`, or 0 if it has no row there."""
    if (counts := get_patient_counts(source)) is not None:
        rows = [source.get_index(key, -1) for key in subset.index_to_key]
        subset.expandos["patients"] = np.append(counts, 0)[rows]
        subset._patient_count_unit = get_count_unit(source)


def select_shareable_rows(wv: Any, min_patients: int) -> NDArray[np.intp]:
    """Return the rows of the keys that are not known to have fewer than `min_patients` patients."""
    check_minimum(0, min_patients=min_patients)
    if (counts := get_patient_counts(wv)) is None or min_patients <= 1:
        return np.arange(len(wv))
    return np.flatnonzero(counts >= min_patients)
