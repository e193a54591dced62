"""Initial weights and default optimizers."""

import warnings
from dataclasses import replace

import keras
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..codes.descriptions import CompositionWeights
from ..data.batches import get_default_batch_size
from ..data.demographics import count_features
from ..data.vocabulary import Vocabulary
from ..training.optimizer import LazyAdamW
from .settings import Settings

OPTIMIZER_NAME = "med2vec_adamw"

_LEARNING_RATE = 0.003
#: A row's composition weight is multiplied by its scale, which scales the effect of each Adam
#: step. Word rows change slowly, so that the many codes that share a word stay similar.
_CODE_ROW_SCALE, _WORD_ROW_SCALE = 4.0, 0.5
#: A code without a description starts as noise, which breaks the symmetry of the coordinates.
_NOISE_SCALE = 0.15
#: The weight decay of code rows, which removes that noise.
_DECAY_PER_EPOCH = 0.4
_CENTROID_SCALE = 2.2


def create_optimizer(settings: Settings, vocabulary: Vocabulary) -> keras.optimizers.Optimizer:
    """Return Med2Vec's default optimizer for `settings.method`."""
    if settings.method == "paper":
        return keras.optimizers.Adadelta(learning_rate=1.0, rho=0.95, epsilon=1e-6)
    steps_per_epoch = max(vocabulary.n_visits / get_default_batch_size(vocabulary.n_visits), 20)
    weight_decay = _DECAY_PER_EPOCH / (_LEARNING_RATE * steps_per_epoch)
    return LazyAdamW(_LEARNING_RATE, weight_decay=weight_decay, epsilon=4e-6, name=OPTIMIZER_NAME)


def create_initial_weights(
    settings: Settings, vocabulary: Vocabulary, composition: CompositionWeights
) -> tuple[CompositionWeights, list[NDArray[np.float64]]]:
    """Return the composition to train with, and a value for each trainable weight of Med2Vec."""
    rng = np.random.default_rng(settings.seed)
    code_size, visit_size = settings.code_size, settings.visit_size
    code_count, word_count = composition.word_weights.shape
    code_rows, word_rows, kernel, head_kernel = (
        rng.uniform(-0.01, 0.01, shape)
        for shape in [
            (code_count, code_size),
            (word_count, code_size),
            (code_size + count_features(vocabulary.demographics), visit_size),
            (visit_size, len(vocabulary.targets)),
        ]
    )
    head_bias = np.zeros(len(vocabulary.targets))
    if settings.method != "paper":
        composition, code_rows, word_rows = initialize_from_descriptions(
            composition, word_rows, rng, settings.seed
        )
        # A visit starts as the sum of its codes, which is useful even without adjacent visits.
        kernel[:code_size][create_identity_mask(settings)] = 1
        frequencies = np.array(vocabulary.counts) @ vocabulary.target_matrix[1 : code_count + 1]
        head_bias = np.log(frequencies / frequencies.sum())
    code_bias, visit_bias = np.zeros(code_size), np.zeros(visit_size)
    weights = [code_rows, word_rows, code_bias, kernel, visit_bias, head_kernel, head_bias]
    return composition, [array for array in weights if array.size]


def create_identity_mask(settings: Settings) -> NDArray[np.bool_]:
    """Return a code_size x visit_size identity matrix, repeated along its longer axis."""
    mask = np.zeros((settings.code_size, settings.visit_size), bool)
    diagonal = np.arange(max(mask.shape))
    mask[diagonal % settings.code_size, diagonal % settings.visit_size] = True
    return mask


def initialize_from_descriptions(
    composition: CompositionWeights,
    word_noise: NDArray[np.float64],
    rng: np.random.Generator,
    seed: int | None,
) -> tuple[CompositionWeights, NDArray[np.float64], NDArray[np.float64]]:
    """Return the composition, code rows and word rows of a sparse `CodeTable`.

    Each coordinate starts as one cluster of descriptions. `word_noise` is words x coordinates.
    """
    code_words, code_size = composition.word_weights, word_noise.shape[1]
    code_count = code_words.shape[0]
    scales = np.where(composition.row_indices < code_count, _CODE_ROW_SCALE, _WORD_ROW_SCALE)
    composition = replace(composition, weights=composition.weights * scales.astype(np.float32))
    noise_scales = np.where(np.diff(code_words.indptr) > 0, 0.01, _NOISE_SCALE)[:, None]
    code_rows = rng.random((code_count, code_size)) * noise_scales / _CODE_ROW_SCALE
    centroids = _cluster_descriptions(code_words, code_size, seed)
    word_rows = (np.abs(word_noise) / 2 + _CENTROID_SCALE * centroids) / _WORD_ROW_SCALE
    return composition, code_rows, word_rows


def _cluster_descriptions(
    code_words: sparse.csr_array, cluster_count: int, seed: int | None
) -> NDArray[np.float64]:
    """Return the unit-length k-means centroids of the descriptions, as words x clusters."""
    columns = np.zeros((code_words.shape[1], cluster_count))
    if code_words.nnz:
        from sklearn.cluster import KMeans
        from sklearn.preprocessing import normalize

        rows = code_words[np.diff(code_words.indptr) > 0]
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        kmeans = KMeans(min(cluster_count, rows.shape[0]), n_init=1, max_iter=10, random_state=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Number of distinct clusters")
            centroids = normalize(kmeans.fit(rows).cluster_centers_)
        columns[:, : len(centroids)] = centroids.T
    return columns
