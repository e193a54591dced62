"""A model's cached results are reused until a weight changes, by whatever means."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import ops

from gensim_clinical import History2Vec, InputError, Med2Vec, read_visits
from gensim_clinical.ehr.training.weight_cache import WeightCache

pytestmark = pytest.mark.keras

BACKEND = keras.backend.backend()
SIZE = 8


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + 60 * rng.integers(0, 5, 400)
    rows = pd.DataFrame({"id": np.arange(400) % 20, "day": days, "dx": rng.integers(1, 30, 400)})
    return read_visits(rows, patient="id", time="day", codes="dx", observation_end="2021-06-01")


@pytest.fixture(scope="module", params=[(Med2Vec, "visit_size"), (History2Vec, "vector_size")])
def model(request, visits):
    model_class, size_name = request.param
    return model_class.from_visits(visits, code_size=SIZE, **{size_name: SIZE})


def compute_results(model, visits):
    return [model.wv[visits.codes], model.encode_patients(visits)]


def check_results(model, visits, previous):
    """Assert that the results differ from `previous`, and equal those with an empty cache."""
    results = compute_results(model, visits)
    assert not any(map(np.array_equal, results, previous))
    model._weight_cache = WeightCache()
    np.testing.assert_equal(results, compute_results(model, visits))
    return results


def create_classifier(model, visits):
    """Return a user's model that contains `model.encoder`, with its inputs and labels."""
    features = model.vectorize(visits)
    inputs = {
        name: keras.Input(x.shape[1:], dtype=x.dtype, name=name) for name, x in features.items()
    }
    classifier = keras.Model(inputs, keras.layers.Dense(1)(model.encoder(inputs)))
    classifier.compile(keras.optimizers.Adam(0.01), "mse")
    return classifier, features, np.ones(len(next(iter(features.values()))), "float32")


def create_increments(variable):
    return np.random.default_rng(0).uniform(0, 0.1, variable.shape).astype("float32")


def fit_model(model, visits, path):
    model.fit(visits, epochs=1, verbose=0)


def train_on_batch(model, visits, path):
    model.train_on_batch(model.batches(visits)[0])


def fit_classifier(model, visits, path):
    classifier, features, labels = create_classifier(model, visits)
    classifier.fit(features, labels, batch_size=len(labels), verbose=0)


def assign_weights(model, visits, path):
    for variable in model.trainable_weights:
        variable.assign(variable + create_increments(variable))


def set_weights(model, visits, path):
    pairs = zip(model.get_weights(), model.weights, strict=True)
    model.set_weights([x + create_increments(x) if w.trainable else x for x, w in pairs])


def load_weights(model, visits, path):
    model.save_weights(path / "saved.weights.h5")
    assign_weights(model, visits, path)
    previous = compute_results(model, visits)
    model.load_weights(path / "saved.weights.h5")
    check_results(model, visits, previous)
    assign_weights(model, visits, path)


def apply_optimizer(model, visits, path):
    gradients = [ops.convert_to_tensor(-create_increments(x)) for x in model.trainable_weights]
    keras.optimizers.SGD(1.0).apply(gradients, model.trainable_weights)


def update_natively(model, visits, path):
    """Write as a custom loop does, in ways that Keras does not see."""
    values = [variable.value for variable in model.trainable_weights]
    if BACKEND == "tensorflow":
        import tensorflow as tf

        def update_weights():
            for value in values:
                value.assign_add(create_increments(value))

        tf.function(update_weights, jit_compile=True)()
    elif BACKEND == "torch":
        for value in values:  # `data` has its own version counter
            value.data += ops.convert_to_tensor(create_increments(value))
    else:
        for variable, value in zip(model.trainable_weights, values, strict=True):
            variable.assign(value + create_increments(value))


@pytest.mark.parametrize(
    "change",
    [
        *(fit_model, train_on_batch, fit_classifier, assign_weights),
        *(set_weights, load_weights, apply_optimizer, update_natively),
    ],
)
def test_results_follow_a_change_of_weights(model, visits, change, tmp_path):
    previous, wv, frozen = compute_results(model, visits), model.wv, model.frozen()
    change(model, visits, tmp_path)
    check_results(model, visits, previous)
    np.testing.assert_equal([wv[visits.codes], frozen.encode_patients(visits)], previous)


def test_unchanged_weights_are_not_copied_again(model, visits, monkeypatch):
    expected = compute_results(model, visits)
    monkeypatch.setattr(type(model.weights[0]), "numpy", None)
    np.testing.assert_equal(compute_results(model, visits), expected)


def test_results_are_current_after_each_batch_of_fit(model, visits):
    results = [compute_results(model, visits)]

    def record_results(batch, logs):
        results.append(check_results(model, visits, results[-1]))

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=record_results)
    model.fit(visits, batch_size=16, epochs=1, verbose=0, callbacks=[callback])
    assert len(results) == 1 + len(model.batches(visits, 16)) > 2


def test_results_are_current_after_each_batch_of_a_users_model(model, visits):
    classifier, features, labels = create_classifier(model, visits)
    results = [compute_results(model, visits)]

    class Check(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if BACKEND == "jax":
                with pytest.raises(InputError, match=r"self\.model"):
                    compute_results(model, visits)
            assert self.model is classifier
            results.append(check_results(model, visits, results[-1]))

    classifier.fit(
        features, labels, batch_size=-(-len(labels) // 2), verbose=0, callbacks=[Check()]
    )
    assert len(results) == 3


@pytest.mark.skipif(BACKEND == "jax", reason="arrays are immutable")
def test_variables_that_cannot_be_watched_are_copied_on_each_call(visits):
    model = Med2Vec.from_visits(visits, code_size=SIZE, visit_size=SIZE)
    for variable in model.trainable_weights:
        if BACKEND == "torch":
            variable.value.share_memory_()
        else:  # a sparse read makes every later read a copy, and every write in place
            variable.value.sparse_read([0])
    previous = compute_results(model, visits)
    update_natively(model, visits, None)
    check_results(model, visits, previous)
