"""The linking evaluator: accuracy of the concepts that a model gives to free-text mentions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...glossary.glossary import Glossary
from ...persistence.input_files import record_input_files
from ..result import Result
from ..statistics import check_bootstrap, compute_cluster_intervals
from .ranking import Rankings, rank_by_character_ngrams, rank_by_model
from .term_lookup import TermLookup

_TOP_COUNTS = 1, 5
_NGRAM_BASELINE = "character n-gram TF-IDF"


def evaluate_linking(
    model: Any,
    *,
    pairs: Any,
    glossary: Any = None,
    mention: str | None = None,
    concept: str | None = None,
    system: str | None = None,
    against: Mapping[str, Any] | None = None,
    tokenizer: Callable[[str], Sequence[str]] | None = None,
    notes: Any = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Result:
    """Accuracy at 1 and 5 of linking mentions to concepts, beside character n-gram TF-IDF.

    A mention without a link is wrong. A pair whose concept is not in the glossary is only counted.

    Parameters
    ----------
    pairs
        A table of mentions and their concepts, or a list of `(mention, concept)`.
    glossary
        The concepts to link to; by default, the model's glossary.
    mention
        The column of free text, if it cannot be inferred.
    concept
        The column of concept ids or codes; ; or | separates several correct ones.
    system
        The code system of the concept column, if it has codes such as I50.9.
    tokenizer
        Splits a term into tokens whose vectors are averaged, for a model without phrases.
    notes
        The training notes of a model given by name, such as fasttext.
    resamples
        The number of bootstrap resamples.
    seed
        The random seed of the bootstrap and the baselines.
    """
    from .mentions import read_mentions  # imports PyArrow, which would delay listing the plugins

    check_bootstrap(resamples, seed)
    labelled = read_mentions(pairs, mention, concept, system)
    options = {"tokenizer": tokenizer, "notes": notes, "seed": seed}
    lookup = TermLookup(model, glossary=glossary, **options)
    if not (glossary := lookup.glossary):
        raise InputError("the model has no glossary: pass glossary= with the concepts to link to")
    known_pairs = [
        (text, concept_ids)
        for text, keys in labelled.pairs
        if (concept_ids := _resolve_concepts(glossary, keys))
    ]
    if not known_pairs:
        raise InputError(
            f"no concept of {labelled.table} is in the glossary, whose ids look like "
            f"{next(iter(glossary)).id!r}: check glossary=, concept= and system="
        )
    mentions = list(dict.fromkeys(text for text, _ in known_pairs))

    def score_rankings(rankings: Rankings) -> Result:
        return _score_rankings(known_pairs, mentions, rankings, resamples, seed)

    top_count = max(_TOP_COUNTS)
    result = score_rankings(rank_by_model(lookup, mentions, top_count))
    rankings = {_NGRAM_BASELINE: rank_by_character_ngrams(glossary, mentions, top_count)}
    for name, other in (against or {}).items():
        other_lookup = TermLookup(other, glossary=glossary, **options)
        rankings[name] = rank_by_model(other_lookup, mentions, top_count)
    result = replace(
        result,
        baselines={name: score_rankings(ranking) for name, ranking in rankings.items()},
        details={
            "pairs": len(known_pairs),
            "distinct_mentions": len(mentions),
            "mentions_in_glossary": sum(text in glossary for text in mentions),
            "pairs_with_unknown_concept": len(labelled.pairs) - len(known_pairs),
            "incomplete_rows": labelled.incomplete_row_count,
            "concepts": len(glossary),
        },
    )
    record_input_files(result, labelled.table)
    return result


def _resolve_concepts(glossary: Glossary, keys: Sequence[str]) -> list[str]:
    """Return the ids of the concepts that have one of `keys` as their id, code or term."""
    return list(dict.fromkeys(found.id for key in keys for found in glossary.concepts_for(key)))


def _score_rankings(
    pairs: list[tuple[str, list[str]]],
    mentions: list[str],
    rankings: Rankings,
    resamples: int,
    seed: int,
) -> Result:
    mention_indices = {text: index for index, text in enumerate(mentions)}
    clusters = np.array([mention_indices[text] for text, _ in pairs])
    pair_rankings = [rankings[index] for index in clusters]
    ranks = np.array(
        [
            next((rank for rank, id_ in enumerate(ranking, 1) if id_ in expected_ids), np.nan)
            for (_, expected_ids), ranking in zip(pairs, pair_rankings, strict=True)
        ]
    )
    outcomes = {f"accuracy@{count}": ranks <= count for count in _TOP_COUNTS}
    outcomes["coverage"] = np.array(list(map(bool, pair_rankings)))

    def compute_metrics(weights: NDArray[Any]) -> dict[str, float]:
        return {name: float(np.average(hits, weights=weights)) for name, hits in outcomes.items()}

    return Result(
        compute_metrics(np.ones(len(pairs))),
        intervals=compute_cluster_intervals(compute_metrics, clusters, resamples, seed),
        items={
            "mention": [text for text, _ in pairs],
            "concept": ["|".join(concept_ids) for _, concept_ids in pairs],
            "linked_concept": [next(iter(ranking), None) for ranking in pair_rankings],
            "rank": ranks,
        },
    )
