"""Time the interactive calls of Med2Vec and History2Vec: one query, one visit, one patient.

Usage: python benchmarks/med2vec_calls.py [CHECKOUT]

CHECKOUT is a directory with another commit of this repository. If it is given, each call on one
visit or patient is compared with that commit's `Med2Vec.encode` of one visit.
"""

import copy
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table, run_in_subprocess

#: The number of codes, and their system. Only ICD codes have descriptions.
CASES = {
    "500 codes": (500, None),
    "28,840 codes": (28_840, None),
    "28,840 ICD": (28_840, "ICD10CM"),
}
CODES_PER_VISIT, VISITS_PER_PATIENT, GROUP_COUNT = 8, 6, 563
SECONDS_PER_ROUND, ROUND_COUNT = 0.03, 5


def measure_calls(calls):
    """Return each call's CPU milliseconds in its fastest round. The calls alternate."""
    best = dict.fromkeys(calls, float("inf"))
    for call in calls.values():
        call()
    for _ in range(ROUND_COUNT):
        for name, call in calls.items():
            start, count = time.process_time(), 0
            while (seconds := time.process_time() - start) < SECONDS_PER_ROUND:
                call()
                count += 1
            best[name] = min(best[name], 1000 * seconds / count)
    return best


def simulate_records(code_count, system):
    """Return a row per code and visit. Every code occurs four times."""
    from gensim_clinical import load_glossary

    rng = np.random.default_rng(0)
    codes = [f"c{index}" for index in range(code_count)]
    if system:
        concepts = load_glossary("icd", system=system)
        codes = rng.choice(sorted(concept.id for concept in concepts), code_count, replace=False)
    visits = np.arange(4 * code_count) // CODES_PER_VISIT
    days = np.datetime64("2020-01-01") + visits % VISITS_PER_PATIENT * 90
    columns = {"person": visits // VISITS_PER_PATIENT, "date": days}
    return pd.DataFrame({**columns, "dx": rng.permutation(np.tile(codes, 4))})


def build_model(class_name, records, **options):
    """Return an untrained model, whose calls cost the same as a trained one's, and its visits."""
    import gensim_clinical

    columns = {"patient": "person", "time": "date", "codes": "dx"}
    visits = gensim_clinical.read_visits(records, **columns, **options)
    groups = {code: f"g{index % GROUP_COUNT}" for index, code in enumerate(visits.codes)}
    return getattr(gensim_clinical, class_name).from_visits(visits, grouper=groups), visits


def time_reference(checkout, records):
    """Return the milliseconds of `encode` for one visit in `checkout`, for each case."""
    sys.path[:0] = [checkout, str(Path(checkout, "plugins"))]
    from gensim_clinical import Visits

    calls = {}
    for case, rows in records.items():
        model, visits = build_model("Med2Vec", rows)
        calls[case] = partial(model.encode, Visits.from_sequences([[visits[0]]]))
    return measure_calls(calls)


def list_calls(model, visits, records):
    """Return the calls on one visit or patient. Each builds its input, unless it says `kept`."""
    from gensim_clinical import Visits, read_visits

    patient = visits.select([0])
    if hasattr(model, "encode"):
        (history,), build = patient.to_sequences(), Visits.from_sequences
        return {
            "encode, from_sequences": lambda: model.encode(build([history[:1]])),
            "encode_patients, from_sequences": lambda: model.encode_patients(build([history])),
            "predict_next, from_sequences": lambda: model.predict_next(build([history])),
        }
    rows, codes = records[records["person"] == 0], [visits.codes[0], "g1"]
    read_rows = partial(read_visits, rows, patient="person", time="date", codes="dx")
    return {
        "encode_patients, select": lambda: model.encode_patients(visits.select([0])),
        "predict_next, select": lambda: model.predict_next(visits.select([0])),
        "predict_risk, select": lambda: model.predict_risk(visits.select([0]), codes),
        "predict_risk, kept": lambda: model.predict_risk(patient, codes),
        "predict_risk, read_visits": lambda: model.predict_risk(read_rows(), codes),
    }


def time_model(model, visits, records):
    """Return the milliseconds of a query on `model.wv`, of one on a kept `wv`, and of each call."""
    wv, code = copy.copy(model.wv), visits.codes[0]
    queries = {"wv": lambda: model.wv.most_similar(code), "kept": lambda: wv.most_similar(code)}
    return *measure_calls(queries).values(), measure_calls(list_calls(model, visits, records))


def main(checkout=None):
    records = {case: simulate_records(*options) for case, options in CASES.items()}
    reference = run_in_subprocess(time_reference, checkout, records) if checkout else {}
    query_rows, call_rows = [], {}
    for case, rows in records.items():
        for class_name in "Med2Vec", "History2Vec":
            live, visits = build_model(class_name, rows, observation_end="2022-01-01")
            for model in live, live.frozen():
                name = type(model).__name__
                query, kept_query, calls = time_model(model, visits, rows)
                query_rows.append([case, name, query, kept_query, query / kept_query])
                for call, cost in calls.items():
                    ratio = f" ({reference[case] / cost:.3g}x)" if reference else ""
                    call_rows.setdefault((name, call), []).append(f"{cost:.3g}{ratio}")
    print_table(["Codes", "Model", "model.wv query (ms)", "Kept wv (ms)", "Ratio"], query_rows)
    if reference:
        call_rows["Med2Vec of CHECKOUT", "encode, kept"] = reference.values()
    header = ["Model", "Call, input", *(f"{case} (ms)" for case in CASES)]
    print_table(header, ([*key, *cells] for key, cells in call_rows.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
