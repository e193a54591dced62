"""Writes the inputs of features.py in every supported format."""

import base64
import json
import pickle
import shutil
from contextlib import chdir
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
from fhir_reading import write_export
from harness import get_data_directory
from med2vec_data import read_diabetes_stays
from text_data import load_open_glossary

from gensim_clinical import Vectors, load_glossary

#: The claims cover ten years, and a label is whether the last of them has `RISK_CODE`.
OBSERVATION_END, HORIZON_DAYS, RISK_CODE = "2024-12-31", 365, "ICD10CM/I10"
COPIED_FILES = {
    "pairs.csv": "text/mayosrs/MayoSRS.csv",
    "types.csv.gz": "text/semantic_types/semantic_types.csv.gz",
    "ccs.csv.gz": "groupers/ccs/ccs_dx_icd10cm_2019_1.csv.gz",
}


@dataclass(frozen=True)
class InputSize:
    concepts: int
    notes: int
    keys: int
    visits: int
    codes: int
    stays: int
    metamap_files: int
    mentions: int
    fhir_resources: int
    #: The source and location of the glossary that models train with.
    glossary: str


SIZES = {
    "small": InputSize(
        concepts=1000,
        notes=300,
        keys=1000,
        visits=1000,
        codes=300,
        stays=3000,
        metamap_files=2,
        mentions=100,
        fhir_resources=2000,
        glossary="table terms.csv",
    ),
    "large": InputSize(
        concepts=58_225,
        notes=13_929,
        keys=100_000,
        visits=100_000,
        codes=30_000,
        stays=101_766,
        metamap_files=200,
        mentions=1000,
        fhir_resources=100_000,
        glossary="open",
    ),
}


def write_lines(path, lines, header="", footer=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([header, *lines, footer]).strip("\n") + "\n", encoding="utf-8")


def write_glossaries(size):
    """Write a sample of the open glossary as a table, OBO, UMLS, MeSH and a Wikipedia dump."""
    glossary = load_open_glossary()
    concepts = [
        (
            f"C{number:07}",
            [*map(_remove_delimiters, concept.terms)],
            _remove_delimiters(" ".join(concept.definitions)),
        )
        for number, concept in enumerate(islice(glossary, 0, None, len(glossary) // size.concepts))
    ][: size.concepts]
    terms = [(cui, term, text) for cui, names, text in concepts for term in names]
    pd.DataFrame(terms, columns=["concept", "term", "definition"]).to_csv("terms.csv", index=False)
    write_lines(
        "terms.obo",
        (
            f'[Term]\nid: X:{cui}\nname: {name}\ndef: "{text}" []\n'
            + "".join(f'synonym: "{synonym}" EXACT []\n' for synonym in synonyms)
            for cui, (name, *synonyms), text in concepts
        ),
    )
    atoms = (f"{cui}|ENG|P|L1|PF|S1|Y|A1||||MSH|PT|{cui}|{term}|0|N||" for cui, term, _ in terms)
    write_lines("META/MRCONSO.RRF", atoms)
    write_lines("META/MRDEF.RRF", (f"{cui}|A1|AT1||MSH|{text}|N||" for cui, _, text in concepts))
    write_lines("META/MRSTY.RRF", (f"{cui}|T047|B2|Disease|AT1||" for cui, _, _ in concepts))
    descriptors = (
        f"<DescriptorRecord><DescriptorUI>{cui}</DescriptorUI><ConceptList><Concept>"
        f"<ScopeNote>{escape(text)}</ScopeNote><TermList>"
        + "".join(f"<Term><String>{escape(name)}</String></Term>" for name in names)
        + "</TermList></Concept></ConceptList></DescriptorRecord>"
        for cui, names, text in concepts
    )
    write_lines("mesh.xml", descriptors, "<DescriptorRecordSet>", "</DescriptorRecordSet>")
    pages = (
        f"<page><title>{escape(names[0])}</title><ns>0</ns><revision><text>"
        f"'''{escape(names[0])}''' is a [[term]]. {escape(text)}</text></revision></page>"
        for _, names, text in concepts
    )
    write_lines("wikipedia.xml", pages, "<mediawiki>", "</mediawiki>")


def write_mentions(size):
    """Write the source of the training glossary, and some terms without their fourth letter."""
    Path("glossary.txt").write_text(size.glossary)
    concepts = [concept for concept in load_glossary(*size.glossary.split()) if concept.terms]
    concepts = concepts[:: len(concepts) // size.mentions][: size.mentions]
    rows = [(concept.terms[0][:3] + concept.terms[0][4:], concept.id) for concept in concepts]
    pd.DataFrame(rows, columns=["mention", "concept"]).to_csv("mentions.csv", index=False)


def _remove_delimiters(text):
    return " ".join(text.translate(str.maketrans('|"\\', "   ")).split())


def write_notes(size, data_directory):
    """Write Ohsumed abstracts as a table, a directory and FHIR; and MetaMapLite output."""
    notes = pd.read_json(
        data_directory / "text/ohsumed/ohsumed.jsonl.gz", lines=True, nrows=size.notes
    )
    notes[["text", "labels"]].to_parquet("notes.parquet")
    for number, text in enumerate(notes["text"]):
        write_lines(f"notes/{number}.txt", [text])
    write_lines("fhir/DocumentReference.ndjson", map(_build_document, notes.index, notes["text"]))
    output = (data_directory / "formats/metamap/metamaplite_fever.mmi").read_text("utf-8")
    for number in range(size.metamap_files):
        write_lines(f"metamap/{number}.mmi", [output])


def _build_document(number, text):
    attachment = {"contentType": "text/plain", "data": base64.b64encode(text.encode()).decode()}
    resource = {"resourceType": "DocumentReference", "id": str(number), "status": "current"}
    return json.dumps(resource | {"content": [{"attachment": attachment}]})


def write_vectors(size):
    """Write random vectors of size 100 in word2vec binary format."""
    wv = Vectors(100)
    rows = np.random.default_rng(0).normal(size=(size.keys, 100))
    wv.add_vectors([f"key{number}" for number in range(size.keys)], rows)
    wv.export("keys.bin")


def write_stays(size):
    """Write the first `size.stays` rows of Diabetes 130."""
    read_diabetes_stays(size.stays).to_csv("stays.csv", index=False)


def write_claims(size):
    """Write five random visits per patient, of six ICD-10-CM codes, in each reader's layout."""
    rng = np.random.default_rng(0)
    icd10_codes = [
        concept.id.partition("/")[2]
        for concept in load_glossary("icd", system="ICD10CM")
        if concept.terms
    ]
    risk_code = RISK_CODE.partition("/")[2]
    icd10_codes.remove(risk_code)
    codes = np.append(risk_code, rng.choice(icd10_codes, size.codes - 1, replace=False))
    weights = 1 / (np.arange(size.codes) + 10)
    code_indices = rng.choice(size.codes, 6 * size.visits, p=weights / weights.sum())
    code_indices[: size.codes] = np.arange(size.codes)  # so that every code is used
    visit = np.arange(len(code_indices)) // 6
    days = np.datetime64("2015-01-01") + rng.integers(3650, size=size.visits)
    rows = pd.DataFrame(
        {
            "person": visit // 5,
            "visit": visit,
            "date": days[visit].astype(str),
            "dx": codes[code_indices],
        }
    ).assign(number=code_indices + 1, born="1950-01-01", year=1950, flag=1, version=10)
    stays, people = rows[::6], rows[::30]

    def write_table(path, source, **columns):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(
            {name: source[source_column] for name, source_column in columns.items()}
        ).to_csv(path, index=False)

    write_table("claims.csv", rows, person="person", date="date", dx="dx")
    prediction_time = str(np.datetime64(OBSERVATION_END) - HORIZON_DAYS)
    cases = rows["person"][(rows["dx"] == risk_code) & (rows["date"] > prediction_time)]
    labels = people.assign(time=prediction_time, is_case=people["person"].isin(cases))
    write_table(
        "labels.csv", labels, subject_id="person", prediction_time="time", boolean_value="is_case"
    )
    write_table("groups.csv", rows[: size.codes], code="dx", group="visit")

    ids = {"subject_id": "person", "hadm_id": "visit"}
    write_table("mimic/patients.csv", people, subject_id="person", gender="flag", dob="born")
    flags = dict.fromkeys(["race", "hospital_expire_flag"], "flag")
    write_table("mimic/admissions.csv", stays, **ids, admittime="date", **flags)
    write_table("mimic/diagnoses_icd.csv", rows, **ids, icd_code="dx", icd_version="version")

    flags = {f"{trait}_concept_id": "flag" for trait in ("gender", "race", "ethnicity")}
    write_table("omop/person.csv", people, person_id="person", year_of_birth="year", **flags)
    columns = {"condition_start_date": "date", "condition_concept_id": "number"}
    ids = {"person_id": "person", "visit_occurrence_id": "visit"}
    write_table("omop/condition_occurrence.csv", rows, **ids, **columns)

    events = rows.assign(code="DIAGNOSIS//ICD//10//" + rows["dx"])
    write_table("meds/data/0.csv", events, subject_id="person", time="date", code="code")

    icd9 = [
        concept.id.partition("/")[2]
        for concept in load_glossary("icd", system="ICD9CM")
        if concept.terms
    ]
    code_matrix = np.char.replace(icd9, ".", "")[code_indices % len(icd9)].reshape(-1, 6)
    cells = {f"ICD9_DGNS_CD_{key}": column for key, column in enumerate(code_matrix.T, 1)}
    ids = {"DESYNPUF_ID": "person", "CLM_ID": "visit", "CLM_FROM_DT": "date"}
    write_table(
        "synpuf/inpatient_claims.csv", stays.assign(**cells), **ids, **{key: key for key in cells}
    )

    lists = [row for patient in code_indices.reshape(-1, 5, 6).tolist() for row in (*patient, [-1])]
    Path("visits.seqs").write_bytes(pickle.dumps(lists))


def write_original_weights(size):
    """Write random weights in the format of the original med2vec."""
    rng, weights = np.random.default_rng(0), {}
    shapes = {"emb": (size.codes, 200), "hidden": (200, 200), "output": (200, 500)}
    for name, shape in shapes.items():
        weights |= {f"W_{name}": rng.random(shape, np.float32), f"b_{name}": np.zeros(shape[1])}
    np.savez("original.npz", **weights)


def write_inputs(directory, size):
    data_directory = get_data_directory().resolve()
    write_export(directory / "fhir", size.fhir_resources)
    for name, path in COPIED_FILES.items():
        shutil.copyfile(data_directory / path, directory / name)
    with chdir(directory):
        write_notes(size, data_directory)
        for write in write_glossaries, write_mentions, write_vectors, write_stays, write_claims:
            write(size)
        write_original_weights(size)
