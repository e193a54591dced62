import json
import pickle
from dataclasses import asdict

import pandas as pd
import pytest

from gensim_clinical import InputError, Visits


def test_from_sequences_preserves_order_and_removes_duplicates():
    visits = Visits.from_sequences([[["b", "a", "a"], [], ["4280"]], [], [[7]]])
    assert visits.to_sequences() == [[["a", "b"], [], ["4280"]], [], [["7"]]]
    assert (len(visits), visits.n_patients, visits[-1]) == (4, 3, ["7"])
    assert pickle.loads(pickle.dumps(visits)).to_sequences() == visits.to_sequences()


def test_system_merges_notations():
    visits = Visits.from_sequences([[["4280", "428.0"]]], system="ICD9CM")
    assert visits.to_sequences() == [[["ICD9CM/428.0"]]]


@pytest.mark.parametrize("sequences", [[["428.0"]], [[[428.0]]], [[[["a"]]]], "abc", [[1]]])
def test_invalid_nesting_and_float_codes_are_rejected(sequences):
    with pytest.raises(InputError, match=r"three deep|an integer"):
        Visits.from_sequences(sequences)


def test_split_is_by_patient_and_keeps_frames_aligned():
    patients = [[[f"{p}-{v}"] for v in range(1 + p % 3)] for p in range(50)]
    labels = pd.DataFrame({"label": [visit[0] for patient in patients for visit in patient]})
    visits = Visits.from_sequences(patients, outcomes=labels)
    train, test = visits.split(0.2, seed=1)
    assert (train.n_patients, test.n_patients) == (40, 10)
    assert sorted(train.to_sequences() + test.to_sequences()) == sorted(patients)
    assert not set(train.codes) & set(test.codes)
    assert [test[v][0] for v in range(len(test))] == test.outcomes["label"].tolist()
    assert visits.split(0.2, seed=1)[1].codes == test.codes != visits.split(0.2, seed=2)[1].codes
    with pytest.raises(InputError, match="test_size"):
        visits.split(20)


def test_renamed_codes_merge():
    visits = Visits.from_sequences([[["a", "b"], ["c"]]])
    assert visits.rename_codes({"a": "z", "b": "z"}).to_sequences() == [[["z"], ["c"]]]
    assert visits.codes == ["a", "b", "c"]


def test_summary():
    summary = Visits.from_sequences([[["NDC/1", "a", "b"], ["a"]], [["a", "b"]]]).summary()
    assert json.loads(json.dumps(asdict(summary))) == {
        "patients": 2,
        "visits": 3,
        "visits_per_patient": 1.5,
        "codes": 3,
        "codes_by_system": {"NDC": 1, "no system": 2},
        "codes_per_visit": 2,
        "codes_per_visit_95": 3,
        "codes_per_visit_99": 3,
        "codes_per_visit_max": 3,
        "left_out": {},
        "remarks": {},
    }
    assert str(summary).splitlines()[1].split() == ["Visits", "3"]


@pytest.mark.parametrize(
    ("override", "name"),
    [
        ({"code_ids": [0, 2]}, "code_ids"),
        ({"visit_offsets": [0, 1]}, "visit_offsets"),
        ({"patient_offsets": [1, 2]}, "patient_offsets"),
        ({"demographics": pd.DataFrame({"age": [1]})}, "demographics"),
    ],
)
def test_inconsistent_arrays_are_rejected(override, name):
    arrays = {"code_ids": [0, 1], "visit_offsets": [0, 1, 2], "patient_offsets": [0, 2]}
    with pytest.raises(InputError, match=name):
        Visits(["a", "b"], **arrays | override)
