"""Validation of options that several visit evaluators have."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import check_minimum


def parse_integers(name: str, value: Sequence[int] | int, minimum: int) -> list[int]:
    """Return one or more integers of at least `minimum`, which may be given as text, as a list."""
    items = [value] if isinstance(value, str) or not np.iterable(value) else list(value)
    integers: list[Any] = [
        int(item) if isinstance(item, str) and item.isdecimal() else item for item in items
    ]
    for integer in integers or [None]:
        check_minimum(minimum, **{name: integer})
    return integers
