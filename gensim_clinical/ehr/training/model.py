"""The base class of the Keras models that train on `Visits`."""

import json
import os
from dataclasses import asdict
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from ...errors import InputError
from ...persistence.checkpoints import Checkpoint, CheckpointLike
from ...persistence.input_files import record_input_files
from ...persistence.spill import report_full_temporary_directory
from ..data.batches import EpochBatches, get_default_batch_size
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from ..inference.keras_file import CODE_TABLE_ASSET, FORMAT_VERSION, migrate_config, read_config
from ..inference.vector_copies import CodeVectorMixin
from .callbacks import TrainingLog
from .fitting import check_batch_size, check_worker_options, create_evaluation_dataset, fit_model
from .forking import check_not_forked, get_backend_process_id
from .replicas import create_step_function
from .saving import replace_module_path, write_model
from .steps import StepDataset
from .weight_cache import WeightCache
from .workers import get_current_distribution

#: From the name of each loss term to its sum over a batch, and the count that makes it a mean.
LossTerms = dict[str, tuple[Any, Any]]


def supports_tensorflow_xla(compile_options: dict[str, Any]) -> bool:
    """Return whether the backend is TensorFlow, and XLA can compile a step on its devices."""
    if compile_options.get("run_eagerly") or keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    # A GPU that a plugin provides, such as Apple's, has no XLA compiler.
    return tf.test.is_built_with_gpu_support() or not tf.config.get_visible_devices("GPU")


class VisitModel(keras.Model, CodeVectorMixin):
    """A `keras.Model` with checkpoints, distributed training and atomic saving.

    A subclass sets the class attributes, creates its layers within
    `self.distribution.create_variable_scope()`, adds its constructor's arguments in `get_config`,
    and implements `code_table`, `_create_batches`, `_compute_loss_terms` and `_create_optimizer`.
    """

    #: A dataclass of JSON values that has a `seed` field.
    settings_class: ClassVar[type]
    #: The names of the loss terms. Each becomes a metric, and an attribute.
    loss_names: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        settings: Any,
        vocabulary: Vocabulary,
        *,
        epoch_losses: dict[str, list[float]] | None = None,
        training_state: str = "{}",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        get_backend_process_id()
        self._weight_cache = WeightCache()
        self.settings, self.vocabulary = settings, vocabulary
        self.distribution = get_current_distribution()
        self._training_log = TrainingLog(epoch_losses or {}, json.loads(training_state).get("run"))
        with self.distribution.create_variable_scope():
            for name in self.loss_names:
                setattr(self, name, keras.metrics.Mean(name=name))

    @property
    def code_table(self) -> Any:
        """The model's `CodeTable`."""
        raise NotImplementedError

    def _create_batches(
        self, visits: Visits, batch_size: int, *, shuffle: bool, seed: int | None, **options: Any
    ) -> EpochBatches:
        """Return `visits` in batches of at most `batch_size` examples."""
        raise NotImplementedError

    def _compute_loss_terms(self, batch: Any, training: bool, totals: Any = None) -> LossTerms:
        """Return the loss terms. Under a strategy, `totals` sums `_compute_batch_totals`."""
        raise NotImplementedError

    def _create_optimizer(self) -> keras.optimizers.Optimizer:
        """Return the default optimizer."""
        raise NotImplementedError

    def _compute_batch_totals(self, batch: Any, training: bool) -> dict[str, Any]:
        """Return tensors to sum over replicas. `counts` stacks the counts of the loss terms."""
        terms = self._compute_loss_terms(batch, training)
        return {"counts": ops.stack([terms[name][1] for name in self.loss_names])}

    def _compute_penalty(self) -> Any:
        """Return the regularization term of the loss."""
        return 0.0

    def _check_training_data(self, data: Any) -> None:
        """Raise `InputError` if `fit` cannot train this model on `data`."""

    def _start_training(self, batches: Any) -> None:
        """Record what the model must know about this worker's training `batches`."""

    def _finish_training(self, batches: Any) -> None:
        """Update the weights that are computed from the trained ones, at the end of `fit`."""

    def _prepare_evaluation(self, steps: StepDataset) -> None:
        """Add to `steps` the values that all batches of one call of `evaluate` can share."""

    def _fingerprint_visits(self, visits: Visits) -> str:
        """Return a digest of everything in `visits` that affects training."""
        return visits.fingerprint()

    def _has_collapsed(self, visits: Visits) -> bool:
        """Return whether the model's vectors no longer distinguish the training `visits`."""
        return False

    def _count_examples(self, visits: Visits) -> int:
        """Return the number of examples in an epoch, in the unit of `batch_size`."""
        return len(visits)

    def _get_batch_size(self, example_count: int) -> int:
        """Return the default batch size."""
        return get_default_batch_size(example_count)

    @property
    def is_chief(self) -> bool:
        """Whether this process is worker 0 of its strategy, or the only process."""
        return self.distribution.worker_index == 0

    @property
    def epoch_losses(self) -> dict[str, list[float]]:
        """Each loss by epoch over all calls of `fit`; NaN for an epoch without validation."""
        return {name: list(values) for name, values in self._training_log.epoch_losses.items()}

    def _get_code_arrays(self) -> dict[str, Any]:
        get_variables = self.code_table.get_variables
        return self._weight_cache.get_copy("table", self, get_variables, self._copy_code_arrays)

    def _copy_code_arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = self.code_table.to_arrays()
        return arrays

    def _repr_html_(self) -> str:
        return self.wv._repr_html_(type(self).__name__)

    def batches(
        self, visits: Visits, batch_size: int | None = None, *, shuffle: bool = True, **options: Any
    ) -> EpochBatches:
        """Return the `keras.utils.PyDataset` that `fit` creates from `visits`.

        Parameters
        ----------
        visits
            The visits to divide into batches.
        batch_size
            The maximum number of examples in a batch. The default depends on their total.
        shuffle
            Whether each epoch has a different random order.
        **options
            Passed to `PyDataset`.

        Returns
        -------
        EpochBatches
            A dataset whose elements are dictionaries of padded arrays.

        Raises
        ------
        InputError
            If `batch_size` is out of range, or `visits` does not match the vocabulary.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b"], ["c"]]])
        >>> len(Med2Vec.from_visits(visits).batches(visits, batch_size=2))
        2
        """
        check_batch_size(batch_size)
        batch_size = batch_size or self._get_batch_size(self._count_examples(visits))
        options |= {"shuffle": shuffle, "seed": self.settings.seed}
        batches = self._create_batches(visits, batch_size, **options)
        batches.epoch = self._training_log.epoch_count
        return batches

    def compile(self, optimizer: Any = None, *, jit_compile: Any = "auto", **options: Any) -> None:
        """As in Keras, but `optimizer` defaults to the model's own."""
        if keras.backend.backend() == "jax":
            import jax

            if jax.default_backend() != "cpu":  # dispatching a step takes longer than running it
                options.setdefault("steps_per_execution", 32)
        is_replicated = self.distribution.strategy is not None
        self._jit_compile_replicas = jit_compile is True
        with self.distribution.create_variable_scope():
            optimizer = self._create_optimizer() if optimizer is None else optimizer
            self._configure_optimizer(optimizer)
            super().compile(optimizer, jit_compile=not is_replicated and jit_compile, **options)
            if is_replicated:
                self._build_optimizer()  # workers can only create variables simultaneously
        self._training_log.run = None

    def _configure_optimizer(self, optimizer: Any) -> None:
        """Apply the optimizer settings that Keras does not save."""

    def _build_optimizer(self) -> None:
        """Create the optimizer's variables, which Keras otherwise defers to the first step."""
        if self.compiled and not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)

    def compute_loss(
        self,
        x: Any,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        """Return the sum of the means of the loss terms, plus the penalty. `y_pred` is unused."""
        batch = {name: ops.convert_to_tensor(array) for name, array in x.items()}
        means = []
        for name, (total, count) in self._compute_loss_terms(batch, training).items():
            means.append(total / ops.maximum(count, 1))
            getattr(self, name).update_state(ops.stop_gradient(means[-1]), sample_weight=count)
        return reduce(add, means) + self._compute_penalty()

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 10,
        verbose: Any = "auto",
        callbacks: Any = None,
        *,
        validation_data: Any = None,
        validation_split: float = 0.0,
        checkpoint: CheckpointLike = None,
        **options: Any,
    ) -> keras.callbacks.History:
        """Train the model. Parameters that are not listed are those of `keras.Model.fit`.

        Parameters
        ----------
        x
            A `Visits`, the result of `batches`, or a `tf.data.Dataset` of its elements. Under a
            `tf.distribute` strategy, this worker's `Visits`.
        batch_size
            The number of examples per step, summed over all replicas.
        epochs
            The number of epochs.
        validation_split
            The fraction of patients to hold out.
        checkpoint
            A `.keras` file for the progress. Repeating an interrupted call resumes from it.

        Returns
        -------
        keras.callbacks.History
            The losses of each epoch, including those before a resumption.

        Raises
        ------
        InputError
            If an argument is invalid, `checkpoint` belongs to another run, or the loss diverges.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> Med2Vec.from_visits(visits).fit(visits, epochs=2, verbose=0).epoch
        [0, 1]
        """
        check_not_forked()
        self._check_training_data(x)
        options |= {"y": y, "batch_size": batch_size, "epochs": epochs, "verbose": verbose}
        options |= {"validation_data": validation_data, "validation_split": validation_split}
        options["callbacks"] = callbacks
        try:
            return fit_model(self, super().fit, x, Checkpoint.from_argument(checkpoint), options)
        finally:
            self._separate_averaged_weights()

    def _separate_averaged_weights(self) -> None:
        """Keras ends `fit` with one array as a weight and its average; JAX cannot donate both."""
        if keras.backend.backend() == "jax" and self.compiled and self.optimizer.use_ema:
            for variable in self.trainable_weights:
                variable.assign(ops.copy(variable))

    def evaluate(
        self, x: Any = None, y: Any = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As in Keras, but `x` can be a `Visits`. Workers get the losses over all shards."""
        check_not_forked()
        with self.distribution.create_loop_scope(self):
            if not isinstance(x, StepDataset):  # a `StepDataset` is the validation data of `fit`
                options = {"batch_size": batch_size, "steps": kwargs.get("steps")}
                check_worker_options(self, "evaluate", options)
                self.distribution.broadcast_variables(self.weights)
            dataset = create_evaluation_dataset(self, x, batch_size)
            return super().evaluate(dataset, y, None, *args, **kwargs)

    def make_train_function(self, force: bool = False) -> None:
        if self.distribution.strategy is None:
            super().make_train_function(force)
        elif force or getattr(self, "train_function", None) is None:
            jit = self._jit_compile_replicas
            self.train_function = create_step_function(self, training=True, jit_compile=jit)

    def make_test_function(self, force: bool = False) -> None:
        if self.distribution.strategy is None:
            super().make_test_function(force)
        elif force or getattr(self, "test_function", None) is None:
            jit = self._jit_compile_replicas
            self.test_function = create_step_function(self, training=False, jit_compile=jit)

    def get_config(self) -> dict[str, Any]:
        state = self._training_log.checkpoint_state
        return {
            **keras.layers.Layer.get_config(self),
            "format_version": FORMAT_VERSION,
            "settings": asdict(self.settings),
            # One string, because Keras would inspect every item of every list.
            "vocabulary": self.vocabulary.to_json(),
            "epoch_losses": self.epoch_losses,
            **({"training_state": state} if state else {}),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = migrate_config(cls.__name__, config)
        settings = cls.settings_class(**config.pop("settings"))
        return cls(settings, Vocabulary.from_json(config.pop("vocabulary")), **config)

    def get_compile_config(self) -> dict[str, Any]:
        config = dict(super().get_compile_config())
        for name in "jit_compile", "steps_per_execution":  # their best values depend on the backend
            config.pop(name, None)
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        run = self._training_log.run
        with self.distribution.create_variable_scope():
            self.compile(**keras.saving.deserialize_keras_object(config))
        self._build_optimizer()
        self._training_log.run = run

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a `.keras` file in Keras's safe mode.

        Parameters
        ----------
        path
            A file written by `save`, or a checkpoint.

        Returns
        -------
        Self
            The compiled model, with its optimizer state.

        Raises
        ------
        InputError
            If the file is missing, damaged, of a later format, or contains another kind of model.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> Med2Vec.from_visits(Visits.from_sequences([[["a", "b"]]])).save("model.keras")
        >>> Med2Vec.load("model.keras").wv.index_to_key
        ['a', 'b']
        """
        read_config(path, verify=True)
        with report_full_temporary_directory():  # Keras extracts the file there
            model: Self = keras.saving.load_model(Path(path).expanduser())
        if not isinstance(model, cls):
            raise InputError(f"{path} contains a {type(model).__name__}, not a {cls.__name__}")
        record_input_files(model, path)
        return model

    def save(self, filepath: str | os.PathLike[str], overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but atomic, and only in the `.keras` format."""
        if Path(filepath).suffix != ".keras":
            kind = type(self).__name__
            raise InputError(f"a {kind} file's name must end in .keras, got {filepath}")
        self._build_optimizer()  # otherwise loading warns that its variables are missing
        write_model(self, super().save, filepath, overwrite, **kwargs)

    def save_weights(
        self,
        filepath: str | os.PathLike[str],
        overwrite: bool = True,
        max_shard_size: float | None = None,
    ) -> None:
        """As in Keras, but atomic."""
        if max_shard_size is not None:  # Keras writes the index of the shards under this name
            filepath = Path(filepath).with_suffix(".json")
        write_model(self, super().save_weights, filepath, overwrite, max_shard_size=max_shard_size)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        """As in Keras. One worker can call it without the others."""
        self.distribution.call_outside_scope(super().load_weights, *args, **kwargs)

    def save_assets(self, dir_path: str) -> None:
        """Store a copy of the code table, which `CodeVectors.load` reads without Keras.

        Parameters
        ----------
        dir_path
            The assets directory, which Keras passes during `save`.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> Med2Vec.from_visits(Visits.from_sequences([[["a"]]])).save_assets(".")
        >>> Path(CODE_TABLE_ASSET).exists()
        True
        """
        with report_full_temporary_directory():  # Keras collects assets there
            np.savez(Path(dir_path, CODE_TABLE_ASSET), **self.code_table.to_arrays())

    def __reduce__(self) -> tuple[Any, ...]:
        return replace_module_path(type(self), super().__reduce__())
