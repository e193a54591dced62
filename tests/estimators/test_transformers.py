import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from gensim_clinical import (
    Definition2VecTransformer,
    Glossary,
    InputError,
    Med2VecTransformer,
    Visits,
)

GLOSSARY = Glossary.of(
    {
        "heart attack": "Death of heart muscle with chest pain.",
        "angina": "Chest pain from the heart muscle.",
        "cough": "A sudden breath out of the lungs.",
    }
)
NOTES = [f"{text} on day {i}." for i in range(12) for text in ("A heart attack", "A dry cough")]
PATIENTS = [[["a", "b"], ["b", "c"]], [["x", "y"], ["y", "z"], ["x"]]] * 12
LABELS = [0, 1] * 12
SMALL_MODEL_OPTIONS = {"code_size": 8, "visit_size": 8, "epochs": 1}


@pytest.mark.parametrize(
    ("transformer", "X", "grid"),
    [
        (Definition2VecTransformer(GLOSSARY, workers=1), NOTES, {"vectors__vector_size": [6, 8]}),
        pytest.param(
            Med2VecTransformer(**SMALL_MODEL_OPTIONS),
            PATIENTS,
            {"vectors__window": [2]},
            marks=pytest.mark.keras,
        ),
    ],
)
def test_grid_search_over_a_pipeline_then_pickle(transformer, X, grid):
    steps = {"vectors": transformer, "scale": StandardScaler(), "classify": LogisticRegression()}
    search = GridSearchCV(Pipeline(list(steps.items())), grid, cv=2, error_score="raise")
    search.fit(pd.Series(X), LABELS)
    assert search.best_score_ == 1
    fitted = search.best_estimator_["vectors"]
    for name, value in search.best_params_.items():
        assert fitted.get_params()[name.removeprefix("vectors__")] == value
    vectors = fitted.transform(X)
    assert vectors.shape == (24, len(fitted.get_feature_names_out()))
    assert np.allclose(pickle.loads(pickle.dumps(fitted)).transform(X), vectors)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(X)


def test_notes_use_unseen_terms_but_not_unseen_words():
    transformer = Definition2VecTransformer(GLOSSARY, vector_size=8, options={"negative": 2})
    assert np.array_equal(transformer.fit_transform(iter(NOTES)), transformer.transform(NOTES))
    assert transformer.model_.negative == 2
    angina, name, blank = transformer.transform(["Angina.", "Coughlan", ""])
    assert np.allclose(angina, transformer.model_.wv.get_vector("angina", norm=True))
    assert not name.any()
    assert not blank.any()
    with pytest.raises(InputError, match="single column"):
        transformer.transform(pd.DataFrame({"text": NOTES}))


def test_too_many_rows_are_rejected_before_training(monkeypatch):
    monkeypatch.setattr("gensim_clinical.estimators.med2vec.MAX_OUTPUT_SIZE", 100)
    transformer = Med2VecTransformer(**SMALL_MODEL_OPTIONS)
    with pytest.raises(InputError, match=r"is 480, and the limit is 100: .*write_vectors"):
        transformer.fit_transform(Visits.from_sequences(PATIENTS))
    assert not hasattr(transformer, "model_")


@pytest.mark.keras
def test_visits_are_transformed_to_one_row_each():
    visits = Visits.from_sequences(PATIENTS)
    transformer = Med2VecTransformer(code_size=8, visit_size=8).set_output(transform="pandas")
    vectors = transformer.fit_transform(visits)
    assert np.allclose(vectors, transformer.model_.encode(visits))
    assert np.allclose(transformer.transform(PATIENTS[0]), vectors[:2])
    with pytest.raises(InputError, match="X must contain visits"):
        transformer.transform(PATIENTS)


def test_small_iterator_is_not_spilled_to_disk(monkeypatch):
    transformer = Definition2VecTransformer(GLOSSARY, vector_size=16, epochs=1)
    transformer.fit(NOTES)  # Numba creates a temporary file when it first checks its cache
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: pytest.fail("a file was created"))
    vectors = transformer.fit_transform(iter(NOTES))
    assert vectors.shape == (24, 16)
    assert vectors.any()
    assert np.array_equal(vectors, transformer.transform(NOTES))
