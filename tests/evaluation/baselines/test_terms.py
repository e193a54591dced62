from functools import partial

import numpy as np
import pytest

from gensim_clinical import InputError, evaluate
from gensim_clinical.evaluation.baselines import terms

TOPICS = [
    ["heart attack", "angina", "stent", "aspirin"],
    ["asthma", "wheeze", "inhaler", "pollen"],
]


@pytest.fixture(autouse=True)
def reduce_fasttext_buckets(monkeypatch):
    monkeypatch.setitem(terms.BASELINES, "fasttext", partial(terms.fasttext, bucket=999))


@pytest.mark.parametrize("batch", [2, 1000])
def test_cooccurrences_match_a_manual_calculation(monkeypatch, batch):
    monkeypatch.setattr(terms, "_MAX_BATCH_TOKENS", batch)
    counts = terms.count_token_cooccurrences(
        [list("abcb"), ["a"]], {"a": 0, "b": 1, "c": 2}, window=2
    )
    assert counts.toarray().tolist() == [[0, 1, 0.5], [1, 1, 2], [0.5, 2, 0]]


@pytest.mark.parametrize("name", ["skip-gram", "FastText", "glove", "definition2vec"])
def test_method_trains_by_name_and_separates_topics(tmp_path, name):
    rng = np.random.default_rng(0)
    # GloVe learns nothing from zero counts, so the topics overlap slightly.
    choices = 20 * TOPICS[0] + TOPICS[1], 20 * TOPICS[1] + TOPICS[0]
    notes = [", ".join(rng.choice(choices[i % 2], 12)) for i in range(400)]
    (tmp_path / "notes.txt").write_text("\n".join(notes))
    types = {term: str(number) for number, topic in enumerate(TOPICS) for term in topic}
    glossary = {"heart attack": "Death of heart muscle."}
    result = evaluate(
        "clustering", name, notes=tmp_path / "notes.txt", glossary=glossary, types=types
    )
    assert result.metrics["ami"] == pytest.approx(1)
    assert "heart_attack" in result.items["key"]


def test_fasttext_trains_the_end_of_a_long_note():
    sentences = [["a"] * 10_000 + ["b", "c"]]
    options = {"vector_size": 4, "bucket": 0, "max_n": 0, "sample": 0, "epochs": 2, "workers": 1}
    slow, fast = (terms.fasttext(sentences, alpha=rate, **options) for rate in (0.001, 0.05))
    assert not np.allclose(slow["c"], fast["c"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fastext", {}, "did you mean 'fasttext'"),
        ("glove", {}, "pass notes="),
        ("glove", {"notes": ["..."]}, "no word"),
        ("definition2vec", {"notes": ["gout"]}, "pass glossary="),
    ],
)
def test_invalid_input_is_rejected(name, options, message):
    with pytest.raises(InputError, match=message):
        evaluate("neighbours", name, queries=["gout"], **options)
