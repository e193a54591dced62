"""For every reader of dated records, a row never depends on records after its time."""

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import read_visits

CODES = ["4280", "4019", "25000", "5856", "486", "311"]
DAY = pd.Timedelta(days=1)


def generate_events(rng):
    """Return overlapping stays, each with a start, an end and events at different times."""
    stays = pd.DataFrame({"stay": np.arange(1, 41), "patient": rng.integers(1, 5, 40)})
    stays["start"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, 40), "h")
    stays["end"] = stays["start"] + pd.to_timedelta(rng.integers(1, 400, 40), "h")
    events = stays.loc[stays.index.repeat(4)].reset_index(drop=True)
    offsets = (events["end"] - events["start"]) * rng.random(len(events))
    return events.assign(
        time=(events["start"] + offsets).dt.floor("min"),
        code=rng.choice(CODES, len(events)),
        sex="F",
        birth="1960-01-01",
    )


def write_tables(directory, **tables):
    directory.mkdir()
    for name, columns in tables.items():
        frame = pd.DataFrame(columns).drop_duplicates()
        frame.to_csv(directory / f"{name}.csv", index=False)
    return directory


def read_as_table(events, directory, **options):
    columns = {"time": "time", "codes": "code", "demographics": "sex", "birth": "birth"}
    options = options or {"visit": "stay"}
    return read_visits(events, patient="patient", system="ICD9CM", **columns, **options)


def read_as_days(events, directory):
    return read_as_table(events, directory, by_day=True)


def read_as_meds(events, directory):
    common = {"subject_id": events["patient"], "time": events["time"]}
    stay_ids = events["stay"].where(events["stay"] % 4 > 0)
    rows = [
        {**common, "hadm_id": stay_ids, "code": "ICD9CM/" + events["code"]},
        {**common, "code": "GENDER//" + events["sex"]},
        {**common, "time": pd.Timestamp("1960-01-01"), "code": "MEDS_BIRTH"},
    ]
    data = pd.concat(map(pd.DataFrame, rows), ignore_index=True)
    return read_visits(write_tables(directory, data=data), format="meds")


def read_as_omop(events, directory, type_concept=32817):
    visit = {"person_id": events["patient"], "visit_occurrence_id": events["stay"]}
    concepts = {f"{name}_concept_id": 0 for name in ("gender", "race", "ethnicity")}
    time = events["time" if type_concept == 32817 else "start"]
    tables = {
        "person": {"person_id": events["patient"], "year_of_birth": 1960, **concepts},
        "visit_occurrence": {
            **visit,
            "visit_start_date": events["start"].dt.date,
            "visit_end_date": events["end"].dt.date,
            "visit_end_datetime": events["end"],
        },
        "condition_occurrence": {
            **visit,
            "condition_start_date": time.dt.date,
            "condition_start_datetime": time,
            "condition_concept_id": events["code"],
            "condition_type_concept_id": type_concept,
        },
    }
    return read_visits(write_tables(directory, **tables), format="omop")


def read_as_omop_billing(events, directory):
    return read_as_omop(events, directory, type_concept=32821)


def read_as_mimic(events, directory, include="diagnoses"):
    stay = {"subject_id": events["patient"], "hadm_id": events["stay"]}
    times = {"admittime": events["start"], "dischtime": events["end"]}
    tables = {
        "patients": {"subject_id": events["patient"], "gender": "F", "dob": "1960-01-01"},
        "admissions": {**stay, **times, "race": "A", "hospital_expire_flag": 0},
        "diagnoses_icd": {**stay, "icd9_code": events["code"]},
        "prescriptions": {**stay, "starttime": events["time"], "ndc": events["code"].str.zfill(11)},
    }
    return read_visits(write_tables(directory, **tables), format="mimic", include=include)


def read_as_mimic_drugs(events, directory):
    return read_as_mimic(events, directory, include="drugs")


def read_as_synpuf(events, directory):
    claims = {
        "DESYNPUF_ID": events["patient"],
        "CLM_ID": events["stay"],
        "CLM_FROM_DT": events["start"].dt.strftime("%Y%m%d"),
        "CLM_THRU_DT": events["end"].dt.ceil("D").dt.strftime("%Y%m%d"),
        "ICD9_DGNS_CD_1": events["code"],
    }
    return read_visits(write_tables(directory, inpatient_claims=claims), format="synpuf")


def list_rows_until(visits, cutoff):
    # This column exists only if sex changes during some visit.
    ids = visits.ids.drop(columns="time_of_sex", errors="ignore")
    rows = pd.concat([ids, visits.demographics], axis=1)
    rows["codes"] = [visits[index] for index in range(len(visits))]
    return rows[rows["time"] <= cutoff].astype(str).to_csv(index=False).splitlines()[1:]


def list_codes_until(visits, cutoff):
    patients = np.repeat(visits.ids["patient"].to_numpy(), np.diff(visits.visit_offsets))
    records = zip(patients, visits.code_ids, visits.get_code_times(), strict=True)
    return sorted(
        (patient, visits.codes[code], time) for patient, code, time in records if time <= cutoff
    )


@pytest.mark.parametrize(
    ("read", "recorded_at"),
    [
        (read_as_table, "time"),
        (read_as_days, "time"),
        (read_as_meds, "time"),
        (read_as_omop, "time"),
        (read_as_omop_billing, "end"),
        (read_as_mimic, "end"),
        (read_as_mimic_drugs, "time"),
        (read_as_synpuf, "end"),
    ],
)
def test_changing_later_records_does_not_change_earlier_rows(read, recorded_at, tmp_path):
    rng = np.random.default_rng(0)
    events = generate_events(rng)
    original = read(events, tmp_path / "original")
    assert (original.ids.groupby("patient", observed=True)["time"].diff().dropna() >= 0 * DAY).all()
    for index, cutoff in enumerate(rng.choice(events["time"], 2)):
        changed = events.copy()
        is_later = events[recorded_at] > cutoff
        changed.loc[is_later, ["code", "sex", "birth"]] = "7862", "M", "1990-01-01"
        changed.loc[events["time"] > cutoff, "time"] += 3 * DAY
        visits = read(changed, tmp_path / str(index))
        # A day that loses its later records becomes an additional row before the cutoff.
        assert (
            set() < set(list_rows_until(original, cutoff)) <= set(list_rows_until(visits, cutoff))
        )
        assert list_codes_until(visits, cutoff) == list_codes_until(original, cutoff)
        assert visits.to_sequences() != original.to_sequences()


@pytest.mark.parametrize("read", [read_as_table, read_as_omop, read_as_mimic_drugs])
def test_code_time_is_its_first_record_in_the_stay(read, tmp_path):
    events = generate_events(np.random.default_rng(1))
    expected = events.groupby(["stay", "code"])["time"].min()
    assert sorted(read(events, tmp_path / "data").get_code_times()) == sorted(expected)
