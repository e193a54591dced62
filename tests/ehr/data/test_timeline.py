"""The features and labels of histories, and the prediction times that training draws."""

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import read_visits
from gensim_clinical.ehr.data import history_targets
from gensim_clinical.ehr.data.history_targets import HistoryTargets
from gensim_clinical.ehr.data.prediction_times import HistoryRows
from gensim_clinical.ehr.data.statistics import VisitStatistics
from gensim_clinical.ehr.data.timeline import Timeline
from gensim_clinical.ehr.data.vocabulary import Vocabulary

RECORDS = [(0, "a"), (0, "b"), (30, "a"), (30, "a2"), (70, "b"), (70, "c"), (100, "d"), (150, "e")]


@pytest.fixture(scope="module")
def visits():
    frame = pd.DataFrame(RECORDS, columns=["day", "dx"]).assign(id=1, born="1980-01-01")
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["day"], "D")
    columns = {"patient": "id", "time": "day", "codes": "dx", "birth": "born"}
    return read_visits(frame, **columns, observation_end="2020-04-30")  # day 120


@pytest.fixture(scope="module")
def vocabulary(visits):
    options = {"grouper": {"a": "A", "a2": "A"}, "definitions": None, "beta": 0}
    return Vocabulary.from_statistics(VisitStatistics.from_visits(visits), **options)[0]


def get_member_names(targets, vocabulary):
    return ["+".join(vocabulary.codes[index - 1] for index in ids) for ids in targets.members]


def test_a_row_has_decayed_counts_and_censored_delays(visits, vocabulary):
    targets = HistoryTargets.from_visits(visits, vocabulary, np.asarray)
    timeline = Timeline(visits, vocabulary, targets.build_membership(vocabulary))
    rows = HistoryRows(np.array([0]), np.array([2]), np.array([30.0]))  # day 60
    batch = timeline.add_labels(timeline.compute_features(rows), rows, 365)
    names = np.array(get_member_names(targets, vocabulary))[batch["target_pairs"][:, 1]]

    counts = dict(zip(names, np.expm1(batch["target_channels"]), strict=True))
    slow_decay = 2 ** (-30 / 180) + 2 ** (-60 / 180)
    np.testing.assert_allclose(counts["a+a2"], [0.5 + 0.25, slow_decay, 2, 1.8, 1, 1], 1e-5)
    np.testing.assert_allclose(counts["b"], [0.25, 2 ** (-60 / 180), 1, 0.8, 0, 1], 1e-5)
    assert not counts["c"].any()
    assert "e" not in names
    delays = {name: days for name, days in zip(names, batch["delays"], strict=True) if days < 1e9}
    assert delays == {"b": 10, "c": 10, "d": 40}
    assert sorted(names[batch["is_next"] > 0]) == ["b", "c"]
    assert batch["follow_up"].tolist() == [60]
    assert targets.interval_bounds == [0, 7, 30, 120]

    (encoding,) = vocabulary.demographics
    age = batch["context"][0, -1] * encoding["scale"] + encoding["centre"]
    assert age == pytest.approx(40 + 60 / 365, abs=0.01)


def test_codes_beyond_the_target_limit_share_one_target(visits, vocabulary, monkeypatch):
    monkeypatch.setattr(history_targets, "MAX_VISIT_TARGET_COUNT", 1)
    monkeypatch.setattr(history_targets, "MAX_TARGET_COUNT", 3)
    targets = HistoryTargets.from_visits(visits, vocabulary, np.asarray)
    assert get_member_names(targets, vocabulary) == ["a+a2", "a", "b", "c+d+e"]
    assert (targets.names, targets.patient_counts) == (["A"], [1, 1, 1, 1])
