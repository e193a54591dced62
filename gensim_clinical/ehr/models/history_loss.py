"""History2Vec's losses: the time to each target's next record, and the next visit's targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from keras import ops

from ..inference.history_network import HistoryNetwork
from ..inference.history_predictor import MAX_LOG_HAZARD
from .losses import Tensor, sum_segments

Batch = Mapping[str, Tensor]


def count_loss_rows(batch: Batch, visit_target_count: int) -> tuple[Tensor, Tensor]:
    """Return the number of rows with follow-up, and the number with a next visit."""
    label_counts = _count_visit_labels(batch, visit_target_count)[1]
    has_follow_up = ops.cast(batch["follow_up"] > 0, "float32")
    return ops.sum(has_follow_up), ops.sum(ops.minimum(label_counts, 1))


def sum_hazard_loss(
    network: HistoryNetwork, batch: Batch, hazard_bias: Any, interval_bounds: Sequence[int]
) -> Tensor:
    """Return the negative log-likelihood of the interval in which each target is next recorded.

    Most targets are neither in a row's history nor recorded later. Their loss is a sum of hazards
    that factorizes, so there is no rows x targets x intervals tensor. The pairs then correct it.
    """
    bounds = np.array(interval_bounds, np.float32)
    starts, ends = ops.convert_to_tensor(bounds[:-1]), ops.convert_to_tensor(bounds[1:])
    exposures = ops.relu(ops.minimum(batch["follow_up"][:, None], ends) - starts)
    row_terms, pair_terms = network.compute_interval_terms()
    row_factors = _exponentiate_terms(row_terms) * exposures
    target_factors = _exponentiate_terms(hazard_bias)
    row_hazards = ops.matmul(_exponentiate_terms(network.dense_terms), target_factors) * row_factors

    factors = ops.take(row_factors, network.pair_rows, axis=0)
    factors = factors * ops.take(target_factors, network.pair_targets, axis=0)
    counted_hazards = factors * _exponentiate_terms(network.pair_dense_terms)[:, None]
    terms = (network.pair_dense_terms + network.recurrence_terms)[:, None] + pair_terms
    hazards, delays = factors * _exponentiate_terms(terms), batch["delays"][:, None]
    event_losses = -ops.log(1e-12 - ops.expm1(-hazards))
    losses = ops.where(delays > ends, hazards, ops.where(delays > starts, event_losses, 0.0))
    is_pair = batch["target_pairs"][:, :1] >= 0
    return ops.sum(row_hazards) + ops.sum(ops.where(is_pair, losses - counted_hazards, 0.0))


def sum_visit_loss(network: HistoryNetwork, batch: Batch) -> Tensor:
    """Return the cross-entropy of the next visit, whose targets share a total weight of 1."""
    logits = network.compute_visit_logits()
    width = logits.shape[1]
    labels, label_counts = _count_visit_labels(batch, width)
    indices = network.pair_rows * width + ops.minimum(network.pair_targets, width - 1)
    label_logits = ops.take(ops.reshape(logits, (-1,)), indices, axis=0)
    label_weights = labels / ops.take(ops.maximum(label_counts, 1), network.pair_rows, axis=0)
    normalizers = ops.logsumexp(logits, axis=1) * ops.minimum(label_counts, 1)
    return ops.sum(normalizers) - ops.sum(label_weights * label_logits)


def _count_visit_labels(batch: Batch, visit_target_count: int) -> tuple[Tensor, Tensor]:
    """Return whether each pair is a label of the next-visit head, and each row's label count."""
    pairs = batch["target_pairs"]
    labels = ops.where(pairs[:, 1] < visit_target_count, batch["is_next"], 0.0)
    return labels, sum_segments(labels, pairs[:, 0], ops.shape(batch["context"])[0])


def _exponentiate_terms(terms: Tensor) -> Tensor:
    return ops.exp(ops.minimum(terms, MAX_LOG_HAZARD))
