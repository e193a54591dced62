"""Each open data set is read, compared with counts from pandas alone, and used for training."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import code_key, read_visits
from gensim_clinical.ehr.data.statistics import VisitStatistics
from gensim_clinical.ehr.data.vocabulary import Vocabulary


def read_text_frame(path, **options):
    return pd.read_csv(path, dtype=str, **options)


def select_events(frame, patient, visit, code, system=""):
    rows = {"patient": frame[patient], "visit": frame[visit], "code": system + frame[code]}
    return pd.DataFrame(rows).dropna()


def load_meps(directory):
    path = directory / "visits_icd9_2005_2015.csv.gz"
    time = ["year", "month", "day"]
    visits = read_visits(
        path, patient="person", visit="event", time=time, codes="dx", system="ICD9CM"
    )
    rows = read_text_frame(path, usecols=["person", "event", "dx"]).dropna()
    return visits, select_events(
        rows.assign(dx=rows["dx"].str.split()).explode("dx"), *rows.columns
    )


def load_diabetes130(directory):
    path = directory / "dataset_diabetes.zip"
    visits = read_visits(
        path / "diabetic_data.csv",
        patient="patient_nbr",
        visit="encounter_id",
        codes="diag_*",
        system="ICD9CM",
        demographics=["age", "gender", "race"],
        outcomes="readmitted",
    )
    with zipfile.ZipFile(path) as archive:
        rows = read_text_frame(archive.open("dataset_diabetes/diabetic_data.csv"), na_values="?")
    return visits, pd.concat(
        select_events(rows, "patient_nbr", "encounter_id", f"diag_{i}") for i in "123"
    )


def read_prescriptions(directory):
    rows = read_text_frame(directory / "PRESCRIPTIONS.csv.gz")
    rows["drug"] = rows["drug"].str.split().str.join(" ")
    has_ndc = rows["ndc"].fillna("0") != "0"
    return rows.assign(
        key=("NDC/" + rows["ndc"]).where(has_ndc, "DRUG/" + rows["drug"].str.lower())
    )


def load_mimic3_demo(directory):
    rows = [
        select_events(
            read_text_frame(directory / f"{name}.csv.gz"),
            "subject_id",
            "hadm_id",
            "icd9_code",
            name,
        )
        for name in ("DIAGNOSES_ICD", "PROCEDURES_ICD")
    ]
    rows.append(select_events(read_prescriptions(directory), "subject_id", "hadm_id", "key"))
    return read_visits(directory, format="mimic"), pd.concat(rows)


def load_mimic4_demo(directory):
    rows = read_text_frame(directory / "hosp/diagnoses_icd.csv.gz")
    expected = select_events(rows, "subject_id", "hadm_id", "icd_code", rows["icd_version"] + "/")
    return read_visits(directory, format="mimic"), expected


def load_mimic4_demo_meds(directory):
    rows = pd.read_parquet(directory / "data", columns=["subject_id", "hadm_id", "time", "code"])
    rows = rows[rows["time"].notna() & ~rows["code"].isin(["MEDS_BIRTH", "MEDS_DEATH"])]
    rows["visit"] = rows["hadm_id"].fillna(rows["time"].dt.strftime("-%Y%m%d").astype(float))
    rows["code"] = rows["code"].str.strip()
    return read_visits(directory, format="meds", split="all"), select_events(
        rows, "subject_id", "visit", "code"
    )


def load_mimic4_demo_omop(directory):
    tables = [
        read_text_frame(directory / f"{name}.csv.gz")
        for name in ("condition_occurrence", "drug_exposure", "procedure_occurrence")
    ]
    rows = pd.concat(
        select_events(t, "person_id", "visit_occurrence_id", t.columns[2]) for t in tables
    )
    return read_visits(directory, format="omop"), rows[rows["code"] != "0"]


def load_synpuf(directory):
    claims = pd.concat(map(read_text_frame, directory.glob("*Inpatient*")), ignore_index=True)
    rows = pd.concat(
        select_events(claims, "DESYNPUF_ID", "CLM_ID", column, "P" * (column == "ICD9_PRCDR_CD_1"))
        for column in claims.filter(regex="^ICD9_")
    )
    return read_visits(directory, format="synpuf"), rows


LOADERS = [
    load_meps,
    load_diabetes130,
    load_mimic3_demo,
    load_mimic4_demo,
    load_mimic4_demo_meds,
    load_mimic4_demo_omop,
    load_synpuf,
]


@pytest.fixture(scope="module", params=LOADERS)
def dataset(request, data_directory):
    return request.param(data_directory / "ehr" / request.param.__name__.removeprefix("load_"))


def test_counts_match_pandas(dataset):
    visits, rows = dataset
    rows = rows.drop_duplicates()
    assert visits.n_patients == rows["patient"].nunique()
    assert len(visits) == len(rows.drop_duplicates(["patient", "visit"]))
    assert sorted(np.bincount(visits.code_ids)) == sorted(rows["code"].value_counts())


def test_training_reduces_the_loss(dataset):
    from gensim_clinical import Med2Vec

    visits = dataset[0].select(np.arange(100))
    model = Med2Vec.from_visits(visits, code_size=8, visit_size=8, seed=0)
    losses = model.fit(visits, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_mimic_iv_and_meds_have_identical_diagnoses(data_directory):
    def list_diagnoses(visits):
        codes = [
            [c for c in visits[v] if c.startswith(("ICD9CM", "ICD10CM"))]
            for v in range(len(visits))
        ]
        keys = zip(visits.ids["patient"], visits.ids["visit"], strict=True)
        return {
            key: visit_codes for key, visit_codes in zip(keys, codes, strict=True) if visit_codes
        }

    native = list_diagnoses(read_visits(data_directory / "ehr/mimic4_demo", format="mimic"))
    assert len(native) == 275
    assert (
        list_diagnoses(
            read_visits(data_directory / "ehr/mimic4_demo_meds", format="meds", split="all")
        )
        == native
    )


def test_meds_codes_have_the_time_of_their_first_record(data_directory):
    directory = data_directory / "ehr/mimic4_demo_meds"
    visits, rows = load_mimic4_demo_meds(directory)
    rows["time"] = pd.read_parquet(directory / "data", columns=["time"])["time"]
    first_times = rows.groupby(["patient", "visit", "code"])["time"].min()
    np.testing.assert_array_equal(np.sort(visits.get_code_times()), np.sort(first_times))
    visit_times = np.repeat(visits.ids["time"].to_numpy(), np.diff(visits.visit_offsets))
    assert (visits.get_code_times() <= visit_times).all()


def measure_named_fraction(visits, names):
    """Return the fraction of occurrences of the keys in `names` that a model gives such a name."""
    statistics = VisitStatistics.from_visits(visits)
    vocabulary, _ = Vocabulary.from_statistics(statistics, grouper=None, definitions="auto", beta=0)
    descriptions = dict(zip(vocabulary.codes, vocabulary.descriptions, strict=True))
    counts = pd.Series(statistics.counts)
    names = names[names.index.isin(counts.index)].str.split().str.join(" ")
    named_keys = names.index[names == names.index.map(descriptions)].unique()
    total = counts[names.index.unique()].sum()
    assert total > 4000
    print(f"{counts[named_keys].sum():,} of {total:,} occurrences have their name")
    return counts[named_keys].sum() / total


@pytest.fixture(scope="module")
def meds_names(data_directory):
    """The descriptions in the MEDS demo by key, which are those of MIMIC-IV's dictionaries."""
    rows = pd.read_parquet(data_directory / "ehr/mimic4_demo_meds/metadata/codes.parquet")
    rows = rows[rows["description"] != ""]
    keys = rows["code"].str.strip()
    for prefix, systems in ("DIAGNOSIS", ["9CM", "10CM"]), ("PROCEDURE", ["9PROC", "10PCS"]):
        for version, system in zip((9, 10), systems, strict=True):
            keys = keys.str.replace(f"{prefix}//ICD//{version}//", f"ICD{system}/")
    return rows["description"].set_axis(keys.map(code_key))


def test_meds_demo_has_the_names_in_its_metadata(data_directory, meds_names):
    visits = read_visits(data_directory / "ehr/mimic4_demo_meds", format="meds", split="all")
    assert measure_named_fraction(visits, meds_names) >= 0.95


def test_mimic_iv_demo_has_the_names_in_a_dictionary(data_directory, meds_names, tmp_path):
    """The dictionary is rebuilt from the MEDS form, as the test data has only the event tables."""
    shutil.copytree(
        data_directory / "ehr/mimic4_demo/hosp", tmp_path / "hosp", copy_function=shutil.copyfile
    )
    rows = meds_names.index.str.extract(r"ICD(?P<icd_version>\d+)CM/(?P<icd_code>.*)")
    rows["icd_code"] = rows["icd_code"].str.replace(".", "")
    rows["long_title"] = meds_names.to_numpy()
    rows.dropna().to_csv(tmp_path / "d_icd_diagnoses.csv", index=False)
    visits = read_visits(tmp_path, format="mimic")
    assert set(visits.descriptions) == set(visits.codes) & set(meds_names.index)
    assert measure_named_fraction(visits, meds_names) >= 0.95


def test_omop_demo_has_the_names_in_a_concept_table(data_directory, tmp_path):
    """The table names each source concept after its source value, as the test data has none."""
    directory = data_directory / "ehr/mimic4_demo_omop"
    for name in "person", "visit_occurrence", "condition_occurrence":
        shutil.copyfile(directory / f"{name}.csv.gz", tmp_path / f"{name}.csv.gz")
    rows = read_text_frame(directory / "condition_occurrence.csv.gz")
    rows = rows.drop_duplicates("condition_source_concept_id")
    ids, names = rows["condition_source_concept_id"], "Code " + rows["condition_source_value"]
    concepts = {"concept_id": ids, "concept_name": names, "concept_code": ids}
    pd.DataFrame(concepts).assign(vocabulary_id="LOCAL").to_csv(
        tmp_path / "concept.csv", index=False
    )
    visits = read_visits(tmp_path, format="omop", concepts="source")
    assert measure_named_fraction(visits, names.set_axis("LOCAL/" + ids)) >= 0.95


def test_mimic_iii_demo_has_the_names_of_its_prescriptions(data_directory):
    directory = data_directory / "ehr/mimic3_demo"
    visits = read_visits(directory, format="mimic", include="drugs")
    assert (
        measure_named_fraction(visits, read_prescriptions(directory).set_index("key")["drug"])
        >= 0.95
    )
