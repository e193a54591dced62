"""Encoded demographics as of a time between visits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .demographics import ColumnEncoding, count_features, encode_columns, get_columns
from .visits import Visits

DAYS_PER_YEAR = 365.2425


def is_age(column: object) -> bool:
    """Return whether a numeric column of this name contains an age in years."""
    return str(column).lower() == "age"


class DatedDemographics:
    """The values of the last visit so far. A numeric column `age` increases with time, in years."""

    def __init__(self, encodings: Sequence[ColumnEncoding], visits: Visits) -> None:
        # The appended row has index -1, which denotes an empty history.
        self._rows = encode_columns(encodings, visits, missing_count=1)
        self._daily_increases: dict[int, NDArray[Any]] = {}
        for index, encoding in enumerate(encodings):
            if is_age(encoding["name"]) and "scale" in encoding:
                is_known = np.append(get_columns(visits)[encoding["name"]].notna(), False)
                increases = is_known / np.float32(encoding["scale"] * DAYS_PER_YEAR)
                self._daily_increases[count_features(encodings[:index])] = increases

    def encode(self, last_visits: NDArray[Any], elapsed_days: Any) -> NDArray[np.float32]:
        """Return a row for each of `last_visits`, `elapsed_days` later. -1 gives missing values."""
        rows: NDArray[np.float32] = self._rows[last_visits]
        for column, increases in self._daily_increases.items():
            rows[:, column] += increases[last_visits] * elapsed_days
        return rows
