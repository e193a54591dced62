import pytest

from gensim_clinical.ehr.data import disk_visits
from gensim_clinical.ehr.io import partitions
from gensim_clinical.tables import chunks


@pytest.fixture
def limit_memory(monkeypatch):
    """A function that lowers the size limits, so that a few hundred visits spill to disk."""

    def lower_limits():
        monkeypatch.setattr(chunks, "BATCH_ROW_COUNT", 700)
        monkeypatch.setattr(partitions, "PARTITION_BYTES", 9000)
        monkeypatch.setattr(disk_visits, "MAX_IN_MEMORY_SIZE", 400)
        monkeypatch.setattr(disk_visits, "BLOCK_SIZE", 60)

    return lower_limits
