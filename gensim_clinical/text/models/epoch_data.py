"""Conversion of each model's weights and corpus to the kernel's input for one epoch."""

from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...glossary.normalization import STOP_WORDS
from ..corpus.encoded import EncodedCorpus, iter_chunk_ranges
from ..corpus.vocabulary import compute_keep_probabilities
from ..kernel.chunk import CorpusChunk
from ..kernel.epoch import EpochData
from ..kernel.outputs import build_output_layer
from ..kernel.window import InputLayer
from .lexicon import sample_definitions
from .methods import get_method
from .validation import check_vocabulary_size, require_trainable_array


def build_word2vec_epoch(model: Any, corpus: EncodedCorpus) -> EpochData:
    """Wrap gensim's arrays, in which a word is its row of `wv.vectors`."""
    check_vocabulary_size(model)
    wv, word_count, vector_size = model.wv, len(model.wv), model.vector_size
    if np.ndim(wv.vectors_lockf) != 1 or not len(wv.vectors_lockf):
        shape = np.shape(wv.vectors_lockf)
        raise InputError(f"vectors_lockf must have shape (1,) or ({word_count},), got {shape}")
    # gensim indexes a short vectors_lockf cyclically.
    lock_factors = np.tile(wv.vectors_lockf, -(-word_count // len(wv.vectors_lockf)))
    input_rows = require_trainable_array(wv, "vectors", word_count, vector_size)
    output_rows, noise_weights = wv.vectors[:0], np.zeros(0)
    if model.negative:
        output_rows = require_trainable_array(model, "syn1neg", word_count, vector_size)
        noise_weights = np.diff(model.cum_table.astype(float), prepend=0)
    huffman_tree: tuple[Any, ...] = ()
    if model.hs:
        tree_weights = require_trainable_array(model, "syn1", word_count - 1, vector_size)
        huffman_tree = tree_weights, wv.expandos["point"], wv.expandos["code"]
    return EpochData(
        token_count=corpus.word_count + corpus.sentence_count,
        split_chunks=partial(corpus.split_chunks, vocabulary=wv.key_to_index),
        keep_thresholds=np.array(wv.expandos["sample_int"], np.uint32),
        inputs=InputLayer(input_rows, lock_factors.astype(np.float32)),
        outputs=build_output_layer(output_rows, model.negative, noise_weights, *huffman_tree),
    )


def build_definition2vec_epoch(model: Any, corpus: EncodedCorpus) -> EpochData:
    """Shuffle the chunks of the corpus with those of a proportional sample of the definitions."""
    wv, counts, item_count = model.wv, model._item_counts, len(model._item_counts)
    wv.check_unedited()
    check_vocabulary_size(model)
    if np.any(wv.vectors_lockf != 1):
        raise InputError("vectors_lockf must be all ones in Definition2Vec, since terms share rows")

    capped_counts = counts.astype(float)
    if model.sample:
        stop_words = [wv.key_to_index[word] for word in STOP_WORDS if word in wv.key_to_index]
        max_count = get_method(model.method).max_stop_word_count
        capped_counts[stop_words] = np.minimum(capped_counts[stop_words], max_count)
    kept_counts = compute_keep_probabilities(capped_counts, model.sample or 0) * capped_counts
    keep_probabilities = kept_counts / np.maximum(counts, 1)
    noise_weights = np.zeros(item_count)
    np.power(capped_counts, float(model.ns_exponent), out=noise_weights, where=capped_counts > 0)
    corpus_fraction = corpus.word_count / wv.expandos["count"].sum()
    definition_tokens = sample_definitions(
        model._definition_tokens, model._untrained_token_count, corpus_fraction, model.random
    )

    def split_chunks(chunk_length: int) -> list[CorpusChunk]:
        token_to_item = np.arange(-1, item_count, dtype=np.int32)
        chunks = corpus.split_chunks(chunk_length, wv.key_to_index)
        for start, stop in iter_chunk_ranges(definition_tokens, chunk_length):
            read_tokens = partial(np.array, definition_tokens[start:stop])
            chunks.append(CorpusChunk(stop - start, read_tokens, token_to_item))
        return [chunks[index] for index in model.random.permutation(len(chunks))]

    input_rows = require_trainable_array(model, "input_rows", item_count, model.vector_size)
    output_rows = require_trainable_array(model, "output_rows", item_count, model.vector_size)
    weights, rows, starts = model._composition_arrays
    gains = np.diff(np.r_[0, np.cumsum(weights**2, dtype=float)][starts]).astype(np.float32)
    return EpochData(
        token_count=corpus.word_count + corpus.sentence_count + len(definition_tokens),
        split_chunks=split_chunks,
        keep_thresholds=(keep_probabilities * (2**32 - 1)).astype(np.uint32),
        inputs=InputLayer(input_rows, gains, starts, rows, weights),
        outputs=build_output_layer(output_rows, model.negative, noise_weights),
    )
