def test_ties_sort_by_visit_id_and_undated_visits_are_last(read_csv_text):
    rows = ["1,10,2020-01-01,b", "1,9,2020-01-01,a", "1,1,,d", "1,,2020-02-01,c", "1,9,,a2"]
    for ordered in (rows, rows[::-1]):
        visits = read_csv_text("\n".join(["p,v,t,dx", *ordered]), visit="v")
        assert visits.to_sequences() == [[["a", "a2"], ["b"], ["c"], ["d"]]]
        assert visits.remarks == {"undated visits, last": 1, "visits with no id, by time": 1}


def test_prefixed_visit_ids_sort_numerically(read_csv_text):
    visits = read_csv_text("p,v,dx\n1,V10,b\n1,V9,a\n", visit="v", time=None)
    assert visits.to_sequences() == [[["a"], ["b"]]]


def test_multiple_time_columns_form_a_sort_key(read_csv_text):
    text = "p,y,m,d,dx\n1,2005,Oct,2,c\n1,2005,Feb,10,b\n1,2005,Feb,-8,a\n1,2006,Jan,,d\n"
    visits = read_csv_text(text, time=["y", "m", "d"])
    assert visits.to_sequences() == [[["a"], ["b"], ["c"], ["d"]]]
    assert visits.ids["time"][0] == "2005 Feb -8"


def test_stay_is_dated_by_its_last_row_and_keeps_each_codes_time(read_csv_text):
    text = "p,v,t,dx\n1,A,2020-03-01,a\n1,B,2020-03-05,b\n1,A,2020-03-20,c\n1,A,2020-03-09,a\n"
    visits = read_csv_text(text, visit="v")
    assert visits.to_sequences() == [[["b"], ["a", "c"]]]
    assert visits.ids["time"].dt.day.tolist() == [5, 20]
    assert [time.day for time in visits.get_code_times().tolist()] == [5, 1, 20]
    merged = visits.rename_codes({"a": "d", "c": "d"})
    assert [time.day for time in merged.get_code_times().tolist()] == [5, 1]


def test_visit_id_reused_after_a_year_starts_a_new_visit(read_csv_text):
    rows = ["1,7,2016-03-01,a", "1,7,2016-12-01,b", "1,7,2021-09-01,c", "2,7,2019-01-01,d"]
    visits = read_csv_text("\n".join(["p,v,t,dx", *rows]), visit="v")
    assert visits.to_sequences() == [[["a", "b"], ["c"]], [["d"]]]
    assert visits.remarks == {"visit ids reused after a year, as new visits": 1}
