"""Disk-backed visits give the same results as in-memory visits."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from gensim_clinical import FrozenMed2Vec, InputError, Records, Visits, assemble_visits, read_visits
from gensim_clinical.ehr.data.demographics import build_encodings
from gensim_clinical.ehr.data.disk_visits import DiskVisits
from gensim_clinical.ehr.data.statistics import VisitStatistics
from gensim_clinical.persistence.atomic import validate_output_file
from gensim_clinical.persistence.input_files import get_input_files
from gensim_clinical.vectors.exports import write_rows

LAZY_FIELDS = {"code_ids", "visit_offsets", "patient_offsets", "demographics", "outcomes", "ids"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    visit = rng.integers(0, 400, 1200)
    person = visit % 150
    # Only the last patients have unambiguous dates and non-integer costs.
    day = np.where(person > 140, 13 + visit % 12, 1 + visit % 12)
    names = np.array([str(n) if n % 5 else f"O'{n}" for n in range(-20, 130)])
    return pd.DataFrame(
        {
            "person": names[person],
            "visit": np.where(visit % 7, visit.astype(str), None),
            "date": [f"{d:02}/{1 + v % 11:02}/2020" for d, v in zip(day, visit, strict=True)],
            "hour": np.where(person > 100, rng.integers(0, 24, 1200), 0).astype(str),
            "year": 2000 + visit % 9,
            "month": 1 + visit % 12,
            "dx": np.where(person % 30, rng.choice(["4280", "4019", "25000", "V3000"], 1200), ""),
            "drug": np.where(person > 100, np.char.add("d", (visit % 40).astype(str)), None),
            "cost": np.where(person > 140, visit + 0.5, np.where(visit % 3, visit, np.nan)),
            "ward": np.where(person > 140, "late", np.where(rng.random(1200) < 0.5, "a", "b")),
        }
    ).assign(date=lambda frame: frame["date"] + " " + frame["hour"] + ":00")


def read_one_table(rows, **options):
    columns = {"codes": {"dx": "ICD9CM", "drug": None}, "demographics": ["cost", "ward"]}
    options = options or {"observation_end": "date"}
    return read_visits(
        rows, patient="person", **{"visit": "visit", "time": "date"} | columns | options
    )


def read_with_sort_key(rows):
    return read_one_table(rows, time=["year", "month"], outcomes="ward")


def read_three_tables(rows):
    patients = pd.DataFrame({"person": [*rows["person"].unique()[:100], "nobody"]})
    patients = patients.assign(
        born=1900 + patients.index, sex=np.where(patients.index % 2, "F", "M")
    )
    return assemble_visits(
        Records(rows, patient="person", visit="visit", time="date", outcomes="cost"),
        Records(rows, patient="person", visit="visit", codes="dx", system="ICD9CM"),
        Records(patients, patient="person", birth="born", demographics="sex"),
    )


def assert_visits_equal(actual, expected):
    assert actual.to_sequences() == expected.to_sequences()
    assert actual.codes == expected.codes
    assert actual.summary() == expected.summary()
    assert actual.fingerprint() == expected.fingerprint()
    np.testing.assert_array_equal(actual.code_counts(), expected.code_counts())
    assert (actual[0], actual[-1]) == (expected[0], expected[-1])
    for name in ("code_ids", "visit_offsets", "patient_offsets"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    for name in ("demographics", "outcomes"):
        if getattr(expected, name) is not None:
            pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))
    pd.testing.assert_frame_equal(actual.ids, expected.ids, check_categorical=False)
    if "observation_end" in expected.ids:
        np.testing.assert_array_equal(actual.get_code_times(), expected.get_code_times())


@pytest.fixture
def visit_pair(rows, limit_memory):
    in_memory = read_one_table(rows)
    limit_memory()
    on_disk = read_one_table(rows)
    assert isinstance(on_disk, DiskVisits)
    return on_disk, in_memory


@pytest.mark.parametrize("read", [read_one_table, read_with_sort_key, read_three_tables])
def test_partitioned_reading_gives_identical_visits(
    read, rows, limit_memory, tmp_path, monkeypatch
):
    expected = read(rows)
    limit_memory()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    actual = read(rows)
    assert (type(actual), type(expected)) == (DiskVisits, Visits)
    assert not list(tmp_path.iterdir())
    assert expected.left_out["patients with no code"]
    assert_visits_equal(actual, expected)


@pytest.mark.parametrize(
    "transform",
    [
        lambda visits: visits.split(0.5, seed=3)[1],
        lambda visits: visits.select(np.arange(90)).select(np.arange(10, 90)),
        lambda visits: visits.select([70, 3, 3, 140, *range(100, 0, -1)]),
        lambda visits: visits.select([5]),
        lambda visits: visits.shard(1, 2),
        lambda visits: visits.rename_codes({"ICD9CM/428.0": "ICD9CM/401.9", "d3": "a"}),
        lambda visits: pickle.loads(pickle.dumps(visits)),
        copy.deepcopy,
    ],
)
def test_selecting_renaming_and_pickling_match_in_memory_visits(transform, visit_pair):
    on_disk, in_memory = visit_pair
    assert_visits_equal(transform(on_disk), transform(in_memory))
    assert not LAZY_FIELDS & set(vars(on_disk))


@pytest.mark.parametrize("size", [1, 100, 700, 10**6])
def test_parts_are_ordered_and_never_split_a_patient(size, visit_pair):
    on_disk, in_memory = (
        [part.to_sequences() for part in visits.parts(size)] for visits in visit_pair
    )
    assert on_disk == in_memory
    assert [patient for part in in_memory for patient in part] == visit_pair[1].to_sequences()
    assert all(sum(len(v) + 1 for p in part[:-1] for v in p) < size for part in in_memory)


def test_modified_frames_are_used_in_selections(visit_pair):
    for visits in visit_pair:
        visits.demographics["cost"] *= 2
        visits.outcomes = visits.demographics
    assert_visits_equal(*(visits.shard(0, 2) for visits in visit_pair))


def test_merged_shard_statistics_equal_overall_statistics(visit_pair):
    on_disk, in_memory = visit_pair
    expected = VisitStatistics.from_visits(in_memory)
    merged = VisitStatistics.from_visits(on_disk.select(range(40))) + VisitStatistics.from_visits(
        on_disk.select(slice(40, None))
    )
    merged = VisitStatistics.from_json(merged.to_json())
    assert (merged.visit_count, merged.counts, merged.patients) == (
        len(in_memory),
        expected.counts,
        expected.patients,
    )
    patients = in_memory.to_sequences()
    assert expected.patients["d3"] == sum(any("d3" in v for v in patient) for patient in patients)
    cost, ward = build_encodings(merged.columns, merged.visit_count, merged.patient_count)
    assert cost["mean"] == pytest.approx(in_memory.demographics["cost"].mean())
    assert cost["flag_missing"]
    assert cost["scale"] == pytest.approx(in_memory.demographics["cost"].std(ddof=0))
    assert ward["categories"] == ["a", "b", "late"]


def test_shards_with_inconsistent_columns_are_rejected():
    def compute_statistics(**columns):
        return VisitStatistics.from_visits(
            Visits.from_sequences([[["a"]]], demographics=pd.DataFrame(columns))
        )

    with pytest.raises(InputError, match="numbers in some visits and categories in others"):
        compute_statistics(ward=[1]) + compute_statistics(ward=["a"])
    with pytest.raises(InputError, match="the same demographics"):
        compute_statistics(ward=[1]) + compute_statistics(age=[1])
    assert (compute_statistics(ward=[np.nan]) + compute_statistics(ward=["a"])).columns["ward"][
        "categories"
    ] == ["a"]


@pytest.mark.keras
def test_model_trains_and_encodes_from_disk(visit_pair, tmp_path, monkeypatch):
    from gensim_clinical import Med2Vec
    from gensim_clinical.ehr.data import batches
    from gensim_clinical.ehr.inference import encoding

    on_disk, in_memory = visit_pair
    monkeypatch.setattr(batches, "_BLOCKS_PER_BUFFER", 4)
    model = Med2Vec.from_visits(on_disk, definitions=None, code_size=8, visit_size=6)
    losses = model.fit(on_disk, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "m.keras")
    visits, patients, predictions = (
        model.encode(in_memory),
        model.encode_patients(in_memory),
        model.predict_next(in_memory),
    )
    assert visits.any()
    np.testing.assert_allclose(model.predict(on_disk, verbose=0), visits, atol=1e-5)
    pd.testing.assert_frame_equal(
        model.contributions(on_disk, 200), model.contributions(in_memory, 200)
    )

    monkeypatch.setattr(encoding, "_MAX_PART_VALUES", 200 * 300)
    frozen = pickle.loads(pickle.dumps(FrozenMed2Vec.load(tmp_path / "m.keras")))
    assert frozen.coverage(on_disk) == model.coverage(in_memory)
    pd.testing.assert_frame_equal(frozen.predict_next(on_disk), predictions, atol=1e-5)
    for suffix in ("npy", "csv", "parquet"):
        assert frozen.write_vectors(on_disk, tmp_path / f"v.{suffix}") == len(in_memory)
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), visits, atol=1e-5)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "v.csv").iloc[:, 3:], visits, atol=1e-5)
    written = pd.read_parquet(tmp_path / "v.parquet")
    np.testing.assert_allclose(np.stack(written.pop("vector")), visits, atol=1e-5)
    assert written.astype(str).equals(in_memory.ids[["patient", "visit", "time"]].astype(str))
    model.frozen().write_vectors(on_disk, tmp_path / "p.parquet", per="patient")
    written = pd.read_parquet(tmp_path / "p.parquet")
    np.testing.assert_allclose(np.stack(written["vector"]), patients, atol=1e-5)
    assert list(written["patient"]) == list(in_memory.ids["patient"].unique())
    assert not LAZY_FIELDS & set(vars(on_disk))


def test_memory_error_suggests_write_vectors(monkeypatch):
    model = FrozenMed2Vec.load(Path(__file__).parents[2] / "saved" / "med2vec-1.keras")
    monkeypatch.setattr(model.vocabulary.__class__, "check_visits", lambda *_: None)
    monkeypatch.setattr(Visits, "n_patients", 10**15)
    with pytest.raises(MemoryError, match=r"GB: write them to a file with write_vectors"):
        model.encode_patients(Visits.from_sequences([[["a"]]]))


def test_selection_retains_no_other_patient_ids(visit_pair, tmp_path):
    for visits in visit_pair:
        ids = visits.select([3, 4]).ids
        assert list(ids["patient"].cat.categories) == list(ids["patient"].unique())
    rows = visit_pair[1].ids[:1]
    write_rows(tmp_path / "v.parquet", [(np.ones((1, 2), "float32"), rows)], 1)
    written = pq.read_table(tmp_path / "v.parquet", read_dictionary=["patient"])["patient"]
    assert written.chunk(0).dictionary.to_pylist() == list(rows["patient"])


@pytest.mark.parametrize("storage", [Visits, DiskVisits])
def test_derived_visits_protect_their_input_files(storage, rows, limit_memory, tmp_path):
    path = tmp_path / "private_name.csv"
    rows.to_csv(path, index=False)
    if storage is DiskVisits:
        limit_memory()
    visits = assemble_visits(Records(path, patient="person", time="date", codes="dx"))
    assert type(visits) is storage
    selections = [visits.select([9, 2]), visits.shard(0, 2), *visits.split(), *visits.parts(200)]
    for derived in visits, visits.rename_codes({"4280": "a"}), *selections:
        with pytest.raises(InputError, match="would overwrite an input file"):
            validate_output_file(path, get_input_files(derived))
        assert b"private_name" not in pickle.dumps(derived)
