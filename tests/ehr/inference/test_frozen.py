"""`FrozenMed2Vec`: stored pickles, and the files that its outputs must not overwrite."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import CodeVectors, FrozenMed2Vec, InputError, Visits
from gensim_clinical.persistence.input_files import record_input_files

SAVED = Path(__file__).parents[2] / "saved"


@pytest.fixture
def visits():
    patients = [[["a", "b"], ["c"], ["a", "d"]], [["b", "c", "d"], ["d"]]]
    return Visits.from_sequences(patients, demographics=pd.DataFrame({"age": [5, 6, 7, 60, 61]}))


def test_a_format_2_pickle_loads_and_is_pickled_again_without_module_paths(visits):
    expected = json.loads((SAVED / "med2vec-1.json").read_text())
    content = (SAVED / "frozen-med2vec-2.pickle").read_bytes()
    assert all(name in content for name in (b"ehr.encoding", b"ehr.vocabulary", b"CodeIndex"))
    model = pickle.loads(content)
    new_content = pickle.dumps(model)
    assert b"gensim_clinical.ehr" not in new_content
    for loaded in model, pickle.loads(new_content):
        np.testing.assert_allclose(loaded.encode(visits), expected["visits"], atol=1e-5)
        np.testing.assert_allclose(loaded.wv[list("abcde")], expected["codes"], atol=1e-6)


def test_outputs_do_not_overwrite_input_files(visits, tmp_path):
    model_path = shutil.copy(SAVED / "med2vec-1.keras", tmp_path / "model.keras")
    visits_path, link_path = tmp_path / "visits.csv", tmp_path / "link.csv"
    visits_path.write_text("records")
    link_path.symlink_to(model_path)
    record_input_files(visits, visits_path)
    model = FrozenMed2Vec.load(model_path)
    for path in visits_path, link_path:
        with pytest.raises(InputError, match="input file"):
            model.write_vectors(visits, path)
    for wv in model.wv, CodeVectors.load(model_path):
        with pytest.raises(InputError, match="input file"):
            wv.export(model_path, format="text")
    assert visits_path.read_text() == "records"
    assert model_path.read_bytes() == (SAVED / "med2vec-1.keras").read_bytes()
    assert str(tmp_path).encode() not in pickle.dumps(model)
