"""Run descriptions, and resuming a run from its checkpoint.

A run description contains everything that determines the result of `fit`. A checkpoint stores it,
and resumes only an equal one: changing a key or a digest makes saved checkpoints unusable.
"""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields
from functools import partial
from typing import Any

from ...persistence.checkpoints import Checkpoint, TrainingState, compute_digest
from ..data.visits import Visits
from ..inference.keras_file import read_config, translate_keras_errors
from .vocabulary import describe_vocabulary

#: Entries that training changes, so a partly trained model takes them from its checkpoint.
_INITIAL_STATE_KEYS = ("learning_rate", "earlier training", "first weights")


def compute_weights_digest(model: Any) -> str:
    """Return a digest of the trainable weights."""
    return compute_digest(*(variable.numpy() for variable in model.trainable_weights))


def describe_model(model: Any) -> dict[str, Any]:
    """Return what determines how a compiled model trains, except its trainable weights."""
    optimizer_config, learning_rate = split_optimizer_config(model)
    return {
        **asdict(model.settings),
        **describe_vocabulary(model.vocabulary),
        "description words": compute_digest(model.code_table.row_indices.numpy().astype("int32")),
        "precision": model.dtype_policy.name,
        "optimizer": type(model.optimizer).__name__,
        # Keras numbers the unnamed optimizers of a process, as in adadelta_1.
        "optimizer settings": _compute_config_digest(
            optimizer_config | {"name": re.sub(r"_\d+$", "", optimizer_config["name"])}
        ),
        "learning_rate": learning_rate,
        "frozen weights": sum(weight.ndim > 0 for weight in model.non_trainable_weights),
    }


def describe_data(model: Any, *datasets: Any) -> dict[str, Any]:
    """Return digests of all workers' training and validation visits, and the replica count."""
    distribution, fingerprint = model.distribution, model._fingerprint_visits
    fingerprints = [fingerprint(data) if isinstance(data, Visits) else None for data in datasets]
    gathered = distribution.gather_values("describing visits", fingerprints)
    training, validation = zip(*gathered, strict=True)
    return {
        "visits": compute_digest(training),
        "validation visits": compute_digest(validation),
        "replicas": distribution.worker_count * distribution.replicas_per_worker,
    }


def start_run(model: Any, run: dict[str, Any], checkpoint: Checkpoint | None) -> TrainingState:
    """Return the state at which `run` starts. The chief reads `checkpoint` for all workers."""
    log, distribution, state = model._training_log, model.distribution, None
    if checkpoint is None:
        log.run = None
    elif model.is_chief:
        state = _resume_run(model, run | describe_model(model), checkpoint)
    state = state or TrainingState(log.run or {}, epoch=run["initial_epoch"])
    message = [asdict(state), log.epoch_losses]
    chief_state, log.epoch_losses = distribution.gather_values("resuming", message)[0]
    distribution.broadcast_variables([*model.weights, *model.optimizer.variables])
    return TrainingState(**chief_state)


def _resume_run(model: Any, run: dict[str, Any], checkpoint: Checkpoint) -> TrainingState | None:
    """Load `checkpoint` into `model` and return its state, or None if the file does not exist.

    The model may be new, interrupted during this run, or loaded from this run's checkpoint.
    """
    log = model._training_log
    run["earlier training"] = compute_digest(model.epoch_losses)
    # Random initial weights are omitted, because their rounding depends on the thread count.
    if (weights_digest := compute_weights_digest(model)) != log.initial_weights_digest:
        run["first weights"] = weights_digest

    def get_saved_run(config: Mapping[str, Any]) -> dict[str, Any] | None:
        saved_run: dict[str, Any] | None = json.loads(config.get("training_state", "{}")).get("run")
        if saved_run:
            _match_earlier_release(model, checkpoint.run, saved_run)
        if saved_run and saved_run == log.run:
            for key in _INITIAL_STATE_KEYS:
                checkpoint.run.pop(key, None)
                if key in saved_run:
                    checkpoint.run[key] = saved_run[key]
        return saved_run

    config = checkpoint.resume(run, partial(read_config, verify=True), get_saved_run)
    state = None
    if config is not None:
        state = TrainingState(**json.loads(config["training_state"]))
        model._build_optimizer()
        with translate_keras_errors(checkpoint.path):
            model.load_weights(checkpoint.path)
        log.epoch_losses = config["epoch_losses"]
        if state.run == log.run:  # the caller may have meant to start a new run
            advice, saved_rate = "name another checkpoint", split_optimizer_config(model)[1]
            if state.finished:
                problem = f"has finished the run in {checkpoint.path}, and trains no further"
                warnings.warn(f"this model {problem}: to continue, {advice}", stacklevel=4)
            elif saved_rate != run["learning_rate"]:
                rates = f"learning rate of {saved_rate:g}, not at {run['learning_rate']:g}"
                problem = f"{checkpoint.path} resumes at its saved {rates}"
                warnings.warn(f"{problem}: to change that, {advice}", stacklevel=4)
    log.run = checkpoint.run
    return state


def _match_earlier_release(model: Any, run: dict[str, Any], saved_run: dict[str, Any]) -> None:
    """Change `run` where an earlier release described the same run as `saved_run` does."""
    for field in fields(model.settings):
        if field.default is not MISSING and field.name not in saved_run:  # a newer setting
            del run[field.name]
    if (saved_run.get("optimizer"), run["optimizer"]) == ("AdamW", "LazyAdamW"):
        run["optimizer"] = "AdamW"
    numbered_digest = _compute_config_digest(split_optimizer_config(model)[0])
    if saved_run.get("optimizer settings") == numbered_digest:
        run["optimizer settings"] = numbered_digest


def _compute_config_digest(config: dict[str, Any]) -> str:
    return compute_digest(json.dumps(config, sort_keys=True, default=str))


def split_optimizer_config(model: Any) -> tuple[dict[str, Any], Any]:
    """Return the optimizer's config without the learning rate, and the learning rate."""
    config = model.optimizer.get_config()
    config = config["inner_optimizer"]["config"] if "inner_optimizer" in config else config
    return config, config.pop("learning_rate", None)
