"""Properties of batching, for any visits, in memory or on disk."""

from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical import Visits
from gensim_clinical.ehr.data import batches, disk_visits
from gensim_clinical.ehr.data.statistics import VisitStatistics
from gensim_clinical.ehr.data.vocabulary import Vocabulary

pytestmark = pytest.mark.keras

VISIT = st.lists(st.sampled_from("abcdefg"), max_size=5)
PATIENTS = st.lists(st.lists(VISIT, max_size=7), max_size=12).map(lambda p: [*p, [["a"]]])


def list_expected_rows(patients, window):
    """Yield each visit's codes, its number of neighbors, and all their codes."""
    for patient in patients:
        for index, visit in enumerate(patient):
            before, after = (
                [v for v in side if v] for side in (patient[:index], patient[index + 1 :])
            )
            neighbors = before[-window:] + after[:window] if visit else []
            yield (
                sorted(set(visit)),
                len(neighbors),
                sorted(code for v in neighbors for code in set(v)),
            )


def list_batch_rows(batch, vocabulary):
    sources = {row: (index, n) for index, (row, n) in enumerate(batch["sources"].tolist()) if n}
    for row, position in enumerate(batch["positions"].tolist()):
        if position >= 0:
            ids = batch["codes"][batch["entries"][batch["entries"][:, 0] == row, 1]]
            index, neighbor_count = sources.get(row, (-2, 0))
            targets = batch["targets"][batch["targets"][:, 0] == index, 1]
            codes = sorted(vocabulary.keys[code - 1] for code in ids)
            yield position, (codes, neighbor_count, sorted(vocabulary.targets[t] for t in targets))


def create_batches(patients, block_size, **options):
    visits = Visits.from_sequences(patients)
    vocabulary = Vocabulary.from_statistics(
        VisitStatistics.from_visits(visits), grouper=None, definitions=None, beta=0
    )[0]
    with (
        patch.object(disk_visits, "BLOCK_SIZE", block_size),
        patch.object(batches, "_SAMPLED_BATCH_COUNT", 4),
    ):
        visits = disk_visits.DiskVisits([visits]) if block_size else visits
        with patch.object(batches, "_BLOCKS_PER_BUFFER", 3):
            return batches.Batches(visits, vocabulary, **options), vocabulary


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(PATIENTS, st.integers(0, 12), st.integers(1, 9), st.integers(1, 3), st.booleans())
def test_an_epoch_has_each_visit_once_with_its_neighbors(patients, block, size, window, shuffle):
    data, vocabulary = create_batches(
        patients, block, window=window, batch_size=size, shuffle=shuffle, seed=1
    )
    for _ in range(2):
        data.on_epoch_begin()
        epoch = [data[index] for index in range(len(data))]
        rows = sorted(row for batch in epoch for row in list_batch_rows(batch, vocabulary))
        assert rows == list(enumerate(list_expected_rows(patients, window)))
        assert len({len(batch["positions"]) for batch in epoch}) == 1
        assert len(epoch[0]["positions"]) <= size


@pytest.mark.parametrize("block_size", [0, 10])
def test_the_order_depends_on_seed_and_epoch_only(block_size):
    def get_order(seed, epoch, indexes=range(20)):
        options = {"window": 1, "batch_size": 5, "shuffle": True, "seed": seed}
        data = create_batches([[["a"], ["b"]]] * 50, block_size, **options)[0]
        data.epoch = epoch
        data.on_epoch_begin()
        return {index: data[index]["positions"].tolist() for index in indexes}

    assert get_order(0, 3) == get_order(0, 3, reversed(range(20)))
    assert get_order(0, 2) != get_order(0, 3) != get_order(1, 3)


def test_visits_are_masked_in_alternate_epochs_when_targets_are_many():
    patients = [[[f"a{n}", f"b{n}"]] for n in range(600)]
    options = {"window": 1, "batch_size": 600, "shuffle": True, "seed": 0, "masking": True}
    dataset = create_batches(patients, 0, **options)[0]
    masked_codes = []
    for epoch in range(4):
        dataset.epoch = epoch
        batch = dataset[0]
        masked_codes += batch["codes"][batch["masked"][batch["masked"] >= 0]].tolist()
    assert sorted(masked_codes) == list(range(1, 1201))
