"""Demographics and outcomes: one number or category per visit."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...errors import InputError
from ...tables.database import Database
from ...tables.numbers import read_numbers
from .records import list_columns
from .staging import StagingTable

_COUNT_SCHEMA = pa.schema({"label": pa.string(), "count": pa.int64()})


class AttributeCells(NamedTuple):
    """The non-missing cells of one attribute in one partition, dictionary-encoded."""

    visit_indices: NDArray[Any]
    label_indices: NDArray[Any]
    labels: pa.Array


class Attribute:
    """A demographic or an outcome, whose `columns` are (table, attribute index) pairs.

    Call `read_cells` for each partition, `infer_type` once, then `convert_cells` for each.
    """

    def __init__(self, role: str, name: str, columns: list[tuple[StagingTable, int]]) -> None:
        self.role, self.name, self.columns = role, name, columns
        self._label_counts = _COUNT_SCHEMA.empty_table()

    def read_cells(self, db: Database) -> AttributeCells:
        """Read the selected partition, and add its labels to the running counts."""
        query = " UNION ALL ".join(
            f"""SELECT visit_index::INTEGER, attribute{index} FROM {staging.name}_indexed
                WHERE attribute{index} IS NOT NULL"""
            for staging, index in self.columns
        )
        visit_indices, cells = db.sql(query).to_arrow_table().columns
        encoded = cells.dictionary_encode().combine_chunks()
        label_indices, labels = encoded.indices.to_numpy(), encoded.dictionary
        counts = pa.table([labels, np.bincount(label_indices)], schema=_COUNT_SCHEMA)
        label_groups = pa.concat_tables([self._label_counts, counts]).group_by("label")
        totals = label_groups.aggregate([("count", "sum")])
        self._label_counts = pa.table({"label": totals["label"], "count": totals["count_sum"]})
        return AttributeCells(visit_indices.to_numpy(), label_indices, labels)

    def read_late_times(self, db: Database) -> NDArray[Any]:
        """Return when each visit's last distinct value was recorded; NaT if by its first row."""
        cells = " UNION ALL ".join(
            f"""SELECT visit_index, attribute{index} AS label, time_value
                FROM {staging.name}_indexed WHERE attribute{index} IS NOT NULL"""
            for staging, index in self.columns
        )
        query = f"""
            SELECT make_timestamp(to_microseconds(if(known_time > first_time, known_time, NULL)))
            FROM visits LEFT JOIN (
                SELECT visit_index, max(label_time) AS known_time FROM (
                    SELECT visit_index, min(coalesce(time_value, '-inf'::DOUBLE)) AS label_time
                    FROM ({cells}) GROUP BY visit_index, label
                ) GROUP BY 1
            ) USING (visit_index) ORDER BY visit_index"""
        return np.asarray(db.sql(query).to_arrow_table().column(0).to_numpy())

    def infer_type(self) -> None:
        """Decide from the labels of all partitions whether the attribute is numeric."""
        labels, counts = self._label_counts.sort_by("label").columns
        self._labels = labels.combine_chunks()
        self._numbers = _parse_labels(self._labels, counts.to_numpy(), *self.columns[0])
        if self._numbers is None:
            self._dtype = pd.CategoricalDtype(self._labels.to_pandas())

    def convert_cells(self, cells: AttributeCells, visit_count: int, remarks: Counter[str]) -> Any:
        """Return one value per visit, as a float array or a `pd.Categorical`."""
        ranks = pc.index_in(cells.labels, self._labels).to_numpy()
        values = (ranks if self._numbers is None else self._numbers[ranks])[cells.label_indices]
        # The maximum does not depend on row order, and is true for a flag that any row sets.
        maxima, visit_indices = np.full(visit_count, np.nan), cells.visit_indices
        np.fmax.at(maxima, visit_indices, values.astype(float))
        conflict_count = len(np.unique(visit_indices[maxima[visit_indices] != values]))
        remarks[f"visits whose rows differ in {self.name}, with the greatest"] += conflict_count
        if self._numbers is not None:
            return maxima
        category_indices = np.nan_to_num(maxima, nan=-1).astype(int)
        return pd.Categorical.from_codes(category_indices, dtype=self._dtype)


def find_attributes(db: Database, staging_tables: Sequence[StagingTable]) -> list[Attribute]:
    """Return the demographics and outcomes. Each may have a column in several tables.

    A table of patients in which `where` matches no row has none.
    """
    columns: dict[tuple[str, str], list[tuple[StagingTable, int]]] = {}
    for staging in staging_tables:
        if staging.records.where and not staging.defines_visits and not staging.has_valid_rows(db):
            continue
        for index, (role, name, _) in enumerate(staging.attributes):
            columns.setdefault((role, name), []).append((staging, index))
    return [Attribute(role, name, sources) for (role, name), sources in columns.items()]


def _parse_labels(
    labels: pa.Array, counts: NDArray[Any], staging: StagingTable, attribute_index: int
) -> NDArray[np.float64] | None:
    """Return the numeric value of each label, or None if the attribute is categorical."""
    _, name, column = staging.attributes[attribute_index]
    is_zero_padded = pc.any(pc.match_substring_regex(labels, r"^0\d")).as_py()
    if is_zero_padded or {name, column} & set(list_columns(staging.records.categories)):
        return None
    booleans = pc.index_in(pc.utf8_lower(labels), pa.array(["false", "true"]))
    if not booleans.null_count:
        return np.asarray(booleans.to_numpy(), float)
    numbers = read_numbers(labels, staging.table, column)
    is_text = np.isnan(numbers)
    if not is_text.any():
        return numbers
    if counts[is_text].sum() < counts.sum() / 2:
        raise InputError(
            f"{staging.table.locate(column, labels.filter(is_text)[0].as_py())}: not a number, "
            "in a mostly numeric column; correct the cell, or add the column to categories="
        )
    return None
