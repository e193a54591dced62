import pandas as pd
import pytest

from gensim_clinical import InputError, read_visits


def read_cells(cells, system=None):
    frame = pd.DataFrame({"p": 1, "t": range(len(cells)), "dx": cells})
    return read_visits(frame, patient="p", time="t", codes="dx", system=system)


@pytest.mark.parametrize(
    ("system", "cell", "expected"),
    [
        ("ICD9CM", "038.9, A41.9", ["ICD10CM/A41.9", "ICD9CM/038.9"]),
        ("ICD9CM", "E119 E8889 V103", ["ICD10CM/E11.9", "ICD9CM/E888.9", "ICD9CM/V10.3"]),
        ("ICD10CM", "I509 4280", ["ICD10CM/I50.9", "ICD9CM/428.0"]),
        ("ICD10CM", "V5861 V43.52XA", ["ICD10CM/V43.52XA", "ICD9CM/V58.61"]),
        ("ICD9CM", "V5861 V43.52XA", ["ICD10CM/V43.52XA", "ICD9CM/V58.61"]),
        ("ICD9PROC", "3893 02HV33Z", ["ICD10PCS/02HV33Z", "ICD9PROC/38.93"]),
    ],
)
def test_code_of_the_other_icd_revision_gets_its_own_system(system, cell, expected):
    visits = read_cells([cell], system)
    assert visits.codes == expected
    assert list(visits.remarks) == [
        f"codes of another ICD revision than {system}, keyed by their own"
    ]


def test_codes_with_an_empty_system_cell_are_counted(read_csv_text):
    visits = read_csv_text("p,t,dx,type\n1,1,I10,ICD-10\n1,2,I10,", system_column="type")
    assert visits.codes == ["I10", "ICD10CM/I10"]
    assert visits.remarks == {"codes with an empty system_column": 1}


def test_nonexistent_icd9_codes_are_counted():
    visits = read_cells(["0389", "428", "3995", "99213", "99213"], "ICD9CM")
    assert visits.remarks == {"ICD-9 codes that are not in its last release": 3}


@pytest.mark.parametrize("system", ["CPT", "HCPCS"])
def test_cpt_and_hcpcs_level_ii_share_a_column(system):
    assert read_cells(["99213 0001F J1100"], system).codes == [
        "CPT/0001F",
        "CPT/99213",
        "HCPCS/J1100",
    ]


@pytest.mark.parametrize(
    "cell", [{"code": "I10"}, [{"code": "I10"}], '{"code": "I10"}', "[{'code': 'I10'}]"]
)
def test_nested_object_among_text_is_rejected(cell):
    with pytest.raises(InputError, match=r"column 'dx'.*flatten") as error:
        read_cells(["E11.9", cell])
    assert "I10" not in str(error.value)
