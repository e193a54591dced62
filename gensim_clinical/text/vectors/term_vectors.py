"""Vectors for terms in any written form, whether or not they occur in the corpus."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import filterfalse, islice
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, check_limit
from ...glossary.glossary import Concept
from ...glossary.normalization import make_cased_key, make_term_key, normalize_text
from ...persistence.formats import check_format_version
from ...vectors.keyed_vectors import Vectors
from ...vectors.unit_vectors import normalize_rows
from ..tokenization.tokenizer import TermTokenizer
from .linking import TermLinker
from .term_lookup import PHRASE_ITEM, Part, TermLookupMixin

_FORMAT_VERSION = 1
MAX_QUERY_CHARACTERS = 100_000
_INFERENCE_NEIGHBOR_COUNT, _INFERENCE_TEMPERATURE = 5, 0.1
_LAZY_ARRAYS = "vectors", "glossary_vectors"
_CACHES = (
    "_query_tokenizer",
    "_normalized_keys",
    "_single_word_terms",
    "_spelling_index",
    "_spelling_suggester",
    "_concept_vectors",
    "_linker",
    "_word_encodings",
)


class TermVectors(TermLookupMixin, Vectors):
    """The `wv` of a `Definition2Vec`: `KeyedVectors` that also resolve out-of-vocabulary terms.

    A query may be in any letter case, contain spaces, or be a plural, a synonym, a glossary term
    that occurs in no note, a phrase of known words or a misspelling. If it is none of these, the
    lookup raises `KeyError`, with similarly spelled glossary terms as suggestions.

    Parameters
    ----------
    vector_size
        Number of dimensions.
    *args, **kwargs
        Passed to gensim's `KeyedVectors`.

    Examples
    --------
    >>> wv = TermVectors(2)
    >>> wv.add_vectors(["heart_attack"], [[1, 0]])
    >>> wv["Heart attack"].tolist()
    [1.0, 0.0]
    """

    _keeps_rare_keys = True
    _patient_count_unit = "notes or patients"  # formats 1 and 2 do not record which

    #: Maps a skip-gram vector, followed by a vector of `phrase_encoder`, to this space.
    joint_projection: NDArray[np.float32]
    _linker: TermLinker | None = None

    def __init__(self, vector_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(vector_size, *args, **kwargs)
        self.format_version = _FORMAT_VERSION
        self.method = "default"
        self.tokenizer = TermTokenizer({})
        # The item indices and the vectors of the items that follow the corpus words.
        self.definition_words: dict[str, int] = {}
        self.concepts: dict[str, int] = {}
        self.glossary_vectors: NDArray[np.float32] = np.zeros((0, vector_size), np.float32)
        self.n_corpus_words = self._checksum = 0

    def renew(self, items: Callable[[], NDArray[np.float32]]) -> None:
        """Invalidate the vectors, and recompute them when they are next read.

        Training calls this after each epoch, since composing the vectors reads every row.

        Parameters
        ----------
        items
            Returns the vectors of the corpus words, then those of the glossary's items.

        Examples
        --------
        >>> wv = TermVectors(2)
        >>> wv.renew(lambda: np.ones((3, 2), np.float32))
        >>> wv.glossary_vectors.shape
        (3, 2)
        """
        self._compute_vectors, self.norms = items, None
        for name in (*_LAZY_ARRAYS, *_CACHES):
            self.__dict__.pop(name, None)

    def settle(self) -> None:
        """Compute the vectors now if `renew` has invalidated them.

        Examples
        --------
        >>> wv = TermVectors(2)
        >>> wv.renew(lambda: np.ones((3, 2), np.float32))
        >>> wv.settle()
        >>> "vectors" in vars(wv)
        True
        """
        if compute_vectors := vars(self).get("_compute_vectors"):
            self.vectors, self.glossary_vectors = np.split(compute_vectors(), [self.n_corpus_words])
            self._checksum = crc32(self.vectors.tobytes())
            self.__dict__.pop("_compute_vectors", None)  # last, so an interrupted call can repeat

    def check_unedited(self) -> None:
        """Check that the vectors are those that training computed.

        Raises
        ------
        InputError
            If a vector was assigned or added, since further training would discard the change.

        Examples
        --------
        >>> TermVectors(2).check_unedited()
        """
        if "_compute_vectors" not in vars(self) and crc32(self.vectors.tobytes()) != self._checksum:
            raise InputError(
                "model.wv was changed by hand, and training would discard the change because "
                "Definition2Vec composes its vectors: modify a copy, and add words with "
                "build_vocab(update=True)"
            )

    def sort_by_descending_frequency(self) -> None:
        """As in gensim, but raise `InputError` once the vectors are allocated."""
        if len(self.vectors):
            raise InputError(
                "sort_by_descending_frequency would misalign the keys with their trained rows"
            )
        super().sort_by_descending_frequency()

    def __getattr__(self, name: str) -> Any:
        if name in _LAZY_ARRAYS:
            self.settle()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        self.settle()
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version("term vectors", state["format_version"], _FORMAT_VERSION)
        self.__dict__.update(state)

    def __contains__(self, key: Any) -> bool:
        return self.has_index_for(key) or bool(self.parts(key))

    def get_index(self, key: Any, default: int | None = None) -> Any:
        """As in gensim, but accept any written form of a term that occurs in the corpus."""
        if isinstance(key, str) and key not in self.key_to_index:
            check_limit(
                "a query's length", len(key), MAX_QUERY_CHARACTERS, "for a note, use encode"
            )
            # Normalization resolves most queries without the glossary's matcher.
            token = make_cased_key(normalize_text(key))
            if token not in self.key_to_index:
                token = "_".join(self._query_tokenizer(key))
            if (index := self._find_corpus_index(token)) is not None:
                return index
        return super().get_index(key, default)

    def get_vector(self, key: Any, norm: bool = False) -> Any:
        """As in gensim, but compose the vector of an out-of-vocabulary term from its `parts`."""
        if self.has_index_for(key):
            return super().get_vector(key, norm)
        if not (parts := self.parts(key)):
            raise KeyError(self._describe_unknown_term(key))
        vector = self._compose_vectors({key: parts})[key]
        return vector / (np.linalg.norm(vector) or 1) if norm else vector

    def infer_vector(self, term: str) -> NDArray[np.float32]:
        """Return the vector of `term`, or an estimate from its subwords if a lookup rejects it.

        The estimate is a weighted mean of the known words and terms that the phrase encoder finds
        most similar. Unlike a lookup, it can resemble a term of a different or opposite meaning.

        Parameters
        ----------
        term
            Any word or short phrase.

        Returns
        -------
        ndarray of shape (vector_size,)
            The vector that a lookup returns, or else an estimate of unit length.

        Raises
        ------
        KeyError
            If a lookup fails, and the model has no phrase encoder or no subword of `term`.

        Examples
        --------
        >>> wv = TermVectors(2)
        >>> wv.add_vectors(["gout"], [[1, 0]])
        >>> wv.infer_vector("Gout").tolist()
        [1.0, 0.0]
        """
        encoder = self.phrase_encoder
        if term in self or not (encoder and (query := encoder.encode([term])[0]).any()):
            return np.asarray(self.get_vector(term))
        similarities = self._word_encodings @ query
        items = np.argsort(-similarities)[:_INFERENCE_NEIGHBOR_COUNT]
        weights = np.exp(similarities[items] / _INFERENCE_TEMPERATURE)
        vector = self._sum_parts(list(map(Part, items, weights)))
        return np.asarray(normalize_rows(vector[None])[0])

    def most_similar_unseen(self, term: Any, topn: int = 10) -> list[tuple[str, float]]:
        """Find the most similar glossary terms among those that occur in no note.

        Parameters
        ----------
        term
            A term or a vector.
        topn
            Maximum number of results.

        Returns
        -------
        list of (str, float)
            Term keys with their cosine similarities, in descending order.

        Raises
        ------
        KeyError
            If `term` has no vector.

        Examples
        --------
        >>> from gensim_clinical import Definition2Vec
        >>> model = Definition2Vec(definitions={"gout": "Sore joint.", "bunion": "Sore toe joint."})
        >>> model.build_vocab([["gout"]])
        >>> [key for key, _ in model.wv.most_similar_unseen("gout")]
        ['bunion']
        """
        vector = self._resolve_vector(term)
        concepts, concept_vectors = self._concept_vectors
        order = np.argsort(-self.cosine_similarities(vector, concept_vectors))
        unseen = filterfalse(self._occurs_in_corpus, (concepts[index] for index in order))
        keys = dict.fromkeys(
            make_cased_key(normalize_text(concept.terms[0]))
            for concept in islice(unseen, 3 * topn + 10)
        )
        # A term with several concepts has a single vector, so the candidates are scored again.
        query_key = make_term_key(term) if isinstance(term, str) else None
        results = [
            (key, float(self.cosine_similarities(vector, self[key])))
            for key in keys
            if key.lower() != query_key and key in self
        ]
        return sorted(results, key=lambda result: -result[1])[:topn]

    def parts(self, term: Any) -> list[Part]:
        """Return the trained items whose weighted sum is the vector of `term`.

        Parameters
        ----------
        term
            A term in any written form.

        Returns
        -------
        list of Part
            `(item, weight, source)` tuples, or an empty list if `term` has no vector. `item`
            indexes `vectors` followed by `glossary_vectors`, and `source` is "", "definition" or
            "spelling". The item -1 is the vector that the words and subwords of `term` compose.

        Examples
        --------
        >>> wv = TermVectors(2)
        >>> wv.add_vectors(["gout"], [[1, 0]])
        >>> wv.parts("Gout")
        [Part(item=0, weight=1.0, source='')]
        """
        if self.has_index_for(term):
            return [Part(self.get_index(term), 1.0)]
        return self._decompose_unseen_term(term) if isinstance(term, str) else []

    def _get_unit_vectors(self, terms: Iterable[str]) -> dict[str, NDArray[np.float32]]:
        """Return `get_vector(term, norm=True)` of each term that has one, in far less time."""
        indices = {term: self.get_index(term, -1) for term in terms}
        parts = {term: self._decompose_unseen_term(term) for term in indices if indices[term] < 0}
        composed = self._compose_vectors({term: parts[term] for term in parts if parts[term]})
        return {term: self.get_vector(term, norm=True) for term in indices if term not in parts} | {
            term: normalize_rows(vector) for term, vector in composed.items()
        }

    def _compose_vectors(self, parts: dict[str, list[Part]]) -> dict[str, NDArray[np.float32]]:
        """Return the sum of each term's parts, with a single call of the phrase encoder."""
        phrases = [term for term in parts if any(part.item == PHRASE_ITEM for part in parts[term])]
        phrase_vectors = {}
        if phrases and self.phrase_encoder:
            self.settle()
            projected = (
                self.phrase_encoder.encode(phrases) @ self.joint_projection[self.vector_size :]
            )
            phrase_vectors = dict(zip(phrases, normalize_rows(projected), strict=True))
        return {term: self._sum_parts(parts[term], phrase_vectors.get(term)) for term in parts}

    def _sum_parts(self, parts: list[Part], phrase_vector: Any = None) -> NDArray[np.float32]:
        offset, vectors = self.n_corpus_words, self.vectors

        def get_row(item: int) -> Any:
            if item == PHRASE_ITEM:
                return phrase_vector
            return vectors[item] if item < offset else self.glossary_vectors[item - offset]

        rows = [get_row(part.item) for part in parts]
        vector: NDArray[np.float32] = np.array([part.weight for part in parts], np.float32) @ rows
        return vector

    @cached_property
    def _word_encodings(self) -> NDArray[np.float32]:
        """The phrase encoder's vector of each corpus word, then of each definition word."""
        assert self.phrase_encoder is not None
        keys = [*self.index_to_key[: self.n_corpus_words], *self.definition_words]
        return self.phrase_encoder.encode(str(key).replace("_", " ") for key in keys)

    @cached_property
    def _concept_vectors(self) -> tuple[list[Concept], NDArray[np.float32]]:
        """The concepts that have a term and a vector, and those vectors."""
        concepts = [concept for concept in self.tokenizer.glossary if concept.terms]
        trained = [concept for concept in concepts if concept.id in self.concepts]
        rows = [self.concepts[concept.id] - self.n_corpus_words for concept in trained]
        composed = {
            concept: self._sum_parts(parts)
            for concept in concepts
            if concept.id not in self.concepts and (parts := self._decompose_concepts([concept]))
        }
        return [*trained, *composed], np.vstack([self.glossary_vectors[rows], *composed.values()])
