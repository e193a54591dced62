"""The arrays of a glossary, and the indexes and the matcher that they store."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from operator import itemgetter

from .concept_table import ConceptTable
from .concepts import CODES, ID, TERMS
from .matcher import TermMatcher, encode_matcher
from .normalization import STOP_WORDS, make_cased_key, normalize_text
from .strings import Arrays, StringMultimap, encode_multimap


class GlossaryTables:
    """The rows of a glossary, with indexes that are built on first use unless `arrays` has them.

    Saved files contain the indexes. A change to how they are built, including to normalization,
    needs new format versions whose migrations retain only the `concepts` arrays.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = dict(arrays)
        self.rows = ConceptTable(arrays)

    @cached_property
    def term_index(self) -> StringMultimap:
        """A mapping from each term's key to the indices of its rows."""
        if "terms.values" not in self.arrays:
            keys = map(make_cased_key, self.rows.iter_normalized_terms())
            items = zip(keys, self.rows.iter_row_indices(TERMS), strict=True)
            self.arrays |= encode_multimap("terms", filter(itemgetter(0), items))
        return StringMultimap("terms", self.arrays)

    @cached_property
    def id_index(self) -> StringMultimap:
        """A mapping from each id and code to the indices of its rows."""
        if "ids.values" not in self.arrays:
            rows = self.rows
            items = chain.from_iterable(
                zip(rows.iter_field(field), rows.iter_row_indices(field), strict=True)
                for field in (ID, CODES)
            )
            self.arrays |= encode_multimap("ids", items)
        return StringMultimap("ids", self.arrays)

    @cached_property
    def matcher(self) -> TermMatcher:
        term_index = self.term_index
        if "matcher.is_term" not in self.arrays:
            self.arrays |= encode_matcher(term_index, self.rows.iter_normalized_terms())
        return TermMatcher(self.arrays, term_index)

    def complete_arrays(self) -> Arrays:
        """Build any missing index, and return all arrays in a fixed order."""
        _ = self.id_index, self.matcher
        return dict(sorted(self.arrays.items()))

    def find_id(self, concept_id: str) -> Sequence[int]:
        """Return the index of the row that has this id, or no index."""
        indices = self.id_index.get_values(concept_id)
        return [index for index in indices if self.rows.get_id(index) == concept_id]

    def find_concepts(self, key: str) -> Sequence[int]:
        """Return the indices of the rows that have `key` as id, code or term in any letter case."""
        id_matches = sorted(self.id_index.get_values(key))
        term_key = make_cased_key(normalize_text(key))
        if id_matches:
            terms = self.rows.get_cell(id_matches[0], TERMS)
            if term_key not in map(make_cased_key, map(normalize_text, terms)):
                return id_matches
        # An id that is also a term, as in a mapping, matches the other concepts of that term too.
        return list(dict.fromkeys([*id_matches, *self._find_term(term_key)]))

    def _find_term(self, key: str) -> Sequence[int]:
        """Look up `key`, then its lowercase, then an abbreviation in uppercase or mixed case."""
        variants, lowercase = self.term_index.list_case_variants(key), key.lower()
        abbreviation = "" if lowercase in STOP_WORDS else min(variants, default="")
        matches = (variant for variant in (key, lowercase, abbreviation) if variant in variants)
        return next(map(self.term_index.get_values, matches), ())
