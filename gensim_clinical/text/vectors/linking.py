"""Search for the concepts of a glossary whose names are most similar to free text."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...glossary.glossary import Concept, Glossary
from ...segments import compute_offsets
from .phrase_encoder import PhraseEncoder
from .subwords import count_words

_MAX_BATCH_CELLS = 2**23  # of an intermediate array
_PREFERRED_NAME_WEIGHT = 0.13
_MAX_INEXACT_SCORE = 0.999
_MIN_SHARED_NAME_LENGTH = 6  # equal abbreviations often have different meanings


class Link(NamedTuple):
    """A concept's id and preferred term, and its similarity to a query."""

    concept: str
    term: str
    score: float


class TermLinker:
    """Scores each concept of `glossary` by the cosines of a query to its nearest and first names.

    A concept also has the names of the equal concepts in `synonym_source`.
    """

    def __init__(
        self, encoder: PhraseEncoder, glossary: Glossary, synonym_source: Glossary
    ) -> None:
        self.glossary, self._encoder = glossary, encoder
        concepts = [concept for concept in glossary if concept.terms]
        self._labels = [(concept.id, concept.terms[0]) for concept in concepts]
        self._concept_indices = {concept.id: index for index, concept in enumerate(concepts)}
        names = _collect_names(concepts, synonym_source)
        self._first_names = compute_offsets(list(map(len, names)))[:-1]
        # A name's vector is a sum of word vectors, so only those and the names' norms are stored.
        words, counts = count_words(chain.from_iterable(names))
        self._word_vectors = encoder.sum_features(words)
        batch_size = _MAX_BATCH_CELLS // self._word_vectors.shape[1]
        norms = np.concatenate(
            [
                np.linalg.norm(counts[start : start + batch_size] @ self._word_vectors, axis=1)
                for start in range(0, counts.shape[0], batch_size)
            ]
        )
        self._name_weights = sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ counts

    def link_queries(self, queries: Sequence[str], top_count: int) -> Iterator[list[Link]]:
        """Yield the best links of each query. Only a name, id or code of a concept scores 1."""
        batch_size = max(_MAX_BATCH_CELLS // self._name_weights.shape[0], 1)
        for start in range(0, len(queries), batch_size):
            batch = queries[start : start + batch_size]
            cosines = self._name_weights @ (self._word_vectors @ self._encoder.encode(batch).T)
            scores = np.maximum.reduceat(cosines, self._first_names, axis=0)
            scores += _PREFERRED_NAME_WEIGHT * (cosines[self._first_names] - scores)
            for query, query_scores in zip(batch, scores.T.copy(), strict=True):
                yield self._select_links(query, query_scores, top_count)

    def _select_links(self, query: str, scores: NDArray[np.float32], top_count: int) -> list[Link]:
        scores *= _MAX_INEXACT_SCORE
        matches = (concept.id for concept in self.glossary.concepts_for(query) if concept.terms)
        scores[list(map(self._concept_indices.__getitem__, matches))] = 1
        index = max(len(scores) - top_count, 0)
        best = np.flatnonzero((scores >= np.partition(scores, index)[index]) & (scores > 0))
        best = best[np.argsort(-scores[best], kind="stable")[:top_count]]
        return [Link(*self._labels[index], float(scores[index])) for index in best]


def _collect_names(concepts: Sequence[Concept], synonym_source: Glossary) -> list[list[str]]:
    """Return each concept's names, and the further names of equal concepts in `synonym_source`.

    Two concepts are equal if the source's preferred name, or else any of its names, identifies one.
    """
    names = [list(dict.fromkeys(map(str.lower, concept.terms))) for concept in concepts]
    indices_by_name: dict[str, set[int]] = {}
    for index, concept_names in enumerate(names):
        for name in concept_names:
            indices_by_name.setdefault(name, set()).add(index)
    for concept in synonym_source:
        synonyms = list(map(str.lower, concept.terms))
        if new_names := [name for name in synonyms if name not in indices_by_name]:
            matches = [
                indices_by_name.get(name, set()) if len(name) >= _MIN_SHARED_NAME_LENGTH else set()
                for name in synonyms
            ]
            if len(indices := matches[0] or set().union(*matches)) == 1:
                names[min(indices)] += new_names
    return names
