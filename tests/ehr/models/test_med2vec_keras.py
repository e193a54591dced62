"""Med2Vec's integration with Keras: datasets, callbacks, larger models, precision and export."""

import keras
import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Med2Vec, Visits

pytestmark = pytest.mark.keras
LOSS_NAMES = {"loss", "code_loss", "visit_loss"}


@pytest.fixture(scope="module")
def visits():
    """Patients whose codes each come from one of three families of codes."""
    rng = np.random.default_rng(0)
    patients = [
        [[f"{'abc'[p % 3]}{n}" for n in rng.integers(0, 5, 3)] for _ in range(1 + p % 4)]
        for p in range(60)
    ]
    ages = pd.DataFrame({"age": rng.uniform(20, 90, sum(map(len, patients)))})
    return Visits.from_sequences(patients, demographics=ages)


def create_model(visits):
    words = {code: f"family {code[0] * 3} member {code[1] * 3}" for code in visits.codes}
    return Med2Vec.from_visits(visits, definitions=words, code_size=8, visit_size=6)


@pytest.fixture(scope="module")
def model(visits):
    model = create_model(visits)
    model.fit(visits, epochs=3, verbose=0)
    return model


def to_tf_dataset(batches):
    tf = pytest.importorskip("tensorflow")
    signature = {k: tf.TensorSpec((None, *a.shape[1:]), a.dtype) for k, a in batches[0].items()}
    return tf.data.Dataset.from_generator(lambda: iter(batches), output_signature=signature)


def test_validation_uses_the_weights_that_a_callback_swaps_in(visits):
    model, evaluated_weights = create_model(visits), []
    model.compile(keras.optimizers.Adam(0.05, use_ema=True, ema_momentum=0.9))
    train, validation = visits.split(0.2, seed=0)

    class Recorder(keras.callbacks.Callback):
        def on_test_end(self, logs=None):
            evaluated_weights.append(self.model.get_weights())

    callbacks = [Recorder(), keras.callbacks.SwapEMAWeights()]
    history = model.fit(train, validation_data=validation, epochs=3, verbose=0, callbacks=callbacks)
    for weights, loss in zip(evaluated_weights, history.history["val_code_loss"], strict=True):
        model.set_weights(weights)
        logs = model.evaluate(model.batches(validation, shuffle=False), verbose=0, return_dict=True)
        assert loss == pytest.approx(logs["code_loss"], rel=1e-5)


def test_all_dataset_types_give_the_same_losses_and_vectors(visits):
    model = create_model(visits)
    batches = model.batches(visits, batch_size=40, shuffle=False)
    expected = model.evaluate(visits, batch_size=40, verbose=0, return_dict=True)
    assert set(expected) == LOSS_NAMES
    assert expected["loss"] == pytest.approx(
        expected["code_loss"] + expected["visit_loss"], rel=0.02
    )
    for data in batches, to_tf_dataset(batches):
        actual = model.evaluate(data, verbose=0, return_dict=True)
        assert actual == pytest.approx(expected, rel=1e-4)
    shuffled = model.batches(visits, batch_size=40)
    for data in shuffled, to_tf_dataset(shuffled):
        np.testing.assert_allclose(model.predict(data, verbose=0), model.encode(visits), atol=1e-5)
    losses = model.fit(to_tf_dataset(shuffled), epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_predict_computes_the_encoder_equation_for_visits_and_arrays(model, visits):
    wv, encoder, arrays = model.wv, model.encoder, model.vectorize(visits)
    sums = np.array([wv[visits[index]].sum(axis=0) for index in range(len(visits))])
    code_layer = np.log1p(np.maximum(sums + encoder.code_bias.numpy(), 0))
    hidden = np.hstack([code_layer, arrays["demographics"]])
    expected = np.maximum(hidden @ encoder.kernel.numpy() + encoder.visit_bias.numpy(), 0)
    assert len(np.unique(expected.round(4), axis=0)) > len(visits) / 2
    for data in visits, arrays:
        actual = model.predict(data, batch_size=50, verbose=0)
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_training_rejects_the_encoder_input_which_has_no_neighbors(model, visits):
    for method in model.fit, model.compute_loss:
        with pytest.raises(InputError, match=r"learns from a Visits"):
            method(model.vectorize(visits))


def test_callbacks_see_both_terms_and_a_stopped_run_resumes(visits, tmp_path):
    pytest.importorskip("tensorboard")

    class Interrupt(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 2:
                raise KeyboardInterrupt

    def fit_model(*extra_callbacks):
        callbacks = [
            keras.callbacks.BackupAndRestore(tmp_path / "backup"),
            keras.callbacks.ModelCheckpoint(tmp_path / "last.keras"),
            keras.callbacks.TensorBoard(tmp_path / "logs"),
            keras.callbacks.EarlyStopping("val_code_loss", mode="min", min_delta=9, patience=2),
            *extra_callbacks,
        ]
        return model.fit(visits, epochs=9, validation_split=0.2, callbacks=callbacks, verbose=0)

    model = create_model(visits)
    with pytest.raises(KeyboardInterrupt):
        fit_model(Interrupt())
    model = create_model(visits)
    history = fit_model()

    assert history.epoch == [2, 3, 4]
    assert set(history.history) == LOSS_NAMES | {f"val_{term}" for term in LOSS_NAMES}
    events = b"".join(path.read_bytes() for path in (tmp_path / "logs").glob("validation/*"))
    assert b"epoch_code_loss" in events
    saved = Med2Vec.load(tmp_path / "last.keras")
    assert saved.epoch_losses == model.epoch_losses == history.history
    np.testing.assert_array_equal(saved.encode(visits), model.encode(visits))


@pytest.mark.parametrize(
    ("policy", "optimizer"),
    [("mixed_bfloat16", None), ("mixed_float16", None), ("mixed_float16", "rmsprop")],
)
def test_mixed_precision_follows_full_precision(visits, policy, optimizer):
    def train_model():
        model = create_model(visits)
        model.compile(optimizer)
        history = model.fit(visits, epochs=3, verbose=0).history
        assert model.encode(visits).dtype == np.float32
        return model.encoder.compute_dtype, history["loss"]

    keras.config.set_dtype_policy(policy)
    try:
        dtype, mixed = train_model()
    finally:
        keras.config.set_dtype_policy("float32")
    assert policy.endswith(dtype)
    assert mixed[-1] < mixed[0]
    assert mixed == pytest.approx(train_model()[1], rel=0.02)


def create_inputs(arrays):
    return {
        name: keras.Input(a.shape[1:], dtype=a.dtype.name, name=name) for name, a in arrays.items()
    }


@pytest.mark.parametrize("trainable", [False, True])
def test_the_encoder_trains_or_stays_frozen_in_a_functional_model(visits, trainable, tmp_path):
    model = create_model(visits)
    model.encoder.trainable = trainable
    arrays, before = model.vectorize(visits), model.encode(visits)
    inputs = create_inputs(arrays)
    classifier = keras.Model(inputs, keras.layers.Dense(1)(model.encoder(inputs)))
    classifier.compile("adam", "mse")
    classifier.fit(arrays, np.arange(len(visits)) % 2, verbose=0)
    classifier.save(tmp_path / "larger.keras")

    assert np.array_equal(model.encode(visits), before) != trainable
    loaded = keras.saving.load_model(tmp_path / "larger.keras")
    np.testing.assert_allclose(*(m.predict(arrays, verbose=0) for m in (loaded, classifier)))


def test_an_rnn_above_the_encoder_skips_padded_visits(model, visits):
    arrays = model.vectorize(visits, by_patient=True)
    inputs, rnn = create_inputs(arrays), keras.layers.GRU(4)
    states = keras.Model(inputs, rnn(model.encoder(inputs))).predict(arrays, verbose=0)
    # The second patient has two visits, padded to four.
    unpadded_state = keras.ops.convert_to_numpy(rnn(model.encode(visits)[None, 1:3]))
    np.testing.assert_allclose(states[1], unpadded_state[0], atol=1e-5)


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="Keras needs torch-xla for this")
def test_the_encoder_exports_as_a_saved_model(model, visits, tmp_path):
    tf = pytest.importorskip("tensorflow")
    model.encoder.export(tmp_path / "encoder", verbose=False)
    loaded = tf.saved_model.load(str(tmp_path / "encoder"))
    served = loaded.serve(model.vectorize(visits))
    np.testing.assert_allclose(served, model.encode(visits), atol=1e-5)
