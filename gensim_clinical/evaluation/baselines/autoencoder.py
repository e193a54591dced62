"""A stacked denoising autoencoder (Vincent et al., 2010).

It is implemented in NumPy, which trains it about three times faster than Keras does on a CPU.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...ehr.data.demographics import check_columns, encode_columns, fit_encodings
from ...ehr.data.visits import Visits
from .counting import build_code_vectors, encode_multi_hot

FloatArray = NDArray[np.float32]

_LAYER_COUNT = 3
_BATCH_SIZE = 256
_LEARNING_RATE = 0.003
_DROPOUT_RATE = 0.2
_RMSPROP_DECAY = 0.99
_MAX_LOGIT = 60  # exp of this is finite in float32


class Autoencoder:
    """Three ReLU layers over a visit's codes and demographics, trained one layer at a time.

    `wv` contains the first layer's weights for each code, and `epoch_losses` that layer's losses.
    """

    def __init__(self, visits: Visits, *, size: int = 200, epochs: int = 10, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.demographic_encodings = fit_encodings(visits)
        self.code_indices = {code: index for index, code in enumerate(visits.codes)}
        self.layers: list[Layer] = []
        inputs = self._build_inputs(visits)
        for depth in range(_LAYER_COUNT):
            layer = Layer.from_inputs(inputs, size, 0 if depth else len(visits.codes), rng)
            losses = layer.fit(inputs, epochs, rng)
            if depth == 0:
                self.epoch_losses = losses
            self.layers.append(layer)
            inputs = layer.encode(inputs)
        self.wv = build_code_vectors(visits, self.layers[0].encoder[: len(visits.codes)])

    def encode(self, visits: Visits) -> FloatArray:
        """Return one vector per visit. Codes absent from the training visits are ignored."""
        check_columns(self.demographic_encodings, visits)
        vectors = self._build_inputs(visits)
        for layer in self.layers:
            vectors = layer.encode(vectors)
        return np.asarray(vectors)

    def _build_inputs(self, visits: Visits) -> sparse.csr_array:
        code_count = len(self.code_indices)
        indices = [self.code_indices.get(code, code_count) for code in visits.codes]
        # The additional last row is zeros, which drops the unknown codes.
        identity = sparse.eye_array(code_count + 1, code_count, dtype=np.float32, format="csr")
        demographics = sparse.csr_array(encode_columns(self.demographic_encodings, visits))
        return sparse.hstack(
            [encode_multi_hot(visits) @ identity[indices], demographics], format="csr"
        )


@dataclass
class Layer:
    """A ReLU layer with cross-entropy loss on the binary inputs, and squared error on the rest."""

    encoder: FloatArray
    encoder_bias: FloatArray
    decoder: FloatArray
    decoder_bias: FloatArray
    binary_input_count: int

    @classmethod
    def from_inputs(
        cls, inputs: Any, size: int, binary_input_count: int, rng: np.random.Generator
    ) -> "Layer":
        width = inputs.shape[1]
        encoder = rng.standard_normal((width, size), np.float32) / np.float32(size**0.5)
        means = np.asarray(inputs.mean(axis=0), np.float32)
        rates = means[:binary_input_count].clip(1e-6, 1 - 1e-6)
        means[:binary_input_count] = np.log(rates / (1 - rates))
        return cls(encoder, np.zeros(size, np.float32), encoder.copy(), means, binary_input_count)

    def encode(self, inputs: Any) -> FloatArray:
        return np.asarray(np.maximum(inputs @ self.encoder + self.encoder_bias, 0))

    def compute_gradients(self, noisy: Any, clean: Any) -> tuple[float, list[FloatArray]]:
        """Return the summed loss of reconstructing `clean` from `noisy`, and its gradients."""
        hidden = self.encode(noisy)
        targets = clean.toarray() if sparse.issparse(clean) else clean
        outputs = hidden @ self.decoder.T
        outputs += self.decoder_bias
        logits = outputs[:, : self.binary_input_count]
        loss = -np.einsum("ij,ij", logits, targets[:, : self.binary_input_count])
        # In place, the binary columns of `outputs` become sigmoid(logits).
        exponentials = np.exp(np.minimum(logits, _MAX_LOGIT, out=logits), out=logits)
        denominators = exponentials + 1
        exponentials /= denominators
        loss += np.log(denominators, out=denominators).sum()
        output_gradient = np.subtract(outputs, targets, out=outputs)
        loss += np.square(output_gradient[:, self.binary_input_count :]).sum() / 2
        hidden_gradient = (output_gradient @ self.decoder) * (hidden > 0)
        return float(loss), [
            noisy.T @ hidden_gradient,
            hidden_gradient.sum(0),
            output_gradient.T @ hidden,
            output_gradient.sum(0),
        ]

    def fit(self, inputs: Any, epochs: int, rng: np.random.Generator) -> list[float]:
        """Train by RMSprop, and return each epoch's mean loss."""
        weights = [self.encoder, self.encoder_bias, self.decoder, self.decoder_bias]
        # One accumulator per row: one per weight would cost more than computing the gradient.
        mean_squares: list[Any] = [0.0] * len(weights)
        losses, row_count, step = [], inputs.shape[0], 0
        for _ in range(epochs):
            epoch_loss = 0.0
            for rows in np.array_split(rng.permutation(row_count), -(-row_count // _BATCH_SIZE)):
                clean, step = inputs[rows], step + 1
                loss, gradients = self.compute_gradients(_apply_dropout(clean, rng), clean)
                epoch_loss += loss
                for index, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
                    increment = (1 - _RMSPROP_DECAY) * _compute_mean_square(gradient)
                    mean_squares[index] = _RMSPROP_DECAY * mean_squares[index] + increment
                    bias_corrected = mean_squares[index] / (1 - _RMSPROP_DECAY**step)
                    gradient *= _LEARNING_RATE / (np.sqrt(bias_corrected) + 1e-6)
                    weight -= gradient
            losses.append(epoch_loss / row_count)
        return losses


def _compute_mean_square(gradient: FloatArray) -> Any:
    if gradient.ndim == 1:
        return gradient * gradient
    return np.einsum("ij,ij->i", gradient, gradient)[:, None] / gradient.shape[1]


def _apply_dropout(inputs: Any, rng: np.random.Generator) -> Any:
    """Return a copy with random values set to zero, and the rest scaled to preserve the mean."""
    noisy = inputs.copy()
    values = noisy.data if sparse.issparse(noisy) else noisy
    is_kept = rng.random(values.shape, np.float32) >= _DROPOUT_RATE
    values *= is_kept / np.float32(1 - _DROPOUT_RATE)
    return noisy
