"""Column names, and detection of the header row."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median_high, median_low

from .options import ReadOptions

SAMPLE_ROW_COUNT = 100
_MAX_NAME_LENGTH = 200


def normalize_column_name(name: object) -> str:
    """Return `name` case-folded, with one underscore for each run of spaces and underscores."""
    text = unicodedata.normalize("NFKC", str(name)).strip(" '\t\r\n\ufeff")
    return re.sub(r"[\s_]+", "_", text).casefold()


def count_expected_names(row: Sequence[str], expected_names: Sequence[str]) -> int:
    """Return how many of `expected_names` are cells of `row`."""
    names = {normalize_column_name(cell) for cell in row if len(cell) < _MAX_NAME_LENGTH}
    return len(names.intersection(map(normalize_column_name, expected_names)))


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[list[str], int]:
    """Return the column names in a table's first `rows`, and the index of its first data row."""
    value_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    median_count = median_high([count for count in value_counts if count > 1] or [1])
    if not options.header:
        index = next(i for i, count in enumerate(value_counts) if count >= min(median_count, 2))
        return [str(number + 1) for number in range(len(rows[index]))], index
    width = median_low(len(row) for row, count in zip(rows, value_counts, strict=True) if count)

    def score_row(index: int) -> tuple[int, bool, bool]:
        row, count = rows[index], value_counts[index]
        # A title has fewer values than the rows below it. A pandas index column has no name.
        has_unnamed_index = count > 1 and not row[0].strip()
        is_complete = len(row) >= width and count + has_unnamed_index >= median_count
        return count_expected_names(row, options.expect), is_complete, count > 0

    index = max(range(len(rows)), key=score_row)
    return [cell.strip() for cell in rows[index]], index + 1
