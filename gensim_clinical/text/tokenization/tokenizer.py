"""Conversion of raw text to tokens, with each glossary term as one token."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, count
from operator import itemgetter
from typing import Any, Literal, Self

import numpy as np

from ...errors import InputError
from ...glossary.case_variants import is_ordinary_word
from ...glossary.concepts import TERMS
from ...glossary.coverage import Coverage
from ...glossary.glossary import Concept, Glossary
from ...glossary.normalization import CLAUSE_BREAK, SENTENCE_BREAK, normalize_text
from ...glossary.phrase_trie import UNKNOWN_WORD
from ...persistence.class_names import PickledByName
from ...persistence.formats import Migrations, migrate_state
from ..io.note_batches import validate_note
from .batch_tokenizer import TokenBatch, tokenize_batch
from .context import NEGATED, OTHER_PERSON, Mention, mark_statement_ends
from .sections import split_sections
from .token_table import TokenTable, is_uppercase_word

_FORMAT_VERSION = 4
_MIGRATIONS: Migrations = {
    # Classifiers may have been fitted on these formats' note vectors, which ignore context. With
    # a stored matcher, which format 1 lacks, abbreviations match only in their own letter case.
    2: lambda state: (
        state | {"detect_context": False, "_matches_case_variants": "matcher" not in state}
    ),
    3: lambda state: {name: value for name, value in state.items() if name != "matcher"},
}
_MIMIC_PLACEHOLDER = re.compile(r"\[\*\*[^\[\]]*\*\*\]")
# A hyphen before a line that continues its word, unlike a list item, a heading or another marker.
_WRAPPED_HYPHEN = re.compile(
    r"-(?<=\w-)[ \t]*\r?\n[ \t]*(?=[a-z]|\d(?![.)] )|[A-Z]{4,}\b(?![-+:]))"
)
_BLANK_LINE = re.compile(r"\n[ ]*\n")
_DIGITS_TO_SPACES = str.maketrans("0123456789", " " * 10)
_MIN_ID_DIGITS = 6  # as in SNOMED CT
_get_word_id = itemgetter(1)


class TermTokenizer(PickledByName):
    """Split text into tokens, with each longest match of a glossary term as one token.

    A term's token is its key, in the singular. An abbreviation's token preserves its letter case,
    and it matches in another case only if that is no ordinary word: "copd" is "COPD", but "all" is
    not "ALL". MIMIC's de-identification placeholders are removed.

    Parameters
    ----------
    glossary
        The terms to match, in any form that `Glossary.of` accepts.
    method
        "paper" removes digits and lowercases the text before matching, and emits only terms.
    emit
        "concepts" emits the id of a term's first concept instead of the term's key.
    detect_context
        Whether `find_mentions` and a model's `encode` distinguish negated and other-person
        mentions. The paper's method never does.

    Attributes
    ----------
    abbreviations
        A mapping from the token of each abbreviation that a model's notes defined to the token of
        its term, whose concepts it shares.

    Raises
    ------
    InputError
        If `method` or `emit` is unknown.

    Examples
    --------
    >>> tokenizer = TermTokenizer({"heart attack": "Death of heart muscle."})
    >>> tokenizer("Two old heart attacks.")
    ['two', 'old', 'heart_attack']
    """

    detect_context = True
    abbreviations: Mapping[str, str] = {}
    _matches_case_variants = True

    def __init__(
        self,
        glossary: Glossary | str | Mapping[str, str],
        *,
        method: Literal["default", "paper"] = "default",
        emit: Literal["terms", "concepts"] = "terms",
        detect_context: bool = True,
    ) -> None:
        if method not in ("default", "paper"):
            raise InputError(f"method must be 'default' or 'paper', not {method!r}")
        if emit not in ("terms", "concepts"):
            raise InputError(f"emit must be 'terms' or 'concepts', not {emit!r}")
        self.glossary = Glossary.of(glossary)
        self.method = method
        self.emit = emit
        self.detect_context = detect_context

    def __call__(self, text: str) -> list[str]:
        """Return the tokens of `text`."""
        words, table = self._preprocess_text(text).split(), self._token_table
        entries = list(map(table.__getitem__, words))
        tokens: list[str] = []
        candidate_starts = []
        expected_ids: Container[int] = ()
        for token, word_id, second_word_ids in entries:
            if word_id in expected_ids:
                candidate_starts.append(len(tokens) - 1)
            tokens.append(token)
            expected_ids = second_word_ids
        if not table.ambiguous_abbreviations.isdisjoint(words):
            for index in compress(count(), map(table.ambiguous_abbreviations.__contains__, words)):
                neighbors = words[max(index - 1, 0) : index] + words[index + 1 : index + 2]
                if any(map(is_uppercase_word, neighbors)):
                    tokens[index] = table[words[index].lower()][0]
        if candidate_starts:
            word_ids = [*map(_get_word_id, entries), UNKNOWN_WORD]
            starts, stops, keys = table.matcher.phrases.match_sequence(word_ids, candidate_starts)
            while keys:  # from right to left, so that the remaining indices stay valid
                tokens[starts.pop() : stops.pop()] = [table.get_term_token(keys.pop())]
        return list(filter(None, tokens))

    def find_mentions(self, text: str) -> list[Mention]:
        """Tokenize a text, and flag the tokens that are negated or are about another person.

        Parameters
        ----------
        text
            A note.

        Returns
        -------
        list of Mention
            A `(token, is_negated, is_other_person)` tuple per token. A trigger such as "no" or
            "mother" does not flag itself.

        Raises
        ------
        InputError
            If `text` is not a string.

        Examples
        --------
        >>> TermTokenizer({"chest pain": "Thoracic pain."}).find_mentions("Denies chest pain.")[1]
        Mention(token='chest_pain', is_negated=True, is_other_person=False)
        """
        batch = self._tokenize_batch([text], with_context=True)
        return [
            Mention(batch.types[token], bool(context & NEGATED), bool(context & OTHER_PERSON))
            for token, context in zip(batch.tokens.tolist(), batch.contexts.tolist(), strict=True)
        ]

    def concepts(self, token: str) -> Sequence[Concept]:
        """Return the concepts of a token.

        Parameters
        ----------
        token
            A token that this tokenizer emitted.

        Returns
        -------
        sequence of Concept
            Empty if `token` is not a glossary term.

        Examples
        --------
        >>> TermTokenizer({"heart attack": "Infarction."}).concepts("heart_attack")[0].definitions
        ('Infarction.',)
        """
        return self.glossary.concepts_at(self._find_token_concepts(token))

    def meanings(self, typed: str) -> Sequence[Concept]:
        """Return the concepts of a query string.

        Parameters
        ----------
        typed
            A term, concept id or code. A number of fewer than 6 digits matches an id only with
            `emit="concepts"`.

        Returns
        -------
        sequence of Concept
            Empty if `typed` is unknown.

        Examples
        --------
        >>> tokenizer = TermTokenizer(Glossary([Concept("2", "gout")]))
        >>> len(tokenizer.meanings("Gout")), len(tokenizer.meanings("2"))
        (1, 0)
        """
        return self.glossary.concepts_at(self._find_query_concepts(typed))

    def __getstate__(self) -> dict[str, Any]:
        # The token table is excluded because it contains words of the notes.
        names = "glossary", "method", "emit", "detect_context", "_matches_case_variants"
        settings = {name: getattr(self, name) for name in names}
        return {"format": _FORMAT_VERSION, "abbreviations": dict(self.abbreviations), **settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("format")
        vars(self).update(migrate_state("tokenizer", state, version, _FORMAT_VERSION, _MIGRATIONS))

    @cached_property
    def _token_table(self) -> TokenTable:
        return TokenTable(
            self.glossary._tables, self.method, self.emit, self._matches_case_variants
        )

    def _find_token_concepts(self, token: str) -> Sequence[int]:
        """Return the glossary indices of `concepts(token)`."""
        token = self.abbreviations.get(token, token)
        if self.emit == "concepts":
            return self.glossary._tables.find_id(token)
        return self._token_table.find_concepts(token)

    def _find_query_concepts(self, query: str) -> Sequence[int]:
        """Return the glossary indices of `meanings(query)`."""
        if term := self.abbreviations.get(query) or self.abbreviations.get(query.lower()):
            return self._find_token_concepts(term)
        tables = self.glossary._tables
        indices = tables.find_concepts(query)
        if indices and self._is_homograph(query):
            return []
        if query.isdigit() and len(query) < _MIN_ID_DIGITS and self.emit != "concepts":
            return [index for index in indices if query in tables.rows.get_cell(index, TERMS)]
        return indices

    def _is_homograph(self, word: str) -> bool:
        """Return whether `word` is an ordinary word that matched an abbreviation, as "cold" can."""
        if self.method == "paper" or not (word.isalpha() and word.islower()):
            return False
        tables = self.glossary._tables
        return not (word in tables.term_index or word in tables.id_index) and is_ordinary_word(word)

    def _add_abbreviations(self, abbreviations: Mapping[str, str]) -> Self:
        """Return a copy that shares the tables. Existing abbreviations take precedence."""
        tokenizer = object.__new__(type(self))
        vars(tokenizer).update(vars(self), abbreviations={**abbreviations, **self.abbreviations})
        return tokenizer

    def _preprocess_text(self, text: str, with_context: bool = False) -> str:
        """Return `text` normalized, with whitespace between its words and separators."""
        validate_note(text)
        text = _MIMIC_PLACEHOLDER.sub(CLAUSE_BREAK, text).replace("___", CLAUSE_BREAK)
        if "\n" in text:
            text = _WRAPPED_HYPHEN.sub("-", text)
        if with_context:
            text = mark_statement_ends(text)
        text = _BLANK_LINE.sub(f" {SENTENCE_BREAK} ", normalize_text(text))
        return text.translate(_DIGITS_TO_SPACES).lower() if self.method == "paper" else text

    def _tokenize_batch(self, texts: Iterable[str], *, with_context: bool = False) -> TokenBatch:
        """Return the same tokens as a call per text, as arrays. Safe to call from threads."""
        if not (with_context and self.detect_context and self.method != "paper"):
            return tokenize_batch(map(self._preprocess_text, texts), self._token_table, False)
        sections, first_indices = [], [0]
        for text in texts:
            validate_note(text)
            sections += split_sections(text)
            first_indices.append(len(sections))
        section_texts = (self._preprocess_text(text, with_context) for text, _ in sections)
        batch = tokenize_batch(section_texts, self._token_table, with_context)
        contexts = np.array([context for _, context in sections], np.uint8)
        return batch._replace(
            offsets=batch.offsets[first_indices],
            contexts=batch.contexts | contexts.repeat(np.diff(batch.offsets)),
        )

    def _compute_coverage(self, corpus: Iterable[str | Sequence[str]]) -> Coverage:
        """Implement `Glossary.coverage`."""
        if isinstance(corpus, str | os.PathLike):
            raise InputError("corpus must be a collection of notes: read a file with read_notes")
        # This tokenizer's tokens are looked up exactly, and those of token lists as queries.
        text_counts, list_counts, note_count = Counter[str](), Counter[str](), 0
        for note in corpus:
            note_count += 1
            if isinstance(note, str):
                text_counts.update(self(note))
            else:
                list_counts.update(note)
        defined_counts, concept_ids = Counter[str](), set[str]()
        lookups = (text_counts, self.concepts), (list_counts, self.glossary.concepts_for)
        for counts, get_concepts in lookups:
            for token, token_count in counts.items():
                if ids := [concept.id for concept in get_concepts(token) if concept.definitions]:
                    defined_counts[token] += token_count
                    concept_ids.update(ids)
        token_counts = text_counts + list_counts
        return Coverage(
            notes=note_count,
            tokens=token_counts.total(),
            defined_tokens=defined_counts.total(),
            distinct_tokens=len(token_counts),
            distinct_defined_tokens=len(defined_counts),
            concepts=len(concept_ids),
        )
