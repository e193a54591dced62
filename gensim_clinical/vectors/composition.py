"""Vectors as weighted sums of table rows: an item's own row, and the words that define it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ..segments import compute_offsets

_Word = TypeVar("_Word")


def weigh_definitions(
    word_lists: Iterable[Sequence[_Word]],
    *,
    idf: bool = True,
    top: int | None = 32,
    min_count: int = 1,
) -> tuple[list[_Word], sparse.csr_array]:
    """Return the defining words and an items x words matrix whose rows sum to 1 or are empty.

    A word's weight is its count in the definition, times its inverse document frequency if `idf`.
    Words in fewer than `min_count` definitions are dropped. A row keeps its `top` largest weights.

    >>> words, weights = weigh_definitions([["dry", "cough"], []], idf=False)
    >>> words, weights.toarray().tolist()
    (['dry', 'cough'], [[0.5, 0.5], [0.0, 0.0]])
    """
    words, counts = count_words(word_lists)
    columns, weights = weigh_word_counts(counts, idf=idf, top=top, min_count=min_count)
    return [words[column] for column in columns], weights


def count_words(word_lists: Iterable[Sequence[_Word]]) -> tuple[list[_Word], sparse.csr_array]:
    """Return the words in order of first occurrence, and their counts as items x words."""
    definitions = list(word_lists)
    word_indices: defaultdict[_Word, int] = defaultdict()
    word_indices.default_factory = word_indices.__len__
    columns = np.fromiter(map(word_indices.__getitem__, chain.from_iterable(definitions)), np.int32)
    offsets = compute_offsets(list(map(len, definitions)))
    return list(word_indices), _count_columns(columns, offsets, len(word_indices))


def count_word_ids(
    word_ids: NDArray[np.integer], offsets: NDArray[np.integer]
) -> tuple[NDArray[np.intp], sparse.csr_array]:
    """Act as `count_words` on the lists `word_ids[offsets[n] : offsets[n + 1]]`."""
    first_indices = np.full(word_ids.max(initial=0) + 1, len(word_ids))
    np.minimum.at(first_indices, word_ids, np.arange(len(word_ids)))
    ids = word_ids[np.sort(first_indices[first_indices < len(word_ids)])].astype(np.intp)
    columns = np.empty(len(first_indices), np.int32)
    columns[ids] = np.arange(len(ids))
    return ids, _count_columns(columns[word_ids], offsets, len(ids))


def _count_columns(
    columns: NDArray[np.int32], offsets: NDArray[np.integer], column_count: int
) -> sparse.csr_array:
    arrays = np.ones(len(columns), np.float32), columns, offsets
    # Converting twice sorts the indices in linear time, and leaves the arguments unchanged.
    counts = sparse.csr_array(arrays, shape=(len(offsets) - 1, column_count)).tocsc().tocsr()
    counts.sum_duplicates()
    return counts


def weigh_word_counts(
    weights: sparse.csr_array, *, idf: bool = True, top: int | None = 32, min_count: int = 1
) -> tuple[NDArray[np.int32], sparse.csr_array]:
    """Weigh counts in place as `weigh_definitions` does. Return the columns in use, and those."""
    document_counts = np.bincount(weights.indices, minlength=weights.shape[1])
    document_total = np.count_nonzero(np.diff(weights.indptr))
    idf_weights = np.log1p(document_total / np.maximum(document_counts, 1)) if idf else 1.0
    weights.data *= (idf_weights * (document_counts >= min_count))[weights.indices]
    keep_largest_weights(weights, weights.shape[1] if top is None else top)
    weights.data /= weights.sum(axis=1)[get_row_indices(weights)]
    used_columns = np.flatnonzero(np.bincount(weights.indices)).astype(np.int32)
    return used_columns, weights[:, used_columns]


def keep_largest_weights(weights: sparse.csr_array, count: int) -> sparse.csr_array:
    """Remove all but the `count` largest entries of each row, in place. Ties favor low columns."""
    weights.sort_indices()
    rows = get_row_indices(weights)
    entries = np.flatnonzero(np.diff(weights.indptr)[rows] > count)
    # Complex numbers sort by their real part first, several times faster than with `lexsort`.
    descending_entries = entries[
        np.argsort(rows[entries] - 1j * weights.data[entries], kind="stable")
    ]
    weights.data[descending_entries[entries - weights.indptr[rows[entries]] >= count]] = 0
    weights.eliminate_zeros()
    return weights


def compute_own_weights(
    counts: ArrayLike, weights: sparse.csr_array, beta: float
) -> NDArray[np.float32]:
    """Return the item row weights: sqrt(count) / (sqrt(count) + beta), or 1 without words."""
    root_counts = np.sqrt(np.asarray(counts, np.float32))
    denominators = root_counts + np.float32(beta)
    own_weights: NDArray[np.float32] = np.ones_like(root_counts)
    np.divide(
        root_counts,
        denominators,
        out=own_weights,
        where=(np.diff(weights.indptr) > 0) & (denominators > 0),
    )
    return own_weights


def build_composition_matrix(
    own_weights: NDArray[np.float32], weights: sparse.csr_array
) -> sparse.csr_array:
    """Return the items x (items + words) matrix that maps item and word rows to item vectors."""
    word_weights = sparse.diags_array(1 - own_weights) @ weights
    matrix = sparse.csr_array(
        sparse.hstack([sparse.diags_array(own_weights), word_weights], format="csr")
    )
    matrix.eliminate_zeros()
    return matrix


def get_row_indices(matrix: sparse.csr_array) -> NDArray[np.intp]:
    """Return the row index of each stored entry of `matrix`."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
