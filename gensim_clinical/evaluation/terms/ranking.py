"""Ranking of a glossary's concepts for free-text mentions, by any model or by spelling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...glossary.glossary import Glossary
from ...segments import compute_offsets
from ..statistics import find_top_columns
from .term_lookup import TermLookup

#: For each mention, concept ids in descending order of score.
Rankings = list[list[str]]
_SCORES_PER_BATCH = 1 << 24


def rank_by_model(lookup: TermLookup, mentions: Sequence[str], top_count: int) -> Rankings:
    """Rank with the model's `link_terms`, or else by the cosine of its term vectors."""
    if not hasattr(lookup.model, "link_terms"):
        return _rank_by_cosine(
            lookup.glossary, mentions, top_count, lookup.embed_terms, lookup.embed_terms
        )
    links = lookup.model.link_terms(mentions, glossary=lookup.glossary, topn=top_count)
    concept_ids = links.dropna(subset="concept").groupby("query")["concept"].agg(list)
    return [concept_ids.get(text, []) for text in mentions]


def rank_by_character_ngrams(
    glossary: Glossary, mentions: Sequence[str], top_count: int
) -> Rankings:
    """Rank by the cosine of TF-IDF vectors of the character 3-grams within words."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    return _rank_by_cosine(glossary, mentions, top_count, tfidf.fit_transform, tfidf.transform)


def _rank_by_cosine(
    glossary: Glossary,
    mentions: Sequence[str],
    top_count: int,
    embed_terms: Callable[[Sequence[str]], Any],
    embed_mentions: Callable[[Sequence[str]], Any],
) -> Rankings:
    """Score a concept by its best term. The functions return dense or sparse unit rows."""
    from sklearn.utils.extmath import safe_sparse_dot

    concepts = [concept for concept in glossary if concept.terms]
    if not concepts:
        return [[] for _ in mentions]
    term_vectors = embed_terms([term for concept in concepts for term in concept.terms])
    first_term_indices = compute_offsets([len(concept.terms) for concept in concepts[:-1]])
    batch_size = max(_SCORES_PER_BATCH // term_vectors.shape[0], 1)
    rankings: Rankings = []
    for start in range(0, len(mentions), batch_size):
        mention_vectors = embed_mentions(mentions[start : start + batch_size])
        cosines = safe_sparse_dot(mention_vectors, term_vectors.T, dense_output=True)
        cosines[cosines == 0] = -np.inf  # a missing vector, or no common n-gram
        scores = np.maximum.reduceat(cosines, first_term_indices, axis=1)
        rankings += [
            [concepts[column].id for column in columns if np.isfinite(row[column])]
            for row, columns in zip(scores, find_top_columns(scores, top_count), strict=True)
        ]
    return rankings
