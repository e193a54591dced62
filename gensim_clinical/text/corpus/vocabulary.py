"""Vectorized versions of gensim's rules for vocabulary selection and subsampling."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np
from gensim.utils import keep_vocab_item
from numpy.typing import NDArray

Counts = NDArray[Any]  # build_vocab_from_freq accepts fractional counts
TrimRule = Callable[[Any, int, int], int]


def select_words(
    word_counts: Mapping[Any, int], min_count: int, trim_rule: TrimRule | None
) -> tuple[list[Any], Counts]:
    """Return the words that pass `min_count` and `trim_rule`, and their counts."""
    counts = np.array([0, *word_counts.values()])[1:]  # the 0 gives an empty array an integer dtype
    is_retained = counts >= min_count
    if trim_rule is not None:
        is_retained[:] = [
            keep_vocab_item(word, count, min_count, trim_rule)
            for word, count in word_counts.items()
        ]
    return list(compress(word_counts, is_retained.tolist())), counts[is_retained]


def compute_min_count(word_counts: Mapping[Any, int], max_words: int | None) -> int:
    """Return the lowest `min_count` that retains at most `max_words` words."""
    if max_words is None or max_words >= len(word_counts):
        return 0
    return sorted(word_counts.values(), reverse=True)[max_words] + 1


def compute_keep_probabilities(counts: Counts, sample: float) -> NDArray[np.float64]:
    """Return each word's probability of passing subsampling. A `sample` of 1 or more is a count."""
    threshold = (sample or 1) * counts.sum() if sample < 1 else int(sample * (3 + 5**0.5) / 2)
    ratio = threshold / np.where(counts > 0, counts, 1)
    probabilities: NDArray[np.float64] = np.minimum(np.sqrt(ratio) + ratio, 1)
    return probabilities
