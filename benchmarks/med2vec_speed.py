"""Med2Vec's training speed and memory, compared with the authors' dense formulation.

Usage: python benchmarks/med2vec_speed.py [CHOA] [CMS] [MEPS]

Each variant runs in a new process to isolate its peak memory. Ours are timed over a whole call of
`fit`, and the dense formulation by its median step.
"""

import sys
import time
from functools import partial

import med2vec_data
import numpy as np
from harness import (
    format_lower_bound,
    format_upper_bound,
    get_peak_gigabytes,
    print_table,
    run_in_subprocess,
    time_call,
)

# Model options, and the target speed-up over the dense formulation at the CHOA shape.
VARIANTS = {
    "dense": (None, None),
    'method="paper"': ({"method": "paper"}, 10),
    "default": ({}, 100),
}
VISIT_COUNT = 120_000
MEASUREMENT_SECONDS = 4


def measure_step_seconds(model, batches):
    """Return the median seconds per `fit` step, over a few seconds after compilation."""
    import keras

    end_times = []

    def record_step(batch, logs):
        float(logs["loss"])  # waits for the step
        end_times.append(time.perf_counter())
        model.stop_training = (
            len(end_times) > 2 and end_times[-1] - end_times[0] > MEASUREMENT_SECONDS
        )

    class Timer(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            record_step(batch, logs)

    model.fit(batches, epochs=1, verbose=0, callbacks=[Timer()])
    return float(np.median(np.diff(end_times)))


def measure_dense_throughput(visits, groups):
    """Return visits per second, with or without XLA, whichever is faster."""
    import keras
    from med2vec_dense import DenseBatches, DenseMed2Vec

    batches, best_throughput = DenseBatches(visits, groups, steps=min(100, len(visits) // 1000)), 0
    for xla in (True, False) if keras.backend.backend() == "tensorflow" else ("auto",):
        model = DenseMed2Vec(len(visits.codes), batches.group_count)
        model.compile(keras.optimizers.Adadelta(1.0, rho=0.95, epsilon=1e-6), jit_compile=xla)
        best_throughput = max(best_throughput, 1000 / measure_step_seconds(model, batches))
    return best_throughput


def measure_fit_seconds(model, visits, **options):
    """Return the seconds of a whole call of `fit` for one epoch, after a call that compiles."""
    fit = partial(model.fit, visits, epochs=1, verbose=0, **options)
    fit(steps_per_epoch=model.steps_per_execution + 1)
    return time_call(fit)[1]


def measure_variant(visits, groups, options):
    """Return visits per second and peak memory."""
    if options is None:
        return measure_dense_throughput(visits, groups), get_peak_gigabytes()
    from gensim_clinical import Med2Vec

    model = Med2Vec.from_visits(visits, grouper=groups, **options)
    return len(visits) / measure_fit_seconds(model, visits, batch_size=1000), get_peak_gigabytes()


def load_dataset(name):
    if name != "MEPS":
        return med2vec_data.simulate_visits(name, VISIT_COUNT)
    from gensim_clinical import load_grouper

    visits, ccs = med2vec_data.load_meps(), load_grouper("ccs")
    return visits, {code: (*ccs(code), code)[0] for code in visits.codes}


def generate_rows(name):
    visits, groups = run_in_subprocess(load_dataset, name)
    for variant, (options, target) in VARIANTS.items():
        throughput, memory = run_in_subprocess(measure_variant, visits, groups, options)
        if options is None:
            dense_throughput = throughput
        targets = ["", ""]
        if name == "CHOA" and target:
            targets = [
                format_lower_bound(throughput / dense_throughput, target),
                format_upper_bound(memory, 2.5),
            ]
        yield (
            name,
            variant,
            throughput,
            throughput / dense_throughput,
            targets[0],
            memory,
            targets[1],
        )


if __name__ == "__main__":
    header = ["data", "model", "visits/s", "x dense", "target", "peak GB", "target"]
    print_table(
        header,
        (row for name in sys.argv[1:] or ["CHOA", "CMS", "MEPS"] for row in generate_rows(name)),
    )
