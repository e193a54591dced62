import json

import numpy as np
import pytest

from gensim_clinical import InputError, Vectors, evaluate
from gensim_clinical.evaluation.baselines.sentence_encoder import SentenceVectors

pytestmark = pytest.mark.keras  # the PyTorch environment is the one with the extra
TYPES = {"heart attack": "heart", "angina": "heart", "skin rash": "skin", "eczema": "skin"}


@pytest.fixture(scope="module")
def encoder():
    pytest.importorskip("torch", reason="needs the extra bert")
    pytest.importorskip("transformers", reason="needs the extra bert")
    return SentenceVectors()


def test_padding_does_not_change_a_vector(encoder):
    vectors = encoder.encode_texts(["a much longer phrase than the other", "heart_attack"])
    assert vectors[1] == pytest.approx(encoder["heart attack"], abs=1e-5)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)


def test_term_evaluators_accept_the_encoder(encoder):
    pairs = [("heart attack", "angina", 9), ("angina", "eczema", 1), ("skin rash", "eczema", 9)]
    assert evaluate("similarity", encoder, pairs=pairs, resamples=0).metrics["pearson"] > 0.7
    mentions = [("myocardial infarction", "heart attack"), ("atopic dermatitis", "eczema")]
    glossary = dict.fromkeys(["heart attack", "eczema", "broken leg"], "")
    result = evaluate("linking", encoder, pairs=mentions, glossary=glossary, resamples=0)
    assert result.metrics["accuracy@1"] == 1
    result = evaluate("clustering", encoder, types=TYPES, keys=list(TYPES), restarts=1)
    assert result.metrics["ami"] == pytest.approx(1)
    with pytest.raises(InputError, match="pass keys="):
        evaluate("clustering", encoder, types=TYPES)


def test_named_encoder_lists_neighbours_among_the_models_keys(encoder):
    wv = Vectors(4)
    wv.add_vectors([term.replace(" ", "_") for term in TYPES], np.eye(4))
    against = {"MiniLM": "sentence-encoder"}
    result = evaluate("neighbours", wv, queries=["Heart Attack"], topn=1, against=against)
    assert result.items["neighbour"][-1] == "angina"


def test_pooling_follows_the_models_configuration(encoder, tmp_path):
    encoder._network.save_pretrained(tmp_path)
    encoder._tokenizer.save_pretrained(tmp_path)
    assert SentenceVectors(str(tmp_path))["gout"] == pytest.approx(encoder["gout"], abs=1e-5)
    (tmp_path / "1_Pooling").mkdir()
    config_path = tmp_path / "1_Pooling/config.json"
    config_path.write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert SentenceVectors(str(tmp_path))["gout"] @ encoder["gout"] < 0.9
    config_path.write_text(json.dumps({"pooling_mode_max_tokens": True}))
    with pytest.raises(InputError, match="uses max"):
        evaluate("clustering", f"sentence-encoder:{tmp_path}", keys=["gout"])
