"""Temporary file storage."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gensim_clinical.persistence.spill import SpilledItems, SpillFile


@pytest.mark.parametrize("max_memory_bytes", [0, 100, 10**6])
def test_items_round_trip_in_any_order_and_thread(max_memory_bytes):
    file, items = SpillFile(max_memory_bytes), [{"index": [index] * index} for index in range(50)]
    byte_ranges = []
    for item in items:
        byte_ranges.append(file.append(item))
        assert file.read(byte_ranges[0]) == items[0]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(file.read, byte_ranges[::-1])) == items[::-1]


def test_byte_range_can_span_appends_from_before_and_after_spilling():
    file = SpillFile(8)
    assert file.append_bytes(np.arange(2, dtype=np.int32).data) == slice(0, 8)
    assert file.append_bytes(b"") == slice(8, 8)
    assert file.append_bytes(np.arange(2, 4, dtype=np.int32).data) == slice(8, 16)
    assert np.frombuffer(file.read_bytes(slice(4, 12)), np.int32).tolist() == [1, 2]


def test_temporary_file_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    file = SpillFile()
    assert file.read(file.append("a note")) == "a note"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("max_memory_bytes", [0, 30])
def test_failed_append_names_tmpdir_and_keeps_stored_bytes(max_memory_bytes, limit_file_size):
    file = SpillFile(max_memory_bytes)
    first_range = file.append_bytes(b"a" * 20)
    size_limit = 10 if max_memory_bytes else 25
    with pytest.raises(OSError, match="TMPDIR"), limit_file_size(size_limit):
        file.append_bytes(b"b" * 20)
    assert file.read_bytes(first_range) == b"a" * 20
    assert file.read_bytes(file.append_bytes(b"c" * 20)) == b"c" * 20


def test_spilled_items_can_be_iterated_repeatedly():
    items = SpilledItems(iter(["a", ["b"]]))
    assert [list(items), list(items)] == [["a", ["b"]]] * 2
