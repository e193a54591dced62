"""The table of links between free text and concepts that `Definition2Vec.link_terms` returns."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError, check_limit, check_minimum
from ...glossary.case_variants import is_ordinary_word
from ...glossary.glossary import Glossary
from ..vectors.linking import Link, TermLinker
from ..vectors.subwords import FUNCTION_WORDS
from ..vectors.term_vectors import MAX_QUERY_CHARACTERS, TermVectors
from .glossary_encoder import load_encoder

if TYPE_CHECKING:
    import pandas as pd

# The factors on the scores of the most frequent terms whose initials a query spells.
_LONG_FORM_WEIGHTS = 0.75, 0.65
_COLUMNS = ["query", "rank", "concept", "term", "score"]


def build_link_table(
    wv: TermVectors, terms: Iterable[str], glossary: Glossary, top_count: int
) -> "pd.DataFrame":
    """Return up to `top_count` rows for each of `terms`, or one without a concept if none links."""
    import pandas as pd

    check_minimum(1, topn=top_count)
    if isinstance(terms, str | bytes | os.PathLike | Mapping | pd.DataFrame):
        raise InputError(f"terms must be a list or a column of strings, not {type(terms).__name__}")
    queries = list(terms)
    for index, query in enumerate(queries):
        if isinstance(query, str):
            check_limit("a query's length", len(query), MAX_QUERY_CHARACTERS)
        elif pd.isna(query) is not True:
            raise InputError(f"terms must be strings, but item {index} is {type(query).__name__}")
    texts = list(dict.fromkeys(query for query in queries if isinstance(query, str)))
    expanded_texts = [_expand_abbreviations(text, wv.tokenizer.abbreviations) for text in texts]
    linker = _get_linker(wv, glossary)
    links = dict(zip(texts, linker.link_queries(expanded_texts, top_count), strict=True))
    terms_by_initials = _index_initials(wv)
    for text, expanded_text in zip(texts, expanded_texts, strict=True):
        if long_forms := terms_by_initials.get(expanded_text.strip().lower()):
            links[text] = _add_long_forms(text, links[text], long_forms, linker)[:top_count]
    rows = [
        (query, rank, *link)
        for query in queries
        for rank, link in enumerate(links.get(query) or [(None, None, None)], 1)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"rank": int, "score": float})


def _expand_abbreviations(text: str, abbreviations: Mapping[str, str]) -> str:
    """Replace each abbreviation that the training notes defined with its term."""

    def expand_word(match: re.Match[str]) -> str:
        return abbreviations.get(match[0]) or abbreviations.get(match[0].lower(), match[0])

    return re.sub(r"\w+", expand_word, text)


def _index_initials(wv: TermVectors) -> dict[str, list[str]]:
    """Map initials to the terms of the notes that have them, in descending order of count."""
    terms_by_initials: dict[str, list[str]] = {}
    counts = wv.expandos.get("count", np.zeros(0))[: wv.n_corpus_words]
    for index in np.argsort(-counts, kind="stable").tolist():
        if "_" in (key := str(wv.index_to_key[index])):
            words = key.lower().split("_")
            content_words = [word for word in words if word not in FUNCTION_WORDS]
            for initials in {"".join(word[:1] for word in form) for form in (words, content_words)}:
                terms_by_initials.setdefault(initials, []).append(key)
    return terms_by_initials


def _add_long_forms(
    text: str, links: list[Link], long_forms: list[str], linker: TermLinker
) -> list[Link]:
    """Merge the best link of each frequent long form into `links`, unless `text` is a word."""
    if not text.isupper() and is_ordinary_word(text.strip().lower()):
        return links
    rankings = linker.link_queries(long_forms[: len(_LONG_FORM_WEIGHTS)], 1)
    guesses = [
        link._replace(score=weight * link.score)
        for weight, ranking in zip(_LONG_FORM_WEIGHTS, rankings, strict=False)
        for link in ranking
    ]
    best_links: dict[str, Link] = {}
    for link in sorted([*links, *guesses], key=lambda link: -link.score):
        best_links.setdefault(link.concept, link)
    return list(best_links.values())


def _get_linker(wv: TermVectors, glossary: Glossary) -> TermLinker:
    """Return the linker of the previous call if it has the same glossary, or else build one."""
    linker = wv._linker
    if linker is None or linker.glossary is not glossary:
        if not any(concept.terms for concept in glossary):
            raise InputError("glossary must have a concept with a term to link to")
        own_glossary = wv.tokenizer.glossary
        encoder = wv.phrase_encoder or load_encoder(*dict.fromkeys([own_glossary, glossary]))
        linker = wv._linker = TermLinker(encoder, glossary, own_glossary)
    return linker
