"""The concepts that describe codes. Those of a bundled ICD release are constructed on demand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol

from scipy import sparse

from ...glossary.concepts import Concept


class DescriptionTable(Protocol):
    """The columns of the definition source `icd`, which has a concept for each key."""

    keys: list[str]
    texts: list[str]
    #: The indicator matrix of shape (keys, texts) of each concept's definitions.
    definitions: sparse.csr_array

    def get_concept(self, index: int) -> Concept: ...


@dataclass
class CodeConcepts(Mapping[str, list[Concept]]):
    """Maps keys to concepts: those in `constructed`, and then those in `table_indices`."""

    constructed: dict[str, list[Concept]] = field(default_factory=dict)
    table: DescriptionTable | None = None
    #: The index in `table` of each other key.
    table_indices: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, key: str) -> list[Concept]:
        if self.table is None or key in self.constructed:
            return self.constructed[key]
        return [self.table.get_concept(self.table_indices[key])]

    def __iter__(self) -> Iterator[str]:
        return chain(self.constructed, self.table_indices)

    def __len__(self) -> int:
        return len(self.constructed) + len(self.table_indices)
