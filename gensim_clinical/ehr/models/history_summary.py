"""The weights of History2Vec that are statistics of its predictions, computed after training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ..data.history_batches import HistoryBatches
from ..inference.history_predictor import HistoryPredictor

_CHUNK_ROW_COUNT, _MAX_CHUNK_COUNT = 512, 48


def compute_summary_weights(
    predictor: HistoryPredictor, batches: HistoryBatches, seed: int | None
) -> dict[str, NDArray[Any]]:
    """Return `projection`, `projection_offset` and `overlap`, from sampled prediction times."""
    target_count, vector_size = predictor.weights["projection"].shape
    term_products, residual_products = np.zeros((2, target_count, target_count))
    term_sums = np.zeros(target_count)
    chunk_count = min(-(-batches.visits.n_patients // _CHUNK_ROW_COUNT), _MAX_CHUNK_COUNT)
    for chunk in range(chunk_count):
        examples = batches.draw_summary_examples(chunk, chunk_count, _CHUNK_ROW_COUNT)
        network = predictor.run_network(examples)
        terms = network.compute_summary_terms()
        term_sums += terms.sum(axis=0)
        term_products += terms.T @ terms
        days = np.minimum(examples["follow_up"], predictor.targets.reference_days)
        is_recorded = examples["delays"] <= days[network.pair_rows]
        negated_risks = np.expm1(-predictor.compute_cumulative_hazards(network, days))
        residuals = network.add_pairs(negated_risks, is_recorded.astype(np.float32))
        residual_products += residuals.T @ residuals

    row_count = chunk_count * _CHUNK_ROW_COUNT
    means = term_sums / row_count
    covariance = term_products / row_count - np.outer(means, means)
    projection = _compute_projection(
        covariance, predictor.targets.patient_counts, vector_size, seed
    )
    # The excess probability of each column's target, given the row's. Adding 1 shrinks rare ones.
    overlap = residual_products / (residual_products.diagonal()[:, None] + 1)
    return {"projection": projection, "projection_offset": -means @ projection, "overlap": overlap}


def _compute_projection(
    covariance: NDArray[Any], patient_counts: list[int], size: int, seed: int | None
) -> NDArray[Any]:
    """Return a map to the randomly rotated principal components, weighting targets by frequency.

    The rotation gives all coordinates a similar variance, so standardizing them preserves the
    spectrum, and a regularized model with few labels relies on the leading components.
    """
    scales, count = np.sqrt(patient_counts), len(covariance)
    variances, components = linalg.eigh(
        covariance * np.outer(scales, scales), subset_by_index=[max(count - size, 0), count - 1]
    )
    # The sign of an eigenvector is arbitrary, and can differ between machines.
    components *= np.sign(components[abs(components).argmax(axis=0), np.arange(len(variances))])
    rotation = linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]
    components *= scales[:, None] * np.sqrt(size / max(variances.sum(), 1e-12))
    return np.asarray(components @ rotation[: len(variances)])
