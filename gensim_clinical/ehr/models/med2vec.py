"""Med2Vec (Choi et al., 2016): vectors for medical codes and visits, learned from visits alone."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from ...errors import InputError, check_limit
from ...persistence.input_files import record_input_files
from ...vectors.composition import get_row_indices
from ..codes.descriptions import CompositionWeights, Definitions, build_composition, find_concepts
from ..codes.groupers import GrouperLike
from ..data.batches import Batches
from ..data.demographics import count_features
from ..data.histories import pad_by_patient
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from ..inference.collapse import has_collapsed
from ..inference.encoding import Weights
from ..inference.frozen import FrozenMed2Vec
from ..inference.interpretation import InterpretationMixin
from ..training.fitting import check_data
from ..training.forking import check_not_forked
from ..training.model import LossTerms, VisitModel, supports_tensorflow_xla
from ..training.optimizer import LazyAdamW
from ..training.resumption import compute_weights_digest
from ..training.steps import StepDataset
from ..training.vocabulary import learn_vocabulary
from ..training.workers import get_current_distribution
from . import original_weights
from .code_table import CodeTable
from .initialization import OPTIMIZER_NAME, create_initial_weights, create_optimizer
from .med2vec_loss import Med2VecLoss, encode_batch
from .settings import Settings
from .visit_encoder import VisitEncoder

MAX_WEIGHT_COUNT = 1_000_000_000
MAX_LOGIT_COUNT = 2_000_000_000  # per batch, since logits are indexed in int32
_TRAINING_DATA_MESSAGE = (
    "Med2Vec learns from a Visits or the elements of model.batches(visits), with no labels or "
    "weights: to learn from labels, build a model on model.encoder"
)


@keras.saving.register_keras_serializable("gensim_clinical")
class Med2Vec(VisitModel, InterpretationMixin):
    """Non-negative vectors for codes and visits, as a Keras model.

    Create one with `from_visits`, `from_original` or `load`. It logs `code_loss` and `visit_loss`
    beside `loss`; `evaluate` always uses the exact softmax.

    Parameters
    ----------
    settings, vocabulary
        The hyperparameters, and the codes and targets, which `from_visits` determines.
    n_words
        The number of description words.
    n_parts
        The maximum number of table rows that compose one code vector.
    **options
        Passed to `keras.Model`.

    Attributes
    ----------
    encoder : VisitEncoder
        The layers that map a visit to its vector, for use in other Keras models.

    Examples
    --------
    >>> from gensim_clinical import Med2Vec, Visits
    >>> patients = [[["428.0", "401.9"], ["428.0"]], [["250.00"], ["250.00", "401.9"]]]
    >>> visits = Visits.from_sequences(patients, system="ICD9CM")
    >>> model = Med2Vec.from_visits(visits, code_size=16, visit_size=8)
    >>> history = model.fit(visits, epochs=2, verbose=0)
    >>> model.wv["4280"].shape, model.encode(visits).shape
    ((16,), (4, 8))
    """

    settings_class = Settings
    loss_names = ("code_loss", "visit_loss")

    def __init__(
        self, settings: Settings, vocabulary: Vocabulary, n_words: int, n_parts: int, **options: Any
    ) -> None:
        code_count, target_count = len(vocabulary.codes), len(vocabulary.targets)
        feature_count = count_features(vocabulary.demographics)
        check_limit(
            "the number of weights",
            (code_count + n_words) * settings.code_size
            + (settings.code_size + feature_count + target_count) * settings.visit_size,
            MAX_WEIGHT_COUNT,
            f"lower code_size or visit_size, or use fewer than {code_count:,} codes",
        )
        super().__init__(settings, vocabulary, **options)
        with self.distribution.create_variable_scope():
            self.encoder = VisitEncoder(
                n_ids=len(vocabulary.keys) + 1,
                n_codes=code_count,
                n_words=n_words,
                n_parts=n_parts,
                n_features=feature_count,
                code_size=settings.code_size,
                visit_size=settings.visit_size,
                sparse=settings.sparse,
                log_sums=settings.log_sums,
                dtype=self.dtype_policy,
                name="encoder",
            )
            self.head = keras.layers.Dense(
                target_count, kernel_initializer="zeros", dtype=self.dtype_policy, name="head"
            )
            self.head.build((None, settings.visit_size))
        self._objective = Med2VecLoss(settings, vocabulary, self.encoder, self.head)
        self.built = True

    @classmethod
    def from_visits(
        cls,
        visits: Visits,
        *,
        grouper: GrouperLike | None = "auto",
        definitions: Definitions = "auto",
        code_size: int = 200,
        visit_size: int = 200,
        window: int = 1,
        method: str = "default",
        exact: bool | None = None,
        beta: float | None = None,
        seed: int | None = 0,
    ) -> Self:
        """Create a model for the codes and demographics of `visits`.

        Parameters
        ----------
        visits
            The training visits. In the scope of a `tf.distribute` strategy, this worker's shard.
        grouper
            Maps codes to the groups that a visit predicts. "auto" selects it by code system, and
            with None a visit predicts codes.
        definitions
            The descriptions of codes. "auto" selects them by code system, and None uses none.
        code_size, visit_size
            The dimensions of code vectors and of visit vectors.
        window
            How many adjacent visits on each side a visit predicts.
        method
            "default", or "paper" for the published algorithm, where descriptions are only labels.
        exact
            Whether training normalizes the code softmax over all codes. `method` sets the default.
        beta
            The weight of descriptions in code vectors. `method` sets the default.
        seed
            The seed for initialization and shuffling, or None for a random one.

        Returns
        -------
        Med2Vec
            A compiled, untrained model.

        Raises
        ------
        InputError
            If a parameter is out of range, `visits` has no code, or the workers' settings differ.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> Med2Vec.from_visits(Visits.from_sequences([[["a", "b"]]]), code_size=4).wv.vectors.shape
        (2, 4)
        """
        sizes = {"code_size": code_size, "visit_size": visit_size, "window": window}
        distribution = get_current_distribution()
        with distribution.propagate_errors():
            settings = Settings.from_preset(method, exact=exact, beta=beta, seed=seed, **sizes)
            distribution.check_consistency("its settings", lambda: asdict(settings))
            vocabulary, composition = learn_vocabulary(
                distribution,
                visits,
                grouper=grouper,
                definitions=definitions,
                beta=settings.beta,
                use_crosswalk=method != "paper",
            )
            n_words, n_parts = composition.word_weights.shape[1], composition.row_indices.shape[1]
            model = cls(settings, vocabulary, n_words, n_parts)
            model._initialize_weights(*create_initial_weights(settings, vocabulary, composition))
            model.compile()
        model._training_log.initial_weights_digest = compute_weights_digest(model)
        record_input_files(model, visits)
        return model

    @classmethod
    def from_original(
        cls,
        path: str | os.PathLike[str],
        *,
        codes: original_weights.Names = None,
        groups: original_weights.Names = None,
        grouper: GrouperLike | None = None,
        definitions: Definitions = "auto",
        window: int = 1,
    ) -> Self:
        """Create a `method="paper"` model from the weights that the authors' program saved.

        Parameters
        ----------
        path
            The `.npz` file.
        codes, groups
            The names of the inputs and the outputs, in order or as mappings from name to index.
            By default the indices are the names.
        grouper
            Maps codes to `groups`. A model that predicts groups needs it to train.
        definitions, window
            As in `from_visits`.

        Returns
        -------
        Med2Vec
            A compiled model.

        Raises
        ------
        InputError
            If the file is invalid, or the names do not match its arrays.

        Examples
        --------
        >>> arrays = {f"W_{name}": np.eye(2) for name in ("emb", "hidden", "output")}
        >>> np.savez("epoch.npz", **arrays, b_emb=[0, 0], b_hidden=[0, 0], b_output=[0, 0])
        >>> Med2Vec.from_original("epoch.npz", codes=["a", "b"]).wv["b"].tolist()
        [0.0, 1.0]
        """
        weights = original_weights.read_weights(path)
        sizes = {"code_size": len(weights[1]), "visit_size": len(weights[3]), "window": window}
        vocabulary, composition = original_weights.build_vocabulary(
            weights, codes, groups, grouper, definitions
        )
        model = cls(Settings.from_preset("paper", seed=0, **sizes), vocabulary, 0, 1)
        model._initialize_weights(composition, weights)
        model.compile()
        record_input_files(model, path)
        return model

    @property
    def code_table(self) -> CodeTable:
        """The variables from which code vectors are composed."""
        return self.encoder.code_table

    def frozen(self) -> FrozenMed2Vec:
        """Copy the current weights into a model that needs no Keras.

        Returns
        -------
        FrozenMed2Vec
            A model that encodes and predicts, and that further training does not change.

        Examples
        --------
        >>> Med2Vec.from_visits(Visits.from_sequences([[["a"]]]), visit_size=3).frozen().visit_size
        3
        """
        frozen = FrozenMed2Vec(self.vocabulary, self._get_weights())
        record_input_files(frozen, self)
        return frozen

    def vectorize(self, visits: Visits, *, by_patient: bool = False) -> dict[str, NDArray[Any]]:
        """Convert `visits` to the input of `encoder`.

        Parameters
        ----------
        visits
            The visits to convert.
        by_patient
            Whether the leading axes are `(patients, visits)`, padded with 0, or `(visits,)`.

        Returns
        -------
        dict
            `codes` of shape `(..., max_codes)` and, if the model has any, `demographics` of shape
            `(..., features)`.

        Raises
        ------
        InputError
            If `visits` does not match the model's code system or demographics.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]]])
        >>> Med2Vec.from_visits(visits).vectorize(visits)["codes"].tolist()
        [[1, 2], [1, 0]]
        """
        self.vocabulary.check_visits(visits)
        matrix = self.vocabulary.encode_multi_hot(visits)
        rows = get_row_indices(matrix)
        codes = np.zeros((len(visits), np.diff(matrix.indptr).max(initial=1)), np.int32)
        codes[rows, np.arange(matrix.nnz) - matrix.indptr[rows]] = matrix.indices
        arrays: dict[str, NDArray[Any]] = {"codes": codes}
        if self.encoder.n_features:
            arrays["demographics"] = self.vocabulary.encode_demographics(visits)
        if by_patient:
            offsets = visits.patient_offsets
            return {name: pad_by_patient(array, offsets) for name, array in arrays.items()}
        return arrays

    def call(self, inputs: Any) -> Any:
        """Return visit vectors for the encoder's input, and for a batch their positions too."""
        if not _is_batch(inputs):
            return self.encoder(inputs)
        vectors = encode_batch(self.encoder, inputs, self.encoder.code_rows(inputs["codes"]))
        return {"vectors": vectors, "positions": inputs["positions"]}

    def predict(
        self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> NDArray[Any]:
        """As in Keras, but `x` can be a `Visits`. Rows are in visit order even after shuffling."""
        check_not_forked()
        check_data(x)
        if isinstance(x, Visits):
            x, batch_size = self.batches(x, batch_size, shuffle=False), None
        with self.distribution.create_loop_scope(self):
            outputs = super().predict(x, batch_size, *args, **kwargs)
        if not isinstance(outputs, dict):
            return np.asarray(outputs)
        positions = outputs["positions"]
        rows = np.argsort(positions)[np.count_nonzero(positions < 0) :]
        if not np.diff(positions[rows]).all():
            raise InputError("predict takes the batches of one Visits, each batch once")
        return np.asarray(outputs["vectors"][rows])

    def compile(self, optimizer: Any = None, *, jit_compile: Any = "auto", **options: Any) -> None:
        """As in Keras, but by default with the method's optimizer, and XLA for the sampled loss.

        On JAX with an accelerator, `steps_per_execution` defaults to 32.
        """
        # The exact loss is mostly matrix products, which are slower with XLA on a CPU.
        if jit_compile == "auto" and not self.settings.exact and supports_tensorflow_xla(options):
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
        """Return the mean loss per pair of codes, plus that per visit, plus any L2 penalty.

        Without `training`, the softmax is exact, and its normalizer has no gradient.
        """
        if not _is_batch(x) or y is not None or sample_weight is not None:
            raise InputError(_TRAINING_DATA_MESSAGE)
        return super().compute_loss(x, training=training)

    def get_config(self) -> dict[str, Any]:
        table = self.code_table
        return {**super().get_config(), "n_words": table.word_count, "n_parts": table.part_count}

    def _initialize_weights(
        self, composition: CompositionWeights, weights: Sequence[NDArray[Any]]
    ) -> None:
        self.code_table.assign_composition(composition)
        for variable, value in zip(self.trainable_weights, weights, strict=True):
            variable.assign(value.astype(variable.dtype))

    def _initialize_clone(self) -> None:
        """Initialize a model from `from_config` or `clone_model`, if it was given no weights."""
        table, vocabulary = self.code_table, self.vocabulary
        if table.row_weights.numpy().any():
            return
        concepts = find_concepts(vocabulary.codes, "auto" if table.word_count else None)
        composition, unseen = build_composition(
            vocabulary.codes,
            np.array(vocabulary.counts),
            concepts,
            self.settings.beta,
            vocabulary.crosswalk,
        )
        sizes = composition.word_weights.shape[1], composition.row_indices.shape[1]
        if unseen != vocabulary.unseen or sizes != (table.word_count, table.part_count):
            raise InputError(
                "this model was cloned without its weights, and its config omits its definitions: "
                "call set_weights(original.get_weights()), or create it with from_visits"
            )
        self._initialize_weights(*create_initial_weights(self.settings, vocabulary, composition))

    def _copy_code_arrays(self) -> dict[str, Any]:
        self._initialize_clone()
        return super()._copy_code_arrays()

    def _has_collapsed(self, visits: Visits) -> bool:
        return has_collapsed(self._get_weights(), self.vocabulary, visits)

    def _check_training_data(self, data: Any) -> None:
        if isinstance(data, dict) and "codes" in data:
            raise InputError(_TRAINING_DATA_MESSAGE)
        if not any(self.vocabulary.groups):
            raise InputError("this model predicts groups: give from_original a grouper to train it")
        self._initialize_clone()

    def _create_batches(self, visits: Visits, batch_size: int, **options: Any) -> Batches:
        logit_count = min(batch_size, len(visits)) * len(self.vocabulary.targets)
        check_limit("batch_size times the number of targets", logit_count, MAX_LOGIT_COUNT)
        options |= {"window": self.settings.window, "masking": self.settings.masking}
        # Other optimizers need a dense gradient. Without XLA, as under a strategy, a sparse update
        # makes TensorFlow copy the whole variable on every later read.
        if self.compiled and self.jit_compile and isinstance(self.optimizer, LazyAdamW):
            options["row_indices"] = self.code_table.row_indices.numpy()
        return Batches(visits, self.vocabulary, batch_size=batch_size, **options)

    def _prepare_evaluation(self, steps: StepDataset) -> None:
        indices = self.vocabulary.find_trained_codes(steps.batches.visits)
        placeholder = np.zeros(len(self.vocabulary.codes), self.variable_dtype)
        compute = partial(self._objective.compute_log_normalizers, indices)
        steps.add_constant("log_normalizers", placeholder, compute)

    def _create_optimizer(self) -> keras.optimizers.Optimizer:
        return create_optimizer(self.settings, self.vocabulary)

    def _configure_optimizer(self, optimizer: Any) -> None:
        # Formats 1 and 2 store a plain AdamW under this name.
        if getattr(optimizer, "name", None) == OPTIMIZER_NAME and not optimizer.built:
            undecayed = [weight for weight in self.weights if weight is not self.encoder.table]
            optimizer.exclude_from_weight_decay(undecayed)

    def _compute_loss_terms(self, batch: Any, training: bool, totals: Any = None) -> LossTerms:
        return self._objective.compute_terms(batch, training, totals)

    def _compute_batch_totals(self, batch: Any, training: bool) -> dict[str, Any]:
        return self._objective.compute_totals(batch, training)

    def _compute_penalty(self) -> Any:
        l2 = self.settings.l2
        return l2 * ops.sum(ops.square(self.encoder.table)) if l2 else 0.0

    def _get_weights(self) -> Weights:
        """Return a copy of the weights, which is the same object until they change."""
        encoder, head = self.encoder, self.head

        def get_variables() -> list[Any]:
            layers = encoder.code_bias, encoder.kernel, encoder.visit_bias, head.kernel, head.bias
            return [*layers, encoder.log_sums]

        def copy_values() -> list[NDArray[Any]]:
            return [np.array(variable.numpy()) for variable in get_variables()]

        code_arrays = self._get_code_arrays()  # first, because it initializes a clone
        values = self._weight_cache.get_copy("layers", self, get_variables, copy_values)
        return self._cache.get_result(Weights, code_arrays, *values)


def _is_batch(inputs: Any) -> bool:
    return isinstance(inputs, dict) and "entries" in inputs
