import pickle

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import Definition2Vec, InputError, evaluate

KEYS = ["heart_attack", "angina", "aspirin", "<b>"]


def make_vectors_at_angles(degrees):
    wv, radians = KeyedVectors(2), np.radians(degrees)
    wv.add_vectors(KEYS, np.column_stack([np.cos(radians), np.sin(radians)]))
    return wv


@pytest.fixture
def result():
    return evaluate(
        "neighbours",
        make_vectors_at_angles([0, 30, 60, 45]),
        against={"other": make_vectors_at_angles([0, 90, 60, 30])},
        queries=["Heart attack", "gout"],
        types={"heart attack": "ill", "angina": "ill", "gout": "ill", "aspirin": "drug"},
        topn=1,
    )


def test_metrics_match_a_manual_calculation(result):
    items = pd.DataFrame(result.items).query("rank == 1")
    assert items["neighbour"].tolist() == ["angina", "<b>"]
    assert items["cosine"].tolist() == pytest.approx([3**0.5 / 2] * 2)
    assert result.metrics == {"same_group": 0.5, "coverage": 0.5}
    assert result.baselines["other"].metrics == {"same_group": 0, "coverage": 0.5}


def test_tables_have_a_column_per_model_and_escape_html(result):
    assert str(result).startswith("Heart attack\nthis model  other\nangina      <b>\n")
    assert "gout\nthis model   other\n(no vector)  (no vector)" in str(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


def test_random_vectors_agree_with_gensim_and_score_at_chance():
    wv = KeyedVectors(8)
    keys = [f"w{i}" for i in range(400)]
    wv.add_vectors(keys, np.random.default_rng(0).normal(size=(400, 8)))
    types = {key: str(i % 4) for i, key in enumerate(keys)}
    result = evaluate("neighbours", wv, queries=keys[:100], types=types, resamples=200)
    assert result.items["neighbour"][:10] == [key for key, _ in wv.most_similar("w0")]
    low, high = result.intervals["same_group"]
    assert 0.2 < low < 99 / 399 < high < 0.3


def test_unseen_term_gets_neighbours_from_its_definition():
    glossary = {"heart attack": "Death of heart muscle.", "angina": "Pain of heart muscle."}
    model = Definition2Vec.from_texts(["Old heart attack."], glossary, workers=1)
    result = evaluate("neighbours", model, queries="angina")
    assert (result.items["neighbour"], result.metrics) == (["heart_attack"], {"coverage": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": []}, "one or more"),
        ({"topn": 0}, "topn"),
        ({"types": {"gout": "ill"}}, "no query has a group"),
        ({"against": {"this model": None}}, "rename"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(
            "neighbours", make_vectors_at_angles([0, 1, 2, 3]), **{"queries": ["angina"], **options}
        )


def test_result_round_trips_through_pickle(result):
    restored = pickle.loads(pickle.dumps(result))
    assert restored == result
    assert str(restored).startswith("Heart attack\nthis model  other\n")
