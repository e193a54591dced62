"""Read a generated FHIR bulk export, and compare with DuckDB's scan of the same files.

Usage: python benchmarks/fhir_reading.py DIRECTORY [RESOURCE_COUNT ...]
"""

import json
import random
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from importlib import import_module
from itertools import islice
from pathlib import Path

from harness import format_upper_bound, get_peak_gigabytes, print_table, run_in_subprocess

PROFILE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-"
TERMINOLOGY = "http://terminology.hl7.org/CodeSystem/"
SNOMED, RXNORM = "http://snomed.info/sct", "http://www.nlm.nih.gov/research/umls/rxnorm"
CODE_COUNT = 2000


def build_concept(*codings: tuple[str, str]) -> dict:
    items = [
        {"system": system, "code": code, "display": f"Clinical concept number {code}"}
        for system, code in codings
    ]
    return {"coding": items, "text": items[0]["display"]}


def generate_encounter(rng: random.Random, patient: dict, encounter_id: str) -> Iterator[dict]:
    """Yield an Encounter and ten events, each with its own time."""
    start = datetime(2015, 1, 1, tzinfo=timezone(timedelta(hours=-5)))
    start += timedelta(seconds=rng.randrange(250_000_000))

    def draw_time() -> str:
        return (start + timedelta(seconds=rng.randrange(3600))).isoformat()

    def draw_code() -> int:
        return int(CODE_COUNT * rng.random() ** 3)

    yield {
        "resourceType": "Encounter",
        "id": encounter_id,
        "status": "finished",
        "class": {"system": f"{TERMINOLOGY}v3-ActCode", "code": "AMB"},
        "type": [build_concept((SNOMED, "185349003"))],
        "subject": patient,
        "period": {"start": start.isoformat(), "end": (start + timedelta(hours=1)).isoformat()},
    }
    common = {"subject": patient, "encounter": {"reference": f"Encounter/{encounter_id}"}}
    for code in draw_code(), draw_code():
        icd_code = f"{'EIJKM'[code % 5]}{code // 50:02}.{code // 5 % 10}"
        yield common | {
            "resourceType": "Condition",
            "clinicalStatus": build_concept((f"{TERMINOLOGY}condition-clinical", "active")),
            "verificationStatus": build_concept(
                (f"{TERMINOLOGY}condition-ver-status", "confirmed")
            ),
            "code": build_concept(
                (SNOMED, str(100_000 + code)), ("http://hl7.org/fhir/sid/icd-10-cm", icd_code)
            ),
            "recordedDate": draw_time(),
        }
        yield common | {
            "resourceType": "MedicationRequest",
            "status": "active",
            "intent": "order",
            "medicationCodeableConcept": build_concept((RXNORM, str(draw_code() + 1))),
            "authoredOn": draw_time(),
            "dosageInstruction": [{"sequence": 1, "text": "Take one tablet daily."}],
        }
    yield common | {
        "resourceType": "Procedure",
        "status": "completed",
        "code": build_concept((SNOMED, str(200_000 + draw_code()))),
        "performedDateTime": draw_time(),
    }
    for _ in range(5):
        yield common | {
            "resourceType": "Observation",
            "status": "final",
            "category": [build_concept((f"{TERMINOLOGY}observation-category", "laboratory"))],
            "code": build_concept(("http://loinc.org", f"{1000 + draw_code()}-1")),
            "effectiveDateTime": start.isoformat(),
            "issued": draw_time(),
            "valueQuantity": {"value": round(rng.random() * 200, 1), "unit": "mg/dL"},
        }


def generate_resources(rng: random.Random) -> Iterator[dict]:
    """Yield patients with ten encounters each, without end."""

    def draw_id() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128)))

    while True:
        patient_id = draw_id()
        yield {
            "resourceType": "Patient",
            "id": patient_id,
            "gender": rng.choice(["female", "male"]),
            "birthDate": f"{rng.randrange(1930, 2010)}-06-15",
        }
        for _ in range(10):
            patient = {"reference": f"Patient/{patient_id}"}
            for resource in generate_encounter(rng, patient, draw_id()):
                meta = {"profile": [PROFILE + resource["resourceType"].lower()]}
                yield {"id": draw_id(), "meta": meta} | resource


def write_export(directory: Path, resource_count: int) -> None:
    directory.mkdir(parents=True)
    with ExitStack() as stack:
        streams = {}
        for resource in islice(generate_resources(random.Random(0)), resource_count):
            if (name := resource["resourceType"]) not in streams:
                streams[name] = stack.enter_context((directory / f"{name}.ndjson").open("w"))
            streams[name].write(json.dumps(resource, separators=(",", ":")) + "\n")


def measure_job(job: str, directory: Path) -> tuple[float, float]:
    """Return the CPU seconds of `job` without imports, and the peak memory of its process."""
    from gensim_clinical import open_private_database, read_visits

    for name in "pyarrow.parquet", "gensim_clinical.ehr.io.assembly":
        import_module(name)

    start = time.process_time()
    if job == "read_visits":
        read_visits(directory, format="fhir")
    else:
        with open_private_database() as db:
            for path in directory.iterdir():
                rows = db.read_json(str(path))
                if job == "count":
                    rows.aggregate("count(*)").fetchall()
                else:
                    sum(map(len, rows.to_arrow_reader(1 << 14)))
    return time.process_time() - start, get_peak_gigabytes()


def measure_size(root: Path, resource_count: int) -> list[object]:
    if not (directory := root / str(resource_count)).exists():
        write_export(directory, resource_count)
    (count_seconds, _), (scan_seconds, _), (seconds, gigabytes) = (
        run_in_subprocess(measure_job, job, directory) for job in ("count", "scan", "read_visits")
    )
    size = sum(path.stat().st_size for path in directory.iterdir()) / 1e9
    ratio = seconds / scan_seconds
    target = format_upper_bound(ratio, 3)
    return [resource_count, size, count_seconds, scan_seconds, seconds, ratio, gigabytes, target]


if __name__ == "__main__":
    header = ["Resources", "Files (GB)", "DuckDB count (s)", "DuckDB scan (s)", "read_visits (s)"]
    counts = list(map(int, sys.argv[2:])) or [200_000, 1_000_000]
    print_table(
        [*header, "Ratio to scan", "Peak memory (GB)", "Target"],
        (measure_size(Path(sys.argv[1]), count) for count in counts),
    )
