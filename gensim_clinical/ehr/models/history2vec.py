"""History2Vec: patient vectors and risks, learned from when each code is next recorded."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from ...errors import InputError
from ...persistence.checkpoints import compute_digest
from ...persistence.input_files import record_input_files
from ..codes.descriptions import Definitions
from ..codes.groupers import GrouperLike
from ..data.history_batches import HistoryBatches, count_examples
from ..data.history_targets import HistoryTargets
from ..data.statistics import validate_visits
from ..data.timeline import count_context_features, count_unknown_ends, fingerprint_dates
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from ..inference.frozen_history import FrozenHistory2Vec
from ..inference.history_inference import HistoryInferenceMixin
from ..inference.history_network import EncoderSizes
from ..inference.history_predictor import HistoryPredictor
from ..training.fitting import check_data
from ..training.model import LossTerms, VisitModel, supports_tensorflow_xla
from ..training.resumption import compute_weights_digest
from ..training.vocabulary import learn_vocabulary
from ..training.workers import get_current_distribution
from .code_table import CodeTable
from .history_encoder import HistoryEncoder, add_weights, pad_features, run_network
from .history_initialization import HistorySettings, create_initial_weights
from .history_loss import count_loss_rows, sum_hazard_loss, sum_visit_loss
from .history_summary import compute_summary_weights

#: The learning rate at the largest default batch. It falls with the fourth root of the batch size.
_MAX_LEARNING_RATE = 0.008
_MIN_STEPS_PER_EPOCH, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 40, 32, 1024
_PENALIZED_WEIGHTS = "target_kernel", "recurrence_table", "visit_kernel", "visit_recurrence_table"
_TRAINING_DATA_MESSAGE = (
    "History2Vec learns from a Visits or from model.batches(visits), with no labels or weights: "
    "to learn from labels, build a model on model.encoder"
)


@keras.saving.register_keras_serializable("gensim_clinical")
class History2Vec(VisitModel, HistoryInferenceMixin):
    """Patient vectors, risks and explanations from dated visits, as a Keras model.

    Create one with `from_visits` or `load`. It logs `hazard_loss` and `visit_loss` beside `loss`.
    An example is a random prediction time; an epoch has one per patient and one per 32 visits.

    Parameters
    ----------
    settings, vocabulary, targets, sizes
        The hyperparameters, inputs, outputs and dimensions, which `from_visits` determines.
    **options
        Passed to `keras.Model`.

    Attributes
    ----------
    encoder : HistoryEncoder
        The layers that map a history to its vector, for use in other Keras models.

    Examples
    --------
    >>> import pandas as pd
    >>> from gensim_clinical import History2Vec, read_visits
    >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
    >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
    >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
    >>> model = History2Vec.from_visits(visits, vector_size=8)
    >>> history = model.fit(visits, epochs=1, verbose=0)
    >>> model.encode_patients(visits).shape, model.predict_risk(visits, ["b"], days=30).shape
    ((1, 8), (1,))
    """

    settings_class = HistorySettings
    loss_names = ("hazard_loss", "visit_loss")

    def __init__(
        self,
        settings: HistorySettings,
        vocabulary: Vocabulary,
        targets: HistoryTargets,
        sizes: Mapping[str, int],
        **options: Any,
    ) -> None:
        options["dtype"] = "float32"
        super().__init__(settings, vocabulary, **options)
        self.targets = targets
        with self.distribution.create_variable_scope():
            self.encoder = HistoryEncoder(sizes, name="encoder")
            shapes = self.encoder.sizes.get_head_shapes(targets.interval_count, len(targets.names))
            self._head_names = add_weights(self, *shapes)
        self.built = True

    @classmethod
    def from_visits(
        cls,
        visits: Visits,
        *,
        grouper: GrouperLike | None = "auto",
        definitions: Definitions = "auto",
        code_size: int = 64,
        vector_size: int = 200,
        seed: int | None = 0,
    ) -> Self:
        """Create a model for the codes, demographics and follow-up of `visits`.

        Parameters
        ----------
        visits
            Dated visits. In the scope of a `tf.distribute` strategy, this worker's shard.
        grouper
            Maps codes to groups, which the model predicts beside categories and frequent codes.
            "auto" selects it by code system, and None uses none.
        definitions
            The descriptions of codes. "auto" selects them by code system, and None uses none.
        code_size, vector_size
            The dimensions of code vectors and of patient vectors.
        seed
            The seed for initialization and sampling, or None for a random one.

        Returns
        -------
        History2Vec
            A compiled, untrained model.

        Raises
        ------
        InputError
            If a parameter is out of range, `visits` has no dates, codes or follow-up, or the
            workers' settings differ.

        Examples
        --------
        >>> import pandas as pd
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits, code_size=4).wv.vectors.shape
        (2, 4)
        """
        distribution = get_current_distribution()
        with distribution.propagate_errors():
            settings = HistorySettings(code_size=code_size, vector_size=vector_size, seed=seed)
            distribution.check_consistency("its settings", lambda: asdict(settings))
            shard = distribution.select_shard(validate_visits(visits))
            end_counts = distribution.sum_values("counting ends", count_unknown_ends(shard))
            vocabulary, composition = learn_vocabulary(
                distribution, visits, grouper=grouper, definitions=definitions, beta=settings.beta
            )
            sum_over_workers = partial(distribution.sum_values, "counting targets")
            targets = HistoryTargets.from_visits(shard, vocabulary, sum_over_workers)
            sizes = EncoderSizes(
                id_count=len(vocabulary.keys) + 1,
                code_count=len(vocabulary.codes),
                word_count=composition.word_weights.shape[1],
                part_count=composition.row_indices.shape[1],
                context_size=count_context_features(vocabulary),
                target_count=len(targets.members),
                code_size=code_size,
                hidden_size=settings.hidden_size,
                state_size=settings.state_size,
                vector_size=vector_size,
            )
            model = cls(settings, vocabulary, targets, asdict(sizes))
            composition, rows, weights = create_initial_weights(sizes, targets, composition, seed)
            model.code_table.assign_composition(composition)
            for variable, value in zip(
                model.encoder.trainable_weights[-len(rows) :], rows, strict=True
            ):
                variable.assign(value.astype(np.float32))
            model._assign_weights(weights)
            model._record_unknown_ends(*end_counts)
            model.compile()
        model._training_log.initial_weights_digest = compute_weights_digest(model)
        record_input_files(model, visits)
        return model

    @property
    def code_table(self) -> CodeTable:
        """The variables from which code vectors are composed."""
        return self.encoder.code_table

    def frozen(self) -> FrozenHistory2Vec:
        """Copy the current weights into a model that needs no Keras.

        Returns
        -------
        FrozenHistory2Vec
            A model that encodes, predicts and explains, and that further training does not change.

        Examples
        --------
        >>> import pandas as pd
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits, vector_size=3).frozen().vector_size
        3
        """
        predictor = self._get_predictor()
        arrays = predictor.code_table, predictor.weights
        frozen = FrozenHistory2Vec(self.vocabulary, self.targets, *arrays)
        record_input_files(frozen, self)
        return frozen

    def vectorize(self, visits: Visits, *, at: Any = None) -> dict[str, NDArray[Any]]:
        """Convert histories to the input of `encoder`.

        Parameters
        ----------
        visits, at
            As in `encode_patients`.

        Returns
        -------
        dict
            `codes` and `targets`, each of shape `(rows, max_items)` and padded with 0;
            `code_channels` and `target_channels`, with their decayed counts on one more axis; and
            `context` of shape `(rows, features)`.

        Raises
        ------
        InputError
            As in `encode_patients`.

        Examples
        --------
        >>> import pandas as pd
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits).vectorize(visits)["codes"].tolist()
        [[2, 1]]
        """
        visits, rows = self._select_rows(visits, at)
        chunks = self._get_predictor().iterate_features(visits, rows)
        return pad_features(chunks, len(rows), self.encoder.sizes.context_size)

    def call(self, inputs: Any) -> Any:
        """Return the patient vectors for the encoder's input, or for a batch."""
        if _is_batch(inputs):
            return self._run_network(inputs, training=False).compute_vectors()
        return self.encoder(inputs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> NDArray[Any]:
        """As in Keras, but for a `Visits` it returns `encode_patients`."""
        check_data(x)
        if isinstance(x, Visits):
            return self.encode_patients(x)
        with self.distribution.create_loop_scope(self):
            return np.asarray(super().predict(x, *args, **kwargs))

    def compile(self, optimizer: Any = None, *, jit_compile: Any = "auto", **options: Any) -> None:
        """As in Keras, but by default with XLA, and Adam with an average of the weights."""
        if jit_compile == "auto" and supports_tensorflow_xla(options):
            jit_compile = True
        super().compile(optimizer, jit_compile=jit_compile, **options)

    def compute_loss(
        self,
        x: Any,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """Return the mean of each loss per prediction time, plus the L2 penalty."""
        if not _is_batch(x) or y is not None or sample_weight is not None:
            raise InputError(_TRAINING_DATA_MESSAGE)
        return super().compute_loss(x, training=training)

    def get_config(self) -> dict[str, Any]:
        sizes = asdict(self.encoder.sizes)
        return {**super().get_config(), "targets": self.targets.to_json(), "sizes": sizes}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return super().from_config(
            config | {"targets": HistoryTargets.from_json(config["targets"])}
        )

    def _check_training_data(self, data: Any) -> None:
        check_data(data)
        if not isinstance(data, Visits | HistoryBatches):
            raise InputError(_TRAINING_DATA_MESSAGE)

    def _count_examples(self, visits: Visits) -> int:
        return count_examples(visits.n_patients, len(visits))

    def _get_batch_size(self, example_count: int) -> int:
        return min(max(example_count // _MIN_STEPS_PER_EPOCH, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)

    def _create_batches(self, visits: Visits, batch_size: int, **options: Any) -> HistoryBatches:
        options |= {"batch_size": batch_size, "noise_size": self.settings.hidden_size}
        return HistoryBatches(visits, self.vocabulary, self.targets, **options)

    def _create_optimizer(self) -> keras.optimizers.Optimizer:
        # Averaging the weights over about an epoch replaces a learning rate schedule.
        example_count = count_examples(self.targets.patient_count, self.vocabulary.n_visits)
        batch_size = self._get_batch_size(example_count)
        momentum = 1 - min(batch_size / example_count, 1)
        rate = _MAX_LEARNING_RATE * (batch_size / _MAX_BATCH_SIZE) ** 0.25
        return keras.optimizers.Adam(rate, use_ema=True, ema_momentum=momentum, name="adam")

    def _fingerprint_visits(self, visits: Visits) -> str:
        return compute_digest(
            visits.fingerprint(), fingerprint_dates(visits), self.targets.to_json()
        )

    def _compute_loss_terms(self, batch: Any, training: bool, totals: Any = None) -> LossTerms:
        network, bounds = self._run_network(batch, training), self.targets.interval_bounds
        hazard_count, visit_count = count_loss_rows(batch, len(self.targets.names))
        return {
            "hazard_loss": (
                sum_hazard_loss(network, batch, self.hazard_bias, bounds),
                hazard_count,
            ),
            "visit_loss": (sum_visit_loss(network, batch), visit_count),
        }

    def _compute_batch_totals(self, batch: Any, training: bool) -> dict[str, Any]:
        return {"counts": ops.stack(count_loss_rows(batch, len(self.targets.names)))}

    def _compute_penalty(self) -> Any:
        variables = self._get_variables()
        squares = sum(ops.sum(ops.square(variables[name])) for name in _PENALIZED_WEIGHTS)
        return self.settings.l2 / self.targets.patient_count * squares

    def _start_training(self, batches: Any) -> None:
        counts = self.distribution.sum_values("counting ends", count_unknown_ends(batches.visits))
        self._record_unknown_ends(*counts)

    def _finish_training(self, batches: Any) -> None:
        weights = compute_summary_weights(self._get_predictor(), batches, self.settings.seed)
        self._assign_weights(weights)
        self.distribution.broadcast_variables([self._get_variables()[name] for name in weights])

    def _record_unknown_ends(self, unknown_count: int, patient_count: int) -> None:
        fraction = max(unknown_count / patient_count, self.unknown_end_fraction.numpy())
        self._assign_weights({"unknown_end_fraction": fraction})

    def _run_network(self, batch: Any, training: bool) -> Any:
        vectors = self.code_table.compose_vectors(batch["codes"])
        vectors = ops.take(vectors, batch["code_pairs"][:, 1], axis=0)
        features = {**batch, "target_pairs": ops.maximum(batch["target_pairs"], 0)}
        rate = self.settings.dropout
        mask = ops.cast(batch["noise"] >= rate, "float32") / (1 - rate) if training else 1.0
        return run_network(self._get_variables(), features, vectors, mask)

    def _get_variables(self) -> dict[str, Any]:
        head = {name: getattr(self, name) for name in self._head_names}
        return self.encoder._get_variables() | head

    def _assign_weights(self, values: Mapping[str, Any]) -> None:
        variables = self._get_variables()
        for name, value in values.items():
            variables[name].assign(np.asarray(value, np.float32))

    def _get_predictor(self) -> HistoryPredictor:
        def copy_values() -> dict[str, NDArray[Any]]:
            return {name: np.array(x.numpy()) for name, x in self._get_variables().items()}

        weights = self._weight_cache.get_copy(
            "layers", self, lambda: [*self._get_variables().values()], copy_values
        )
        arguments = self.vocabulary, self.targets, self._get_code_arrays(), weights
        return self._cache.get_result(HistoryPredictor, *arguments)


def _is_batch(inputs: Any) -> bool:
    return isinstance(inputs, dict) and "delays" in inputs
