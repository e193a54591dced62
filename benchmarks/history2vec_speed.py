"""History2Vec's time and memory.

Usage: python benchmarks/history2vec_speed.py fit [CHECKOUT]
       python benchmarks/history2vec_speed.py scale [STEPS]

`fit` times the default `fit` of both models on the MEPS training patients, each in a new process.
Med2Vec is imported from CHECKOUT, a directory with another commit of this repository, if given.
`scale` trains for one epoch, or for STEPS steps, at the CHOA shape, and then predicts.
"""

import os
import sys
import time
from pathlib import Path

from harness import get_peak_gigabytes, print_table, run_in_subprocess

ROW_COUNTS = (1, 2_000, 20_000)
OBSERVED_DAYS = 3 * 365


def measure_call(function, *arguments, **options):
    """Return the result, and the wall-clock and CPU seconds."""
    start, cpu_start = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start, time.process_time() - cpu_start


def time_fit(class_name, checkout):
    if checkout:
        sys.path[:0] = [checkout, str(Path(checkout, "plugins"))]
    from history2vec_data import load_cohort

    import gensim_clinical

    cohort = load_cohort()
    visits = cohort.read_visits(~cohort.labels["is_test"])
    model = getattr(gensim_clinical, class_name).from_visits(visits)
    source = Path(gensim_clinical.__file__).parents[1].name
    return f"{class_name} from {source}", *measure_call(model.fit, visits, verbose=0)[1:]


def simulate_dated_visits(visit_count=None):
    """Return CHOA-shaped visits on random days, and the group of each code."""
    import med2vec_data
    import numpy as np
    import pandas as pd

    visits, groups = med2vec_data.simulate_visits("CHOA", visit_count)
    patients = np.repeat(np.arange(visits.n_patients), np.diff(visits.patient_offsets))
    days = np.random.default_rng(0).integers(OBSERVED_DAYS, size=len(visits))
    days, start = days[np.lexsort([days, patients])], np.datetime64("2020-01-01")
    ids = pd.Categorical.from_codes(patients, np.arange(visits.n_patients).astype(str))
    columns = {"patient": ids, "time": start + days, "observation_end": start + OBSERVED_DAYS}
    visits.ids = pd.DataFrame(columns)
    return visits, groups


def generate_scale_rows(step_count):
    from gensim_clinical import History2Vec

    def measure_row(name, *arguments, **options):
        result, *seconds = measure_call(*arguments, **options)
        return result, (name, *seconds, get_peak_gigabytes())

    visits, groups = run_in_subprocess(simulate_dated_visits)
    model, row = measure_row("from_visits", History2Vec.from_visits, visits, grouper=groups)
    yield row
    name = f"fit, {step_count or len(model.batches(visits)):,} steps"
    yield measure_row(name, model.fit, visits, epochs=1, steps_per_epoch=step_count, verbose=0)[1]
    frozen, codes = model.frozen(), ["c0", "g1", "c20000"]
    labels = visits.ids.rename(columns={"patient": "subject_id", "time": "prediction_time"})
    for row_count in ROW_COUNTS:
        at = labels.sample(row_count, random_state=0)
        yield measure_row(f"encode_patients, {row_count:,}", model.encode_patients, visits, at=at)[
            1
        ]
        yield measure_row(f"predict_risk, {row_count:,}", model.predict_risk, visits, codes, at=at)[
            1
        ]
    patient = visits.select([0])
    for name, scorer in ("History2Vec", model), ("FrozenHistory2Vec", frozen):
        scorer.predict_risk(patient, codes)
        yield measure_row(f"{name}, one patient's risk", scorer.predict_risk, patient, codes)[1]
    yield measure_row("explain_risk, one patient", frozen.explain_risk, patient, codes)[1]


if __name__ == "__main__":
    part, argument = [*sys.argv[1:], None][:2]
    if part == "fit":
        jobs = ("History2Vec", None), ("Med2Vec", argument and os.path.realpath(argument))
        rows = (run_in_subprocess(time_fit, *job) for job in jobs)
        print_table(["default fit", "seconds", "CPU seconds"], rows)
    else:
        header = ["call, prediction rows", "seconds", "CPU seconds", "peak memory so far (GB)"]
        print_table(header, generate_scale_rows(argument and int(argument)))
