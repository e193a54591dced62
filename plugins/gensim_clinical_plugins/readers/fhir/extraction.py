"""Extraction of the elements that visits need from FHIR files, into flat Parquet files."""

from __future__ import annotations

import glob
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gensim_clinical import InputError

from .resources import REFERENCE_PATTERN, ResourceFile, iterate_resources

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

#: For temporary files. Compression costs more time than it saves.
PARQUET_OPTIONS = "FORMAT parquet, ROW_GROUP_SIZE 32768, COMPRESSION uncompressed"

_REFERENCE = "STRUCT(reference VARCHAR)"
_PERIOD = 'STRUCT(start VARCHAR, "end" VARCHAR)'
_ELEMENT_TYPES = {
    **dict.fromkeys(["subject", "patient", "encounter"], _REFERENCE),
    **dict.fromkeys(["period", "performedPeriod", "effectivePeriod"], _PERIOD),
    "medicationReference": "STRUCT(reference VARCHAR, display VARCHAR)",
    "contained": "STRUCT(id VARCHAR, code VARCHAR)[]",
}
# The statuses of events that are untrue or did not happen.
_EXCLUDED_STATUSES = (
    "'entered-in-error', 'not-done', 'cancelled', 'draft', 'planned', 'preparation'"
)
_SUBJECT = {
    "patient": "parse_patient({subject}.reference)",
    "visit": "parse_encounter({encounter}.reference)",
    "exclusion": f"if({{status}} IN ({_EXCLUDED_STATUSES}), {{status}}, NULL)",
}
_EVENT = {**_SUBJECT, "concept": "{code}"}
#: For each resource type, the SQL expression of each column. Braces enclose FHIR elements.
#: An event's time is the later of `time` and `other_time`, so that it is never before its record.
_EXPRESSIONS = {
    "Patient": {
        "patient": "{id}",
        "sex": "nullif({gender}, 'unknown')",
        "other_time": "{birthDate}",
        "time": "{deceasedDateTime}",
    },
    "Encounter": {
        **_SUBJECT,
        "visit": "{id}",
        "other_time": "{period}.start",
        "time": '{period}."end"',
    },
    "Medication": {"concept": "{code}"},
    "Condition": {
        **_EVENT,
        "exclusion": "nullif(regexp_extract({verificationStatus}, "
        """'(^|")(refuted|entered-in-error)("|$)', 2), '')""",
        "time": "{recordedDate}",
    },
    "Procedure": {
        **_EVENT,
        "time": 'coalesce({performedDateTime}, {performedPeriod}."end", {performedPeriod}.start)',
    },
    "MedicationRequest": {
        **_SUBJECT,
        "exclusion": f"""coalesce({_SUBJECT["exclusion"]}, CASE
            WHEN {{doNotPerform}} = 'true' THEN 'doNotPerform'
            WHEN {{intent}} IN ('proposal', 'option') THEN {{intent}}
        END)""",
        "concept": """coalesce({medicationCodeableConcept}, list_filter(
            {contained}, lambda item: '#' || item.id = {medicationReference}.reference)[1].code)""",
        "medication": "parse_medication({medicationReference}.reference)",
        "medication_name": "{medicationReference}.display",
        "time": "{authoredOn}",
    },
    "Immunization": {
        **_SUBJECT,
        "patient": "parse_patient({patient}.reference)",
        "concept": "{vaccineCode}",
        "time": "{recorded}",
        "other_time": "{occurrenceDateTime}",
    },
    "Observation": {
        **_EVENT,
        "answer": "{valueCodeableConcept}",
        "time": "{issued}",
        "other_time": """coalesce({effectiveDateTime}, {effectiveInstant},
            {effectivePeriod}."end", {effectivePeriod}.start)""",
    },
}
_COLUMNS = list(dict.fromkeys(name for columns in _EXPRESSIONS.values() for name in columns))
# DuckDB limits the length of a line, and does not unpack Bundles.
_PYTHON_TYPES = {"Bundle", "Binary", "DocumentReference", "DiagnosticReport", "Media"}

# A partial date means its last day, by which the event had been recorded.
_MACROS = r"""
CREATE MACRO parse_time(x) AS CASE
    WHEN strlen(x) = 4 THEN TRY_CAST(x || '-12-31' AS TIMESTAMP)
    WHEN strlen(x) = 7 THEN last_day(TRY_CAST(x || '-01' AS DATE))::TIMESTAMP
    WHEN x LIKE '____-__-__%' THEN make_timestamp(epoch_us(TRY_CAST(x AS TIMESTAMPTZ)))
END;
"""


def extract_resources(
    db: DuckDBPyConnection, files: Sequence[ResourceFile], directory: Path
) -> Counter[tuple[str, str | None]]:
    """Create the view `resources`, and count its rows by `type` and `exclusion`.

    Its other columns are `id` and those of `_EXPRESSIONS`. The times are timestamps in UTC.
    """
    _create_macros(db)
    native_files = [file for file in files if _is_native(file)]
    for index, file in enumerate(native_files):
        _extract_native_file(db, file, directory / f"resources{index}.parquet")
    if other_files := [file for file in files if not _is_native(file)]:
        _extract_parsed_files(db, other_files, directory / "resources.parquet")
    db.read_parquet(f"{glob.escape(str(directory))}/resources*.parquet").create_view("resources")
    counts: Counter[tuple[str, str | None]] = Counter()
    query = "SELECT type, exclusion, count(*), min(invalid_time) FROM resources GROUP BY ALL"
    for resource_type, exclusion, count, invalid_time in db.execute(query).fetchall():
        if invalid_time is not None and exclusion is None:
            location = _locate_value(files, resource_type, invalid_time)
            raise InputError(f"{location}: a date of this {resource_type} is not a FHIR dateTime")
        counts[resource_type, exclusion] = count
    return counts


def is_supported_type(resource_type: str) -> bool:
    return resource_type in _EXPRESSIONS


def _create_macros(db: DuckDBPyConnection) -> None:
    db.execute(_MACROS)
    for name in "Patient", "Encounter", "Medication":
        # The first branch is a fast path. A conditional reference is an opaque id.
        db.execute(f"""CREATE MACRO parse_{name}(x) AS CASE
            WHEN starts_with(x, '{name}/') AND NOT contains(x, '/_')
                THEN substring(x, {len(name) + 2})
            WHEN starts_with(x, '{name}?') THEN x
            ELSE nullif(regexp_extract(x, '{REFERENCE_PATTERN.format(type=name)}', 1), '')
        END""")


def _is_native(file: ResourceFile) -> bool:
    """Return whether DuckDB can read `file` directly."""
    path = Path(file.path)
    has_codec = path.suffix in (".ndjson", ".jsonl", ".json", ".gz", ".zst") and path.is_file()
    return has_codec and file.is_line_delimited and not file.head_types & _PYTHON_TYPES


def _extract_native_file(db: DuckDBPyConnection, file: ResourceFile, output_path: Path) -> None:
    """Extract a file with DuckDB, and locate any invalid line with Python."""
    import duckdb

    # A bulk export has one type per file, and a query for fewer types is faster.
    path, types = Path(file.path), _EXPRESSIONS.keys() & file.head_types
    try:
        _run_extraction(db, path, types, output_path)
        query = "SELECT DISTINCT type FROM read_parquet(?)"
        rows = db.execute(query, [glob.escape(str(output_path))]).fetchall()
        found_types = {resource_type for (resource_type,) in rows}
    except (duckdb.InvalidInputException, duckdb.IOException):  # the latter for a damaged archive
        found_types = {None}
    if found_types & {None, "Bundle"}:
        _extract_parsed_files(db, [file], output_path)
    elif (found_types - types) & _EXPRESSIONS.keys():
        _run_extraction(db, path, _EXPRESSIONS, output_path)


def _run_extraction(
    db: DuckDBPyConnection, path: Path, types: Iterable[str], output_path: Path
) -> None:
    """Write a row for each line of `path`, with the elements of resources of `types`."""
    elements = _ElementNames(resourceType="", id="")
    cases = dict.fromkeys(_COLUMNS, "")
    for name in sorted(types):
        for column, expression in _EXPRESSIONS[name].items():
            cases[column] += f" WHEN '{name}' THEN {expression.format_map(elements)}"
    outputs = ", ".join(
        f"CASE source.resourceType {case} END AS {column}" if case else f"NULL::VARCHAR AS {column}"
        for column, case in cases.items()
    )
    # Other resource types give these element names other shapes, which `ignore_errors` skips. A
    # line that is not JSON has no type.
    query = f"""
        SELECT * EXCLUDE (time, other_time, parsed_time, parsed_other_time),
            parsed_time AS time, parsed_other_time AS other_time,
            if(type = 'Patient', other_time, NULL) AS birth, CASE
                WHEN time IS NOT NULL AND parsed_time IS NULL THEN time
                WHEN parsed_other_time IS NULL THEN other_time
            END AS invalid_time
        FROM (
            SELECT *, parse_time(time) AS parsed_time, parse_time(other_time) AS parsed_other_time
            FROM (
                SELECT source.resourceType AS type, source.id, {outputs} FROM read_json(
                    $path, columns = $columns, format = 'newline_delimited', ignore_errors = true,
                    hive_partitioning = false
                ) source
            )
        )"""
    parameters = {
        "path": glob.escape(str(path.absolute())),
        "columns": {name: _ELEMENT_TYPES.get(name, "VARCHAR") for name in elements},
        "output": str(output_path),
    }
    db.execute(f"COPY ({query}) TO $output ({PARQUET_OPTIONS})", parameters)


class _ElementNames(dict[str, str]):
    """For `str.format_map`: qualifies each element name, and records it as a key."""

    def __getitem__(self, name: str) -> str:
        self.setdefault(name, "")
        return f"source.{name}"


def _extract_parsed_files(
    db: DuckDBPyConnection, files: Sequence[ResourceFile], output_path: Path
) -> None:
    """Parse `files` with Python, and extract their resources from a temporary NDJSON file."""
    path = output_path.with_suffix(".ndjson")
    with path.open("w", encoding="utf-8") as stream:
        for file in files:
            for _, resource in iterate_resources(file):
                name = resource["resourceType"]
                item = resource if is_supported_type(name) else {"resourceType": name}
                stream.write(json.dumps(item) + "\n")
    _run_extraction(db, path, _EXPRESSIONS, output_path)
    path.unlink()


def _locate_value(files: Sequence[ResourceFile], resource_type: str, value: str) -> str:
    """Return the location of the first resource of `resource_type` that contains `value`."""
    locations = (
        location
        for file in files
        for location, resource in iterate_resources(file)
        if resource["resourceType"] == resource_type and json.dumps(value) in json.dumps(resource)
    )
    return next(locations, files[0].path)
