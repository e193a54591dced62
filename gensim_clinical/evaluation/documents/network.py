"""CAML (Mullenbach et al., 2018) in Keras: a convolution followed by per-label attention."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from ...errors import InputError
from .embedding import EmbeddedDocument
from .metrics import count_hits, divide_or_zero

KERNEL_SIZE = 10
FILTER_COUNT = 50
DROPOUT_RATE = 0.2
BATCH_SIZE = 16


class Examples(NamedTuple):
    """Embedded documents and their labels, of shape (documents, labels)."""

    documents: Sequence[EmbeddedDocument]
    labels: NDArray[np.bool_]


def build_network(vector_size: int, priors: NDArray[np.float64], seed: int) -> Any:
    """Map vectors (batch, length, vector_size) and a mask (batch, length) to label logits.

    The output biases start at the log odds of `priors`, because Adam at a learning rate of 1e-4
    needs 10,000 steps to change a bias by 1.
    """
    seeds = np.random.default_rng(seed).integers(2**31, size=3).tolist()
    conv_init, attention_init, output_init = map(keras.initializers.GlorotUniform, seeds)
    bias_init = keras.initializers.Constant(np.log(priors / (1 - priors)).astype(np.float32))
    vectors, mask = keras.Input((None, vector_size)), keras.Input((None,))
    features = keras.layers.Conv1D(
        FILTER_COUNT, KERNEL_SIZE, padding="same", activation="tanh", kernel_initializer=conv_init
    )(vectors)
    attention = keras.layers.EinsumDense(
        "btf,lf->blt", (len(priors), None), kernel_initializer=attention_init
    )(features)
    attention = ops.softmax(attention + 1e9 * (ops.expand_dims(mask, 1) - 1))
    logits = keras.layers.EinsumDense(
        "blf,lf->bl",
        len(priors),
        bias_axes="l",
        kernel_initializer=output_init,
        bias_initializer=bias_init,
    )(ops.matmul(attention, features))
    return keras.Model([vectors, mask], logits)


def fit_network(
    train: Examples,
    validation: Examples,
    *,
    k: int,
    rate: float,
    epochs: int,
    patience: int,
    seed: int,
) -> tuple[Any, list[float]]:
    """Return the network at its best validation recall@k, and that recall after each epoch."""
    priors = (train.labels.sum(axis=0) + 1) / (len(train.labels) + 2)
    network = build_network(train.documents[0].load_vectors().shape[1], priors, seed)
    network.compile(keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True))
    rng, label_counts = np.random.default_rng(seed), validation.labels.sum(axis=1)
    recalls: list[float] = []
    for epoch in range(epochs):
        for indices, vectors, mask in _generate_batches(train.documents, rng):
            # The random numbers of keras.layers.Dropout would add 50% to the time of a step.
            vectors *= rng.integers(2**16, size=vectors.shape, dtype="u2") >= DROPOUT_RATE * 2**16
            vectors /= 1 - DROPOUT_RATE
            network.train_on_batch([vectors, mask], train.labels[indices].astype(np.float32))
        hit_counts = count_hits(validation.labels, predict_logits(network, validation), k)
        recall_sum = divide_or_zero(hit_counts, label_counts).sum()
        recalls.append(float(divide_or_zero(recall_sum, int(np.count_nonzero(label_counts)))))
        if recalls[-1] == max(recalls):  # a tie selects the later, more confident epoch
            best_weights = network.get_weights()
        if epoch - np.argmax(recalls) >= patience:
            break
    network.set_weights(best_weights)
    return network, recalls


def predict_logits(network: Any, examples: Examples) -> NDArray[np.float32]:
    """Return logits of shape (documents, labels), in the order of `examples`."""
    logits = np.empty(examples.labels.shape, np.float32)
    for indices, vectors, mask in _generate_batches(examples.documents, np.random.default_rng(0)):
        logits[indices] = network.predict_on_batch([vectors, mask])
    if not np.isfinite(logits).all():
        raise InputError("CAML diverged: lower rate=")
    return logits


def _generate_batches(
    documents: Sequence[EmbeddedDocument], rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]]:
    """Yield shuffled batches bucketed by length. Some documents repeat to fill the last batch."""
    count = len(documents)
    lengths = np.array([_round_up_length(document.token_count) for document in documents])
    order = np.resize(rng.permutation(count), count + -count % BATCH_SIZE)
    order = order[np.argsort(lengths[order], kind="stable")]
    for indices in rng.permutation(order.reshape(-1, BATCH_SIZE)):
        batch = [documents[index].load_vectors() for index in indices]
        mask = np.zeros((BATCH_SIZE, lengths[indices].max()), np.float32)
        padded = np.zeros((*mask.shape, batch[0].shape[1]), np.float32)
        for row, vectors in enumerate(batch):
            padded[row, : len(vectors)], mask[row, : len(vectors)] = vectors, 1
        yield indices, padded, mask


def _round_up_length(length: int) -> int:
    """Round up to one of four lengths per power of two, so that few shapes are compiled."""
    step = max(2 ** (length.bit_length() - 3), 16)
    return int(max(length + -length % step, step))
