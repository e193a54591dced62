"""Sparse features of texts: their words, and the character n-grams of those words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...glossary.normalization import normalize_text

FeatureIds = NDArray[np.uint64]

#: The words that a phrase can omit without a change of meaning. "a" can be a type letter.
FUNCTION_WORDS = frozenset(
    "an and are as at be by for from in is it its of on or that the to which with".split()  # noqa: SIM905
)
_WORD_OR_NEWLINE = re.compile(r"[^\W\d_]+|\d+|\n")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def count_words(
    texts: Iterable[str], max_word_count: int | None = None
) -> tuple[list[str], sparse.csr_array]:
    """Return the words of `texts`, and the texts x words matrix of their occurrences.

    Function words are omitted, and so is each word after the first `max_word_count` of a text. A
    regular plural has its own column, and is listed as its singular.

    >>> words, counts = count_words(["Cancer of the lung", "COX-2"])
    >>> words, counts.toarray().tolist()
    (['cancer', 'lung', 'cox', '2'], [[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0]])
    """
    lines = normalize_text("".join(text.replace("\n", " ") + "\n" for text in texts)).lower()
    word_indices = defaultdict(None, {"\n": -1} | dict.fromkeys(FUNCTION_WORDS, -2))
    reserved_count = len(word_indices)
    word_indices.default_factory = lambda: len(word_indices) - reserved_count
    columns = np.fromiter(map(word_indices.__getitem__, _WORD_OR_NEWLINE.findall(lines)), np.int32)
    is_newline = columns == -1
    rows, columns = np.cumsum(is_newline)[columns >= 0], columns[columns >= 0]
    if max_word_count is not None:
        is_kept = np.arange(len(rows)) - rows.searchsorted(rows) < max_word_count
        rows, columns = rows[is_kept], columns[is_kept]
    words = list(map(_strip_plural, islice(word_indices, reserved_count, None)))
    return words, _build_indicator(rows, columns, (int(is_newline.sum()), len(words)))


def hash_words(words: Iterable[str]) -> FeatureIds:
    """Return the feature id of each whole word."""
    encoded_words = (word.encode() for word in words)
    return np.array([crc32(word) << 32 | crc32(word[::-1]) for word in encoded_words], np.uint64)


def hash_ngrams(words: Sequence[str], length: int) -> tuple[NDArray[np.intp], FeatureIds]:
    """Return the word index and the feature id of each n-gram of each word, padded with spaces."""
    text = "".join(f" {word} " for word in words)
    code_points = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.uint64)
    word_indices = np.repeat(np.arange(len(words)), [len(word) + 2 for word in words])
    starts = np.flatnonzero(word_indices[length - 1 :] == word_indices[: 1 - length])
    ids = np.zeros(len(starts), np.uint64)
    for offset in range(length):
        ids = (ids + code_points[starts + offset]) * _HASH_MULTIPLIER
    return word_indices[starts], ids


def count_features(
    words: Sequence[str], ngram_lengths: Iterable[int], feature_ids: FeatureIds | None = None
) -> tuple[FeatureIds, sparse.csr_array]:
    """Return the sorted feature ids, and the words x features matrix of their occurrences.

    A word's features are itself and its n-grams. If `feature_ids` is given, others are omitted.
    """
    features = [(np.arange(len(words)), hash_words(words))]
    features += [hash_ngrams(words, length) for length in ngram_lengths]
    rows, ids = map(np.concatenate, zip(*features, strict=True))
    distinct_ids, columns = np.unique(ids, return_inverse=True)
    if feature_ids is None:
        feature_ids = distinct_ids
    columns = find_features(feature_ids, distinct_ids)[columns]
    order = np.argsort(rows, kind="stable")
    order = order[columns[order] >= 0]
    shape = len(words), len(feature_ids)
    return feature_ids, _build_indicator(rows[order], columns[order], shape)


def find_features(feature_ids: FeatureIds, ids: FeatureIds) -> NDArray[np.intp]:
    """Return the index of each of `ids` in the sorted `feature_ids`, or -1."""
    indices = feature_ids.searchsorted(ids)
    return np.where(indices < feature_ids.searchsorted(ids, "right"), indices, -1)


def compute_idf(word_counts: sparse.csr_array, features: sparse.csr_array) -> NDArray[np.float32]:
    """Return each feature's inverse document frequency in the texts of `word_counts`."""
    frequencies = features.T @ word_counts.sum(axis=0)
    idf: NDArray[np.float32] = np.log1p(word_counts.shape[0] / (1 + frequencies), dtype=np.float32)
    return idf


def _strip_plural(word: str) -> str:
    if len(word) < 5 or word[-1] != "s" or word[-2] in "siu":
        return word
    return f"{word[:-3]}y" if word.endswith("ies") else word[:-1]


def _build_indicator(
    sorted_rows: NDArray[np.intp], columns: NDArray[np.integer], shape: tuple[int, int]
) -> sparse.csr_array:
    offsets = sorted_rows.searchsorted(np.arange(shape[0] + 1)).astype(np.int32)
    values = np.ones(len(columns), np.float32)
    return sparse.csr_array((values, columns.astype(np.int32), offsets), shape=shape)
