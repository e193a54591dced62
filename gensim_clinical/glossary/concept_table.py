"""The concepts of a glossary, stored as one array of strings."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain, islice, repeat

import numpy as np
from numpy.typing import NDArray

from .concepts import ID, TERMS, ConceptRow, merge_rows
from .normalization import normalize_text
from .strings import Arrays, StringArray, compact_integers, create_view, encode_strings

_FIELD_COUNT = 5
_TERMS_PER_CHUNK = 1 << 14
# In an uppercase glossary, only a term of at most this length is an abbreviation.
_MAX_UPPERCASE_ABBREVIATION_LENGTH = 3
_MAX_ABBREVIATION_LENGTH = 5


def encode_concepts(rows: Iterable[ConceptRow]) -> Arrays:
    """Return the arrays of a `ConceptTable`. Rows with the same id merge at the first's index."""
    ids: set[str] = set()
    repeated_rows: defaultdict[str, list[ConceptRow]] = defaultdict(list)
    field_sizes = array("I", [0])

    def iter_fields() -> Iterator[tuple[str, ...]]:
        for row in rows:
            if row[ID] in ids:
                repeated_rows[row[ID]].append(row)
            else:
                ids.add(row[ID])
                fields = (row[ID],), *row[TERMS:]
                field_sizes.extend(map(len, fields))
                yield from fields

    arrays = encode_strings("concepts.strings", chain.from_iterable(iter_fields()))
    arrays["concepts.field_offsets"] = compact_integers(np.cumsum(field_sizes))
    if not repeated_rows:
        return arrays
    return encode_concepts(
        merge_rows(row, *repeated_rows[row[ID]]) if row[ID] in repeated_rows else row
        for row in ConceptTable(arrays)
    )


class ConceptTable:
    """An immutable sequence of rows, which are decoded on access.

    Field f of row r consists of the strings from `field_offsets[5 * r + f]` to the next offset.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = [arrays[name] for name in sorted(arrays) if name.startswith("concepts.")]
        self._strings = StringArray("concepts.strings", arrays)
        self._offsets = create_view(arrays["concepts.field_offsets"])

    def __len__(self) -> int:
        return len(self._offsets) // _FIELD_COUNT

    def __getitem__(self, index: int) -> ConceptRow:
        start = _FIELD_COUNT * range(len(self))[index]
        first, _, definitions, types, codes, stop = self._offsets[start : start + _FIELD_COUNT + 1]
        strings = tuple(self._strings.decode_range(first, stop))
        return (
            strings[0],
            strings[1 : definitions - first],
            strings[definitions - first : types - first],
            strings[types - first : codes - first],
            strings[codes - first :],
        )

    def __iter__(self) -> Iterator[ConceptRow]:
        return map(self.__getitem__, range(len(self)))

    def compute_digest(self) -> str:
        """Return a digest of the rows."""
        return sha256(b"".join(sha256(part.data).digest() for part in self._arrays)).hexdigest()

    def get_id(self, index: int) -> str:
        return self._strings[self._offsets[_FIELD_COUNT * index]]

    def count_strings(self, field: int) -> NDArray[np.intp]:
        """Return the number of strings in `field` of each row."""
        return np.diff(self._offsets)[field::_FIELD_COUNT].astype(np.intp)

    def get_cell(self, index: int, field: int) -> list[str]:
        """Return the strings in `field` of a row, without decoding the other fields."""
        start = _FIELD_COUNT * index + field
        return self._strings.decode_range(self._offsets[start], self._offsets[start + 1])

    def iter_cells(self, field: int) -> Iterator[list[str]]:
        return map(self.get_cell, range(len(self)), repeat(field))

    def iter_field(self, field: int) -> Iterator[str]:
        return chain.from_iterable(self.iter_cells(field))

    def iter_row_indices(self, field: int) -> Iterator[int]:
        """Yield the index of the row of each string of `iter_field`."""
        indices = compact_integers(np.arange(len(self))).repeat(self.count_strings(field))
        return iter(create_view(indices))

    def iter_normalized_terms(self) -> Iterator[str]:
        is_uppercase = is_uppercase_glossary(self.iter_field(TERMS))
        return normalize_terms(self.iter_field(TERMS), is_uppercase)


def is_uppercase_glossary(terms: Iterable[str]) -> bool:
    """Return whether all terms are in uppercase, including one that is no abbreviation."""
    has_long_term = False
    for term in terms:
        if term != term.upper():
            return False
        has_long_term |= term.isupper() and len(term) > _MAX_ABBREVIATION_LENGTH
    return has_long_term


def lowercase_term(term: str) -> str:
    """Return a term of an uppercase glossary in lowercase, unless it is an abbreviation."""
    if len(term) <= _MAX_UPPERCASE_ABBREVIATION_LENGTH:
        return term
    # The sign of "HIV-" is recognized only after an uppercase letter.
    return normalize_text(term).lower() if term.endswith("-") else term.lower()


def normalize_terms(terms: Iterable[str], is_uppercase: bool) -> Iterator[str]:
    """Yield each term normalized. One call of `normalize_text` processes many terms."""
    lines = (term.replace("\n", " ") for term in terms)
    while chunk := list(islice(lines, _TERMS_PER_CHUNK)):
        # A dash is a clause break only after a space or a line break.
        _, *normalized = normalize_text("\n".join(["", *chunk])).split("\n")
        yield from map(lowercase_term, normalized) if is_uppercase else normalized
