"""Definition2Vec on rated pairs: `definition2vec.py [glossaries|fasttext|untuned|ablation]`."""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
import text_data
from gensim.models import FastText
from harness import format_lower_bound, print_table

from gensim_clinical import Definition2Vec, TermTokenizer, Word2Vec, evaluate
from gensim_clinical.evaluation.statistics import compute_bootstrap_intervals, compute_pearson
from gensim_clinical.text.models.methods import METHODS
from gensim_clinical.text.vectors.lookup_presets import LOOKUP_PRESETS

SEEDS = 1, 2, 3
WORKERS = 2
TARGETS = {"UMNSRS-sim": 0.68, "UMNSRS-rel": 0.59}
RARE_COUNT_THRESHOLD = 10  # occurrences in the notes
GLOSSARY = text_data.load_open_glossary()
TOKENIZER = TermTokenizer(GLOSSARY)


def train_definition2vec(notes, seed, **options):
    return Definition2Vec.from_texts(notes, GLOSSARY, workers=WORKERS, seed=seed, **options)


def train_paper_method(notes, seed):
    return train_definition2vec(notes, seed, method="paper")


def train_skip_gram(notes, seed):
    options = {"sg": 1, "epochs": 20, "min_count": 1, "workers": WORKERS, "seed": seed}
    return Word2Vec(map(TOKENIZER, notes), **options)


def train_fasttext(notes, seed):
    options = {"sg": 1, "epochs": 20, "min_count": 1, "workers": WORKERS, "seed": seed}
    return text_data.train_tuned_fasttext(
        FastText, list(map(TOKENIZER, notes)), TOKENIZER, **options
    )


def score_rating_sets(model):
    """Return the pairs, ratings and cosines of each rating set."""
    # Other models have no phrase lookup, so they get the mean of a term's tokens.
    options = {"tokenizer": None if isinstance(model, Definition2Vec) else TOKENIZER}
    return {
        name: evaluate("similarity", model, pairs=name, resamples=0, **options).items
        for name in text_data.RATING_SETS
    }


def compute_correlation(runs, name, *, baseline_runs=(), pair_mask=slice(None)):
    """Return the mean r of `runs` minus that of `baseline_runs`, and its bootstrap interval."""

    def compute_mean_pearson(rows, group):
        correlations = [
            compute_pearson(run[name]["cosine"][rows], run[name]["rating"][rows]) for run in group
        ]
        return np.mean(correlations) if correlations else 0

    def compute_difference(rows):
        return {"r": compute_mean_pearson(rows, runs) - compute_mean_pearson(rows, baseline_runs)}

    rows = np.arange(len(runs[0][name]["rating"]))[pair_mask]
    intervals = compute_bootstrap_intervals(compute_difference, rows, resamples=2000, seed=0)
    return compute_difference(rows)["r"], *intervals["r"]


def format_correlations(runs, **options):
    return [
        "{:.3f} ({:.2f} to {:.2f})".format(*compute_correlation(runs, name, **options))
        for name in text_data.RATING_SETS
    ]


def measure_saved_megabytes(model):
    with tempfile.TemporaryDirectory() as directory:
        model.save(str(Path(directory, "model")))
        return sum(file.stat().st_size for file in Path(directory).iterdir()) / 1e6


def benchmark_glossaries():
    notes = text_data.load_notes("MTSamples")

    def build_row(name):
        glossary = text_data.GLOSSARY_LOADERS[name]()
        start = time.process_time()
        model = Definition2Vec.from_texts(notes, glossary, workers=WORKERS, seed=SEEDS[0])
        seconds, run = time.process_time() - start, score_rating_sets(model)
        results = (evaluate("similarity", model, pairs=pairs, resamples=0) for pairs in run)
        scores = (r.metrics.get("pearson_lookups", r.metrics["pearson"]) for r in results)
        lookup_scores = ", ".join(f"{score:.3f}" for score in scores)
        return name, len(glossary), *format_correlations([run]), lookup_scores, seconds

    header = ["glossary", "concepts", *text_data.RATING_SETS, "lookups only", "CPU seconds"]
    print_table(header, map(build_row, text_data.GLOSSARY_LOADERS))


def benchmark_fasttext():
    notes = text_data.load_notes("MTSamples")
    trainers = {"default": train_definition2vec, "FastText": train_fasttext}
    Word2Vec([["warm", "up"]] * 9)
    runs, seconds = {name: [] for name in trainers}, {name: [] for name in trainers}
    megabytes_by_model = {}
    for seed in SEEDS:
        for name, train in trainers.items():
            start = time.perf_counter()
            model = train(notes, seed)
            seconds[name].append(time.perf_counter() - start)
            runs[name].append(score_rating_sets(model))
            if name not in megabytes_by_model:
                megabytes_by_model[name] = measure_saved_megabytes(model)
    rows = [
        [name, *format_correlations(runs[name]), np.mean(seconds[name]), megabytes_by_model[name]]
        for name in trainers
    ]
    differences = format_correlations(runs["default"], baseline_runs=runs["FastText"])
    rows.append(["difference, paired", *differences, "", ""])
    print_table(["model", *text_data.RATING_SETS, "seconds", "saved MB"], rows)
    ratio = sum(seconds["FastText"]) / sum(seconds["default"])
    correlations = {name: compute_correlation(runs["default"], name)[0] for name in TARGETS}
    target_rows = [
        [name, correlations[name], format_lower_bound(correlations[name], TARGETS[name])]
        for name in TARGETS
    ]
    print_table(
        ["metric", "value", "target"],
        [*target_rows, ["speed-up", ratio, format_lower_bound(ratio, 5)]],
    )
    print_scores_by_frequency(notes, runs)


def print_scores_by_frequency(notes, runs):
    counts = Counter(chain(*map(TOKENIZER, notes)))

    def generate_rows():
        for name in text_data.RATING_SETS:
            items = runs["default"][0][name]
            pairs = map(". ".join, zip(items["term1"], items["term2"], strict=True))
            min_counts = np.array(
                [min(counts[token] for token in TOKENIZER(pair)) for pair in pairs]
            )
            bands = {
                "unseen": min_counts == 0,
                "rare": (min_counts > 0) & (min_counts < RARE_COUNT_THRESHOLD),
                "common": min_counts >= RARE_COUNT_THRESHOLD,
            }
            for band, pair_mask in bands.items():
                correlations = (
                    compute_correlation(group, name, pair_mask=pair_mask) for group in runs.values()
                )
                template = "{:.2f} ({:.2f} to {:.2f})"
                yield (
                    name,
                    band,
                    int(pair_mask.sum()),
                    *(template.format(*values) for values in correlations),
                )

    print_table(["pairs", "rarer term", "count", *runs], generate_rows())


def benchmark_untuned_corpora():
    notes = np.random.default_rng(0).permutation(
        np.array(text_data.load_notes("MTSamples"), object)
    )
    corpora = {
        "250 MTSamples notes": notes[:250],
        "1,000 MTSamples notes": notes[:1000],
        "Ohsumed": text_data.load_notes("Ohsumed"),
    }
    trainers = {
        "default": train_definition2vec,
        "paper": train_paper_method,
        "skip-gram": train_skip_gram,
    }
    rows = (
        [
            corpus,
            name,
            *format_correlations([score_rating_sets(train(texts, seed)) for seed in SEEDS]),
        ]
        for corpus, texts in corpora.items()
        for name, train in trainers.items()
    )
    print_table(["corpus", "model", *text_data.RATING_SETS], rows)


def benchmark_ablation():
    notes = text_data.load_notes("MTSamples")
    ablations = {
        "nothing": ({}, {}),
        "concept vectors and training on definitions": ({"concept_weight": 0}, {}),
        "concepts absent from the notes": ({"max_glossary_tokens": 0}, {}),
        "composition with definitions": ({}, {"beta": 0}),
        "selection of the top 8 words": ({"max_definition_words": None}, {}),
        "wide window and strong subsampling": ({}, {"window": 5, "sample": 1e-3}),
        "stop word limit": ({"max_stop_word_count": float("inf")}, {}),
        "final centring and summation": ({"use_postprocessing": False}, {}),
        "phrase encoder": ({"use_phrase_encoder": False}, {}),
        "fallback to words and spelling": ({"infers_unknown_terms": False}, {}),
    }

    def build_row(name, settings, options):
        presets = LOOKUP_PRESETS if "infers_unknown_terms" in settings else METHODS
        with patch.dict(presets, default=replace(presets["default"], **settings)):
            run = score_rating_sets(train_definition2vec(notes, SEEDS[0], **options))
        return name, *(
            compute_pearson(run[pairs]["cosine"], run[pairs]["rating"]) for pairs in TARGETS
        )

    print_table(
        ["removed", *TARGETS], (build_row(name, *change) for name, change in ablations.items())
    )


if __name__ == "__main__":
    parts = {
        "glossaries": benchmark_glossaries,
        "fasttext": benchmark_fasttext,
        "untuned": benchmark_untuned_corpora,
        "ablation": benchmark_ablation,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
