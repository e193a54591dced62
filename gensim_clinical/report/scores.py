"""Selects the parts of evaluation results that the page may show."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..evaluation.result import THIS_MODEL, Result
from ..evaluation.visits.calibration import CALIBRATION_KEYS
from ..vectors.keyed_vectors import MIN_PATIENTS


def serialize_results(results: Any, min_patients: int) -> list[dict[str, Any]]:
    """Return each result's scores, calibration and scalar details. Others may identify patients."""
    results = [results] if isinstance(results, Result) else results
    pairs = results.items() if isinstance(results, Mapping) else (("", item) for item in results)
    serialized = []
    for heading, result in pairs:
        if not isinstance(result, Result):
            raise InputError(f"results must be Result objects, got {type(result).__name__}")
        fields = result.to_dict()
        serialized.append(
            {
                "heading": str(heading or result.evaluator or "Scores"),
                "evaluator": result.evaluator,
                "metrics": list(fields["metrics"]),
                "models": [
                    _serialize_model(name, scores, max(min_patients, MIN_PATIENTS))
                    for name, scores in [(THIS_MODEL, fields), *fields["baselines"].items()]
                ],
                "details": [
                    [name, value]
                    for name, value in fields["details"].items()
                    if isinstance(value, str | int | float)
                ],
            }
        )
    return serialized


def _serialize_model(name: str, fields: dict[str, Any], min_patients: int) -> dict[str, Any]:
    bins = list(zip(*(fields["details"].get(key, ()) for key in CALIBRATION_KEYS), strict=False))
    shown_bins = [
        {"predicted": predicted, "observed": observed, "patients": patient_count}
        for predicted, observed, patient_count in bins
        if patient_count >= min_patients
    ]
    return {
        "name": name,
        "metrics": fields["metrics"],
        "intervals": fields["intervals"],
        "bins": shown_bins,
        "excludedBinCount": len(bins) - len(shown_bins),
    }
