"""Reader for the OMOP Common Data Model, versions 5.3 and 5.4."""

from __future__ import annotations

import re
from collections.abc import Sequence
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

if TYPE_CHECKING:
    from gensim_clinical import Table, Visits

_TABLES = {
    "diagnoses": "condition_occurrence",
    "procedures": "procedure_occurrence",
    "drugs": "drug_exposure",
    "observations": "observation",
}
# The prefix of each table's concept columns, and its date column.
_COLUMNS = {
    "diagnoses": ("condition", "condition_start_date"),
    "procedures": ("procedure", "procedure_date"),
    "drugs": ("drug", "drug_exposure_start_date"),
    "observations": ("observation", "observation_date"),
}
_CONCEPT_COLUMN_SUFFIXES = {"standard": "concept_id", "source": "source_concept_id"}
# The type concepts of claims, billing records and discharge records, which are coded after a stay.
_BILLING_TYPES = [
    *(32810, 32812, 32821, 32823, 32824, 32844, 32845, 32846, 32852, 32853, 32854, 32855),
    *(32859, 32860, 32861, 32871, 32872, 32873),
    # The condition and procedure types that preceded the Type Concept vocabulary.
    32019,
    *range(38000183, 38000245),
    *range(38000248, 38000275),
    *range(44786627, 44786632),
]
_BILLING_TYPE_PATTERN = rf"({'|'.join(map(str, _BILLING_TYPES))})(\.0)?"
# Several concepts can have such a concept_code: a placeholder, or a number that was rounded.
_AMBIGUOUS_CODE = re.compile(r"(?i)OMOP generated|No matching concept|\d\.\d+E\+\d+")


def read_omop(
    location: Location,
    *,
    include: str | Sequence[str] | None = None,
    concepts: str = "standard",
    day_first: bool | None = None,
    observation_end: str | date | None = None,
) -> Visits:
    """OMOP CDM 5.3 or 5.4: a visit for each visit_occurrence, with age, sex, race and ethnicity.

    Events with no visit id form one visit per day. Concept 0 is dropped and counted. Codes are
    `OMOP/<concept id>` or, if the `concept` table is present, the source vocabulary's codes, with
    their `concept_name`. Billing codes are dated at the end of their visit.

    Parameters
    ----------
    include
        A subset of diagnoses, procedures, drugs and observations; by default, all present.
    concepts
        "standard", or "source" for the concepts as they were recorded, such as ICD codes.
    day_first
        Whether 03/04/2020 is in April; required only if every date is ambiguous.
    observation_end
        The date on which the data ends; an earlier death or end of the last observation_period
        takes precedence.
    """
    from gensim_clinical import Records, assemble_visits

    if concepts not in _CONCEPT_COLUMN_SUFFIXES:
        raise InputError(f"concepts must be 'standard' or 'source', got {concepts!r}")
    person_records = partial(Records, patient="person_id", day_first=day_first, by_day=True)
    visit_records = partial(person_records, visit="visit_occurrence_id")
    demographics = {"sex": "gender", "race": "race", "ethnicity": "ethnicity"}
    persons = require_table(location, "person", "person_id")
    birth_parts = list_present_columns(persons, "month_of_birth", "day_of_birth")
    records = [
        *(
            person_records(persons, birth=column)
            for column in list_present_columns(persons, "birth_datetime")
        ),
        person_records(
            persons,
            birth=["year_of_birth", *(birth_parts if "month_of_birth" in persons else ())],
            observation_end=observation_end,
            demographics={name: f"{column}_concept_id" for name, column in demographics.items()},
            categories=list(demographics),
        ),
    ]
    for name, column in (
        ("observation_period", "observation_period_end_date"),
        ("death", "death_date"),
    ):
        if table := find_table(location, name, "person_id"):
            # With where=, a table may match no visit, as when no patient has died.
            options = _get_time_options(table, column, "observation_end")
            records.append(person_records(table, where={"person_id": ".+"}, **options))
    if table := find_table(location, "visit_occurrence", "person_id"):
        for column in "visit_start_date", *list_present_columns(table, "visit_end_date"):
            records.append(visit_records(table, **_get_time_options(table, column)))
    for kind, table in find_code_tables(location, include, _TABLES, "person_id").items():
        prefix, date_column = _COLUMNS[kind]
        type_columns = list_present_columns(table, f"{prefix}_type_concept_id")
        records.append(
            visit_records(
                table,
                **_get_time_options(table, date_column),
                at_visit_end=dict.fromkeys(type_columns, _BILLING_TYPE_PATTERN),
                codes=f"{prefix}_{_CONCEPT_COLUMN_SUFFIXES[concepts]}",
                system="OMOP",
                exclude={"events with concept 0": r"0(\.0)?"},
            )
        )
    return _translate_concept_ids(assemble_visits(*records), location)


def _get_time_options(table: Table, date_column: str, role: str = "time") -> dict[str, Any]:
    """Return `Records` options that read the optional datetime column, or else `date_column`."""
    datetime_column = f"{date_column}time"
    if datetime_column not in table:
        return {role: date_column}
    fallbacks = {datetime_column: date_column} if date_column in table else {}
    return {role: datetime_column, "fallbacks": fallbacks}


def _translate_concept_ids(visits: Visits, location: Location) -> Visits:
    from gensim_clinical import Table, code_key, record_input_files

    if not (paths := Table.files(location, "concept")):
        return visits
    # Athena's files are tab-separated and unquoted, and a concept_name can start with a quote.
    table = Table(paths, delimiter="\t", quote="")
    if "concept_id" not in map(str.lower, table.columns):  # an export from a database
        table = Table(paths, expect=["concept_id"])
    keys = {key: key for key in visits.codes}
    columns = list_present_columns(table, "vocabulary_id", "concept_code", "concept_name")
    descriptions = {}
    for concept, *cells in table.rows("concept_id", *columns):
        if (key := f"OMOP/{normalize_id(concept)}") not in keys:
            continue
        row = dict(zip(columns, cells, strict=True))
        if name := row.get("concept_name"):
            descriptions[key] = name
        vocabulary, code = row.get("vocabulary_id"), row.get("concept_code")
        if vocabulary and code and not _AMBIGUOUS_CODE.fullmatch(code):
            keys[key] = code_key(code, "ICD10WHO" if vocabulary == "ICD10" else vocabulary)
    visits.descriptions = descriptions
    record_input_files(visits, table)
    return visits.rename_codes(keys)
