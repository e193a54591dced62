"""A minimum patient count per word, which keeps names and record numbers out of a vocabulary."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import check_minimum
from ..io.note_batches import NoteBatch, iter_note_batches, map_with_prefetch
from ..tokenization.batch_tokenizer import TokenBatch
from ..tokenization.tokenizer import TermTokenizer
from .abbreviations import find_term_abbreviations, select_abbreviations
from .duplicates import make_duplicate_keys, make_near_duplicate_keys
from .encoded import EncodedCorpus
from .hash_index import HashIndex, compute_hashes

NEAR_DUPLICATES_KEY = "near-copies, from the count of patients"  # in `left_out`


class PrivacyFilteredCorpus(EncodedCorpus):
    """The tokens of distinct notes, restricted to glossary terms, `known_words` and common words.

    A word is common if it occurs for `min_notes` patients. A note without a patient id counts as a
    separate patient, and a near-duplicate of an earlier note is not counted. Words with fewer than
    `min_notes` occurrences are stored only as hashes, so numbers and typos use little memory.
    """

    def __init__(
        self,
        notes: Iterable[str],
        tokenizer: TermTokenizer,
        min_notes: int,
        known_words: Container[str] = (),
    ) -> None:
        check_minimum(1, min_notes=min_notes)
        self.left_out: Counter[str] = Counter()
        self._tokenizer, self._min_notes, self._known_words = tokenizer, min_notes, known_words
        self.has_patient_ids = False
        self._definition_counts: Counter[tuple[str, str]] = Counter()
        self._uppercase_counts = np.zeros(0, np.int64)  # by id
        super().__init__(notes)

    @property
    def distinct_word_count(self) -> int:
        """The number of distinct words in the notes, including rare ones."""
        return len(self._counts)

    def get_patient_counts(self, words: Iterable[str]) -> NDArray[np.int64]:
        """Return the number of patients whose notes contain each of `words`."""
        tokens = [self._word_to_id.get(word, -1) + 1 for word in words]
        return self._patient_counts[tokens].astype(np.int64)

    def find_abbreviations(self) -> dict[str, str]:
        """Return the abbreviations that the notes define, among the retained words."""
        uppercase_fractions = {
            token: self._uppercase_counts[word_id] / self._counts[word_id]
            for token, _ in self._definition_counts
            if (word_id := self._word_to_id.get(token)) is not None
        }
        return select_abbreviations(self._definition_counts, uppercase_fractions)

    def _encode_all(self, notes: Iterable[Any]) -> None:
        tokenize = self._tokenizer._tokenize_batch
        word_index, note_index = HashIndex(), HashIndex()

        def prepare_batch(batch: NoteBatch) -> tuple[NoteBatch, TokenBatch, NDArray[np.int64]]:
            note_hashes = compute_hashes(make_near_duplicate_keys(batch.texts))
            return batch, tokenize(batch.texts), note_hashes

        counted_notes = [np.zeros((0, 3), np.int64)]  # columns: patient key, start and stop
        batches = map_with_prefetch(prepare_batch, self._drop_duplicates(notes))
        for batch, tokenized, note_hashes in batches:
            self.has_patient_ids = batch.patients[0] is not None
            patient_keys = [
                note_number if patient is None else hash(patient)
                for note_number, patient in enumerate(batch.patients, self.sentence_count)
            ]
            # In storage, an end-of-sentence token follows each note.
            starts = self._batch_offsets[-1] + tokenized.offsets + np.arange(len(tokenized.offsets))
            note_ranges = np.column_stack([patient_keys, starts[:-1], starts[1:] - 1])
            counted_notes.append(note_ranges[note_index.add_and_flag_new(note_hashes)])
            self.left_out[NEAR_DUPLICATES_KEY] += len(note_ranges) - len(counted_notes[-1])
            if self._tokenizer.method != "paper":
                self._definition_counts.update(
                    find_term_abbreviations(batch.texts, self._tokenizer)
                )
            ids = self._register_words(tokenized, word_index)
            self._append_batch(ids[tokenized.tokens], tokenized.offsets[1:])

        self._patient_counts = self._count_patients(np.concatenate(counted_notes))
        retained = {
            word: word_id
            for word, word_id in sorted(self._word_to_id.items(), key=itemgetter(1))
            if self._patient_counts[word_id + 1] >= self._min_notes or self._is_exempt(word)
        }
        self._word_to_id = defaultdict(None, retained)

    def _drop_duplicates(self, notes: Iterable[str]) -> Iterator[NoteBatch]:
        note_index = HashIndex()
        for batch in iter_note_batches(notes):
            note_hashes = compute_hashes(make_duplicate_keys(batch.texts))
            is_new = note_index.add_and_flag_new(note_hashes).tolist()
            self.left_out["repeated notes"] += is_new.count(False)
            if any(is_new):
                yield NoteBatch._make(list(compress(field, is_new)) for field in batch)

    def _is_exempt(self, word: Any) -> bool:
        return word in self._known_words or bool(self._tokenizer._find_token_concepts(word))

    def _register_words(self, batch: TokenBatch, word_index: HashIndex) -> NDArray[np.int32]:
        """Count a batch's distinct words, store the text of eligible ones, and return their ids."""
        ids = word_index.add(compute_hashes(batch.types))
        self._counts.resize(len(word_index), refcheck=False)
        self._uppercase_counts.resize(len(word_index), refcheck=False)
        np.add.at(self._uppercase_counts, ids[batch.tokens[batch.is_uppercase]], 1)
        old_counts = self._counts[ids]
        self._counts[ids] = new_counts = old_counts + np.bincount(batch.tokens, minlength=len(ids))
        reached_minimum = (old_counts < self._min_notes) & (new_counts >= self._min_notes)
        for index in np.flatnonzero(reached_minimum | (old_counts == 0)).tolist():
            if reached_minimum[index] or self._is_exempt(batch.types[index]):
                self._word_to_id[batch.types[index]] = int(ids[index])
        return ids

    def _count_patients(self, note_ranges: NDArray[np.int64]) -> NDArray[np.int32]:
        """Count patients per token. With notes sorted by patient, only the last one is stored."""
        patient_counts = np.zeros(self.distinct_word_count + 1, np.int32)
        last_patients = np.full(len(patient_counts), -1, np.int64)  # hash() never returns -1
        for index in np.argsort(note_ranges[:, 0], kind="stable"):
            patient, start, stop = note_ranges[index].tolist()
            tokens = self._read_tokens(start, stop).astype(np.intp)
            new_tokens = tokens[last_patients[tokens] != patient]
            last_patients[new_tokens] = patient
            patient_counts[new_tokens] += 1  # a repeated index is incremented once
        return patient_counts
