"""Training on many threads, which are simulated so that the tests are deterministic."""

import numpy as np
import pytest
from gensim.test.utils import lee_corpus_list

from gensim_clinical import Word2Vec
from gensim_clinical.text.kernel import epoch

SLICE_LENGTH = 50


def simulate_concurrent_jobs(jobs, build_trainer, thread_count):
    """Replace `_run_jobs`: threads alternate on short slices, each with its own outdated rows."""
    results = []

    def run_worker():
        train = build_trainer()
        for tokens, token_to_word, rates, seed in jobs:
            for start in range(0, len(tokens), SLICE_LENGTH):
                part = tokens[start : start + SLICE_LENGTH]
                results.append(train(part, token_to_word, rates, seed + 3 * start))
                yield True

    workers = [run_worker() for _ in range(thread_count)]
    while workers:
        workers = [worker for worker in workers if next(worker, False)]
    return results


@pytest.fixture(autouse=True)
def simulated_threads(monkeypatch):
    monkeypatch.setattr(epoch, "_run_jobs", simulate_concurrent_jobs)


@pytest.mark.parametrize("workers", [1, 3, 8])
@pytest.mark.parametrize("options", [{}, {"window": 10**9}, {"alpha": 0.1}, {"sg": 0}], ids=str)
def test_small_vocabulary_does_not_diverge(options, workers):
    baskets = (
        np.random.default_rng(0).integers(10, size=(400, 100)) + np.arange(400)[:, None] % 2 * 10
    )
    options = {"sg": 1, "vector_size": 8, "sample": 0, "workers": workers, **options}
    model = Word2Vec(baskets.astype(str).tolist(), **options)
    assert np.abs(model.wv.vectors).max() < 10
    assert model.wv.similarity("1", "2") > model.wv.similarity("1", "12")


@pytest.mark.parametrize("sg", [0, 1])
def test_many_workers_reach_the_loss_of_one(sg):
    options = {"sg": sg, "vector_size": 8, "compute_loss": True}
    one, many = (Word2Vec(lee_corpus_list * 2, workers=count, **options) for count in (1, 16))
    assert one.epoch_losses[-1] < 0.9 * one.epoch_losses[0]
    assert many.epoch_losses[-1] == pytest.approx(one.epoch_losses[-1], rel=0.02)
