"""Med2Vec's inference in NumPy. A Keras backend would copy each part and compile per shape."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from ...errors import InputError, check_minimum
from ...persistence.class_names import PickledByName, omit_cached_properties
from ...persistence.input_files import get_input_files
from ...vectors.exports import write_rows
from ..data import histories
from ..data.dated_demographics import DatedDemographics
from ..data.histories import DEFAULT_FADE
from ..data.prediction_times import (
    HistoryRows,
    iterate_histories,
    read_prediction_times,
    select_histories,
)
from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from . import outputs
from .code_vectors import build_composition_matrix, compose_vectors
from .outputs import TargetRanker, Vectors
from .vector_copies import CodeVectorMixin

_MAX_PART_VALUES = 2**27


@dataclass(frozen=True)
class Weights(PickledByName):
    """A copy of a Med2Vec's weights. `code_table` has the arguments of `CodeVectors.compose`."""

    code_table: dict[str, Any]
    code_bias: Vectors
    kernel: Vectors
    visit_bias: Vectors
    head_kernel: Vectors
    head_bias: Vectors
    #: A scalar array or number, as `VisitEncoder.log_sums`.
    log_sums: Any = 0

    def activate_sums(self, sums: Vectors) -> Vectors:
        """Convert sums of `code_rows` in place to the visit layer's input, and return it."""
        sums += self.code_bias
        np.maximum(sums, 0, out=sums)
        return np.log1p(sums, out=sums) if self.log_sums else sums

    @cached_property
    def code_rows(self) -> Vectors:
        """The column of `W_c` for each id."""
        table, parts, shares, is_sparse = self.code_table.values()
        return compose_vectors(
            build_composition_matrix(parts, shares, len(table)), table, is_sparse
        )

    def __getstate__(self) -> dict[str, Any]:
        return omit_cached_properties(self)


class EncodingMixin(CodeVectorMixin):
    """The inference methods that `Med2Vec` and `FrozenMed2Vec` share."""

    def _get_weights(self) -> Weights:
        raise NotImplementedError

    def coverage(self, visits: Visits) -> dict[str, int]:
        """Count how many of the codes in `visits` are in the vocabulary.

        Parameters
        ----------
        visits
            The visits to check. Encoding ignores unknown codes, but keeps a row for every visit.

        Returns
        -------
        dict
            The occurrences of `trained`, only `described` and `unknown` codes, and the number of
            `empty_visits`, which have no known code.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> model.coverage(Visits.from_sequences([[["a", "z"]]]))
        {'trained': 1, 'described': 0, 'unknown': 1, 'empty_visits': 0}
        """
        return self.vocabulary.compute_coverage(visits)

    def encode(self, visits: Visits) -> Vectors:
        """Compute a vector for each visit.

        Parameters
        ----------
        visits
            The visits to encode.

        Returns
        -------
        ndarray
            Shape `(len(visits), visit_size)`, in the order of `visits`.

        Raises
        ------
        InputError
            If `visits` does not match the model's code system or demographics.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> model.encode(visits).shape
        (2, 3)
        """
        return self.encode_patients(visits, each_visit=True, fade=0)

    def encode_patients(
        self,
        visits: Visits,
        *,
        at: Any = None,
        each_visit: bool = False,
        fade: float = DEFAULT_FADE,
    ) -> Vectors:
        """Compute a vector for each patient's history.

        A history is encoded as one visit, with the latest demographics and every code so far. A
        code's weight is `fade` to the power of the number of visits since it was last recorded.

        Parameters
        ----------
        visits
            The visits to encode.
        at
            A data frame or table file with the columns `subject_id` and `prediction_time`. Each
            of its rows gets the vector of the visits up to and including its time, with the age
            at that time. Rows with no such visit are counted in a warning.
        each_visit
            Whether to return a row per visit, for the history up to and including that visit.
        fade
            The decay factor per visit, from 0 to 1.

        Returns
        -------
        ndarray
            Shape `(rows, visit_size)`, with a row per patient, per row of `at`, or per visit. A
            history without visits gets zeros.

        Raises
        ------
        InputError
            If a parameter is invalid, or `visits` does not match the model's code system or
            demographics.
        MemoryError
            If the result does not fit in memory; use `write_vectors`.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> model.encode_patients(visits).shape
        (1, 3)
        """
        weights, start = self._get_weights(), 0
        outputs.check_row_options(at, each_visit)
        if at is not None:
            visits, rows = select_histories(visits, read_prediction_times(at))
            self.vocabulary.check_visits(visits)
            return self._encode_rows(weights, _validate_fade(fade), visits, rows)
        parts = self._encode_parts(weights, visits, each_visit, fade)
        row_count = len(visits) if each_visit else visits.n_patients
        vectors = outputs.allocate_vectors(row_count, len(weights.visit_bias))
        for _, part_vectors in parts:
            vectors[start : start + len(part_vectors)] = part_vectors
            start += len(part_vectors)
        return vectors

    def write_vectors(
        self,
        visits: Visits,
        path: str | os.PathLike[str],
        *,
        at: Any = None,
        per: str | None = None,
        fade: float = DEFAULT_FADE,
    ) -> int:
        """Encode `visits` into a file, in bounded memory.

        Parameters
        ----------
        visits
            The visits to encode.
        path
            A `.parquet`, `.csv` or `.npy` file. Parquet and CSV include the columns of
            `visits.ids`.
        at
            As in `encode_patients`. Its two columns replace those of `visits.ids`.
        per
            "visit" as in `encode`, "patient" as in `encode_patients`, or "history" as with its
            `each_visit`. The default is "patient" with `at`, and otherwise "visit".
        fade
            The decay factor per visit, from 0 to 1.

        Returns
        -------
        int
            The number of rows written.

        Raises
        ------
        InputError
            As in `encode_patients`, or if `path` is an input file of the visits or of the model.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> model.write_vectors(visits, "vectors.npy")
        2
        """
        if per is None:
            per = "visit" if at is None else "patient"
        if per not in ("visit", "patient", "history"):
            raise InputError(f"per must be 'visit', 'patient' or 'history', got {per!r}")
        each_visit, fade = per != "patient", 0 if per == "visit" else fade
        outputs.check_row_options(at, each_visit)
        if at is not None:
            encode_rows = partial(self._encode_rows, self._get_weights(), _validate_fade(fade))
            return outputs.write_vectors_at(self, visits, at, path, encode_rows)
        parts = self._encode_parts(self._get_weights(), visits, each_visit, fade)
        row_count = len(visits) if each_visit else visits.n_patients
        labeled_parts = (
            (vectors, outputs.get_row_labels(part, each_visit)) for part, vectors in parts
        )
        write_rows(path, labeled_parts, row_count, get_input_files(visits, self))
        return row_count

    def predict_next(
        self,
        visits: Visits,
        *,
        topn: int = 10,
        each_visit: bool = False,
        fade: float = DEFAULT_FADE,
    ) -> pd.DataFrame:
        """Predict the groups of each patient's next visit, or the codes if there are no groups.

        The prediction is the mean of those from all visits so far, each weighted by `fade` to the
        power of the number of later visits.

        Parameters
        ----------
        visits
            The patients' histories.
        topn
            The number of targets per prediction.
        each_visit
            Whether to predict after every visit, or only after each patient's last.
        fade
            The decay factor per visit, from 0 to 1.

        Returns
        -------
        DataFrame
            The columns `patient` (or `visit`, with `each_visit`), an index in `visits`; `rank`;
            `target`; a code's `description`; and `share`, which sums to 1 over all targets.

        Raises
        ------
        InputError
            If a parameter is invalid, or `visits` does not match the model's code system or
            demographics.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> model.predict_next(visits, topn=2)["rank"].tolist()
        [1, 2]
        """
        check_minimum(1, topn=topn)
        weights, decay = self._get_weights(), _validate_fade(fade)
        self.vocabulary.check_visits(visits)

        def predict_chunks() -> Iterator[tuple[NDArray[Any], Vectors]]:
            part_start, width = 0, max(weights.head_kernel.shape)
            for part in visits.parts():
                encoder = _PartEncoder(weights, self.vocabulary, part, np.float32(0))
                for offsets in histories.split_patient_offsets(part.patient_offsets, width):
                    vectors = encoder.encode(offsets, histories.select_visit_indices(offsets, True))
                    logits = vectors @ weights.head_kernel + weights.head_bias
                    probabilities = softmax(logits, axis=1)
                    histories.apply_decayed_mean(probabilities, offsets - offsets[0], decay)
                    rows = histories.select_visit_indices(offsets, each_visit)
                    indices = rows if each_visit else _get_patient_indices(part, rows)
                    yield part_start + indices, probabilities[rows - offsets[0]]
                part_start += len(part) if each_visit else part.n_patients

        ranker = self._cache.get_result(TargetRanker, self.vocabulary.targets, self.vocabulary)
        return ranker.rank_targets(predict_chunks(), topn, "visit" if each_visit else "patient")

    def _encode_rows(
        self, weights: Weights, fade: np.float32, visits: Visits, rows: HistoryRows
    ) -> Vectors:
        size = len(weights.visit_bias)
        vectors = outputs.allocate_vectors(len(rows), size)
        for indices, part, part_rows in iterate_histories(visits, rows):
            encoder = _PartEncoder(weights, self.vocabulary, part, fade)
            last_visits = part_rows.get_last_visits(part)
            order = np.argsort(last_visits)
            sorted_visits = last_visits[order]
            for offsets in histories.split_patient_offsets(part.patient_offsets, size):
                chunk = order[slice(*sorted_visits.searchsorted(offsets[[0, -1]]))]
                elapsed_days = part_rows.elapsed_days[chunk]
                vectors[indices[chunk]] = encoder.encode(offsets, last_visits[chunk], elapsed_days)
        return vectors

    def _encode_parts(
        self, weights: Weights, visits: Visits, each_visit: bool, fade: float
    ) -> Iterator[tuple[Visits, Vectors]]:
        """Validate the arguments, then lazily pair each part of `visits` with its vectors."""
        decay, size = _validate_fade(fade), len(weights.visit_bias)
        self.vocabulary.check_visits(visits)

        def encode(part: Visits) -> tuple[Visits, Vectors]:
            encoder = _PartEncoder(weights, self.vocabulary, part, decay)
            vectors = np.zeros((len(part) if each_visit else part.n_patients, size), np.float32)
            for offsets in histories.split_patient_offsets(part.patient_offsets, size):
                rows = histories.select_visit_indices(offsets, each_visit)
                indices = (
                    slice(*offsets[[0, -1]]) if each_visit else _get_patient_indices(part, rows)
                )
                vectors[indices] = encoder.encode(offsets, rows)
            return part, vectors

        return map(encode, visits.parts(_MAX_PART_VALUES // max(size, 200)))


class _PartEncoder:
    """Encodes one in-memory part of the visits, a chunk of patients at a time."""

    def __init__(
        self, weights: Weights, vocabulary: Vocabulary, visits: Visits, fade: np.float32
    ) -> None:
        self.weights, self.fade = weights, fade
        self.matrix = vocabulary.encode_multi_hot(visits)
        self.demographics = DatedDemographics(vocabulary.demographics, visits)

    def encode(self, offsets: NDArray[Any], rows: NDArray[Any], elapsed_days: Any = 0) -> Vectors:
        """Return the history vectors `elapsed_days` after the sorted visits `rows` in `offsets`."""
        weights, matrix = self.weights, self.matrix
        sums = histories.compute_decayed_sums(
            matrix.indptr, matrix.indices, offsets, rows, weights.code_rows, self.fade
        )
        hidden = weights.activate_sums(sums)
        if (demographics := self.demographics.encode(rows, elapsed_days)).shape[1]:
            hidden = np.hstack([hidden, demographics])
        vectors: Vectors = hidden @ weights.kernel
        vectors += weights.visit_bias
        return np.maximum(vectors, 0, out=vectors)


def _get_patient_indices(visits: Visits, rows: NDArray[Any]) -> NDArray[Any]:
    return np.searchsorted(visits.patient_offsets, rows, "right") - 1


def _validate_fade(fade: float) -> np.float32:
    if not 0 <= fade <= 1:
        raise InputError(f"fade must be from 0 to 1, got {fade!r}")
    return np.float32(fade)
