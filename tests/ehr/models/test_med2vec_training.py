"""Training that would be useless either becomes useful or raises an error."""

import os

import keras
import numpy as np
import pytest

from gensim_clinical import InputError, Med2Vec, Visits
from gensim_clinical.persistence.checkpoints import Checkpoint

pytestmark = pytest.mark.keras

SIZES = {"code_size": 8, "visit_size": 8}
RANDOM_VISITS = Visits.from_sequences(
    np.random.default_rng(0).integers(0, 40, (300, 4, 3)).tolist()
)


def create_model(visits=RANDOM_VISITS, **options):
    return Med2Vec.from_visits(visits, **SIZES | options)


def deactivate_visit_layer(model):
    model.encoder.visit_bias.assign(np.full(8, -100, "float32"))


@pytest.mark.parametrize("rate", [0.0, -0.01, float("nan"), float("inf")])
def test_unusable_learning_rate_is_rejected(rate):
    model = create_model()
    model.compile(keras.optimizers.SGD(rate))
    with pytest.raises(InputError, match="learning_rate must be"):
        model.fit(RANDOM_VISITS, verbose=0)


def test_collapsed_run_raises_and_writes_no_checkpoint(tmp_path):
    model = create_model()
    deactivate_visit_layer(model)
    checkpoint = Checkpoint(tmp_path / "run.keras", seconds=0)
    with pytest.raises(InputError, match="training collapsed"):
        model.fit(RANDOM_VISITS, batch_size=400, epochs=1, verbose=0, checkpoint=checkpoint)
    assert not list(tmp_path.iterdir())


def test_repeated_and_empty_visits_are_not_a_collapse():
    visits = Visits.from_sequences([[["0"], [], ["0"]]] * 100 + RANDOM_VISITS.to_sequences()[:10])
    model = create_model(visits)
    assert not model._has_collapsed(visits)
    deactivate_visit_layer(model)
    assert model._has_collapsed(visits)
    assert not model._has_collapsed(visits.select(np.arange(100)))


def test_unpredictable_neighbors_leave_visit_vectors_active():
    model = create_model(code_size=200, visit_size=200)
    model.fit(RANDOM_VISITS, epochs=3, verbose=0)
    assert np.mean(model.encode(RANDOM_VISITS) > 0) > 0.25


def test_visit_without_neighbor_predicts_each_of_its_codes_in_turn():
    visits = Visits.from_sequences([[["a", "b", "c"]], [["d"]], [["a", "d"], ["b"]]])
    model = create_model(visits)
    batches, masked_codes = model.batches(visits), []
    for batches.epoch in range(3):
        batch = batches[0]
        (source,) = np.flatnonzero(batch["masked"] >= 0)
        assert batch["positions"][batch["sources"][source, 0]] == 0
        masked_codes.append(model.vocabulary.keys[batch["codes"][batch["masked"][source]] - 1])
        (target,) = batch["targets"][batch["targets"][:, 0] == source, 1]
        assert model.vocabulary.targets[target] == masked_codes[-1]
    assert sorted(masked_codes) == ["a", "b", "c"]


def test_single_visit_patients_train_visit_layer():
    visits = Visits.from_sequences([[[f"a{n % 4}", f"b{n % 4}"]] for n in range(640)])
    model = create_model(visits, code_size=32, visit_size=32)
    kernel = model.encoder.kernel.numpy().copy()
    model.fit(visits, verbose=0)
    queries = Visits.from_sequences([[[f"a{n}"]] for n in range(4)])
    assert list(model.predict_next(queries, topn=1)["target"]) == ["b0", "b1", "b2", "b3"]
    assert not np.allclose(model.encoder.kernel.numpy(), kernel)


def test_clone_is_initialized_as_its_original_was():
    visits = Visits.from_sequences([[["428.0", "401.9"], ["250.00"]]], system="ICD9CM")
    model = create_model(visits)
    np.testing.assert_allclose(keras.models.clone_model(model).encode(visits), model.encode(visits))
    np.testing.assert_allclose(keras.models.clone_model(model).wv.vectors, model.wv.vectors)


def test_batches_of_a_clone_without_weights_train_it_like_the_original():
    model = create_model()
    clone = keras.models.clone_model(model)
    clone.compile()
    batches = clone.batches(RANDOM_VISITS)
    clone.set_weights(model.get_weights())
    model.train_on_batch(model.batches(RANDOM_VISITS)[0])
    clone.train_on_batch(batches[0])
    np.testing.assert_allclose(clone.wv.vectors, model.wv.vectors, atol=1e-4)


def test_clone_with_custom_definitions_needs_weights():
    model = create_model(definitions={"1": "acute gout", "2": "chronic gout"})
    clone = keras.models.clone_model(model)
    with pytest.raises(InputError, match="cloned without its weights"):
        clone.fit(RANDOM_VISITS)
    clone.set_weights(model.get_weights())
    np.testing.assert_array_equal(clone.encode(RANDOM_VISITS), model.encode(RANDOM_VISITS))


def test_forked_child_encodes_but_does_not_run_keras(monkeypatch):
    model, child_id = create_model(), os.getpid() + 1
    monkeypatch.setattr("gensim_clinical.ehr.training.forking.os.getpid", lambda: child_id)
    for call in create_model, model.fit, model.evaluate, model.predict:
        with pytest.raises(RuntimeError, match="spawn"):
            call(RANDOM_VISITS)
    assert model.encode(RANDOM_VISITS).any()


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="XLA is TensorFlow's option")
def test_xla_is_not_forced_on_plugin_gpu(monkeypatch):
    requested = []
    monkeypatch.setattr("tensorflow.test.is_built_with_gpu_support", lambda: False)
    monkeypatch.setattr(
        "gensim_clinical.ehr.training.model.VisitModel.compile",
        lambda model, optimizer, jit_compile: requested.append(jit_compile),
    )
    model = create_model()
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: ["METAL"])
    model.compile()
    assert requested[-1] == "auto"


def test_encoding_follows_a_change_of_the_visit_layer_alone():
    model, visits = create_model(), RANDOM_VISITS.select(np.arange(2))
    encoded = model.encode(visits)
    deactivate_visit_layer(model)
    assert encoded.any()
    assert not model.encode(visits).any()
