"""The items that Definition2Vec trains, and the composition of their vectors.

The items are the corpus's words, then the words that occur only in definitions, then concepts. An
item's index is its row in both the input table and the output table.
"""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...glossary.concepts import DEFINITIONS
from ...segments import compute_offsets, concatenate_ranges, gather_segments
from ...vectors.composition import (
    build_composition_matrix,
    compute_own_weights,
    count_word_ids,
    weigh_word_counts,
)
from ..corpus.encoded import Tokens, iter_chunk_ranges
from ..kernel.sampling import END_OF_SENTENCE
from ..tokenization.tokenizer import TermTokenizer
from .definition_cache import DefinitionCache
from .methods import Method

Integers = NDArray[np.int64]

_WORDS_PER_CONCEPT_TOKEN = 5
_MAX_CONCEPTS_PER_TERM = 4
# With fewer definitions, a word that occurs in only one of them is retained.
_MIN_DEFINITIONS_TO_PRUNE = 1000
_SAMPLING_CHUNK_LENGTH = 500


class Lexicon(NamedTuple):
    """The items of a model, their composition, and the definitions as training sentences."""

    definition_words: dict[str, int]  # to item indices
    concepts: dict[str, int]  # from concept ids to item indices
    item_counts: NDArray[np.int64]
    composition: sparse.csr_array  # items x items: maps the input rows to the item vectors
    definition_tokens: Tokens  # token t is item t - 1
    untrained_token_count: int  # the length of the prefix that contains never-trained definitions


class _Lists(NamedTuple):
    """List n is `values[offsets[n] : offsets[n + 1]]`."""

    values: NDArray[Any]
    offsets: Integers

    def select_lists(self, indices: Integers) -> "_Lists":
        value_indices, offsets = gather_segments(self.offsets, indices)
        return _Lists(self.values[value_indices], offsets)

    def map_values(self, new_values: NDArray[Any]) -> "_Lists":
        """Replace each value v with `new_values[v]`, and remove those that become negative."""
        values = new_values[self.values]
        return _Lists(values[values >= 0], compute_offsets(values >= 0)[self.offsets])

    def truncate_lists(self, max_length: int) -> "_Lists":
        starts, lengths = self.offsets[:-1], np.minimum(np.diff(self.offsets), max_length)
        indices = concatenate_ranges(starts, starts + lengths)
        return _Lists(self.values[indices], compute_offsets(lengths))


def build_lexicon(
    vocabulary: Mapping[Hashable, int],
    word_counts: NDArray[np.int64],
    find_concepts: Callable[[Any], Sequence[int]],
    tokenizer: TermTokenizer,
    cache: DefinitionCache,
    method: Method,
    beta: float,
    seed: int,
    trained_ids: Container[str],
) -> Lexicon:
    """Link `vocabulary` to the glossary. Concepts in `trained_ids` are selected first.

    `find_concepts` returns glossary indices. `cache` receives the definitions that it lacks.
    """
    rng, rows = np.random.default_rng(seed), tokenizer.glossary._tables.rows
    ids = list(map(rows.get_id, range(len(rows))))
    is_trained = np.fromiter(map(trained_ids.__contains__, ids), bool, len(ids))
    word_concepts = list(map(find_concepts, vocabulary))
    selected = _select_concepts(word_concepts, tokenizer, cache, method, rng, is_trained)
    definitions = _Lists(*cache.concatenate_definitions(selected.tolist()))

    # Assign item indices to definition words, and then to concepts.
    shares_vocabulary, words = method.lookup.shares_vocabulary, list(cache.word_ids)
    shared_words = vocabulary if shares_vocabulary else {}
    word_to_item = np.fromiter(map(shared_words.get, words, repeat(-1)), np.int32, len(words))
    new_word_ids = _list_frequent_words(definitions)
    new_word_ids = new_word_ids[word_to_item[new_word_ids] < 0]
    word_to_item[new_word_ids] = len(vocabulary) + np.arange(len(new_word_ids))
    new_words = list(map(words.__getitem__, new_word_ids.tolist()))
    definition_words = {word: item for item, word in enumerate(new_words, len(vocabulary))}
    definitions = definitions.map_values(word_to_item)
    # The indices, among the definitions, of the concepts that are items.
    own_definitions = np.flatnonzero(np.diff(definitions.offsets) * method.concept_weight)
    concept_items = len(vocabulary) + len(new_words) + np.arange(len(own_definitions))
    concept_ids = map(ids.__getitem__, selected[own_definitions].tolist())
    concepts = dict(zip(concept_ids, concept_items.tolist(), strict=True))

    # List the word items and the concept items that compose each item.
    find_senses = tokenizer._find_token_concepts
    word_concepts += [find_senses(word) if shares_vocabulary else () for word in new_words]
    word_concepts += [()] * len(concepts)  # a concept's vector is its row alone
    senses = _Lists(
        np.fromiter(chain.from_iterable(word_concepts), np.int64),
        compute_offsets(list(map(len, word_concepts))),
    ).map_values(_build_mapping(len(rows), selected, np.arange(len(selected))))
    sense_words = definitions.select_lists(senses.values)
    defining_words = _Lists(sense_words.values, sense_words.offsets[senses.offsets])
    defining_concepts = senses.truncate_lists(_MAX_CONCEPTS_PER_TERM).map_values(
        _build_mapping(len(selected), own_definitions, concept_items)
    )

    # Encode the definitions as shuffled sentences, the untrained ones first.
    order, is_trained = rng.permutation(len(concepts)), is_trained[selected[own_definitions]]
    untrained_tokens, trained_tokens = (
        _encode_sentences(concept_items[part], definitions.select_lists(own_definitions[part]))
        for part in (order[~is_trained[order]], order[is_trained[order]])
    )
    tokens = np.concatenate([untrained_tokens, trained_tokens])
    counts = np.bincount(tokens, minlength=len(word_concepts) + 1)[1:]
    counts[: len(word_counts)] += word_counts
    composition = _build_composition(defining_words, defining_concepts, counts, method, beta)
    return Lexicon(definition_words, concepts, counts, composition, tokens, len(untrained_tokens))


def sample_definitions(
    tokens: Tokens, untrained_token_count: int, fraction: float, random: np.random.RandomState
) -> Tokens:
    """Return the untrained definitions, and a random `fraction` of the others.

    In an update with few notes, the full glossary would be slow and outweigh the earlier notes.
    """
    if fraction >= 1:
        return tokens
    untrained, trained = np.split(tokens, [untrained_token_count])
    ranges = iter_chunk_ranges(trained, _SAMPLING_CHUNK_LENGTH)
    sampled = (trained[start:stop] for start, stop in ranges if random.random() < fraction)
    return np.concatenate([untrained, *sampled])


def _select_concepts(
    word_concepts: list[Sequence[int]],
    tokenizer: TermTokenizer,
    cache: DefinitionCache,
    method: Method,
    rng: np.random.Generator,
    is_trained: NDArray[np.bool_],
) -> Integers:
    """Return and cache the corpus's concepts, then other defined ones up to the token budget."""
    selected = list(dict.fromkeys(chain.from_iterable(word_concepts)))
    for index in selected:
        cache.add_concept(index, tokenizer, method.lookup)
    is_candidate = tokenizer.glossary._tables.rows.count_strings(DEFINITIONS) > 0
    is_candidate[selected] = False
    token_budget = method.max_glossary_tokens
    order = rng.permutation(len(is_candidate) if token_budget else 0)
    order = order[np.argsort(~is_trained[order], kind="stable")]
    for index in order[is_candidate[order]].tolist():
        selected.append(index)
        token_budget -= cache.add_concept(index, tokenizer, method.lookup)
        if token_budget <= 0:
            break
    return np.array(selected, np.int64)


def _list_frequent_words(definitions: _Lists) -> Integers:
    """Return the ids of the words to retain, in descending order of document frequency."""
    min_frequency = 1 if len(definitions.offsets) - 1 < _MIN_DEFINITIONS_TO_PRUNE else 2
    word_ids, counts = count_word_ids(*definitions)
    frequencies = np.bincount(counts.indices)
    order = np.argsort(-frequencies, kind="stable")
    return word_ids[order[frequencies[order] >= min_frequency]]


def _build_mapping(size: int, indices: Integers, values: Integers) -> Integers:
    """Return an array that has `values` at `indices`, and -1 elsewhere."""
    mapping = np.full(size, -1)
    mapping[indices] = values
    return mapping


def _encode_sentences(concept_items: Integers, definitions: _Lists) -> Tokens:
    """Return each definition with its concept repeated, so that every word's window contains it."""
    repeat_counts = -(-np.diff(definitions.offsets) // _WORDS_PER_CONCEPT_TOKEN)
    repeat_numbers = concatenate_ranges(np.zeros_like(repeat_counts), repeat_counts)
    concept_indices = definitions.offsets[:-1].repeat(repeat_counts)
    concept_indices += _WORDS_PER_CONCEPT_TOKEN * repeat_numbers
    tokens = np.insert(definitions.values, concept_indices, concept_items.repeat(repeat_counts)) + 1
    return np.insert(tokens, definitions.offsets[1:] + repeat_counts.cumsum(), END_OF_SENTENCE)


def _build_composition(
    word_items: _Lists,
    concept_items: _Lists,
    counts: NDArray[np.int64],
    method: Method,
    beta: float,
) -> sparse.csr_array:
    words, word_weights = _weigh_items(word_items, method.max_definition_words)
    concepts, concept_weights = _weigh_items(concept_items, None)
    word_fraction = 1 - method.concept_weight * concept_weights.sum(axis=1)
    weights = sparse.hstack(
        [sparse.diags_array(word_fraction) @ word_weights, method.concept_weight * concept_weights],
        format="csr",
    )
    composition = build_composition_matrix(compute_own_weights(counts, weights, beta), weights)
    # Its columns are the items, the defining words and the concepts: map them all to items.
    identity = sparse.eye_array(len(counts), format="csr", dtype=np.float32)
    column_to_item = identity[np.r_[: len(counts), words, concepts]]
    return (composition @ column_to_item).astype(np.float32)


def _weigh_items(items: _Lists, max_count: int | None) -> tuple[Integers, sparse.csr_array]:
    """Return the items in use, and each list's weights on them. `max_count` selects them by idf."""
    distinct_items, counts = count_word_ids(*items)
    columns, weights = weigh_word_counts(counts, idf=bool(max_count), top=max_count)
    return distinct_items[columns], weights
