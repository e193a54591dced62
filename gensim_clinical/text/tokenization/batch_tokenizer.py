"""Tokenization of many notes at once: Python runs only per unique word and phrase."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...segments import concatenate_ranges
from .context import find_contexts
from .token_table import TokenTable, is_uppercase_word


class TokenBatch(NamedTuple):
    """Note n has the tokens `types[t]` for each t in `tokens[offsets[n] : offsets[n + 1]]`."""

    types: list[str]  # unique tokens, in order of first occurrence
    tokens: NDArray[np.int32]
    offsets: NDArray[np.intp]
    #: Per token, whether its first word has an uppercase letter after its first character.
    is_uppercase: NDArray[np.bool_]
    #: Per token, the bits `NEGATED` and `OTHER_PERSON`. All are 0 unless they were requested.
    contexts: NDArray[np.uint8]


def tokenize_batch(texts: Iterable[str], table: TokenTable, with_context: bool) -> TokenBatch:
    """Tokenize one or more preprocessed `texts`. Threads may share `table`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # The trailing space ends each text with an empty word, which no phrase can cross.
    word_lists = pc.ascii_split_whitespace(
        pa.array([f"{text} " for text in texts], pa.large_string())
    )
    words = word_lists.values.dictionary_encode()
    unique_words, word_ids = words.dictionary.to_pylist(), words.indices.to_numpy().astype(np.intp)
    entries = list(map(table.__getitem__, unique_words))
    word_tokens = map(itemgetter(0), entries)
    # Id 0 marks a dropped word.
    token_to_id: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
    token_ids = np.fromiter(map(token_to_id.__getitem__, word_tokens), np.int32).take(word_ids)

    is_ambiguous = np.fromiter(map(table.ambiguous_abbreviations.__contains__, unique_words), bool)
    indices = np.flatnonzero(is_ambiguous.take(word_ids))
    # Index -1 selects the final empty word.
    windows = np.array(unique_words, object)[word_ids[indices[:, None] + [-1, 0, 1]]]
    for index, previous_word, word, next_word in zip(indices.tolist(), *windows.T, strict=True):
        if is_uppercase_word(previous_word) or is_uppercase_word(next_word):
            token_ids[index] = token_to_id[table[word.lower()][0]]

    singular_ids = np.fromiter(map(itemgetter(1), entries), np.int64).take(word_ids)
    starts, stops, keys = table.matcher.phrases.match_array(singular_ids)
    key_to_id = {key: token_to_id[table.get_term_token(key)] for key in set(keys)}
    token_ids[starts] = np.fromiter(map(key_to_id.__getitem__, keys), np.int32)
    continuations = concatenate_ranges(starts + 1, stops)
    token_ids[continuations] = 0

    token_indices = np.flatnonzero(token_ids != 0)
    tokens = pa.array(token_ids.take(token_indices)).dictionary_encode()
    types = np.array(list(token_to_id), object)[tokens.dictionary.to_numpy()].tolist()
    offsets = token_indices.searchsorted(word_lists.offsets.to_numpy())
    is_lowercase = np.fromiter(map(str.islower, unique_words), bool)
    is_title = np.fromiter(map(str.istitle, unique_words), bool)
    is_uppercase = (~is_lowercase & ~is_title).take(word_ids).take(token_indices)
    contexts = np.zeros(len(word_ids), np.uint8)
    if with_context:
        is_continuation = np.zeros(len(word_ids), bool)
        is_continuation[continuations] = True
        contexts = find_contexts(unique_words, word_ids, is_continuation)
    return TokenBatch(
        types, tokens.indices.to_numpy(), offsets, is_uppercase, contexts.take(token_indices)
    )
