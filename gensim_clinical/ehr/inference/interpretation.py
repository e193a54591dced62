"""Interpretation of Med2Vec's coordinates (sections 3.5 and 5 of the paper), as data frames."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError, check_minimum
from ..data.visits import Visits
from .code_vectors import CodeVectors
from .encoding import EncodingMixin

Array = NDArray[np.floating[Any]]
Coordinates = int | Iterable[int] | None


class InterpretationMixin(EncodingMixin):
    """The methods of `Med2Vec` that explain its vectors."""

    def top_codes(self, coordinates: Coordinates = None, *, topn: int = 10) -> pd.DataFrame:
        """List the codes with the largest values in each code coordinate.

        Parameters
        ----------
        coordinates
            One or several code coordinates. By default, all.
        topn
            The maximum number of codes per coordinate.

        Returns
        -------
        DataFrame
            The columns `coordinate`, `rank`, `code`, `description` and `value`.

        Raises
        ------
        InputError
            If a coordinate is out of range, or `topn` is less than 1.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> list(model.top_codes(0))
        ['coordinate', 'rank', 'code', 'description', 'value']
        """
        return _find_top_codes(self.wv, coordinates, topn)

    def top_coordinates(self, coordinates: Coordinates = None, *, topn: int = 5) -> pd.DataFrame:
        """List the code coordinates with the largest weights in each visit coordinate.

        Parameters
        ----------
        coordinates
            One or several visit coordinates. By default, all.
        topn
            The maximum number of code coordinates per visit coordinate.

        Returns
        -------
        DataFrame
            The columns `visit_coordinate`, `rank`, `coordinate` and `weight`, and the top `codes`
            of that coordinate with their `descriptions`.

        Raises
        ------
        InputError
            If a coordinate is out of range, or `topn` is less than 1.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> model.top_coordinates(1, topn=1)["coordinate"].tolist()
        [1]
        """
        wv, kernel = self.wv, self._get_weights().kernel
        rows = [
            (coordinate, *entry)
            for coordinate in _resolve_coordinates(coordinates, kernel.shape[1])
            for entry in _rank_values(kernel[: wv.vector_size, coordinate], topn)
        ]
        frame = pd.DataFrame(rows, columns=["visit_coordinate", "rank", "coordinate", "weight"])
        return _add_top_codes(frame, wv)

    def influence(self, classifier: Any) -> pd.DataFrame:
        """Compute how much each code coordinate can raise a linear model's score (equation 5).

        Parameters
        ----------
        classifier
            A fitted linear model of visit vectors with one outcome, or its coefficients.

        Returns
        -------
        DataFrame
            A row per code coordinate, by descending `influence`, with its top `codes` and their
            `descriptions`.

        Raises
        ------
        InputError
            If `classifier` does not have one coefficient per visit coordinate.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> len(model.influence([1, 0, 0]))
        4
        """
        wv, weights = self.wv, self._get_weights()
        coefficients = _get_coefficients(classifier, len(weights.visit_bias))
        direction = np.maximum(weights.kernel[: wv.vector_size] @ coefficients, 0)
        # The largest activation that a single code can cause in each coordinate.
        max_activations = weights.activate_sums(weights.code_rows[1 : len(wv) + 1].max(axis=0))
        values = direction / (np.linalg.norm(direction) or 1) * max_activations
        frame = pd.DataFrame({"coordinate": np.arange(len(values)), "influence": values})
        return _add_top_codes(frame.sort_values("influence", ascending=False, kind="stable"), wv)

    def contributions(
        self,
        visits: Visits,
        visit: int | None = None,
        *,
        patient: int | None = None,
        classifier: Any = None,
    ) -> pd.DataFrame:
        """Attribute one visit's vector, or its score, to the visit's codes.

        Parameters
        ----------
        visits
            The visits.
        visit
            The index of the visit to explain, which is its row in `encode`. With `patient`, the
            index among that patient's visits, by default the last.
        patient
            The index of a patient, which is their row in `encode_patients`.
        classifier
            A fitted linear model of visit vectors with one outcome, or its coefficients.

        Returns
        -------
        DataFrame
            The columns `code`, `description` and `contribution`. Contributions sum to 1 or, with
            `classifier`, to its score minus its intercept. The columns `patient` and `visit` are
            the indices in `visits` of the explained patient and visit.

        Raises
        ------
        InputError
            If an index is out of range, or `classifier` has the wrong number of coefficients.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["b", "c"]]])
        >>> model = Med2Vec.from_visits(visits, code_size=4, visit_size=3)
        >>> sorted(model.contributions(visits, 0)["code"])
        ['(baseline)', 'a', 'b']
        """
        patient_index, visit_index = _resolve_visit(visits, visit, patient)
        visits, visit = visits._locate_visit(visit_index)
        vocabulary, weights = self.vocabulary, self._get_weights()
        # A code of the other ICD revision has a row for each of its equivalents.
        codes = [code for code in visits[visit] for _ in vocabulary.get_ids(code)]
        ids = [code_id for code in visits[visit] for code_id in vocabulary.get_ids(code)]
        # A second spelling of one code contributes nothing.
        ids = [0 if code_id in ids[:index] else code_id for index, code_id in enumerate(ids)]
        labels = list(zip(codes, map(vocabulary.get_description, ids), strict=True))

        # With each unit's ratio of output to input fixed for this visit, the encoder is linear.
        code_vectors, code_size = weights.code_rows[ids], len(weights.code_bias)
        sums = code_vectors.sum(axis=0)
        inputs = sums + weights.code_bias
        gains = weights.activate_sums(sums) / np.where(inputs > 0, inputs, 1)
        kernel = weights.kernel[:code_size] * gains[:, None]
        terms = [*(code_vectors @ kernel), weights.code_bias @ kernel + weights.visit_bias]
        labels.append(("(baseline)", "The model's biases"))
        if len(demographics := vocabulary.encode_demographics(visits)[visit]):
            terms.append(demographics @ weights.kernel[code_size:])
            labels.append(("(demographics)", "All demographic columns"))
        vector = np.maximum(np.sum(terms, axis=0), 0)
        if classifier is None:
            direction = vector / (vector @ vector or 1)
        else:
            direction = _get_coefficients(classifier, len(vector))
        frame = pd.DataFrame(labels, columns=["code", "description"])
        frame["contribution"] = np.array(terms) @ (direction * (vector > 0))
        frame["patient"], frame["visit"] = patient_index, visit_index
        return frame.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)


def _resolve_visit(visits: Visits, visit: int | None, patient: int | None) -> tuple[int, int]:
    """Return the indices in `visits` of the selected patient and visit."""
    offsets, candidates = visits._read_patient_offsets(), range(len(visits))
    if patient is not None:
        patient = _select_index("patient", patient, range(visits.n_patients))
        candidates, visit = range(*offsets[patient : patient + 2]), -1 if visit is None else visit
    visit = _select_index("visit", visit, candidates)
    return int(np.searchsorted(offsets, visit, "right")) - 1, visit


def _select_index(name: str, index: int | None, candidates: range) -> int:
    if index is None or index not in range(-len(candidates), len(candidates)):
        raise InputError(
            f"{name} must be an index among {len(candidates):,} {name}s, got {index!r}"
        )
    return candidates[int(index)]


def _find_top_codes(wv: CodeVectors, coordinates: Coordinates, topn: int) -> pd.DataFrame:
    rows = [
        (coordinate, rank, code := wv.index_to_key[index], wv.describe(code), value)
        for coordinate in _resolve_coordinates(coordinates, wv.vector_size)
        for rank, index, value in _rank_values(wv.vectors[:, coordinate], topn)
    ]
    return pd.DataFrame(rows, columns=["coordinate", "rank", "code", "description", "value"])


def _rank_values(values: Array, topn: int) -> list[tuple[int, int, float]]:
    """Return the rank, index and value of the `topn` largest positive values."""
    check_minimum(1, topn=topn)
    order = np.argsort(-values, kind="stable")[:topn]
    return [
        (rank, int(index), float(values[index]))
        for rank, index in enumerate(order, 1)
        if values[index] > 0
    ]


def _add_top_codes(frame: pd.DataFrame, wv: CodeVectors) -> pd.DataFrame:
    """Add the three top codes of each row's code coordinate."""
    top = _find_top_codes(wv, frame["coordinate"].unique(), 3).groupby("coordinate")
    for name, column in [("codes", "code"), ("descriptions", "description")]:
        joined = top[column].agg(lambda texts: " | ".join(filter(None, texts)))
        frame[name] = joined.reindex(frame["coordinate"], fill_value="").to_numpy()
    return frame.reset_index(drop=True)


def _resolve_coordinates(coordinates: Coordinates, size: int) -> list[int]:
    if coordinates is None:
        return list(range(size))
    selected = list(coordinates) if isinstance(coordinates, Iterable) else [coordinates]
    if not all(coordinate in range(size) for coordinate in selected):
        raise InputError(f"a coordinate must be from 0 to {size - 1}, got {coordinates!r}")
    return [int(coordinate) for coordinate in selected]


def _get_coefficients(classifier: Any, size: int) -> Array:
    weights = np.asarray(getattr(classifier, "coef_", classifier))
    if weights.size != size or weights.dtype.kind not in "fiu":
        raise InputError(
            f"classifier must be a fitted linear model of one outcome, or its {size} weights, one "
            f"for each visit coordinate; got a {type(classifier).__name__} of shape {weights.shape}"
        )
    return weights.ravel().astype(np.float64)
