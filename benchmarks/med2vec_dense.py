"""The baseline for speed: Med2Vec as its authors formulate it, in Keras.

Visits are multi-hot rows, pairs of codes are listed, and each step builds the codes x codes matrix.
"""

import keras
import numpy as np
from keras import ops
from scipy import sparse

EPSILON = 1e-8


class DenseMed2Vec(keras.Model):
    def __init__(self, code_count, group_count, size=200):
        super().__init__()
        self.dense_layers = [
            keras.layers.Dense(
                units, activation, kernel_initializer=keras.initializers.RandomUniform(-0.01, 0.01)
            )
            for units, activation in [(size, "relu"), (size, "relu"), (group_count, "softmax")]
        ]
        self({"visits": np.zeros((1, code_count), "float32")})

    def call(self, x):
        hidden = x["visits"]
        for layer in self.dense_layers:
            hidden = layer(hidden)
        return hidden

    def compute_loss(self, x, y=None, y_pred=None, sample_weight=None, training=True):
        def compute_cross_entropy(targets, probabilities):
            positive = targets * ops.log(probabilities + EPSILON)
            negative = (1 - targets) * ops.log(1 - probabilities + EPSILON)
            return -ops.sum(ops.sum(positive + negative, axis=1) * x["same_patient"])

        groups, kernel = x["groups"], self.dense_layers[0].kernel
        next_loss = compute_cross_entropy(groups[1:], y_pred[:-1])
        previous_loss = compute_cross_entropy(groups[:-1], y_pred[1:])
        visit_loss = next_loss + previous_loss
        embeddings = ops.relu(kernel)
        normalizers = ops.sum(ops.exp(ops.matmul(embeddings, ops.transpose(embeddings))), axis=1)
        source_ids, target_ids = x["pairs"][:, 0], x["pairs"][:, 1]
        pair_mask = ops.cast(x["pairs"][:, 2], "float32")
        products = ops.take(embeddings, source_ids, axis=0) * ops.take(
            embeddings, target_ids, axis=0
        )
        softmax = ops.exp(ops.sum(products, axis=1)) / ops.take(normalizers, source_ids)
        code_loss = -ops.sum(pair_mask * ops.log(softmax + EPSILON)) / ops.sum(pair_mask)
        return visit_loss / 1000 + code_loss + 0.001 * ops.sum(kernel * kernel)


class DenseBatches(keras.utils.PyDataset):
    """The first `steps` batches of 1,000 consecutive visits, padded to a common shape."""

    def __init__(self, visits, groups, steps):
        super().__init__()
        csr_arrays = np.ones(len(visits.code_ids), "float32"), visits.code_ids, visits.visit_offsets
        self.visits = sparse.csr_array(csr_arrays, shape=(len(visits), len(visits.codes)))
        names, self.group_indices = np.unique(
            [groups[code] for code in visits.codes], return_inverse=True
        )
        self.group_count, self.steps = len(names), steps
        self.patients = np.repeat(np.arange(visits.n_patients), np.diff(visits.patient_offsets))
        sizes = np.diff(visits.visit_offsets)[: steps * 1000].reshape(steps, 1000)
        self.max_pair_count = (sizes * (sizes - 1)).sum(axis=1).max()

    def __len__(self):
        return self.steps

    def __getitem__(self, step):
        rows = slice(step * 1000, step * 1000 + 1000)
        visits = self.visits[rows]
        sizes = np.diff(visits.indptr)
        visit_indices = np.repeat(np.arange(1000), sizes)
        groups = np.zeros((1000, self.group_count), "float32")
        groups[visit_indices, self.group_indices[visits.indices]] = 1
        first = np.repeat(np.arange(visits.nnz), sizes[visit_indices])
        second = (
            np.arange(len(first))
            - np.searchsorted(first, first)
            + visits.indptr[visit_indices[first]]
        )
        first, second = first[first != second], second[first != second]
        pairs = np.zeros((self.max_pair_count, 3), "int32")
        pairs[: len(first)] = np.c_[
            visits.indices[first], visits.indices[second], np.ones_like(first)
        ]
        same_patient = (np.diff(self.patients[rows]) == 0).astype("float32")
        return {
            "visits": visits.toarray(),
            "groups": groups,
            "pairs": pairs,
            "same_patient": same_patient,
        }
