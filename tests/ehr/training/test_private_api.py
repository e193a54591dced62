"""The private names that `private_api` uses still exist in Keras and TensorFlow."""

import inspect

import keras
import pytest

from gensim_clinical.ehr.training.private_api import disable_keras_distribution

pytestmark = [
    pytest.mark.keras,
    pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow"),
]


def test_the_strategy_and_the_symbolic_build_are_overridden_and_restored():
    model, strategy = keras.Sequential(), object()
    original_strategy, original_build = model.distribute_strategy, model._maybe_symbolic_build
    assert "self._maybe_symbolic_build(" in inspect.getsource(keras.Model.fit)
    with disable_keras_distribution(model, strategy):
        with disable_keras_distribution(model, strategy):  # as in the validation within `fit`
            pass
        assert model.distribute_strategy is strategy
        assert model._maybe_symbolic_build != original_build
    assert model.distribute_strategy is original_strategy
    assert model._maybe_symbolic_build == original_build


def test_tensorflow_can_report_an_error_to_the_cluster():
    from tensorflow.python.eager.context import context

    parameters = inspect.signature(context().report_error_to_cluster).parameters
    assert list(parameters) == ["error_code", "error_message"]
