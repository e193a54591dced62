"""Calibration: the predicted risk and the observed rate, in quantile bins of the predicted risk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...vectors.keyed_vectors import MIN_PATIENTS

#: The keys in `Result.details` of each bin's mean risk, fraction of positives and patient count.
CALIBRATION_KEYS = "calibration_predicted", "calibration_observed", "calibration_patients"
_MAX_BIN_COUNT = 10


def compute_calibration(
    risks: NDArray[Any], labels: NDArray[np.bool_], patients: NDArray[Any]
) -> dict[str, list[Any]]:
    """Return `CALIBRATION_KEYS` for the finest bins that each have `MIN_PATIENTS` patients.

    Rows with equal risks share a bin. With fewer patients in total, the result is empty.
    """
    for bin_count in range(_MAX_BIN_COUNT, 0, -1):
        edges = np.quantile(risks, np.arange(1, bin_count) / bin_count)
        bins = edges.searchsorted(risks)
        masks = [bins == index for index in np.unique(bins)]
        patient_counts = [len(np.unique(patients[mask])) for mask in masks]
        if min(patient_counts) >= MIN_PATIENTS:
            predicted, observed = (
                [float(f"{values[mask].mean():.3g}") for mask in masks]
                for values in (risks, labels)
            )
            return dict(zip(CALIBRATION_KEYS, (predicted, observed, patient_counts), strict=True))
    return {}
