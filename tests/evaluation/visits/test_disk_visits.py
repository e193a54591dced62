"""Evaluation of visits on disk, which must match that of visits in memory."""

from itertools import chain

import numpy as np
import pytest

from gensim_clinical import Grouper, InputError, Visits, evaluate
from gensim_clinical.ehr.data.disk_visits import DiskVisits
from gensim_clinical.evaluation.baselines import visits as baselines

IN_MEMORY_ATTRIBUTES = {
    "code_ids",
    "visit_offsets",
    "patient_offsets",
    "demographics",
    "outcomes",
    "ids",
}
FAST_OPTIONS = {"resamples": 0, "folds": 2}


@pytest.fixture
def store_on_disk(monkeypatch):
    """A function that writes visits to disk in several parts."""
    monkeypatch.setattr("gensim_clinical.ehr.data.disk_visits.BLOCK_SIZE", 500)
    monkeypatch.setattr(DiskVisits.parts, "__defaults__", (1000,))
    return lambda visits: DiskVisits([visits])


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("next-visit", "one-hot", {"k": 2}),
        ("next-visit", "transitions", {"k": 1, "targets": "groups", "history": True}),
        ("outcome", "svd", {"outcome": "severe"}),
    ],
)
def test_training_visits_are_never_fully_loaded(name, model, options, visits, store_on_disk):
    training, held_out = visits.split(0.3)
    on_disk = store_on_disk(training)
    assert len(list(on_disk.parts())) > 3
    actual, expected = (
        evaluate(name, model, visits=part, held_out=held_out, **options | FAST_OPTIONS)
        for part in (on_disk, training)
    )
    assert actual.details == expected.details
    assert actual.metrics == pytest.approx(expected.metrics, abs=0.005)
    grouper = Grouper(lambda code: code[-1] == "0" or None)
    assert grouper.coverage(on_disk).uses == grouper.coverage(chain.from_iterable(training)).uses
    assert not IN_MEMORY_ATTRIBUTES & set(vars(on_disk))


def test_shared_patients_are_detected_on_disk(visits, store_on_disk):
    options = {"outcome": "severe", "held_out": store_on_disk(visits.select(range(400, 900)))}
    with pytest.raises(InputError, match=r"^100 patient ids are in both"):
        evaluate("outcome", "one-hot", visits=store_on_disk(visits.select(range(500))), **options)
    without_ids = Visits.from_sequences(visits.to_sequences())
    with pytest.raises(InputError, match="every held-out patient's record"):
        evaluate(
            "next-visit",
            "repeat",
            visits=store_on_disk(without_ids),
            held_out=without_ids.split()[1],
        )


def test_many_held_out_visits_are_sampled_and_counted(visits):
    training, held_out = visits.split(0.6)
    options = {
        "visits": visits,
        "held_out": 0.6,
        "outcome": "severe",
        "max_visits": 600,
        **FAST_OPTIONS,
    }
    details = evaluate("outcome", baselines.train_svd(training, size=20), **options).details
    used_count = details["fitting_visits"] + details["scored_visits"]
    assert used_count == pytest.approx(600, rel=0.1)
    assert used_count + details["visits_beyond_max_visits"] == len(held_out)
    assert details["held_out"].startswith("yes")
    with pytest.raises(InputError, match="was trained on held-out patients"):
        evaluate("outcome", baselines.train_svd(visits, size=20), **options)


@pytest.mark.parametrize("name", ["skip-gram", "autoencoder"])
def test_in_memory_baselines_limit_the_visit_count(name, visits, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_TRAINING_VISITS", 100)
    with pytest.raises(InputError, match=r"the limit is 100: .*visits\.select"):
        evaluate("outcome", name, visits=visits, outcome="severe")
    assert np.isfinite(baselines.train_baseline("svd", visits, size=4).vectors).all()
