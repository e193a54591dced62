import json

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import InputError, evaluate
from gensim_clinical.cli import main

pytestmark = pytest.mark.keras

LABELS = ["heart attack", "gout", "asthma"]
KEYS = ["heart_attack", "gout", "asthma", "well", "today"]
FAST_OPTIONS = {"k": 1, "rate": 0.02, "epochs": 4, "resamples": 100}


@pytest.fixture(scope="module")
def wv():
    wv = KeyedVectors(8)
    wv.add_vectors(KEYS, np.random.default_rng(0).normal(size=(5, 8)))
    return wv


@pytest.fixture(scope="module")
def notes():
    """Each note has ten tokens: its label, its number, which has no vector, and filler words."""
    rng, rows = np.random.default_rng(0), []
    for number, label in enumerate(rng.choice(LABELS, 1250)):
        words = rng.permutation([label, str(number), *rng.choice(["well", "today"], 8)])
        rows.append((" ".join(words), label, "train" if number < 250 else "test"))
    return pd.DataFrame(rows, columns=["text", "labels", "split"])


def test_command_learns_the_labels_and_reports_counts(wv, notes, tmp_path, capsys):
    notes.to_csv(tmp_path / "notes.csv", index=False)
    wv.save_word2vec_format(str(tmp_path / "vectors.txt"))
    flags = [f"--{name}={value}" for name, value in FAST_OPTIONS.items()]
    files = [str(tmp_path / "vectors.txt"), "--notes", str(tmp_path / "notes.csv")]
    assert main(["evaluate", "caml", *files, *flags, "--train-size=200", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert min(result["metrics"][name] for name in ("macro_auc", "macro_f1", "recall@1")) > 0.95
    assert result["metrics"]["coverage"] == 0.9
    assert [result["details"][f"{part}_documents"] for part in ("train", "test")] == [200, 1000]


@pytest.mark.parametrize("corrupted", ["labels", "vectors"])
def test_shuffled_labels_and_empty_vectors_score_at_chance(wv, notes, corrupted):
    if corrupted == "labels":
        notes = notes.assign(labels=np.random.default_rng(1).permutation(notes["labels"]))
    else:
        wv = KeyedVectors(8)
    result = evaluate(
        "caml", wv, notes=notes, max_tokens=9, **FAST_OPTIONS | {"patience": 1, "epochs": 30}
    )
    auc, (low, high) = result.metrics["macro_auc"], result.intervals["macro_auc"]
    assert auc == pytest.approx(0.5, abs=0.055)  # four standard errors
    assert auc - 0.05 < low <= auc <= high < auc + 0.05
    assert result.details["epochs"] - result.details["best_epoch"] in (0, 1)  # 0 after a tie
    assert result.details["documents_cut_short"] == 1250


def test_contextual_model_scores_like_equal_static_vectors(wv, notes):
    class ContextualModel:
        vector_size = 8

        def embed(self, documents):
            for tokens in documents:
                yield [wv[token] if token in wv else np.zeros(8) for token in tokens]

    options = {
        "notes": notes,
        "glossary": {"heart attack": "Infarct."},
        **FAST_OPTIONS,
        "epochs": 1,
    }
    result = evaluate("caml", wv, against={"in context": ContextualModel()}, **options)
    assert result.baselines["in context"].metrics == pytest.approx(result.metrics, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "3 labels.*k=8"),
        ({"train_size": 1000}, "at most 225"),
        ({"rate": 0}, "rate"),
        ({"epochs": 0}, "epochs"),
        ({"label": "codes"}, "codes"),
    ],
)
def test_invalid_input_is_rejected(wv, notes, options, message):
    with pytest.raises(InputError, match=message):
        evaluate("caml", wv, notes=notes, **options)


def test_best_epoch_is_the_last_of_tied_epochs(wv, notes, monkeypatch):
    from gensim_clinical.evaluation.documents import network

    def fit_network(*args, **options):
        return original(*args, **options | {"epochs": 1})[0], [0.5, 0.9, 0.9, 0.8]

    original = network.fit_network
    monkeypatch.setattr(network, "fit_network", fit_network)
    result = evaluate("caml", wv, notes=notes, train_size=64, patience=2, **FAST_OPTIONS)
    assert (result.details["best_epoch"], result.details["stopped_by"]) == (3, "patience")
