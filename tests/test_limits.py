"""Each limit is enforced before any computation, and docs/limits.md lists it."""

import csv
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest

import gensim_clinical as gc
from gensim_clinical import InputError
from gensim_clinical.datasets import simulate_notes, simulate_visits
from gensim_clinical.evaluation.baselines.visits import train_baseline

LIMITS_PAGE = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
OVERSIZED = 10**12


@pytest.fixture(scope="module")
def word2vec():
    model = gc.Word2Vec(min_count=1, vector_size=4)
    model.build_vocab([["waa", "wab", "wac"]])
    return model


def is_documented(name, limit):
    """Return whether one table row of the page contains both `name` and `limit`."""
    return any(name in row and f"| {limit:,} |" in row for row in LIMITS_PAGE.splitlines())


def check_limit_error(name, call):
    with pytest.raises(InputError, match=r"the limit is [\d,]+") as error_info:
        call()
    limit = str(error_info.value).partition("the limit is ")[2].partition(":")[0]
    assert is_documented(name, int(limit.replace(",", "")))


def fail_on_iteration():
    pytest.fail("the input was read")
    yield


def build_visits(code_count):
    return gc.Visits.from_sequences([[[f"c{code}"] for code in range(code_count)]])


@pytest.mark.parametrize("name", ["vector_size", "window", "negative", "workers"])
def test_text_model_setting_limits(name):
    check_limit_error(f"`{name}`", partial(gc.Word2Vec, fail_on_iteration(), **{name: OVERSIZED}))
    from_texts = partial(gc.Definition2Vec.from_texts, fail_on_iteration(), {"gout": "sore"})
    check_limit_error(f"`{name}`", partial(from_texts, **{name: OVERSIZED}))


@pytest.mark.parametrize("name", ["code_size", "vector_size"])
def test_history_model_setting_limits(name):
    check_limit_error(f"`{name}`", partial(gc.History2Vec.from_visits, None, **{name: OVERSIZED}))


def test_term_and_query_length_limits():
    model = gc.Definition2Vec.from_texts(
        ["gout pain"], {"gout": "pain"}, vector_size=4, epochs=1, min_count=1, min_notes=1
    )
    check_limit_error("Words in a", lambda: gc.TermTokenizer({"pain " * 2001: "sore"})("pain"))
    check_limit_error("query", partial(model.wv.most_similar, "pain " * 20_001))


@pytest.mark.parametrize(
    ("evaluator", "name", "options"),
    [
        ("similarity", "resamples", {"pairs": "absent.csv"}),
        ("neighbours", "resamples", {"queries": ["waa"], "grouper": str}),
        ("clustering", "restarts", {"grouper": str}),
    ],
)
def test_evaluator_option_limits(evaluator, name, options, word2vec):
    check_limit_error(
        f"`{name}`", partial(gc.evaluate, evaluator, word2vec, **options, **{name: OVERSIZED})
    )


@pytest.mark.parametrize("simulate", [simulate_notes, simulate_visits])
def test_simulation_size_limit(simulate):
    check_limit_error("simulated", partial(simulate, OVERSIZED))


def test_vector_memory_limit(monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 1000, "SC_PAGE_SIZE": 1000}.get)
    with pytest.raises(InputError, match="physical memory"):
        gc.Word2Vec([list(map(str, range(100)))], min_count=1, vector_size=4000)


@pytest.mark.keras
@pytest.mark.parametrize("name", ["code_size", "visit_size", "window"])
def test_med2vec_setting_limits(name):
    check_limit_error(
        f"`{name}`", partial(gc.Med2Vec.from_visits, build_visits(2), **{name: OVERSIZED})
    )


@pytest.mark.keras
def test_med2vec_size_limits():
    med2vec = gc.Med2Vec.from_visits(build_visits(2), code_size=2, visit_size=2)
    sizes = {"code_size": 100_000, "visit_size": 100_000}
    check_limit_error("Weights", partial(gc.Med2Vec.from_visits, build_visits(2), **sizes))
    check_limit_error("`batch_size`", partial(med2vec.fit, build_visits(2), batch_size=OVERSIZED))
    visits = build_visits(45_000)
    wide_model = gc.Med2Vec.from_visits(visits, code_size=1, visit_size=1)
    check_limit_error("targets", partial(wide_model.fit, visits, batch_size=45_000))


def read_rows(row_count, **options):
    table = pd.DataFrame({"id": [f"x{row}" for row in range(row_count)], "code": "a"})
    return gc.read_visits(table, patient="id", visit="id", **{"codes": "code"} | options)


def test_code_system_count_limit():
    assert len(read_rows(100, system_column="id")) == 100
    with pytest.raises(InputError, match="system_column= has over 100 values"):
        read_rows(101, system_column="id")
    assert is_documented("Code systems", 100)


@pytest.mark.keras
def test_category_count_limit():
    with pytest.raises(InputError, match="'id' must be numeric or have at most 1,000"):
        gc.Med2Vec.from_visits(read_rows(1001, demographics="id"))
    assert is_documented("Categories", 1000)


def read_cell(length):
    Path("t.csv").write_text(f"id,text\n1,a\n2,{'a' * length}\n")
    original_limit = csv.field_size_limit(0)  # the reader only increases this limit
    try:
        list(gc.read_notes("t.csv"))
    finally:
        csv.field_size_limit(original_limit)


def fit_med2vec(visit_count):
    visits = build_visits(visit_count)
    gc.Med2Vec.from_visits(visits, code_size=1, visit_size=1).fit(visits)


def fit_transformer(visit_count):
    gc.Med2VecTransformer(visit_size=1).fit_transform(build_visits(visit_count))


def train_autoencoder(visit_count):
    train_baseline("autoencoder", build_visits(visit_count))


@pytest.mark.parametrize(
    ("name", "constant", "call"),
    [
        ("Distinct codes", "ehr.io.code_cells.MAX_DISTINCT_CODES", partial(read_rows, codes="id")),
        ("cell", "tables.delimited.MAX_CELL_CHARACTERS", read_cell),
        ("autoencoder", "evaluation.baselines.visits.MAX_TRAINING_VISITS", train_autoencoder),
        pytest.param(
            "Visits in one", "ehr.data.batches.MAX_VISITS", fit_med2vec, marks=pytest.mark.keras
        ),
        pytest.param(
            "Transformer",
            "estimators.med2vec.MAX_OUTPUT_SIZE",
            fit_transformer,
            marks=pytest.mark.keras,
        ),
    ],
)
def test_large_limit_is_enforced_when_lowered(name, constant, call, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert is_documented(name, resolve_name(f"gensim_clinical.{constant}"))
    monkeypatch.setattr(f"gensim_clinical.{constant}", 50)
    with pytest.raises(InputError, match=r"(limit is|has over|longer than) 50\b"):
        call(51)
