"""Runs of `fit` that are interrupted, diverge or exceed a limit."""

import json
import shutil
import zipfile
from pathlib import Path
from unittest.mock import patch

import keras
import numpy as np
import pytest

from gensim_clinical import FrozenMed2Vec, InputError, Med2Vec, Visits
from gensim_clinical.ehr.models import settings
from gensim_clinical.persistence.checkpoints import Checkpoint

pytestmark = pytest.mark.keras

RNG = np.random.default_rng(0)
VISITS = Visits.from_sequences(RNG.integers(0, 12, (25, 3, 3)).tolist())
FIT_OPTIONS = {"batch_size": 12, "epochs": 3, "validation_split": 0.2, "verbose": 0}
STEPS_PER_EPOCH = 5
SAVED = Path(__file__).parents[2] / "saved"


def create_model(**options):
    return Med2Vec.from_visits(VISITS, **{"code_size": 4, "visit_size": 3} | options)


def get_variable_values(model):
    return [variable.numpy() for variable in (*model.weights, *model.optimizer.variables)]


class AfterSteps(keras.callbacks.Callback):
    """Calls `action` with the model once this call of `fit` has taken `steps` steps."""

    def __init__(self, steps, action):
        super().__init__()
        self.remaining_steps, self.action = steps, action

    def on_train_batch_end(self, batch, logs=None):
        self.remaining_steps -= 1
        if not self.remaining_steps:
            self.action(self.model)


def raise_interrupt(model):
    raise KeyboardInterrupt


def create_halving_scheduler():
    return keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)


@pytest.fixture(scope="module")
def complete_run(tmp_path_factory):
    """The model, history and checkpoint of an uninterrupted run."""
    model, path = create_model(), tmp_path_factory.mktemp("complete") / "run.keras"
    return (
        model,
        model.fit(VISITS, callbacks=[create_halving_scheduler()], checkpoint=path, **FIT_OPTIONS),
        path,
    )


def test_a_run_resumes_within_an_epoch_and_between_two_as_if_never_stopped(complete_run, tmp_path):
    expected, history, _ = complete_run
    path, model = tmp_path / "run.keras", create_model()
    # The step that is interrupted is lost, so these resume from steps 2, 5 and 9.
    for steps, saved in (3, 2), (4, 5), (5, 9):
        callbacks = [create_halving_scheduler(), AfterSteps(steps, raise_interrupt)]
        with pytest.raises(KeyboardInterrupt):
            model.fit(
                VISITS, callbacks=callbacks, checkpoint=Checkpoint(path, seconds=0), **FIT_OPTIONS
            )
        assert Med2Vec.load(path).optimizer.iterations.numpy() == saved

    model = create_model()
    actual = model.fit(
        VISITS, callbacks=[create_halving_scheduler()], checkpoint=path, **FIT_OPTIONS
    )
    np.testing.assert_equal(get_variable_values(model), get_variable_values(expected))
    assert (actual.epoch, actual.history) == ([0, 1, 2], history.history)
    assert model.epoch_losses == expected.epoch_losses


def create_format_2_model():
    """Return a model with the settings and the optimizer of the stored checkpoints."""
    with patch.dict(
        settings._PRESETS["default"], masking=False, drift_penalty=0, log_sums=False, subsampling=0
    ):
        model = create_model()
    model.compile(keras.optimizers.AdamW.from_config(model.optimizer.get_config()))
    return model


def skip_if_optimizer_settings_differ(model, path):
    with zipfile.ZipFile(path) as archive:
        saved_config = json.loads(archive.read("config.json"))["compile_config"]["optimizer"]
    if set(saved_config["config"]) != set(model.optimizer.get_config()):
        pytest.skip("this version of Keras has other optimizer settings, so the run differs")


@pytest.fixture(scope="module")
def format_2_run():
    model = create_format_2_model()
    return model, model.fit(VISITS, callbacks=[create_halving_scheduler()], **FIT_OPTIONS)


def test_a_second_unnamed_optimizer_resumes_the_first_ones_checkpoint(tmp_path):
    first, second = create_model(method="paper"), create_model(method="paper")
    second.optimizer.name = "adadelta_1000"  # Keras numbers optimizers from version 3.16
    assert first.optimizer.name != second.optimizer.name
    for model in first, second:
        model.fit(VISITS, epochs=1, verbose=0, checkpoint=tmp_path / "run.keras")
    np.testing.assert_equal(get_variable_values(second), get_variable_values(first))


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_checkpoint_resumes_within_an_epoch(format_2_run, version, tmp_path):
    expected, history = format_2_run
    path = shutil.copy(SAVED / f"med2vec-interrupted-{version}.keras", tmp_path / "run.keras")
    model = create_format_2_model()
    skip_if_optimizer_settings_differ(model, path)
    assert Med2Vec.load(path).optimizer.iterations.numpy() == 7

    counter = AfterSteps(3 * STEPS_PER_EPOCH, raise_interrupt)
    actual = model.fit(
        VISITS, callbacks=[create_halving_scheduler(), counter], checkpoint=path, **FIT_OPTIONS
    )
    assert counter.remaining_steps == 7
    for name, losses in history.history.items():
        assert actual.history[name] == pytest.approx(losses, rel=1e-4)
    np.testing.assert_allclose(model.encode(VISITS), expected.encode(VISITS), atol=1e-4)


def test_the_default_optimizer_takes_over_the_state_of_a_format_2_file():
    path, model = SAVED / "med2vec-interrupted-2.keras", create_model()
    model.optimizer.build(model.trainable_variables)
    model.load_weights(path)
    *values, last_steps = get_variable_values(model)
    np.testing.assert_equal(values, get_variable_values(Med2Vec.load(path)))
    assert set(last_steps.ravel()) == {7}


def test_format_2_weights_give_their_own_vectors_in_a_default_model(tmp_path):
    path, model = SAVED / "med2vec-interrupted-2.keras", create_model()
    expected = FrozenMed2Vec.load(path).encode(VISITS)
    model.optimizer.build(model.trainable_variables)
    model.load_weights(path)
    model.save(tmp_path / "copy.keras")
    copies = (cls.load(tmp_path / "copy.keras") for cls in (Med2Vec, FrozenMed2Vec))
    for encoder in model, *copies:
        np.testing.assert_array_equal(encoder.encode(VISITS), expected)
    np.testing.assert_allclose(model.predict(VISITS, verbose=0), expected, atol=1e-6)


def test_the_default_optimizer_resumes_a_format_2_checkpoint(format_2_run, tmp_path):
    path = shutil.copy(SAVED / "med2vec-interrupted-2.keras", tmp_path / "run.keras")
    model, counter = create_format_2_model(), AfterSteps(3 * STEPS_PER_EPOCH, raise_interrupt)
    model.compile()
    skip_if_optimizer_settings_differ(model, path)
    callbacks = [create_halving_scheduler(), counter]
    history = model.fit(VISITS, callbacks=callbacks, checkpoint=path, **FIT_OPTIONS).history
    assert counter.remaining_steps == 7
    assert history["code_loss"] == pytest.approx(format_2_run[1].history["code_loss"], rel=1e-3)


def test_a_finished_run_gives_its_model_without_training(complete_run):
    expected, history, path = complete_run
    model, before = create_model(), path.read_bytes()
    actual = model.fit(
        VISITS, callbacks=[AfterSteps(1, raise_interrupt)], checkpoint=path, **FIT_OPTIONS
    )
    np.testing.assert_equal(get_variable_values(model), get_variable_values(expected))
    assert actual.history == history.history
    with pytest.warns(UserWarning, match="trains no further"):
        model.fit(VISITS, checkpoint=path, **FIT_OPTIONS)
    assert path.read_bytes() == before


def test_other_initial_weights_are_another_run(complete_run):
    model = create_model()
    model.set_weights(complete_run[0].get_weights())
    with pytest.raises(InputError, match=r"\(other first weights\)"):
        model.fit(VISITS, checkpoint=complete_run[2], **FIT_OPTIONS)


def test_a_rate_that_is_changed_before_resuming_causes_a_warning(tmp_path):
    model, path = create_model(), tmp_path / "run.keras"
    call = {"checkpoint": path, "callbacks": [AfterSteps(1, raise_interrupt)], **FIT_OPTIONS}
    with pytest.raises(KeyboardInterrupt):
        model.fit(VISITS, **call)
    model.optimizer.learning_rate = 0.001
    with pytest.warns(UserWarning, match=r"rate of 0\.003, not at 0\.001"):
        model.fit(VISITS, **call)


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({"window": 2}, {}, "window was 1 and is now 2"),
        ({}, {"batch_size": 13}, "batch_size was 12 and is now 13"),
        ({}, {"x": VISITS.shard(0, 2)}, "other visits"),
        ({}, {"checkpoint": "run.h5"}, r"must end in \.keras"),
        ({}, {"checkpoint": "nowhere/run.keras"}, "directory nowhere does not exist"),
        ({}, {"batch_size": 10**7}, "batch_size is 10,000,000, and the limit"),
        ({"code_size": 10**6}, {}, "code_size is 1,000,000, and the limit"),
        ({"code_size": 10**5, "visit_size": 10**5}, {}, "the number of weights is"),
    ],
)
def test_another_run_or_an_invalid_one_is_rejected_before_training(
    complete_run, settings, changes, message
):
    path = complete_run[2]
    before = path.read_bytes()
    call = {
        "x": VISITS,
        "checkpoint": path,
        "callbacks": [AfterSteps(1, raise_interrupt)],
        **FIT_OPTIONS,
    }
    with pytest.raises(InputError, match=message):
        create_model(**settings).fit(**call | changes)
    assert path.read_bytes() == before


def test_a_loss_that_is_not_finite_stops_the_run_and_corrupts_no_file(tmp_path):
    def assign_huge_weights(model):  # the weights stay finite until the next step
        model.encoder.table.assign(np.full(model.encoder.table.shape, 3e38) * [1, 0, 0, 0])

    path, weights, model = tmp_path / "run.keras", tmp_path / "m.weights.h5", create_model()
    model.save_weights(weights)
    with pytest.raises(InputError, match="NaN or infinite in epoch 2"):
        model.fit(
            VISITS,
            callbacks=[AfterSteps(STEPS_PER_EPOCH + 2, assign_huge_weights)],
            checkpoint=path,
            **FIT_OPTIONS,
        )
    for save, file in (model.save, path), (model.save_weights, weights):
        before = file.read_bytes()
        with pytest.raises(InputError, match="NaN or infinite"):
            save(file)
        assert file.read_bytes() == before
    assert np.isfinite(Med2Vec.load(path).encode(VISITS)).all()


def test_epochs_are_shuffled_identically_in_one_call_and_in_a_loop_of_calls():
    model = create_model()
    first = model.batches(VISITS, 12)
    model.fit(VISITS, batch_size=12, epochs=2, verbose=0)
    assert (model.batches(VISITS, 12)[0]["positions"] != first[0]["positions"]).any()

    looped = create_model()
    for _ in range(2):
        looped.fit(VISITS, batch_size=12, epochs=1, verbose=0)
    np.testing.assert_equal(get_variable_values(looped), get_variable_values(model))
