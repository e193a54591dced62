"""Reading in many chunks and partitions gives the results and errors of reading in one."""

import tempfile

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, read_visits
from gensim_clinical.ehr.io import partitions, visit_ordering
from gensim_clinical.tables import chunks

COLUMNS = {"patient": "p", "time": "t", "codes": "dx"}


@pytest.fixture
def row_per_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "BATCH_ROW_COUNT", 1)


def test_one_chunk_decides_the_date_format_of_all(read_csv_text, row_per_chunk):
    visits = read_csv_text("p,t,dx\n1,03/04/2020,a\n1,03/04/2020,b\n1,13/03/2020,c\n")
    assert visits.to_sequences() == [[["c"], ["a", "b"]]]
    assert visits.ids["time"].dt.month.tolist() == [3, 4]


def test_chunks_with_different_date_formats_are_rejected(read_csv_text, row_per_chunk):
    with pytest.raises(InputError, match=r"line 4, column 't'.*order differs"):
        read_csv_text("p,t,dx\n1,13/04/2020,a\n1,14/04/2020,b\n1,04/15/2020,c\n")


def test_temporary_directory_can_have_any_name(read_csv_text, row_per_chunk, tmp_path, monkeypatch):
    (directory := tmp_path / "patient=[it's]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    assert read_csv_text("p,t,dx\n2,1,a\n1,1,b\n").to_sequences() == [[["b"]], [["a"]]]
    assert not list(directory.iterdir())


def test_shuffled_rows_form_bounded_partitions_in_patient_order(monkeypatch):
    ids = [*map(str, range(-50, 500)), *(f"é{number}" for number in range(450))]
    frame = pd.DataFrame({"p": ids * 2, "t": np.repeat([1, 2], len(ids)), "dx": "a"})
    frame, visit_counts = frame.sample(frac=1, random_state=0), []
    expected = read_visits(frame, **COLUMNS).ids

    def record_count(*arguments, index_visits=visit_ordering.index_visits):
        visit_counts.append(index_visits(*arguments))
        return visit_counts[-1]

    monkeypatch.setattr(visit_ordering, "index_visits", record_count)
    monkeypatch.setattr(chunks, "BATCH_ROW_COUNT", 700)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 400 * 45)  # about 400 rows
    pd.testing.assert_frame_equal(read_visits(frame, **COLUMNS).ids, expected)
    assert len(visit_counts) > 3
    assert max(visit_counts) < 600
