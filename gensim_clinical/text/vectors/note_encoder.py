"""Encoding of each note as one vector."""

import os
from collections.abc import Iterable, Iterator
from itertools import filterfalse, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...errors import InputError
from ...persistence.class_names import PickledByName
from ...persistence.input_files import get_input_files
from ...vectors.exports import write_rows
from ..io.note_batches import NoteBatch, iter_note_batches, map_with_prefetch
from .term_vectors import TermVectors

# Per context, a signed permutation of each four coordinates: multiplication by the quaternions
# 1, i, j and k. The four images of any vector are orthogonal, and each map preserves cosines.
_ROTATIONS = (
    ([0, 1, 2, 3], [1, 1, 1, 1]),
    ([1, 0, 3, 2], [-1, 1, -1, 1]),
    ([2, 3, 0, 1], [-1, 1, 1, -1]),
    ([3, 2, 1, 0], [-1, -1, 1, 1]),
)
_MAX_CACHED_VECTORS = 2**17


class NoteEncoder(PickledByName):
    """Encode a note as the mean of its tokens' unit vectors. A pickle has no training weights."""

    def __init__(self, wv: TermVectors) -> None:
        self.wv = wv

    def __call__(self, notes: Iterable[str]) -> NDArray[np.float32]:
        """Return an array of shape (note count, vector size)."""
        empty = np.zeros((0, self.wv.vector_size), np.float32)
        return np.concatenate([empty, *(vectors for _, vectors in self.encode_batches(notes))])

    def encode_batches(
        self, notes: Iterable[str]
    ) -> Iterator[tuple[NoteBatch, NDArray[np.float32]]]:
        """Return an iterator over the batches of `notes`, each with its vectors."""
        wv, tokenizer = self.wv, self.wv.tokenizer
        if not len(wv):
            raise InputError("there is nothing to encode with before build_vocab")
        wv.fill_norms()
        vectors, norms = wv.vectors, np.asarray(wv.norms)
        find_unseen_vectors = _UnseenTokenCache(wv).find_vectors

        def encode_batch(batch: NoteBatch) -> tuple[NoteBatch, NDArray[np.float32]]:
            types, tokens, offsets, _, contexts = tokenizer._tokenize_batch(
                batch.texts, with_context=True
            )
            rows = np.fromiter(map(wv.key_to_index.get, types, repeat(-1)), np.intp, len(types))
            is_known = rows >= 0
            unit_vectors = np.zeros((len(types), wv.vector_size), np.float32)
            unit_vectors[is_known] = vectors[rows[is_known]] / norms[rows[is_known], None]
            for index, vector in find_unseen_vectors(types, np.flatnonzero(~is_known).tolist()):
                unit_vectors[index], is_known[index] = vector, True
            shape = len(batch.texts), len(types)
            sums = np.zeros((len(batch.texts), wv.vector_size), np.float32)
            known_counts = np.zeros(len(sums), np.float32)
            for context in np.flatnonzero(np.bincount(contexts)).tolist():
                indices = np.flatnonzero((contexts == context) & is_known[tokens])
                arrays = (
                    np.ones(len(indices), np.float32),
                    tokens[indices],
                    indices.searchsorted(offsets),
                )
                sums += _rotate_vectors(sparse.csr_array(arrays, shape) @ unit_vectors, context)
                known_counts += np.diff(arrays[2])
            sums /= np.maximum(known_counts, 1)[:, None]
            return batch, sums

        return map_with_prefetch(encode_batch, iter_note_batches(notes, include_blank=True))

    def write_vectors(self, notes: Iterable[str], path: str | os.PathLike[str]) -> int:
        """Write each note's row index, ids and vector, and return the number of notes."""
        import pyarrow as pa

        if Path(path).suffix not in (".csv", ".parquet"):
            raise InputError(f"path must end in .csv or .parquet, got {path}")
        note_count = 0

        def iter_labelled_vectors() -> Iterator[tuple[NDArray[np.float32], dict[str, Any]]]:
            nonlocal note_count
            for batch, vectors in self.encode_batches(notes):
                columns: dict[str, list[Any]] = {
                    "note": batch.row_indices,
                    "note_id": batch.note_ids,
                    "patient": batch.patients,
                    "time": batch.times,
                }
                labels = {
                    name: pa.array(ids) for name, ids in columns.items() if ids[0] is not None
                }
                note_count += len(vectors)
                yield vectors, labels
            if not note_count:
                raise InputError("there are no notes to encode")

        inputs = get_input_files(notes, self.wv, self.wv.tokenizer.glossary)
        write_rows(path, iter_labelled_vectors(), note_count, inputs)
        return note_count


class _UnseenTokenCache:
    """The unit vectors of tokens outside the vocabulary, which recur in each batch of one call.

    Glossary terms and words learned in another letter case have one. Other unknown words are mostly
    names, so they are not inferred from their spelling.
    """

    def __init__(self, wv: TermVectors) -> None:
        self._wv = wv
        self._vectors: dict[str, NDArray[np.float32] | None] = {}

    def find_vectors(
        self, tokens: list[str], indices: list[int]
    ) -> list[tuple[int, NDArray[np.float32]]]:
        """Return each of `indices` whose token has a vector, with that vector."""
        if len(self._vectors) > _MAX_CACHED_VECTORS:
            self._vectors = {}  # another thread may still read the previous dictionary
        wv, vectors = self._wv, self._vectors
        new_tokens = [
            token
            for token in filterfalse(vectors.__contains__, map(tokens.__getitem__, indices))
            if token in wv._normalized_keys or wv.tokenizer._find_token_concepts(token)
        ]
        vectors.update(dict.fromkeys(new_tokens) | wv._get_unit_vectors(new_tokens))
        return [(i, vector) for i in indices if (vector := vectors.get(tokens[i])) is not None]


def _rotate_vectors(vectors: NDArray[np.float32], context: int) -> NDArray[np.float32]:
    """Apply the rotation of `context` in place. Coordinates beyond a multiple of 4 change sign."""
    if context:
        (order, signs), size = _ROTATIONS[context], vectors.shape[1] // 4 * 4
        blocks = vectors[:, :size].reshape(len(vectors), size // 4, 4)
        vectors[:, :size] = (blocks[..., order] * np.array(signs, np.float32)).reshape(
            len(vectors), size
        )
        vectors[:, size:] *= -1
    return vectors
