"""The similarity evaluator: correlation of cosines with human ratings of term pairs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...persistence.input_files import record_input_files
from ..lookup import normalize_vectors
from ..result import Result
from ..statistics import (
    check_bootstrap,
    compute_bootstrap_intervals,
    compute_pearson,
    compute_spearman,
)
from .term_lookup import TermLookup


def evaluate_similarity(
    model: Any,
    *,
    pairs: Any,
    by: Literal["term", "cui"] = "term",
    terms: Sequence[str] | None = None,
    rating: str | Sequence[str] | None = None,
    tokenizer: Callable[[str], Sequence[str]] | None = None,
    notes: Any = None,
    glossary: Any = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Result:
    """Pearson and Spearman correlation of cosines with rated pairs of terms.

    `pearson` and `spearman` include all pairs. A pair without a vector gets the mean cosine, so low
    coverage cannot raise a score. The `_covered` metrics exclude those pairs. If a
    model's `infer_vector` supplies terms that its lookups reject, `pearson_lookups` is the score
    without them.

    Parameters
    ----------
    pairs
        UMNSRS-sim, UMNSRS-rel, UMNSRS-sim-mod, MayoSRS or MiniMayoSRS, which are downloaded once; a
        table with or without a header; or a list of `(term, term, rating)`.
    by
        "cui" looks up the concept ids in the columns CUI1 and CUI2 instead of the terms.
    terms
        The two term columns, if they cannot be inferred.
    rating
        The rating column, if it cannot be inferred; several columns are averaged.
    tokenizer
        Splits a term into tokens whose vectors are averaged, for a model without phrases.
    notes
        The training notes of a model given by name, such as fasttext.
    glossary
        The terms of such a model, and of each CUI; by default, the model's glossary.
    resamples
        The number of bootstrap resamples.
    seed
        The random seed of the bootstrap and the baselines.
    """
    from .pairs import read_pairs  # imports PyArrow, which would delay listing the plugins

    if by not in ("term", "cui"):
        raise InputError(f"by must be 'term' or 'cui', got {by!r}")
    check_bootstrap(resamples, seed)
    rated = read_pairs(pairs, terms, rating, use_cuis=by == "cui")
    lookup = TermLookup(model, tokenizer=tokenizer, notes=notes, glossary=glossary, seed=seed)
    embed = lookup.embed_concept if by == "cui" else lookup.embed_term
    cosines = lookup_cosines = _compute_cosines(embed, rated.terms)
    if by == "term" and np.isnan(cosines).any():
        cosines = _compute_cosines(lookup.infer_term, rated.terms)
    is_covered = np.isfinite(cosines)
    metrics = _compute_correlations(cosines, rated.ratings) | {"coverage": float(is_covered.mean())}
    if is_covered.sum() > np.isfinite(lookup_cosines).sum():
        metrics["pearson_lookups"] = compute_pearson(_impute_mean(lookup_cosines), rated.ratings)
    result = Result(
        metrics,
        intervals=compute_bootstrap_intervals(
            _compute_correlations, cosines, rated.ratings, resamples=resamples, seed=seed
        ),
        details={
            "pairs": len(cosines),
            "covered_pairs": int(is_covered.sum()),
            "incomplete_rows": rated.incomplete_row_count,
            "columns": ", ".join(rated.columns),
        },
        items={
            "term1": [first for first, _ in rated.terms],
            "term2": [second for _, second in rated.terms],
            "rating": rated.ratings,
            "cosine": _impute_mean(cosines),
            "covered": is_covered,
        },
    )
    record_input_files(result, rated.table)
    return result


def _compute_cosines(
    embed: Callable[[str], NDArray[np.float64]], pairs: Sequence[tuple[str, str]]
) -> NDArray[np.float64]:
    """Return each pair's cosine, or NaN if a term has no vector."""
    embed = cache(embed)
    vectors = normalize_vectors([[embed(first), embed(second)] for first, second in pairs])
    vectors[~vectors.any(axis=2)] = np.nan
    return np.asarray(vectors.prod(axis=1).sum(axis=1))


def _impute_mean(cosines: NDArray[np.float64]) -> NDArray[np.float64]:
    is_covered = np.isfinite(cosines)
    return np.where(is_covered, cosines, cosines[is_covered].mean() if is_covered.any() else np.nan)


def _compute_correlations(
    cosines: NDArray[np.float64], ratings: NDArray[np.float64]
) -> dict[str, float]:
    imputed, is_covered = _impute_mean(cosines), np.isfinite(cosines)
    return {
        "pearson": compute_pearson(imputed, ratings),
        "spearman": compute_spearman(imputed, ratings),
        "pearson_covered": compute_pearson(cosines[is_covered], ratings[is_covered]),
        "spearman_covered": compute_spearman(cosines[is_covered], ratings[is_covered]),
    }
