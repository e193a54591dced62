"""A resumed run gives the same model as an uninterrupted run."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gensim.models.callbacks import CallbackAny2Vec

from gensim_clinical import Definition2Vec, InputError, Word2Vec
from gensim_clinical.cli import main
from gensim_clinical.persistence.checkpoints import Checkpoint
from gensim_clinical.text.models import validation

SAVED = Path(__file__).parents[2] / "saved"
WORDS = [f"w{a}{b}" for a in "abcdef" for b in "abcdef"]
SENTENCES = np.random.default_rng(0).choice(WORDS, (400, 11)).tolist()
NOTES = list(map(" ".join, SENTENCES))
GLOSSARY = {"waa": "wab wac", "wba wbb": "wac wad", "unseen": "wab wba"}
OPTIONS = {"vector_size": 16, "workers": 1, "epochs": 3, "compute_loss": True}


class InterruptingCheckpoint(Checkpoint):
    """Saves after every chunk, and interrupts the run after `max_saves` saves."""

    def __init__(self, path, max_saves=None):
        super().__init__(path, seconds=0)
        self.max_saves, self.save_count = max_saves, 0

    def save(self, write):
        super().save(write)
        self.save_count += 1
        if self.save_count == self.max_saves:
            raise KeyboardInterrupt


def train_from_texts(notes=NOTES, **options):
    return Definition2Vec.from_texts(notes, GLOSSARY, **OPTIONS | options)


def train_and_update(**options):
    model = train_from_texts(NOTES[:50])
    model.definitions |= {"wca": "wcb wcc"}
    model.update_from_texts(NOTES, **options)
    return model


def train_word2vec(sentences=SENTENCES, **options):
    return Word2Vec(iter(sentences), **OPTIONS | options)


def train_hierarchical_softmax(**options):
    model = Word2Vec(hs=1, sg=1, **OPTIONS)
    model.build_vocab(SENTENCES)
    model.train(SENTENCES, total_words=4400, epochs=3, compute_loss=True, **options)
    return model


def assert_models_equal(model, expected):
    np.testing.assert_array_equal(model.wv.vectors, expected.wv.vectors)
    np.testing.assert_array_equal(model.syn1neg, expected.syn1neg)
    assert model.epoch_losses == expected.epoch_losses
    assert model.running_training_loss == expected.running_training_loss
    assert model.random.random() == expected.random.random()


@pytest.mark.parametrize(
    "train", [train_word2vec, train_hierarchical_softmax, train_from_texts, train_and_update]
)
def test_resuming_from_any_save_gives_the_same_model(train, tmp_path):
    train(checkpoint=(uninterrupted := InterruptingCheckpoint(tmp_path / "uninterrupted")))
    assert uninterrupted.save_count > 12
    for _ in range(uninterrupted.save_count - 1):  # each run trains one more chunk
        with pytest.raises(KeyboardInterrupt):
            train(checkpoint=InterruptingCheckpoint(tmp_path / "run", 1))
    assert_models_equal(
        train(checkpoint=(final_run := InterruptingCheckpoint(tmp_path / "run"))), train()
    )
    assert final_run.save_count == 1
    assert_models_equal(
        train(checkpoint=tmp_path / "run"), train()
    )  # a finished run is only loaded


@pytest.mark.parametrize("train", [train_word2vec, train_from_texts])
def test_resuming_with_more_workers_trains_each_chunk_once(train, tmp_path):
    class EpochRecorder(CallbackAny2Vec):
        def on_epoch_end(self, model):
            completed_epochs.append(len(model.epoch_losses))

    completed_epochs, options = [], {"sample": 0, "callbacks": [EpochRecorder()]}
    corpus = (
        (SENTENCES * 4)
        if train is train_word2vec
        else [f"{n} {s}" for n in range(4) for s in NOTES]
    )
    with pytest.raises(KeyboardInterrupt):
        train(corpus, checkpoint=InterruptingCheckpoint(tmp_path / "run", 24), **options)
    assert completed_epochs == [1]
    model = train(corpus, checkpoint=tmp_path / "run", workers=3, **options)
    assert completed_epochs == [1, 2, 3]
    expected = train(corpus, sample=0)
    assert model.running_training_loss == pytest.approx(expected.running_training_loss, rel=0.01)


def test_checkpoint_loads_as_a_model_and_resumes(tmp_path):
    path = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train_word2vec(checkpoint=InterruptingCheckpoint(path, 4))
    model = Word2Vec.load(path)
    assert len(model.wv.most_similar("waa")) == 10
    model.train(SENTENCES, total_examples=400, epochs=3, compute_loss=True, checkpoint=path)
    assert_models_equal(model, train_word2vec())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 3}, "window was 20 and is now 3"),
        ({"notes": NOTES[::-1]}, "other corpus"),
        ({"method": "paper"}, "method was 'default'"),
    ],
)
def test_checkpoint_of_another_run_is_rejected_and_unchanged(change, message, tmp_path):
    train_from_texts(checkpoint=(path := tmp_path / "run"))
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        train_from_texts(checkpoint=path, **change)
    assert path.read_bytes() == before


def test_failed_update_is_rolled_back_and_can_be_retried(tmp_path):
    model = train_from_texts(NOTES[:50], checkpoint=tmp_path / "first")
    model.definitions |= {"wca": "wcb wcc"}
    before = model.wv.vectors.copy(), list(model.wv.index_to_key)
    with pytest.raises(InputError, match="another run"):
        model.update_from_texts(NOTES, checkpoint=tmp_path / "first")
    with pytest.raises(KeyboardInterrupt):
        model.update_from_texts(NOTES, checkpoint=InterruptingCheckpoint(tmp_path / "second", 9))
    np.testing.assert_array_equal(model.wv.vectors, before[0])
    assert model.wv.index_to_key == list(model.wv.key_to_index) == before[1]
    model.update_from_texts(NOTES, checkpoint=tmp_path / "second")
    assert_models_equal(model, train_and_update())


@pytest.mark.parametrize("seed", [1, None])
def test_second_train_call_is_a_different_run(seed, tmp_path):
    model, options = train_word2vec(seed=seed), {"total_examples": 400, "epochs": 1}
    model.train(SENTENCES, checkpoint=tmp_path / "run", **options)
    with pytest.raises(InputError, match="train_count was 1 and is now 2"):
        model.train(SENTENCES, checkpoint=tmp_path / "run", **options)


def test_numeric_settings_accept_strings_as_in_gensim():
    assert Word2Vec(workers="2", window="3", alpha="0.1").workers == 2


def test_saved_model_is_not_overwritten_by_a_checkpoint(tmp_path):
    train_word2vec(checkpoint=tmp_path / "run").save(tmp_path / "model")
    with pytest.raises(InputError, match="checkpoint of no run"):
        train_word2vec(checkpoint=tmp_path / "model")


@pytest.mark.parametrize("train", [train_word2vec, train_from_texts])
@pytest.mark.parametrize(
    ("options", "message"),
    [({"checkpoint": "missing/run"}, "does not exist"), ({"vector_size": 10**6}, "limit is 4,096"),
     ({"window": 0}, "at least 1"), ({"negative": 10**9}, "limit is 10,000"),
     ({"workers": 10**6}, "limit is 4,096"), ({"alpha": float("nan")}, "must be finite"),
     ({"alpha": 0}, "greater than 0"), ({"alpha": -0.01}, "greater than 0"),
     ({"alpha": 25}, "at most 1"), ({"alpha": 1e-9}, "at least 0.0001"),
     ({"min_alpha": -1}, "min_alpha must")],
)  # fmt: skip
def test_invalid_settings_are_rejected_before_reading_the_corpus(train, options, message):
    with pytest.raises(InputError, match=message):
        train((pytest.fail("the corpus was read") for _ in "a"), **options)


@pytest.mark.parametrize("train", [train_word2vec, train_from_texts])
def test_tables_larger_than_memory_are_rejected(train, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 100)
    with pytest.raises(InputError, match="lower vector_size or raise min_count"):
        train(vector_size=4096)


@pytest.mark.parametrize("train", [train_word2vec, train_from_texts])
def test_divergence_raises_and_preserves_the_last_checkpoint(train, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_validate_learning_rate", lambda *_, **__: None)
    with pytest.raises(InputError, match=r"diverged.*alpha"):
        train(alpha=1e20, sample=0, checkpoint=InterruptingCheckpoint(tmp_path / "run"))
    assert np.isfinite(Word2Vec.load(tmp_path / "run").wv.vectors).all()


def test_non_finite_weights_do_not_overwrite_a_model(tmp_path):
    model = train_word2vec()
    model.save(path := tmp_path / "model")
    before, model.syn1neg[-1, -1] = path.read_bytes(), np.nan
    with pytest.raises(InputError, match="not finite"):
        model.save(path)
    assert path.read_bytes() == before


def test_command_resumes_after_sigkill(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("\n".join(NOTES))
    (tmp_path / "terms.csv").write_text("term,definition\nwaa,wab wac\n")
    command = (
        "train-terms notes.txt --definitions terms.csv --vector-size 16 --workers 1 --epochs 3"
    )
    script = """if True:
        import os, signal, sys
        from gensim_clinical import cli
        from gensim_clinical.persistence.checkpoints import Checkpoint
        from gensim_clinical.text.models.checkpointing import TrainingRun
        Checkpoint.is_due = lambda self: True
        TrainingRun.on_epoch_end = lambda self, model: os.kill(os.getpid(), signal.SIGKILL)
        cli.main(sys.argv[1:])
    """
    arguments = f"{command} --out a.model --checkpoint run".split()
    assert subprocess.run([sys.executable, "-c", script, *arguments], check=False).returncode == -9
    assert main(arguments) == 0
    assert "Resuming from run" in capsys.readouterr().err
    assert main(f"{command} --out b.model".split()) == 0
    assert_models_equal(*map(Definition2Vec.load, ["a.model", "b.model"]))
    assert sorted(os.listdir()) == ["a.model", "b.model", "notes.txt", "terms.csv"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("name", "train"), [("word2vec", train_word2vec), ("definition2vec", train_from_texts)]
)
def test_format_2_checkpoint_resumes_within_an_epoch(name, train, tmp_path):
    path = shutil.copy(SAVED / f"{name}-2.checkpoint", tmp_path)
    saved = Word2Vec.load(path)
    state = saved._training_state
    assert (state["epoch"], state["step"] > 0, state["finished"]) == (1, True, False)

    class WeightReplacer(InterruptingCheckpoint, CallbackAny2Vec):
        """Inserts the file's weights, which an earlier kernel trained, at the eighth save."""

        def on_train_begin(self, model):
            self.model = model

        def save(self, write):
            super().save(write)
            if self.save_count == 8:
                for table, source in zip(
                    self.model._get_weights(), saved._get_weights(), strict=True
                ):
                    table[:] = source

    resumed, uninterrupted = InterruptingCheckpoint(path), WeightReplacer(tmp_path / "new")
    model = train(checkpoint=resumed)
    expected = train(checkpoint=uninterrupted, callbacks=[uninterrupted])
    assert resumed.save_count == uninterrupted.save_count - 8
    np.testing.assert_array_equal(model.wv.vectors, expected.wv.vectors)
    np.testing.assert_array_equal(model.syn1neg, expected.syn1neg)
    assert model.epoch_losses[::2] == [saved.epoch_losses[0], expected.epoch_losses[2]]
    # The second epoch includes the losses of the file's chunks, which that kernel computed.
    assert model.epoch_losses[1] == pytest.approx(expected.epoch_losses[1], rel=0.03)
    assert model.random.random() == expected.random.random()


def test_format_2_pickle_and_sidecar_arrays_are_migrated():
    expected = train_from_texts()
    unpickled = pickle.loads((SAVED / "definition2vec-2.pickle").read_bytes())
    for model in unpickled, Definition2Vec.load(SAVED / "definition2vec-2.split"):
        assert set(dir(model)) >= vars(expected).keys() - {"_input_files"}
        assert not vars(model).keys() & Definition2Vec._renamed_attributes.keys()
        np.testing.assert_array_equal(model._item_counts, expected._item_counts)
        np.testing.assert_array_equal(model._definition_tokens, expected._definition_tokens)
        model.update_from_texts(NOTES)
        assert len(model.epoch_losses) == 6


@pytest.mark.parametrize("model_class", [Word2Vec, Definition2Vec])
def test_oscillation_with_finite_weights_is_an_error(model_class):
    sentences = np.random.default_rng(0).zipf(1.3, (100, 100)).astype(str).tolist()
    with pytest.raises(InputError, match=r"mean absolute logit.*alpha, which is 0.7"):
        model_class(sentences, sg=1, alpha=0.7, epochs=2, sample=0, workers=1)


def test_train_validates_the_rates_of_the_call():
    model = Word2Vec([["a", "b"]], min_count=1, vector_size=4)
    with pytest.raises(InputError, match="alpha must"):
        model.train([["a", "b"]], total_examples=1, epochs=1, start_alpha=-0.1)
