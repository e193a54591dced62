import resource
from contextlib import contextmanager

import numpy as np
import pytest

from gensim_clinical import Definition2Vec, Glossary, Med2Vec, Visits, Word2Vec

WORDS = [f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"]
SENTENCES = np.random.default_rng(0).choice(WORDS, (40, 12)).tolist()


@pytest.fixture(scope="session")
def word2vec():
    model = Word2Vec(min_count=1, vector_size=24)
    model.build_vocab(SENTENCES)
    return model


@pytest.fixture(scope="session")
def definition2vec():
    glossary = Glossary.of({"waa": "wab wac", "wba wbb": "wac wad"})
    notes = list(map(" ".join, SENTENCES))
    return Definition2Vec.from_texts(notes, glossary, vector_size=8, epochs=1, min_notes=1)


@pytest.fixture(scope="session")
def med2vec():
    visits = Visits.from_sequences([SENTENCES[:20], SENTENCES[20:]])
    return Med2Vec.from_visits(visits, code_size=8, visit_size=4)


@pytest.fixture
def limit_file_size():
    """Return a context manager in which writes past `size` bytes fail, as on a full disk."""

    @contextmanager
    def apply_limit(size):
        original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, original_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

    return apply_limit
