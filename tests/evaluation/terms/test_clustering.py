from math import log

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from gensim_clinical import Concept, Glossary, InputError, evaluate


def make_vectors(keys, rows):
    wv = KeyedVectors(len(rows[0]))
    wv.add_vectors(list(keys), np.array(rows, np.float32))
    return wv


@pytest.fixture
def two_directions():
    return make_vectors("abcd", [[1, 0], [90, 1], [2, 0.1], [0, 1]])


def test_metrics_match_a_manual_calculation(two_directions):
    # Clusters depend on direction, not norm: abc | d, against the types ab | cd.
    result = evaluate("clustering", two_directions, types=dict(zip("abcd", "xxyy", strict=True)))
    information = log(4 / 3) / 2 + log(2 / 3) / 4 + log(2) / 4
    entropies = log(2) + 0.75 * log(4 / 3) + 0.25 * log(4)
    # Every 3-to-1 partition has the same mutual information, so the adjusted score is 0.
    expected = {"ami": 0, "nmi": 2 * information / entropies, "coverage": 1}
    assert result.metrics == pytest.approx(expected, abs=1e-9)


def make_blobs(noise, count=600, group_count=30):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % group_count
    rows = rng.normal(size=(group_count, 16))[labels] + noise * rng.normal(size=(count, 16))
    keys = [f"w{i}" for i in range(count)]
    return make_vectors(keys, rows), dict(zip(keys, map(str, labels), strict=True))


def test_one_run_matches_scikit_learn():
    wv, types = make_blobs(1)
    result = evaluate("clustering", wv, types=types, restarts=1)
    columns = result.items["group"], result.items["cluster"]
    assert result.metrics["ami"] == pytest.approx(adjusted_mutual_info_score(*columns))
    assert result.metrics["nmi"] == pytest.approx(normalized_mutual_info_score(*columns))
    assert result.metrics["ami"] > 0.5
    assert result.details["k"] == 30


@pytest.mark.parametrize("randomized", ["vectors", "labels"])
def test_chance_is_zero_for_ami_but_not_for_nmi(randomized):
    wv, types = make_blobs(1000 if randomized == "vectors" else 0.1)
    if randomized == "labels":
        shuffled = np.random.default_rng(1).permutation(list(types.values()))
        types = dict(zip(types, shuffled, strict=True))
    result = evaluate("clustering", wv, types=types)
    low, high = result.intervals["ami"]
    assert -0.05 < low < 0 < high < 0.05
    assert result.metrics["nmi"] > 0.15


def test_low_coverage_does_not_raise_the_score():
    wv, types = make_blobs(0.1)
    subset = make_vectors(wv.index_to_key[:200], wv.vectors[:200])
    full, partial = (
        evaluate("clustering", model, types=types, keys=list(types)) for model in (wv, subset)
    )
    assert partial.metrics["ami"] < full.metrics["ami"] / 2
    assert (partial.metrics["coverage"], partial.details["without_a_vector"]) == (1 / 3, 400)


def test_types_from_a_table_or_glossary_are_normalized():
    keys = ["heart_attack", "gout", "Aspirin", "heparin", "the"]
    wv = make_vectors(keys, [[1, 0], [1, 0.1], [0, 1], [0.1, 1], [1, 1]])
    rows = [("Heart Attack", "T047"), ("gout", "T047"), ("aspirin", "T121"), ("heparin", "T121")]
    rows.append(("heparin", "T123"))
    table = pd.DataFrame(rows, columns=["term", "semantic_type"])
    glossary = Glossary(Concept(term, term, semantic_types=name) for term, name in rows)
    for options in {"types": table}, {"glossary": glossary}:
        result = evaluate("clustering", wv, **options)
        assert result.metrics == pytest.approx({"ami": 1, "nmi": 1, "coverage": 0.8})
        assert result.details["without_a_group"] == result.details["given_their_first_group"] == 1


def test_codes_are_scored_against_a_grouper():
    codes = [f"ICD9CM/{code}" for code in ("428.0", "428.1", "250.00", "250.01")]
    wv = make_vectors(codes, [[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
    result = evaluate("clustering", wv, grouper="icd-category")
    assert result.metrics["ami"] == pytest.approx(1)
    assert result.details["trained_on_these_groups"] == "unknown"
    wv.groups = {code: [code[:10]] for code in codes}
    result = evaluate("clustering", wv, grouper="icd-category")
    assert result.details["trained_on_these_groups"] == "yes"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "0 of 4 keys have a group"),
        ({"types": {}, "grouper": "ccs"}, "not both"),
        ({"types": {"a": "x", "b": "x", "c": "y"}, "k": 4}, "k must be at most the 3"),
        ({"restarts": 0}, "restarts"),
    ],
)
def test_invalid_input_is_rejected(two_directions, options, message):
    with pytest.raises(InputError, match=message):
        evaluate("clustering", two_directions, **options)
