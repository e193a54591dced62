"""Correction of misspellings that leaves correctly spelled unknown words alone.

A known word at edit distance 1 is not sufficient evidence: "hyperoxia" is no misspelling of
"hyperopia". As in a noisy channel model, the decision adds the log odds of the kind of edit to the
log likelihood ratio of the two spellings under a character n-gram model of the known words.
"""

import re
from collections.abc import Collection, Container, Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise, takewhile
from string import ascii_lowercase

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

_MIN_WORD_LENGTH, _MAX_QUERY_LENGTH = 5, 64  # characters
_ROMAN_NUMERAL = re.compile("[ivx]+[a-d]?")
#: Morphemes with similar spellings and different meanings. A space is a word boundary.
_CONTRASTS = (
    (" ab", " ad"), (" af", " ef"), (" ante", " anti"), (" ile", " ili"),
    ("hypo", "hyper"), ("micro", "macro"), ("inter", "intra"), ("ecto", "endo"), ("exo", "endo"),
    ("ethyl", "methyl"), ("cyt", "cyst"), ("phag", "phas"), ("phas", "plas"), ("oxia", "opia"),
    ("otom", "ostom"), ("ureter", "urethr"), ("ase ", "ose "), ("ate ", "ite "), ("ide ", "ite "),
    ("ide ", "ine "), ("ane ", "ene "), ("al ", "ol "),
)  # fmt: skip
#: Any two consecutive letters are adjacent on a QWERTY keyboard, or can have the same sound.
_CONFUSABLE_LETTERS = "qwertyuiop asdfghjkl zxcvbnm ckq csz iy eia"
# Log odds, fitted on random edits of known words against words of MeSH. A correction needs > 0.
_DELETION_LOG_ODDS, _COMMON_EDIT_LOG_ODDS, _OTHER_EDIT_LOG_ODDS = 5.0, 1.0, -1.0
_LAST_LETTER_PENALTY = 4.0
_ABSENT_FROM_CORPUS_PENALTY = 3.5
_SHORT_WORD_LENGTH, _PENALTY_PER_MISSING_LETTER = 8, 1.5
#: Fewer words give no usable n-gram model, so the kind of edit decides alone.
_MIN_WORDS_FOR_NGRAMS = 5000
_NGRAM_LENGTH, _NGRAM_SMOOTHING = 4, 10
_ALPHABET_SIZE = 28


class SpellingIndex:
    """The known words and phrases, and the corrections of unknown ones."""

    def __init__(
        self, corpus_keys: Collection[str], other_words: Iterable[str], phrase_keys: Container[str]
    ) -> None:
        self._keys = {*corpus_keys, *other_words}
        self._corpus_keys, self._phrase_keys = corpus_keys, phrase_keys

    def correct_word(self, word: str) -> str | None:
        """Return the known word of which `word` is a misspelling, or None."""
        if len(word) < _MIN_WORD_LENGTH:
            return None
        correction = _select_correction(word, filter(self._keys.__contains__, _list_edits(word)))
        return correction if correction and self._compute_log_odds(word, correction) > 0 else None

    def correct_phrase(self, words: list[str], unknown_word: str) -> str | None:
        """Return the key of the known phrase that `words` is with `unknown_word` corrected."""
        if len(unknown_word) < _MIN_WORD_LENGTH - 1 or len(words) > _MAX_QUERY_LENGTH:
            return None
        keys = {
            edit: key
            for edit in _list_edits(unknown_word)
            if (key := "_".join(edit if word == unknown_word else word for word in words))
            in self._keys
            or key in self._phrase_keys
        }
        correction = _select_correction(unknown_word, keys)
        return keys[correction] if correction else None

    def _compute_log_odds(self, word: str, correction: str) -> float:
        """Return the log odds that `word` is a misspelling of `correction` and not another word."""
        start = _count_common_prefix(word, correction)
        suffix_length = _count_common_prefix(word[start:][::-1], correction[start:][::-1])
        typed, intended = (text[start : len(text) - suffix_length] for text in (word, correction))
        if not typed or len(typed) == 2:  # a deletion or a transposition
            log_odds = _DELETION_LOG_ODDS
        elif _is_confusable(typed, intended) if intended else word[start - 1 : start] == typed:
            log_odds = _COMMON_EDIT_LOG_ODDS
        else:
            log_odds = _OTHER_EDIT_LOG_ODDS
        log_odds -= _LAST_LETTER_PENALTY * (not suffix_length)
        if len(self._keys) < _MIN_WORDS_FOR_NGRAMS:
            return log_odds
        log_odds -= _ABSENT_FROM_CORPUS_PENALTY * (correction not in self._corpus_keys)
        log_odds -= _PENALTY_PER_MISSING_LETTER * max(_SHORT_WORD_LENGTH - len(correction), 0)
        correction_likelihood, word_likelihood = (
            self._compute_log_likelihood(text, held_out=correction) for text in (correction, word)
        )
        return log_odds + correction_likelihood - word_likelihood

    def _compute_log_likelihood(self, word: str, held_out: str) -> float:
        """Interpolate the n-gram counts of the known words other than `held_out`."""
        ngrams, held_out_ngrams = _encode_ngrams([word]), _encode_ngrams([held_out]).ravel()
        counts = self._ngram_counts[ngrams] - (ngrams[..., None] == held_out_ngrams).sum(axis=-1)
        probabilities = np.array(1 / _ALPHABET_SIZE)
        for prefix_counts, ngram_counts in pairwise(counts):
            smoothed_counts = ngram_counts[1:] + _NGRAM_SMOOTHING * probabilities
            probabilities = smoothed_counts / (prefix_counts[:-1] + _NGRAM_SMOOTHING)
        return float(np.log(probabilities).sum())

    @cached_property
    def _ngram_counts(self) -> NDArray[np.intp]:
        ngrams = _encode_ngrams(filter(str.isalpha, self._keys))
        return np.bincount(ngrams.ravel(), minlength=_ALPHABET_SIZE**_NGRAM_LENGTH)


def _encode_ngrams(words: Iterable[str]) -> NDArray[np.intp]:
    """Number the n-grams of `words`. Row n - 1 has those that end at each letter or boundary.

    An n-gram that reaches the start of a word is padded with boundaries.
    """
    text = f"{' ' * _NGRAM_LENGTH}{(' ' * (_NGRAM_LENGTH - 1)).join(words)} ".encode()
    # Letters are 1 to 26 and other bytes 27, so that n-grams of two lengths never coincide.
    characters = np.minimum(np.frombuffer(text, np.uint8) - np.uint8(96), _ALPHABET_SIZE - 1)
    windows = sliding_window_view(characters, _NGRAM_LENGTH)
    return np.cumsum(windows[:, ::-1] * _ALPHABET_SIZE ** np.arange(_NGRAM_LENGTH), axis=1).T


class SpellingSuggester:
    """Finds similar words. difflib is slow, so it compares only those with a common affix."""

    def __init__(self, known_words: Iterable[str]) -> None:
        self._words_by_prefix: dict[str, list[str]] = {}
        self._words_by_suffix: dict[str, list[str]] = {}
        for word in known_words:
            self._words_by_prefix.setdefault(word[:2], []).append(word)
            self._words_by_suffix.setdefault(word[-4:], []).append(word)

    def suggest_words(self, word: str) -> list[str]:
        """Return up to three known words that resemble `word`, the most similar first."""
        if len(word) > _MAX_QUERY_LENGTH:
            return []
        candidates = {
            *self._words_by_prefix.get(word[:2], ()),
            *self._words_by_suffix.get(word[-4:], ()),
        }
        return get_close_matches(word, candidates, cutoff=0.75)


def _select_correction(word: str, candidates: Iterable[str]) -> str | None:
    """Return the only candidate, apart from its plural, unless the edit could change a meaning."""
    candidates = sorted(candidates, key=len)
    if len({candidate.removesuffix("s") for candidate in candidates}) != 1:
        return None
    correction = candidates[0]
    if _ROMAN_NUMERAL.fullmatch(word) or _ROMAN_NUMERAL.fullmatch(correction):
        return None
    if word == f"a{correction}" or correction == f"a{word}":  # as in "afebrile"
        return None
    return correction if _list_edits(word).isdisjoint(_iter_contrasts(correction)) else None


def _iter_contrasts(word: str) -> Iterator[str]:
    """Yield `word` with each morpheme of `_CONTRASTS` replaced by its counterpart."""
    padded = f" {word} "
    for pair in _CONTRASTS:
        for old, new in pair, pair[::-1]:
            for match in re.finditer(old, padded):
                yield (padded[: match.start()] + new + padded[match.end() :]).strip()


def _count_common_prefix(first: str, second: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _is_confusable(first: str, second: str) -> bool:
    return first + second in _CONFUSABLE_LETTERS or second + first in _CONFUSABLE_LETTERS


def _list_edits(word: str) -> set[str]:
    """Return the strings within edit distance 1 of `word`, if it consists of letters."""
    edits: set[str] = set()
    if word.isalpha() and word.isascii() and len(word) <= _MAX_QUERY_LENGTH:
        for index in range(len(word) + 1):
            head, tail = word[:index], word[index:]
            edits |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            edits.update(
                head + letter + rest for letter in ascii_lowercase for rest in (tail, tail[1:])
            )
    return edits
