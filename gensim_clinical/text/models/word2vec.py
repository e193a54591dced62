"""gensim's Word2Vec, trained by the Numba kernel.

All use of the private methods of `gensim.models.Word2Vec` is in this module.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from inspect import signature
from itertools import repeat
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from gensim import models
from gensim.models.word2vec import LineSentence

from ...errors import InputError
from ...persistence.checkpoints import CheckpointLike, compute_digest
from ...persistence.formats import State, migrate_state, rename_keys
from ...persistence.gensim_format import AtomicSaveLoad
from ...persistence.input_files import record_input_files
from ...vectors.keyed_vectors import Vectors
from ..corpus.encoded import EncodedCorpus, PlainTextError, Sentences, validate_sentences
from ..corpus.vocabulary import (
    TrimRule,
    compute_keep_probabilities,
    compute_min_count,
    select_words,
)
from ..kernel.epoch import EpochData
from ..kernel.rows import FloatArray
from .checkpointing import EpochTotals, TrainingRun, migrate_progress, validate_checkpoint
from .epoch_data import build_word2vec_epoch
from .validation import (
    check_divergence,
    check_memory,
    check_saturation,
    validate_initial_alpha,
    validate_settings,
)

logger = logging.getLogger(models.word2vec.__name__)  # the logger that gensim's users configure

FORMAT_VERSION = 2


class Word2Vec(AtomicSaveLoad, models.Word2Vec):
    """A faster `gensim.models.Word2Vec`, with the same arguments, attributes and methods.

    Parameters
    ----------
    sentences
        Lists of tokens. They are read once per call, so a generator is accepted.
    corpus_file
        A text file with one sentence per line, in place of `sentences`.
    checkpoint
        A file for periodic checkpoints. Repeating an interrupted call resumes from it.
    *args, **kwargs
        The other arguments of `gensim.models.Word2Vec`.

    Attributes
    ----------
    epoch_losses : list of float
        The mean loss per trained word of each epoch, if `compute_loss=True`.

    Raises
    ------
    InputError
        If a setting is out of range, `checkpoint` belongs to another run, or training diverges.
    TypeError
        If a sentence is a string.

    Examples
    --------
    >>> sentences = [["chest", "pain"], ["chest", "tightness"]]
    >>> Word2Vec(sentences, min_count=1, vector_size=16).wv["chest"].shape
    (16,)
    """

    _loadable_class = models.Word2Vec
    _vectors_class: type[Vectors] = Vectors
    #: From attribute names in format version 1 to the current names.
    _renamed_attributes: ClassVar[Mapping[str, str]] = {}
    min_count: int
    sample: float
    raw_vocab: defaultdict[Any, int]

    @wraps(models.Word2Vec.__init__, assigned=())  # type: ignore[misc]  # copies the signature
    def __init__(
        self, sentences: Sentences | None = None, corpus_file: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        checkpoint = kwargs.pop("checkpoint", None)
        bound = signature(models.Word2Vec).bind(sentences, corpus_file, *args, **kwargs)
        bound.apply_defaults()
        options = bound.arguments
        validate_settings(options)
        validate_initial_alpha(options["alpha"])
        has_corpus = sentences is not None or corpus_file is not None
        if checkpoint is not None:
            if not has_corpus:
                raise InputError("checkpoint requires sentences or corpus_file: pass it to train")
            self._checkpoint = validate_checkpoint(checkpoint)  # for gensim's call of `train`
        self.format_version = FORMAT_VERSION
        self.epoch_losses: list[float] = []
        if not hasattr(self, "wv"):
            self.wv = self._vectors_class(int(options["vector_size"]))
        self._record_inputs()
        # max_vocab_size limits the number of distinct words in memory, so it needs its own pass.
        if not has_corpus or options["max_vocab_size"]:
            super().__init__(**options)
            return
        with self._encode_corpus(sentences, corpus_file) as corpus:
            super().__init__(**options | {"sentences": corpus, "corpus_file": None})

    def prepare_vocab(
        self,
        update: bool = False,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        min_count: int | None = None,
        sample: float | None = None,
        dry_run: bool = False,
    ) -> dict[str, int]:
        """Select the vocabulary as gensim does, with array operations in place of loops."""
        min_count, sample = min_count or self.min_count, sample or self.sample
        size_limit_count = compute_min_count(self.raw_vocab, self.max_final_vocab)
        self.effective_min_count = max(min_count, size_limit_count)
        words, counts = select_words(self.raw_vocab, self.effective_min_count, trim_rule)
        keep_probabilities = compute_keep_probabilities(counts, sample or 0)
        report = {
            "drop_unique": len(self.raw_vocab) - len(words),
            "retain_total": int(counts.sum()),
            "downsample_unique": int((keep_probabilities < 1).sum()),
            "downsample_total": int((keep_probabilities * counts).sum()),
            "num_retained_words": len(words),
        }
        self.add_lifecycle_event("prepare_vocab", msg=str(report))
        if dry_run:
            return report

        wv = self.wv
        if not update:
            self.min_count, self.sample = min_count, sample
            wv.index_to_key, wv.key_to_index, wv.expandos = [], {}, {}
            wv.vectors = wv.vectors[:0]
        new_words = [word for word in words if word not in wv.key_to_index]
        wv.key_to_index.update({word: index for index, word in enumerate(new_words, len(wv))})
        wv.index_to_key.extend(new_words)
        wv.allocate_vecattrs(["count", "sample_int"], [int, np.uint32])
        new_counts = map(self.raw_vocab.get, wv.index_to_key, repeat(0))
        wv.expandos["count"] = wv.expandos["count"] + np.fromiter(new_counts, counts.dtype, len(wv))
        indices = np.fromiter(map(wv.key_to_index.__getitem__, words), np.intp, len(words))
        wv.expandos["sample_int"][indices] = keep_probabilities * (2**32 - 1)

        if not keep_raw_vocab:
            self.raw_vocab = defaultdict(int)
        if self.null_word and "\0" not in wv.key_to_index:
            self.add_null_word()
            wv.allocate_vecattrs()
        if self.sorted_vocab and not update:
            wv.sort_by_descending_frequency()
        if self.hs:
            self.create_binary_tree()
        if self.negative:
            self.make_cum_table()
        return report

    def prepare_weights(self, update: bool = False) -> None:
        """Allocate the weights as gensim does, or raise `InputError` if they exceed memory."""
        check_memory(len(self.wv), self.vector_size, 1 + bool(self.hs) + bool(self.negative))
        super().prepare_weights(update)

    def update_weights(self) -> None:
        """Extend the weights as gensim does, including for keys added by `wv.add_vectors`."""
        super().update_weights()
        for name in {"syn1", "syn1neg"} & vars(self).keys():
            table = getattr(self, name)
            setattr(self, name, np.pad(table, ((0, len(self.wv) - len(table)), (0, 0))))

    def make_cum_table(self, domain: int = 2**31 - 1) -> None:
        """Set `cum_table`, the cumulative distribution of negative samples, as gensim does."""
        counts = self.wv.expandos.get("count", np.zeros(0))
        totals = np.cumsum(counts.astype(float) ** self.ns_exponent)
        self.cum_table = np.round(totals / totals[-1:] * domain).astype(np.uint32)

    def train(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Any = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        *args: Any,
        checkpoint: CheckpointLike = None,
        **kwargs: Any,
    ) -> Any:
        """Train as gensim does, reading the corpus once. `checkpoint` is as in the constructor."""
        checkpoint = validate_checkpoint(self.__dict__.pop("_checkpoint", checkpoint))
        positional = corpus_iterable, corpus_file, total_examples, total_words, epochs, *args
        options = signature(models.Word2Vec.train).bind(self, *positional, **kwargs).arguments
        del options["self"]
        options |= options.pop("kwargs", {})
        # As in gensim, a start_alpha or end_alpha of 0 or None selects the model's rate.
        rates = {"alpha": options.get("start_alpha"), "min_alpha": options.get("end_alpha")}
        validate_settings(vars(self) | {name: rate for name, rate in rates.items() if rate})
        declared_size = total_examples or total_words
        with self._encode_corpus(corpus_iterable, corpus_file, self.wv.key_to_index) as corpus:
            if declared_size and not corpus.sentence_count:
                raise ValueError(
                    "the corpus is empty. build_vocab() exhausts an iterator: pass a list, "
                    "or another corpus that can be iterated twice"
                )
            run = TrainingRun(checkpoint, corpus, declared_size, options.get("callbacks", ()))
            options |= {"corpus_iterable": corpus, "corpus_file": None, "callbacks": [run]}
            word_counts = super().train(**options, run=run)
        input_rows, *_, output_rows = self._get_weights()
        check_saturation(input_rows, output_rows, self)
        return word_counts

    def reset_from(self, other_model: models.Word2Vec) -> None:
        """Copy the vocabulary of `other_model`, which gensim would share, and reset the weights."""
        self.wv = self._vectors_class(self.vector_size)
        self._record_inputs(other_model)
        self.wv.vectors_lockf = np.ones(1, np.float32)
        self.wv.index_to_key = list(other_model.wv.index_to_key)
        self.wv.key_to_index = dict(other_model.wv.key_to_index)
        self.wv.expandos = {name: array.copy() for name, array in other_model.wv.expandos.items()}
        self.cum_table = other_model.cum_table
        self.corpus_count = other_model.corpus_count
        self.corpus_total_words = other_model.corpus_total_words
        self.init_weights()

    def save(self, fname_or_handle: Any, *args: Any, **kwargs: Any) -> None:
        """Save atomically in gensim's format. Diverged weights or an input path raise an error."""
        check_divergence(self._get_weights(), self)
        super().save(fname_or_handle, *args, **kwargs)

    @classmethod
    def load(cls, fname: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a model saved by this class or by gensim. Unpickle only trusted files."""
        model = super().load(fname, *args, **kwargs)
        if type(model) is models.Word2Vec:
            attributes, model = vars(model), object.__new__(Word2Vec)
            vars(model).update(attributes, wv=Vectors._convert_vectors(attributes["wv"]))
            model.format_version, model.epoch_losses = FORMAT_VERSION, []
        return model

    def __setstate__(self, state: State) -> None:
        migrations = {1: lambda old: migrate_progress(rename_keys(old, **self._renamed_attributes))}
        version = state["format_version"]
        state = migrate_state(type(self).__name__, state, version, FORMAT_VERSION, migrations)
        self.__dict__.update(state, format_version=FORMAT_VERSION)

    def _repr_html_(self) -> str:
        return self.wv._repr_html_(type(self).__name__)

    def _record_inputs(self, *sources: object) -> None:
        """Record the files of `sources` in the model and in `wv`, so neither overwrites them."""
        for source in sources:
            # gensim's LineSentence, Text8Corpus and PathLineSentences store their paths here.
            paths = [getattr(source, name, None) for name in ("source", "fname")]
            record_input_files(self, source, *paths, *getattr(source, "input_files", ()))
        record_input_files(self.wv, self)

    def _encode_corpus(
        self,
        sentences: Sentences | None,
        corpus_file: Any,
        fixed_vocabulary: dict[Any, int] | None = None,
    ) -> AbstractContextManager[EncodedCorpus]:
        self._check_corpus_sanity(sentences, corpus_file)
        if isinstance(sentences, EncodedCorpus):
            return nullcontext(sentences)
        if sentences is None:
            sentences = LineSentence(os.fspath(corpus_file))
        self._record_inputs(sentences)
        return EncodedCorpus(sentences, fixed_vocabulary)

    def _get_weights(self) -> list[FloatArray]:
        return [getattr(owner, name) for name, owner in self._get_weight_owners().items()]

    # Methods that Definition2Vec overrides.

    def _get_weight_owners(self) -> dict[str, Any]:
        """Map the attribute name of each trainable array to the object that contains it."""
        output_names = [name for name in ("syn1", "syn1neg") if vars(self).get(name) is not None]
        return {"vectors": self.wv} | dict.fromkeys(output_names, self)

    def _describe_model(self) -> dict[str, Any]:
        """Return what determines a run's result, other than the corpus and gensim's settings."""
        return {"vocabulary": compute_digest(repr(self.wv.index_to_key), self.wv.expandos["count"])}

    def _build_epoch(self, corpus: EncodedCorpus) -> EpochData:
        return build_word2vec_epoch(self, corpus)

    def _invalidate_vectors(self) -> None:
        """Discard the values derived from the weights, which are about to change."""
        self.wv.norms = None

    def _finalize_vectors(self) -> None:
        """Bring `wv` up to date after training."""
        self._invalidate_vectors()

    # Overrides of gensim's private methods.

    def _scan_vocab(
        self, sentences: Sentences, progress_per: int, trim_rule: TrimRule | None
    ) -> Any:
        try:
            if self.max_vocab_size:
                self._record_inputs(sentences)
                return super()._scan_vocab(validate_sentences(sentences), progress_per, trim_rule)
            with self._encode_corpus(sentences, None) as corpus:
                self.raw_vocab = defaultdict(int, corpus.get_word_counts())
                return corpus.word_count, corpus.sentence_count
        except PlainTextError as error:
            # gensim only warns here. The vocabulary stays empty, and train() raises the error.
            logger.warning("%s", error)
            self.raw_vocab = defaultdict(int)
            return 0, 0

    def _train_epoch(
        self,
        corpus: EncodedCorpus,
        cur_epoch: int = 0,
        total_examples: int | None = None,
        total_words: int | None = None,
        *,
        run: TrainingRun,
        **_: Any,
    ) -> Any:
        if cur_epoch < run.state.epoch:  # completed before the checkpoint
            return run.state.history[cur_epoch]
        start_time, data = perf_counter(), self._build_epoch(corpus)
        self._invalidate_vectors()
        # As in gensim, the learning rate decays with the fraction read of the declared total.
        if total_examples:
            size_ratio = corpus.sentence_count / total_examples
        else:
            size_ratio = corpus.word_count / (total_words or 1)
        results = run.train_epoch(
            self, data, lambda progress: self._get_next_alpha(progress * size_ratio, cur_epoch)
        )
        # The most frequent words co-occur with all others, so any overflow soon reaches their rows.
        check_divergence([data.inputs.table[:1000]], self)
        trained_word_count = sum(word_count for word_count, _ in results)
        loss = sum(chunk_loss for _, chunk_loss in results)
        self.running_training_loss += loss
        if self.compute_loss:
            self.epoch_losses.append(loss / max(trained_word_count, 1))
        seconds = perf_counter() - start_time
        self.total_train_time += seconds
        sizes = corpus.sentence_count, total_examples, corpus.word_count, total_words
        self._log_epoch_end(cur_epoch, *sizes, trained_word_count, seconds, False)
        totals: EpochTotals = trained_word_count, corpus.word_count, len(results)
        run.finish_epoch(totals)
        return totals

    def _clear_post_train(self) -> None:
        self._finalize_vectors()

    def _load_specials(self, *args: Any, **kwargs: Any) -> None:
        super()._load_specials(*args, **kwargs)
        # Arrays in sidecar files are loaded after `__setstate__`, under their saved names.
        for old_name, new_name in self._renamed_attributes.items():
            if old_name in vars(self) and new_name not in vars(self):
                setattr(self, new_name, self.__dict__.pop(old_name))
