"""Visits for the Med2Vec benchmarks: NHDS, MEPS, and simulations of the paper's data sets."""

import bz2
import zipfile

import numpy as np
import pandas as pd
from harness import get_data_directory

from gensim_clinical import Visits, read_visits
from gensim_clinical.ehr.data.ragged import deduplicate_codes

# The paper's Table 1. Visit sizes are log-normal, with `mean_size` and `sigma` chosen to match
# its means (7.88 and 3.19) and approximate percentiles after deduplication within visits.
SHAPES = {
    "CHOA": {"visits": 3_359_240, "visits_per_patient": 6.1, "codes": 28_840, "groups": 563,
             "mean_size": 8.14, "sigma": 1.0, "max_size": 440},
    "CMS": {"visits": 5_464_950, "visits_per_patient": 6.57, "codes": 21_033, "groups": 514,
            "mean_size": 3.19, "sigma": 0.8, "max_size": 44},
}  # fmt: skip


def simulate_visits(name: str, visit_count: int | None = None) -> tuple[Visits, dict[str, str]]:
    """Return random visits with the shape `SHAPES[name]`, and a group for each code."""
    shape, rng = SHAPES[name], np.random.default_rng(0)
    visit_count = visit_count or shape["visits"]
    weights = 1 / (np.arange(shape["codes"]) + 10) ** 1.15
    sizes = rng.lognormal(
        np.log(shape["mean_size"]) - shape["sigma"] ** 2 / 2, shape["sigma"], visit_count
    )
    visit_indices = np.repeat(
        np.arange(visit_count), sizes.round().clip(1, shape["max_size"]).astype(int)
    )
    code_ids = rng.choice(shape["codes"], len(visit_indices), p=weights / weights.sum())
    # As in the paper, every patient has at least two visits.
    patient_ends = np.cumsum(1 + rng.geometric(1 / (shape["visits_per_patient"] - 1), visit_count))
    codes = [f"c{code}" for code in range(shape["codes"])]
    visits = Visits(
        codes,
        *deduplicate_codes(visit_indices, code_ids, visit_count),
        [0, *patient_ends[patient_ends < visit_count], visit_count],
    )
    return visits, {code: f"g{index % shape['groups']}" for index, code in enumerate(codes)}


def read_nhds_lines() -> list[str]:
    """Return the fixed-width records of NHDS 2010, one per discharge."""
    with bz2.open(get_data_directory() / "ehr/nhds2010/NHDS10.PU.txt.bz2", "rt") as file:
        return file.readlines()


def parse_nhds_codes(line: str, start: int = 27, width: int = 5, count: int = 15) -> list[str]:
    """Return `count` code fields of a record, including blanks; by default the diagnoses."""
    return [
        line[offset : offset + width].strip("- ")
        for offset in range(start, start + width * count, width)
    ]


def load_nhds() -> Visits:
    """Return the diagnoses of 151,551 discharges, each as a separate patient."""
    patients = ([filter(None, parse_nhds_codes(line))] for line in read_nhds_lines())
    return Visits.from_sequences(patients, system="ICD9CM")


def read_diabetes_stays(row_count: int | None = None) -> pd.DataFrame:
    """Return the first `row_count` rows of Diabetes 130 as text, or all rows."""
    with zipfile.ZipFile(get_data_directory() / "ehr/diabetes130/dataset_diabetes.zip") as archive:
        file = archive.open("dataset_diabetes/diabetic_data.csv")
        return pd.read_csv(file, dtype=str, nrows=row_count)


def load_meps(*outcomes: str) -> Visits:
    """Return the coded MEPS events, with their CCS groups in the outcome `dx_group`."""
    return read_visits(
        get_data_directory() / "ehr/meps/visits_icd9_2005_2015.csv.gz",
        patient="person",
        visit="event",
        time=["year", "month", "day"],
        codes="dx",
        system="ICD9CM",
        outcomes=["dx_group", *outcomes],
    )
