"""Feature extraction: one row per visit, from any kind of model or a baseline's name."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from gensim.models import Word2Vec
from numpy.typing import NDArray
from scipy import sparse

from ...ehr.codes.keys import CodeIndex
from ...ehr.data.demographics import check_columns, encode_columns, fit_encodings
from ...ehr.data.visits import Visits
from ...ehr.inference.code_vectors import CodeVectors
from ...errors import InputError
from ...segments import compute_offsets
from ..baselines.counting import OneHot, encode_multi_hot
from ..baselines.visits import train_baseline
from .leakage import check_causality
from .softmax import Matrix
from .splits import PatientSplit, get_patient_indices

#: In a history, a visit's weight is multiplied by this factor at each later visit.
_DECAY = 0.8
_MAX_HISTORY_LENGTH = 40


def extract_features(
    model: Any, split: PatientSplit, history: bool
) -> tuple[Matrix, NDArray[np.bool_]]:
    """Return the features of the held-out visits, and a mask of those that the model covers."""
    if isinstance(model, str):
        model = train_baseline(model, split.training, seed=split.seed)
    if isinstance(model, Word2Vec):  # the `encode` of a text model takes notes, not visits
        model = model.wv
    visits = copy(split.held_out)
    visits.outcomes = None  # an encoder must not have access to the labels
    table = build_code_table(getattr(model, "wv", model), visits.codes)
    encode = getattr(model, "encode", model if table is None else None)

    if history and hasattr(model, "encode_patients"):
        features = _run_encoder(partial(model.encode_patients, each_visit=True), visits)
    elif hasattr(model, "predict_risk"):
        raise InputError(
            "History2Vec encodes histories, not single visits: pass history=True, or score its "
            "code vectors as model.wv"
        )
    elif encode is None or callable(encode):
        features = _run_encoder(encode, visits) if encode else encode_multi_hot(visits) @ table
        features = compute_decayed_history(visits) @ features if history else features
    else:
        raise InputError(
            "model must be KeyedVectors, have .wv or .encode(visits), be a function of visits or "
            f"be a baseline's name, got a {type(model).__name__}"
        )
    if table is None:
        is_covered = mask_nonzero_rows(features)
    else:
        is_covered = encode_multi_hot(visits) @ mask_nonzero_rows(table) > 0
    check_coverage(is_covered)
    # An encoder handles the demographics itself.
    return features if encode else _append_demographics(features, split), is_covered


def check_coverage(is_covered: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `is_covered`, unless no row has a code in the model's vocabulary."""
    if not is_covered.any():
        raise InputError("no code of these visits is in the vocabulary: check their code system")
    return is_covered


def validate_features(output: Any, row_count: int, row_name: str) -> Matrix:
    """Return an encoder's `output` as float32, if it is a finite matrix of `row_count` rows."""
    is_sparse = sparse.issparse(output)
    matrix = (sparse.csr_array if is_sparse else np.asarray)(output, dtype=np.float32)
    if matrix.ndim != 2 or matrix.shape[0] != row_count or not matrix.shape[1]:
        raise InputError(
            f"the encoder must return a row for each of {row_count:,} {row_name}, "
            f"got the shape {matrix.shape}"
        )
    if not np.isfinite(matrix.data if is_sparse else matrix).all():
        raise InputError("the encoder's vectors contain NaN or infinity")
    return matrix


def compute_decayed_history(visits: Visits) -> sparse.csr_array:
    """Return the (visits, visits) weights of each patient's exponential moving average."""
    indices = np.arange(len(visits))
    patient_starts = visits.patient_offsets[get_patient_indices(visits)]
    lengths = np.minimum(indices - patient_starts + 1, _MAX_HISTORY_LENGTH)
    rows, offsets = np.repeat(indices, lengths), compute_offsets(lengths)
    lags = np.arange(len(rows)) - offsets[rows]
    weights = (_DECAY**lags * (1 - _DECAY) / (1 - _DECAY ** lengths[rows])).astype(np.float32)
    return sparse.csr_array((weights, rows - lags, offsets), shape=(len(visits), len(visits)))


def mask_nonzero_rows(matrix: Matrix) -> NDArray[np.bool_]:
    return np.asarray(abs(matrix).sum(axis=1) > 0)


def build_code_table(wv: Any, codes: Sequence[str]) -> Matrix | None:
    """Return a vector, or zeros, for each of `codes`; None if `wv` has no code vectors."""
    if isinstance(wv, OneHot):
        return wv.build_table(codes)
    if not hasattr(wv, "key_to_index"):
        return None
    index = CodeIndex(map(str, wv.index_to_key))
    table = np.zeros((len(codes), wv.vector_size), np.float32)
    for row, code in zip(table, codes, strict=True):
        if (position := index.find_index(code)) is not None:
            row[:] = wv.vectors[position]
        elif isinstance(wv, CodeVectors) and code in wv:  # composed from its description
            row[:] = wv.get_vector(code)
    if not np.isfinite(table).all():
        raise InputError("the model's code vectors contain NaN or infinity")
    return table


def _append_demographics(features: Matrix, split: PatientSplit) -> Matrix:
    """Scale `features` to the norm of multi-hot vectors, and append the demographics."""
    check_columns(columns := fit_encodings(split.training), split.held_out)
    demographics = encode_columns(columns, split.held_out)
    if not demographics.shape[1]:
        return features
    fitting_rows = np.flatnonzero(split.patients >= split.scored_count)
    code_count = np.diff(split.held_out.visit_offsets)[fitting_rows].sum()
    squared_norm = (features[fitting_rows] ** 2).sum()
    features = features * np.float32(np.sqrt(code_count / (squared_norm or 1)))
    if sparse.issparse(features):
        return sparse.hstack([features, sparse.csr_array(demographics)], format="csr")
    return np.hstack([features, demographics])


def _run_encoder(encode: Callable[[Visits], Any], visits: Visits) -> Matrix:
    """Return `encode(visits)` after validating its shape, its values and its causality."""

    def encode_validated(subset: Visits) -> Matrix:
        return validate_features(encode(subset), len(subset), "visits")

    features = encode_validated(visits)
    check_causality(encode_validated, visits, features)
    return features
