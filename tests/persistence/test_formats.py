"""Saved fixtures. They never change: each new format version adds a file."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import gensim_clinical as gc
from gensim_clinical.loading import load_model
from gensim_clinical.persistence.formats import check_format_version, migrate_state, rename_keys

TESTS = Path(__file__).parent.parent
SAVED = TESTS / "saved"
MODELS = sorted(file for suffix in ("model", "keras", "kv") for file in TESTS.rglob(f"*.{suffix}"))


@pytest.mark.keras
def test_every_format_version_has_loadable_fixture(monkeypatch):
    loaded_versions = defaultdict(set)

    def record_version(kind, version, current_version):
        loaded_versions[kind, current_version].add(version)
        check_format_version(kind, version, current_version)

    for name in gc.__all__:
        getattr(gc, name)
    for name, module in list(sys.modules.items()):
        if name.startswith("gensim_clinical.") and "check_format_version" in vars(module):
            monkeypatch.setattr(module, "check_format_version", record_version)

    for file in MODELS:
        model = load_model(file)
        wv = getattr(model, "wv", model)
        assert np.isfinite(wv.most_similar(wv.index_to_key[0])[0][1])
    for file in SAVED.glob("*.glossary"):
        assert [concept.definitions for concept in gc.load_glossary(file)] == [("A sore joint",)]
    for file in SAVED.glob("result-*.json"):
        assert gc.Result.load(file).intervals == {"score": (0.25, 0.75)}

    kinds = {"Word2Vec", "Definition2Vec", "Med2Vec", "model", "term vectors", "tokenizer"}
    assert {kind for kind, _ in loaded_versions} >= kinds | {"glossary", "result"}
    assert loaded_versions == {
        (kind, current_version): set(range(1, current_version + 1))
        for kind, current_version in loaded_versions
    }


@pytest.mark.keras
def test_format_2_med2vec_checkpoint_gives_recorded_vectors():
    visits = gc.Visits.from_sequences([[["a", "b"], ["b", "c"]]])
    expected = [[0.08037, 0.06772, 0.0], [0.03517, 0.12839, 0.00294]]
    for model_class in gc.Med2Vec, gc.FrozenMed2Vec:
        model = model_class.load(SAVED / "med2vec-2.keras")
        np.testing.assert_allclose(model.encode(visits), expected, atol=1e-4)


def test_saved_code_vectors_equal_model_vectors():
    saved_vectors = gc.CodeVectors.load(SAVED / "codes-1.kv")
    model_vectors = gc.CodeVectors.load(SAVED / "med2vec-1.keras")
    assert saved_vectors.index_to_key == model_vectors.index_to_key
    np.testing.assert_allclose(saved_vectors.vectors, model_vectors.vectors, atol=1e-6)


def test_migrations_apply_in_order_from_saved_version():
    migrations = {
        1: lambda state: rename_keys(state, a="b"),
        3: lambda state: rename_keys(state, b="c"),
    }
    assert migrate_state("test", {"a": 0}, 1, 4, migrations) == {"c": 0}
    assert migrate_state("test", {"a": 0}, 2, 4, migrations) == {"a": 0}
    with pytest.raises(gc.InputError, match="version 5"):
        migrate_state("test", {}, 5, 4, migrations)
