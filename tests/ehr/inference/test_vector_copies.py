"""Each `wv` is independent of its model, but queries need no copy."""

import copy
import pickle

import numpy as np
import pytest

from gensim_clinical import CodeVectors, InputError, Med2Vec, Visits
from gensim_clinical.ehr.inference import vector_copies

pytestmark = pytest.mark.keras

VISITS = Visits.from_sequences([[["4280", "4019"], ["25000", "4280"]]] * 2, system="ICD9CM")
KEY = "ICD9CM/428.0"


@pytest.fixture(scope="module", params=["live", "frozen"])
def model(request):
    model = Med2Vec.from_visits(VISITS, code_size=8, visit_size=4)
    return model if request.param == "live" else model.frozen()


def get_contents(wv):
    attributes = wv.index_to_key, wv.key_to_index, wv.groups, wv.descriptions, wv.expandos
    return copy.deepcopy([*attributes, wv.vectors, wv.word_vectors, wv.unseen[:5]])


def compute_results(model):
    queries = model.wv.most_similar(KEY), model.wv["428.1"]
    return [*queries, get_contents(model.wv), model.encode(VISITS)]


@pytest.mark.parametrize(
    "change",
    [
        lambda wv: wv.vectors.fill(1),
        lambda wv: setattr(wv, "vectors", wv.vectors[::-1]),
        lambda wv: wv.word_vectors.fill(1),
        lambda wv: wv.index_to_key.reverse(),
        lambda wv: wv.groups[KEY].append("other"),
        lambda wv: wv.descriptions.clear(),
        lambda wv: wv.set_vecattr(KEY, "count", 99),
        lambda wv: wv.unit_normalize_all(),
        lambda wv: wv.add_vectors(["new"], np.ones((1, 8))),
        lambda wv: wv.__setitem__(KEY, np.ones(8)),
    ],
)
def test_changing_a_copy_changes_only_that_copy(model, change):
    expected, wv, other = compute_results(model), model.wv, model.wv
    reference = copy.deepcopy(model.wv)
    change(wv)
    change(reference)
    assert wv.most_similar(KEY) == reference.most_similar(KEY)
    np.testing.assert_equal(get_contents(wv), get_contents(reference))
    np.testing.assert_equal(get_contents(other), get_contents(model.wv))
    np.testing.assert_equal(compute_results(model), expected)


def test_queries_neither_compose_nor_copy_the_vectors(model, monkeypatch):
    expected = model.wv.most_similar(KEY)
    monkeypatch.setattr(CodeVectors, "compose", None)
    monkeypatch.setattr(vector_copies, "_copy_value", None)
    wv = model.wv
    assert isinstance(wv, CodeVectors)
    assert (wv.most_similar(KEY), len(wv), KEY in wv) == (expected, 3, True)
    assert not wv[KEY].flags.writeable


def test_a_copy_is_stored_as_plain_code_vectors(model, tmp_path):
    model.wv.save(path := tmp_path / "codes.kv")
    for wv in CodeVectors.load(path), pickle.loads(pickle.dumps(model.wv)), copy.copy(model.wv):
        assert type(wv) is CodeVectors
        np.testing.assert_equal(get_contents(wv), get_contents(model.wv))


def test_the_type_of_a_copy_creates_plain_code_vectors(model, tmp_path):
    model.wv.export(path := tmp_path / "codes.txt", min_patients=1)
    assert len(type(model.wv)(8)) == 0
    assert type(model.wv).load_word2vec_format(path).index_to_key == model.wv.index_to_key


def test_a_subset_of_a_copy_withholds_rare_codes(model, tmp_path):
    with pytest.raises(InputError, match="2 of 2 keys are withheld"):
        model.wv.vectors_for_all(["4280", "428.1"]).save_word2vec_format(tmp_path / "codes.txt")


def test_a_frozen_model_pickles_without_its_caches():
    frozen = Med2Vec.from_visits(VISITS, definitions=None).frozen()
    frozen.encode(VISITS)
    size = len(pickle.dumps(frozen))
    frozen.wv.most_similar(KEY)
    frozen.predict_next(VISITS)
    assert len(pickle.dumps(frozen)) == size
