"""Features at prediction times, computed only from the records up to each time."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from gensim.models import Word2Vec
from numpy.typing import NDArray
from scipy import sparse

from ...ehr.data.dated_demographics import DatedDemographics
from ...ehr.data.demographics import check_columns, fit_encodings
from ...ehr.data.prediction_times import HistoryRows, include_partial_visits, iterate_histories
from ...ehr.data.visits import Visits
from ...errors import InputError
from ...segments import compute_offsets
from ..baselines.visits import train_baseline
from .features import build_code_table, check_coverage, mask_nonzero_rows, validate_features
from .label_split import Cohort, LabelSplit
from .leakage import check_history_causality
from .softmax import Matrix

#: The number of code occurrences that are summed at once.
_MAX_CHUNK_CODES = 1 << 22


class HistoryFeatures:
    """The features of each row of a `LabelSplit`."""

    def __init__(self, split: LabelSplit, seed: int) -> None:
        self._split, self._seed = split, seed
        self._codes = sorted({code for cohort in split.cohorts for code in cohort.visits.codes})
        self._encodings = fit_encodings(split.training.visits)
        check_columns(self._encodings, split.held_out.visits)
        #: The number of rows with no earlier record.
        self.empty_count = 0
        counts, demographics = zip(*map(self._count_codes, split.cohorts), strict=True)
        self._log_counts = sparse.vstack(counts, format="csr").log1p()
        self._demographics = np.vstack(demographics)

    def build_counts(self) -> sparse.csr_array:
        """Return log(1 + the number of visits with each code), followed by the demographics."""
        return self._append_demographics(self._log_counts)

    def encode(self, model: Any) -> tuple[Matrix, NDArray[np.bool_]]:
        """Return the features from `model`, and a mask of the rows with an in-vocabulary code."""
        if isinstance(model, str):
            model = train_baseline(model, self._split.training.visits, seed=self._seed)
        if isinstance(model, Word2Vec):
            model = model.wv
        table = build_code_table(getattr(model, "wv", model), self._codes)
        if hasattr(model, "encode_patients"):
            blocks = list(map(partial(_run_encoder, model), self._split.cohorts))
            is_sparse = sparse.issparse(blocks[0])
            features = sparse.vstack(blocks, format="csr") if is_sparse else np.vstack(blocks)
        elif table is not None:
            features = self._append_demographics(self._log_counts @ table)
        else:
            raise InputError(
                "to score a label table, model must have .encode_patients(visits, at=...) or code "
                f"vectors, got a {type(model).__name__}"
            )
        if table is None:
            return features, check_coverage(mask_nonzero_rows(features))
        return features, check_coverage(self._log_counts @ mask_nonzero_rows(table) > 0)

    def _append_demographics(self, features: Matrix) -> Matrix:
        if sparse.issparse(features):
            return sparse.hstack([features, sparse.csr_array(self._demographics)], format="csr")
        return np.hstack([features, self._demographics])

    def _count_codes(self, cohort: Cohort) -> tuple[sparse.csr_array, NDArray[np.float32]]:
        """Return each row's code counts and its demographics."""
        columns = np.searchsorted(np.array(self._codes, object), cohort.visits.codes)
        visits, histories = include_partial_visits(cohort.visits, cohort.histories, cohort.times)
        self.empty_count += int(np.count_nonzero(histories.visit_counts == 0))
        order, counts, demographics = [], [], []
        for indices, part, rows in iterate_histories(visits, histories):
            order.append(indices)
            for code_ids, offsets in _gather_history_codes(part, rows):
                csr_parts = np.ones(len(code_ids), np.float32), columns[code_ids], offsets
                counts.append(sparse.csr_array(csr_parts, (len(offsets) - 1, len(self._codes))))
                counts[-1].sum_duplicates()
            encoder = DatedDemographics(self._encodings, part)
            demographics.append(encoder.encode(rows.get_last_visits(part), rows.elapsed_days))
        inverse = np.argsort(np.concatenate(order))
        return sparse.vstack(counts, format="csr")[inverse], np.vstack(demographics)[inverse]


def _gather_history_codes(
    visits: Visits, rows: HistoryRows
) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
    """Yield, in chunks of `rows`, the code ids in each history and their offsets."""
    first_visits = visits.patient_offsets[rows.patients]
    starts = visits.visit_offsets[first_visits]
    sizes = visits.visit_offsets[first_visits + rows.visit_counts] - starts
    chunk_starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _MAX_CHUNK_CODES)) + 1
    for chunk in np.split(np.arange(len(sizes)), chunk_starts):
        offsets = compute_offsets(sizes[chunk])
        positions = np.repeat(starts[chunk] - offsets[:-1], sizes[chunk]) + np.arange(offsets[-1])
        yield visits.code_ids[positions], offsets


def _run_encoder(model: Any, cohort: Cohort) -> Matrix:
    """Return the vectors of `cohort`, after validating their shape, values and causality."""
    visits = copy(cohort.visits)
    visits.outcomes = None  # an encoder must not have access to the labels

    def encode_rows(subset: Visits, rows: Any) -> Matrix:
        times = cohort.times.iloc[rows]
        vectors = model.encode_patients(subset, at=times)
        return validate_features(vectors, len(times), "prediction times")

    features = encode_rows(visits, slice(None))
    check_history_causality(encode_rows, visits, cohort.histories, cohort.get_times(), features)
    return features
