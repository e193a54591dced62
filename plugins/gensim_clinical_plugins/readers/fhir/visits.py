"""Reader for the coded events in FHIR resources."""

from __future__ import annotations

import glob
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from gensim_clinical import InputError

from ..dataset_tables import Location, validate_include
from .codings import Code, select_codes
from .extraction import PARQUET_OPTIONS, extract_resources, is_supported_type
from .resources import inspect_file, list_json_files

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from gensim_clinical import Records, Visits

_EVENT_TYPES = {
    "diagnoses": "Condition",
    "procedures": "Procedure",
    "drugs": "MedicationRequest",
    "immunizations": "Immunization",
    "observations": "Observation",
}
_BATCH_SIZE = 1 << 16
_TEXT_SUFFIX = "_texts"

# The build sides of the joins with events. Repeated exports can contain two versions of a
# resource, and a retraction applies to both.
_LOOKUP_TABLES = """
CREATE TABLE retractions AS SELECT type, id, patient FROM resources
    WHERE exclusion IN ('entered-in-error', 'refuted');
CREATE TABLE medications AS SELECT id AS medication, max(concept) AS medication_concept
    FROM resources WHERE type = 'Medication' GROUP BY 1;
CREATE MACRO read_events(resource_type) AS TABLE
    SELECT type, patient, answer, greatest(resources.time, other_time) AS time,
        coalesce(visit, if(coalesce(resources.time, other_time) IS NULL, 'undated', NULL)) AS visit,
        coalesce(concept, medication_concept, CASE WHEN medication_name IS NOT NULL THEN
            json_object('text', medication_name)::VARCHAR
        END) AS concept
    FROM resources ANTI JOIN retractions USING (type, id, patient)
    LEFT JOIN medications USING (medication)
    WHERE exclusion IS NULL AND type = resource_type"""
# A month of birth means its 15th day.
_PATIENT_QUERY = """
    SELECT patient, sex, if(strlen(birth) = 7, birth || '-15', birth[:10]) AS birth, time
    FROM resources WHERE type = 'Patient'"""
_ENCOUNTER_QUERY = """
    SELECT patient, visit, unnest([other_time, time]) AS time FROM resources
    WHERE type = 'Encounter' AND exclusion IS NULL"""
_EVENT_QUERY = """
    SELECT patient, visit, time, code, display, is_extra
    FROM read_events('{}') LEFT JOIN codes USING (concept)"""
# A concept's text can be about one patient, so its own table must show that it has constant labels.
_TEXT_QUERY = """
    SELECT patient, visit, time, code, text AS description
    FROM read_events('{}') JOIN codes USING (concept)
    WHERE text IS NOT NULL AND patient IS NOT NULL"""
# A coded answer is a second code, which includes its question.
_ANSWER_QUERY = """
    SELECT patient, visit, time, 'ANSWER/' || codes.code || '=' || answers.code AS code,
        codes.display || ': ' || answers.display AS display
    FROM (FROM read_events('Observation') WHERE answer IS NOT NULL) JOIN codes USING (concept)
    JOIN codes answers ON answers.concept = answer"""


class _FlatTable(NamedTuple):
    """A temporary Parquet file. A usable row has a patient and a code."""

    path: Path
    resource_count: int
    dated_count: int
    usable_count: int


def read_fhir(
    location: Location,
    *,
    include: str | Sequence[str] | None = None,
    observation_end: str | date | None = None,
) -> Visits:
    """FHIR R4, as bulk NDJSON or Bundles: a visit for each Encounter, with age and sex.

    Events with no Encounter form one visit per day. Each concept gives its codes in its
    preferred system. Refuted, erroneous and unperformed events are dropped and counted.

    Parameters
    ----------
    include
        A subset of diagnoses, procedures, drugs, immunizations and observations; by default, all.
    observation_end
        The date on which the data ends; an earlier death takes precedence.
    """
    from gensim_clinical import assemble_visits, open_private_database, record_input_files

    types = sorted({_EVENT_TYPES[kind] for kind in validate_include(include, _EVENT_TYPES)})
    end = _parse_observation_end(observation_end)
    paths = list_json_files(location)
    if not (files := list(filter(None, map(inspect_file, paths)))):
        raise InputError(f"{location} has no FHIR resources in .ndjson or .json files")
    left_out = Counter({"files with no FHIR resource": len(paths) - len(files)})
    with TemporaryDirectory(prefix="gensim-clinical-") as name:
        directory = Path(name)
        with open_private_database() as db:
            # Every query streams the resources, so a join must not build a hash table of them.
            db.execute("SET disabled_optimizers = 'build_side_probe_side,join_order'")
            db.execute("SET preserve_insertion_order = false")
            resource_counts = extract_resources(db, files, directory)
            for (resource_type, exclusion), count in resource_counts.items():
                if reason := _describe_exclusion(resource_type, exclusion, types):
                    left_out[reason] += count
            event_counts = {kind: count for kind in types if (count := resource_counts[kind, None])}
            tables = _write_tables(db, directory, list(event_counts))
        left_out["resources that another version retracts"] = sum(
            count - tables[kind].resource_count for kind, count in event_counts.items()
        )
        if not any(tables[kind].usable_count for kind in event_counts):
            counts = "".join(f"; {reason}: {count:,}" for reason, count in (+left_out).items())
            raise InputError(f"{location} has no coded {' or '.join(types)} of a patient{counts}")
        visits = assemble_visits(*_build_records(tables, end))
    visits.left_out = dict(sorted((+left_out).items())) | visits.left_out
    record_input_files(visits, location, *paths)
    return visits


def _parse_observation_end(value: str | date | None) -> datetime | None:
    try:
        return None if value is None else datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(
            f"observation_end= must be a date such as 2020-12-31, got {value!r}"
        ) from None


def _write_tables(
    db: DuckDBPyConnection, directory: Path, event_types: list[str]
) -> dict[str, _FlatTable]:
    """Write a table for each resource type, because some types may have free text as display."""

    def write_table(name: str, query: str, code: str = "code", is_extra: str = "false") -> None:
        path = directory / f"{name}.parquet"
        db.execute(f"COPY ({query}) TO ? ({PARQUET_OPTIONS})", [str(path)])
        query = f"""SELECT count(*) FILTER ({is_extra} IS NOT true), count(time),
            count(patient) FILTER ({code} IS NOT NULL) FROM read_parquet(?)"""
        tables[name] = _FlatTable(path, *db.execute(query, [glob.escape(str(path))]).fetchall()[0])

    tables: dict[str, _FlatTable] = {}
    db.execute(_LOOKUP_TABLES)
    for resource_type in event_types:
        _create_code_table(db, resource_type)
        write_table(resource_type, _EVENT_QUERY.format(resource_type), is_extra="is_extra")
        if db.execute("FROM codes WHERE text IS NOT NULL LIMIT 1").fetchall():
            write_table(resource_type + _TEXT_SUFFIX, _TEXT_QUERY.format(resource_type))
        if resource_type == "Observation":
            write_table("answers", _ANSWER_QUERY)
    write_table("Patient", _PATIENT_QUERY, code="NULL")
    write_table("Encounter", _ENCOUNTER_QUERY, code="NULL")
    return tables


def _describe_exclusion(resource_type: str, exclusion: str | None, types: list[str]) -> str | None:
    """Return the reason for which resources are left out, or None if they are read."""
    if not is_supported_type(resource_type):
        return "resources of other types"
    if resource_type in _EVENT_TYPES.values() and resource_type not in types:
        return "resources excluded by include="
    return exclusion and f"{resource_type} resources marked {exclusion}"


def _create_code_table(db: DuckDBPyConnection, resource_type: str) -> None:
    """Create `codes`, with a row for each `Code` of each `concept` of `resource_type`.

    `is_extra` is true for all but one of a concept's rows.
    """
    import pyarrow as pa

    db.execute(f"""
        CREATE OR REPLACE TABLE concepts AS
            SELECT concept FROM read_events('{resource_type}') GROUP BY 1
            UNION SELECT answer FROM resources WHERE type = '{resource_type}' GROUP BY 1;
        CREATE OR REPLACE TABLE codes (
            concept VARCHAR, is_extra BOOLEAN, code VARCHAR, display VARCHAR, text VARCHAR
        )""")
    objects = db.cursor().sql("FROM concepts WHERE starts_with(concept, '{')")
    for (concepts,) in objects.to_arrow_reader(_BATCH_SIZE):
        if rows := [
            (concept, index > 0, *code)
            for concept in concepts.to_pylist()
            for index, code in enumerate(select_codes(json.loads(concept), resource_type))
        ]:
            columns = list(map(pa.array, zip(*rows, strict=True)))
            db.register("batch", pa.table(columns, ["concept", "is_extra", *Code._fields]))
            db.execute("INSERT INTO codes FROM batch")


def _build_records(tables: Mapping[str, _FlatTable], observation_end: date | None) -> list[Records]:
    from gensim_clinical import Records

    events = dict(tables)
    patients, encounters = events.pop("Patient"), events.pop("Encounter")
    is_dated = any(table.dated_count for table in (encounters, *events.values()))
    if observation_end and not is_dated:
        raise InputError("observation_end= requires dates, and no Encounter or event has one")
    dates: dict[str, Any] = {"birth": "birth", "observation_end": "time"} if is_dated else {}
    patient_records = partial(Records, patient="patient", by_day=True)
    visit_records = partial(patient_records, visit="visit", time="time")
    event_records = partial(visit_records, codes="code", separator="")
    return [
        *(
            event_records(
                table.path, descriptions=None if name.endswith(_TEXT_SUFFIX) else "display"
            )
            for name, table in events.items()
            if table.resource_count
        ),
        visit_records(encounters.path, observation_end=observation_end),
        # With where=, a table may match no visit, as in an export without Patient resources.
        patient_records(patients.path, demographics="sex", where={"patient": ".+"}, **dates),
    ]
