from types import SimpleNamespace

import numpy as np
import pytest

from gensim_clinical import CodeVectors


@pytest.fixture
def create_code_model():
    """Return a factory of Med2Vec stubs from (key, description, group, patients, vector) rows."""

    def create_code_model(*rows):
        keys, descriptions, groups, patients, vectors = zip(*rows, strict=True)
        wv = CodeVectors(len(vectors[0]))
        wv.add_vectors(list(keys), np.array(vectors, np.float32))
        wv.descriptions = dict(zip(keys, descriptions, strict=True))
        wv.groups = {key: [group] for key, group in zip(keys, groups, strict=True) if group}
        wv.expandos = {"patients": np.array(patients), "count": np.full(len(keys), 500)}
        losses = {"loss": [3.0, 2.0, 1.5], "val_loss": [np.nan, 2.5, 2.25]}
        return SimpleNamespace(wv=wv, epoch_losses=losses)

    return create_code_model
