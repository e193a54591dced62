"""Scored data must not leak into the model, the features or the selection of the penalty."""

from copy import copy

import numpy as np
import pytest
from gensim.models import KeyedVectors, Word2Vec

from gensim_clinical import InputError, Visits, evaluate
from gensim_clinical.evaluation.baselines import visits as baselines
from gensim_clinical.evaluation.baselines.counting import encode_multi_hot
from gensim_clinical.evaluation.visits.features import compute_decayed_history
from gensim_clinical.evaluation.visits.splits import PatientSplit


def score_outcome(model, visits, **options):
    return evaluate("outcome", model, visits=visits, outcome="severe", resamples=0, **options)


def train_gensim_vectors(visits):
    sentences = [visits[index] for index in range(len(visits))]
    return Word2Vec(sentences, vector_size=8, min_count=1, epochs=1, workers=1)


@pytest.mark.parametrize("seed", range(5))
def test_all_subsets_have_disjoint_patients(seed, visits):
    split = PatientSplit.from_visits(visits, 0.4, 0.5, 5, seed)
    fitting_rows, scored_rows = split.partition_rows(np.ones(len(split.held_out), bool), "a visit")
    names, folds = split.held_out.ids["patient"].to_numpy(), split.assign_folds(fitting_rows)
    parts = [split.training.ids["patient"], names[scored_rows]]
    parts += [names[fitting_rows[folds == fold]] for fold in range(5)]
    assert [len(set(part)) for part in parts] == [540, 180, *[36] * 5]
    assert len(set().union(*parts)) == visits.n_patients == 900


def test_baseline_receives_only_training_patients(visits, monkeypatch):
    patient_ids = []

    def spy(training, seed):
        patient_ids.extend(training.ids["patient"])
        return baselines.train_svd(training, size=4)

    monkeypatch.setitem(baselines.ENCODERS, "svd", spy)
    score_outcome("svd", visits, held_out=0.3, seed=4)
    assert patient_ids == list(visits.split(0.3, seed=4)[0].ids["patient"])


def test_scored_labels_affect_neither_penalty_nor_fit(visits):
    training, held_out = visits.split(0.5)
    split, flipped = PatientSplit.from_visits(training, held_out, 0.5, 5, 0), copy(held_out)
    flipped.outcomes = held_out.outcomes[["severe"]].astype(int)
    flipped.outcomes["severe"] ^= split.patients < split.scored_count
    first, second = (
        score_outcome("one-hot", training, held_out=part) for part in (held_out, flipped)
    )
    assert first.details["penalty"] == second.details["penalty"]
    assert np.array_equal(first.items["log_odds"], second.items["log_odds"])
    assert first.metrics["auc"] == pytest.approx(1 - second.metrics["auc"])


def test_a_model_of_the_training_patients_is_confirmed(visits):
    training, held_out = visits.split(0.2, seed=0)
    model = train_gensim_vectors(training)
    result = score_outcome(model, visits)
    assert result.details["held_out"].startswith("yes")
    assert score_outcome(model, training, held_out=held_out) == result


@pytest.mark.parametrize(
    "select_training",
    [lambda v: v, lambda v: v.split(0.2, seed=1)[0], lambda v: v.split(0.19, seed=0)[0]],
)
def test_model_trained_on_held_out_patients_is_rejected(select_training, visits):
    model = train_gensim_vectors(select_training(visits))
    with pytest.raises(InputError, match="was trained on held-out patients"):
        score_outcome(model, visits)
    assert score_outcome(model, visits, allow_seen=True).details["held_out"].startswith("NO")


def test_a_model_that_cannot_be_checked_gets_a_warning(visits, tmp_path):
    train_gensim_vectors(visits).wv.save_word2vec_format(tmp_path / "codes.txt")
    for model in KeyedVectors.load_word2vec_format(tmp_path / "codes.txt"), encode_multi_hot:
        with pytest.warns(UserWarning, match="nothing in the model shows"):
            assert score_outcome(model, visits).details["held_out"].startswith("not confirmed")


def test_parts_that_share_patients_are_rejected(visits):
    with pytest.raises(InputError, match=r"^100 patient ids are in both") as error:
        score_outcome("one-hot", visits.select(range(500)), held_out=visits.select(range(400, 900)))
    assert "mrn" not in str(error.value)
    without_ids = Visits.from_sequences(visits.to_sequences(), outcomes=visits.outcomes)
    with pytest.raises(InputError, match="every held-out patient's record"):
        score_outcome("one-hot", without_ids, held_out=without_ids.split()[1])
    training, held_out = without_ids.split()
    assert (
        score_outcome("one-hot", training, held_out=held_out).details["held_out"].startswith("yes")
    )


def encode_next_codes(visits):
    return np.roll(encode_multi_hot(visits).toarray(), -1, axis=0)


def encode_visit_count(visits):
    lengths = np.diff(visits.patient_offsets)
    return np.repeat(lengths, lengths)[:, None]


@pytest.mark.parametrize("encoder", [encode_next_codes, encode_visit_count])
def test_non_causal_encoder_is_rejected(encoder, visits):
    with pytest.raises(InputError, match="later visits"):
        score_outcome(encoder, visits, allow_seen=True)


def test_encoder_does_not_receive_outcomes(visits):
    received_outcomes = []
    score_outcome(
        lambda v: received_outcomes.append(v.outcomes) or encode_multi_hot(v),
        visits,
        allow_seen=True,
    )
    assert received_outcomes == [None, None]


def test_history_contains_only_earlier_visits_of_the_patient():
    weights = compute_decayed_history(Visits.from_sequences([[["a"]] * 3, [["a"]] * 2])).toarray()
    rows = np.array(
        [
            [1, 0, 0, 0, 0],
            [0.8, 1, 0, 0, 0],
            [0.64, 0.8, 1, 0, 0],
            [0, 0, 0, 1, 0],
            [0, 0, 0, 0.8, 1],
        ]
    )
    assert weights == pytest.approx(rows / rows.sum(axis=1, keepdims=True))


@pytest.mark.keras
def test_med2vec_is_verified_and_reports_its_training_groups(visits):
    from gensim_clinical import Med2Vec

    groups, sizes = {code: code[:-2] for code in visits.codes}, {"code_size": 32, "visit_size": 32}
    model = Med2Vec.from_visits(visits.split(0.5)[0], grouper=groups, **sizes)
    options = {"visits": visits, "held_out": 0.5, "grouper": groups, "k": 2, "resamples": 0}
    for history in False, True:
        result = evaluate("next-visit", model, history=history, **options)
        assert result.metrics["recall@2"] > 0.5
        assert result.details["held_out"].startswith("yes")
        assert result.details["trained_on_these_groups"] == "yes"
    with pytest.raises(InputError, match="was trained on held-out patients"):
        score_outcome(Med2Vec.from_visits(visits, **sizes), visits)


@pytest.mark.keras
def test_fit_on_visits_beyond_the_vocabulary_is_detected(visits, tmp_path):
    from gensim_clinical import Med2Vec, load_vectors

    training, options = visits.split(0.2)[0], {"epochs": 1, "batch_size": 4096, "verbose": 0}
    model = Med2Vec.from_visits(training, code_size=8, visit_size=8)
    model.compile(jit_compile=False)
    model.fit(training.split(0.1)[0], validation_data=visits, **options)
    before = model.frozen()
    model.fit(visits, **options)
    model.fit(training, **options)
    model.save(tmp_path / "m.keras")
    assert score_outcome(before, visits).details["held_out"].startswith("yes")
    for leaky in model, Med2Vec.load(tmp_path / "m.keras"), load_vectors(tmp_path / "m.keras"):
        with pytest.raises(InputError, match="was trained on held-out patients"):
            score_outcome(leaky, visits)
