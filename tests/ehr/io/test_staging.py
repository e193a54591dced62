from dataclasses import replace

import pandas as pd
import pytest

from gensim_clinical import InputError, Records, assemble_visits, read_visits

EXPECTED_SEQUENCES = [[["ICD9CM/011.7"], ["ICD9CM/428.0", "ICD9CM/V30.00"]], [["ICD9CM/117"]]]


def test_files_may_have_different_numbers_of_code_columns(tmp_path):
    def read_directory(**files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return read_visits(tmp_path, patient="p", time="t", codes="dx*", system="ICD9CM")

    pd.DataFrame({"p": [10], "t": 1, "dx1": "117"}).to_parquet(tmp_path / "c.parquet")
    visits = read_directory(a="p,t,dx1\n9,1,0117\n", b="DX2,P,T,DX1\nV3000,9,2,4280\n")
    assert visits.to_sequences() == EXPECTED_SEQUENCES
    with pytest.raises(InputError, match=r"b\.csv, line 2, column 'dx2'.*converted to numbers"):
        read_directory(b="p,t,dx1,dx2\n9,2,4280,6.33E+10\n")
    with pytest.raises(InputError, match=r"b\.csv has no column 'dx1'"):
        read_directory(b="p,t,icd\n9,2,4280\n")


def test_every_dropped_row_is_counted(read_csv_text):
    text = (
        "p,t,dx,k\n1,1,a,x\n,1,b,x\nNULL,1,b,x\n1,,c,x\n2,1,?,x\np,t,dx,x\n1,2,d,y\nTotal,3,9,x\n"
    )
    visits = read_csv_text(text, where={"k": "X"})
    assert visits.to_sequences() == [[["a"]]]
    assert visits.left_out == {
        "rows with no patient": 2,
        "rows with no visit id or time": 1,
        "repeated headers": 1,
        "rows of totals": 1,
        "rows excluded by where=": 1,
        "rows with no code": 1,
        "visits with no code": 1,
        "patients with no code": 1,
    }


def test_missing_codes_and_formula_errors_are_counted(read_csv_text):
    text = "p,v,t,a,b\n1,None,1,x,\n1,None,1, ,NULL\n1,None,1,,\n1,None,2,y,#REF!\n#REF!,1,1,z,\n"
    visits = read_csv_text(text, visit="v", codes=["a", "b"])
    assert visits.to_sequences() == [[["x"], ["y"]]]
    assert visits.left_out == {
        "rows with no code": 2,
        "rows with no patient": 1,
        "failed formulas in place of codes": 1,
    }


def test_decimal_suffix_is_removed_from_only_numeric_ids(read_csv_text):
    visits = read_csv_text("p,t,dx\n7,1,a\n7.0,2,a\nA,1,a\nA.0,1,a\n")
    assert visits.ids["patient"].tolist() == ["7", "7", "A", "A.0"]


def test_fullwidth_characters_and_decimal_categories_are_normalized(read_csv_text):
    text = "p,t,dx,race\n17,1,a,8527\n\uff11\uff17,\uff12,a,8527.0\n"
    visits = read_csv_text(text, demographics="race", categories="race")
    assert (visits.n_patients, visits.demographics["race"].tolist()) == (1, ["8527", "8527"])


@pytest.mark.parametrize("pattern", ["a|b", "^[ab]$", ["A", "B"]])
def test_where_selects_the_same_rows_with_and_without_codes(pattern):
    frame = pd.DataFrame({"p": range(5), "t": 1, "dx": "I10", "kind": ["a", " B ", "ab", None, ""]})
    codes = Records(frame, patient="p", time="t", codes="dx")
    where = {"kind": pattern}
    assert assemble_visits(replace(codes, where=where)).ids["patient"].tolist() == ["0", "1"]
    visits = assemble_visits(codes, Records(frame, patient="p", demographics="t", where=where))
    assert visits.demographics["t"].notna().tolist() == [True, True, False, False, False]
    assert visits.left_out == {}
