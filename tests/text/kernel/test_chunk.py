"""Compares the kernel's losses and gradients with a NumPy reference implementation."""

import os
import subprocess
import sys
from pathlib import Path

import gensim
import numpy as np
import pytest

from gensim_clinical import Definition2Vec, Word2Vec

WINDOW = 7
# "the" is the most frequent word, so with ns_exponent=40 it is every negative sample.
SENTENCES = [
    "the cough of the old smoker kept the ward awake and the fever rose as the night fell".split(),  # noqa: SIM905
    ["fever", "cough", "the", "rash"],
    ["rash"],
]
OPTIONS = {
    "window": WINDOW, "shrink_windows": False, "sample": 0, "ns_exponent": 40, "min_count": 1,
    "workers": 1,
}  # fmt: skip


def iter_contexts():
    for sentence in SENTENCES:
        for position, word in enumerate(sentence):
            context = (
                sentence[max(position - WINDOW, 0) : position]
                + sentence[position + 1 : position + 1 + WINDOW]
            )
            if context:
                yield word, context


def compute_logistic_loss(score):
    return np.logaddexp(0, -score)


def compute_sampled_loss(vector, word, outputs, negative):
    noise = 0 if word == "the" else negative * compute_logistic_loss(-vector @ outputs["the"])
    return compute_logistic_loss(vector @ outputs[word]) + noise


def check_one_epoch(model, tables, compute_loss):
    """Assert that one epoch reports `compute_loss` and moves `tables` down its gradient."""
    rng = np.random.default_rng(0)
    for table in tables:
        table[:] = rng.normal(size=table.shape) * table.shape[1] ** -0.25
    initial_tables = [table.astype(float) for table in tables]
    # The rate keeps the gradient nearly constant, and the updates above float32 precision.
    model.alpha = model.min_alpha = rate = min(1e-4, 1e-3 / model.vector_size)
    model.train(SENTENCES, total_examples=len(SENTENCES), epochs=1, compute_loss=True)
    assert model.get_latest_training_loss() == pytest.approx(
        compute_loss(*initial_tables), rel=0.01
    )
    for table_index, table in enumerate(tables):
        step = (initial_tables[table_index] - table) / rate
        for row in range(len(table)):
            perturbation = np.zeros_like(step)
            perturbation[row] = rng.normal(size=table.shape[1]) * 1e-6
            increased, decreased = (
                [
                    old + sign * perturbation if old is initial_tables[table_index] else old
                    for old in initial_tables
                ]
                for sign in (1, -1)
            )
            slope = (compute_loss(*increased) - compute_loss(*decreased)) / 2
            tolerance = 0.03 * np.linalg.norm(step[row]) * 1e-6 + 1e-12
            assert (step * perturbation).sum() == pytest.approx(slope, abs=tolerance)


# 112 and 212 floats need more than one segment with AVX2 and with AVX-512.
@pytest.mark.parametrize(
    ("sg", "vector_size", "negative"),
    [(sg, *shape) for sg in (0, 1) for shape in [(1, 1), (8, 5), (100, 5), (112, 9)]]
    + [(1, 212, 5)],
)
def test_negative_sampling(sg, vector_size, negative):
    model = Word2Vec(sg=sg, vector_size=vector_size, negative=negative, **OPTIONS)
    model.build_vocab(SENTENCES)

    def compute_loss(inputs, outputs):
        inputs, outputs = (
            dict(zip(model.wv.index_to_key, table, strict=True)) for table in (inputs, outputs)
        )
        total = 0
        for word, context in iter_contexts():
            vectors = [inputs[other] for other in context]
            for vector in vectors if sg else [np.sum(vectors, axis=0) / len(context)]:
                total += compute_sampled_loss(vector, word, outputs, negative)
        return total

    if sg:
        check_one_epoch(model, [model.wv.vectors, model.syn1neg], compute_loss)
    else:
        # CBOW gives each context word the full gradient of the mean, as gensim does, so only
        # the output rows follow the loss exactly.
        inputs = model.wv.vectors
        inputs[:] = np.random.default_rng(1).normal(size=inputs.shape)
        start = inputs.astype(float)
        check_one_epoch(model, [model.syn1neg], lambda outputs: compute_loss(start, outputs))


@pytest.mark.parametrize("cbow_mean", [0, 1])
def test_cbow_context_updates_match_gensim(cbow_mean):
    options = OPTIONS | {"cbow_mean": cbow_mean, "vector_size": 8, "alpha": 1e-4, "min_alpha": 1e-4}
    updates = []
    for model_class in Word2Vec, gensim.models.Word2Vec:
        model = model_class(**options)
        model.build_vocab(SENTENCES)
        model.syn1neg[:] = np.random.default_rng(0).normal(size=model.syn1neg.shape)
        model.wv.vectors_lockf = np.resize(np.float32([1, 0, 0.5]), len(model.wv))
        initial = model.wv.vectors.copy()
        model.train(SENTENCES, total_examples=len(SENTENCES), epochs=1)
        updates.append(model.wv.vectors - initial)
    np.testing.assert_allclose(*updates, atol=0.02 * np.abs(updates[1]).max())
    assert not updates[0][1].any()


def test_hierarchical_softmax():
    model = Word2Vec(sg=1, hs=1, negative=0, vector_size=8, **OPTIONS)
    model.build_vocab(SENTENCES)

    def compute_loss(inputs, nodes):
        total = 0
        for word, context in iter_contexts():
            signs = 1 - 2.0 * model.wv.get_vecattr(word, "code")
            path = nodes[model.wv.get_vecattr(word, "point")]
            total += sum(
                compute_logistic_loss(signs * (path @ inputs[model.wv.get_index(other)])).sum()
                for other in context
            )
        return total

    check_one_epoch(model, [model.wv.vectors, model.syn1], compute_loss)


def test_paper_method():
    definitions = {
        "cough": "A sudden airway reflex, 2 sudden breaths.",
        "fever": "Heat of the skin; a reflex.",
        "rash": "Sudden skin change, with heat.",
    }
    # The definitions without digits, capitals and stop words.
    definition_words_by_term = {
        "cough": ["sudden", "airway", "reflex", "sudden", "breaths"],
        "fever": ["heat", "skin", "reflex"],
        "rash": ["sudden", "skin", "change", "heat"],
    }
    beta = 3
    model = Definition2Vec(
        definitions=definitions, method="paper", beta=beta, vector_size=8, **OPTIONS
    )
    model.build_vocab(SENTENCES)
    word_to_row = model.wv.definition_words

    def compose_vector(word, rows):
        own_row = rows[model.wv.key_to_index[word]]
        if word not in definition_words_by_term:
            return own_row
        sqrt_count = np.sqrt(sum(sentence.count(word) for sentence in SENTENCES))
        definition_mean = np.mean(
            [rows[word_to_row[part]] for part in definition_words_by_term[word]], axis=0
        )
        return (sqrt_count * own_row + beta * definition_mean) / (sqrt_count + beta)

    def compute_loss(rows, contexts):
        outputs = dict(zip(model.wv.index_to_key, contexts, strict=False))
        return sum(
            compute_sampled_loss(compose_vector(other, rows), word, outputs, 5)
            for word, context in iter_contexts()
            for other in context
        )

    check_one_epoch(model, [model.input_rows, model.output_rows], compute_loss)
    for word in model.wv.index_to_key:
        np.testing.assert_allclose(
            model.wv[word], compose_vector(word, model.input_rows), atol=1e-6
        )


def test_generic_cpu_with_custom_cache_directory(tmp_path):
    environment = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    test = f"{Path(__file__)}::test_negative_sampling"
    command = [sys.executable, "-m", "pytest", "-q", test, "-k", "100"]
    subprocess.run(command, env=os.environ | environment, check=True)
    assert list(tmp_path.rglob("chunk.train_chunk*.nbc"))
