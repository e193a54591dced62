"""Reading `at`, and locating its rows in the visits."""

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Visits, read_visits
from gensim_clinical.ehr.data.prediction_times import (
    check_dates,
    locate_histories,
    read_prediction_times,
    select_histories,
)
from gensim_clinical.ehr.inference.outputs import get_row_labels


def read_records(*records, **options):
    frame = pd.DataFrame(records, columns=["id", "stay", "day", "dx"])
    return read_visits(frame, patient="id", visit="stay", time="day", codes="dx", **options)


def read_times(*rows):
    return read_prediction_times(pd.DataFrame(rows, columns=["subject_id", "prediction_time"]))


@pytest.fixture(scope="module")
def visits():
    return read_records(
        ("007", 1, "2020-01-01 00:00", "a"),
        ("007", 2, "2020-01-11 12:00", "b"),
        ("8", 3, "2020-02-01 00:00", "c"),
    )


def test_rows_keep_their_order_and_see_records_up_to_their_time(visits):
    times = read_times(
        (8, "2020-02-03"),
        (7, "2020-01-11 12:00"),
        (7, "2020-01-11 11:59:59"),
        (7, "2020-01-11T13:00+02:00"),
        (7, "2019-12-31"),
        (9, "2021-01-01"),
    )
    with pytest.warns(UserWarning, match="2 of 6 .* including 1 whose subject_id is not"):
        _, rows = select_histories(visits, times)
    assert rows.patients.tolist() == [1, 0, 0, 0, 0, -1]
    assert rows.visit_counts.tolist() == [1, 2, 1, 1, 0, 0]
    np.testing.assert_allclose(rows.elapsed_days, [2, 0, 10.5, 10 + 11 / 24, 0, 0], atol=1e-4)


def test_files_and_typed_frames_give_the_same_times(tmp_path):
    expected = read_times(("8", "2020-02-03 00:00:00"))
    typed = pd.DataFrame({"subject_id": [8.0], "prediction_time": pd.to_datetime(["2020-02-03"])})
    typed.assign(boolean_value=True).to_parquet(tmp_path / "labels.parquet")
    typed.to_csv(tmp_path / "labels.csv", index=False)
    for source in typed, tmp_path / "labels.parquet", tmp_path / "labels.csv":
        pd.testing.assert_frame_equal(read_prediction_times(source), expected)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((7, "03/04/2020"), "row 1, column 'prediction_time': expected a date"),
        ((7, 2020), "expected a date"),
        ((7, "2020-13-01"), "expected a date"),
        ((7, None), "1 rows with no prediction_time"),
        ((None, "2020-01-01"), "1 rows with no subject_id"),
        ((2.0**60, "2020-01-01"), "row 1, column 'subject_id': .* has rounded this id"),
    ],
)
def test_invalid_rows_are_rejected_without_quoting_them(row, message):
    with pytest.raises(InputError, match=message) as error:
        read_times(row)
    assert str(row[1]) not in str(error.value).replace("2020-04-23", "")


def test_a_number_that_matches_two_padded_ids_is_rejected():
    visits = read_records(("07", 1, "2020-01-01", "a"), ("007", 2, "2020-01-01", "a"))
    assert locate_histories(visits, read_times(("07", "2020-01-01"))).visit_counts.tolist() == [1]
    with pytest.raises(InputError, match="match several patients"):
        locate_histories(visits, read_times((7, "2020-01-01")))


def test_a_time_during_a_stay_sees_its_codes_so_far():
    visits = read_records(
        (1, 1, "2020-01-01", "admitted"),
        (1, 2, "2020-01-03", "consulted"),
        (1, 1, "2020-01-09", "discharged"),
    )
    times = read_times((1, "2020-01-05"), (1, "2020-01-09"), (1, "2020-01-01"))
    visits, rows = select_histories(visits, times)
    sequences = visits.to_sequences()
    assert [sequences[p][:n] for p, n in zip(rows.patients, rows.visit_counts, strict=True)] == [
        [["admitted"], ["consulted"]],
        [["consulted"], ["admitted", "discharged"]],
        [["admitted"]],
    ]
    assert rows.elapsed_days.tolist() == [2, 0, 0]


def test_undated_visits_point_to_med2vec():
    with pytest.raises(InputError, match="use Med2Vec"):
        check_dates(Visits.from_sequences([[["a"]]]))
    visits = read_records((1, 1, "2020-01-01", "a"), (1, 2, None, "b"))
    with pytest.warns(UserWarning, match="left out 1 of 2 visits as undated"):
        _, rows = select_histories(visits, read_times((1, "2100-01-01")))
    assert rows.visit_counts.tolist() == [1]


def test_only_a_numeric_id_loses_its_decimal_suffix():
    visits = read_records(*[(name, 1, "2020-01-01", "a") for name in ("7", "A1", "A1.0")])
    rows = locate_histories(visits, read_times(("A1.0", "2020-01-01"), ("7.0", "2020-01-01")))
    assert visits.ids["patient"].iloc[rows.patients].tolist() == ["A1.0", "7"]


@pytest.mark.parametrize("offset", ["-05:00", "+09:00"])
def test_records_grouped_by_local_day_are_compared_with_prediction_times_in_utc(offset):
    times = [f"2020-01-01T{hour}:00{offset}" for hour in ("01", "19", "23")]
    frame = pd.DataFrame({"id": 1, "time": times, "dx": ["a", "b", "c"]})
    visits = read_visits(frame, patient="id", time="time", codes="dx", by_day=True)
    assert visits.to_sequences() == [[["a", "b", "c"]]]
    visits, rows = select_histories(visits, read_times((1, f"2020-01-01T20:00{offset}")))
    assert visits.to_sequences()[rows.patients[0]] == [["a", "b"]]
    np.testing.assert_allclose(rows.elapsed_days, [1 / 24])


def test_a_time_during_a_stay_does_not_see_its_later_demographics():
    records = [
        (1, 1, "2020-01-01", "a", "F", None, 1),
        (1, 1, "2020-01-05", "b", "F", "home", 2),
        (1, 2, "2020-03-01", "a", "F", None, 3),
        (1, 2, "2020-03-05", "b", "F", "hospice", 9),
        (1, 2, "2020-03-09", "c", "F", None, 9),
    ]
    names = ["sex", "destination", "severity"]
    frame = pd.DataFrame(records, columns=["id", "stay", "day", "dx", *names])
    visits = read_visits(
        frame, patient="id", visit="stay", time="day", codes="dx", demographics=names
    )
    assert list(get_row_labels(visits, each_visit=True)) == ["patient", "visit", "time"]
    times = read_times((1, "2020-01-02"), (1, "2020-03-02"), (1, "2020-03-05"))
    visits, rows = select_histories(visits, times)
    actual = visits.demographics.iloc[rows.get_last_visits(visits)].astype(object)
    assert actual.where(actual.notna(), None).to_numpy().tolist() == [
        ["F", None, None],
        ["F", "home", 2],
        ["F", "hospice", 9],
    ]
