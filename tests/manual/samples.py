"""Simulated input files for the examples in the manual."""

import base64
import bz2
import gzip
import json
import pickle
import shutil
from itertools import combinations
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd

from gensim_clinical import (
    Definition2Vec,
    Med2Vec,
    Word2Vec,
    evaluate,
    load_glossary,
    read_notes,
    read_visits,
)
from gensim_clinical.datasets import simulate_notes, simulate_visits
from gensim_clinical.datasets.conditions import CONDITIONS

SEMANTIC_TYPES = {
    term: condition.findings[0] for condition in CONDITIONS for term in condition.findings
}


def write_samples():
    """Write every sample file to the working directory."""
    texts = simulate_notes(300)
    write_notes(texts)
    write_definitions()
    write_term_ratings()
    events = simulate_events()
    write_claims(events)
    write_mimic_iv(events)
    write_fhir_export(texts)
    write_original_med2vec(events)
    write_groups()
    write_models(texts)


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        writers = {".parquet": content.to_parquet, ".xlsx": content.to_excel}
        writers.get(path.suffix, content.to_csv)(path, index=False)
    else:
        with {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix, open)(path, "wb") as file:
            file.write(content if isinstance(content, bytes) else content.encode())


def write_notes(texts):
    note_ids = np.arange(len(texts))
    labels = np.resize([condition.codes[0] for condition in CONDITIONS[:10]], len(texts))
    notes = pd.DataFrame({"patient_id": note_ids // 2, "text": texts, "labels": labels})
    notes["admitted"] = ["Admitted" in text for text in texts]
    write_file("notes.csv", notes)
    write_file("notes.parquet", notes)
    write_file("new_notes.csv", notes.assign(text=simulate_notes(len(texts), seed=1)))
    for name in "notes.txt", "notes.txt.gz":
        write_file(name, "\n".join(texts))
    for number, text in enumerate(texts[:50]):
        write_file(f"notes/{number}.txt", text)
    write_file(
        "export.xlsx",
        pd.DataFrame({"Ward": np.resize(["3A", "3B"], len(texts)), "Findings": texts}),
    )

    stays = pd.DataFrame({"SUBJECT_ID": note_ids // 2, "HADM_ID": note_ids})
    write_file("NOTEEVENTS.csv.gz", stays.assign(CATEGORY="Discharge summary", TEXT=texts))
    write_file("DIAGNOSES_ICD.csv.gz", stays.assign(ICD9_CODE=np.char.replace(labels, ".", "")))
    mentions = (
        f'{note}|MMI|9.5|{term}|C{cui:07}|[sosy]|["{term}"-tx-1-"{term}"-noun-0]|TX|{offset}/{len(term)}|'
        for note, text in enumerate(texts)
        for cui, term in enumerate(SEMANTIC_TYPES)
        if (offset := text.find(term)) >= 0
    )
    write_file("metamap_output/notes.mmi", "\n".join(mentions) + "\n")


def write_fhir_export(texts):
    coding = {"system": "http://hl7.org/fhir/sid/icd-10-cm", "code": "I10"}
    resources = {
        "Condition": {"code": {"coding": [coding]}, "recordedDate": "2020-03-01"},
        "DocumentReference": {
            "content": [{"attachment": {"data": base64.b64encode(texts[0].encode()).decode()}}]
        },
    }
    for name, elements in resources.items():
        resource = {"resourceType": name, "subject": {"reference": "Patient/1"}, **elements}
        write_file(f"fhir-export/{name}.ndjson", json.dumps(resource))


def write_definitions():
    hpo = load_glossary("hpo")
    unseen_findings = [condition.unseen_finding for condition in CONDITIONS]
    terms = [*SEMANTIC_TYPES, *unseen_findings, "heart attack", "dyspnoea"]
    glossary = pd.DataFrame({"term": terms, "definition": map(hpo.define, terms)})
    glossary["semantic_type"] = [SEMANTIC_TYPES.get(term) for term in terms]
    write_file("glossary.csv", glossary)
    write_file("glossary.xlsx", glossary)
    write_file("ward.txt", "SOB: shortness of breath\n")
    write_file("D_ICD_DIAGNOSES.csv.gz", "ICD9_CODE,LONG_TITLE\n4280,Congestive heart failure\n")

    files = {"MRCONSO.RRF": "", "MRDEF.RRF": "", "MRSTY.RRF": ""}
    for number, term in enumerate(terms):
        cui, atom, source = f"C{number:07}", f"A{number}", ("MSH", "NCI", "RXNORM")[number % 3]
        files["MRCONSO.RRF"] += (
            f"{cui}|ENG|P|L1|PF|S1|Y|{atom}||||{source}|PT|{number}|{term}|0|N||\n"
        )
        files["MRDEF.RRF"] += f"{cui}|{atom}|AT1||MSH|{hpo.define(term) or term}|N||\n"
        semantic_type = (
            "T047|B2|Disease or Syndrome" if number % 5 else "T121|A1|Pharmacologic Substance"
        )
        files["MRSTY.RRF"] += f"{cui}|{semantic_type}|AT2||\n"
    for name, text in files.items():
        write_file(f"2026AA/META/{name}", text)
    shutil.make_archive("umls-2026AA-full", "zip", base_dir="2026AA")

    pages = "".join(
        f"<page><title>{title}</title><ns>0</ns>"
        f"<revision><text>{hpo.define(title)}</text></revision></page>"
        for title in ("Gout", "Heart attack")
    )
    write_file("enwiki-pages-articles.xml.bz2", f'<mediawiki xmlns="urn:x">{pages}</mediawiki>')


def write_term_ratings():
    terms = [term for condition in CONDITIONS[:4] for term in condition.findings[:2]]
    pairs = [
        (a, b, 1 + 8 * (SEMANTIC_TYPES[a] == SEMANTIC_TYPES[b])) for a, b in combinations(terms, 2)
    ]
    write_file("pairs.csv", pd.DataFrame(pairs, columns=["term1", "term2", "score"]))
    write_file("coded.csv", "text,dx\nheart failure,428.0\nhigh blood pressure,401.9\n")
    write_file("types.csv", pd.DataFrame(SEMANTIC_TYPES.items(), columns=["term", "semantic_type"]))


def simulate_events():
    """Return a data frame with condition row per code and visit."""
    events = pd.DataFrame(
        (
            (person, person * 10 + month, f"2024-{month:02}-15", code.removeprefix("ICD9CM/"))
            for person, history in enumerate(simulate_visits(300).to_sequences(), start=1)
            for month, codes in enumerate(history, start=1)
            for code in codes
        ),
        columns=["person", "visit", "date", "dx"],
    )
    return events.assign(died=(events["visit"] % 3 == 0).astype(int))


def write_claims(events):
    claims = events[["person", "date", "dx"]]
    write_file("claims.csv", claims)
    write_file("claims.parquet", claims)
    is_positive = claims["dx"].str.startswith("585") & (claims["date"] > "2024-01-31")
    labels = is_positive.groupby(claims["person"].rename("subject_id")).any()
    write_file(
        "labels.csv", labels.reset_index(name="boolean_value").assign(prediction_time="2024-01-31")
    )
    for number, part in claims.groupby(claims["person"] % 3):
        write_file(f"claims/part-{number}.parquet", part)
    dates = pd.to_datetime(events["date"]).dt
    days = {"year": dates.year, "month": dates.month, "day": dates.day}
    write_file("meps.csv.gz", claims.assign(event=events["visit"], **days))

    icd10 = np.resize(["E11.9", "I10", "I50.9", "J45.909", "N18.9"], len(events))
    stays = events.rename(columns={"person": "mrn", "visit": "stay", "date": "admitted"})
    write_file("stays.csv", stays[["mrn", "stay", "admitted", "died"]].drop_duplicates())
    write_file("diagnoses.csv", stays[["mrn", "stay"]].assign(icd=icd10))
    write_file("people.csv", stays[["mrn"]].drop_duplicates().assign(dob="1960-01-31", gender="F"))


def write_mimic_iv(events):
    rows = events.rename(columns={"person": "subject_id", "visit": "hadm_id"})
    ids = rows[["subject_id", "hadm_id"]]
    stays = ids.assign(admittime=rows["date"], race="UNKNOWN", hospital_expire_flag=rows["died"])
    write_file("mimic-iv/hosp/admissions.csv.gz", stays.drop_duplicates())
    codes = rows["dx"].str.replace(".", "")
    write_file("mimic-iv/hosp/diagnoses_icd.csv.gz", ids.assign(icd_code=codes, icd_version=9))
    people = rows[["subject_id"]].drop_duplicates()
    sexes, ages = np.resize(["F", "M"], len(people)), 20 + people["subject_id"] % 70
    people = people.assign(gender=sexes, anchor_age=ages, anchor_year=2024)
    write_file("mimic-iv/hosp/patients.csv.gz", people)


def write_original_med2vec(events):
    code_ids, codes = pd.factorize(events["dx"])
    visits = []
    for _, history in events.assign(dx=code_ids).groupby("person"):
        visits += [visit.tolist() for _, visit in history.groupby("visit")["dx"]] + [[-1]]
    write_file("visits.seqs", pickle.dumps(visits[:-1], protocol=2))
    write_file(
        "visits.types",
        pickle.dumps({f"D_{code}": index for index, code in enumerate(codes)}, protocol=2),
    )

    rng, weights = np.random.default_rng(0), {}
    shapes = {"emb": (len(codes), 8), "hidden": (8, 8), "output": (8, len(codes))}
    for name, shape in shapes.items():
        weights |= {f"W_{name}": rng.random(shape), f"b_{name}": np.zeros(shape[1])}
    np.savez("model.9.npz", **weights)


def write_groups():
    write_file("ahfs.csv", "code,group,system\n0002-7510-01,Insulins,NDC\n")
    with ZipFile("Single_Level_CCS_2015.zip", "w") as archive:
        header = "ICD-9-CM CODE,CCS CATEGORY,CCS CATEGORY DESCRIPTION"
        archive.writestr("$dxref 2015.csv", f"{header}\n42822,108,CHF\n25000,49,DiabMel no c\n")


def write_models(texts):
    glossary = load_glossary("table", "glossary.csv")
    terms = Definition2Vec.from_texts(read_notes("notes.csv", patient="patient_id"), glossary)
    terms.save("terms.model")
    Word2Vec(map(terms.tokenizer, texts), min_count=1).wv.export("other.bin")

    train, _ = read_visits("mimic-iv/", format="mimic").split(0.1, seed=0)
    visits = Med2Vec.from_visits(train, code_size=16, visit_size=16)
    visits.fit(train, epochs=1, verbose=0)
    visits.save("visits.keras")
    evaluate("relatedness", visits).to_csv("first.csv")
    sheet = pd.read_csv("first.csv", dtype=str)
    write_file("first.csv", sheet.assign(rating="related"))
    write_file("second.csv", sheet.assign(rating="possible"))
