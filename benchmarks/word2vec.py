"""Word2Vec compared with gensim and fastText: `word2vec.py [PART ...]`."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from itertools import product, starmap
from pathlib import Path
from statistics import median

import gensim
import numpy as np
import text_data
from harness import (
    format_lower_bound,
    format_upper_bound,
    measure_best_times,
    print_table,
    time_call,
)

from gensim_clinical import Definition2Vec, Word2Vec, evaluate
from gensim_clinical.glossary.normalization import split_words

WORKERS = 2
ARCHITECTURES = {"skip-gram": 1, "CBOW": 0}
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
CORPUS_FILE = str(Path(TEMPORARY_DIRECTORY.name, "corpus.txt"))


def load_sentences(corpus):
    return [split_words(note) for note in text_data.load_notes(corpus)]


def compute_pearson(model, rating_set):
    return evaluate("similarity", model, pairs=rating_set, resamples=0).metrics["pearson"]


def time_against_gensim(corpus, our_jobs, other_jobs=None, **options):
    """Return the median of three runs of `our_jobs`, and the seconds of each baseline."""
    gensim.utils.save_as_line_sentence(corpus, CORPUS_FILE)
    train_gensim = partial(gensim.models.Word2Vec, workers=WORKERS, **options)
    gensim_jobs = {
        "lists": partial(train_gensim, corpus),
        "file": partial(train_gensim, corpus_file=CORPUS_FILE),
    }
    Word2Vec([["warm", "up"]], **options | {"min_count": 1})
    times, runs = {}, []
    for baseline_jobs in (
        {"lists": gensim_jobs["lists"]},
        {"file": gensim_jobs["file"]},
        other_jobs or {},
    ):
        runs.append(measure_best_times(our_jobs, rounds=1))
        times |= measure_best_times(baseline_jobs, rounds=1)
    times["gensim"] = min(times["lists"], times["file"])
    return times | {name: median(run[name] for run in runs) for name in our_jobs}


def train_fasttext(sg):
    """Train in a new process: below 10 threads, fastText leaves weights uninitialised."""
    gensim_defaults = {"maxn": 0, "t": 1e-3, "lr": 0.025, "thread": WORKERS, "verbose": 0}
    options = {"input": CORPUS_FILE, "model": "skipgram" if sg else "cbow", **gensim_defaults}
    script = f"import fasttext; fasttext.train_unsupervised(**{options})"
    subprocess.run([sys.executable, "-c", script], check=True)


def benchmark_speed():
    glossary = text_data.load_open_glossary()

    def generate_rows():
        for name in text_data.CORPORA:
            corpus = load_sentences(name)
            for architecture, sg in ARCHITECTURES.items():
                our_jobs = {"ours": partial(Word2Vec, corpus, sg=sg, workers=WORKERS)}
                if sg:
                    options = {"definitions": glossary, "epochs": 5, "workers": WORKERS}
                    our_jobs["paper"] = partial(Definition2Vec, corpus, method="paper", **options)
                other_jobs = (
                    {"fastText": partial(train_fasttext, sg)} if find_spec("fasttext") else {}
                )
                seconds = time_against_gensim(corpus, our_jobs, other_jobs, sg=sg)
                baseline_seconds = seconds["lists"], seconds["file"], seconds.get("fastText", "")
                ratio = seconds["gensim"] / seconds["ours"]
                ratio_cells = ratio, format_lower_bound(ratio, 12 if sg else 6)
                yield name, architecture, *baseline_seconds, seconds["ours"], *ratio_cells
                if sg:
                    ratio = seconds["gensim"] / seconds["paper"]
                    ratio_cells = ratio, format_lower_bound(ratio, 3.5)
                    yield (
                        name,
                        "Definition2Vec, paper",
                        *baseline_seconds,
                        seconds["paper"],
                        *ratio_cells,
                    )

    header = "corpus", "model", "gensim, lists", "gensim, file", "fastText", "ours", "speed-up"
    print_table([*header, "target"], generate_rows())


def benchmark_scaling():
    def build_row(name, architecture):
        train = partial(Word2Vec, load_sentences(name), sg=ARCHITECTURES[architecture])
        training_seconds = {1: [], WORKERS: []}

        def train_and_record(workers):
            training_seconds[workers].append(train(workers=workers).total_train_time)

        seconds = measure_best_times(
            {workers: partial(train_and_record, workers) for workers in training_seconds}, rounds=4
        )
        call_speedup, epoch_speedup = (
            seconds[1] / seconds[WORKERS],
            min(training_seconds[1]) / min(training_seconds[WORKERS]),
        )
        return (
            name,
            architecture,
            call_speedup,
            format_lower_bound(call_speedup, 1.7),
            epoch_speedup,
            format_lower_bound(epoch_speedup, 1.7),
        )

    rows = starmap(build_row, product(text_data.CORPORA, ARCHITECTURES))
    print_table(["corpus", "model", "whole call", "target", "epochs alone", "target"], rows)


def benchmark_all_cores():
    """Compare one worker per core with one worker, and with gensim's `corpus_file` mode."""
    core_count = len(os.sched_getaffinity(0))

    Word2Vec([["warm", "up"]] * 9)

    def measure_runs(train, seed_count):
        """Return the median seconds and the mean score of runs with different seeds."""
        runs = (time_call(partial(train, seed=seed)) for seed in range(seed_count))
        results = [(seconds, compute_pearson(model, "UMNSRS-sim")) for model, seconds in runs]
        return median(seconds for seconds, _ in results), np.mean([score for _, score in results])

    def generate_rows():
        for name, copy_count, seed_count in (
            ("MTSamples", 1, 5),
            ("Ohsumed", 1, 5),
            ("Ohsumed", 8, 2),
        ):
            corpus = load_sentences(name) * copy_count
            gensim.utils.save_as_line_sentence(corpus, CORPUS_FILE)
            for architecture, sg in ARCHITECTURES.items():
                (one_seconds, one_score), (all_seconds, all_score) = (
                    measure_runs(partial(Word2Vec, corpus, sg=sg, workers=workers), seed_count)
                    for workers in (1, core_count)
                )
                options = {"corpus_file": CORPUS_FILE, "sg": sg, "workers": core_count}
                _, gensim_seconds = time_call(partial(gensim.models.Word2Vec, **options))
                speedup, gensim_ratio = one_seconds / all_seconds, gensim_seconds / all_seconds
                yield (
                    name if copy_count == 1 else f"{name}, repeated {copy_count} times",
                    architecture,
                    *(one_seconds, all_seconds, speedup, format_lower_bound(speedup, 9)),
                    *(gensim_seconds, gensim_ratio, format_lower_bound(gensim_ratio, 8)),
                    *(one_score, all_score, format_upper_bound(abs(all_score - one_score), 0.01)),
                )

    header = [
        *("corpus", "model", "1 worker", f"{core_count} workers", "speed-up", "target for 16"),
        *(f"gensim, {core_count} workers", "speed-up", "target for 16"),
        *("UMNSRS-sim, 1 worker", f"{core_count} workers", "difference"),
    ]
    print_table(header, generate_rows())


def benchmark_shapes():
    notes = load_sentences("MTSamples")
    words = [word for note in notes for word in note]
    short_sentences = [words[start : start + 10] for start in range(0, len(words), 10)]
    # Each of 500,000 words once, plus 1,000,000 Zipf-distributed tokens.
    rng = np.random.default_rng(0)
    word_ids = np.r_[:500_000, (500_000 ** rng.random(1_000_000)).astype(int) - 1]
    large_vocabulary_corpus = (
        np.char.add("w", rng.permutation(word_ids).astype(str)).reshape(-1, 100).tolist()
    )
    cases = {
        "10-word sentences": (short_sentences, {}),
        "50 dimensions": (notes, {"vector_size": 50}),
        "300 dimensions": (notes, {"vector_size": 300}),
        "15 negatives": (notes, {"negative": 15}),
        "500,000 words": (large_vocabulary_corpus, {"min_count": 1}),
        "100 sentences": (short_sentences[:100], {"min_count": 1}),
    }

    def generate_rows():
        for case, (corpus, options) in cases.items():
            for architecture, sg in ARCHITECTURES.items():
                train = partial(Word2Vec, corpus, workers=WORKERS, sg=sg, **options)
                seconds = time_against_gensim(corpus, {"ours": train}, sg=sg, **options)
                ratio = seconds["gensim"] / seconds["ours"]
                target = format_lower_bound(ratio, 2) if len(corpus) > 100 else ""
                yield case, architecture, seconds["gensim"], seconds["ours"], ratio, target

    print_table(["case", "model", "gensim", "ours", "speed-up", "target"], generate_rows())


def benchmark_quality():
    corpus, rating_sets = load_sentences("MTSamples"), ("UMNSRS-sim", "UMNSRS-rel")

    def compute_mean_scores(train, sg):
        models = (train(corpus, sg=sg, workers=WORKERS, seed=seed) for seed in range(5))
        return np.mean(
            [[compute_pearson(model, name) for name in rating_sets] for model in models], axis=0
        )

    def generate_rows():
        for architecture, sg in ARCHITECTURES.items():
            scores = (
                compute_mean_scores(gensim.models.Word2Vec, sg),
                compute_mean_scores(Word2Vec, sg),
            )
            for name, gensim_score, our_score in zip(rating_sets, *scores, strict=True):
                yield (
                    architecture,
                    name,
                    gensim_score,
                    our_score,
                    format_lower_bound(our_score - gensim_score, -0.015),
                )

    print_table(["model", "pairs", "gensim", "ours", "difference"], generate_rows())


def benchmark_first_run():
    script = "from gensim_clinical import Word2Vec; Word2Vec([['a', 'b']] * 9)"
    gensim_script = script.replace("gensim_clinical", "gensim.models")
    with tempfile.TemporaryDirectory() as cache_directory:
        run = partial(
            subprocess.run, env=os.environ | {"NUMBA_CACHE_DIR": cache_directory}, check=True
        )
        scripts = {"compiling": script, "cached": script, "gensim": gensim_script}
        jobs = {name: partial(run, [sys.executable, "-c", code]) for name, code in scripts.items()}
        print_table(["new process", "seconds"], measure_best_times(jobs, rounds=1).items())


if __name__ == "__main__":
    parts = {
        "speed": benchmark_speed,
        "scaling": benchmark_scaling,
        "all_cores": benchmark_all_cores,
        "shapes": benchmark_shapes,
        "quality": benchmark_quality,
        "first_run": benchmark_first_run,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
