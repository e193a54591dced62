"""The timing benchmark names every public call, plugin and command. Nothing is timed here."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def features(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("features")


def test_every_public_feature_is_timed(features):
    assert features.list_untimed_features(features.AREAS.values()) == []


def test_the_features_of_an_omitted_area_are_listed(features):
    areas = [area for name, area in features.AREAS.items() if name != "histories"]
    assert set(features.list_untimed_features(areas)) >= {
        "History2VecTransformer",
        "command predict",
        "gensim_clinical.ehr.inference.history_inference.HistoryInferenceMixin.predict_risk",
    }
    assert "clinical_visit_readers fhir" in features.list_untimed_features([])
