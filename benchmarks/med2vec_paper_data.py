"""Open data sets for the Med2Vec experiments, and their prediction targets."""

from dataclasses import dataclass, field

import med2vec_data
import numpy as np
import pandas as pd
from harness import get_data_directory

from gensim_clinical import Visits, load_grouper, read_visits


@dataclass
class Experiment:
    """Training and held-out visits, evaluator options and a grouper."""

    name: str
    training: Visits
    held_out: Visits
    outcome: dict
    next_visit: dict = field(default_factory=dict)
    grouper: object = "auto"
    scored: float = 0.5
    #: Whether to cluster and interpret the code vectors, and whether to vary the settings.
    evaluate_codes: bool = False
    sweep: bool = False

    @property
    def has_next_visits(self) -> bool:
        return len(self.training) > self.training.n_patients


def sample_patients(visits: Visits, patient_count: int | None) -> Visits:
    """Return `patient_count` random patients, or all if it is None."""
    if not patient_count:
        return visits
    return visits.select(np.random.default_rng(1).permutation(visits.n_patients) < patient_count)


def load_nhds_experiment(patient_count: int | None = None) -> Experiment:
    """Discharges with diagnoses and procedures, one per patient. The outcome is death."""
    lines = med2vec_data.read_nhds_lines()

    stays = {
        "id": range(len(lines)),
        "dx": [" ".join(med2vec_data.parse_nhds_codes(line)) for line in lines],
        "procedures": [" ".join(med2vec_data.parse_nhds_codes(line, 102, 4, 8)) for line in lines],
        "age": [int(line[4:6]) if line[3] == "1" else 0 for line in lines],
        "sex": [line[6] for line in lines],
        "race": [line[7] for line in lines],
        "died": [{"6": 1, "9": None}.get(line[11], 0) for line in lines],
    }
    visits = read_visits(
        pd.DataFrame(stays),
        patient="id",
        visit="id",
        codes={"dx": "ICD9CM", "procedures": "ICD9PROC"},
        demographics=["age", "sex", "race"],
        categories=["sex", "race"],
        outcomes="died",
    )
    ccs = load_grouper("ccs", get_data_directory() / "groupers/ccs/Single_Level_CCS_2015.zip")
    parts = sample_patients(visits, patient_count).split(0.75)
    return Experiment(
        "NHDS", *parts, {"outcome": "died"}, grouper=ccs, scored=0.9, evaluate_codes=True
    )


def load_meps_experiment(patient_count: int | None = None) -> Experiment:
    """Coded events. The outcome is whether one was an emergency visit or a hospital stay."""
    visits = med2vec_data.load_meps("setting")
    training, held_out = sample_patients(visits, patient_count or 20_000).split(0.4)
    # Three characters are too few for CCS, but each event lists its groups. So a code's group
    # is the most frequent one among its single-code training visits.
    single_code_rows = np.flatnonzero(np.diff(training.visit_offsets) == 1)
    groups = training.outcomes["dx_group"].iloc[single_code_rows].astype(str).str[:3]
    grouper = groups.groupby(np.array([training[row][0] for row in single_code_rows])).agg(
        lambda values: values.mode()[0]
    )
    outcome = {"outcome": "setting", "positive": ["ER", "IP"]}
    return Experiment(
        "MEPS", training, held_out, outcome, {"targets": "dx_group"}, grouper, sweep=True
    )


def load_diabetes_experiment(patient_count: int | None = None) -> Experiment:
    """Stays with three diagnoses and the diabetes drugs. The outcome is readmission in 30 days."""
    stays = med2vec_data.read_diabetes_stays()
    # As in Strack et al., without the stays that ended in death or in a hospice.
    stays = stays[~stays["discharge_disposition_id"].isin(["11", "13", "14", "19", "20", "21"])]
    drug_mask = stays.loc[:, "metformin":"metformin-pioglitazone"] != "No"
    visits = read_visits(
        stays.assign(drugs=[";".join(drug_mask.columns[row]) for row in drug_mask.to_numpy()]),
        patient="patient_nbr",
        visit="encounter_id",
        codes={"diag_*": "ICD9CM", "drugs": "DRUG"},
        demographics=["age", "gender", "race"],
        outcomes="readmitted",
    )
    return Experiment(
        "Diabetes",
        *sample_patients(visits, patient_count).split(0.4),
        {"outcome": "readmitted", "positive": "<30"},
    )


EXPERIMENT_LOADERS = {
    "nhds": load_nhds_experiment,
    "meps": load_meps_experiment,
    "diabetes": load_diabetes_experiment,
}
