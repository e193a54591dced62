"""Fixtures of the vector tests."""

import numpy as np
import pytest

from gensim_clinical import Vectors

from .samples import KEYS


@pytest.fixture
def wv():
    wv = Vectors(3)
    wv.add_vectors(KEYS, np.vstack([np.random.default_rng(0).normal(size=(4, 3)), np.zeros(3)]))
    return wv
