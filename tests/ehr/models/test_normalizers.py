"""The estimate of the softmax normalizers, against their exact sum."""

import keras
import numpy as np
import pytest

from gensim_clinical.ehr.models import normalizers

pytestmark = pytest.mark.keras

RNG = np.random.default_rng(0)
CENTERS = RNG.uniform(0, 1, (400, 3))
WEIGHTS = RNG.integers(0, 4, 400).astype(float)
OFFSETS = RNG.normal(0, 0.3, 400)


def compute_exact_terms():
    """Return the sum and its gradient, where a center is not its own candidate."""
    odds = np.exp(CENTERS @ CENTERS.T + OFFSETS) * (1 - np.eye(len(CENTERS)))
    flows = odds * (WEIGHTS / odds.sum(axis=1))[:, None]
    return WEIGHTS @ np.log(odds.sum(axis=1)), (flows + flows.T) @ CENTERS


def estimate_terms(sample_size, monkeypatch):
    gradients = []
    monkeypatch.setattr(
        normalizers, "_attach_gradient", lambda _, gradient: gradients.append(gradient) or 0
    )
    inclusion = np.full(sample_size, sample_size / len(CENTERS))
    tensors = (
        keras.ops.convert_to_tensor(array, "float32")
        for array in (CENTERS, WEIGHTS, OFFSETS, inclusion)
    )
    total = normalizers.estimate_log_normalizers(*tensors, excludes_self=True, dtype="float32")
    return float(total), keras.ops.convert_to_numpy(gradients[0])


@pytest.mark.parametrize(("sample_size", "tolerance"), [(400, 1e-4), (200, 0.1)])
def test_every_center_gets_the_gradient_of_both_roles(sample_size, tolerance, monkeypatch):
    expected_total, expected_gradient = compute_exact_terms()
    total, gradient = estimate_terms(sample_size, monkeypatch)
    assert total == pytest.approx(expected_total, rel=tolerance / 10)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=tolerance)
