"""History2Vec's hyperparameters and initial weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import check_limit, check_minimum
from ..codes.descriptions import CompositionWeights
from ..data.history_packing import CHANNEL_COUNT
from ..data.history_targets import HistoryTargets
from ..inference.history_network import EncoderSizes
from .initialization import initialize_from_descriptions

MAX_SIZE = 4096


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    """All fields are saved, so changing a default does not affect saved models."""

    code_size: int
    vector_size: int
    seed: int | None
    hidden_size: int = 256
    state_size: int = 128
    #: The weight of a code's description in its vector.
    beta: float = 10
    dropout: float = 0.15
    #: The weight of the squared weights, relative to the summed loss of all patients.
    l2: float = 8

    def __post_init__(self) -> None:
        sizes = {"code_size": self.code_size, "vector_size": self.vector_size}
        check_minimum(1, **sizes)
        for name, size in sizes.items():
            check_limit(name, size, MAX_SIZE)


def create_initial_weights(
    sizes: EncoderSizes, targets: HistoryTargets, composition: CompositionWeights, seed: int | None
) -> tuple[CompositionWeights, list[NDArray[Any]], dict[str, NDArray[Any]]]:
    """Return the composition to train with, the code and word rows, and the nonzero weights."""
    rng, shapes = np.random.default_rng(seed), sizes.get_trainable_shapes()
    word_noise = rng.uniform(-0.01, 0.01, (sizes.word_count, sizes.code_size))
    composition, *rows = initialize_from_descriptions(composition, word_noise, rng, seed)
    weights: dict[str, NDArray[Any]] = {
        name: rng.normal(0, scale / shapes[name][0] ** 0.5, shapes[name])
        for name, scale in [
            ("channel_gate", 1),
            ("code_kernel", 0.6),
            ("context_kernel", 0.6),
            ("state_kernel", 0.6),
            ("target_kernel", 0.1),
            ("recurrence_basis", 1),
        ]
    }
    weights["recurrence_basis"][:, :CHANNEL_COUNT] = np.eye(CHANNEL_COUNT)
    counts = np.array(targets.patient_counts, float)
    log_rates = np.log(counts / targets.observed_days)
    weights["hazard_bias"] = np.repeat(log_rates[:, None], targets.interval_count, axis=1)
    visit_counts = counts[: len(targets.names)]
    weights["visit_bias"] = np.log(visit_counts / visit_counts.sum())
    # A random projection makes the encoder trainable even before `fit` has computed one.
    directions = rng.normal(size=(sizes.target_count, sizes.vector_size))
    weights["projection"] = directions * np.sqrt(counts / counts.sum())[:, None]
    return composition, [array for array in rows if array.size], weights
