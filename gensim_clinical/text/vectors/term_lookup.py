"""Resolution of a query string to a weighted sum of trained items.

The items are the corpus words, then the words that occur only in definitions, then the concepts.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from ...glossary.case_variants import is_ordinary_word
from ...glossary.glossary import Concept
from ...glossary.normalization import make_term_key, split_words
from ..tokenization.tokenizer import TermTokenizer
from .lookup_presets import LOOKUP_PRESETS
from .phrase_encoder import PhraseEncoder
from .spelling import SpellingIndex, SpellingSuggester
from .subwords import FUNCTION_WORDS

#: The item that stands for the phrase encoder's vector of the whole query.
PHRASE_ITEM = -1
_PHRASE_WEIGHT = 0.4
_BRITISH_DIGRAPH = re.compile("[ao]e(?=...)|(?<=rrh)oe|(?<=pn)oe")
_UPPERCASE_WORD = re.compile(r"\b[A-Z]{2,3}\b")
_MIN_INFLECTED_LENGTH = 5  # a shorter word plus "s" is often another word, such as "aids"


class Part(NamedTuple):
    """A trained item's weight in a term's vector. `source` is "" if the item is the term itself."""

    item: int
    weight: float
    source: str = ""


class TermLookupMixin:
    """The part of `TermVectors` that maps terms to item indices. It never reads a vector."""

    key_to_index: dict[Any, int]
    index_to_key: list[Any]
    n_corpus_words: int
    definition_words: dict[str, int]
    concepts: dict[str, int]
    tokenizer: TermTokenizer
    method: str
    #: None if the method has none, the glossary is small, or an earlier release trained the model.
    phrase_encoder: PhraseEncoder | None = None

    def _decompose_unseen_term(self, term: str) -> list[Part]:
        """Return the parts of a term that has no row in the corpus vocabulary, or []."""
        parts = self._decompose_words(term)
        is_corrected = all(part.source == "spelling" for part in parts)
        if is_corrected or not (self.phrase_encoder and self._is_composed_phrase(term)):
            return parts
        parts = [part._replace(weight=part.weight * (1 - _PHRASE_WEIGHT)) for part in parts]
        return [*parts, Part(PHRASE_ITEM, _PHRASE_WEIGHT, "definition")]

    def _is_composed_phrase(self, term: str) -> bool:
        """Return whether `term` has several words, and is no id or code."""
        is_id = term in self.tokenizer.glossary._tables.id_index
        return len(split_words(term)) > 1 and not is_id

    def _decompose_words(self, term: str) -> list[Part]:
        tokens = self._query_tokenizer(term)
        key = "_".join(tokens)
        parts = self._decompose_token(key) or self._decompose_concepts(
            self.tokenizer.meanings(term)
        )
        if parts or not LOOKUP_PRESETS[self.method].infers_unknown_terms:
            return parts
        words = self._list_meaningful_tokens(term)
        if sum(map(str.isalpha, "".join(words))) < 2:  # "2" and "500" do not compose "2.500"
            return []
        word_parts = list(map(self._decompose_word, words))
        unknown_words = [word for word, parts in zip(words, word_parts, strict=True) if not parts]
        if len(tokens) > 1 and len(unknown_words) == 1:
            phrase_key = self._spelling_index.correct_phrase(key.split("_"), unknown_words[0])
            if parts := self._decompose_correction(phrase_key):
                return parts
        for index, word in enumerate(words):
            if not word_parts[index]:
                correction = self._spelling_index.correct_word(word)
                word_parts[index] = self._decompose_correction(correction)
            if not word_parts[index]:
                return []
        return [part._replace(weight=part.weight / len(words)) for part in chain(*word_parts)]

    def _describe_unknown_term(self, term: object) -> str:
        """Return an error message. Its suggestions come from the glossary, never from notes."""
        message = f"{term!r} is in no note or definition"
        if not (isinstance(term, str) and LOOKUP_PRESETS[self.method].infers_unknown_terms):
            return message
        words = self._list_meaningful_tokens(term)
        if word := next((word for word in words if not self._decompose_unseen_term(word)), None):
            if len(words) > 1:
                message += f", and its word {word!r} is unknown"
            if suggestions := self._spelling_suggester.suggest_words(word):
                message += f". Glossary terms with a similar spelling: {', '.join(suggestions)}"
        return message

    def _list_meaningful_tokens(self, term: str) -> list[str]:
        """Omit function words, but no type letter ("hepatitis a") or abbreviation ("mild AS")."""
        uppercase_words = set() if term.isupper() else set(_UPPERCASE_WORD.findall(term))
        tokens, is_article_position = [], True
        for token in self._query_tokenizer(term):
            is_function_word = token in FUNCTION_WORDS or (token == "a" and is_article_position)
            if not is_function_word or token.upper() in uppercase_words:
                tokens.append(token)
            is_article_position = is_function_word
        return tokens

    def _decompose_word(self, word: str) -> list[Part]:
        """Return the parts of a token, or of its singular, plural or American spelling."""
        forms = [word]
        if word.isalpha() and len(word) >= _MIN_INFLECTED_LENGTH:
            singularize_word = self.tokenizer.glossary._tables.matcher.singularize_word
            forms += [singularize_word(word)] + [f"{word}s"] * (
                singularize_word(f"{word}s") == word
            )
            forms.append(_BRITISH_DIGRAPH.sub("e", word))
        if parts := next(filter(None, map(self._decompose_token, forms)), None):
            return parts
        # The encoder would read a code such as "Z99" as a letter and a number.
        is_word = word.replace("_", "").isalpha() or word.isdigit()
        if is_word and self.phrase_encoder and any(map(self.phrase_encoder.has_words, forms)):
            return [Part(PHRASE_ITEM, 1.0, "definition")]
        return []

    def _find_corpus_index(self, token: str) -> int | None:
        """Return the row of `token`, of its other letter case or of its concept's id."""
        if token in self.key_to_index:
            return int(self.key_to_index[token])
        find_concepts = self.tokenizer._find_query_concepts
        key = self._normalized_keys.get(token.lower()) if token else None
        indices = list(find_concepts(token))
        # The abbreviation "ALL" must not match the word "all".
        if key is not None and (
            list(find_concepts(key)) == indices
            or (token == token.lower() and not is_ordinary_word(token))
        ):
            return int(self.key_to_index[key])
        for concept_id in map(self.tokenizer.glossary._tables.rows.get_id, indices):
            if concept_id in self.key_to_index and find_concepts(concept_id):
                return int(self.key_to_index[concept_id])
        return None

    def _decompose_token(self, token: str) -> list[Part]:
        if (index := self._find_corpus_index(token)) is not None:
            return [Part(index, 1.0)] if index < self.n_corpus_words else []
        if LOOKUP_PRESETS[self.method].shares_vocabulary and token in self.definition_words:
            return [Part(self.definition_words[token], 1.0)]
        concepts = self._query_tokenizer.concepts(token) or self.tokenizer.meanings(token)
        return self._decompose_concepts(concepts)

    def _decompose_concepts(self, concepts: Sequence[Concept]) -> list[Part]:
        """Return the trained concepts or, if there are none, the words that define or name them."""
        preset = LOOKUP_PRESETS[self.method]
        items = [self.concepts[concept.id] for concept in concepts if concept.id in self.concepts]
        if not items:
            corpus_words = self.key_to_index if preset.shares_vocabulary else {}
            items = [
                item
                for concept in concepts
                if concept.definitions
                for word in preset.tokenize_definition(concept, self._query_tokenizer)
                if (item := self.definition_words.get(word, corpus_words.get(word))) is not None
            ]
        if not items and preset.infers_unknown_terms:
            items = [item for concept in concepts for item in self._list_name_items(concept)]
        return [Part(item, 1 / len(items), "definition") for item in items]

    def _list_name_items(self, concept: Concept) -> Iterator[int]:
        """Yield the items of each name of `concept` that is a key or has only known words."""
        for name in concept.terms:
            key = "_".join(self._query_tokenizer(name))
            words = [word for word in key.split("_") if word not in FUNCTION_WORDS]
            for keys in [key], words:
                items = [self.definition_words.get(k, self.key_to_index.get(k, -1)) for k in keys]
                if -1 not in items:
                    yield from items
                    break

    def _decompose_correction(self, key: str | None) -> list[Part]:
        parts = self._decompose_token(key) if key else []
        return [part._replace(source="spelling") for part in parts]

    def _occurs_in_corpus(self, concept: Concept) -> bool:
        """Return whether a key of the corpus vocabulary refers to `concept`."""
        names = map(make_term_key, (*concept.terms, concept.id, *concept.codes))
        keys = (self._normalized_keys[name] for name in names if name in self._normalized_keys)
        return any(concept in self.tokenizer.meanings(key) for key in keys)

    @cached_property
    def _query_tokenizer(self) -> TermTokenizer:
        """A tokenizer that emits every word of a query, which `method="paper"` does not."""
        if self.tokenizer.method == "default":
            return self.tokenizer
        tokenizer = TermTokenizer(self.tokenizer.glossary)
        tokenizer._matches_case_variants = self.tokenizer._matches_case_variants
        return tokenizer

    @cached_property
    def _normalized_keys(self) -> dict[str, str]:
        """A mapping from each normalized key to the first vocabulary key with that form."""
        keys = [key for key in reversed(self.index_to_key) if isinstance(key, str)]
        return {
            key if key.isalnum() and key.isascii() and key.islower() else make_term_key(key): key
            for key in keys
        }

    @cached_property
    def _single_word_terms(self) -> list[str]:
        return self.tokenizer.glossary._tables.matcher.list_single_word_keys()

    @cached_property
    def _spelling_suggester(self) -> SpellingSuggester:
        return SpellingSuggester(self._single_word_terms)

    @cached_property
    def _spelling_index(self) -> SpellingIndex:
        other_words = chain(self.definition_words, self._single_word_terms)
        return SpellingIndex(self._normalized_keys, other_words, self.tokenizer.glossary.term_index)
