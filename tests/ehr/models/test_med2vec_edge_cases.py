"""Edge cases that are known to break other Med2Vec implementations."""

import keras
import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Med2Vec, Visits

pytestmark = pytest.mark.keras

SIZES = {"code_size": 8, "visit_size": 6}
METHODS = pytest.mark.parametrize("method", ["default", "paper"])


def create_model(patients, **options):
    visits = Visits.from_sequences(patients)
    model = Med2Vec.from_visits(visits, **SIZES | options)
    # Compiling would take longer than these few steps.
    model.compile(run_eagerly=True, jit_compile=False)
    return model, visits


def train_model(model, visits, epochs=1, **options):
    history = model.fit(visits, epochs=epochs, verbose=0, **options).history
    assert all(np.isfinite(variable.numpy()).all() for variable in model.trainable_weights)
    return history


def list_target_pairs(model, batches):
    """Return each (visit, target of a neighbor) pair in `batches`."""
    return sorted(
        (batch["positions"][batch["sources"][source, 0]], model.vocabulary.targets[target])
        for batch in batches
        for source, target in batch["targets"]
        if source >= 0 and batch["masked"][source] < 0
    )


def test_large_code_vectors_do_not_overflow():
    model, _ = create_model([[["a", "b", "c"]]], method="paper", code_size=200)
    model.encoder.table.assign(np.full((3, 200), 0.67, "float32"))
    history = train_model(model, Visits.from_sequences([[["a", "b"]]]))
    # A difference of float32 sums near 90.
    assert history["code_loss"][0] == pytest.approx(np.log(3), abs=1e-3)


@METHODS
def test_a_saturated_softmax_has_a_finite_loss_and_still_learns(method):
    model, visits = create_model([[["a"], ["b"], ["c"]]], method=method)
    model.head.bias.assign(np.array([100, 0, 0], "float32"))
    assert np.isfinite(train_model(model, visits)["loss"][0])
    assert model.head.bias.numpy()[0] < 100


@pytest.mark.parametrize(
    ("method", "patients", "absent", "present"),
    [
        ("default", [[["a"], ["b"]], [["c"], ["c"]]], "code_loss", "visit_loss"),
        ("paper", [[["a"], ["b"]], [["c"], ["c"]]], "code_loss", "visit_loss"),
        ("paper", [[["a", "b"]], [["c", "d"]]], "visit_loss", "code_loss"),
    ],
)
def test_a_term_with_no_pairs_is_zero_and_the_other_trains(method, patients, absent, present):
    history = train_model(*create_model(patients, method=method), epochs=4)
    assert history[absent] == [0] * 4
    assert history[present][-1] < history[present][0]


@METHODS
def test_a_repeated_patient_does_not_change_the_mean_loss(method):
    patient = [["a", "b"], ["b", "c", "d"], ["a"]]
    model, once = create_model([patient], method=method)
    twice = Visits.from_sequences([patient, patient])
    assert model.evaluate(twice, verbose=0) == pytest.approx(model.evaluate(once, verbose=0))


def test_neighbors_never_cross_patients():
    model, visits = create_model([[["a"], ["b"]], [["c"], ["d"]]], window=3)
    assert list_target_pairs(model, model.batches(visits)) == [
        (0, "b"),
        (1, "a"),
        (2, "d"),
        (3, "c"),
    ]


def test_order_and_repeats_within_a_visit_do_not_matter():
    model, visits = create_model([[["a", "b"], ["b", "a"], ["a", "a", "b"]], [["c"]]])
    vectors = model.encode(visits)
    by_id = keras.ops.convert_to_numpy(model.encoder(np.array([[1, 2, 0], [2, 0, 1], [1, 2, 1]])))
    np.testing.assert_allclose([*vectors[:3], *by_id], [vectors[0]] * 6, rtol=1e-5)
    assert not np.allclose(vectors[0], vectors[3])


def test_a_huge_visit_and_a_long_history_are_not_truncated():
    huge = [f"c{n}" for n in range(440)]
    model, visits = create_model([[huge], [[f"c{n}"] for n in range(25)]])
    batches = list(model.batches(visits, batch_size=4))
    assert sum((batch["entries"][:, 0] >= 0).sum() for batch in batches) == 440 + 25
    steps = [(n + 1, f"c{m}") for n in range(25) for m in (n - 1, n + 1) if 0 <= m < 25]
    assert list_target_pairs(model, batches) == sorted(steps)
    assert np.count_nonzero(model.vectorize(visits)["codes"][0]) == 440


def test_empty_visits_and_unknown_codes_are_counted_and_keep_their_rows():
    model, known = create_model([[["a", "b"], ["c"]]])
    visits = Visits.from_sequences([[["a", "new", "b"], [], ["new"], ["c"]]])
    counts = {"trained": 3, "described": 0, "unknown": 2, "empty_visits": 2}
    assert model.coverage(visits) == counts
    with pytest.warns(UserWarning, match="left out 2 of 5 codes"):
        vectors, batches = model.encode(visits), model.batches(visits)
    np.testing.assert_array_equal(vectors[[0, 3]], model.encode(known))
    np.testing.assert_array_equal(vectors[1], vectors[2])
    np.testing.assert_allclose(model.predict(batches, verbose=0), vectors, atol=1e-6)
    assert list_target_pairs(model, batches) == [(0, "c"), (3, "a"), (3, "b")]


@METHODS
def test_no_product_has_an_element_for_each_pair_of_50000_codes(method, monkeypatch):
    codes = np.arange(50_000).reshape(-1, 1, 10).tolist()
    model, visits = create_model(codes, method=method, grouper=lambda code: code[-1])
    sizes, matmul = [], keras.ops.matmul

    def record_matmul(left, right):
        sizes.append(left.shape[0] * right.shape[1])
        return matmul(left, right)

    monkeypatch.setattr(keras.ops, "matmul", record_matmul)
    train_model(model, model.batches(visits.select(np.arange(30))))
    assert 0 < max(sizes) < 50_000 * 400


def test_an_all_zero_code_has_no_nan_neighbors():
    model, _ = create_model([[["a", "b", "c"]]], method="paper")
    model.encoder.table.assign(np.array([[-1] * 8, [1] * 8, [2] * 8], "float32"))
    assert dict(model.wv.most_similar("a")) == {"b": 0, "c": 0}
    assert dict(model.wv.most_similar("b")) == {"a": 0, "c": pytest.approx(1)}


def test_demographics_are_encoded_by_the_model_and_identically_after_loading(tmp_path):
    def create_visits(**columns):
        return Visits.from_sequences([[["a"]]] * 3, demographics=pd.DataFrame(columns))

    train = create_visits(age=[20, np.nan, 80], smoker=[0, 1, 0], race=["B", "A", "B"])
    test = create_visits(race=["b", "Z", None], age=[110, 50, np.nan], smoker=[1, 0, np.nan])
    model = Med2Vec.from_visits(train, **SIZES)
    model.save(tmp_path / "model.keras")
    loaded = Med2Vec.load(tmp_path / "model.keras")

    # age, age missing, smoker, race A, race B
    expected = [[2, 0, 1, 0, 1], [0, 0, 0, 0, 0], [0, 1, 1 / 3, 0, 0]]
    np.testing.assert_allclose(loaded.vectorize(test)["demographics"], expected)
    np.testing.assert_array_equal(loaded.encode(test), model.encode(test))
    with pytest.raises(InputError, match=r"needs the demographics \['race'\]"):
        loaded.encode(create_visits(age=[1, 2, 3], smoker=[0, 0, 0]))
    with pytest.raises(InputError, match="1 of its cells are not numbers"):
        loaded.encode(create_visits(age=["1", "2", "old"], smoker=[0, 0, 0], race=["A"] * 3))


def test_raw_records_are_rejected_without_being_quoted():
    model, visits = create_model([[["secret", "b"], ["b"]]])
    for raw in visits.to_sequences(), pd.DataFrame({"dx": ["secret"]}), {"dx": "secret"}:
        for call in model.fit, model.evaluate, model.predict:
            with pytest.raises(InputError, match="read_visits") as error:
                call(raw)
            assert "secret" not in str(error.value)


def test_categories_never_name_patients_and_unseen_ones_are_counted():
    def create_visits(dates):
        patients = [[["a", "b"]]] * len(dates)
        return Visits.from_sequences(patients, demographics=pd.DataFrame({"born": dates}))

    with pytest.raises(InputError, match="'born' must be numeric or have at most 20"):
        Med2Vec.from_visits(create_visits([f"May {day}" for day in range(30)]), **SIZES)
    model = Med2Vec.from_visits(create_visits(["here", "abroad"]), **SIZES)
    with pytest.warns(UserWarning, match="1 of 2 visits"):
        model.encode(create_visits(["here", "at sea"]))
