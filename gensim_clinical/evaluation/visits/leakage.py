"""Detection of data leakage: training on held-out patients, and encoding from future visits."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ehr.codes.keys import CodeIndex
from ...ehr.data.partial_visits import truncate_patients
from ...ehr.data.prediction_times import HistoryRows
from ...ehr.data.visits import Visits
from ...errors import InputError
from ...segments import compute_offsets, gather_segments
from ...vectors.privacy import get_key_counts
from ..lookup import get_training_counts
from .softmax import Matrix
from .splits import PatientSplit

_MAX_CHECKED_PATIENTS = 200


def check_held_out(model: Any, split: PatientSplit, allow_seen: bool) -> str:
    """Return the `held_out` detail: whether `model` was trained without the held-out patients.

    Unless `allow_seen`, evidence of leakage raises an error, and no evidence either way warns.
    """
    leak = _describe_overlap(split.training, split.all_held_out) if split.is_predefined else ""
    if not leak and isinstance(model, str):
        return "yes: trained here, on the training patients"
    wv = getattr(model, "wv", model)
    if not leak and (model_counts := get_training_counts(wv)) is not None:
        index = CodeIndex(map(str, wv.index_to_key))
        training_counts = _count_keys(split.training, index, len(model_counts))
        total_counts = training_counts + _count_keys(split.all_held_out, index, len(model_counts))
        # A Med2Vec can be fitted on visits other than those that its vocabulary was built from.
        if (fitted_counts := get_key_counts(wv, "fitted")) is not None:
            model_counts = np.maximum(model_counts, fitted_counts)
        if np.array_equal(model_counts, training_counts):
            return "yes: the model's code counts are those of the training patients"
        if (model_counts <= total_counts).all() and (model_counts > training_counts).any():
            leak = "the model's code counts show that it was trained on held-out patients"
    if leak and not allow_seen:
        raise InputError(
            f"{leak}: train it on the first part of visits.split(held_out, seed=seed), as "
            "train-visits --validation does; allow_seen=True scores it anyway, and reports the leak"
        )
    if leak:
        return f"NO, so the scores may flatter: {leak}"
    warning = "nothing in the model shows that it was trained without the held-out patients"
    if not allow_seen:
        warnings.warn(warning, stacklevel=5)
    return f"not confirmed: {warning}"


def _count_keys(visits: Visits, index: CodeIndex, key_count: int) -> NDArray[Any]:
    """Return the number of visits that contain each key of `index`."""
    rows = [key_count if row is None else row for row in map(index.find_index, visits.codes)]
    return np.bincount(np.array(rows, int), visits.code_counts(), key_count + 1)[:key_count]


def _describe_overlap(training: Visits, held_out: Visits) -> str:
    """Describe the patients in both sets, or return "". Without ids, records are compared."""
    if _has_patient_ids(training) and _has_patient_ids(held_out):
        held_out_ids = set(_iterate_patient_ids(held_out))
        count = len(held_out_ids.intersection(_iterate_patient_ids(training)))
        return f"{count:,} patient ids are in both visits and held_out" if count else ""
    hashes = Counter(_hash_records(held_out))
    # Short records can be equal by chance, so only a match of every record is evidence.
    if hashes and hashes <= Counter(filter(hashes.__contains__, _hash_records(training))):
        return "every held-out patient's record is also that of a training patient"
    return ""


def _has_patient_ids(visits: Visits) -> bool:
    ids = next(visits.parts()).ids
    return ids is not None and "patient" in ids


def _iterate_patient_ids(visits: Visits) -> Iterator[Any]:
    for part in visits.parts():
        ids: Any = part.ids
        yield from ids["patient"].unique().tolist()


def _hash_records(visits: Visits) -> Iterator[int]:
    """Yield a hash of each patient's sequence of code sets."""
    code_hashes = np.array([hash(code) for code in visits.codes], np.int64)
    for part in visits.parts():
        cumulative = np.append(0, np.cumsum(code_hashes[part.code_ids]))
        visit_hashes = np.diff(cumulative[part.visit_offsets])
        for record in np.split(visit_hashes, part.patient_offsets[1:-1]):
            yield hash(record.tobytes())


def check_causality(encode: Callable[[Visits], Matrix], visits: Visits, features: Matrix) -> None:
    """Verify that `features`, which is `encode(visits)`, does not depend on future visits.

    The first half of some patients' visits is encoded again, and must give the same rows.
    """
    lengths = np.diff(visits.patient_offsets)
    patients = np.flatnonzero(lengths > 1)[:_MAX_CHECKED_PATIENTS][::-1]
    prefixes, prefix_rows = _select_prefixes(visits, patients, lengths[patients] // 2)

    def is_reproduced(subset: Visits, rows: NDArray[Any]) -> bool:
        with warnings.catch_warnings(action="ignore"):  # the first call has emitted them
            actual = encode(subset)[np.flatnonzero(np.isin(rows, prefix_rows))]
        return _is_close(actual, features[prefix_rows])

    if len(patients) and not is_reproduced(prefixes, prefix_rows):
        _report_difference(is_reproduced(*_select_prefixes(visits, patients, lengths[patients])))


def check_history_causality(
    encode_rows: Callable[[Visits, NDArray[Any]], Matrix],
    visits: Visits,
    histories: HistoryRows,
    times: NDArray[np.datetime64],
    features: Matrix,
) -> None:
    """Verify that `features`, a row per history, does not depend on records after `times`."""
    order = np.argsort(times, kind="stable")
    order = order[histories.visit_counts[order] > 0]
    # Each patient's earliest row has the most later visits.
    rows = order[np.unique(histories.patients[order], return_index=True)[1]][:_MAX_CHECKED_PATIENTS]
    if not len(rows):
        return
    selected = visits.select(histories.patients[rows])
    truncated = truncate_patients(selected, np.arange(len(rows)), times[rows])
    with warnings.catch_warnings(action="ignore"):  # the first call has emitted them
        if _is_close(encode_rows(truncated, rows), features[rows]):
            return
        is_deterministic = _is_close(encode_rows(selected, rows), features[rows])
    _report_difference(is_deterministic)


def _is_close(actual: Matrix, expected: Matrix) -> bool:
    tolerance = 0.01 * abs(expected).max()  # half-precision results vary with the batch size
    return bool(actual.shape == expected.shape and abs(actual - expected).max() <= tolerance)


def _report_difference(is_deterministic: bool) -> None:
    """Raise or warn, because removing later visits changed an encoder's vectors."""
    if is_deterministic:
        raise InputError(
            "the encoder's vector for a visit changed when later visits were removed: it "
            "must depend only on that visit and the patient's earlier ones"
        )
    warnings.warn(
        "the encoder is not deterministic, so its independence of later visits cannot be checked",
        stacklevel=9,
    )


def _select_prefixes(
    visits: Visits, patients: NDArray[Any], lengths: NDArray[Any]
) -> tuple[Visits, NDArray[Any]]:
    """Return the first `lengths` visits of `patients`, and their indices in `visits`."""
    offsets = compute_offsets(lengths)
    rows = np.repeat(visits.patient_offsets[patients] - offsets[:-1], lengths)
    rows += np.arange(offsets[-1])
    positions, visit_offsets = gather_segments(visits.visit_offsets, rows)
    fields = visits._get_code_fields(positions) | visits._get_frame_rows(rows)
    prefixes = Visits(visits.codes, visit_offsets=visit_offsets, patient_offsets=offsets, **fields)
    return prefixes, rows
