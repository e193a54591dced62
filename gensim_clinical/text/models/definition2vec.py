"""Word2Vec in which a term's target vector includes the vectors of its defining words."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from inspect import signature
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from gensim.utils import RULE_DEFAULT, RULE_DISCARD, RULE_KEEP
from numpy.typing import NDArray
from scipy import sparse

from ...errors import InputError
from ...glossary.glossary import Glossary
from ...persistence.checkpoints import CheckpointLike, compute_digest
from ...persistence.input_files import record_input_files
from ..corpus.encoded import EncodedCorpus, Sentences
from ..corpus.vocabulary import TrimRule, compute_min_count
from ..kernel.epoch import EpochData
from ..kernel.rows import FloatArray
from ..tokenization.tokenizer import TermTokenizer
from ..vectors.explanation import Explanation, explain_term
from ..vectors.note_encoder import NoteEncoder
from ..vectors.term_vectors import TermVectors
from .checkpointing import validate_checkpoint
from .definition_cache import DefinitionCache
from .epoch_data import build_definition2vec_epoch
from .glossary_encoder import encode_items, is_large_glossary, load_encoder
from .lexicon import Lexicon, build_lexicon
from .methods import choose_beta, get_method
from .note_training import train_on_notes
from .postprocessing import fit_projection, join_vectors, postprocess_vectors, project_vectors
from .term_linking import build_link_table
from .validation import check_memory
from .word2vec import Word2Vec

if TYPE_CHECKING:
    import pandas as pd

Definitions = Glossary | str | Mapping[str, str]


class Definition2Vec(Word2Vec):
    """Term vectors learned from a corpus and a glossary, which also cover rare and unseen terms.

    The constructor trains on token lists. For raw notes, use `from_texts`.

    Parameters
    ----------
    sentences, corpus_file, checkpoint
        As in `Word2Vec`.
    definitions
        A glossary, its name, a mapping from terms to definitions, or the tokenizer that produced
        `sentences`.
    beta
        A term with frequency f takes `beta / (sqrt(f) + beta)` of its vector from its definition.
        The default depends on the corpus size.
    method
        "default" or "paper". It sets the defaults of the other arguments.
    *args, **options
        The other arguments of `Word2Vec`, except `hs`. The default `epochs` depends on the corpus
        size.

    Raises
    ------
    InputError
        If `hs` is set, `negative` is 0, `beta` is negative or `method` is unknown.

    Examples
    --------
    >>> glossary = {"infarct": "Death of heart muscle.", "angina": "Pain of heart muscle."}
    >>> model = Definition2Vec([["old", "infarct"]], definitions=glossary, vector_size=16)
    >>> model.wv.index_to_key, model.wv["Angina"].shape
    (['infarct'], (16,))
    """

    _vectors_class = TermVectors
    _renamed_attributes: ClassVar[Mapping[str, str]] = {
        "_counts": "_item_counts",
        "_n_new": "_untrained_token_count",
        "_sentences": "_definition_tokens",
        "_to_choose": "_automatic_settings",
        "_tokenized": "_uses_tokenizer_output",
        "_weights": "_composition_arrays",
    }
    wv: TermVectors
    #: An update retains `wv.joint_projection`, so that the existing vectors stay comparable.
    _is_projection_fixed = False
    #: What an update reuses. Earlier formats have neither, and compute them on first use.
    _definition_cache: DefinitionCache | None = None
    _item_encodings: NDArray[np.float16] | None = None
    #: Whether training follows `build_vocab` at once, so that `wv` need not be computed before.
    _defers_vectors = False

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: Any = None,
        *args: Any,
        definitions: Definitions | TermTokenizer | None = None,
        beta: float | None = None,
        method: str = "default",
        checkpoint: CheckpointLike = None,
        **options: Any,
    ) -> None:
        arguments = signature(Word2Vec).bind(sentences, corpus_file, *args, **options).arguments
        if arguments.get("hs") or arguments.get("negative") == 0:
            raise InputError("Definition2Vec uses negative sampling: it requires hs=0, negative>0")
        if arguments.get("epochs", 0) is None:
            del arguments["epochs"]
        if beta is not None and not 0 <= beta < float("inf"):
            raise InputError(f"beta must be finite and at least 0, got {beta}")
        self._automatic_settings = {"epochs", "sample"} - arguments.keys()
        preset = get_method(method)
        arguments = {**preset.defaults, "epochs": preset.epoch_range[0], **arguments}
        self.method, self.beta = method, beta
        self.left_out: dict[str, int] = {}
        self._uses_tokenizer_output = isinstance(definitions, TermTokenizer)
        if not isinstance(definitions, TermTokenizer):
            definitions = _make_tokenizer(
                Glossary() if definitions is None else definitions, method
            )
        self.tokenizer = definitions
        record_input_files(self, self.definitions)
        super().__init__(**arguments, checkpoint=checkpoint)

    @classmethod
    def from_texts(
        cls,
        notes: Iterable[str],
        glossary: Definitions = "open",
        *,
        method: str = "default",
        beta: float | None = None,
        min_notes: int = 5,
        checkpoint: CheckpointLike = None,
        **options: Any,
    ) -> Self:
        """Tokenize raw notes and train a model on them.

        Parameters
        ----------
        notes
            Strings, or the result of `read_notes`. Duplicate notes are read once.
        glossary
            A glossary, its name, or a mapping from terms to definitions. The default covers
            diseases, findings, drugs, procedures and anatomy.
        min_notes
            A word that is not a glossary term must occur in this many distinct notes, or for this
            many patients if `notes` has patient ids.
        method, beta, checkpoint, **options
            As in the constructor. `workers` defaults to the number of available CPUs.

        Returns
        -------
        Definition2Vec
            The trained model. Its `left_out` counts the excluded words and notes.

        Raises
        ------
        InputError
            If an argument is invalid, or `notes` has no glossary term and no common word.

        Examples
        --------
        >>> notes, glossary = ["Old heart attack."], {"heart attack": "Death of heart muscle."}
        >>> model = Definition2Vec.from_texts(notes, glossary, vector_size=16)
        >>> model.wv.index_to_key, model.left_out
        (['heart_attack'], {'rare words': 1})
        """
        for name in options.keys() & {"sentences", "corpus_file", "max_vocab_size"}:
            raise InputError(f"from_texts does not accept {name}: pass it to the constructor")
        train_names = options.keys() & {"trim_rule", "callbacks"}
        train_options = {name: options.pop(name) for name in train_names}
        train_options["checkpoint"] = validate_checkpoint(checkpoint)
        options = {"min_count": min(min_notes, 5), "workers": _count_cpus(), **options}
        tokenizer = _make_tokenizer(glossary, method)
        model = cls(definitions=tokenizer, method=method, beta=beta, **options)
        train_on_notes(model, notes, min_notes, **train_options)
        return model

    def update_from_texts(
        self,
        notes: Iterable[str],
        *,
        min_notes: int = 5,
        callbacks: Sequence[Any] = (),
        checkpoint: CheckpointLike = None,
    ) -> None:
        """Add the words of more notes to the vocabulary, and train on those notes.

        Parameters
        ----------
        notes, min_notes, checkpoint
            As in `from_texts`.
        callbacks
            gensim training callbacks.

        Raises
        ------
        InputError
            As in `from_texts`. After any exception, the model is unchanged.

        Examples
        --------
        >>> model = Definition2Vec.from_texts(["Gout."], {"gout": "Arthritis."}, vector_size=16)
        >>> model.update_from_texts(["Painful gout."], min_notes=1)
        >>> model.wv.get_vecattr("gout", "count").item()
        2
        """
        checkpoint = validate_checkpoint(checkpoint)
        train_on_notes(self, notes, min_notes, callbacks=callbacks, checkpoint=checkpoint)

    @property
    def definitions(self) -> Glossary:
        """The glossary. Assign a larger one before `build_vocab(update=True)` to add terms."""
        return self.tokenizer.glossary

    @definitions.setter
    def definitions(self, definitions: Definitions) -> None:
        previous = self.tokenizer
        settings = {name: getattr(previous, name) for name in ("method", "emit", "detect_context")}
        self.tokenizer = TermTokenizer(definitions, **settings)
        self.tokenizer.abbreviations = previous.abbreviations
        self._record_inputs(self.definitions)

    @property
    def syn1neg(self) -> FloatArray:
        """The context vectors of the corpus's words."""
        return self.output_rows[: len(self.wv)]

    @property
    def encoder(self) -> NoteEncoder:
        """`encode` as a callable that pickles without the training weights, for Dask or Spark."""
        return NoteEncoder(self.wv)

    def explain(self, term: str) -> Explanation:
        """Attribute a term's vector to the corpus, its definition and similarly spelled words.

        Parameters
        ----------
        term
            Any term for which `wv` has a vector.

        Returns
        -------
        Explanation
            The fraction from each source, and the contributing words.

        Raises
        ------
        KeyError
            If `term` has no vector.
        InputError
            If the vocabulary is empty.

        Examples
        --------
        >>> model = Definition2Vec.from_texts(["Gout."], {"gout": "Arthritis."}, vector_size=16)
        >>> round(model.explain("gout").definition, 2)
        0.84
        """
        if not len(self.wv):
            raise InputError("the vocabulary is empty: call build_vocab before explain")
        return explain_term(term, self.wv, self._get_composition(), self._item_counts)

    def link_terms(
        self, terms: Iterable[str], *, glossary: Definitions | None = None, topn: int = 5
    ) -> "pd.DataFrame":
        """Find the concepts whose names are most similar in meaning to each of `terms`.

        Parameters
        ----------
        terms
            Short texts, such as a column of diagnoses. They may be misspelled or missing.
        glossary
            The concepts to link to, which the model need not have been trained on. The default is
            the model's glossary.
        topn
            Maximum number of concepts per text.

        Returns
        -------
        DataFrame
            The columns `query`, `rank` (from 1), `concept` (the id), `term` (the preferred one) and
            `score`, in the order of `terms`. A name, id or code of the concept scores 1, and any
            other text less. A text that resembles no name has one row without a concept.

        Raises
        ------
        InputError
            If `terms` is not a collection of strings, `topn` is below 1 or `glossary` has no terms.

        Examples
        --------
        >>> glossary = {"heart attack": "Death of heart muscle.", "gout": "Arthritis."}
        >>> model = Definition2Vec.from_texts(["Gout."], glossary, vector_size=16)
        >>> model.link_terms(["heart atack", "GOUT"], topn=1)["term"].tolist()
        ['heart attack', 'gout']
        """
        targets = self.definitions if glossary is None else Glossary.of(glossary)
        return build_link_table(self.wv, terms, targets, topn)

    def encode(self, notes: Iterable[str]) -> FloatArray:
        """Encode each note as the mean of its tokens' unit vectors.

        The vector of a negated or other-person mention is first rotated by a right angle.

        Parameters
        ----------
        notes
            Strings, or the result of `read_notes`.

        Returns
        -------
        ndarray of shape (note_count, vector_size)
            A blank note, or one without a known token, gets zeros.

        Raises
        ------
        InputError
            If `notes` is not a collection of strings, or the vocabulary is empty.

        Examples
        --------
        >>> model = Definition2Vec.from_texts(["Gout."], {"gout": "Arthritis."}, vector_size=16)
        >>> model.encode(["Acute gout.", "No gout."]).shape
        (2, 16)
        """
        return self.encoder(notes)

    def encode_batches(self, notes: Iterable[str]) -> Iterator[FloatArray]:
        """Encode notes one batch at a time, with bounded memory.

        Parameters
        ----------
        notes
            As in `encode`.

        Returns
        -------
        iterator of ndarray of shape (batch_size, vector_size)
            The rows of `encode`, in order.

        Raises
        ------
        InputError
            As in `encode`.

        Examples
        --------
        >>> model = Definition2Vec.from_texts(["Gout."], {"gout": "Arthritis."}, vector_size=16)
        >>> [batch.shape for batch in model.encode_batches(["Acute gout.", "No gout."])]
        [(2, 16)]
        """
        return (vectors for _, vectors in self.encoder.encode_batches(notes))

    def write_vectors(self, notes: Iterable[str], path: str | os.PathLike[str]) -> int:
        """Stream the rows of `encode` to a file.

        Parameters
        ----------
        notes
            As in `encode`.
        path
            The output file, with the suffix .parquet or .csv.

        Returns
        -------
        int
            The number of notes.

        Raises
        ------
        InputError
            If `notes` is empty, or `path` has another suffix or is an input file.

        Examples
        --------
        >>> model = Definition2Vec.from_texts(["Gout."], {"gout": "Arthritis."}, vector_size=16)
        >>> model.write_vectors(["Acute gout.", "No gout."], "vectors.csv")
        2
        """
        return self.encoder.write_vectors(notes, path)

    def predict_output_word(self, context_words_list: Sequence[Any], topn: int = 10) -> Any:
        """Predict as gensim does, from the target vectors before post-processing."""
        raw_model = copy(self)
        raw_model.wv = copy(self.wv)
        raw_model.wv.vectors = self._get_composition()[: len(self.wv)] @ self.input_rows
        known_words = [word for word in context_words_list if self.wv.has_index_for(word)]
        return Word2Vec.predict_output_word(raw_model, known_words, topn)

    def save(self, fname_or_handle: Any, *args: Any, **kwargs: Any) -> None:
        """Save as one file. `sep_limit` or `separately` stores arrays beside it, for `mmap`."""
        self.wv.settle()
        defaults = {} if args else {"sep_limit": float("inf"), "pickle_protocol": 5}
        super().save(fname_or_handle, *args, **defaults | kwargs)

    def prepare_vocab(
        self,
        update: bool = False,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> dict[str, int]:
        """Select the vocabulary as `Word2Vec` does, but exempt glossary terms from `min_count`."""
        if update:
            self.wv.check_unedited()
        size_limit_count = compute_min_count(self.raw_vocab, self.max_final_vocab)

        def keep_terms(word: Any, count: int, min_count: int) -> int:
            decision = trim_rule(word, count, min_count) if trim_rule else RULE_DEFAULT
            is_rare = size_limit_count <= count < min_count
            is_exempt = decision != RULE_DISCARD and is_rare and self._find_concepts(word)
            return int(RULE_KEEP if is_exempt else decision or RULE_DEFAULT)

        return super().prepare_vocab(update, keep_raw_vocab, keep_terms, *args, **kwargs)

    def init_weights(self) -> None:
        """Link the vocabulary to the glossary, and initialize the weights of all items."""
        use_encoder = get_method(self.method).use_phrase_encoder
        use_encoder = use_encoder and is_large_glossary(self.definitions)
        self.wv.phrase_encoder = load_encoder(self.definitions) if use_encoder else None
        self._is_projection_fixed = False
        self._build_weights(is_update=False)

    def update_weights(self) -> None:
        """Link the updated vocabulary to the glossary, and initialize only the new items."""
        if not len(self.wv.vectors):
            raise RuntimeError("there is no vocabulary to update: call build_vocab(update=False)")
        self._is_projection_fixed = bool(self.output_rows.any())
        self._build_weights(is_update=True)

    def _find_concepts(self, token: Any) -> Sequence[int]:
        """Look up a token of the user's tokenizer exactly, and any other token as a query."""
        if self._uses_tokenizer_output:
            return self.tokenizer._find_token_concepts(token)
        return self.tokenizer._find_query_concepts(str(token))

    def _find_old_rows(self, lexicon: Lexicon) -> NDArray[np.intp]:
        """Return the current row of each item of `lexicon`, or -1. Updates only append words."""
        wv, shares_vocabulary = self.wv, get_method(self.method).lookup.shares_vocabulary
        shared_words = wv.definition_words if shares_vocabulary else {}
        rows = chain(
            range(wv.n_corpus_words),
            map(shared_words.get, wv.index_to_key[wv.n_corpus_words :], repeat(-1)),
            map(wv.definition_words.get, lexicon.definition_words, repeat(-1)),
            map(wv.concepts.get, lexicon.concepts, repeat(-1)),
        )
        return np.fromiter(rows, np.intp)

    def _build_weights(self, is_update: bool) -> None:
        """Build the lexicon and both tables. In an update, the old items keep their weights."""
        wv, method = self.wv, get_method(self.method)
        if self.beta is None:
            self.beta = choose_beta(wv.expandos["count"].sum())
        cache, old_encodings = DefinitionCache(self.tokenizer), None
        if self._definition_cache and self._definition_cache.is_valid_for(self.tokenizer):
            cache.copy_entries(self._definition_cache)  # a failed update must leave it unchanged
            old_encodings = self._item_encodings if is_update else None
        self._definition_cache, self._item_encodings = cache, None
        lexicon = build_lexicon(
            wv.key_to_index,
            wv.expandos["count"],
            self._find_concepts,
            self.tokenizer,
            cache,
            method,
            self.beta,
            self.seed,
            trained_ids=wv.concepts if is_update else {},
        )
        item_count = len(lexicon.item_counts)
        source_rows = self._find_old_rows(lexicon) if is_update else np.full(item_count, -1)
        token_count = max(int(lexicon.item_counts.sum()), 1)
        if "epochs" in self._automatic_settings:
            self.epochs = method.choose_epoch_count(token_count)
        if "sample" in self._automatic_settings:
            self.sample = min(max(self.sample, method.max_unsampled_count / token_count), 0.5)
        self._automatic_settings = set()
        wv.allocate_vecattrs()
        wv.method, wv.tokenizer, wv.n_corpus_words = self.method, self.tokenizer, len(wv)
        wv.definition_words, wv.concepts = lexicon.definition_words, lexicon.concepts
        self._item_counts, self._definition_tokens = lexicon.item_counts, lexicon.definition_tokens
        matrix = lexicon.composition  # stored as arrays, so saved files do not depend on SciPy
        indices, indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int64)
        self._composition_arrays = matrix.data, indices, indptr

        shape = item_count, self.vector_size
        check_memory(*shape, table_count=5)  # including the temporary arrays of post-processing
        new_items = np.flatnonzero(source_rows < 0)
        random_rows = np.random.default_rng(self.seed).random(shape, np.float32)[new_items]
        input_rows, output_rows = (2 * random_rows - 1) / shape[1], np.zeros_like(random_rows)
        if is_update:
            input_rows = _extend_table(self.input_rows, source_rows, input_rows)
            output_rows = _extend_table(self.output_rows, source_rows, output_rows)
        self.input_rows: FloatArray = input_rows
        self.output_rows: FloatArray = output_rows
        if old_encodings is not None:
            self._item_encodings = _extend_table(
                old_encodings, source_rows, encode_items(wv, new_items)
            )
        self._invalidate_vectors()
        if not self._defers_vectors:
            wv.settle()
        self._untrained_token_count = lexicon.untrained_token_count

    def _get_composition(self) -> sparse.csr_array:
        return sparse.csr_array(self._composition_arrays, shape=(len(self._item_counts),) * 2)

    def _compute_item_vectors(self) -> FloatArray:
        wv, composition = self.wv, self._get_composition()
        if not get_method(self.method).use_postprocessing:
            return np.asarray(composition @ self.input_rows)
        vectors = postprocess_vectors(composition, self.input_rows, self.output_rows)
        if not wv.phrase_encoder:
            return vectors
        if not self.output_rows.any():  # the weights are still random, so a join would be wasted
            column_count = self.vector_size + wv.phrase_encoder.vector_size
            wv.joint_projection = np.eye(column_count, self.vector_size, dtype=np.float32)
            return vectors
        if self._item_encodings is None:
            self._item_encodings = encode_items(wv, range(len(vectors)))
        if not self._is_projection_fixed:
            joined = join_vectors(vectors, self._item_encodings)
            wv.joint_projection = fit_projection(joined, self.vector_size)
        return project_vectors(vectors, self._item_encodings, wv.joint_projection)

    def _check_training_sanity(self, *args: Any, **kwargs: Any) -> None:
        """Run gensim's checks without computing `wv.vectors`, of which they read the length."""
        model = copy(self)
        model.wv = TermVectors(self.vector_size)
        model.wv.key_to_index = self.wv.key_to_index
        model.wv.vectors = getattr(self, "input_rows", model.wv.vectors)
        Word2Vec._check_training_sanity(model, *args, **kwargs)

    def _get_weight_owners(self) -> dict[str, Any]:
        return {name: self for name in ("input_rows", "output_rows") if name in vars(self)}

    def _describe_model(self) -> dict[str, Any]:
        self.wv.check_unedited()
        return super()._describe_model() | {
            "method": self.method,
            "beta": self.beta,
            "definitions": compute_digest(self._definition_tokens, *self._composition_arrays),
        }

    def _build_epoch(self, corpus: EncodedCorpus) -> EpochData:
        return build_definition2vec_epoch(self, corpus)

    def _invalidate_vectors(self) -> None:
        self.wv.renew(self._compute_item_vectors)

    def _finalize_vectors(self) -> None:
        self._invalidate_vectors()
        self.wv.settle()
        self._untrained_token_count = 0


Definition2Vec._loadable_class = Definition2Vec


def _extend_table(table: NDArray[Any], source_rows: NDArray[Any], new_rows: NDArray[Any]) -> Any:
    """Return `table[source_rows]`, with `new_rows` in place of those that have the index -1."""
    extended = np.asarray(table).take(source_rows, axis=0)
    extended[source_rows < 0] = new_rows
    return extended


def _make_tokenizer(definitions: Definitions, method: Any) -> TermTokenizer:
    return TermTokenizer(definitions, method=method)


def _count_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
