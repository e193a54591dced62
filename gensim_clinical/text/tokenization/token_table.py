"""The token of each word and term, under one tokenizer's settings."""

from collections.abc import Sequence, Set
from functools import cache

from ...errors import check_limit
from ...glossary.normalization import CLAUSE_BREAK, SENTENCE_BREAK
from ...glossary.phrase_trie import UNKNOWN_WORD
from ...glossary.tables import GlossaryTables

_MAX_TERM_WORDS = 2_000
_MAX_CACHED_UNKNOWN_WORDS = 2**17

# A word's token ("" if it is dropped), the id of its singular in the trie of phrases, and the ids
# that follow it at the start of a phrase.
_WordEntry = tuple[str, int, Set[int]]


class TokenTable(dict[str, _WordEntry]):
    """A cache from each word to its entry. As a `dict` subclass, a cache hit runs no Python code.

    Numbers, names and typos keep adding words, so those outside the glossary are evicted
    periodically. The table contains words of the notes, so it must never be pickled.
    """

    def __init__(
        self, tables: GlossaryTables, method: str, emit: str, matches_case_variants: bool
    ) -> None:
        self._rows, self._method, self._emit = tables.rows, method, emit
        self._matches_case_variants = matches_case_variants
        self.matcher = matcher = tables.matcher
        check_limit(
            "the number of words in a term",
            matcher.max_word_count,
            _MAX_TERM_WORDS,
            "is it a definition?",
        )
        self.ambiguous_abbreviations = matcher.ambiguous_abbreviations
        self._find_second_words = cache(matcher.phrases.find_second_words)
        self._unknown_words: list[str] = []

    def __missing__(self, word: str) -> _WordEntry:
        matcher = self.matcher
        singular = matcher.singularize_word(word)
        if key := matcher.match_word(word, singular):
            token = self.get_term_token(key)
        elif self._method == "paper":
            token = self.get_term_token(word) if self.find_concepts(word) else ""
        elif self._matches_case_variants and (key := matcher.match_case_variant(word)):
            token = self.get_term_token(key)
        else:
            token = "" if word in (SENTENCE_BREAK, CLAUSE_BREAK) else word.lower()
        word_id = matcher.get_word_id(singular)
        if word_id == UNKNOWN_WORD:
            self._register_unknown_word(word)
        entry = self[word] = token, word_id, self._find_second_words(word_id)
        return entry

    def get_term_token(self, key: str) -> str:
        return key if self._emit == "terms" else self._rows.get_id(self.find_concepts(key)[0])

    def find_concepts(self, key: str) -> Sequence[int]:
        """Return the glossary indices of the concepts of `key`."""
        indices = self.matcher.find_concepts(key)
        # The paper's method lowercases the text, including its abbreviations.
        is_lowercased = not indices and self._method == "paper"
        if is_lowercased and key.upper() not in self.ambiguous_abbreviations:
            indices = self.matcher.find_concepts(key.upper())
        return indices

    def _register_unknown_word(self, word: str) -> None:
        if len(self._unknown_words) >= _MAX_CACHED_UNKNOWN_WORDS:
            evicted_words, self._unknown_words = self._unknown_words, []
            for evicted_word in evicted_words:
                self.pop(evicted_word, None)  # another thread may evict it too
        self._unknown_words.append(word)


def is_uppercase_word(word: str) -> bool:
    """Return whether `word` marks an adjacent ambiguous abbreviation as an ordinary word."""
    return word.isupper() and len(word) > 1 and word.isalpha()
