"""Runs gensim's complete Word2Vec test suite against `gensim_clinical.Word2Vec`."""

from types import SimpleNamespace

import pytest
from gensim.models import word2vec
from gensim.test import test_word2vec as suite
from gensim.test.test_word2vec import (  # noqa: F401
    TestWMD,
    TestWord2VecModel,
    TestWord2VecScripts,
    TestWord2VecSentenceIterators,
)

from gensim_clinical import Word2Vec


@pytest.fixture(autouse=True)
def patch_word2vec_class(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # one test writes to the working directory
    patched_module = SimpleNamespace(**vars(word2vec) | {"Word2Vec": Word2Vec})
    monkeypatch.setattr(suite, "word2vec", patched_module)


def test_suite_uses_the_patched_class():
    assert suite.word2vec.Word2Vec is Word2Vec
