"""Numeric encoding of demographic columns.

The statistics can be merged across workers and the encodings are saved as JSON, so that a saved
model loads without pandas or scikit-learn.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from .visits import Visits

if TYPE_CHECKING:
    import pandas as pd

MAX_CATEGORIES = 1000

#: The saved keys are `name`, and either `categories` or `mean`, `centre`, `scale`, `flag_missing`.
ColumnEncoding = dict[str, Any]
#: For each column, the `count` of non-missing values, and either `categories` or `mean`,
#: `squared_error` (summed about the mean), `min`, `max` and `is_binary`.
ColumnStatistics = dict[str, dict[str, Any]]


def compute_column_statistics(visits: Visits) -> ColumnStatistics:
    """Return the statistics of each demographic column, reading `visits` in parts."""
    statistics = (
        {name: _summarize_column(name, values) for name, values in get_columns(part).items()}
        for part in visits.parts()
    )
    return reduce(merge_column_statistics, statistics)


def merge_column_statistics(left: ColumnStatistics, right: ColumnStatistics) -> ColumnStatistics:
    """Return the statistics of the union of two disjoint sets of visits."""
    if left.keys() != right.keys():
        raise InputError(
            f"all visits must have the same demographics, got {list(left)} and {list(right)}"
        )
    return {name: _merge_summaries(name, left[name], right[name]) for name in left}


def build_encodings(
    statistics: ColumnStatistics, visit_count: int, patient_count: int
) -> list[ColumnEncoding]:
    """Return an encoding for each column: one-hot for categories, standardized for numbers."""
    # Categories are saved with a model, so a column of near-unique values would identify patients.
    limit = min(MAX_CATEGORIES, max(patient_count // 2, 20))
    encodings: list[ColumnEncoding] = []
    for name, summary in statistics.items():
        if "categories" in summary:
            categories = _sort_categories(name, summary["categories"], limit)
            encodings.append({"name": name, "categories": categories})
            continue
        # Standardizing a rare binary flag would make it dominate the other inputs.
        is_unscaled = summary["is_binary"] or summary["min"] == summary["max"]
        encoding = {
            "name": name,
            "mean": summary["mean"],
            "centre": 0.0 if summary["is_binary"] else summary["mean"],
            "scale": 1.0 if is_unscaled else (summary["squared_error"] / summary["count"]) ** 0.5,
            "flag_missing": summary["count"] < visit_count,
        }
        encodings.append(encoding)
    return encodings


def fit_encodings(visits: Visits) -> list[ColumnEncoding]:
    """Return an encoding for each demographic column of `visits`."""
    return build_encodings(compute_column_statistics(visits), len(visits), visits.n_patients)


def count_features(encodings: Sequence[ColumnEncoding]) -> int:
    """Return the number of columns that `encode_columns` produces."""
    return sum(
        len(encoding["categories"]) if "categories" in encoding else 1 + encoding["flag_missing"]
        for encoding in encodings
    )


def encode_columns(
    encodings: Sequence[ColumnEncoding], visits: Visits, missing_count: int = 0
) -> NDArray[np.float32]:
    """Return a row per visit, then `missing_count` rows in which every value is missing.

    A missing number is the mean; a missing or unknown category is all zeros.
    """
    features: list[NDArray[Any]] = []
    for encoding, values in _select_columns(encodings, visits):
        if "categories" in encoding:
            indices = np.append(_get_category_indices(encoding, values), np.full(missing_count, -1))
            features += [indices == index for index in range(len(encoding["categories"]))]
        else:
            numbers = _convert_to_numbers(encoding["name"], values)
            numbers = np.append(numbers, np.full(missing_count, np.nan))
            is_missing = ~np.isfinite(numbers)
            imputed = np.where(is_missing, encoding["mean"], numbers)
            features.append((imputed - encoding["centre"]) / encoding["scale"])
            features += [is_missing] if encoding["flag_missing"] else []
    if not features:
        return np.empty((len(visits) + missing_count, 0), np.float32)
    return np.stack(features, axis=1, dtype=np.float32)


def check_columns(encodings: Sequence[ColumnEncoding], visits: Visits) -> None:
    """Reject values that cannot be encoded, and warn about values that training did not have."""
    problem_counts: Counter[str] = Counter()
    for part in visits.parts() if encodings else ():
        for encoding, values in _select_columns(encodings, part):
            name = encoding["name"]
            if "categories" in encoding:
                is_unknown = (_get_category_indices(encoding, values) < 0) & ~values.array.isna()
                problem = f"a category of {name!r} that training never saw, which counts as missing"
                problem_counts[problem] += int(is_unknown.sum())
            else:
                is_missing = ~np.isfinite(_convert_to_numbers(name, values))
                problem = f"no {name!r}, which was never missing in training; its mean is used"
                problem_counts[problem] += 0 if encoding["flag_missing"] else int(is_missing.sum())
    for problem, count in (+problem_counts).items():
        warnings.warn(f"{count:,} of {len(visits):,} visits have {problem}", stacklevel=4)


def get_columns(visits: Visits) -> dict[str, pd.Series]:
    """Return the demographic columns by name."""
    frame = visits.demographics
    return {} if frame is None else {str(name): values for name, values in frame.items()}


def _select_columns(
    encodings: Sequence[ColumnEncoding], visits: Visits
) -> list[tuple[ColumnEncoding, pd.Series]]:
    columns = get_columns(visits)
    if missing := [encoding["name"] for encoding in encodings if encoding["name"] not in columns]:
        raise InputError(f"the model needs the demographics {missing}, which these visits lack")
    return [(encoding, columns[encoding["name"]]) for encoding in encodings]


def _summarize_column(name: str, values: pd.Series) -> dict[str, Any]:
    from pandas.api.types import is_numeric_dtype

    if not is_numeric_dtype(values):
        categories = _sort_categories(name, _factorize_as_text(values)[1])
        return {"count": int(values.count()), "categories": categories}
    numbers = _convert_to_numbers(name, values)
    count = int(np.isfinite(numbers).sum())
    numbers = numbers[np.isfinite(numbers)] if count else np.zeros(1)
    return {
        "count": count,
        "mean": float(numbers.mean()),
        "squared_error": float(numbers.var()) * count,
        "min": float(numbers.min()),
        "max": float(numbers.max()),
        "is_binary": bool(np.isin(numbers, (0, 1)).all()),
    }


def _merge_summaries(name: str, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
    if not (left["count"] and right["count"]):
        return right if right["count"] else left
    if left.keys() != right.keys():
        raise InputError(
            f"the demographic column {name!r} contains numbers in some visits and categories in "
            "others, so categories= must include it"
        )
    count = left["count"] + right["count"]
    if "categories" in left:
        categories = _sort_categories(name, left["categories"] + right["categories"])
        return {"count": count, "categories": categories}
    # The pairwise update of mean and variance.
    delta, weight = right["mean"] - left["mean"], right["count"] / count
    correction = delta**2 * weight * left["count"]
    return {
        "count": count,
        "mean": left["mean"] + delta * weight,
        "squared_error": left["squared_error"] + right["squared_error"] + correction,
        "min": min(left["min"], right["min"]),
        "max": max(left["max"], right["max"]),
        "is_binary": left["is_binary"] and right["is_binary"],
    }


def _sort_categories(name: str, categories: list[str], limit: int | None = None) -> list[str]:
    """Return the distinct `categories` in order, or raise if there are more than `limit`."""
    limit = limit or MAX_CATEGORIES
    if len(distinct := sorted(set(categories))) > limit:
        raise InputError(
            f"the demographic column {name!r} must be numeric or have at most "
            f"{limit:,} categories, and has {len(distinct):,} or more"
        )
    return distinct


def _get_category_indices(encoding: ColumnEncoding, values: pd.Series) -> NDArray[np.intp]:
    """Return each value's index in the encoding's categories, or -1."""
    label_indices, labels = _factorize_as_text(values)
    indices = {category: index for index, category in enumerate(encoding["categories"])}
    return np.array([*(indices.get(label, -1) for label in labels), -1])[label_indices]


def _factorize_as_text(values: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Factorize `values` into indices (-1 if missing) and normalized labels: 1.0 becomes "1"."""
    indices, uniques = values.factorize()
    labels = (int(x) if isinstance(x, float) and x.is_integer() else x for x in uniques)
    return indices, [str(label).strip().casefold() for label in labels]


def _convert_to_numbers(name: str, values: pd.Series) -> NDArray[np.float64]:
    import pandas as pd

    numbers = values if values.dtype.kind in "biuf" else pd.to_numeric(values, errors="coerce")
    if invalid_count := int(numbers.array.isna().sum() - values.array.isna().sum()):
        raise InputError(
            f"the demographic column {name!r} was numeric in training, "
            f"but {invalid_count:,} of its cells are not numbers"
        )
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))
