import pytest

from gensim_clinical import code_key
from gensim_clinical.ehr.codes.keys import CodeIndex


@pytest.mark.parametrize(
    ("code", "system", "key"),
    [
        ("4280", "ICD9CM", "ICD9CM/428.0"),
        ("V3000", "ICD9CM", "ICD9CM/V30.00"),
        ("E8889", "ICD9CM", "ICD9CM/E888.9"),
        ("3893", "ICD9PROC", "ICD9PROC/38.93"),
        ("E8889", "ICD10CM", "ICD10CM/E88.89"),
        ("0117", "ICD9CM", "ICD9CM/011.7"),
        ("117", "ICD9CM", "ICD9CM/117"),
        ("042", "ICD9CM", "ICD9CM/042"),
        ("0042", "ICD9CM", "ICD9CM/004.2"),
        (" v30.00 ", "icd-9-cm", "ICD9CM/V30.00"),
        ("38.9", "ICD9CM", "ICD9CM/038.9"),
        ("428.", "ICD9CM", "ICD9CM/428"),
        ("0dtj0zz", "ICD-10-PCS", "ICD10PCS/0DTJ0ZZ"),
        ("0002-7510-01", "NDC", "NDC/00002751001"),
        ("ICD10CM/I10", "ICD9CM", "ICD10CM/I10"),
        ("ASA/Caffeine", "drug", "DRUG/ASA/Caffeine"),
        ("LAB_RESULT//50912", None, "LAB_RESULT//50912"),
        ("4280", None, "4280"),
        ("I10X", "ICD10CM", "ICD10CM/I10"),
        ("r69.xx", "ICD10WHO", "ICD10/R69"),
        ("W19XXXA", "ICD10CM", "ICD10CM/W19.XXXA"),
        ("T360X", "ICD10CM", "ICD10CM/T36.0X"),
        ("0JH60XX", "ICD10PCS", "ICD10PCS/0JH60XX"),
        ("E119", "ICD10", "ICD10CM/E11.9"),
        ("E149", "ICD-10-WHO", "ICD10/E14.9"),
        ("ICD10/E149", None, "ICD10/E14.9"),
        ("D_V30.00", "ICD9CM", "ICD9CM/V30.00"),
    ],
)
def test_code_key(code, system, key):
    assert code_key(code, system) == key
    assert code_key(key, system) == key


KEYS = ["ICD9CM/428.0", "ICD9PROC/42.80", "ICD9CM/011.7", "ICD9CM/117", "250.00", "LOCAL/Ab1"]


@pytest.mark.parametrize(
    ("query", "expected_index"),
    [
        ("428.0", 0),
        ("icd9cm/4280", 0),
        ("42.80", 1),
        ("4280", None),
        ("0117", 2),
        ("117", 3),
        ("25000", 4),
        ("25.000", None),
        ("ICD9CM/250.00", 4),
        ("ab1", 5),
        ("ICD10CM/428.0", None),
    ],
)
def test_find_accepts_any_unambiguous_notation(query, expected_index):
    assert CodeIndex(KEYS).find_index(query) == expected_index


@pytest.mark.parametrize(
    ("keys", "query", "expected_index"),
    [
        (["ICD10CM/E11.9", "ICD10/E11.9"], "ICD10/E119", 1),
        (["ICD10CM/E11.9", "ICD10/E11.9"], "icd10cm/E119", 0),
        (["ICD10CM/E11.9", "ICD10/E11.9"], "E11.9", None),
        (["ICD10CM/E11.9"], "ICD10/E11.9", 0),
        (["ICD10/E14.9"], "ICD10CM/E149", 0),
        (["ICD10CM/I10"], "I10X", 0),
        (["ICD10CM/I10.X"], "ICD10CM/I10", 0),
        (["ICD10CM/I10.X", "ICD10CM/I10"], "I10", 1),
        (["ICD10CM/I10.X", "ICD10CM/I10"], "I10X", 0),
        (["ICD9PROC/42.8", "ICD9CM/428"], "D_428", 1),
        (["LOCAL/AB"], "ABX", None),
    ],
)
def test_find_prefers_same_edition_and_padding(keys, query, expected_index):
    assert CodeIndex(keys).find_index(query) == expected_index
