import inspect
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading

import gensim
import numpy as np
import pytest
from gensim.models.callbacks import CallbackAny2Vec
from gensim.test.utils import lee_corpus_list

from gensim_clinical import Definition2Vec, InputError, Word2Vec
from gensim_clinical.text.corpus import encoded
from gensim_clinical.text.kernel import epoch

SENTENCES = [["chest", "pain", "at", "rest"], ["chest", "tightness", "and", "cough"]] * 10
DEFINITIONS = {"cough": "sudden breath out", "pain": "sudden hurt", "wheeze": "noisy breath"}


@pytest.fixture(params=[Word2Vec, Definition2Vec])
def make_model(request):
    """Runs a test with each of the two model classes."""
    extra = {"definitions": DEFINITIONS} if request.param is Definition2Vec else {}

    def build_model(*args, **options):
        defaults = {"min_count": 1, "vector_size": 8, "sample": 0, "workers": 1, "epochs": 3}
        return request.param(*args, **defaults | extra | options)

    return build_model


class EpochRecorder(CallbackAny2Vec):
    def __init__(self, get_value):
        self.get_value, self.values = get_value, []

    def on_epoch_end(self, model):
        self.values.append(self.get_value(model))


def test_signature_matches_gensim():
    assert inspect.signature(Word2Vec) == inspect.signature(gensim.models.Word2Vec)


@pytest.mark.parametrize(
    "options",
    [{}, {"sample": 0}, {"sample": 30}, {"max_final_vocab": 200}, {"max_vocab_size": 3000},
     {"sorted_vocab": 0}, {"ns_exponent": -0.5}],
    ids=str,
)  # fmt: skip
def test_vocabulary_matches_gensim_before_and_after_an_update(options):
    actual, expected = Word2Vec(**options), gensim.models.Word2Vec(**options)
    for update, part in (False, lee_corpus_list[:150]), (True, lee_corpus_list[150:]):
        for model in actual, expected:
            model.build_vocab(part, update=update)
        assert actual.wv.index_to_key == expected.wv.index_to_key
        assert actual.corpus_total_words == expected.corpus_total_words
        np.testing.assert_array_equal(actual.wv.vectors, expected.wv.vectors)
        np.testing.assert_array_equal(actual.wv.expandos["count"], expected.wv.expandos["count"])
        np.testing.assert_allclose(actual.cum_table, expected.cum_table, atol=1, rtol=0)
        thresholds = [model.wv.expandos["sample_int"] for model in (actual, expected)]
        np.testing.assert_allclose(*thresholds, atol=1, rtol=0)


def test_all_corpus_arguments_give_the_same_vectors(make_model, tmp_path):
    path = tmp_path / "corpus.txt"
    lines = [" ".join(sentence) for sentence in SENTENCES]
    path.write_text("\n".join(lines))
    expected = make_model(SENTENCES).wv.vectors
    stepwise_model = make_model()
    stepwise_model.build_vocab(SENTENCES)
    assert not np.allclose(stepwise_model.wv.vectors, expected)
    stepwise_model.train(corpus_file=path, total_words=stepwise_model.corpus_total_words, epochs=3)
    for model in make_model(corpus_file=path), make_model(map(str.split, lines)), stepwise_model:
        np.testing.assert_array_equal(model.wv.vectors, expected)


def test_exhausted_iterator_raises(make_model):
    model, iterator = make_model(), iter(SENTENCES)
    model.build_vocab(iterator)
    with pytest.raises(ValueError, match="exhausts an iterator"):
        model.train(iterator, total_examples=model.corpus_count, epochs=1)


def test_string_sentences_raise_and_add_no_characters(make_model):
    with pytest.raises(TypeError, match="from_texts"):
        make_model(["chest pain"] * 9)
    model = make_model()
    model.build_vocab(["chest pain"] * 9)
    assert not len(model.wv)
    with pytest.raises(TypeError, match="from_texts"):
        model.train(["chest pain"], total_examples=1, epochs=1)


@pytest.mark.parametrize("length", [10_040, 250_000])
@pytest.mark.parametrize("options", [{"sg": 0}, {"sg": 1}, {"hs": 1, "negative": 0}], ids=str)
def test_every_token_of_a_long_sentence_is_trained(length, options):
    sentence = [f"w{index % 50}" for index in range(length - 1)] + ["last"]
    model = Word2Vec(min_count=1, vector_size=8, sample=0, **options)
    model.build_vocab([sentence])
    before = model.wv["last"].copy()
    assert model.train([sentence], total_examples=1, epochs=1) == (length, length)
    assert not np.array_equal(model.wv["last"], before)


def test_corpus_and_callback_exceptions_propagate(make_model):
    def iter_until_error():
        yield from SENTENCES
        raise OSError("disk")

    with pytest.raises(OSError, match="disk"):
        make_model(iter_until_error())
    with pytest.raises(ZeroDivisionError):
        make_model(SENTENCES, callbacks=[EpochRecorder(lambda _: 1 / 0)])


@pytest.fixture
def default_sigint_handler():
    """A process that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("default_sigint_handler")
def test_sigint_stops_all_threads_within_the_epoch(monkeypatch):
    calls, train = [], epoch.train_chunk

    def interrupt(*job):
        calls.append(job)
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        return train(*job)

    monkeypatch.setattr(epoch, "train_chunk", interrupt)
    thread_count = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        Word2Vec(lee_corpus_list * 8, vector_size=8, workers=2, batch_words=500, epochs=1)
    assert len(calls) < 100  # of over 200
    assert threading.active_count() == thread_count


def test_loss_accumulates_in_float64_for_any_worker_count():
    epoch_losses = []
    for workers in 1, 3:
        losses = EpochRecorder(lambda model: model.get_latest_training_loss())
        options = {"vector_size": 8, "sg": 1, "epochs": 40, "compute_loss": True}
        Word2Vec(lee_corpus_list, workers=workers, callbacks=[losses], **options)
        epoch_losses.append(np.diff(losses.values, prepend=0))
        assert losses.values[-1] > 2**24  # above this, adding 1 does not change a float32
    assert np.min(epoch_losses) > 0
    np.testing.assert_allclose(epoch_losses[0][3:], epoch_losses[1][3:], rtol=0.05)


def test_gensim_loads_exported_keys_with_spaces(make_model, tmp_path):
    model = make_model([["heart attack", "pain"]] * 3)
    model.wv.save_word2vec_format(tmp_path / "vectors.txt", min_patients=1)
    loaded = gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "vectors.txt")
    np.testing.assert_allclose(loaded["heart_attack"], model.wv["heart attack"])


def test_queries_between_epochs_and_updates_use_current_vectors(make_model):
    def check_queries(model):
        for word, cosine in model.wv.most_similar("cough"):
            assert cosine == pytest.approx(model.wv.similarity("cough", word), abs=1e-5)
        return model.wv["cough"].copy()

    recorder = EpochRecorder(check_queries)
    model = make_model(SENTENCES, callbacks=[recorder])
    assert not np.allclose(recorder.values[0], recorder.values[1])
    np.testing.assert_array_equal(recorder.values[-1], model.wv["cough"])
    model.build_vocab([["wheeze", "cough"]], update=True)
    check_queries(model)


def test_one_worker_is_deterministic_for_any_hash_seed():
    script = (
        "from gensim_clinical import Definition2Vec as D, Word2Vec as W\n"
        f"s, o = {SENTENCES}, dict(vector_size=8, workers=1, min_count=1, sample=0)\n"
        f"for m in W(s, **o), D.from_texts(map(' '.join, s), {DEFINITIONS}, min_notes=1, **o):\n"
        "    print(m.wv.index_to_key, m.wv.vectors.tolist())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_spilled_corpus_gives_the_same_vectors_and_leaves_no_file(monkeypatch, tmp_path):
    expected = Word2Vec(lee_corpus_list, vector_size=8, workers=1).wv.vectors
    monkeypatch.setattr(encoded, "MAX_MEMORY_BYTES", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    actual = Word2Vec(lee_corpus_list, vector_size=8, workers=1).wv.vectors
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(ZeroDivisionError):
        Word2Vec(lee_corpus_list, vector_size=8, callbacks=[EpochRecorder(lambda _: 1 / 0)])
    assert not list(tmp_path.iterdir())


def test_gensim_model_loads_and_trains_from_a_read_only_memory_map(tmp_path):
    path = tmp_path / "gensim.model"
    gensim_model = gensim.models.Word2Vec(SENTENCES, min_count=1, vector_size=8, sample=0)
    gensim_model.save(str(path), sep_limit=0)
    model = Word2Vec.load(path, mmap="r")
    assert type(model) is Word2Vec
    assert isinstance(model.wv.vectors, np.memmap)
    model.train(SENTENCES, total_examples=len(SENTENCES), epochs=1)
    assert not np.array_equal(model.wv.vectors, gensim_model.wv.vectors)
    np.testing.assert_array_equal(Word2Vec.load(path).wv.vectors, gensim_model.wv.vectors)


def test_saved_model_refers_to_classes_by_saved_name_only(make_model, tmp_path):
    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    make_model(SENTENCES).save(tmp_path / "model")
    with (tmp_path / "model").open("rb") as file:
        Recorder(file).load()
    project_modules = {
        module for module in modules if module.startswith(("gensim_clinical", "scipy"))
    }
    assert project_modules == {"gensim_clinical.persistence.class_names"}


def test_newer_format_is_rejected(make_model, tmp_path):
    model = make_model(SENTENCES)
    model.format_version += 1
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="upgrade"):
        type(model).load(tmp_path / "model")


def test_failed_save_preserves_the_existing_file(make_model, tmp_path):
    model = make_model(SENTENCES)
    model.save(tmp_path / "model")
    model.comment = threading.Lock()
    with pytest.raises(TypeError):
        model.save(tmp_path / "model")
    assert type(model).load(tmp_path / "model").comment is None
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_training_after_add_vectors_raises(make_model):
    model = make_model(SENTENCES)
    model.wv.add_vectors(["extra"], np.ones((1, 8)))
    with pytest.raises(ValueError, match="update=True"):
        model.train([["extra", "cough"]], total_examples=1, epochs=1)


@pytest.mark.parametrize(("name", "rate"), [("alpha", 0.9), ("min_alpha", 0.8)])
def test_divergence_error_names_the_higher_learning_rate(name, rate):
    with pytest.raises(InputError, match=f"diverged.*lower {name}, which is {rate}"):
        Word2Vec(lee_corpus_list, sg=1, vector_size=8, workers=1, epochs=1, **{name: rate})


def test_update_makes_added_vectors_trainable():
    model = Word2Vec(SENTENCES, vector_size=8, sample=0)
    model.wv.add_vectors(["extra"], np.ones((1, 8)))
    model.build_vocab([["extra", "cough"]] * 5, update=True)
    assert model.train([["extra", "cough"]], total_examples=1, epochs=1) == (2, 2)


def test_fractional_frequencies_are_trainable():
    model = Word2Vec(min_count=0, vector_size=8, sample=0)
    model.build_vocab_from_freq({"chest": 0.5, "pain": 0.25})
    assert model.train([["chest", "pain"]], total_examples=1, epochs=1) == (2, 2)


def test_learning_rate_decays_with_the_fraction_of_the_declared_total(monkeypatch):
    model, rates = Word2Vec(SENTENCES, vector_size=8, alpha=0.1, min_alpha=0), []
    monkeypatch.setattr(epoch, "train_chunk", lambda *job: rates.append(job[4]) or (0, 0))
    model.train(SENTENCES, total_examples=4 * len(SENTENCES), epochs=1)
    assert rates == [pytest.approx((0.1, 0.075))]


def test_save_expands_the_home_directory_and_rejects_a_missing_one(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Word2Vec().save("~/model")
    assert (tmp_path / "model").is_file()
    with pytest.raises(FileNotFoundError):
        Word2Vec().save(tmp_path / "no" / "model")


@pytest.mark.parametrize("options", [{}, {"max_vocab_size": 100}], ids=str)
def test_outputs_do_not_overwrite_the_corpus_file(make_model, options, tmp_path):
    path = tmp_path / "corpus.txt"
    path.write_text("chest pain")
    model = make_model(**options)
    model.build_vocab(corpus_file=str(path))
    for write in model.save, model.wv.save, model.wv.export:
        with pytest.raises(InputError, match="overwrite an input"):
            write(path)
    assert path.read_text() == "chest pain"


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("_check_corpus_sanity", "corpus_iterable corpus_file"),
        ("_clear_post_train", ""),
        ("_get_next_alpha", "epoch_progress cur_epoch"),
        ("_load_specials", "args kwargs"),
        ("_log_epoch_end", "cur_epoch example_count total_examples raw_word_count total_words"),
        ("_scan_vocab", "sentences progress_per trim_rule"),
        ("_train_epoch", "data_iterable cur_epoch total_examples total_words"),
    ],
)
def test_private_gensim_methods_still_exist(name, parameters):
    expected = ["self", *parameters.split()]
    actual = list(inspect.signature(getattr(gensim.models.Word2Vec, name)).parameters)
    assert actual[: len(expected)] == expected


@pytest.mark.parametrize(
    ("name", "value"), [("sample", -1), ("ns_exponent", np.nan), ("ns_exponent", np.inf)]
)
def test_invalid_sampling_setting_is_rejected(make_model, name, value):
    with pytest.raises(InputError, match=f"{name}.*got {value}"):
        make_model(SENTENCES, **{name: value})


@pytest.mark.parametrize("shape", [(), (0,), (7, 8)])
def test_vectors_lockf_of_a_wrong_shape_is_rejected(shape):
    model = Word2Vec(SENTENCES, vector_size=8)
    model.wv.vectors_lockf = np.ones(shape)
    with pytest.raises(InputError, match=r"vectors_lockf must have shape \(1,\) or \(7,\)"):
        model.train(SENTENCES, total_examples=len(SENTENCES), epochs=1)
