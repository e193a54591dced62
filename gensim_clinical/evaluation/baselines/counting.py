"""Multi-hot encoding of visits, code co-occurrence counts, and the one-hot baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...ehr.data.visits import Visits
from ...vectors.keyed_vectors import Vectors


def encode_multi_hot(visits: Visits) -> sparse.csr_array:
    """Return an indicator matrix of shape (visits, `visits.codes`)."""
    csr_data = np.ones(len(visits.code_ids), np.float32), visits.code_ids, visits.visit_offsets
    return sparse.csr_array(csr_data, shape=(len(visits), len(visits.codes)), copy=True)


def count_code_cooccurrences(visits: Visits) -> sparse.csr_array:
    """Return the number of visits that contain each pair of distinct codes."""
    counts: Any = sum(rows.T @ rows for rows in map(encode_multi_hot, visits.parts()))
    return sparse.csr_array(counts - sparse.diags_array(counts.diagonal()))


def build_code_vectors(visits: Visits, table: NDArray[Any]) -> Vectors:
    """Wrap one row per code as `Vectors`, with the code counts that leakage detection reads."""
    wv = Vectors(table.shape[1])
    wv.add_vectors(visits.codes, table)
    wv.expandos["count"] = visits.code_counts()
    wv.groups = {}
    return wv


class OneHot:
    """The baseline with one dimension for each code of the training visits."""

    def __init__(self, visits: Visits, *, seed: int = 0) -> None:
        self.codes = set(visits.codes)

    def build_table(self, codes: Sequence[str]) -> sparse.csr_array:
        is_known = np.array([code in self.codes for code in codes], np.float32)
        return sparse.diags_array(is_known, format="csr")
