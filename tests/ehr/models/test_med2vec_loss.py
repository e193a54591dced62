"""Med2Vec against its equations, implemented here in NumPy with explicit pairs."""

from itertools import permutations

import keras
import numpy as np
import pandas as pd
import pytest

from gensim_clinical import Med2Vec, Visits

pytestmark = pytest.mark.keras

PATIENTS = [
    [["a", "b", "c"], ["b"], ["d", "e"], ["a", "e"]],
    [["c", "d"]],
    [["e"], ["a", "b", "d", "e"]],
]
GROUPS = {"a": ["x"], "b": ["x"], "c": ["y", "z"], "d": ["z"]}  # "e" is a target of its own
AGES = np.array([30.0, 31, 33, 34, 70, 5, 6])


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def compute_reference_losses(weights, codes, targets, window):
    """Equations 1 to 4 of the paper; the code loss is a mean over pairs, and L2 is added."""
    w_c, b_c, w_v, b_v, w_s, b_s = weights
    ages = iter((AGES - AGES.mean()) / AGES.std())
    visit_losses, pair_losses = [], []
    for patient in PATIENTS:
        for t, visit in enumerate(patient):
            x = np.array([code in visit for code in codes])
            v = relu(np.append(relu(x @ w_c + b_c), next(ages)) @ w_v + b_v)
            y_hat = softmax(v @ w_s + b_s)
            visit_losses.append(0)
            for other in range(len(patient)):
                if 0 < abs(other - t) <= window:
                    names = {name for code in patient[other] for name in GROUPS.get(code, [code])}
                    y = np.array([target in names for target in targets])
                    visit_losses[-1] -= y @ np.log(y_hat) + (1 - y) @ np.log(1 - y_hat)
            for i, j in permutations(np.flatnonzero(x), 2):
                pair_losses.append(-np.log(softmax(relu(w_c) @ relu(w_c[i]))[j]))
    return np.mean(pair_losses), np.mean(visit_losses), 0.001 * (w_c**2).sum()


def compute_weighted_pair_loss(wv, visits):
    """The default method's training loss, where every code is above the subsampling threshold."""
    weights = wv.expandos["count"] ** -0.5
    odds = np.exp(wv.vectors @ wv.vectors.T) * wv.expandos["count"] * weights
    np.fill_diagonal(odds, 0)
    pairs = [p for n in range(len(visits)) for p in permutations(map(wv.get_index, visits[n]), 2)]
    return np.average(
        [-np.log(odds[i, j] / odds[i].sum()) for i, j in pairs],
        weights=[weights[i] * weights[j] for i, j in pairs],
    )


def compute_numerical_gradients(loss, weights, step=1e-6):
    for array in weights:
        gradient = np.zeros_like(array)
        for index in np.ndindex(array.shape):
            for sign in (1, -1):
                array[index] += sign * step
                gradient[index] += sign * loss() / (2 * step)
                array[index] -= sign * step
        yield gradient


def randomize_weights(model, low=-0.5):
    random = np.random.default_rng(0)
    for variable in model.trainable_weights:
        variable.assign(random.uniform(low, 1, variable.shape).astype("float32"))
    return [variable.numpy().astype("float64") for variable in model.trainable_weights]


def run_one_step(model, visits):
    """Return the losses and gradients of `fit`, measured from one step of gradient descent."""
    before = [variable.numpy().copy() for variable in model.trainable_weights]
    model.compile(keras.optimizers.SGD(1.0))
    history = model.fit(visits, epochs=1, batch_size=len(visits), verbose=0).history
    gradients = [old - v.numpy() for old, v in zip(before, model.trainable_weights, strict=True)]
    return {name: values[0] for name, values in history.items()}, gradients


@pytest.mark.parametrize("window", [1, 2])
def test_paper_loss_and_gradients_agree_with_the_equations(window):
    visits = Visits.from_sequences(PATIENTS, demographics=pd.DataFrame({"age": AGES}))
    model = Med2Vec.from_visits(
        visits, method="paper", grouper=GROUPS, code_size=4, visit_size=3, window=window
    )
    weights = randomize_weights(model)

    def compute_terms():
        return compute_reference_losses(
            weights, model.wv.index_to_key, model.vocabulary.targets, window
        )

    logs, gradients = run_one_step(model, visits)

    assert [logs["code_loss"], logs["visit_loss"]] == pytest.approx(compute_terms()[:2], rel=1e-5)
    assert logs["loss"] == pytest.approx(sum(compute_terms()), rel=1e-5)
    expected = compute_numerical_gradients(lambda: sum(compute_terms()), weights)
    for actual_gradient, expected_gradient in zip(gradients, expected, strict=True):
        assert np.abs(expected_gradient).max() > 1e-3
        np.testing.assert_allclose(actual_gradient, expected_gradient, atol=2e-5)


def test_the_default_code_loss_is_exact_when_evaluated_and_near_it_in_training(monkeypatch):
    monkeypatch.setattr(
        "gensim_clinical.ehr.models.normalizers._MAX_BLOCK_LOGITS", 2000
    )  # several blocks
    monkeypatch.setattr("gensim_clinical.ehr.models.med2vec_loss._SAMPLE_SIZE", 40)
    random = np.random.default_rng(0)
    visits = Visits.from_sequences([[visit] for visit in random.zipf(1.3, (320, 4)) % 300])
    model = Med2Vec.from_visits(visits, code_size=6, visit_size=2)
    model.encoder.table.assign(random.uniform(0, 0.4, model.encoder.table.shape).astype("float32"))
    model.compile(keras.optimizers.SGD(1e-12))
    wv = model.wv
    odds = np.exp(wv.vectors @ wv.vectors.T) * wv.expandos["count"] * (1 - np.eye(len(wv)))
    pairs = [p for n in range(320) for p in permutations(map(wv.get_index, visits[n]), 2)]
    expected = np.mean([-np.log(odds[i, j] / odds[i].sum()) for i, j in pairs])

    assert model.evaluate(visits, verbose=0)[1] == pytest.approx(expected, rel=1e-5)
    sampled = model.fit(visits, epochs=1, verbose=0).history["code_loss"][0]
    assert 1e-5 < abs(sampled - compute_weighted_pair_loss(wv, visits)) < 0.05


def test_training_weights_a_pair_by_the_inverse_root_frequencies_of_its_codes():
    visits = Visits.from_sequences(PATIENTS)
    model = Med2Vec.from_visits(visits, code_size=4, visit_size=3, exact=True)
    randomize_weights(model, low=0)
    expected = compute_weighted_pair_loss(model.wv, visits)

    assert model.evaluate(visits, verbose=0)[1] != pytest.approx(expected, rel=1e-3)
    assert run_one_step(model, visits)[0]["code_loss"] == pytest.approx(expected, rel=1e-5)
