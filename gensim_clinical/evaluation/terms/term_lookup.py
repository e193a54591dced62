"""Lookup of term vectors, with the same normalization for every kind of model."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...glossary.glossary import Concept, Glossary
from ...glossary.normalization import make_term_key
from ..lookup import Tokenizer, get_keyed_vectors, normalize_vectors


class TermLookup:
    """The vectors of `model`. If `model` is a method's name, that method is trained on `notes`.

    With a `tokenizer`, a term's vector is the mean of its tokens' vectors. A missing vector is
    returned as zeros.
    """

    def __init__(
        self,
        model: Any,
        *,
        tokenizer: Tokenizer | None = None,
        notes: Any = None,
        glossary: Any = None,
        seed: int = 0,
    ) -> None:
        from ... import CodeVectors, TermVectors, read_notes
        from ..baselines.sentence_encoder import SentenceVectors

        self._glossary = None if glossary is None else Glossary.of(glossary)
        if isinstance(model, str):
            from ..baselines.terms import train_method

            if isinstance(notes, str | os.PathLike) or hasattr(notes, "columns"):
                notes = read_notes(notes)
            model, tokenizer = train_method(model, notes, self._glossary, tokenizer, seed=seed)
        self.model = model
        self.wv = get_keyed_vectors(model)
        #: Whether the model is a sentence encoder, which has a vector for any text.
        self.encodes_text = isinstance(self.wv, SentenceVectors)
        self._tokenizer = tokenizer
        self._normalizes_keys = isinstance(self.wv, TermVectors | CodeVectors | SentenceVectors)

    @property
    def glossary(self) -> Glossary:
        """The `glossary` argument, or else the model's glossary."""
        model_glossary = getattr(getattr(self.wv, "tokenizer", None), "glossary", None)
        return self._glossary or model_glossary or Glossary()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The `tokenizer` argument, the model's tokenizer, or one built from its phrase keys."""
        from ... import TermTokenizer

        if tokenizer := self._tokenizer or getattr(self.wv, "tokenizer", None):
            return tokenizer
        phrases = [key for key in self._keys_by_term_key if "_" in key]
        return TermTokenizer(self.glossary | Glossary(Concept(key, key) for key in phrases))

    def find_keys(self, term: str) -> list[str]:
        """Return the model's key for `term`, or for each of its tokens."""
        if self.encodes_text:
            return [self._keys_by_term_key.get(make_term_key(term), term)]
        return [self._resolve_key(token) for token in self._split_term(term)]

    def embed_term(self, term: str) -> NDArray[np.float64]:
        return self._average_vectors(self._split_term(term))

    def infer_term(self, term: str) -> NDArray[np.float64]:
        """As `embed_term`, but with the model's estimate for a term that a lookup rejects."""
        vector = self.embed_term(term)
        if not vector.any() and hasattr(self.wv, "infer_vector"):
            with suppress(KeyError):
                return np.asarray(self.wv.infer_vector(term), np.float64)
        return vector

    def embed_terms(self, terms: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector or zeros for each term."""
        if self.encodes_text:
            return np.asarray(self.wv.encode_texts(terms))
        vectors = (normalize_vectors(self.embed_term(term)) for term in terms)
        return np.fromiter(vectors, np.dtype((np.float32, self.wv.vector_size)), len(terms))

    def embed_token(self, token: str) -> NDArray[np.float64]:
        return self._average_vectors([token])

    def embed_concept(self, concept_id: str) -> NDArray[np.float64]:
        """Return the vector stored under `concept_id`, or else combine those of its terms.

        The id is never embedded from its character n-grams.
        """
        if (key := self._keys_by_term_key.get(make_term_key(concept_id))) is not None:
            return self.embed_token(key)
        concepts = self.glossary.concepts_for(concept_id)
        terms = [term for concept in concepts if concept.id == concept_id for term in concept.terms]
        single_keys = [keys[0] for keys in map(self.find_keys, terms) if len(keys) == 1]
        if trained_keys := [key for key in single_keys if self.wv.has_index_for(key)]:
            return self._average_vectors(dict.fromkeys(trained_keys))
        return np.asarray(sum(map(self.embed_term, terms), np.zeros(self.wv.vector_size)))

    def _split_term(self, term: str) -> Sequence[str]:
        return self._tokenizer(term) if self._tokenizer else [term]

    def _average_vectors(self, tokens: Iterable[str]) -> NDArray[np.float64]:
        vectors = []
        for token in tokens:
            with suppress(KeyError):
                vectors.append(self.wv.get_vector(self._resolve_key(token)))
        rows = np.asarray(vectors or [np.zeros(self.wv.vector_size)], np.float64)
        return np.asarray(rows.mean(axis=0))

    def _resolve_key(self, term: str) -> str:
        """Return the vocabulary key that has the same normalized form as `term`, if any."""
        if self._normalizes_keys or term in self.wv.key_to_index:
            return term
        key = make_term_key(term)
        if not key or key in self.wv.key_to_index:
            return key
        return self._keys_by_term_key.get(key, key)

    @cached_property
    def _keys_by_term_key(self) -> dict[str, str]:
        return {make_term_key(str(key)): key for key in reversed(self.wv.index_to_key)}
