"""Random sampling in the kernel: subsampling of frequent words, and negative samples."""

import numpy as np
from numpy.typing import NDArray

from .compilation import compile_entry_point, compile_inline
from .simd import Pointer, get_pointer

END_OF_SENTENCE = 0  # a token; the tokens of words start at 1


@compile_entry_point
def build_alias_table(weights: NDArray[np.float64]) -> NDArray[np.uint32]:
    """Build Walker's alias table: each word's acceptance threshold out of 2**32, and its alias."""
    word_count = len(weights)
    table = np.empty((word_count, 2), np.uint32)
    total_weight = 0.0
    for word in range(word_count):
        total_weight += weights[word]
    scaled_weights = np.empty(word_count)
    # Words below the mean weight fill the queue from the front, and the others from the back.
    queue = np.empty(word_count, np.int64)
    small_count, first_large = 0, word_count
    for word in range(word_count):
        scaled_weights[word] = weights[word] * word_count / total_weight
        table[word, 0], table[word, 1] = 0xFFFFFFFF, word
        if scaled_weights[word] < 1:
            queue[small_count] = word
            small_count += 1
        else:
            first_large -= 1
            queue[first_large] = word
    index = 0
    while index < first_large < word_count:
        word, alias = queue[index], queue[first_large]
        table[word, 0], table[word, 1] = np.uint32(scaled_weights[word] * 0xFFFFFFFF), alias
        scaled_weights[alias] -= 1 - scaled_weights[word]
        first_large += scaled_weights[alias] < 1
        index += 1
    return table


@compile_inline
def generate_random_pair(seed: int, counter: int) -> tuple[int, int]:
    """Return the high and low 32 bits of SplitMix64's output number `counter`."""
    z = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return int(np.int64(z >> np.uint64(32))), int(np.int64(z & np.uint64(0xFFFFFFFF)))


@compile_inline
def sample_negatives(alias_table: NDArray[np.uint32], seed: int, out: Pointer, count: int) -> None:
    """Fill `out` with `count` words sampled from `alias_table`."""
    for index in range(count):
        word_bits, acceptance_bits = generate_random_pair(seed, index)
        word = np.uint32(word_bits * len(alias_table) >> 32)
        alias = np.int64(alias_table[word, 1])
        # A mask selects the result, because a branch would be unpredictable.
        mask = (np.int64(alias_table[word, 0]) - 1 - acceptance_bits) >> 63
        out[index] = word ^ ((word ^ alias) & mask)


@compile_inline
def subsample_tokens(
    tokens: NDArray[np.int32],
    token_to_word: NDArray[np.int32],
    keep_thresholds: NDArray[np.uint32],
    seed: int,
    words: Pointer,
    sentence_indices: Pointer,
    sentence_starts: Pointer,
) -> int:
    """Fill the last three arguments from the retained tokens, and return the word count."""
    word_count = sentence = 0
    for index in range(len(tokens)):
        word = get_pointer(token_to_word)[tokens[index]]
        words[word_count], sentence_indices[word_count] = word, sentence
        word_count += (word >= 0) & (generate_random_pair(seed, index)[0] <= keep_thresholds[word])
        sentence_starts[sentence + 1] = word_count
        sentence += tokens[index] == END_OF_SENTENCE
    return word_count
