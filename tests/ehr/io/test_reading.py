import pickle

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, read_visits
from gensim_clinical.ehr.io import code_cells
from gensim_clinical.persistence.input_files import get_input_files


def test_options_accept_lists_mappings_and_pandas_indexes(read_csv_text):
    text = "p,t,dx,g,y\n1,1,a,F+,\n2,1,b,FF,1\n"
    options = {"demographics": {"sex": "g"}, "where": {"g": ["f+", "m"]}, "outcomes": "y"}
    visits = read_csv_text(text, time=pd.Index(["t", "p"]), **options)
    assert visits.demographics.to_dict("list") == {"sex": ["F+"]}
    assert visits.remarks == {"visits with no y": 1}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("p,t,dx\n1,1,a\n", {"patient": None}, "patient=.*columns are: p, t, dx"),
        ("p,t,dx\n1,1,a\n", {"time": None}, "time= or visit="),
        ("p,t,dx\n1,1,a\n", {"codes": ()}, "codes="),
        ("p,t,dx\n1,1,a\n", {"codes": "icd*"}, "no column 'icd"),
        ("p,t,dx\n1,1,a\n", {"where": {"dx": "("}}, "regular expressions"),
        ("p,t,dx\n1,1,a\n", {"format": "mimc"}, "did you mean 'mimic'"),
        ("p,t,dx\n", {}, "no visit with a code"),
        ('p,t,dx\n1,900,a\n1,"1,200",b\n', {}, "line 3, column 't'.*decimals or thousands"),
        ("p;t;dx\n1;900;a\n1;1.200;b\n", {}, "line 3, column 't'.*decimals or thousands"),
        ("p;t;dx;y\n1;1;a;1.200\n", {"outcomes": "y"}, "column 'y'.*decimals or thousands"),
        ("p,t,dx\n1,1,Fever\n", {"system": "ICD10CM"}, "do not look like ICD10CM"),
        (
            "p,t,dx,s\n" + "".join(f"1,1,a,name{i}\n" for i in range(101)),
            {"system_column": "s"},
            "over 100 values",
        ),
        ("p,t,dx\n1.74135E+18,1,a\n", {}, "line 2, column 'p'.*rounded"),
        ("p,t,dx,a\n1,1,a,6\n1,2,a,7\n1,3,a,>89\n", {"demographics": "a"}, "line 4, column 'a'"),
    ],
)
def test_invalid_input_error_names_the_cause(read_csv_text, text, options, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(text, **options)


def test_shuffled_rows_match_pandas(tmp_path, monkeypatch):
    """Enough visits for several threads, and batches that end in the middle of a patient."""
    monkeypatch.setattr(code_cells, "_READ_BATCH_SIZE", 70_001)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(0, 600, 400_000) for name in ("p", "t", "dx")})
    rows.assign(dx="c" + rows["dx"].astype(str).str.zfill(3), y=rows["t"]).to_csv(
        tmp_path / "v.csv"
    )
    visits = read_visits(tmp_path / "v.csv", patient="p", time="t", codes="dx", outcomes="y")
    expected = rows.drop_duplicates().sort_values(["p", "t", "dx"])
    actual = visits.ids.astype(int).assign(y=visits.outcomes["y"])
    actual = actual.loc[actual.index.repeat(np.diff(visits.visit_offsets))].assign(
        dx=visits.code_ids
    )
    np.testing.assert_array_equal(actual, expected[["p", "t", "t", "dx"]])


def test_table_dialect_options_override_detection(tmp_path):
    path = tmp_path / "visits.csv"
    path.write_text('p:t:dx\n1:1:"ж"\n', encoding="cp1251")
    columns = {"patient": "p", "time": "t", "codes": "dx", "separator": ""}
    options = {"encoding": "cp1251", "delimiter": ":", **columns}
    assert read_visits(path, **options).codes == ["ж"]
    assert read_visits(path, quote="", **options).codes == ['"ж"']


def test_plugin_location_and_file_options_are_recorded_as_inputs(tmp_path):
    sequences, types = tmp_path / "visits.seqs", tmp_path / "codes.pickle"
    sequences.write_bytes(pickle.dumps([[0]]))
    types.write_bytes(pickle.dumps({"4280": 0}))
    visits = read_visits(sequences, format="med2vec", types=str(types), system="ICD9CM")
    assert get_input_files(visits) == (sequences, types)
