"""The result type of the neighbours evaluator."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, SupportsIndex

from ..formatting import format_html_table, format_text_table
from .result import THIS_MODEL, Result


class Neighbours(Result):
    """A result that displays its `items` as one table per query, with one column per model."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle by module path. Existing pickles do too, so this class cannot be moved."""
        return object.__reduce_ex__(self, protocol)

    def _build_tables(self) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
        """Yield each query and its table: a header of model names, then rows of neighbours."""
        models = THIS_MODEL, *self.baselines
        columns_by_query: dict[str, dict[str, list[str]]] = {}
        for query, model, _, key, _ in zip(*self.items.values(), strict=True):
            columns_by_query.setdefault(query, {name: [] for name in models})[model].append(key)
        for query, columns in columns_by_query.items():
            yield query, [models, *zip_longest(*columns.values(), fillvalue="")]

    def __str__(self) -> str:
        """Return the tables of neighbours, then the scores."""
        tables = [f"{query}\n{format_text_table(rows)}" for query, rows in self._build_tables()]
        return "\n\n".join([*tables, super().__str__()])

    def _repr_html_(self) -> str:
        tables = [
            format_html_table(rows, header=header, caption=query)
            for query, (header, *rows) in self._build_tables()
        ]
        return "".join([*tables, super()._repr_html_()])
