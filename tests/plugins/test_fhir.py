import base64
import gzip
import json
import zipfile

import pandas as pd
import pytest

from gensim_clinical import InputError, read_notes, read_visits
from gensim_clinical.testing import check_reader

ICD10, ICD9 = "http://hl7.org/fhir/sid/icd-10-cm", "http://hl7.org/fhir/sid/icd-9-cm"
SNOMED, LOINC = "http://snomed.info/sct", "http://loinc.org"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
SECRET = "Jane Roe"


def build_concept(*codings, **elements):
    names = "system", "code", "display"
    return {"coding": [dict(zip(names, item, strict=False)) for item in codings], **elements}


def build_resource(resource_type, subject="Patient/p", encounter="Encounter/e", **elements):
    references = {"patient" if resource_type == "Immunization" else "subject": subject}
    references["encounter"] = encounter
    references = {name: {"reference": value} for name, value in references.items() if value}
    return {"resourceType": resource_type, **references, **elements}


def build_condition(code, **elements):
    return build_resource("Condition", code=build_concept((ICD10, code)), **elements)


def build_bundle(*resources, urls=()):
    entries = [{"resource": resource} for resource in resources]
    for entry, url in zip(entries, urls, strict=False):
        entry["fullUrl"] = url
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


def format_lines(resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def write_export(directory, resources):
    for name in {resource["resourceType"] for resource in resources}:
        lines = format_lines(item for item in resources if item["resourceType"] == name)
        (directory / f"{name}.ndjson").write_text(lines)
    return directory


def read_export(directory, *resources, **options):
    return read_visits(write_export(directory, resources), format="fhir", **options)


PATIENT = {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1980-03"}
PERIOD = {"start": "2020-03-10T08:00:00Z", "end": "2020-03-15T08:00:00Z"}
ENCOUNTER = build_resource("Encounter", encounter=None, id="e", period=PERIOD)
RESOURCES = [
    PATIENT | {"deceasedDateTime": "2021-01-01T20:00:00-05:00"},
    ENCOUNTER,
    build_resource("Condition", code=build_concept((SNOMED, "1"), (ICD10, "I10", "High BP"))),
    build_resource("Procedure", code=build_concept((ICD9, "3893"))),
    build_resource("MedicationRequest", medicationReference={"reference": "Medication/m"}),
    build_resource(
        "MedicationRequest",
        medicationReference={"reference": "#m"},
        contained=[{"resourceType": "Medication", "id": "m", "code": build_concept((RXNORM, "2"))}],
    ),
    build_resource("MedicationRequest", medicationCodeableConcept={"text": "Fish  Oil"}),
    {"resourceType": "Medication", "id": "m", "code": build_concept((RXNORM, "1", "Aspirin"))},
    build_resource(
        "Immunization", vaccineCode=build_concept(("http://hl7.org/fhir/sid/cvx", "08"))
    ),
    build_resource(
        "Observation",
        code=build_concept((LOINC, "72166-2", "Smoking")),
        valueCodeableConcept=build_concept((SNOMED, "7", "Never")),
    ),
    build_resource("Observation", code=build_concept(("urn:oid:1.2", "K"))),
    {"resourceType": "Questionnaire", "code": [{"code": "a"}], "subject": ["a"], "status": "draft"},
]


def write_layout(directory, layout):
    if layout == "bulk":
        write_export(directory, RESOURCES)
    elif layout == "mixed":  # the first 64 KiB name only one type
        lines = format_lines([PATIENT] * 1000 + RESOURCES)
        (directory / "all [1].ndjson.gz").write_bytes(gzip.compress(lines.encode()))
    elif layout == "bundle":
        (directory / "a.json").write_text(json.dumps(build_bundle(*RESOURCES), indent=1))
    elif layout == "array":
        (directory / "a.json").write_text(json.dumps(RESOURCES))
    elif layout == "bundle_lines":
        lines = format_lines(map(build_bundle, RESOURCES))
        (directory / "a.ndjson").write_text(lines, encoding="utf-8-sig")
    else:
        with zipfile.ZipFile(directory / "a.zip", "w") as archive:
            archive.writestr("export/a.ndjson", format_lines(RESOURCES))
    (directory / "manifest.json").write_text('{"output": []}')


@pytest.mark.parametrize("layout", ["bulk", "mixed", "bundle", "array", "bundle_lines", "zip"])
def test_every_layout_gives_the_same_visits(tmp_path, layout):
    write_layout(tmp_path, layout)
    visits = read_visits(tmp_path, format="fhir")
    assert visits.to_sequences() == [
        [
            [
                *("ANSWER/LOINC/72166-2=SNOMED/7", "CVX/08", "DRUG/fish oil", "ICD10CM/I10"),
                *("ICD9PROC/38.93", "LOINC/72166-2", "RXNORM/1", "RXNORM/2", "urn:oid:1.2|K"),
            ]
        ]
    ]
    assert visits.demographics.values.tolist() == [[40, "female"]]
    times = [pd.Timestamp("2020-03-15 08:00"), pd.Timestamp("2021-01-02 01:00")]
    assert visits.ids.values.tolist() == [["p", "e", *times]]
    assert visits.left_out == {"files with no FHIR resource": 1, "resources of other types": 1}
    assert visits.descriptions == {
        "ANSWER/LOINC/72166-2=SNOMED/7": "Smoking: Never",
        "DRUG/fish oil": "Fish Oil",
        "ICD10CM/I10": "High BP",
        "LOINC/72166-2": "Smoking",
        "RXNORM/1": "Aspirin",
    }


def test_include_and_observation_end(tmp_path):
    visits = read_export(tmp_path, *RESOURCES, include="diagnoses", observation_end="2020-12-31")
    assert visits.codes == ["ICD10CM/I10"]
    assert visits.left_out["resources excluded by include="] == 7
    assert visits.ids["observation_end"].tolist() == [pd.Timestamp("2020-12-31")]
    check_reader("fhir", tmp_path)


def test_concept_gives_all_codes_of_its_preferred_system(tmp_path):
    vital_signs = LOINC, "8716-3", "Vital signs"
    visits = read_export(
        tmp_path,
        build_resource(
            "Condition", code=build_concept((ICD10, "N18.30"), (SNOMED, "1"), (ICD10, "E11.22"))
        ),
        build_resource("Condition", code=build_concept((ICD10, "IMO0002"), (SNOMED, "2"))),
        build_resource("Observation", code=build_concept(vital_signs, (LOINC, "8867-4", "Pulse"))),
        build_resource(
            "Observation", code=build_concept(("urn:b", "1"), ("urn:a", "2"), ("urn:a", "3"))
        ),
        build_condition("I10", id="c"),
        build_condition("I10", id="c", verificationStatus=build_concept(("", "refuted"))),
    )
    assert visits.codes == [
        *("ICD10CM/E11.22", "ICD10CM/N18.30", "LOINC/8716-3", "LOINC/8867-4", "SNOMED/2"),
        *("urn:a|2", "urn:a|3"),
    ]
    assert visits.descriptions == {"LOINC/8716-3": "Vital signs", "LOINC/8867-4": "Pulse"}
    assert visits.left_out["resources that another version retracts"] == 1


def test_alternative_system_uris_are_recognized(tmp_path):
    codings = [
        (f"{ICD9}/diagnosis", "4019"),
        (f"{ICD9}/procedure", "3893"),
        ("2.16.840.1.113883.6.90", "I509"),
        ("http://www.icd10data.com/icd10pcs", "02HV33Z"),
        ("urn:oid:2.16.840.1.113883.6.14", "G0008"),
    ]
    conditions = [build_resource("Condition", code=build_concept(item)) for item in codings]
    assert read_export(tmp_path, *conditions).codes == [
        *("HCPCS/G0008", "ICD10CM/I50.9", "ICD10PCS/02HV33Z", "ICD9CM/401.9", "ICD9PROC/38.93")
    ]


def test_shared_text_names_codes_without_a_display(tmp_path):
    drug = build_concept((RXNORM, "1191"), (RXNORM, "243670"), text="Aspirin")
    combination = build_concept((ICD10, "E11.22"), (ICD10, "N18.30"), text="Diabetic CKD")
    resources = [
        build_resource("Procedure", code=build_concept((SNOMED, "2"), text=SECRET)),
    ]
    for patient in "Patient/p", "Patient/q":
        resources += [
            build_resource("MedicationRequest", patient, medicationCodeableConcept=drug),
            build_resource("Condition", patient, code=combination),
            build_resource("Procedure", patient, code=build_concept((SNOMED, "1", "Biopsy"))),
        ]
    assert read_export(tmp_path, *resources).descriptions == {
        "RXNORM/1191": "Aspirin",
        "RXNORM/243670": "Aspirin",
        "SNOMED/1": "Biopsy",
    }


def test_observation_end_errors_name_no_temporary_file(tmp_path):
    with pytest.raises(InputError, match=r"^observation_end= must be a date .* got 'time'$"):
        read_export(tmp_path, build_condition("I10"), observation_end="time")
    with pytest.raises(InputError, match="no Encounter or event has one"):
        read_visits(tmp_path, format="fhir", observation_end="2020-12-31")


def test_table_reader_points_to_the_fhir_format(tmp_path):
    write_layout(tmp_path, "bundle")
    with pytest.raises(InputError, match="set format to fhir"):
        read_visits(tmp_path)


def test_unreadable_file_is_named(tmp_path):
    lines = format_lines(build_condition("I10", id=str(index)) for index in range(5000))
    compressed = gzip.compress(lines.encode())
    write_export(tmp_path, RESOURCES)
    for name, content, message in [
        ("a.ndjson", lines.encode("utf-16"), "UTF-16"),
        ("a.ndjson", compressed, "add the suffix"),
        ("a.ndjson.gz", compressed[:-100], "truncated"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read_visits(tmp_path, format="fhir")
        (tmp_path / name).unlink()


def test_reference_forms_resolve_to_one_visit(tmp_path):
    forms = ["{}/{}", "https://example.org/r4/{}/{}", "{}/{}/_history/2", "urn:uuid:{1}"]
    conditions = [
        build_condition(
            f"I1{index}",
            subject=form.format("Patient", "p"),
            encounter=form.format("Encounter", "e"),
        )
        for index, form in enumerate(forms)
    ]
    visits = read_export(tmp_path, *conditions, build_condition("J45", subject="Group/p"))
    assert visits.to_sequences() == [[[f"ICD10CM/I1{index}" for index in range(4)]]]
    assert visits.left_out == {"rows with no patient": 1}


def test_bundle_references_resolve_through_full_urls(tmp_path):
    encounter = build_resource("Encounter", "urn:uuid:1", None, period=PERIOD)
    condition = build_condition("I10", subject="urn:uuid:1", encounter="urn:uuid:2")
    bundle = build_bundle(PATIENT, encounter, condition, urls=["urn:uuid:1", "urn:uuid:2"])
    (tmp_path / "a.json").write_text(json.dumps(bundle))
    visits = read_visits(tmp_path / "a.json", format="fhir")
    assert visits.ids[["patient", "visit"]].values.tolist() == [["p", "2"]]
    assert visits.demographics.values.tolist() == [[40, "female"]]


def test_untrue_events_are_left_out_and_counted(tmp_path):
    def build_verified(code, status, **elements):
        return build_condition(code, verificationStatus=build_concept(("", status)), **elements)

    drug = {"medicationCodeableConcept": build_concept((RXNORM, "1"))}
    unknown = "http://terminology.hl7.org/CodeSystem/data-absent-reason", "unknown"
    visits = read_export(
        tmp_path,
        build_verified("I10", "confirmed"),
        build_verified("I11", "refuted"),
        build_verified("I12", "confirmed", id="c"),
        build_verified("I12", "entered-in-error", id="c"),
        build_resource("Condition", code=build_concept(unknown, text=SECRET)),
        build_resource("Procedure", code=build_concept((SNOMED, "1")), status="not-done"),
        build_resource("MedicationRequest", doNotPerform=True, **drug),
        build_resource("MedicationRequest", intent="proposal", **drug),
    )
    assert visits.codes == ["ICD10CM/I10"]
    assert visits.left_out == {
        "Condition resources marked entered-in-error": 1,
        "Condition resources marked refuted": 1,
        "MedicationRequest resources marked doNotPerform": 1,
        "MedicationRequest resources marked proposal": 1,
        "Procedure resources marked not-done": 1,
        "resources that another version retracts": 1,
        "rows with no code": 1,
    }


def test_no_code_precedes_its_record(tmp_path):
    visits = read_export(
        tmp_path,
        ENCOUNTER,
        build_condition("A01", onsetDateTime="2001-01-01"),
        build_condition("A02", recordedDate="2020-03-11T23:30:00-05:00", onsetDateTime="2001"),
        build_resource(
            "Observation",
            code=build_concept((LOINC, "1-1")),
            effectiveDateTime="2020-03-10T09:00:00Z",
            issued="2020-03-17T09:00:00.250+01:00",
        ),
        build_condition("B01", encounter=None, recordedDate="2020-02"),
        build_condition("B02", encounter=None, recordedDate="2020-02-29T10:00:00Z"),
        build_condition("B03", encounter=None, recordedDate="2020"),
        build_condition("C01", encounter=None, onsetDateTime="2001-01-01"),
    )
    codes = [visits.codes[index].partition("/")[2] for index in visits.code_ids]
    times = visits.get_code_times().astype("datetime64[m]").astype(str)
    assert list(zip(codes, times, strict=True)) == [
        ("B01", "2020-02-29T00:00"),
        ("B02", "2020-02-29T10:00"),
        ("A01", "2020-03-15T08:00"),
        ("A02", "2020-03-12T04:30"),
        ("1-1", "2020-03-17T08:00"),
        ("B03", "2020-12-31T00:00"),
        ("C01", "NaT"),
    ]
    assert len(visits) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f'{{"resourceType": "Condition", "note": "{SECRET}', "not valid JSON"),
        (f'{{"name": "{SECRET}"}}', "expected a FHIR resource"),
        (f'["{SECRET}"]', "expected a FHIR resource"),
        (json.dumps(build_condition("I10", recordedDate=SECRET)), "not a FHIR dateTime"),
        (json.dumps(build_condition("I10", recordedDate="2020-02-30")), "not a FHIR dateTime"),
    ],
)
def test_errors_name_the_line_and_quote_nothing(tmp_path, line, message):
    valid_line = format_lines([build_condition("I10")])
    (tmp_path / "c.ndjson").write_text(f"{valid_line}\n{line}\n{valid_line}")
    with pytest.raises(InputError, match=rf"c\.ndjson, line 3\b.*{message}") as caught:
        read_visits(tmp_path, format="fhir")
    assert SECRET not in str(caught.value)
    assert caught.value.__context__ is None


def test_export_without_events_is_an_error(tmp_path):
    with pytest.raises(InputError, match="has no FHIR resources"):
        read_visits(tmp_path, format="fhir")
    with pytest.raises(InputError, match="has no coded Condition"):
        read_export(tmp_path, PATIENT, ENCOUNTER)


def build_document(*attachments, **elements):
    content = [{"attachment": attachment} for attachment in attachments]
    return build_resource("DocumentReference", encounter=None, content=content, **elements)


def build_attachment(data, content_type="text/plain"):
    return {"contentType": content_type, "data": base64.b64encode(data).decode()}


def test_notes_are_decoded_with_their_metadata(tmp_path):
    page = b"<style>p {}</style><p>No <b>fe</b>ver &amp; no\npain.</p><p>Home.</p>"
    html = build_attachment(page, "text/html")
    latin = build_attachment(b"37 \xb0C", "text/plain; charset=ISO-8859-1")
    documents = [
        build_document(html, latin, id="a", date="2020-03-10T08:00:00Z"),
        build_document(html, type=build_concept((LOINC, "18842-5", "Discharge summary"))),
        build_document({"contentType": "text/plain", "url": "Binary/1"}),
        build_document(build_attachment(b"%PDF", "application/pdf")),
        build_document(latin, status="superseded"),
        build_document(latin, docStatus="entered-in-error"),
    ]
    notes = read_notes(write_export(tmp_path, [*documents, *RESOURCES]))
    assert list(notes.with_metadata()) == [
        {"note_id": "a", "patient": "p", "time": "2020-03-10T08:00:00Z", "text": "37 °C"},
        {"note_id": "", "patient": "p", "time": "", "text": "No fever & no pain.\nHome."},
    ]
    reasons = "only a url", "not text or HTML", "superseded", "marked as an error"
    assert notes.left_out == dict.fromkeys(reasons, 1)
    (tmp_path / "b.json").write_text(json.dumps(build_bundle(PATIENT, *documents), indent=1))
    notes = read_notes(tmp_path / "b.json", category="discharge summary")
    assert list(notes) == ["No fever & no pain.\nHome."]
    assert notes.left_out == {"another category": 5}
    with pytest.raises(InputError, match="where= for FHIR notes takes"):
        read_notes(tmp_path, where={"ward": "ICU"})


@pytest.mark.parametrize("attachment", [{"data": f"{SECRET}?"}, build_attachment(b"Roe \xb0")])
def test_undecodable_attachment_is_an_error(tmp_path, attachment):
    notes = read_notes(write_export(tmp_path, [build_document(attachment)]))
    with pytest.raises(InputError, match="line 1: the attachment's data is not") as caught:
        list(notes)
    assert "Roe" not in str(caught.value)
    assert caught.value.__context__ is None


def test_notes_follow_the_status_of_every_version(tmp_path):
    def build_note(data, note_id, status="current"):
        return build_document(build_attachment(data), id=note_id, status=status)

    write_export(
        tmp_path,
        [
            build_note(b"Wrong chart.", "a"),
            build_note(b"Wrong chart.", "a", "entered-in-error"),
            build_note(b"Earlier.", "b", "superseded"),
            build_note(b"Later.", "c"),
            build_note(rb"{\rtf1 Mislabelled.}", "d"),
        ],
    )
    notes = read_notes(tmp_path)
    assert list(notes) == ["Later."]
    assert notes.left_out == {"marked as an error": 2, "superseded": 1, "not text or HTML": 1}
    notes = read_notes(tmp_path, where={"status": ["current", "superseded"]})
    assert list(notes) == ["Earlier.", "Later."]


def test_utf16_table_of_notes_is_not_fhir(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "No fever today."}\n', encoding="utf-16")
    assert list(read_notes(tmp_path / "a.jsonl")) == ["No fever today."]
