"""Export formats."""

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from gensim_clinical import InputError, load_vectors
from gensim_clinical.vectors.exports import write_rows

from .samples import EXPORTED_KEYS, KEYS


@pytest.mark.parametrize("name", ["v.txt", "v.vec.gz", "v.bin", "v.bin.gz"])
def test_gensim_reads_word2vec_exports(wv, tmp_path, name):
    wv.export(tmp_path / name)
    gensim_vectors = KeyedVectors.load_word2vec_format(tmp_path / name, binary=".bin" in name)
    for loaded in gensim_vectors, load_vectors(tmp_path / name):
        assert loaded.index_to_key == EXPORTED_KEYS
        assert np.array_equal(loaded.vectors, wv.vectors)
    assert wv.index_to_key == KEYS


def test_parquet_has_keys_descriptions_and_vectors(wv, tmp_path):
    wv.describe = {"unused": "Never seen"}.get
    wv.export(tmp_path / "v.parquet")
    frame = pd.read_parquet(tmp_path / "v.parquet")
    assert frame["key"].tolist() == KEYS
    assert frame["description"].iloc[-1] == "Never seen"
    assert np.array_equal(np.stack(frame["vector"]), wv.vectors)


def test_projector_metadata_has_header_only_with_descriptions(wv, tmp_path):
    def export_keys():
        wv.export(tmp_path / "board", format="projector")
        return (tmp_path / "board/keys.tsv").read_text("utf-8").splitlines()

    assert export_keys() == [key.replace("\n", " ") for key in KEYS]
    assert np.array_equal(np.loadtxt(tmp_path / "board/vectors.tsv", np.float32), wv.vectors)
    assert "keys.tsv" in (tmp_path / "board/projector_config.pbtxt").read_text()
    wv.describe = lambda key: "a\tb"
    assert export_keys()[:2] == ["key\tdescription", "heart attack\ta b"]


def test_unknown_format_writes_nothing(wv, tmp_path):
    with pytest.raises(InputError, match="format must be one of"):
        wv.export(tmp_path / "v.xlsx")
    assert not list(tmp_path.iterdir())


def test_csv_escapes_formulas(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+1", "-9007199254740993", "007", 'a,"b"']
    vectors = np.random.default_rng(0).normal(size=(7, 2)).astype(np.float32)
    write_rows(tmp_path / "v.csv", [(vectors, pd.DataFrame({"patient": pd.Categorical(ids)}))], 7)
    frame = pd.read_csv(tmp_path / "v.csv", dtype={"patient": str})
    assert frame["patient"].tolist() == [f"'{id}" for id in ids[:4]] + ids[4:]
    assert np.array_equal(frame[["v0", "v1"]].to_numpy(np.float32), vectors)


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_loaded_vectors_do_not_overwrite_their_word2vec_file(wv, tmp_path, name):
    wv.export(tmp_path / name)
    with pytest.raises(InputError, match="overwrite an input"):
        load_vectors(tmp_path / name).export(tmp_path / name, format="parquet")
