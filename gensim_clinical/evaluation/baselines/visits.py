"""The Med2Vec paper's baselines, which are trained only on visits."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...ehr.data.visits import Visits
from ...errors import InputError, check_limit
from ...registry import suggest_names
from ...vectors.keyed_vectors import Vectors
from ..lookup import normalize_vectors
from .autoencoder import Autoencoder
from .counting import OneHot, build_code_vectors, count_code_cooccurrences

#: The limit on training visits for the baselines that load all of them into memory.
MAX_TRAINING_VISITS = 5_000_000
_IN_MEMORY_BASELINES = "autoencoder", "skip-gram"


def train_skip_gram(visits: Visits, *, size: int = 200, epochs: int = 50, seed: int = 0) -> Vectors:
    """Train skip-gram with negative sampling, where a code's context is the rest of its visit."""
    from ...text.models.word2vec import Word2Vec

    # Shuffled, because consecutive visits of a patient often have the same codes.
    ordered_visits = list(chain.from_iterable(visits.to_sequences()))
    sentences = [
        ordered_visits[index] for index in np.random.default_rng(seed).permutation(len(visits))
    ]
    model = Word2Vec(
        sentences,
        sg=1,
        vector_size=size,
        window=max(map(len, sentences)),
        shrink_windows=False,
        min_count=1,
        epochs=epochs,
        compute_loss=True,
        workers=1,
        seed=seed,
    )
    wv = build_code_vectors(
        visits, _centre_and_normalize(np.array([model.wv[code] for code in visits.codes]))
    )
    wv.epoch_losses = model.epoch_losses
    return wv


def train_glove(visits: Visits, *, size: int = 200, epochs: int = 50, seed: int = 0) -> Vectors:
    """Train GloVe on the number of visits that contain each pair of codes."""
    from .glove import fit_glove

    losses: list[float] = []
    # The default x_max of 100 suits billions of tokens, and would down-weight most code pairs.
    table = fit_glove(
        count_code_cooccurrences(visits),
        size=size,
        epochs=epochs,
        x_max=10,
        seed=seed,
        on_epoch=losses.append,
    )
    wv = build_code_vectors(visits, _centre_and_normalize(table))
    wv.epoch_losses = losses
    return wv


def train_svd(visits: Visits, *, size: int = 200, seed: int = 0) -> Vectors:
    """Compute the truncated SVD of the positive pointwise mutual information between codes."""
    from sklearn.utils.extmath import randomized_svd

    counts = sparse.coo_array(count_code_cooccurrences(visits))
    totals = counts.sum(axis=1, dtype=np.float64)
    smoothed = totals**0.75  # context distribution smoothing, as in negative sampling
    lift = counts.data * smoothed.sum() / (totals[counts.row] * smoothed[counts.col])
    counts.data = np.maximum(np.log(lift), 0).astype(np.float32)
    singular_vectors, singular_values, _ = randomized_svd(counts.tocsr(), size, random_state=seed)
    table = singular_vectors * np.sqrt(singular_values) * (totals > 0)[:, None]
    return build_code_vectors(visits, _centre_and_normalize(table))


ENCODERS: dict[str, Callable[..., Any]] = {
    "one-hot": OneHot,
    "autoencoder": Autoencoder,
    "skip-gram": train_skip_gram,
    "glove": train_glove,
    "svd": train_svd,
}


def train_baseline(name: str, visits: Visits, **options: int) -> Any:
    """Train a baseline of the visit evaluators.

    Parameters
    ----------
    name
        "one-hot", "autoencoder", "skip-gram", "glove" or "svd".
    visits
        The training visits.
    **options
        `seed`; `size` (default 200), except for "one-hot"; and `epochs`, except for "one-hot" and
        "svd".

    Returns
    -------
    Vectors or encoder
        A model for `evaluate`. "skip-gram", "glove" and "svd" return code vectors.

    Raises
    ------
    InputError
        If `name` is unknown, `visits` has no codes, or "autoencoder" or "skip-gram" gets more than
        5,000,000 visits.

    Examples
    --------
    >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
    >>> train_baseline("svd", visits, size=2).vectors.shape
    (3, 2)
    """
    if name not in ENCODERS:
        raise InputError(f"no baseline is named {name!r}; {suggest_names(name, list(ENCODERS))}")
    counts = visits.code_counts()
    if not counts.any():
        raise InputError("a baseline needs training visits with at least one code")
    if name in _IN_MEMORY_BASELINES:
        advice = "pass a subset from visits.split or visits.select, or use svd or glove"
        check_limit(
            f"the number of training visits for {name}", len(visits), MAX_TRAINING_VISITS, advice
        )
    if not counts.all():  # drops the codes that occur in no visit
        visits = visits.select(np.arange(visits.n_patients))
    return ENCODERS[name](visits, **options)


def _centre_and_normalize(table: NDArray[Any]) -> NDArray[np.float32]:
    """Centre and L2-normalize the nonzero rows, so that no code or direction dominates a sum."""
    is_nonzero = table.any(axis=1, keepdims=True)
    mean = table.sum(axis=0) / max(is_nonzero.sum(), 1)
    return normalize_vectors((table - mean) * is_nonzero).astype(np.float32)
