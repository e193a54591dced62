"""The neighbours evaluator: nearest neighbours of terms or codes in one or more models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, check_minimum
from ..lookup import normalize_vectors
from ..neighbours import Neighbours
from ..result import THIS_MODEL, Result
from ..statistics import check_bootstrap, compute_bootstrap_intervals, find_top_columns
from .grouping import build_group_lookup
from .term_lookup import TermLookup

if TYPE_CHECKING:
    from ...ehr.codes.groupers import GrouperLike

_COLUMNS = "query", "model", "rank", "neighbour", "cosine"


def evaluate_neighbours(
    model: Any,
    *,
    queries: Sequence[str],
    topn: int = 10,
    against: Mapping[str, Any] | None = None,
    grouper: GrouperLike | None = None,
    types: Any = None,
    tokenizer: Callable[[str], Sequence[str]] | None = None,
    notes: Any = None,
    glossary: Any = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Result:
    """The nearest neighbours of some terms or codes, in each model side by side.

    With groups, `same_group` is the fraction of neighbours in one of their query's groups. It
    includes only queries and neighbours that have a group. A query without a vector scores 0.

    Parameters
    ----------
    queries
        Terms or codes, which need not be in the vocabulary.
    topn
        The number of neighbours per query.
    grouper
        Maps each code to its groups.
    types
        A table with the columns term and semantic_type; by default, the glossary's types.
    tokenizer
        Splits a term into tokens whose vectors are averaged, for a model without phrases.
    notes
        The training notes of a model given by name, such as fasttext.
    glossary
        The terms of such a model, and their types; by default, the model's glossary.
    resamples
        The number of bootstrap resamples.
    seed
        The random seed of the bootstrap and the baselines.
    """
    queries = list(dict.fromkeys([queries] if isinstance(queries, str) else queries))
    if not queries or not all(isinstance(query, str) for query in queries):
        raise InputError("queries must be one or more terms or codes, as strings")
    if THIS_MODEL in (against or {}):
        raise InputError(f"{THIS_MODEL!r} labels the scored model: rename that key of against")
    check_minimum(1, topn=topn)
    check_bootstrap(resamples, seed)
    lookups = {
        name: TermLookup(other, tokenizer=tokenizer, notes=notes, glossary=glossary, seed=seed)
        for name, other in {THIS_MODEL: model, **(against or {})}.items()
    }
    if lookups[THIS_MODEL].encodes_text:
        raise InputError("a sentence encoder has no vocabulary of neighbours: pass it in against=")
    for lookup in lookups.values():
        if lookup.encodes_text:  # its candidates are the scored model's keys
            keys = list(map(str, lookups[THIS_MODEL].wv.index_to_key))
            lookup.wv.add_vectors(keys, lookup.embed_terms(keys))
    get_groups = build_group_lookup(lookups[THIS_MODEL], grouper, types)
    query_groups = [set(get_groups(query)) for query in queries]
    grouped_count = sum(map(bool, query_groups))
    if (grouper is not None or types is not None) and not grouped_count:
        raise InputError("no query has a group: check grouper= or types=")

    rows: list[tuple[str, str, int, str, float]] = []
    results = {}
    for name, lookup in lookups.items():
        keys, vectors = list(map(str, lookup.wv.index_to_key)), normalize_vectors(lookup.wv.vectors)
        key_groups = [set(get_groups(key)) for key in keys] if grouped_count else []
        has_vector, has_group = vectors.any(axis=1), np.array(list(map(bool, key_groups)))
        precisions, is_covered = np.full(len(queries), np.nan), np.zeros(len(queries))
        for index, (query, groups) in enumerate(zip(queries, query_groups, strict=True)):
            cosines, is_candidate = _compute_cosines(lookup, vectors, query)
            is_candidate &= has_vector
            nearest = _find_nearest(cosines, is_candidate, topn)
            rows += [
                (query, name, rank, keys[row], float(cosines[row]))
                for rank, row in enumerate(nearest, 1)
            ] or [(query, name, 0, "(no vector)", np.nan)]
            is_covered[index] = bool(nearest)
            if groups:
                nearest = _find_nearest(cosines, is_candidate & has_group, topn)
                precisions[index] = np.mean([bool(groups & key_groups[i]) for i in nearest] or 0)
        intervals = compute_bootstrap_intervals(
            _average_scores, precisions, is_covered, resamples=resamples, seed=seed
        )
        results[name] = Result(_average_scores(precisions, is_covered), intervals=intervals)
    model_result = results.pop(THIS_MODEL)
    return Neighbours(
        model_result.metrics,
        intervals=model_result.intervals,
        details={"queries": len(queries), "with_a_group": grouped_count, "topn": topn},
        baselines=results,
        items=dict(zip(_COLUMNS, map(list, zip(*rows, strict=True)), strict=True)),
    )


def _compute_cosines(
    lookup: TermLookup, vectors: NDArray[np.float64], query: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each row's cosine with `query`, and a mask that excludes the query's own row."""
    query_vector = normalize_vectors(lookup.embed_term(query))
    is_candidate = np.full(len(vectors), query_vector.any())
    if len(keys := lookup.find_keys(query)) == 1 and lookup.wv.has_index_for(keys[0]):
        is_candidate[lookup.wv.get_index(keys[0])] = False
    return vectors @ query_vector, is_candidate


def _find_nearest(cosines: NDArray[np.float64], mask: NDArray[np.bool_], topn: int) -> list[int]:
    rows = np.flatnonzero(mask)
    return list(rows[find_top_columns(cosines[None, rows], topn)[0]]) if len(rows) else []


def _average_scores(precisions: NDArray[Any], is_covered: NDArray[Any]) -> dict[str, float]:
    precisions = precisions[np.isfinite(precisions)]
    same_group = {"same_group": float(precisions.mean())} if len(precisions) else {}
    return same_group | {"coverage": float(is_covered.mean())}
