"""Time `read_visits` and two equivalent pandas scripts on simulated events."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from harness import format_lower_bound, measure_best_times, print_table

from gensim_clinical import read_visits


def simulate_events(row_count: int, seed: int = 0, first_patient: int = 10_000_000) -> pa.Table:
    """Return CHOA-shaped rows: 6.1 visits per patient and 7.9 codes per visit."""
    rng = np.random.default_rng(seed)
    visit_count, code_count = int(row_count / 7.88), 28_840
    patients = first_patient + np.sort(rng.integers(0, int(visit_count / 6.1), visit_count))
    days = np.datetime64("2012-01-01") + rng.integers(0, 3650, visit_count)
    visit_indices = np.sort(rng.integers(0, visit_count, row_count))
    weights = 1 / (np.arange(code_count) + 10) ** 1.15
    names = pa.array([f"{chr(65 + index % 26)}{index // 26:04}" for index in range(code_count)])
    codes = names.take(rng.choice(code_count, row_count, p=weights / weights.sum()))
    return pa.table(
        {"patient": patients[visit_indices], "date": days[visit_indices], "code": codes}
    )


def count_with_read_visits(path: Path) -> tuple[int, int]:
    visits = read_visits(path, patient="patient", time="date", codes="code", system="ICD10CM")
    return len(visits), len(visits.code_ids)


def count_with_pandas_lists(path: Path) -> tuple[int, int]:
    """Build a list of code ids per visit, as a typical pandas script does."""
    rows = pd.read_csv(path, dtype={"code": "category"}, parse_dates=["date"])
    rows["code"] = rows["code"].cat.codes
    visits = rows.drop_duplicates().groupby(["patient", "date"])["code"].agg(list)
    return len(visits), sum(map(len, visits))


def count_with_pandas_arrays(path: Path) -> tuple[int, int]:
    """Use typed columns, Arrow's parser and flat arrays, specialised for this file."""
    rows = pd.read_csv(
        path, engine="pyarrow", dtype={"date": "date32[pyarrow]", "code": "category"}
    )
    visit_indices = rows.groupby(["patient", "date"]).ngroup().to_numpy()
    pairs = np.sort(visit_indices << 32 | rows["code"].cat.codes.to_numpy())
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
    return len(np.bincount(pairs >> 32)), len(pairs)


def compare_readers(rows: pa.Table, order: str, directory: str, rounds: int) -> list[object]:
    path = Path(directory, "events.csv")
    if order == "shuffled":
        rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    pyarrow.csv.write_csv(rows, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    counts = set()
    jobs = {
        job.__name__: partial(lambda job: counts.add(job(path)), job)
        for job in (count_with_read_visits, count_with_pandas_lists, count_with_pandas_arrays)
    }
    our_seconds, pandas_seconds, tuned_seconds = measure_best_times(jobs, rounds=rounds).values()
    if len(counts) != 1:
        raise SystemExit(f"the scripts disagree on visits and codes: {counts}")
    target = format_lower_bound(pandas_seconds / our_seconds, 3) if len(rows) >= 10_000_000 else ""
    return [
        len(rows),
        order,
        our_seconds,
        pandas_seconds,
        pandas_seconds / our_seconds,
        target,
        tuned_seconds,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    rows = simulate_events(options.rows)
    header = ["Rows", "Order", "read_visits (s)", "pandas (s)", "Ratio", "Target", "Tuned (s)"]
    with tempfile.TemporaryDirectory() as directory:
        orders = ("by patient", "shuffled")
        print_table(
            header, (compare_readers(rows, order, directory, options.rounds) for order in orders)
        )


if __name__ == "__main__":
    main()
