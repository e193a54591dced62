"""The clustering evaluator: agreement of k-means clusters with known groups of keys."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, check_limit, check_minimum
from ..lookup import detect_group_training, normalize_vectors
from ..result import Result
from ..statistics import Intervals
from .grouping import build_group_lookup
from .term_lookup import TermLookup

if TYPE_CHECKING:
    from ...ehr.codes.groupers import GrouperLike

MAX_RESTARTS = 1000
_MISSING_VECTOR_CLUSTER = -1


def evaluate_clustering(
    model: Any,
    *,
    grouper: GrouperLike | None = None,
    types: Any = None,
    keys: Sequence[str] | None = None,
    k: int | None = None,
    restarts: int = 5,
    tokenizer: Callable[[str], Sequence[str]] | None = None,
    notes: Any = None,
    glossary: Any = None,
    seed: int = 0,
) -> Result:
    """Mutual information between k-means clusters and semantic types, or a grouper's groups.

    `ami` is 0 for random vectors, whereas `nmi`, the paper's metric, is far above 0. Keys without a
    vector form one additional cluster, so low coverage cannot raise a score.

    Parameters
    ----------
    grouper
        Maps each code to its groups.
    types
        A table with the columns term and semantic_type; by default, the glossary's types.
    keys
        The terms or codes to cluster; by default, the model's vocabulary.
    k
        The number of clusters; by default, the number of groups.
    restarts
        The number of k-means runs whose scores are averaged.
    tokenizer
        Splits a term into tokens whose vectors are averaged, for a model without phrases.
    notes
        The training notes of a model given by name, such as fasttext.
    glossary
        The terms of such a model, and their types; by default, the model's glossary.
    seed
        The random seed of k-means and the baselines.
    """
    check_minimum(1, restarts=restarts, k=1 if k is None else k)
    check_minimum(0, seed=seed)
    check_limit("restarts", restarts, MAX_RESTARTS)
    lookup = TermLookup(model, tokenizer=tokenizer, notes=notes, glossary=glossary, seed=seed)
    if lookup.encodes_text and keys is None:
        raise InputError("a sentence encoder has no vocabulary to cluster: pass keys=")
    get_groups = build_group_lookup(lookup, grouper, types)
    embed = lookup.embed_token if keys is None else lookup.embed_term
    keys = [keys] if isinstance(keys, str) else keys
    groups = {
        key: get_groups(str(key)) for key in (lookup.wv.index_to_key if keys is None else keys)
    }
    first_groups = {key: names[0] for key, names in groups.items() if names}
    names, labels = np.unique(list(first_groups.values()), return_inverse=True)
    if not 2 <= len(names) < len(first_groups):
        raise InputError(
            f"{len(first_groups):,} of {len(groups):,} keys have a group, in {len(names):,} "
            "groups: pass grouper= or types= with at least 2 groups, and fewer groups than keys"
        )
    vectors = normalize_vectors(list(map(embed, first_groups)))
    is_covered, k = vectors.any(axis=1), k or len(names)
    if k > len(first_groups):
        raise InputError(f"k must be at most the {len(first_groups):,} grouped keys, got {k}")
    runs = [_run_kmeans(vectors, k, seed + run) for run in range(restarts)]
    metrics, intervals = _summarize_runs(labels, runs, seed)
    return Result(
        {**metrics, "coverage": float(is_covered.sum() / len(groups))},
        intervals=intervals,
        details={
            "keys": len(groups),
            "without_a_group": len(groups) - len(first_groups),
            "without_a_vector": int((~is_covered).sum()),
            "given_their_first_group": sum(len(names) > 1 for names in groups.values()),
            "groups": len(names),
            "k": k,
            "trained_on_these_groups": detect_group_training(lookup.wv, groups),
        },
        items={"key": list(first_groups), "group": list(first_groups.values()), "cluster": runs[0]},
    )


def _run_kmeans(vectors: NDArray[np.float64], k: int, seed: int) -> NDArray[np.intp]:
    from sklearn.cluster import KMeans

    is_covered, clusters = vectors.any(axis=1), np.full(len(vectors), _MISSING_VECTOR_CLUSTER)
    if is_covered.any():
        kmeans = KMeans(min(k, is_covered.sum()), n_init=1, random_state=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Number of distinct clusters")
            clusters[is_covered] = kmeans.fit_predict(vectors[is_covered].astype(np.float32))
    return clusters


def _summarize_runs(
    labels: NDArray[np.intp], runs: list[NDArray[np.intp]], seed: int
) -> tuple[dict[str, float], Intervals]:
    """Return mean scores, with intervals for the variance of k-means and of the sample of keys.

    A bootstrap would repeat keys, which inflates mutual information. The sampling variance is
    instead estimated as a quarter of the squared difference between two random halves.
    """
    from scipy import stats
    from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

    rng = np.random.default_rng(seed)
    halves = [np.array_split(rng.permutation(len(labels)), 2) for _ in runs]
    metrics, intervals = {}, {}
    for name, score in ("ami", adjusted_mutual_info_score), ("nmi", normalized_mutual_info_score):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            scores = [score(labels, clusters) for clusters in runs]
            metrics[name] = mean = float(np.mean(scores))
            if len(runs) == 1:
                continue
            differences = [
                score(labels[first], clusters[first]) - score(labels[second], clusters[second])
                for clusters, (first, second) in zip(runs, halves, strict=True)
            ]
        variance = np.var(scores, ddof=1) / len(runs) + np.mean(np.square(differences)) / 4
        margin = float(stats.t.ppf(0.975, len(runs) - 1) * np.sqrt(variance))
        lower_bound = 0.0 if name == "nmi" else -1.0
        intervals[name] = max(mean - margin, lower_bound), min(mean + margin, 1.0)
    return metrics, intervals
