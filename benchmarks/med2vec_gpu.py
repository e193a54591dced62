"""Med2Vec and History2Vec on a GPU: a whole call of `fit` for one epoch at the CHOA shape.

Usage: python benchmarks/med2vec_gpu.py [VISITS [BACKEND ...]]

The backends default to JAX and PyTorch, and each runs in a new process. The gap is the largest
relative difference of Med2Vec's losses from those on the CPU.
"""

import os
import sys

import med2vec_data
import numpy as np
from harness import format_upper_bound, print_table, run_in_subprocess
from history2vec_speed import simulate_dated_visits
from med2vec_speed import measure_dense_throughput, measure_fit_seconds

CPU_ONLY_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
LOSS_VISIT_COUNT = 10_000


def compute_losses(visit_count, environment):
    """Return the device, and the losses of two epochs and a final evaluation."""
    os.environ.update(environment)
    from gensim_clinical import Med2Vec

    visits, groups = med2vec_data.simulate_visits("CHOA", min(visit_count, LOSS_VISIT_COUNT))
    model = Med2Vec.from_visits(visits, grouper=groups)
    history = model.fit(visits, batch_size=1000, epochs=2, verbose=0).history
    losses = [*history["loss"], model.evaluate(visits, batch_size=1000, verbose=0)[0]]
    return str(model.encoder.table.value.device), losses


def measure_backend(visit_count):
    """Return the seconds per epoch of the dense formulation and of both models."""
    from gensim_clinical import History2Vec, Med2Vec

    visits, groups = simulate_dated_visits(visit_count)
    dense_seconds = len(visits) / measure_dense_throughput(visits, groups)
    models = (cls.from_visits(visits, grouper=groups) for cls in (Med2Vec, History2Vec))
    return dense_seconds, *(measure_fit_seconds(model, visits) for model in models)


def generate_rows(visit_count, backends):
    for backend in backends:
        os.environ["KERAS_BACKEND"] = backend
        _, expected = run_in_subprocess(compute_losses, visit_count, CPU_ONLY_ENVIRONMENT)
        device, actual = run_in_subprocess(compute_losses, visit_count, {})
        gap = float(np.abs(np.divide(actual, expected) - 1).max())
        dense, med2vec, history2vec = run_in_subprocess(measure_backend, visit_count)
        targets = [format_upper_bound(gap, 0.001), format_upper_bound(med2vec, 2)]
        targets = "; ".join(targets[: 2 if backend == "jax" else 1])
        yield backend, device, dense, med2vec, dense / med2vec, gap, targets, history2vec


if __name__ == "__main__":
    visit_count = int(sys.argv[1]) if sys.argv[1:] else med2vec_data.SHAPES["CHOA"]["visits"]
    header = "backend", "device", "dense (s)", "Med2Vec (s)", "x dense", "gap", "targets"
    rows = generate_rows(visit_count, sys.argv[2:] or ["jax", "torch"])
    print_table([*header, "History2Vec (s)"], rows)
