"""Reader for tables in long or wide format."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensim_clinical import InputError

from .fhir.resources import inspect_file, list_json_files

if TYPE_CHECKING:
    from gensim_clinical import Visits


def read_table(
    location: Any,
    *,
    patient: str | None = None,
    visit: str | None = None,
    time: str | Sequence[str] | None = None,
    codes: str | Sequence[str] | Mapping[str, str | None] = (),
    system: str | Mapping[str, str] | None = None,
    system_column: str | None = None,
    descriptions: str | None = None,
    separator: str | None = None,
    demographics: Any = (),
    patients: Any = None,
    birth: str | None = None,
    observation_end: str | date | None = None,
    outcomes: str | Sequence[str] = (),
    categories: str | Sequence[str] = (),
    day_first: bool | None = None,
    by_day: bool = False,
    where: Mapping[str, str | Sequence[str]] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
) -> Visits:
    """A table with a row per code or per visit, in a file or a data frame.

    Parameters
    ----------
    patient
        The column of patient ids.
    visit
        The column of visit ids; without it, a patient's rows with one time are a visit.
    time
        A column of dates or numbers, or several columns that form a sort key.
    codes
        The columns of codes; DX* matches DX1, DX2 and so on.
    system
        The codes' system, such as ICD9CM, ICD9PROC, ICD10CM, ICD10PCS, NDC, CPT or ATC.
    system_column
        A column that gives each row's system.
    descriptions
        The column that describes each row's code, if it has a non-standard name.
    separator
        The separator between codes in a cell, to override the default ones.
    demographics
        The columns that describe the patient, such as age and sex.
    patients
        A second table, with a row per patient, that contains some of those, `birth` or
        `observation_end`; its id column is named like `patient`, or Id.
    birth
        A column with the date or year of birth, which gives the age at each visit.
    observation_end
        A column with the date until which the patient was observed, or one date for every patient.
    outcomes
        Columns to keep for each visit, such as cost or readmission.
    categories
        The demographics and outcomes that are categorical although numeric.
    day_first
        Whether 03/04/2020 is in April; required only if every date is ambiguous.
    by_day
        Group rows with no visit id by day rather than by exact time.
    where
        For some columns, the regular expression that a row must match to be read.
    encoding
        The text encoding, such as cp1252; detected by default.
    delimiter
        The character between cells; detected by default.
    quote
        The quote character, or an empty string for no quoting; detected by default.

    `codes` may map columns to their systems, and `system` the values of `system_column`.
    `demographics` may be a table of patients, in which case all its columns are used.
    """
    from gensim_clinical import Records, Table, assemble_visits

    is_path = isinstance(location, str | PathLike)
    if patient is None and is_path and any(map(inspect_file, list_json_files(location))):
        raise InputError(f"{location} has FHIR resources: set format to fhir")
    dialect: dict[str, Any] = {"encoding": encoding, "delimiter": delimiter, "quote": quote}
    columns = _map_demographic_columns(demographics)
    # The roles whose column can be in either table.
    dates: dict[str, Any] = {"birth": birth, "observation_end": observation_end}
    patient_records = []
    if columns is None or patients is not None:
        source = demographics if columns is None else patients
        table = Table(source, expect=[patient or "", *(columns or {}).values()], **dialect)
        id_column = "id" if patient and patient not in table and "id" in table else patient
        patient_dates = {
            role: dates.pop(role)
            for role, column in list(dates.items())
            if isinstance(column, str) and column in table
        }
        if columns is None:
            reserved = list(map(table.column, [id_column or "patient", *patient_dates.values()]))
            columns = {column: column for column in table.columns if column not in reserved}
        patient_columns = {name: column for name, column in columns.items() if column in table}
        if not patient_columns and not patient_dates:
            raise InputError(
                f"patients= requires a column of {table} in demographics=, birth= or "
                f"observation_end=; {table.describe_columns()}"
            )
        common = Records(table, patient=id_column, categories=categories, day_first=day_first)
        patient_records.append(replace(common, demographics=patient_columns, **patient_dates))
        columns = {name: column for name, column in columns.items() if name not in patient_columns}
    visit_records = Records(
        location,
        patient=patient,
        visit=visit,
        time=() if time is None else time,
        codes=codes,
        system=system,
        system_column=system_column,
        descriptions=descriptions,
        separator=separator,
        demographics=columns,
        outcomes=outcomes,
        categories=categories,
        day_first=day_first,
        by_day=by_day,
        where=where or {},
        **dates,
        **dialect,
    )
    return assemble_visits(visit_records, *patient_records)


def _map_demographic_columns(demographics: Any) -> dict[str, str] | None:
    """Return a mapping from output name to column, or None if `demographics` is a table."""
    if isinstance(demographics, Mapping | None):
        return dict(demographics or {})
    if isinstance(demographics, str):
        is_file = Path(demographics).suffix and Path(demographics).is_file()
        return None if is_file else {demographics: demographics}
    if isinstance(demographics, Collection) and not hasattr(demographics, "columns"):
        return {str(column): str(column) for column in demographics}
    return None
