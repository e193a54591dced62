"""Matching of glossary terms against the words of a text."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import count, groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from .case_variants import build_case_variants
from .normalization import CLAUSE_BREAK, SENTENCE_BREAK, STOP_WORDS
from .phrase_trie import NO_KEY, UNKNOWN_WORD, PhraseTrie, build_edges
from .plurals import singularize_word
from .strings import Arrays, StringArray, StringMultimap, encode_multimap, encode_strings

_MAX_CACHED_TERMS = 2**17
_VOWELS = frozenset("aeiouy")


class TermMatcher:
    """Lookup tables that find a glossary's terms in a sequence of words.

    Words are compared in their singular form. Punctuation separators count as words, so a phrase
    matches across one only if the glossary term contains it, as in "E. coli".
    """

    def __init__(self, arrays: Arrays, term_index: StringMultimap) -> None:
        self._arrays = arrays
        plurals = StringMultimap("matcher.plurals", arrays)
        self._find_term = lru_cache(_MAX_CACHED_TERMS)(
            lambda key: plurals.get_values(key) or term_index.get_values(key)
        )
        self.max_word_count = int(arrays["matcher.max_word_count"][0])
        self.phrases = PhraseTrie(
            arrays["matcher.edges"], arrays["matcher.node_keys"], term_index.entry_keys
        )

    @cached_property
    def ambiguous_abbreviations(self) -> frozenset[str]:
        """Abbreviations such as "ALL" and "AS", which are ordinary words in uppercase text."""
        return frozenset(self._get_strings("ambiguous_abbreviations"))

    @cached_property
    def _words(self) -> dict[str, bool]:
        """A mapping from every word of a term to whether that word is itself a term."""
        is_term = self._arrays["matcher.is_term"].tolist()
        return dict(zip(self._get_strings("words"), is_term, strict=True))

    @cached_property
    def _singular_ids(self) -> dict[str, int]:
        return dict(zip(self._get_strings("singulars"), count(UNKNOWN_WORD + 1)))

    @cached_property
    def _case_variants(self) -> dict[str, str]:
        variants, keys = map(self._get_strings, ("case_variants", "case_variant_keys"))
        return dict(zip(variants, keys, strict=True))

    def _get_strings(self, name: str) -> StringArray:
        return StringArray(f"matcher.{name}", self._arrays)

    def singularize_word(self, word: str) -> str:
        """Return the lowercase singular of `word`. The glossary's words resolve irregular forms."""
        return singularize_word(word, self._words)

    def get_word_id(self, singular: str) -> int:
        """Return the id of `singular` in `phrases`."""
        return self._singular_ids.get(singular, UNKNOWN_WORD)

    def _is_word_term(self, word: str) -> bool:
        if not self._words.get(word) or len(word) < 2 or word.isdigit():
            return False
        return word.isupper() or word.lower() not in STOP_WORDS

    def match_word(self, word: str, singular: str) -> str:
        """Return the key of the single-word term that matches `word`, or "" if there is none."""
        lowercase, is_term = word.lower(), self._is_word_term
        if word != lowercase:
            for abbreviation in (word, word.removesuffix("s")):
                if abbreviation[1:].isupper() and is_term(abbreviation):
                    return abbreviation
            if is_term(word):
                return word
        if not is_term(singular):
            return lowercase if is_term(lowercase) else ""
        if lowercase == singular or not is_term(lowercase):
            return singular
        # "shingles" is not the plural of "shingle".
        is_distinct = set(self._find_term(lowercase)).isdisjoint(self._find_term(singular))
        return lowercase if is_distinct else singular

    def match_case_variant(self, word: str) -> str:
        """Return the abbreviation that `word` spells in another letter case, or ""."""
        lowercase = word.lower()
        may_be_name = len(word) < 4 and word.istitle() and not _VOWELS.isdisjoint(lowercase)
        return "" if may_be_name else self._case_variants.get(lowercase, "")

    def find_concepts(self, key: str) -> tuple[int, ...]:
        """Return the glossary indices of the concepts of `key` and of its plural forms."""
        return self._find_term(key) if "_" in key or self._is_word_term(key) else ()

    def list_single_word_keys(self) -> list[str]:
        return sorted(word for word, is_term in self._words.items() if is_term)


def encode_matcher(term_index: StringMultimap, normalized_terms: Iterable[str]) -> Arrays:
    """Return the arrays of a `TermMatcher`. `term_index` has an entry per term that has a word."""
    word_to_id: defaultdict[str, int] = defaultdict(count().__next__)
    word_ids, lengths = array("i"), array("i")

    def add_phrase(words: list[str]) -> None:
        word_ids.extend(map(word_to_id.__getitem__, words))
        lengths.append(len(words))

    term_keys = set()  # of single words
    for key in term_index.entry_keys:
        add_phrase(key.split("_"))
        if lengths[-1] == 1:
            term_keys.add(key)
    words, entry_count, max_word_count = dict(word_to_id), len(lengths), max(lengths, default=0)
    punctuated_entries = []
    separators = f" {SENTENCE_BREAK}{CLAUSE_BREAK}"
    for entry, term in enumerate(filter(None, (t.strip(separators) for t in normalized_terms))):
        if SENTENCE_BREAK in term or CLAUSE_BREAK in term:
            add_phrase(term.split())
            punctuated_entries.append(entry)

    singulars: defaultdict[str, int] = defaultdict(count(UNKNOWN_WORD + 1).__next__)
    singular_ids = np.array([singulars[singularize_word(w, words)] for w in word_to_id], np.int32)
    phrase_ids, node_offset = singular_ids[np.asarray(word_ids)], len(singulars) + 1
    del word_ids[:]
    edges, nodes = build_edges(phrase_ids, np.asarray(lengths), node_offset)
    node_keys = np.full(node_offset + len(edges), NO_KEY, np.int32)
    node_keys[nodes[:entry_count]] = np.arange(entry_count, dtype=np.int32)
    node_keys[:node_offset] = NO_KEY  # a single word is no phrase
    plural_items: list[tuple[str, int]] = []
    for node, entries in _group_equal_phrases(nodes[:entry_count], node_offset):
        entries_by_key = {term_index.entry_keys[entry]: entry for entry in entries}
        if len(keys := sorted(entries_by_key, key=len)) > 1:  # glossary order breaks ties
            node_keys[node] = entries_by_key[keys[0]]
            plural_items += [(keys[0], index) for key in keys for index in term_index[key]]
    node_keys[nodes[entry_count:]] = node_keys[nodes[punctuated_entries]]
    return {
        "matcher.edges": edges,
        "matcher.node_keys": node_keys,
        "matcher.max_word_count": np.array([max_word_count]),
        "matcher.is_term": np.fromiter(map(term_keys.__contains__, words), bool),
        **encode_strings("matcher.words", words),
        **encode_strings("matcher.singulars", singulars),
        # From the shortest key of several that have the same singulars to the concepts of all.
        **encode_multimap("matcher.plurals", plural_items),
        **_encode_abbreviations(term_keys),
    }


def _group_equal_phrases(
    nodes: NDArray[np.int32], min_node: int
) -> Iterator[tuple[int, Iterator[int]]]:
    """Yield each node from `min_node` that occurs more than once, with its ascending indices."""
    entries = np.flatnonzero((np.bincount(nodes) > 1)[nodes] & (nodes >= min_node))
    entries = entries[np.argsort(nodes[entries], kind="stable")]
    pairs = zip(nodes[entries].data, entries.data, strict=True)
    return ((node, map(itemgetter(1), group)) for node, group in groupby(pairs, itemgetter(0)))


def _encode_abbreviations(keys: set[str]) -> Arrays:
    abbreviations = sorted(key for key in keys if key.isalpha() and key != key.lower())
    variants = build_case_variants(abbreviations, keys)
    ambiguous = (
        key
        for key in abbreviations
        if key.isupper() and (key.lower() in STOP_WORDS or key.lower() in keys)
    )
    return {
        **encode_strings("matcher.ambiguous_abbreviations", ambiguous),
        **encode_strings("matcher.case_variants", variants),
        **encode_strings("matcher.case_variant_keys", variants.values()),
    }
