"""A corpus that is read once and stored as int32 tokens, so epochs run no Python code per word."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from itertools import pairwise, repeat, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...persistence.spill import SpillFile
from ..kernel.chunk import CorpusChunk
from ..kernel.sampling import END_OF_SENTENCE
from .word_cache import WordCache

Sentences = Iterable[Sequence[Any]]
Tokens = NDArray[np.int32]

MAX_MEMORY_BYTES = 256 << 20  # a larger corpus is stored in an unnamed temporary file
_TOKENS_PER_BATCH = 1 << 18
# Longer sentences are split, so that they train in parallel and training can be interrupted.
_MAX_CHUNK_OVERRUN = 100_000


class PlainTextError(TypeError):
    """A sentence is a string, whose characters would be treated as words."""

    def __init__(self) -> None:
        super().__init__(
            "Each 'sentences' item should be a list of words (usually unicode strings). "
            "Found a plain string: split it, or pass raw text to Definition2Vec.from_texts."
        )


def validate_sentences(sentences: Sentences) -> Iterator[Sequence[Any]]:
    """Yield `sentences`, and raise `PlainTextError` if one is a string."""
    for sentence in sentences:
        if isinstance(sentence, (str, bytes)):
            raise PlainTextError
        yield sentence


def iter_chunk_ranges(tokens: Tokens, chunk_length: int) -> Iterator[tuple[int, int]]:
    """Yield `(start, stop)` ranges that end at the first sentence end after `chunk_length`."""
    sentence_ends = np.flatnonzero(tokens == END_OF_SENTENCE) + 1
    start = 0
    while start < len(tokens):
        sentence = min(
            int(sentence_ends.searchsorted(start + chunk_length)), len(sentence_ends) - 1
        )
        stop = min(int(sentence_ends[sentence]), start + chunk_length + _MAX_CHUNK_OVERRUN)
        yield start, stop
        start = stop


class EncodedCorpus:
    """The tokens of `sentences`. Token t is the word with id t - 1, and token 0 ends a sentence.

    Ids are assigned in order of first occurrence, or taken from `fixed_vocabulary`. Words outside
    that vocabulary share one extra id, so they use no memory.
    """

    def __init__(
        self, sentences: Iterable[Any], fixed_vocabulary: Mapping[Any, int] | None = None
    ) -> None:
        self.sentence_count = self.word_count = 0
        self._file = SpillFile(MAX_MEMORY_BYTES)
        self._batch_offsets = [0]
        self._chunk_ranges: dict[int, list[tuple[int, int]]] = {}  # by chunk length
        self._mapped_vocabulary: Mapping[Any, int] | None = None  # that of `_token_to_word`
        self._mapped_size = 0
        self._fixed_vocabulary = fixed_vocabulary
        self._word_to_id: defaultdict[Hashable, int] = defaultdict()
        self._word_to_id.default_factory = self._word_to_id.__len__
        self._counts = np.zeros(0, np.int64)  # by id
        self._encode_all(sentences)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self._file

    def __len__(self) -> int:
        return self.sentence_count

    def __iter__(self) -> Iterator[list[Any]]:
        """Decode the sentences, for model subclasses whose `build_vocab` or `train` reads them."""
        word_to_id = self._word_to_id if self._fixed_vocabulary is None else self._fixed_vocabulary
        token_to_word = {word_id + 1: word for word, word_id in word_to_id.items()}
        for tokens in self._iter_batches():
            for sentence in np.split(tokens, np.flatnonzero(tokens == END_OF_SENTENCE) + 1)[:-1]:
                yield [
                    token_to_word[token] for token in sentence.tolist() if token in token_to_word
                ]

    def get_word_counts(self) -> dict[Hashable, int]:
        """Return each word's frequency, in order of first occurrence."""
        return dict(zip(self._word_to_id, self._counts[self._get_ids()].tolist(), strict=True))

    def compute_fingerprint(self, vocabulary: Mapping[Any, int]) -> str:
        """Return a digest of the sentences, encoded as indices in `vocabulary`."""
        token_to_word, digest = self._map_tokens(vocabulary), sha256()
        token_to_word[END_OF_SENTENCE] = -2
        for tokens in self._iter_batches():
            digest.update(token_to_word[tokens].data)
        return digest.hexdigest()

    def split_chunks(self, chunk_length: int, vocabulary: Mapping[Any, int]) -> list[CorpusChunk]:
        """Return chunks of complete sentences, each of about `chunk_length` tokens."""
        if chunk_length not in self._chunk_ranges:
            self._chunk_ranges[chunk_length] = [
                (offset + start, offset + stop)
                for offset, tokens in zip(self._batch_offsets, self._iter_batches(), strict=False)
                for start, stop in iter_chunk_ranges(tokens, chunk_length)
            ]
        if vocabulary is not self._mapped_vocabulary or len(vocabulary) != self._mapped_size:
            self._mapped_vocabulary, self._mapped_size = vocabulary, len(vocabulary)
            self._token_to_word = self._map_tokens(vocabulary)
        return [
            CorpusChunk(stop - start, partial(self._read_tokens, start, stop), self._token_to_word)
            for start, stop in self._chunk_ranges[chunk_length]
        ]

    def _encode_all(self, sentences: Sentences) -> None:
        words: list[Any] = []
        sentence_ends: list[int] = []
        cache = WordCache()
        for sentence in validate_sentences(sentences):
            words.extend(sentence)
            sentence_ends.append(len(words))
            if len(words) + len(sentence_ends) >= _TOKENS_PER_BATCH:
                self._append_batch(self._encode_words(words, cache), sentence_ends)
                words, sentence_ends = [], []
        if sentence_ends:
            self._append_batch(self._encode_words(words, cache), sentence_ends)

    def _encode_words(self, words: list[Any], cache: WordCache) -> NDArray[np.int32]:
        ids = cache.get_ids(words, self._look_up_words)
        if self._fixed_vocabulary is None:
            self._counts.resize(len(self._word_to_id), refcheck=False)
            np.add.at(self._counts, ids, 1)
        return ids

    def _look_up_words(self, words: list[Any]) -> NDArray[np.int32]:
        if (vocabulary := self._fixed_vocabulary) is not None:
            unknown_ids = repeat(len(vocabulary))
            return np.fromiter(map(vocabulary.get, words, unknown_ids), np.int32, len(words))
        return np.fromiter(map(self._word_to_id.__getitem__, words), np.int32, len(words))

    def _append_batch(self, ids: NDArray[np.int32], sentence_ends: Any) -> None:
        tokens = np.insert(ids + 1, sentence_ends, END_OF_SENTENCE)
        self._file.append_bytes(tokens.data)
        self._batch_offsets.append(self._batch_offsets[-1] + len(tokens))
        self.sentence_count += len(sentence_ends)
        self.word_count += len(ids)

    def _get_ids(self) -> NDArray[np.intp]:
        return np.fromiter(self._word_to_id.values(), np.intp, len(self._word_to_id))

    def _map_tokens(self, vocabulary: Mapping[Any, int]) -> NDArray[np.int32]:
        """Return each token's index in `vocabulary`, or -1."""
        if self._fixed_vocabulary is not None:
            return np.array(np.r_[-1, : len(self._fixed_vocabulary), -1], np.int32)
        token_to_word = np.full(len(self._counts) + 1, -1, np.int32)
        token_to_word[self._get_ids() + 1] = list(map(vocabulary.get, self._word_to_id, repeat(-1)))
        return token_to_word

    def _read_tokens(self, start: int, stop: int) -> Tokens:
        return np.frombuffer(self._file.read_bytes(slice(4 * start, 4 * stop)), np.int32)

    def _iter_batches(self) -> Iterator[Tokens]:
        return starmap(self._read_tokens, pairwise(self._batch_offsets))
