import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, read_visits

EXPECTED_SEQUENCES = [[["ICD9CM/011.7"], ["ICD9CM/428.0", "ICD9CM/V30.00"]], [["ICD9CM/117"]]]


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("p,t,dx\n10,1,117\n9,2,V3000\n9,1,0117\n9,2,4280\n9,2,428.0\n", "dx"),
        ("p,t,dx\n9,1,0117\n9,2,4280 V3000\n10,1,117\n", "dx"),
        ('p,t,dx\n9,1,="0117"\n9,2,"4280,V3000,nan,None"\n10,1,\'117\n', "dx"),
        ('p,t,dx\n9,1,0117;\n9,2,"4280, V3000"\n10,1,117|NA\n', "dx"),
        ("p,t,dx\n9,1,['0117']\n9,2,\"['4280', 'V3000']\"\n10,1,{117}\n", "dx"),
        ("p,t,DX1,DX2,DX25\n9,1,0117-,-----,\n9,2,4280 ,?,v3000\n10,1,117--,,\n", "dx*"),
        ("p,t,dx_1,dx_1_poa\n9,1,0117,Y\n9,2,4280 V3000,N\n10,1,117,Y\n", "dx*"),
        ("p,t,a,b\n9.0,1,0117,\n 9 ,2,4280,V3000\n10,1,,117\n", ["A", "B"]),
        ("Claims\n\nP;T;Dx\n9;1;011,7\n;;\n9;2;428,0\n9;2;V30.00\n10;1;117\n", "dx"),
    ],
)
def test_all_layouts_give_identical_visits(read_csv_text, text, codes):
    visits = read_csv_text(text, codes=codes, system="ICD9CM")
    assert visits.to_sequences() == EXPECTED_SEQUENCES
    assert visits.ids["patient"].tolist() == ["9", "9", "10"]
    assert visits.left_out == {}


def test_names_are_not_split_without_an_explicit_separator(read_csv_text):
    text = 'p,t,dx\n1,1,"Sodium Chloride 0.9%, flush; Aspirin"\n'
    assert read_csv_text(text)[0] == ["Aspirin", "Sodium Chloride 0.9%, flush"]
    assert len(read_csv_text("p,t,dx\n1,1,GZHZZZZ 0DTJ4ZZ\n", system="ICD10PCS")[0]) == 2
    assert read_csv_text(text, separator=",")[0] == ["Sodium Chloride 0.9%", "flush; Aspirin"]
    assert len(read_csv_text(text, separator="")[0]) == 1


def test_comma_is_a_decimal_separator_only_in_semicolon_files(read_csv_text):
    assert read_csv_text('p,t,dx\n1,1,"428,10"\n')[0] == ["10", "428"]
    assert read_csv_text("p;t;dx\n1;1;428,10\n")[0] == ["428.10"]


def test_system_by_column_and_by_row(read_csv_text):
    text = "p,t,dx,px,v\n1,1,E8889,3893,9\n1,1,E8889,,10\n"
    assert read_csv_text(text, codes={"dx": "ICD9CM", "px": "ICD9PROC"})[0] == [
        "ICD9CM/E888.9",
        "ICD9PROC/38.93",
    ]
    by_row = read_csv_text(text, system_column="v", system={9: "ICD9CM", 10: "ICD10CM"})
    assert by_row[0] == ["ICD10CM/E88.89", "ICD9CM/E888.9"]
    with pytest.raises(InputError, match="column 'v': not the name of a code system"):
        read_csv_text(text, system_column="v")


def test_malformed_codes_are_rejected_or_counted(read_csv_text):
    with pytest.raises(InputError, match="do not look like ICD9CM"):
        read_csv_text("p,t,dx\n1,1,I10 K219 4280\n", system="ICD9CM")
    visits = read_csv_text("p,t,dx\n1,1,I10 4019 4280\n", system="ICD9CM")
    assert list(visits.remarks.values()) == [1]
    misspelled = read_csv_text("p,t,dx\n1,1,4019 4280\n", system="ICD9MC")
    assert misspelled.remarks == {"codes of ICD9MC, not a known system": 2}


@pytest.mark.parametrize(
    ("column", "system", "codes"),
    [
        ([4280, 25000, 389], "ICD9CM", ["038.9", "250.00", "428.0"]),
        ([4280, 4019, np.nan], "ICD9CM", ["401.9", "428.0"]),
        (["4280.0", "4019"], "ICD9CM", ["401.9", "428.0"]),
        ([428.0, 401.9, 38.9, 250.0], "ICD9CM", ["038.9", "250.00", "401.9", "428.0"]),
        ([428, 272, 11], "ICD9CM", ["011", "272", "428"]),
        (["250.83", "8", "V27", "428"], "ICD9CM", ["008", "250.83", "428", "V27"]),
        (["428", "38.9", "401.9", "250.1"], "ICD9CM", ["038.9", "250.10", "401.9", "428.0"]),
        (["117", "4280"], "ICD9CM", ["117", "428.0"]),
        ([3893, 9604], "ICD9PROC", ["38.93", "96.04"]),
        ([100, 99213], "CPT", ["00100", "99213"]),
        ([2751001, 63323026201], "NDC", ["00002751001", "63323026201"]),
        ([196523.0, np.nan], "OMOP", ["196523"]),
        ([5, 196523], None, ["196523", "5"]),
    ],
)
def test_numeric_codes_are_restored_if_unambiguous(column, system, codes):
    frame = pd.DataFrame({"p": 1, "t": 1, "dx": column})
    visits = read_visits(frame, patient="p", time="t", codes="dx", system=system)
    assert [code.rpartition("/")[2] for code in visits.codes] == codes


@pytest.mark.parametrize(
    ("column", "system"),
    [
        ([4280, 117], "ICD9CM"),
        ([4280, 117, "V3000"], "ICD9CM"),
        (["4280", "42", "V3000"], "ICD9CM"),
        ([428.0, 250.0], "ICD9CM"),
        (["389", "3811", "3842", "V3000"], "ICD9CM"),
        (["428", "38.9", "401.9", "585.6", "250.1", "585"], "ICD9CM"),
        ([2751001], "NDC"),
        (["6.33E+10"], "NDC"),
        ([428.0, 250.1], None),
        ([4280, 117], None),
    ],
)
def test_ambiguous_numeric_codes_are_rejected(column, system):
    frame = pd.DataFrame({"p": 1, "t": 1, "dx": column})
    with pytest.raises(
        InputError, match=r"row \d, column 'dx': these codes were converted to numbers"
    ):
        read_visits(frame, patient="p", time="t", codes="dx", system=system)


def test_workbook_distinguishes_numbers_from_text(tmp_path):
    def read_workbook(codes, patient=1):
        pd.DataFrame({"p": patient, "t": 1, "dx": codes}).to_excel(tmp_path / "v.xlsx", index=False)
        return read_visits(tmp_path / "v.xlsx", patient="p", time="t", codes="dx", system="ICD9CM")

    assert read_workbook(["117", "4280"]).codes == ["ICD9CM/117", "ICD9CM/428.0"]
    with pytest.raises(InputError, match="converted to numbers"):
        read_workbook([117, 4280, "V3000"])
    with pytest.raises(InputError, match="rounded this id"):
        read_workbook(["4280"], patient=1741351032930220000)
