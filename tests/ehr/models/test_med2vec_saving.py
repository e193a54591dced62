"""Med2Vec's files: current and earlier formats, pickles, and those of the authors' program."""

import json
import pickle
import pickletools
import subprocess
import sys
import zipfile
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import CodeVectors, InputError, Med2Vec, Visits
from gensim_clinical.persistence.input_files import record_input_files

pytestmark = pytest.mark.keras

SAVED = Path(__file__).parents[2] / "saved" / "med2vec-1.keras"
PATIENTS = [[["a", "b"], ["c"], ["a", "d"]], [["b", "c", "d"], ["d"]]]
VISITS = Visits.from_sequences(PATIENTS, demographics=pd.DataFrame({"age": [5, 6, 7, 60, 61]}))


def create_model():
    """Return an untrained model like the one in `SAVED`, a fixture that is never regenerated."""
    texts = {"a": "dry cough", "b": "wet cough", "c": "dry skin", "e": "skin cough"}
    options = {"definitions": texts, "code_size": 4, "visit_size": 3}
    return Med2Vec.from_visits(VISITS, grouper=lambda code: "xy"[code > "b"], **options)


def test_a_format_1_file_gives_its_recorded_vectors_and_continues_training():
    expected = json.loads(SAVED.with_suffix(".json").read_text())
    model = Med2Vec.load(SAVED)
    for wv in model.wv, CodeVectors.load(SAVED):
        np.testing.assert_allclose(wv[list("abcde")], expected["codes"], atol=1e-6)
    np.testing.assert_allclose(model.encode(VISITS), expected["visits"], atol=1e-5)
    np.testing.assert_allclose(model.encode_patients(VISITS), expected["patients"], atol=1e-5)

    model.fit(VISITS, epochs=1, verbose=0)
    np.testing.assert_allclose(model.encode(VISITS), expected["after_an_epoch"], atol=1e-4)
    assert model.epoch_losses["loss"][:-1] == expected["loss"]
    assert np.isnan(model.epoch_losses["val_loss"]).tolist() == [False, False, True]


@pytest.mark.parametrize("options", [{}, {"max_shard_size": 1e-6}])
def test_weights_are_saved_in_one_file_or_in_shards(options, tmp_path):
    model, other = Med2Vec.load(SAVED), create_model()
    model.save_weights(tmp_path / "m.weights.h5", **options)
    other._build_optimizer()
    other.load_weights(tmp_path / f"m.weights.{'json' if options else 'h5'}")
    np.testing.assert_array_equal(other.encode(VISITS), model.encode(VISITS))


def test_a_new_process_needs_neither_the_grouper_nor_the_definitions(tmp_path):
    model = create_model()
    model.save(tmp_path / "model.keras")
    script = (
        "import json, keras; from gensim_clinical import Med2Vec;"
        "model = keras.saving.load_model('model.keras', safe_mode=True);"
        "print(json.dumps([model.wv.groups, model.wv['e'].tolist()]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    groups, unseen = json.loads(output)
    assert groups == {"a": ["x"], "b": ["x"], "c": ["y"], "d": ["y"]}
    np.testing.assert_allclose(unseen, model.wv["e"])


def test_loading_does_not_depend_on_the_module_path(tmp_path):
    model = create_model()
    model.save(tmp_path / "model.keras")
    with (
        zipfile.ZipFile(tmp_path / "model.keras") as source,
        zipfile.ZipFile(tmp_path / "moved.keras", "w") as target,
    ):
        config = json.loads(source.read("config.json")) | {"module": "gensim_clinical.removed"}
        for name in source.namelist():
            content = json.dumps(config) if name == "config.json" else source.read(name)
            target.writestr(name, content)
    loaded = Med2Vec.load(tmp_path / "moved.keras")
    np.testing.assert_array_equal(loaded.encode(VISITS), model.encode(VISITS))


def test_pickles_name_the_public_class():
    expected = json.loads(SAVED.with_suffix(".json").read_text())["visits"]
    model = pickle.loads(SAVED.with_name("med2vec-2.pickle").read_bytes())
    content = pickle.dumps(model)
    # The embedded .keras file is a bytes argument, so these are the names that pickle imports.
    names = [value for _, value, _ in pickletools.genops(content) if isinstance(value, str)]
    assert not any(name.startswith("gensim_clinical.") for name in names)
    for loaded in model, pickle.loads(content):
        np.testing.assert_allclose(loaded.encode(VISITS), expected, atol=1e-5)


def test_exports_do_not_overwrite_the_model_file_or_the_training_data(tmp_path):
    model_path, visits_path = tmp_path / "model.keras", tmp_path / "visits.csv"
    create_model().save(model_path)
    visits_path.write_text("records")
    visits = copy(VISITS)
    record_input_files(visits, visits_path)
    loaded = Med2Vec.load(model_path)
    for model, path in (loaded, model_path), (Med2Vec.from_visits(visits), visits_path):
        for wv in model.wv, model.frozen().wv:
            with pytest.raises(InputError, match="input file"):
                wv.export(path, format="text")
    loaded.save(model_path)  # a model may replace its own file
    assert visits_path.read_text() == "records"


def test_a_later_format_and_a_truncated_file_are_rejected(tmp_path):
    config = json.loads(zipfile.ZipFile(SAVED).read("config.json"))
    config["config"]["format_version"] = 99
    with zipfile.ZipFile(tmp_path / "later.keras", "w") as archive:
        archive.writestr("config.json", json.dumps(config))
    (tmp_path / "truncated.keras").write_bytes(SAVED.read_bytes()[:999])
    for name, message in ("later", "upgrade"), ("truncated", "not a valid"):
        with pytest.raises(InputError, match=message):
            Med2Vec.load(tmp_path / f"{name}.keras")


@pytest.fixture
def weights():
    random = np.random.default_rng(0)
    shapes = {"emb": (3, 4), "hidden": (5, 6), "output": (6, 2)}
    kernels = {f"W_{name}": random.normal(size=shape) for name, shape in shapes.items()}
    return kernels | {f"b_{name}": random.normal(size=shape[1]) for name, shape in shapes.items()}


def test_the_original_programs_weights_give_its_vectors(weights, tmp_path):
    np.savez_compressed(tmp_path / "epoch.npz", **weights)
    model = Med2Vec.from_original(tmp_path / "epoch.npz", codes={"D_428.0": 2, "p": 0, "q": 1})
    model.save(tmp_path / "model.keras")
    model = Med2Vec.load(tmp_path / "model.keras")

    ages = pd.DataFrame({"demographic_0": [7.0]})
    actual = model.encode(Visits.from_sequences([[["ICD9CM/428.0", "p"]]], demographics=ages))
    hidden = np.append(np.maximum([1, 0, 1] @ weights["W_emb"] + weights["b_emb"], 0), 7)
    expected = np.maximum(hidden @ weights["W_hidden"] + weights["b_hidden"], 0)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)
    np.testing.assert_allclose(model.wv["4280"], np.maximum(weights["W_emb"][2], 0), rtol=1e-6)
    assert "heart failure" in model.wv.describe("4280")

    visits = Visits.from_sequences([[["ICD9CM/428.0", "p"]]], demographics=ages)
    np.testing.assert_allclose(model.predict(visits, verbose=0), actual, atol=1e-5)
    with pytest.raises(InputError, match="grouper"):
        model.fit(visits)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"b_emb": np.array([print], object)}, {}, "numeric arrays"),
        ({"W_output": np.zeros((9, 2))}, {}, "incompatible shapes"),
        ({}, {"codes": ["a", "b"]}, "3 distinct names"),
        ({}, {"grouper": {"0": "x"}, "groups": ["y", "z"]}, "not among groups"),
    ],
)
def test_bad_original_weights_are_rejected(weights, changes, options, message, tmp_path):
    np.savez(tmp_path / "epoch.npz", **weights | changes)
    with pytest.raises(InputError, match=message):
        Med2Vec.from_original(tmp_path / "epoch.npz", **options)
