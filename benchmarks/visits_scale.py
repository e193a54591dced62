"""Simulated visits, from Parquet to a trained epoch to encoded output, each size in a new process.

Usage: python benchmarks/visits_scale.py DIRECTORY [NUMBERS OF VISITS ...] [--read-only]

The records are written to DIRECTORY once, outside the timing, and reused by later runs. The vectors
are written there too, and deleted.
"""

import argparse
import time
from importlib import import_module
from pathlib import Path

import pyarrow.parquet as pq
from harness import StageTimer, print_scaling_table
from med2vec_data import SHAPES
from visit_reading import simulate_events

import gensim_clinical

VISITS_PER_CHUNK = 420_000
# Slightly above the paper's 7.88, because some visits get no row or fall on the same day.
ROWS_PER_VISIT = 7.9


def write_records(path, visit_count):
    """Write one row per code and visit, with the patient's age and sex."""
    with pq.ParquetWriter(path, add_demographics(simulate_events(100)).schema) as writer:
        for offset in range(0, visit_count, VISITS_PER_CHUNK):
            row_count = int(ROWS_PER_VISIT * min(VISITS_PER_CHUNK, visit_count - offset))
            rows = simulate_events(row_count, seed=offset, first_patient=10_000_000 + offset)
            writer.write_table(add_demographics(rows))


def add_demographics(rows):
    patient, day = rows["patient"].to_numpy(), rows["date"].to_numpy()
    age = (patient % 9 + (day - day.min()).astype(int) // 365).astype("int8")
    return rows.append_column("age", [age]).append_column("female", [patient % 2 == 0])


def read_records(path):
    columns = {"patient": "patient", "time": "date", "codes": "code"}
    return gensim_clinical.read_visits(
        path, **columns, system="ICD10CM", demographics=["age", "female"]
    )


def run_reading(path):
    import_module("gensim_clinical.ehr.io.assembly")
    timer, cpu_start = StageTimer(), time.process_time()
    visits = read_records(path)
    timer.end_stage("Read")
    return {
        "Visits": len(visits),
        "CPU time (s)": time.process_time() - cpu_start,
        **timer.get_metrics(),
    }


def run_pipeline(path):
    timer = StageTimer()
    model_class = gensim_clinical.Med2Vec
    timer.end_stage("Import")
    visits = read_records(path)
    timer.end_stage("Read")
    group_count = SHAPES["CHOA"]["groups"]
    groups = {code: f"g{index % group_count}" for index, code in enumerate(visits.codes)}
    model = model_class.from_visits(visits, grouper=groups, seed=0)
    timer.end_stage("Build the model")
    model.fit(visits, epochs=1, verbose=0)
    model.save(path.with_suffix(".keras"))
    timer.end_stage("Train one epoch, and save")
    model.write_vectors(visits, vectors_path := path.with_suffix(".vectors.parquet"))
    timer.end_stage("Write a vector for each visit")
    vector_count, output_gigabytes = (
        pq.read_metadata(vectors_path).num_rows,
        vectors_path.stat().st_size / 1e9,
    )
    vectors_path.unlink()
    if vector_count != len(visits):
        raise SystemExit(f"{vector_count:,} vectors were written for {visits}")
    return {
        "Rows": pq.read_metadata(path).num_rows,
        "Visits": len(visits),
        "Patients": visits.n_patients,
        "Vectors written (GB)": output_gigabytes,
        **timer.get_metrics(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("sizes", type=int, nargs="*", default=[3_360_000, 33_600_000])
    parser.add_argument("--read-only", action="store_true", help="stop after read_visits")
    options = parser.parse_args()
    paths = {size: options.directory / f"visits-{size}.parquet" for size in options.sizes}
    job = run_reading if options.read_only else run_pipeline
    print_scaling_table(paths, write_records, job, max_gigabytes=4)


if __name__ == "__main__":
    main()
