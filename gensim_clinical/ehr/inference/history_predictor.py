"""Runs History2Vec's network in NumPy. A Keras backend would compile it for each shape."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...jit import compile_function
from ..data.history_targets import HistoryTargets
from ..data.prediction_times import HistoryRows, iterate_histories
from ..data.timeline import Features, Timeline
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from .code_vectors import build_composition_matrix, compose_vectors
from .history_network import HistoryNetwork

CHUNK_ROW_COUNT = 256
#: The limit on a log-hazard per day, which prevents overflow.
MAX_LOG_HAZARD = 20.0


@dataclass(frozen=True)
class HistoryPredictor:
    """A model's weights as arrays. `code_table` has the arguments of `CodeVectors.compose`."""

    vocabulary: Vocabulary
    targets: HistoryTargets
    code_table: Mapping[str, Any]
    weights: Mapping[str, NDArray[np.float32]]

    @cached_property
    def membership(self) -> sparse.csr_array:
        """The indicator matrix of shape (ids, targets)."""
        return self.targets.build_membership(self.vocabulary)

    @cached_property
    def target_sizes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The number of codes, and of training patients, of each target."""
        return np.array(list(map(len, self.targets.members))), np.array(self.targets.patient_counts)

    def create_timeline(self, visits: Visits) -> Timeline:
        return Timeline(visits, self.vocabulary, self.membership)

    def iterate_features(
        self, visits: Visits, rows: HistoryRows
    ) -> Iterator[tuple[NDArray[np.intp], Features]]:
        """Yield the indices and the features of chunks of `rows`, in patient order."""
        for indices, part, part_rows in iterate_histories(visits, rows):
            timeline = self.create_timeline(part)
            for start in range(0, len(indices), CHUNK_ROW_COUNT):
                chunk = slice(start, start + CHUNK_ROW_COUNT)
                yield indices[chunk], timeline.compute_features(part_rows[chunk])

    def map_rows(
        self, visits: Visits, rows: HistoryRows, function: Callable[[Features], Any], output: Any
    ) -> NDArray[Any]:
        """Fill `output` with the result of `function` for each of `rows`, and return it."""
        for indices, features in self.iterate_features(visits, rows):
            output[indices] = function(features)
        return np.asarray(output)

    def run_network(self, features: Features) -> HistoryNetwork:
        table, parts, shares, is_sparse = self.code_table.values()
        ids, indices = np.unique(features["code_pairs"][:, 1], return_inverse=True)
        composition = build_composition_matrix(parts[ids], shares[ids], len(table))
        code_vectors = compose_vectors(composition, table, is_sparse)[indices]
        return HistoryNetwork(np, _sum_segments, self.weights, features, code_vectors)

    def compute_vectors(self, features: Features) -> NDArray[np.float32]:
        return np.asarray(self.run_network(features).compute_vectors())

    def compute_cumulative_hazards(
        self, network: HistoryNetwork, days: Any, columns: Any = slice(None)
    ) -> NDArray[np.float32]:
        """Return the hazards of the targets `columns` over `days`, a number or one per row."""
        exposures = self.targets.compute_exposures(days)
        row_terms, pair_terms = network.compute_interval_terms()
        hazards = np.zeros_like(network.dense_terms[:, columns])
        for interval in np.flatnonzero(np.atleast_2d(exposures).any(axis=0)):
            terms = network.recurrence_terms + pair_terms[:, interval]
            terms = network.add_pairs(network.dense_terms, terms)[:, columns]
            terms += self.weights["hazard_bias"][columns, interval] + row_terms[:, interval, None]
            hazards += np.exp(terms.clip(max=MAX_LOG_HAZARD)) * exposures[..., interval, None]
        return np.asarray(hazards)


def _sum_segments(values: NDArray[Any], segments: NDArray[Any], count: int) -> NDArray[Any]:
    shape = values.shape[1:]
    rows = np.ascontiguousarray(values, np.float32).reshape(-1, *shape or [1])
    return np.reshape(_sum_rows(rows, segments.astype(np.int64), count), (count, *shape))


@compile_function
def _sum_rows(rows: NDArray[Any], segments: NDArray[Any], count: int) -> NDArray[Any]:
    sums = np.zeros((count, rows.shape[1]), np.float32)
    for index in range(len(rows)):
        total, row = sums[segments[index]], rows[index]
        for column in range(len(row)):
            total[column] += row[column]
    return sums
