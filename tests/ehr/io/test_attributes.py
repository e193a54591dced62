import io

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError


def test_demographics_and_outcomes_align_with_visits(read_csv_text):
    text = "p;t;dx;age;zip;race;paid;died\n2;1;c;?;02139;3;1,5;no\n1;2;b;61,5;02139;1;7;yes\n"
    text += "1;1;;60;;1;0;no\n1;2;a;61,5;;1;10;yes\n"
    visits = read_csv_text(
        text, demographics=["age", "zip", "race"], categories="race", outcomes=["paid", "died"]
    )
    np.testing.assert_array_equal(visits.demographics["age"], [61.5, np.nan])
    assert visits.demographics[["zip", "race"]].values.tolist() == [["02139", "1"], ["02139", "3"]]
    assert visits.outcomes.values.tolist() == [[10, "yes"], [1.5, "no"]]
    assert visits.remarks["visits whose rows differ in paid, with the greatest"] == 1


def test_patient_table_provides_demographics_and_ages(read_csv_text):
    text = "p,t,dx\n1,2020-07-01,a\n1,2021-01-01,a\n2,2020-07-01,a\n3,2020-07-01,a\n"
    patient_table = pd.read_csv(
        io.StringIO("P,sex,dob,name\n2,M,1990,Jones\n1,F,1970-07-01,Smith\n")
    )
    visits = read_csv_text(text, patients=patient_table, demographics="sex", birth="dob")
    np.testing.assert_array_equal(visits.demographics["age"], [50, 50.51, 30, np.nan])
    assert visits.demographics["sex"].tolist() == ["F", "F", "M", np.nan]
    assert list(visits.demographics) == ["age", "sex"]
    assert visits.remarks == {"visits with no age": 1, "visits with no sex": 1}
    assert list(read_csv_text(text, demographics=patient_table[["P", "sex"]]).demographics) == [
        "sex"
    ]
    with pytest.raises(InputError, match="leading zeros"):
        read_csv_text(text, patients=patient_table.assign(P=["02", "01"]), demographics="sex")
    with pytest.raises(InputError, match="four digits"):
        read_csv_text(text, patients=patient_table.assign(dob="7/14/50"), birth="dob")
