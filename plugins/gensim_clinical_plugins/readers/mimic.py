"""Reader for MIMIC-III and MIMIC-IV."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

from gensim_clinical import InputError

from .dataset_tables import (
    Location,
    find_code_tables,
    find_table,
    list_present_columns,
    normalize_id,
    require_table,
)
from .drug_names import build_drug_key

if TYPE_CHECKING:
    from gensim_clinical import Records, Visits

_TABLES = {"diagnoses": "diagnoses_icd", "procedures": "procedures_icd", "drugs": "prescriptions"}
_SYSTEMS = {
    "diagnoses": {"9": "ICD9CM", "10": "ICD10CM"},
    "procedures": {"9": "ICD9PROC", "10": "ICD10PCS"},
}
# To de-identify an age over 89, MIMIC-III shifts it to about 300 and MIMIC-IV sets it to 91.
_MIN_SHIFTED_AGE, _TOP_CODED_AGE = 200, 91


def read_mimic(
    location: Location,
    *,
    include: str | Sequence[str] | None = None,
    day_first: bool | None = None,
    observation_end: str | date | None = None,
) -> Visits:
    """MIMIC-III or MIMIC-IV: a visit for each admission, with age, sex, ethnicity and death.

    Diagnoses and procedures are dated at discharge, and prescriptions at their start. A
    prescription with no NDC is `DRUG/<name>`. Descriptions come from the `d_icd_*` tables.

    Parameters
    ----------
    include
        A subset of diagnoses, procedures and drugs; by default, all that are present.
    day_first
        Whether 03/04/2020 is in April; required only if every date is ambiguous.
    observation_end
        The date on which the data ends; an earlier death takes precedence.
    """
    from gensim_clinical import Records, assemble_visits

    admissions = require_table(location, "admissions", "subject_id")
    patients = require_table(location, "patients", "subject_id")
    patient_records = partial(Records, patient="subject_id", day_first=day_first)
    admission_records = partial(patient_records, visit="hadm_id")
    records = [
        admission_records(
            admissions,
            time="admittime",
            demographics={"ethnicity": "race" if "race" in admissions else "ethnicity"},
            outcomes=["hospital_expire_flag"],
        )
    ]
    for column in list_present_columns(admissions, "dischtime"):
        records.append(admission_records(admissions, time=column))
    for end in [observation_end, *list_present_columns(patients, "dod")]:
        if end is not None:
            records.append(patient_records(patients, observation_end=end))
    for column in list_present_columns(admissions, "deathtime"):
        records.append(patient_records(admissions, observation_end=column))
    if "dob" in patients:
        records.append(patient_records(patients, demographics={"sex": "gender"}, birth="dob"))
    else:
        anchors = {name: name for name in ("anchor_age", "anchor_year")}
        records.append(patient_records(patients, demographics={"sex": "gender", **anchors}))
    for kind, table in find_code_tables(location, include, _TABLES, "subject_id").items():
        if kind == "drugs":
            time = list_present_columns(table, "starttime", "startdate")[:1]
            records += _build_drug_records(admission_records(table, time=time))
        elif "icd_version" in table:
            versioned_records = partial(
                admission_records, system_column="icd_version", system=_SYSTEMS[kind]
            )
            records.append(versioned_records(table, codes="icd_code"))
        else:
            records.append(admission_records(table, codes="icd9_code", system=_SYSTEMS[kind]["9"]))
    visits = assemble_visits(*records)
    # The two `Records` of prescriptions each reject the rows that the other reads.
    visits.left_out.pop("rows excluded by where=", None)
    _add_dictionary_titles(visits, location)
    demographics: Any = visits.demographics
    ids: Any = visits.ids
    if "age" not in demographics:
        if "time" not in ids or ids["time"].dtype.kind != "M":
            raise InputError(f"admittime in {admissions} must be dates, as in 2150-04-23")
        age = ids["time"].dt.year - demographics.pop("anchor_year") + demographics.pop("anchor_age")
        demographics.insert(0, "age", age)
    demographics["age"] = demographics["age"].mask(
        demographics["age"] > _MIN_SHIFTED_AGE, _TOP_CODED_AGE
    )
    return visits


def _build_drug_records(prescriptions: Records) -> list[Records]:
    """Return `prescriptions` with codes: the NDC or, if it is 0 or empty, the drug's name."""
    by_ndc = replace(prescriptions, codes="ndc", system="NDC")
    if "drug" not in prescriptions.source:
        return [replace(by_ndc, exclude={"prescriptions with NDC 0": r"0+(\.0)?"})]
    by_name = replace(prescriptions, codes="drug", separator="", translate=build_drug_key)
    if "ndc" not in prescriptions.source:
        return [replace(by_name, descriptions="drug")]
    return [
        replace(by_ndc, descriptions="drug", where={"ndc": ".*[1-9].*"}),
        replace(by_name, descriptions="drug", where={"ndc": "[^1-9]*"}),
    ]


def _add_dictionary_titles(visits: Visits, location: Location) -> None:
    from gensim_clinical import code_key, record_input_files

    keys, titles = set(visits.codes), {}
    for kind, systems in _SYSTEMS.items():
        if (table := find_table(location, f"d_icd_{kind}", "long_title")) is None:
            continue
        columns = ["icd_code", "icd_version"] if "icd_version" in table else ["icd9_code"]
        for title, code, *version in table.rows("long_title", *columns):
            system = systems.get(normalize_id(version[0])) if version else systems["9"]
            if title and code and (key := code_key(code, system)) in keys:
                titles[key] = title
        record_input_files(visits, table)
    visits.descriptions = {**visits.descriptions, **titles}
