from datetime import date

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Records, assemble_visits

CLAIMS = """p,t,dx,until
1,2020-01-01,a,2020-06-30
1,2020-08-01,a,2020-12-31
2,2020-01-01,a,
3,2020-01-01,a,9999-12-31
"""


def list_ends(visits):
    return visits.ids["observation_end"].to_numpy("datetime64[D]").astype(str).tolist()


def test_observation_end_column_gives_each_patients_latest_date(read_csv_text):
    visits = read_csv_text(CLAIMS, observation_end="until")
    assert list_ends(visits) == ["2020-12-31", "2020-12-31", "NaT", "NaT"]
    assert visits.remarks == {"visits with no observation_end": 2}
    assert list_ends(visits.select([1, 0])) == ["NaT", "2020-12-31", "2020-12-31"]


def test_observation_end_is_not_inferred_from_the_last_record(read_csv_text):
    visits = read_csv_text(CLAIMS)
    assert (list_ends(visits), visits.remarks) == (["NaT"] * 4, {})


@pytest.mark.parametrize(
    "end", ["2020-07-01", date(2020, 7, 1), pd.Timestamp("2020-07-01"), np.datetime64("2020-07-01")]
)
def test_one_observation_end_applies_to_every_patient(read_csv_text, end):
    visits = read_csv_text(CLAIMS, observation_end=end)
    assert list_ends(visits) == ["2020-07-01"] * 4
    assert visits.remarks == {"visits after observation_end": 1}


def test_observation_end_can_be_in_the_patient_table(read_csv_text):
    patients = pd.DataFrame({"Id": [2], "sex": "F", "left": "31/01/2021"})
    visits = read_csv_text(CLAIMS, demographics=patients, observation_end="left")
    assert list_ends(visits) == ["NaT", "NaT", "2021-01-31", "NaT"]
    assert list(visits.demographics) == ["sex"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation_end": "untill"}, "must be a column .* or a date"),
        ({"observation_end": "p"}, "observation_end= must be dates"),
        ({"observation_end": "until", "time": "p"}, "requires time= to be one column of dates"),
    ],
)
def test_invalid_observation_end_is_rejected(read_csv_text, options, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(CLAIMS, **options)


def test_birth_can_be_columns_of_year_month_and_day():
    parts = {"y": [2020, 2020, 2020, None], "m": [12, 12, None, 1], "d": [1, None, 5, 1]}
    rows = pd.DataFrame({"p": [1, 2, 3, 4], "t": "2021-01-01", "dx": "a", **parts})
    visits = assemble_visits(Records(rows, patient="p", time="t", codes="dx", birth=list(parts)))
    np.testing.assert_array_equal(visits.demographics["age"], [0.08, 0.05, 0.5, np.nan])
