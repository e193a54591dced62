import numpy as np
import pytest
from scipy import sparse, special

from gensim_clinical import Visits
from gensim_clinical.evaluation.baselines.autoencoder import Layer
from gensim_clinical.evaluation.baselines.counting import count_code_cooccurrences
from gensim_clinical.evaluation.baselines.visits import train_baseline

TRAINED_BASELINES = ["skip-gram", "glove", "svd", "autoencoder"]


def test_cooccurrence_counts_visits_that_contain_both_codes():
    visits = Visits.from_sequences([[["a", "b"], ["a", "b", "c"]], [["c"]]])
    assert count_code_cooccurrences(visits).toarray().tolist() == [[0, 2, 1], [2, 0, 1], [1, 1, 0]]


# Chance is 3 in 79. GloVe fits only the counts above zero, which here are all about equal.
@pytest.mark.parametrize(
    ("name", "min_accuracy"), [("skip-gram", 0.9), ("svd", 0.9), ("glove", 0.3)]
)
def test_nearest_neighbour_has_the_same_disease(name, min_accuracy, visits):
    wv = train_baseline(name, visits)
    is_correct = [wv.most_similar(code, topn=1)[0][0][:-2] == code[:-2] for code in visits.codes]
    assert np.mean(is_correct) > min_accuracy


@pytest.mark.parametrize("name", TRAINED_BASELINES)
def test_seed_determines_the_vectors(name, visits):
    models = [train_baseline(name, visits, seed=seed, size=32) for seed in (0, 0, 1)]
    first, repeated, other = (getattr(model, "wv", model).vectors for model in models)
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", ["skip-gram", "glove", "autoencoder"])
def test_loss_decreases(name, visits):
    losses = train_baseline(name, visits, epochs=6).epoch_losses
    assert len(losses) == 6
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("name", TRAINED_BASELINES)
def test_codes_without_cooccurrences_get_finite_vectors(name):
    model = train_baseline(name, Visits.from_sequences([[["a"], ["b"], []]] * 3))
    assert np.isfinite(getattr(model, "wv", model).vectors).all()


def test_autoencoder_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    clean = np.column_stack([rng.integers(2, size=(7, 3)), rng.normal(size=(7, 2))])
    noisy = clean * rng.integers(2, size=clean.shape)
    weights = [rng.normal(size=shape) for shape in [(5, 4), 4, (5, 4), 5]]

    def compute_loss(encoder, encoder_bias, decoder, decoder_bias):
        outputs = np.maximum(noisy @ encoder + encoder_bias, 0) @ decoder.T + decoder_bias
        probabilities = special.expit(np.where(clean[:, :3], outputs[:, :3], -outputs[:, :3]))
        return -np.log(probabilities).sum() + np.square(outputs - clean)[:, 3:].sum() / 2

    actual, gradients = Layer(*weights, 3).compute_gradients(*map(sparse.csr_array, (noisy, clean)))
    assert actual == pytest.approx(compute_loss(*weights))
    for index, gradient in enumerate(gradients):
        step = rng.normal(size=gradient.shape) * 1e-7
        perturbed = [weight + step if n == index else weight for n, weight in enumerate(weights)]
        assert compute_loss(*perturbed) - compute_loss(*weights) == pytest.approx(
            (gradient * step).sum(), rel=1e-3
        )
