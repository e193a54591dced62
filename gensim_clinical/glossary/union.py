"""The union of two glossaries, in which equal concepts share their definitions."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from ..errors import InputError
from .concept_table import (
    ConceptTable,
    encode_concepts,
    is_uppercase_glossary,
    lowercase_term,
    normalize_terms,
)
from .concepts import CODES, DEFINITIONS, ID, TERMS, ConceptRow, deduplicate_strings, merge_rows
from .normalization import make_cased_key
from .strings import Arrays

# A code of these systems identifies one meaning, whereas an ICD code classifies several.
_IDENTIFYING_SYSTEMS = ("MESH/", "RXNORM/", "SNOMED/", "UMLS/")
# A shorter number may be a row number. Identifiers of SNOMED CT have at least 6 digits.
_MIN_GLOBAL_ID_DIGITS = 6


def unite_tables(first: ConceptTable, second: ConceptTable) -> Arrays:
    """Merge the rows with the same id, and link the other rows that have the same meaning."""
    _validate_shared_ids(first, second)
    if not is_uppercase_glossary(chain(first.iter_field(TERMS), second.iter_field(TERMS))):
        first, second = _lowercase_terms(first), _lowercase_terms(second)
    linked_rows: defaultdict[int, list[ConceptRow]] = defaultdict(list)
    first_indices, second_indices = _index_unique_keys(first), _index_unique_keys(second)
    for key, first_index in first_indices.items():
        if (second_index := second_indices.get(key)) is not None:
            linked_rows[first_index].append(_select_definitions(second[second_index]))
            linked_rows[len(first) + second_index].append(_select_definitions(first[first_index]))
    return encode_concepts(
        merge_rows(row, *linked_rows[index]) if index in linked_rows else row
        for index, row in enumerate(chain(first, second))
    )


def _lowercase_terms(table: ConceptTable) -> ConceptTable:
    """Convert an uppercase glossary to one that matches the same text within any other."""
    if not is_uppercase_glossary(table.iter_field(TERMS)):
        return table
    rows = (
        (row[ID], deduplicate_strings(map(lowercase_term, row[TERMS])), *row[DEFINITIONS:])
        for row in table
    )
    return ConceptTable(encode_concepts(rows))


def _validate_shared_ids(first: ConceptTable, second: ConceptTable) -> None:
    """Reject a row number that the glossaries give to concepts with no common term or code."""
    numbered_rows = {row[ID]: row for row in _iter_numbered_rows(first)}
    for row in _iter_numbered_rows(second):
        if (other := numbered_rows.get(row[ID])) and other[TERMS] and row[TERMS]:
            names = set(map(str.casefold, other[TERMS] + other[CODES]))
            if names.isdisjoint(map(str.casefold, row[TERMS] + row[CODES])):
                raise InputError(
                    f"the concept id {row[ID]!r} is {other[TERMS][0]!r} in one glossary and "
                    f"{row[TERMS][0]!r} in the other: give the ids of one glossary a prefix, "
                    "or use Glossary([*first, *second]) if equal ids have equal meanings"
                )


def _iter_numbered_rows(rows: ConceptTable) -> Iterator[ConceptRow]:
    ids = enumerate(rows.iter_field(ID))
    return (rows[index] for index, id_ in ids if id_.isdigit() and len(id_) < _MIN_GLOBAL_ID_DIGITS)


def _index_unique_keys(rows: ConceptTable) -> dict[str, int]:
    """Map each preferred term or identifying code that only one row has to that row's index."""
    indices: dict[str, int] = {}
    ambiguous_keys = {""}
    for index, key in _iter_link_keys(rows):
        if indices.setdefault(key, index) != index:
            ambiguous_keys.add(key)
    return {key: index for key, index in indices.items() if key not in ambiguous_keys}


def _iter_link_keys(rows: ConceptTable) -> Iterator[tuple[int, str]]:
    terms = [row_terms[0] if row_terms else "" for row_terms in rows.iter_cells(TERMS)]
    preferred_terms = normalize_terms(terms, is_uppercase_glossary(terms))
    for index, (term, codes) in enumerate(
        zip(preferred_terms, rows.iter_cells(CODES), strict=True)
    ):
        # Equal abbreviations often have different meanings.
        if (key := make_cased_key(term)).islower():
            yield index, key
        yield from ((index, code) for code in codes if code.startswith(_IDENTIFYING_SYSTEMS))


def _select_definitions(row: ConceptRow) -> ConceptRow:
    return row[ID], (), row[DEFINITIONS], (), ()
