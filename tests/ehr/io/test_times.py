import pandas as pd
import pytest

from gensim_clinical import InputError, Records, assemble_visits, read_visits


def read_visit_order(times, **options):
    """Read `times` as one patient's visits, and return their indices in visit order."""
    frame = pd.DataFrame({"p": 1, "t": times, "dx": [f"c{i}" for i in range(len(times))]})
    visits = read_visits(frame, patient="p", time="t", codes="dx", **options)
    return [int(visits[v][0][1:]) for v in range(len(visits))]


@pytest.mark.parametrize(
    "times",
    [
        ["2150-01-02", "2008-03-15", "2008-11-01"],
        ["21500102", "20080315", "20081101"],
        [21500102, 20080315, 20081101],
        ["2150/1/2", "2008.03.15", "2008-11-01T00:00:00Z"],
        ["02/01/2150", "15/03/2008", "01/11/2008"],
        ["1/2/2150", "3/15/2008", "11/1/2008"],
        ["1/2/20", "3/15/98", "11/1/08"],
        ["02.01.2150", "15.03.2008", "01.11.2008"],
        ["2 Jan 2150", "15MAR2008:10:00:00", "November 1, 2008"],
        ["3/15/2008 1:00 PM", "3/15/2008 12:30 AM", "3/15/2008 9:05"],
        ["2020-11-01 01:10-05:00", "2020-11-01 01:00-04:00", "2020-11-01 01:50-04:00"],
        ["100", "-3", "9.5"],
        ["1,200", "0,5", "1,15"],
        ["03.2020", "11.2018", "1.2019"],
        [201203, 200811, 201001],
        ["Friday, April 3, 2020", "Monday, March 2, 2020 9:00am", "2020-03-02 2:00pm"],
        pd.to_datetime(["2150-01-02", "2008-03-15", "2008-11-01"]).tz_localize("Asia/Tokyo"),
    ],
)
def test_all_date_formats_sort_chronologically(times):
    assert read_visit_order(times) == [1, 2, 0]


def test_ambiguous_day_and_month_require_day_first():
    times = ["03/04/2020", "04/03/2020"]
    with pytest.raises(InputError, match="day_first=True"):
        read_visit_order(times)
    assert (read_visit_order(times, day_first=True), read_visit_order(times, day_first=False)) == (
        [1, 0],
        [0, 1],
    )


@pytest.mark.parametrize(
    "times",
    [
        ["13/04/2020", "04/13/2020"],
        ["2020-01-01", "2020-02-30"],
        ["2020-01-01", "Smith"],
        ["2020-01-01", "43831"],
        ["20-03-15", "21-01-02"],
        ["03152008", "1022009"],
        ["121519", "11520"],
    ],
)
def test_invalid_dates_are_rejected_without_quoting_values(times):
    with pytest.raises(InputError, match=r"column 't'.*write dates as") as error:
        read_visit_order(times)
    assert not any(time in str(error.value) for time in times)


def test_equal_dates_in_different_formats_merge_and_by_day_ignores_hours(read_csv_text):
    text = "p,t,dx\n1,2020-01-13,a\n1,13 Jan 2020,b\n1,2020-01-13 10:00,c\n"
    assert read_csv_text(text).to_sequences() == [[["a", "b"], ["c"]]]
    assert read_csv_text(text, by_day=True).to_sequences() == [[["a", "b", "c"]]]


def test_placeholder_date_is_missing(read_csv_text):
    rows = "1,a,2020-01-01,1970,A\n1,a,9999-12-31,1970,B\n1,b,9999-12-31,1970,C"
    visits = read_csv_text(f"p,v,t,born,dx\n{rows}", visit="v", birth="born")
    assert visits.to_sequences() == [[["A", "B"], ["C"]]]
    assert visits.demographics["age"][0] == 49.5
    assert visits.remarks["undated visits, last"] == 1


def test_dates_beside_numbers_name_their_columns():
    frame = pd.DataFrame({"p": [1], "day": "2020-01-01", "serial": 43831, "dx": "A"})
    records = [Records(frame, patient="p", time=name, codes="dx") for name in ("day", "serial")]
    with pytest.raises(InputError, match=r"dates in \['day'\].*numbers in \['serial'\]"):
        assemble_visits(*records)
