"""`VisitModel` as the base of a model that shares no code with Med2Vec."""

from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
import pytest
from keras import ops

from gensim_clinical import CodeVectors, InputError, Med2Vec, Visits
from gensim_clinical.ehr.data.batches import EpochBatches
from gensim_clinical.ehr.models.code_table import CodeTable
from gensim_clinical.ehr.training import resumption, workers
from gensim_clinical.ehr.training.distribution import Distribution
from gensim_clinical.ehr.training.model import VisitModel
from gensim_clinical.ehr.training.vocabulary import learn_vocabulary
from gensim_clinical.persistence.checkpoints import Checkpoint

pytestmark = pytest.mark.keras

VISITS = Visits.from_sequences([[["a"], ["b"]], [["c"], ["a"]]])


@dataclass
class Settings:
    seed: int = 0


class FirstCodeBatches(EpochBatches):
    padding_values: ClassVar = {"ids": 0}

    def __init__(self, visits, vocabulary, batch_size):
        super().__init__(visits)
        ids = [vocabulary.get_id(visits[index][0]) for index in range(len(visits))]
        self.ids = np.array(ids, "int32").reshape(-1, batch_size)

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        return {"ids": self.ids[index]}


@keras.saving.register_keras_serializable("tests")
class ConstantModel(VisitModel):
    """Trains every code vector towards 1."""

    settings_class = Settings
    loss_names = ("squared_loss",)

    def __init__(self, settings, vocabulary, **options):
        super().__init__(settings, vocabulary, **options)
        sizes = {"id_count": 4, "code_count": 3, "word_count": 0, "part_count": 1, "code_size": 2}
        self._table = CodeTable(self, sparse=False, **sizes)
        self.built = True

    @property
    def code_table(self):
        return self._table

    def call(self, inputs):
        return self.code_table.compose_vectors(inputs["ids"])

    def _create_batches(self, visits, batch_size, **options):
        return FirstCodeBatches(visits, self.vocabulary, batch_size)

    def _compute_loss_terms(self, batch, training, totals=None):
        count = ops.sum(ops.cast(batch["ids"] > 0, "float32"))
        return {"squared_loss": (ops.sum(ops.square(self.call(batch) - 1)), count)}

    def _create_optimizer(self):
        return keras.optimizers.SGD(0.5, name="sgd")


def create_model():
    vocabulary, composition = learn_vocabulary(
        Distribution(), VISITS, grouper=None, definitions=None, beta=0
    )
    model = ConstantModel(Settings(), vocabulary)
    model.code_table.assign_composition(composition)
    model.compile()
    return model


class Interrupt(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch == 1:
            raise KeyboardInterrupt


def test_another_model_trains_resumes_and_saves(tmp_path):
    path, options = tmp_path / "run.keras", {"batch_size": 2, "epochs": 2, "verbose": 0}
    checkpoint = Checkpoint(path, seconds=0)
    with pytest.raises(KeyboardInterrupt):
        create_model().fit(VISITS, checkpoint=checkpoint, callbacks=[Interrupt()], **options)
    assert ConstantModel.load(path).optimizer.iterations.numpy() == 1

    model = create_model()
    history = model.fit(VISITS, checkpoint=path, **options).history
    # Each step halves the distance to 1 of both codes in its batch.
    assert history["squared_loss"][0] == pytest.approx((2 + 2 + 2 + 0.5) / 4)
    for wv in model.wv, ConstantModel.load(path).wv, CodeVectors.load(path):
        np.testing.assert_allclose(wv[["a", "b", "c"]][:, 0], [15 / 16, 3 / 4, 3 / 4])
    with pytest.raises(InputError, match="contains a ConstantModel, not a Med2Vec"):
        Med2Vec.load(path)


def test_fit_on_one_device_uses_no_worker_code_and_no_digest(monkeypatch):
    def fail(*args):
        raise AssertionError("unexpected call")

    model = create_model()
    monkeypatch.setattr(workers.StrategyDistribution, "__init__", fail)
    monkeypatch.setattr(resumption, "compute_digest", fail)
    monkeypatch.setattr(Visits, "fingerprint", fail)
    model.fit(VISITS, batch_size=2, epochs=1, validation_data=VISITS, verbose=0)
    assert model.optimizer.iterations.numpy() == 2
