import gzip
import os
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, read_visits
from gensim_clinical.persistence.input_files import get_input_files


def write_tables(directory, **tables):
    directory.mkdir(exist_ok=True)
    for name, text in tables.items():
        (directory / f"{name}.csv").write_text(text.replace(" / ", "\n") + "\n")


def test_mimic_iii_top_codes_ages_and_counts_drugs_without_a_code(tmp_path):
    write_tables(
        tmp_path,
        PATIENTS="SUBJECT_ID,GENDER,DOB / 1,F,1850-01-01 00:00:00",
        ADMISSIONS="SUBJECT_ID,HADM_ID,ADMITTIME,ETHNICITY,HOSPITAL_EXPIRE_FLAG"
        " / 1,5,2151-01-01 10:00:00,WHITE,1 / 1,6,2150-01-01 10:00:00,WHITE,0",
        DIAGNOSES_ICD='SUBJECT_ID,HADM_ID,ICD9_CODE / 1,5,"0389" / 1,6,"4280"',
        PRESCRIPTIONS="SUBJECT_ID,HADM_ID,NDC / 1,5,00002751001 / 1,5,0 / 1,5,",
    )
    visits = read_visits(tmp_path, format="mimic")
    assert visits.to_sequences() == [[["ICD9CM/428.0"], ["ICD9CM/038.9", "NDC/00002751001"]]]
    assert visits.demographics.values.tolist() == [[91, "WHITE", "F"]] * 2
    assert visits.outcomes["hospital_expire_flag"].tolist() == [0, 1]
    assert visits.left_out == {"prescriptions with NDC 0": 1, "rows with no code": 1}
    assert read_visits(tmp_path, format="mimic", include="drugs").codes == ["NDC/00002751001"]
    for include, message in [("procedures", "no table named procedures_icd"), ("labs", "among")]:
        with pytest.raises(InputError, match=message):
            read_visits(tmp_path, format="mimic", include=include)
    write_tables(tmp_path, PRESCRIPTIONS="SUBJECT_ID,HADM_ID,DRUG / 1,5,Heparin")
    assert read_visits(tmp_path, format="mimic", include="drugs").codes == ["DRUG/heparin"]


def test_mimic_iv_from_zip_file(tmp_path):
    tables = {
        "patients": "subject_id,gender,anchor_age,anchor_year\n1,M,50,2148",
        "admissions": "subject_id,hadm_id,admittime,race,hospital_expire_flag\n1,5,2150-01-01,A,0",
        "diagnoses_icd": "subject_id,hadm_id,icd_code,icd_version\n1,5,E8889,9\n1,5,E8889,10",
        "procedures_icd": "subject_id,hadm_id,icd_code,icd_version\n1,5,3893,9\n1,5,0016070,10",
    }
    with zipfile.ZipFile(tmp_path / "mimic.zip", "w") as archive:
        for name, text in tables.items():
            archive.writestr(f"mimic-iv/hosp/{name}.csv.gz", gzip.compress(text.encode()))
    visits = read_visits(tmp_path / "mimic.zip", format="mimic")
    assert visits[0] == ["ICD10CM/E88.89", "ICD10PCS/0016070", "ICD9CM/E888.9", "ICD9PROC/38.93"]
    assert visits.demographics.values.tolist() == [[52, "A", "M"]]


def test_omop_visits_and_concepts(tmp_path):
    a, b = -(2**63) + 1, -(2**63) + 2  # equal if converted to float
    write_tables(
        tmp_path,
        person="person_id,gender_concept_id,year_of_birth,race_concept_id,ethnicity_concept_id"
        f" / {a},8507,1970,8527,0 / {b},8532,1980,8527,0",
        visit_occurrence="visit_occurrence_id,person_id,visit_start_date,visit_start_datetime"
        f" / -1,{a},2020-07-01, / -2,{b},2020-07-01,2020-07-01 09:00:00",
        condition_occurrence="person_id,visit_occurrence_id,condition_start_date,"
        f"condition_concept_id,condition_source_concept_id / {a},-1,2001-01-01,11,21"
        f" / {a},,2019-01-01,12,0 / {a},,2019-01-01,11,21 / {a},-1,2020-07-01,0,21"
        f" / {b},-2,2020-07-01,12,0",
    )
    visits = read_visits(tmp_path, format="omop")
    assert visits.to_sequences() == [[["OMOP/11", "OMOP/12"], ["OMOP/11"]], [["OMOP/12"]]]
    assert visits.left_out == {"events with concept 0": 1}
    assert visits.remarks == {"visits with no id, by time": 1}
    assert visits.demographics.iloc[1].tolist() == [50, "8507", "8527", "0"]
    concepts = "concept_id\tconcept_name\tvocabulary_id\tconcept_code"
    write_tables(
        tmp_path, CONCEPT=f'{concepts} / 11\t"Wet" CHF\tSNOMED\t42343007 / 21\tCHF\tICD9CM\t428.0'
    )
    assert read_visits(tmp_path, format="omop").codes == ["OMOP/12", "SNOMED/42343007"]
    visits = read_visits(tmp_path, format="omop", concepts="source")
    assert visits.codes == ["ICD9CM/428.0"]
    assert visits.descriptions == {"ICD9CM/428.0": "CHF"}
    assert tmp_path / "CONCEPT.csv" in get_input_files(visits)
    concepts = '"concept_id","concept_name","vocabulary_id","concept_code"'
    write_tables(tmp_path, CONCEPT=f'{concepts} / 21,"CHF, wet","ICD9CM","428.0"')
    assert read_visits(tmp_path, format="omop", concepts="source").codes == ["ICD9CM/428.0"]


def list_ends(visits):
    return visits.ids["observation_end"].to_numpy("datetime64[D]").astype(str).tolist()


def test_omop_concepts_without_a_unique_code_keep_their_ids(tmp_path):
    rows = "".join(f" / 1,,2020-01-01,{concept}" for concept in (11, 12, 13))
    write_tables(
        tmp_path,
        person="person_id,gender_concept_id,year_of_birth,race_concept_id,ethnicity_concept_id"
        " / 1,8507,1970,8527,0",
        drug_exposure=f"person_id,visit_occurrence_id,drug_exposure_start_date,drug_concept_id{rows}",
    )
    for concepts in [
        "concept_id,concept_name / 11.0,A / 12,B / 13,C",
        "concept_id,concept_name,vocabulary_id,concept_code / 11,A,Local,OMOP generated"
        " / 12,B,Local,OMOP generated / 13,C,SNOMED,1.07431E+15",
    ]:
        write_tables(tmp_path, concept=concepts)
        visits = read_visits(tmp_path, format="omop")
        assert visits.descriptions == {"OMOP/11": "A", "OMOP/12": "B", "OMOP/13": "C"}
        assert visits.codes == list(visits.descriptions)


def test_omop_observations_births_and_ends_of_observation(tmp_path):
    write_tables(
        tmp_path,
        person="person_id,year_of_birth,month_of_birth,day_of_birth,birth_datetime,"
        "gender_concept_id,race_concept_id,ethnicity_concept_id"
        " / 1,2020,,,2020-12-02 08:00:00,0,0,0 / 2,2020,11,1,,0,0,0 / 3,2020,,,,0,0,0",
        observation="person_id,visit_occurrence_id,observation_date,observation_concept_id"
        " / 1,,2021-01-01,7 / 2,,2021-01-01,8 / 3,,2021-01-01,9",
        observation_period="person_id,observation_period_end_date"
        " / 1,2021-06-30 / 1,2023-06-30 / 2,2023-06-30",
        death="person_id,death_date,death_datetime",
        CONCEPT='concept_id\tconcept_name\tvocabulary_id\tconcept_code / 7\t"Open\tICD10CM\tZ79.4'
        ' / 8\tStroke\tICD10\tI64 / 9\tNeedle 1"\tSNOMED\t123456',
    )
    visits = read_visits(tmp_path, format="omop")
    assert visits.to_sequences() == [[["ICD10CM/Z79.4"]], [["ICD10/I64"]], [["SNOMED/123456"]]]
    assert visits.demographics["age"].tolist() == [0.08, 0.17, 0.5]
    assert list_ends(visits) == ["2023-06-30", "2023-06-30", "NaT"]
    write_tables(tmp_path, death="person_id,death_date,death_datetime / 2,2022-02-02,")
    visits = read_visits(tmp_path, format="omop", observation_end="2024-01-01")
    assert list_ends(visits) == ["2023-06-30", "2022-02-02", "2024-01-01"]


def test_death_ends_the_observation_of_only_the_dead(tmp_path):
    write_tables(
        tmp_path,
        patients="subject_id,gender,dob,dod / 1,F,1950-01-01,2009-05-01 / 2,M,1950-01-01,",
        admissions="subject_id,hadm_id,admittime,race,hospital_expire_flag"
        " / 1,5,2009-01-01,A,0 / 2,6,2009-01-01,A,0",
        diagnoses_icd="subject_id,hadm_id,icd9_code / 1,5,4280 / 2,6,4280",
        inpatient_claims="DESYNPUF_ID,CLM_ID,CLM_THRU_DT,ICD9_DGNS_CD_1"
        " / 1,5,20090101,4280 / 2,6,20090101,4280",
        beneficiary_summary="DESYNPUF_ID,BENE_BIRTH_DT,BENE_DEATH_DT,BENE_SEX_IDENT_CD,BENE_RACE_CD"
        " / 1,19500101,,1,1 / 1,19500101,20090501,1,1 / 2,19500101,,1,1",
        data="subject_id,time,code / 1,2009-01-01,A / 1,2009-05-01,MEDS_DEATH / 2,2009-01-01,A",
    )
    for name in "mimic", "synpuf", "meds":
        assert list_ends(read_visits(tmp_path, format=name)) == ["2009-05-01", "NaT"]
        visits = read_visits(tmp_path, format=name, observation_end="2010-12-31")
        assert list_ends(visits) == ["2009-05-01", "2010-12-31"]


def test_meds_dated_demographics_apply_from_their_time_on(tmp_path):
    write_tables(
        tmp_path,
        data="subject_id,time,code / 1,1970-01-01,MEDS_BIRTH//HOME / 1,1970-01-01,MIMIC_IV_Gender/F"
        " / 1,2020-01-01,A / 1,2020-06-01,Race/Asian / 1,2021-01-01,B",
    )
    visits = read_visits(tmp_path, format="meds")
    assert visits.to_sequences() == [[["A"], ["B"]]]
    assert visits.demographics.astype(object).fillna("").values.tolist() == [
        [50, "MIMIC_IV_Gender/F", ""],
        [51, "MIMIC_IV_Gender/F", "Race/Asian"],
    ]


@pytest.mark.parametrize("has_metadata", [True, False])
def test_meds_held_out_split_is_read_only_on_request(tmp_path, has_metadata):
    (tmp_path / "data").mkdir()
    for subject, name in enumerate(["train", "tuning", "held_out"]):
        events = f"subject_id,time,code / {subject},2020-01-01,{name}"
        write_tables(tmp_path / "data" / (str(subject) if has_metadata else name), shard=events)
    if has_metadata:
        splits = "subject_id,split / 0,train / 1,tuning / 2.0,held_out"
        write_tables(tmp_path / "metadata", subject_splits=splits)
    visits = read_visits(tmp_path, format="meds")
    assert visits.codes == ["train", "tuning"]
    unit = "patients" if has_metadata else "files"
    assert visits.left_out == {f"{unit} in held_out (see split=)": 1}
    assert read_visits(tmp_path, format="meds", split="held_out").codes == ["held_out"]
    assert read_visits(tmp_path, format="meds", split="all").n_patients == 3
    with pytest.raises(InputError, match="split"):
        read_visits(tmp_path, format="meds", split="test")


def test_meds_with_no_visit_id(tmp_path):
    rows = [
        (None, "GENDER//F"),
        (None, "EYE_COLOR//BLUE"),
        ("1970-01-01 00:00", "MEDS_BIRTH"),
        ("2020-01-01 09:00", "ICD10CM//I10"),
        ("2020-01-01 17:00", "LAB//Na, serum"),
        ("2020-02-01 09:00", "DIAGNOSIS//ICD//9//4280"),
        ("2020-02-01 10:00", "MEDS_DEATH"),
    ]
    events = pd.DataFrame(rows, columns=["time", "code"]).astype({"time": "datetime64[us]"})
    for directory in ("data", "metadata"):
        (tmp_path / directory).mkdir()
    events.assign(subject_id=1).to_parquet(tmp_path / "data/0.parquet")
    events[["code"]].to_parquet(tmp_path / "metadata/codes.parquet")
    visits = read_visits(tmp_path, format="meds")
    assert visits.to_sequences() == [[["ICD10CM/I10", "LAB//Na, serum"], ["ICD9CM/428.0"]]]
    assert visits.demographics.iloc[0].tolist() == [50, "GENDER//F"]
    assert visits.left_out["rows with no visit id or time"] == 2
    assert visits.left_out["births and deaths"] == 2
    labs = read_visits(tmp_path, format="meds", include="LAB")
    assert labs.codes == ["LAB//Na, serum"]
    assert labs.left_out["events excluded by include="] == 2


def test_synpuf_reads_all_claim_types(tmp_path):
    write_tables(
        tmp_path,
        DE1_0_Inpatient_Claims_Sample_1="DESYNPUF_ID,CLM_ID,CLM_FROM_DT,CLM_ADMSN_DT,"
        "ICD9_DGNS_CD_1,ICD9_PRCDR_CD_1,ICD9_PRCDR_CD_2 / A,9,,20080315,0389,3893,4019",
        DE1_0_Carrier_Claims_Sample_1A="DESYNPUF_ID,CLM_ID,CLM_FROM_DT,ICD9_DGNS_CD_1,HCPCS_CD_1,"
        "LINE_ICD9_DGNS_CD_1 / A,1,20090101,4280,99213,V5866 / A,1,20090101,OTHER,G0008,",
        DE1_0_Prescription_Drug_Events_Sample_1="DESYNPUF_ID,SRVC_DT,PROD_SRVC_ID"
        " / A,20080601,00002751001",
    )
    assert read_visits(tmp_path, format="synpuf").to_sequences() == [
        [
            ["ICD9CM/038.9", "ICD9CM/401.9", "ICD9PROC/38.93"],
            ["NDC/00002751001"],
            ["CPT/99213", "HCPCS/G0008", "ICD9CM/428.0", "ICD9CM/V58.66"],
        ]
    ]


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_original_med2vec_pickles(tmp_path, protocol):
    def write_pickle(name, value):
        (tmp_path / name).write_bytes(pickle.dumps(value, protocol))
        return tmp_path / name

    path = write_pickle("a.seqs", [[0, np.int64(1)], np.array([1], ">i2"), [-1], [2], [-1]])
    assert read_visits(path, format="med2vec").to_sequences() == [[["0", "1"], ["1"]], [["2"]]]
    write_pickle("a.types", {"D_428.0": 0, "D_V30.00": 1, "other": 2})
    demographics_path = write_pickle(
        "demo", np.asfortranarray([[45, 1], [46, 1], [0, 0], [7, 0], [0, 0]], np.float32)
    )
    visits = read_visits(path, format="med2vec", demographics=demographics_path)
    assert visits[0] == ["ICD9CM/428.0", "ICD9CM/V30.00"]
    assert tmp_path / "a.types" in get_input_files(visits)
    assert visits.demographics.values.tolist() == [[45, 1], [46, 1], [7, 0]]
    with pytest.raises(InputError, match="each of the 5 lists"):
        read_visits(path, format="med2vec", demographics=write_pickle("short", [[1.0]]))
    with pytest.raises(InputError, match="visit 1"):
        read_visits(write_pickle("a.seqs", [[3]]), format="med2vec")


def test_pickled_callable_is_not_executed(tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, message in [
        (pickle.dumps([[CreatesDirectory()]]), "mkdir"),
        (b"a,b", "valid pickle"),
    ]:
        (tmp_path / "a.seqs").write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_visits(tmp_path / "a.seqs", format="med2vec")
    assert not (tmp_path / "ran").exists()


def test_mimic_names_codes_and_keeps_drugs_without_an_ndc(tmp_path):
    write_tables(
        tmp_path,
        patients="subject_id,gender,dob / 1,F,2100-01-01",
        admissions="subject_id,hadm_id,admittime,race,hospital_expire_flag / 1,5,2150-01-01,A,0",
        diagnoses_icd="subject_id,hadm_id,icd_code,icd_version / 1,5,E8889,9 / 1,5,E8889,10",
        d_icd_diagnoses="icd_code,icd_version,long_title / E8889,9,Fall / E8889,10.0,Metabolic"
        " / I10,10,Unused",
        prescriptions="subject_id,hadm_id,ndc,drug / 1,5,00002751001,Humalog / 1,5,0,D5 1/2NS"
        " / 1,5,,Senna / 1,5,0,",
    )
    visits = read_visits(tmp_path, format="mimic")
    assert dict(zip(visits[0], map(visits.descriptions.get, visits[0]), strict=True)) == {
        "DRUG/d5 1/2ns": "D5 1/2NS",
        "DRUG/senna": "Senna",
        "ICD10CM/E88.89": "Metabolic",
        "ICD9CM/E888.9": "Fall",
        "NDC/00002751001": "Humalog",
    }
    assert visits.left_out == {"rows with no code": 1}


def test_meds_codes_inherit_the_descriptions_of_their_parents(tmp_path):
    codes = ["LAB//1", "LAB//2", "CHF", "OTHER"]
    write_tables(
        tmp_path / "data",
        events=" / ".join(["subject_id,time,code", *(f"1,2020-01-01,{code}" for code in codes)]),
    )
    metadata = {
        "code": [*codes[:3], "LOINC/1-1"],
        "description": ["Sodium", None, "", "Glucose"],
        "parent_codes": [["LOINC/1-1"], [None, "LOINC/1-1"], ["ICD9CM/428.0"], None],
    }
    (tmp_path / "metadata").mkdir()
    pd.DataFrame(metadata).to_parquet(tmp_path / "metadata" / "codes.parquet")
    assert read_visits(tmp_path, format="meds").descriptions == {
        "CHF": "Congestive heart failure, unspecified",
        "LAB//1": "Sodium",
        "LAB//2": "Glucose",
    }
