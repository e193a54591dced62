"""Vectors for any phrase, from its words and their character n-grams."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...persistence.class_names import PickledByName
from ...vectors.unit_vectors import normalize_rows
from .subwords import FeatureIds, count_features, count_words, find_features, hash_words

NGRAM_LENGTHS = 3, 4
#: The length of the encoder's part of a term vector, where the skip-gram part has length 1.
ENCODER_WEIGHT = 0.4


@dataclass(frozen=True, eq=False)
class PhraseEncoder(PickledByName):
    """Encodes a phrase as the normalized sum of the rows of its features."""

    feature_ids: FeatureIds  # sorted
    rows: NDArray[np.float16]  # one per feature

    @property
    def vector_size(self) -> int:
        return int(self.rows.shape[1])

    def encode(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Return a unit vector per text, or zeros for a text without a known feature."""
        words, counts = count_words(texts)
        return normalize_rows(counts @ self.sum_features(words))

    def sum_features(self, words: list[str]) -> NDArray[np.float32]:
        """Return the vector that each word adds to a phrase."""
        _, features = count_features(words, NGRAM_LENGTHS, self.feature_ids)
        used_columns, features = compact_columns(features)
        return np.asarray(features @ self.rows[used_columns].astype(np.float32))

    def has_words(self, text: str) -> bool:
        """Return whether `text` has a word, and the encoder was trained on each of its words."""
        words, _ = count_words([text])
        return bool(words) and bool(find_features(self.feature_ids, hash_words(words)).min() >= 0)


def compact_columns(matrix: sparse.csr_array) -> tuple[NDArray[np.intp], sparse.csr_array]:
    """Return the indices of the non-empty columns of `matrix`, and the matrix of those columns."""
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[matrix.indices] = True
    used_columns = np.flatnonzero(is_used)
    new_indices = np.empty(len(is_used), np.int32)
    new_indices[used_columns] = np.arange(len(used_columns))
    arrays = matrix.data, new_indices[matrix.indices], matrix.indptr
    return used_columns, sparse.csr_array(arrays, shape=(matrix.shape[0], len(used_columns)))
