"""The MEPS cohort of the History2Vec benchmarks: dated visits, and eight one-year outcomes.

The cohort is every person of six two-year panels who has an event in the first year. Predictions
are made on that year's last day. A hash of the id makes three in ten of them test patients.
"""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import get_data_directory
from scipy import sparse

import gensim_clinical as gc

PANELS = [12, 15, 16, 17, 18, 19]
SYSTEMS = {"dx": "ICD9CM", "setting": "SETTING", "services": "SERVICE"}
SYSTEMS |= {"specialty": "SPECIALTY", "proc": "PROC"}
#: Patients who had a diagnosis in the first year are excluded from its task.
CODE_TASKS = {
    "emergency visit": ["SETTING/ER"],
    "inpatient stay": ["SETTING/IP"],
    "new hypertension": ["ICD9CM/401"],
    "new diabetes": ["ICD9CM/250"],
    "new lipid disorder": ["ICD9CM/272"],
    "new depression": ["ICD9CM/311"],
    "new arthritis": ["ICD9CM/715", "ICD9CM/716"],
}
COST_TASK = "top decile of cost"


@dataclass
class Cohort:
    #: A row per code of each event.
    records: pd.DataFrame
    #: A row per patient: `subject_id`, `prediction_time`, `is_test`, and a column per task.
    labels: pd.DataFrame

    def read_visits(self, rows):
        """Return both years of the patients in `labels[rows]`."""
        records = self.records[self.records["person"].isin(self.labels["subject_id"][rows])]
        columns = {"patient": "person", "visit": "event", "time": "date", "codes": "code"}
        if hasattr(gc, "History2Vec"):  # the fit time is compared with a release that has none
            columns["observation_end"] = "end"
        return gc.read_visits(records, **columns)

    def count_codes(self):
        """Return log(1 + count) of each code up to the prediction time, as a sparse matrix."""
        history = self.records[self.records["is_history"]]
        rows = pd.Index(self.labels["subject_id"]).get_indexer(history["person"])
        columns, codes = history["code"].factorize()
        shape = len(self.labels), len(codes)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), shape).log1p()


def read_events():
    """Return every MEPS event, with its `date`. An unknown day of the month is the 15th."""
    path = get_data_directory() / "ehr/meps/visits_icd9_2005_2015.csv.gz"
    events = pd.read_csv(path, dtype="str", keep_default_na=False)
    year, month, day = (
        pd.to_numeric(events[name], errors="coerce") for name in ("year", "month", "day")
    )
    parts = {"year": year.where(year > 0), "month": month.where(month > 0)}
    events["date"] = pd.to_datetime(parts | {"day": day.where(day > 0, 15)}, errors="coerce")
    events["panel"] = events["person"].str.partition("-")[0].astype(int)
    return events


def get_year_end(panels, year_index):
    """Return the last day of each panel's first (0) or second (1) year."""
    return pd.to_datetime({"year": panels + 1995 + year_index, "month": 12, "day": 31})


def load_cohort():
    events = read_events().query("panel in @PANELS and date.notna()")
    events["is_history"] = events["date"] <= get_year_end(events["panel"], 0)
    events = events[events["person"].isin(events["person"][events["is_history"]])]
    events["end"] = get_year_end(events["panel"], 1)
    events["specialty"] = events["specialty"].replace(r"^-.*", "", regex=True)
    keys = [
        f"{system}/" + events[name].str.split().explode().dropna().astype("str")
        for name, system in SYSTEMS.items()
    ]
    records = events[["person", "event", "date", "end", "is_history"]].join(
        pd.concat(keys).rename("code"), how="inner"
    )

    panels = events.groupby("person")["panel"].first()
    labels = pd.DataFrame({"prediction_time": get_year_end(panels, 0)})
    labels["is_test"] = [zlib.crc32(person.encode()) % 10 < 3 for person in labels.index]
    for task, codes in CODE_TASKS.items():
        matches = records[records["code"].isin(codes)]
        labels[task] = labels.index.isin(matches["person"][~matches["is_history"]]).astype(float)
        if task.startswith("new"):
            labels.loc[matches["person"][matches["is_history"]].unique(), task] = np.nan
    payments = pd.to_numeric(events["paid"], errors="coerce").clip(lower=0)
    costs = payments.mask(events["is_history"], 0).groupby(events["person"]).sum()
    labels[COST_TASK] = (costs > costs.quantile(0.9)).astype(float)
    return Cohort(records.reset_index(drop=True), labels.rename_axis("subject_id").reset_index())
