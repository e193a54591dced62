"""Contrastive training of a `PhraseEncoder` on the synonyms and definitions of concepts.

Each step draws a pair of texts from each concept of a batch, and maximizes the softmax probability
of each text's partner among the batch's other texts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...jit import compile_function
from ...segments import compute_offsets
from ..kernel.rows import FloatArray
from ..vectors.phrase_encoder import NGRAM_LENGTHS, PhraseEncoder, compact_columns
from ..vectors.subwords import compute_idf, count_features, count_words

_Indices = NDArray[np.intp]


@dataclass(frozen=True)
class EncoderSettings:
    """The hyperparameters of `train_encoder`."""

    vector_size: int = 128
    batch_size: int = 512  # concepts
    pairs_per_text: float = 5.0
    max_step_count: int = 2000
    logit_scale: float = 12.0
    learning_rate: float = 0.1
    initial_deviation: float = 0.05
    #: The odds of pairing a name with a definition rather than with a synonym.
    definition_odds: float = 0.6
    #: A concept is drawn in proportion to this power of its number of names.
    name_count_exponent: float = 0.5
    max_word_count: int = 30  # per text
    word_dropout: float = 0.1
    #: Concepts are drawn for this many batches at once, and similar ones share a batch.
    pool_batch_count: int = 32
    cluster_count: int = 256  # per pool


def train_encoder(
    names: Sequence[Sequence[str]], definitions: Sequence[Sequence[str]], settings: EncoderSettings
) -> PhraseEncoder:
    """Train on the names and the definitions of each concept. The result is deterministic."""
    rng = np.random.default_rng(0)
    texts = chain.from_iterable(chain.from_iterable(zip(names, definitions, strict=True)))
    words, word_counts = count_words(texts, settings.max_word_count)
    feature_ids, features = count_features(words, NGRAM_LENGTHS)
    idf = compute_idf(word_counts, features)
    idf /= idf.sum() / max(len(idf), 1)
    features.data *= idf[features.indices]
    rows = rng.standard_normal((len(feature_ids), settings.vector_size), np.float32)
    rows *= settings.initial_deviation
    squared_gradient_sums = np.full(len(rows), 1e-8, np.float32)

    sampler = _PairSampler(names, definitions, settings, rng)
    step_count = int(settings.pairs_per_text * word_counts.shape[0] / settings.batch_size)
    step_count = min(step_count, settings.max_step_count)
    for step, concepts in enumerate(islice(sampler.iter_batches(), step_count)):
        batch_counts = word_counts[sampler.draw_pairs(concepts)]
        is_dropped = rng.random(batch_counts.nnz) < settings.word_dropout
        batch_counts.data[is_dropped] = 0.01  # a text of one word keeps its direction
        batch_words, batch_counts = compact_columns(batch_counts)
        batch_features = features[batch_words]
        vectors = _multiply_sparse_matrix(
            batch_counts, _multiply_sparse_matrix(batch_features, rows)
        )
        gradients = _compute_gradients(vectors, settings.logit_scale)
        sampler.concept_vectors[concepts] = vectors[: len(concepts)]
        word_gradients = _multiply_sparse_matrix(batch_counts.T.tocsr(), gradients)
        batch_rows, batch_features = compact_columns(batch_features)
        by_row = batch_features.tocsc()
        learning_rate = np.float32(settings.learning_rate * (1 - step / step_count))
        _apply_adagrad(
            (by_row.indptr, by_row.indices, by_row.data),
            word_gradients,
            batch_rows,
            rows,
            squared_gradient_sums,
            learning_rate,
        )
    rows *= idf[:, None]
    return PhraseEncoder(feature_ids, rows.astype(np.float16))


class _PairSampler:
    """Draws batches of similar concepts, whose texts are hard negatives for one another."""

    def __init__(
        self,
        names: Sequence[Sequence[str]],
        definitions: Sequence[Sequence[str]],
        settings: EncoderSettings,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._rng = settings, rng
        self._name_counts = np.array(list(map(len, names)), np.intp)
        self._definition_counts = np.array(list(map(len, definitions)), np.intp)
        text_counts = self._name_counts + self._definition_counts
        self._first_texts = compute_offsets(text_counts)[:-1]
        self._synonym_odds = self._name_counts > 1
        self._total_odds = self._synonym_odds + settings.definition_odds * (
            self._definition_counts > 0
        )
        #: The vector that each concept had when it was last trained.
        self.concept_vectors = rng.standard_normal((len(names), settings.vector_size), np.float32)
        self.concept_vectors /= np.float32(np.sqrt(settings.vector_size))

    def iter_batches(self) -> Iterator[_Indices]:
        """Yield arrays of distinct concept indices without end, unless no concept has a pair."""
        settings, rng = self._settings, self._rng
        weights = self._total_odds * self._name_counts**settings.name_count_exponent
        candidates = np.flatnonzero(weights)
        pool_size = min(settings.pool_batch_count * settings.batch_size, len(candidates) // 2 + 1)
        while len(candidates):
            # Sorting by these keys is weighted sampling without replacement.
            keys = rng.exponential(size=len(candidates)) / weights[candidates]
            pool = rng.permutation(candidates[np.argsort(keys)[:pool_size]])
            vectors = self.concept_vectors[pool]
            clusters = (vectors @ vectors[: settings.cluster_count].T).argmax(axis=1)
            pool = pool[np.argsort(clusters, kind="stable")]
            yield from np.array_split(pool, -(-pool_size // settings.batch_size))

    def draw_pairs(self, concepts: _Indices) -> _Indices:
        """Return the text index of a name of each concept, then those of their partners."""
        rng, name_counts = self._rng, self._name_counts[concepts]
        names = rng.integers(name_counts)
        synonyms = (names + 1 + rng.integers(np.maximum(name_counts - 1, 1))) % name_counts
        definitions = name_counts + rng.integers(np.maximum(self._definition_counts[concepts], 1))
        is_synonym = rng.uniform(0, self._total_odds[concepts]) < self._synonym_odds[concepts]
        partners = np.where(is_synonym, synonyms, definitions)
        first_texts = self._first_texts[concepts]
        return np.concatenate([first_texts + names, first_texts + partners])


def _compute_gradients(vectors: FloatArray, logit_scale: float) -> FloatArray:
    """Normalize `vectors` in place, and return the loss gradient for their original values.

    The loss is the symmetric cross-entropy that matches the first half of the rows to the second.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    norms[norms == 0] = np.inf
    vectors /= norms
    left, right = np.split(vectors, 2)
    errors = (logit_scale * left) @ right.T
    np.exp(errors, out=errors)
    errors *= 1 / errors.sum(axis=0) + 1 / errors.sum(axis=1, keepdims=True)
    errors[np.diag_indices(len(errors))] -= 2
    gradients: FloatArray = np.concatenate([errors @ right, errors.T @ left])
    gradients -= vectors * np.einsum("ij,ij->i", gradients, vectors)[:, None]
    gradients /= norms
    return gradients


def _multiply_sparse_matrix(matrix: sparse.csr_array, table: FloatArray) -> FloatArray:
    """Return `matrix @ table`. Unlike SciPy's product, it uses the CPU's widest SIMD registers."""
    product = np.empty((matrix.shape[0], table.shape[1]), np.float32)
    _multiply_into((matrix.indptr, matrix.indices, matrix.data), table, product)
    return product


_SparseArrays = tuple[NDArray[np.int32], NDArray[np.int32], FloatArray]  # indptr, indices, data


@compile_function
def _sum_rows(matrix: _SparseArrays, row: int, table: FloatArray, output: FloatArray) -> None:
    offsets, columns, weights = matrix
    for index in range(len(output)):
        output[index] = 0
    for entry in range(offsets[row], offsets[row + 1]):
        column, weight = columns[entry], weights[entry]
        for index in range(len(output)):
            output[index] += weight * table[column, index]


@compile_function
def _multiply_into(matrix: _SparseArrays, table: FloatArray, product: FloatArray) -> None:
    for row in range(len(product)):
        _sum_rows(matrix, row, table, product[row])


@compile_function
def _apply_adagrad(
    matrix: _SparseArrays,
    word_gradients: FloatArray,
    row_indices: _Indices,
    rows: FloatArray,
    squared_gradient_sums: FloatArray,
    learning_rate: np.float32,
) -> None:
    """Update `rows[row_indices]`, whose gradient is `matrix @ word_gradients`."""
    gradient = np.empty(rows.shape[1], np.float32)
    for batch_row, row in enumerate(row_indices):
        _sum_rows(matrix, batch_row, word_gradients, gradient)
        squared_gradient_sums[row] += np.dot(gradient, gradient) / len(gradient)
        step_size = learning_rate / np.sqrt(squared_gradient_sums[row])
        for index in range(len(gradient)):
            rows[row, index] -= step_size * gradient[index]
