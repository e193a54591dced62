"""Counting of stems in the tens of thousands of descriptions of a code system."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from .description_words import extract_stems


def count_stems(texts: Sequence[str], stems: Sequence[str]) -> sparse.csr_array:
    """Return the counts of `stems` in the results of `extract_stems`, as texts x stems.

    That function is applied once per distinct token, and once to find the weight of each position.
    """
    token_lists = pc.ascii_split_whitespace(pa.array(texts, pa.string()))
    tokens = token_lists.flatten().dictionary_encode()
    indices = {stem: index for index, stem in enumerate(stems)}
    # A token such as "heart-lung" has several stems. One that is not in `stems` has column -1.
    token_columns = [
        [indices.get(stem, -1) for stem in dict.fromkeys(extract_stems(token))]
        for token in tokens.dictionary.to_pylist()
    ]
    column_lists = pa.array(token_columns, pa.list_(pa.int32())).take(tokens.indices)
    columns = column_lists.flatten().to_numpy()
    rows = token_lists.value_parent_indices().take(column_lists.value_parent_indices()).to_numpy()
    sizes = np.bincount(rows, minlength=len(texts))
    entries = np.flatnonzero(columns >= 0)
    positions = entries - (sizes.cumsum() - sizes)[rows[entries]]
    weights = _get_position_weights(sizes.max())[positions]
    return sparse.csr_array((weights, (rows[entries], columns[entries])), (len(texts), len(stems)))


def _get_position_weights(word_count: int) -> NDArray[np.float32]:
    """Return the number of times that `extract_stems` repeats the stem at each position."""
    counts = Counter(extract_stems(" ".join(f"w{index}" for index in range(word_count))))
    return np.array([counts[f"w{index}"] for index in range(word_count)], np.float32)
