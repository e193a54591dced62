import numpy as np
import pandas as pd
import pytest

from gensim_clinical import read_visits


@pytest.fixture(scope="session")
def records():
    """One row per visit. A patient has one of 20 diseases; a visit has 2 of its 4 codes."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(900):
        disease, age = rng.integers(20), rng.integers(20, 90)
        for day in range(rng.integers(1, 6)):
            codes = " ".join(f"d{disease}c{code}" for code in rng.permutation(4)[:2])
            severe, old = int(rng.random() < (0.9 if disease < 10 else 0.1)), int(age > 60)
            rows.append((f"mrn{patient}", day, codes, f"g{disease} any", age, severe, old))
    return pd.DataFrame(rows, columns=["patient", "day", "codes", "groups", "age", "severe", "old"])


@pytest.fixture(scope="session")
def visits(records):
    columns = {"patient": "patient", "time": "day", "codes": "codes", "demographics": "age"}
    return read_visits(records, outcomes=["severe", "old", "groups"], **columns)
