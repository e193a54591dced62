"""Queries, Keras embeddings and loading of `Vectors`."""

import pickle
import traceback

import numpy as np
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import CodeVectors, InputError, TermVectors, load_vectors

from .samples import EXPORTED_KEYS, KEYS


@pytest.mark.filterwarnings("error")
def test_zero_vector_has_cosine_zero(wv):
    assert dict(wv.most_similar("ménière"))["unused"] == 0
    assert {cosine for _, cosine in wv.most_similar("unused")} == {0}
    assert wv.distances("unused").tolist() == [1] * 5
    assert wv.similarity("unused", "ménière") == 0
    assert np.isfinite(wv.get_normed_vectors()).all()


def test_norms_are_recomputed_after_updates(wv):
    wv.most_similar("ménière")
    wv["unused"] = 100 * wv["ménière"]
    assert wv.most_similar("ménière")[0] == ("unused", pytest.approx(1))
    wv.add_vectors(["new"], [-50 * wv["ménière"]])
    assert wv.most_similar("ménière")[-1] == ("new", pytest.approx(-1))


def test_save_word2vec_format_keeps_keys_distinct(wv, tmp_path):
    wv.save_word2vec_format(str(tmp_path / "v"))
    assert KeyedVectors.load_word2vec_format(tmp_path / "v").index_to_key == EXPORTED_KEYS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "neither a whole saved model nor a word2vec file"),
        (b"id,note\n1,Jane Doe\n", "neither a whole saved model nor a word2vec file"),
        (b"3 2\na 1 2\n", "not a valid word2vec file"),
        (pickle.dumps({"a": 1})[:-3], "not a valid saved model"),
    ],
)
def test_truncated_or_unknown_file_is_rejected(tmp_path, content, cause):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_vectors(tmp_path / "model")


@pytest.mark.keras
def test_keras_embedding(wv, tmp_path):
    import keras

    embedding, lookup = wv.as_keras_embedding()
    with pytest.warns(UserWarning, match="1 keys have no row"):
        ids = lookup([KEYS[:2], ["ménière"], ["ménière", "unknown"]])
    assert ids.tolist() == [[1, 2], [3, 0], [3, 0]]
    model = keras.Sequential([embedding, keras.layers.GlobalAveragePooling1D()])
    means = [wv.vectors[:2].mean(axis=0), wv["ménière"], wv["ménière"]]
    assert np.allclose(model.predict(ids, verbose=0), means)
    assert not model.trainable_weights
    model.save(tmp_path / "m.keras")
    assert np.allclose(keras.saving.load_model(tmp_path / "m.keras").predict(ids, verbose=0), means)
    assert wv.as_keras_embedding(trainable=True)[0].trainable_weights
    assert lookup(KEYS).tolist() == [1, 2, 3, 4, 5]


def test_text_file_loads_as_in_gensim(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_bytes('4 2\n#1 0.1 -2e-3 \r\n"é\xa0b 3 4\n#1 5 6\n7 7 8\n'.encode())
    loaded_vectors, gensim_vectors = load_vectors(path), KeyedVectors.load_word2vec_format(path)
    assert loaded_vectors.index_to_key == gensim_vectors.index_to_key[:3] == ["#1", '"é\xa0b', "7"]
    assert loaded_vectors.vectors.tolist() == gensim_vectors.vectors[:3].tolist()
    assert loaded_vectors.most_similar("7", topn=1)[0][0] == '"é\xa0b'


@pytest.mark.parametrize("remainder", ["", "b 3", "b 3 4 5", "b 3 Smith", "\nb 3 4"])
def test_damaged_text_file_error_has_no_content(remainder, tmp_path):
    (tmp_path / "vectors.txt").write_text(f"2 2\na 1 2\n{remainder}")
    with pytest.raises(InputError, match="is not a valid word2vec file") as error:
        load_vectors(tmp_path / "vectors.txt")
    assert "Smith" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("vectors_class", [CodeVectors, TermVectors])
def test_subclass_loads_every_key_of_a_word2vec_file(vectors_class, tmp_path):
    keys = ["ICD9CM/428.0", "4280", "gout", "Gout"]
    (path := tmp_path / "v.txt").write_text(
        "4 1\n" + "".join(f"{key} {index}\n" for index, key in enumerate(keys))
    )
    loaded = vectors_class.load_word2vec_format(path)
    assert (type(loaded), loaded.index_to_key) == (vectors_class, keys)
    assert loaded[keys].ravel().tolist() == [0, 1, 2, 3]
