"""The work around Keras's `fit`: validating arguments, building datasets and resuming."""

import warnings
from collections.abc import Callable
from typing import Any

import keras

from ...errors import InputError, check_limit, check_minimum
from ...persistence.checkpoints import Checkpoint
from ...persistence.input_files import record_input_files
from ..data.batches import EpochBatches
from ..data.visits import Visits
from .callbacks import ProgressMonitor
from .resumption import describe_data, describe_model, split_optimizer_config, start_run
from .steps import StepDataset

MAX_BATCH_SIZE = 1_000_000
#: The options of Keras's `fit` that belong to the run description, with their defaults.
_RUN_OPTION_DEFAULTS: dict[str, Any] = {
    "initial_epoch": 0,
    "shuffle": True,
    "steps_per_epoch": None,
    "validation_freq": 1,
    "validation_steps": None,
}


def fit_model(
    model: Any,
    keras_fit: Callable[..., Any],
    data: Any,
    checkpoint: Checkpoint | None,
    options: dict[str, Any],
) -> keras.callbacks.History:
    """Train `model` on `data` through `keras_fit`, whose keyword arguments are `options`."""
    if not model.compiled:
        raise InputError("call compile() before fit()")
    batch_size, validation_data = options.pop("batch_size"), options["validation_data"]
    check_batch_size(batch_size)
    _check_learning_rate(model, has_callbacks=bool(options["callbacks"]))
    distribution, log, seed = model.distribution, model._training_log, model.settings.seed
    if seed is None and (checkpoint is not None or distribution.worker_count > 1):
        seed = 0  # other processes must split and shuffle identically
    record_input_files(model, *(x for x in (data, validation_data) if isinstance(x, Visits)))
    if isinstance(data, Visits) and options["validation_split"] and validation_data is None:
        with distribution.propagate_errors():
            data, validation_data = data.split(options["validation_split"], seed=seed)
    run = {"epochs": options["epochs"], "batch_size": batch_size}
    run |= {name: options.get(name, default) for name, default in _RUN_OPTION_DEFAULTS.items()}

    with distribution.create_loop_scope(model), warnings.catch_warnings():
        check_worker_options(model, "fit", run | {"validation": validation_data is not None})
        if checkpoint is not None:
            _validate_checkpoint(checkpoint, data)
            run |= describe_data(model, data, validation_data)
            # Keras before 3.16 reports the shorter, resumed epoch as exhausted input.
            warnings.filterwarnings("ignore", "Your input ran out of data")
        if isinstance(data, Visits):
            options["steps_per_epoch"] = None  # `StepDataset` applies it
        data = create_dataset(model, data, batch_size, run["shuffle"], seed, run["steps_per_epoch"])
        validation_batch_size = options.pop("validation_batch_size", None) or batch_size
        options["validation_data"] = create_evaluation_dataset(
            model, validation_data, validation_batch_size
        )

        state = start_run(model, run, checkpoint)
        steps = data if isinstance(data, StepDataset) else None
        batches = data if steps is None else steps.batches
        if isinstance(batches, EpochBatches):
            options["shuffle"] = False  # the batches shuffle their examples
            _record_code_counts(model, batches.visits)
            model._start_training(batches)
        resumed_history = list(state.history)
        epoch_offset = max(log.epoch_count - state.epoch, 0)
        monitor = ProgressMonitor(
            state,
            steps,
            checkpoint if model.is_chief else None,
            epoch_offset,
            batches.visits if isinstance(batches, EpochBatches) else None,
        )
        # It follows the callbacks that restore weights, and precedes the last checkpoint.
        finisher = keras.callbacks.LambdaCallback(
            on_train_end=lambda logs: model._finish_training(batches)
        )
        user_callbacks = keras.tree.flatten(options["callbacks"] or [])
        options["callbacks"] = [log, *user_callbacks, finisher, monitor]
        options["initial_epoch"] = options["epochs"] if state.finished else state.epoch
        history = keras_fit(data, **options)
    for epoch, logs in reversed(resumed_history):
        history.epoch.insert(0, epoch)
        for name, value in logs.items():
            history.history.setdefault(name, []).insert(0, value)
    return history


def create_dataset(
    model: Any,
    data: Any,
    batch_size: int | None,
    shuffle: bool = False,
    seed: int | None = None,
    steps_per_epoch: int | None = None,
) -> Any:
    """Convert a `Visits` to this worker's `StepDataset`. Other datasets are returned unchanged."""
    check_data(data)
    if isinstance(data, Visits):
        check_batch_size(batch_size)
        return model.distribution.create_steps(
            model, data, batch_size, steps_per_epoch, shuffle=shuffle, seed=seed
        )
    if model.distribution.strategy is not None and not isinstance(data, StepDataset | None):
        raise InputError(
            f"under a tf.distribute strategy, {type(model).__name__} takes a Visits and creates "
            f"the batches, got a {type(data).__name__}"
        )
    return data


def create_evaluation_dataset(model: Any, data: Any, batch_size: int | None) -> Any:
    """As `create_dataset`, for the data of `evaluate`."""
    dataset = create_dataset(model, data, batch_size)
    if isinstance(data, Visits):
        model._prepare_evaluation(dataset)
    return dataset


def check_worker_options(model: Any, operation: str, options: dict[str, Any]) -> None:
    """Raise `InputError` unless all workers call `operation` with equal options and models."""
    options = options | {"steps_per_execution": model.steps_per_execution}
    model.distribution.check_consistency(operation, lambda: options | describe_model(model))


def check_data(data: Any) -> None:
    """Reject empty visits, and raw records, which Keras would quote in its error message."""
    is_raw = isinstance(data, list | tuple | str) or hasattr(data, "iloc")
    if is_raw or (isinstance(data, dict) and "codes" not in data):
        raise InputError(
            "visits must come from read_visits, Visits.from_sequences or model.batches, "
            f"got a {type(data).__name__}"
        )
    if isinstance(data, Visits) and not len(data):
        raise InputError("visits must contain at least one visit")


def check_batch_size(batch_size: int | None) -> None:
    """Raise `InputError` unless `batch_size` is None or within its limits."""
    if batch_size is not None:
        check_minimum(1, batch_size=batch_size)
        check_limit("batch_size", batch_size, MAX_BATCH_SIZE)


def _check_learning_rate(model: Any, has_callbacks: bool) -> None:
    """Reject an unusable constant learning rate. A callback may raise a rate of 0."""
    rate = split_optimizer_config(model)[1]
    if isinstance(rate, float) and not (0 < rate < float("inf") or (rate == 0 and has_callbacks)):
        raise InputError(f"learning_rate must be a finite number greater than 0, got {rate:g}")


def _validate_checkpoint(checkpoint: Checkpoint, data: Any) -> None:
    if checkpoint.path.suffix != ".keras":
        raise InputError(f"the checkpoint's name must end in .keras, got {checkpoint.path}")
    if not isinstance(data, Visits):
        raise InputError(f"checkpoint needs a Visits to train on, got a {type(data).__name__}")


def _record_code_counts(model: Any, visits: Visits) -> None:
    """Record each code's count in the training data, which evaluators use to detect leakage."""
    counts = model.distribution.sum_values("recording codes", model.vocabulary.count_codes(visits))
    model.vocabulary = model.vocabulary.record_fit(counts)
