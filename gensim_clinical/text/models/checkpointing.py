"""Checkpointing and resuming one call of `train`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from ...persistence.atomic import validate_output_file
from ...persistence.checkpoints import Checkpoint, CheckpointLike, TrainingState, compute_digest
from ...persistence.formats import State
from ..corpus.encoded import EncodedCorpus
from ..kernel.chunk import ChunkResult
from ..kernel.epoch import EpochData, choose_chunk_length, train_chunks

EpochTotals = tuple[int, int, int]  # the numbers of trained words, read words and chunks

# The settings that determine a run's result. `workers` is omitted so a run can change machines.
_RUN_SETTINGS = (
    "alpha", "batch_words", "cbow_mean", "compute_loss", "epochs", "hs", "min_alpha", "min_count",
    "negative", "ns_exponent", "sample", "seed", "sg", "shrink_windows", "train_count",
    "vector_size", "window",
)  # fmt: skip
_STATISTICS = "epoch_losses", "min_alpha_yet_reached", "running_training_loss", "total_train_time"


def validate_checkpoint(argument: CheckpointLike) -> Checkpoint | None:
    """Convert a `checkpoint=` argument, and check that it is writable before the corpus is read."""
    if checkpoint := Checkpoint.from_argument(argument):
        validate_output_file(checkpoint.path)
    return checkpoint


def migrate_progress(model_state: State) -> State:
    """Convert the `_progress` attribute of a model of format version 1 to `_training_state`."""
    if progress := model_state.pop("_progress", None):
        state = TrainingState(
            run=progress["run"],
            epoch=len(progress["finished"]),
            step=len(progress["results"]),
            finished=len(progress["finished"]) == progress["run"]["epochs"],
            history=progress["finished"],
            epoch_state={"random_state": progress["random"]},
        )
        if state.step:
            state.epoch_state["chunk_length"] = progress["length"]
            state.epoch_state["chunk_results"] = progress["results"]
        model_state["_training_state"] = asdict(state)
    return model_state


class TrainingRun:
    """The gensim callback that maintains the `TrainingState`, and calls the user's callbacks.

    A checkpoint is the model with that state in `_training_state`, as a dict. A step is one chunk,
    and `history` contains each epoch's `EpochTotals`. `epoch_state` contains `chunk_length`,
    `chunk_results`, and the `random_state` from the start of the epoch, which reproduces the order
    and the seeds of the chunks.
    """

    def __init__(
        self,
        checkpoint: Checkpoint | None,
        corpus: EncodedCorpus,
        declared_size: int | None,
        callbacks: Iterable[Any],
    ) -> None:
        self.state = TrainingState()
        self._checkpoint, self._callbacks = checkpoint, list(callbacks)
        self._corpus, self._declared_size = corpus, declared_size
        # gensim's loop starts at epoch 0 even when resuming, so it can lag behind `state.epoch`.
        self._loop_epoch = self._first_epoch = self._epoch_count = 0

    def train_epoch(
        self, model: Any, data: EpochData, get_learning_rate: Callable[[float], float]
    ) -> list[ChunkResult]:
        """Train the remaining chunks of the current epoch, and return the results of all chunks."""
        state = self.state
        default_length = choose_chunk_length(model, data.token_count)
        chunk_length = state.epoch_state.setdefault("chunk_length", default_length)
        results: list[ChunkResult] = state.epoch_state.setdefault("chunk_results", [])
        for new_results in train_chunks(
            model, data, get_learning_rate, chunk_length, state.step, self._is_checkpoint_due
        ):
            results += new_results
            state.step = len(results)
            if self._is_checkpoint_due():
                self._save_checkpoint(model)
        return results

    def finish_epoch(self, totals: EpochTotals) -> None:
        state = self.state
        state.history.append(totals)
        state.epoch, state.step, state.epoch_state = state.epoch + 1, 0, {}
        state.finished = state.epoch == self._epoch_count

    def on_train_begin(self, model: Any) -> None:
        self._epoch_count = model.epochs
        if self._checkpoint is None:
            vars(model).pop("_training_state", None)
        elif saved := self._checkpoint.resume(
            self._describe_run(model), type(model).load, _get_run
        ):
            self._restore_model(model, saved)
        else:
            self.state.run = self._checkpoint.run
            self._save_checkpoint(model)
        self._run_callbacks("on_train_begin", model)

    def on_epoch_begin(self, model: Any) -> None:
        if self._loop_epoch >= self._first_epoch:
            self._run_callbacks("on_epoch_begin", model)
            if self.state.step:
                model.random.set_state(self.state.epoch_state["random_state"])
            self.state.epoch_state["random_state"] = model.random.get_state()

    def on_epoch_end(self, model: Any) -> None:
        if self._loop_epoch >= self._first_epoch:
            self._run_callbacks("on_epoch_end", model)
            if self.state.finished:
                self._save_checkpoint(model)
        self._loop_epoch += 1

    def on_train_end(self, model: Any) -> None:
        vars(model).pop("_training_state", None)
        self._run_callbacks("on_train_end", model)

    def _is_checkpoint_due(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.is_due()

    def _save_checkpoint(self, model: Any) -> None:
        if self._checkpoint is None:
            return
        if not self.state.step:
            self.state.epoch_state["random_state"] = model.random.get_state()
        model._training_state = asdict(self.state)
        self._checkpoint.save(partial(model.save, sep_limit=float("inf"), pickle_protocol=5))
        model._invalidate_vectors()

    def _describe_run(self, model: Any) -> dict[str, Any]:
        # A model that was interrupted, or loaded from a checkpoint, has lost its initial weights.
        weights_digest = (_get_run(model) or {}).get("starting weights")
        if weights_digest is None and model.seed is not None:
            weights_digest = compute_digest(*model._get_weights(), model.wv.vectors_lockf)
        fingerprint = self._corpus.compute_fingerprint(model.wv.key_to_index)
        return {
            **{name: getattr(model, name) for name in _RUN_SETTINGS},
            **model._describe_model(),
            "corpus": compute_digest(fingerprint, self._declared_size),
            "starting weights": weights_digest,
        }

    def _restore_model(self, model: Any, saved: Any) -> None:
        for name, owner in model._get_weight_owners().items():
            setattr(owner, name, getattr(saved._get_weight_owners()[name], name))
        vars(model).update({name: getattr(saved, name) for name in _STATISTICS})
        self.state = TrainingState(**saved._training_state)
        self._first_epoch = self.state.epoch
        model._training_state = asdict(self.state)
        model.random.set_state(self.state.epoch_state["random_state"])
        model._invalidate_vectors()

    def _run_callbacks(self, event: str, model: Any) -> None:
        for callback in self._callbacks:
            getattr(callback, event)(model)


def _get_run(model: Any) -> Mapping[str, Any] | None:
    run: Mapping[str, Any] | None = getattr(model, "_training_state", {}).get("run")
    return run
