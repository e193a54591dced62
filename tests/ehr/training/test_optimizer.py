"""`LazyAdamW` agrees with AdamW, and leaves rows without a gradient unchanged."""

import keras
import numpy as np
import pytest

from gensim_clinical.ehr.training.optimizer import LazyAdamW

pytestmark = pytest.mark.keras

OPTIONS = {"learning_rate": 0.01, "weight_decay": 0.1, "epsilon": 1e-8}


def apply_gradients(optimizer, gradients, name="table"):
    variable = keras.Variable(np.ones((3, 2), "float32"), name=name)
    for gradient in gradients:
        if isinstance(gradient, np.ndarray):
            gradient = keras.ops.convert_to_tensor(gradient, "float32")
        optimizer.apply([gradient], [variable])
    return variable.numpy()


def test_rows_with_a_gradient_in_every_step_get_the_update_of_adamw():
    gradients = np.random.default_rng(0).normal(size=(8, 3, 2))
    expected = apply_gradients(keras.optimizers.AdamW(**OPTIONS), gradients)
    np.testing.assert_allclose(apply_gradients(LazyAdamW(**OPTIONS), gradients), expected, 1e-4)


def test_other_variables_get_the_update_of_adam():
    gradients = np.random.default_rng(0).normal(size=(4, 3, 2))
    expected = apply_gradients(keras.optimizers.Adam(0.01, epsilon=1e-8), gradients, "kernel")
    actual = apply_gradients(LazyAdamW(**OPTIONS), gradients, "kernel")
    np.testing.assert_allclose(actual, expected, 1e-5)


def test_a_rare_row_moves_at_once_about_as_far_as_it_does_in_total_with_adamw():
    gradients = np.zeros((130, 3, 2))
    gradients[99, 0] = 1
    options = OPTIONS | {"weight_decay": 0}
    expected = apply_gradients(keras.optimizers.AdamW(**options), gradients)
    actual = apply_gradients(LazyAdamW(**options), gradients[:100])
    np.testing.assert_allclose(1 - actual[0], 1 - expected[0], rtol=0.05)


def test_a_row_without_a_gradient_does_not_change():
    gradients = np.ones((3, 3, 2))
    gradients[:, 1] = 0
    assert apply_gradients(LazyAdamW(**OPTIONS), gradients)[1].tolist() == [1, 1]


def test_resetting_iterations_has_the_same_effect_as_in_adamw():
    def iter_gradients(optimizer):
        for _ in range(2):
            yield from np.random.default_rng(0).normal(size=(4, 3, 2))
            optimizer.iterations.assign(0)

    optimizers = LazyAdamW(**OPTIONS), keras.optimizers.AdamW(**OPTIONS)
    np.testing.assert_allclose(*(apply_gradients(x, iter_gradients(x)) for x in optimizers), 1e-4)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow")
def test_a_sparse_gradient_with_repeated_rows_gives_the_result_of_the_dense_one():
    import tensorflow as tf

    values = np.random.default_rng(0).normal(size=(3, 3, 2)).astype("float32")
    slices = [
        tf.IndexedSlices(tf.constant(rows), tf.constant(indices), tf.constant([3, 2]))
        for rows, indices in zip(values, [[0, 2, 0], [1, 1, 1], [2, 0, 1]], strict=True)
    ]
    expected = apply_gradients(LazyAdamW(**OPTIONS), map(tf.convert_to_tensor, slices))
    np.testing.assert_allclose(apply_gradients(LazyAdamW(**OPTIONS), slices), expected, 1e-6)
