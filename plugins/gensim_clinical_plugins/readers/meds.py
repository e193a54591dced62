"""Reader for the Medical Event Data Standard (MEDS)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

from gensim_clinical import InputError

from .dataset_tables import Location, find_table, list_present_columns, normalize_id

if TYPE_CHECKING:
    from gensim_clinical import Table, Visits

# The prefixes of ICD codes in the MEDS conversion of MIMIC-IV.
_ICD_PREFIXES = {
    "DIAGNOSIS//ICD//9//": "ICD9CM/",
    "DIAGNOSIS//ICD//10//": "ICD10CM/",
    "PROCEDURE//ICD//9//": "ICD9PROC/",
    "PROCEDURE//ICD//10//": "ICD10PCS/",
}
_TEST_SPLIT = "held_out"
_VISIT_COLUMNS = ("visit_id", "visit_occurrence_id", "hadm_id", "encounter_id")
# The ETLs of MIMIC-IV, eICU and OMOP write, for example, GENDER//F, MIMIC_IV_Gender/F and Gender/F.
_DEMOGRAPHIC_PATTERNS = {
    "sex": r"(\w+_)?(GENDER|SEX)/.*",
    "race": r"(\w+_)?RACE/.*",
    "ethnicity": r"(\w+_)?ETHNICITY/.*",
}
# Older conversions from OMOP use the SNOMED codes for birth and death.
_BIRTH_PATTERN = "MEDS_BIRTH.*|SNOMED/184099003"
_DEATH_PATTERN = "MEDS_DEATH.*|SNOMED/419620001"


def read_meds(
    location: Location,
    *,
    include: str | Sequence[str] | None = None,
    visit: str | None = None,
    split: str | Sequence[str] | None = None,
    observation_end: str | date | None = None,
) -> Visits:
    """MEDS: a visit for each day, or for each id in an extra column such as hadm_id.

    Birth, sex, race and ethnicity become demographics, and death ends the observation. Other
    undated rows are dropped and counted. Descriptions come from `metadata/codes.parquet`.

    Parameters
    ----------
    include
        Keep only the codes that start with one of these, such as DIAGNOSIS.
    visit
        The column of visit ids, if it has a non-standard name.
    split
        The splits to read, such as train, tuning or held_out, or all; by default, every subject who
        is not in held_out.
    observation_end
        The date on which the data ends; an earlier death takes precedence.
    """
    from gensim_clinical import Table

    splits = None if split is None else [split] if isinstance(split, str) else list(split)
    paths = Table.files(location, "data") or Table.files(location)
    assignments = find_table(location, "subject_splits") or find_table(location, "patient_splits")
    selected_paths = paths
    if assignments is None and splits != ["all"]:
        selected_paths = _select_split_files(location, paths, splits)
    visits = _read_events(Table(selected_paths or location), include, visit, observation_end)
    if (metadata := find_table(location, "codes")) and "code" in metadata:
        _add_descriptions(visits, metadata)
    if len(selected_paths) < len(paths):
        visits.left_out[_describe_exclusion("files", splits)] = len(paths) - len(selected_paths)
    if assignments is None or splits == ["all"]:
        return visits
    return _select_split_subjects(visits, assignments, splits)


def _add_descriptions(visits: Visits, metadata: Table) -> None:
    """Describe each code by its row of `metadata`, or else by the descriptions of its parents."""
    from gensim_clinical import code_key, load_glossary, record_input_files, split_key

    texts, parents, keys = {}, {}, set(visits.codes)
    columns = ["code", *list_present_columns(metadata, "description", "parent_codes")]
    for cells in metadata.rows(*columns):
        row = {column: cell or "" for column, cell in zip(columns, cells, strict=True)}
        key = code_key(_normalize_prefix(row["code"]))
        if row.get("description"):
            texts[key] = row["description"]
        elif key in keys:
            codes = filter(None, map(str.strip, row.get("parent_codes", "").split(";")))
            parents[key] = [code_key(_normalize_prefix(code)) for code in codes]
    missing_keys = {parent for codes in parents.values() for parent in codes} - texts.keys()
    icd_systems = {prefix.rstrip("/") for prefix in _ICD_PREFIXES.values()}
    if systems := sorted(icd_systems.intersection(split_key(key)[0] for key in missing_keys)):
        for concept in load_glossary("icd", system=systems):
            if concept.id in missing_keys:
                texts[concept.id] = concept.definitions[0]
    inherited = {
        key: "; ".join(dict.fromkeys(filter(None, map(texts.get, codes))))
        for key, codes in parents.items()
    }
    visits.descriptions = {
        key: text for key in visits.codes if (text := texts.get(key) or inherited.get(key))
    } | dict(visits.descriptions)
    record_input_files(visits, metadata)


def _select_split_files(
    location: Location, paths: list[str], splits: list[str] | None
) -> list[str]:
    """Return the `paths` in `splits`, for a data set that has a directory for each split."""
    from gensim_clinical import Table

    files = {path for name in splits or [_TEST_SPLIT] for path in Table.files(location, name)}
    selected = [path for path in paths if (path in files) != (splits is None)]
    if paths and not selected:
        raise InputError(f"{location} has no data in split={splits!r}; pass split='all'")
    return selected


def _select_split_subjects(visits: Visits, assignments: Table, splits: list[str] | None) -> Visits:
    from gensim_clinical import record_input_files

    rows = assignments.rows(_get_subject_column(assignments), "split")
    split_names = {normalize_id(subject): name for subject, name in rows}
    known_names = sorted(filter(None, set(split_names.values())))
    if splits is not None and not set(splits) <= set(known_names):
        raise InputError(f"split must be all or among {', '.join(known_names)}, got {splits!r}")
    is_selected: list[bool] = []
    for part in visits.parts():
        ids: Any = part.ids
        names = map(split_names.get, ids["patient"].unique())
        is_selected += (name in splits if splits else name != _TEST_SPLIT for name in names)
    if not any(is_selected):
        raise InputError(f"no subject with a visit is in split={splits!r}; pass split='all'")
    if not all(is_selected):
        selection = visits.select(is_selected)
        excluded = {_describe_exclusion("patients", splits): is_selected.count(False)}
        selection.left_out, selection.remarks = visits.left_out | excluded, visits.remarks
        visits = selection
    record_input_files(visits, assignments)
    return visits


def _describe_exclusion(items: str, splits: list[str] | None) -> str:
    return f"{items} excluded by split=" if splits else f"{items} in {_TEST_SPLIT} (see split=)"


def _get_subject_column(table: Table) -> str:
    return "subject_id" if "subject_id" in table else "patient_id"


def _read_events(
    table: Table,
    include: str | Sequence[str] | None,
    visit: str | None,
    observation_end: str | date | None,
) -> Visits:
    from gensim_clinical import Records, assemble_visits

    subject_records = partial(Records, table, patient=_get_subject_column(table), by_day=True)
    exclude = {
        "births and deaths": f"{_BIRTH_PATTERN}|{_DEATH_PATTERN}",
        "demographic events": f"(?i){'|'.join(_DEMOGRAPHIC_PATTERNS.values())}",
    }
    if include is not None:
        prefixes = "|".join(map(re.escape, [include] if isinstance(include, str) else include))
        exclude["events excluded by include="] = f"(?i)(?!{prefixes}).*"
    return assemble_visits(
        subject_records(
            visit=visit or next((name for name in _VISIT_COLUMNS if name in table), None),
            time="time",
            observation_end=observation_end,
            codes="code",
            separator="",
            exclude=exclude,
            translate=_normalize_prefix,
        ),
        subject_records(birth="time", where={"code": _BIRTH_PATTERN}),
        subject_records(observation_end="time", where={"code": _DEATH_PATTERN}),
        *(
            subject_records(time="time", demographics={name: "code"}, where={"code": pattern})
            for name, pattern in _DEMOGRAPHIC_PATTERNS.items()
        ),
    )


def _normalize_prefix(code: str) -> str:
    for prefix, system in _ICD_PREFIXES.items():
        if code.startswith(prefix):
            return system + code.removeprefix(prefix)
    return re.sub(r"^(ICD\w+|NDC|CPT4?|HCPCS|ATC|RXNORM|SNOMED|LOINC)//(?=\S*\d\S*$)", r"\1/", code)
