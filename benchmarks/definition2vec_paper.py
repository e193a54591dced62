"""The definition2vec paper's Tables 1 to 8, on the open data or on your own notes.

Without --notes it reads Ohsumed, MTSamples and the open glossary from GENSIM_CLINICAL_DATA.
The options that name tables and columns are those of `gensim-clinical evaluate caml`.
"""

import argparse
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import text_data
from gensim.models import KeyedVectors
from harness import get_data_directory, print_table

from gensim_clinical import Definition2Vec, Result, TermTokenizer, evaluate, load_glossary
from gensim_clinical.evaluation.baselines.terms import fasttext, skip_gram, word_glove
from gensim_clinical.evaluation.documents.dataset import read_documents

RATING_SETS = "MiniMayoSRS", "MayoSRS", "UMNSRS-sim", "UMNSRS-rel"
QUERIES = "heart attack", "bipolar disorder"
UNSEEN_QUERIES = "nicotine replacement therapy", "gastric pains"
READER_OPTIONS = "labels", "column", "label", "key", "patient", "split", "category"
CAML_METRICS = {"macro_auc": "Macro AUC", "micro_auc": "Micro AUC", "macro_f1": "Macro F1"}
CAML_METRICS |= {"micro_f1": "Micro F1", "macro_f1_harmonic": "Harmonic F1"}


def train_tuned_fasttext(corpus, options):
    return text_data.train_tuned_fasttext(fasttext, corpus.sentences, corpus.tokenizer, **options)


def make_definition2vec_trainer(method):
    def train(corpus, options):
        glossary = corpus.tokenizer.glossary
        return Definition2Vec.from_texts(corpus.texts, glossary, method=method, **options).wv

    return train


def train_paper_on_all_words(corpus, options):
    options = {"definitions": corpus.tokenizer, "method": "paper", "min_count": 1, **options}
    return Definition2Vec(corpus.sentences, **options).wv


MODELS = {
    "glove": lambda corpus, options: word_glove(corpus.sentences, seed=options["seed"]),
    "skip-gram": lambda corpus, options: skip_gram(corpus.sentences, **options),
    "fasttext": lambda corpus, options: fasttext(corpus.sentences, **options),
    "fasttext-tuned": train_tuned_fasttext,
    "paper": make_definition2vec_trainer("paper"),
    "paper-all-words": train_paper_on_all_words,
    "default": make_definition2vec_trainer("default"),
}


@dataclass
class Corpus:
    """Notes, and the vectors that each model learns from them."""

    name: str
    texts: list[str]
    tokenizer: TermTokenizer
    args: argparse.Namespace
    trained: dict = field(default_factory=dict)

    @cached_property
    def sentences(self):
        return list(map(self.tokenizer, self.texts))

    @cached_property
    def terms(self):
        return list(filter(self.tokenizer.concepts, dict.fromkeys(chain(*self.sentences))))

    def load_or_compute(self, name, compute, load):
        """Return the result of `compute`, cached on disk if --cache is set."""
        if not self.args.cache:
            return compute()
        path = self.args.cache / re.sub(r"[^\w.-]+", "_", f"{self.name} {name}")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            compute().save(str(path))
        return load(str(path))

    def get_vectors(self, model):
        if model not in self.trained:
            options = {"workers": self.args.workers, "seed": self.args.seed}
            self.trained[model] = self.load_or_compute(
                f"{model} seed {self.args.seed}.kv",
                lambda: MODELS[model](self, options),
                lambda path: KeyedVectors.load(path, mmap="r"),
            )
        return self.trained[model]

    def score(self, evaluator, model, settings="", **options):
        def run():
            scored_model = self.get_vectors(model) if model in MODELS else model
            uses_model_tokenizer = hasattr(scored_model, "tokenizer") and (
                evaluator != "caml" or model == "paper"
            )
            tokenizer = None if uses_model_tokenizer else self.tokenizer
            return evaluate(
                evaluator, scored_model, tokenizer=tokenizer, seed=self.args.seed, **options
            )

        name = f"{model} seed {self.args.seed} {evaluator} {settings}.json"
        return self.load_or_compute(name, run, Result.load)


def format_metric(result, metric, *, interval=False):
    text = f"{result.metrics[metric]:.3f}"
    low, high = result.intervals.get(metric, (0, 0))
    return f"{text} ± {(high - low) / 2:.3f}" if interval else text


def print_corpus_statistics(corpora):
    rows = []
    for corpus in corpora:
        tokens = list(chain(*corpus.sentences))
        terms = set(corpus.terms)
        concepts = {concept.id for term in terms for concept in corpus.tokenizer.concepts(term)}
        terms_per_note = round(sum(token in terms for token in tokens) / len(corpus.texts))
        rows.append(
            [corpus.name, len(corpus.texts), len(tokens), len(terms), len(concepts), terms_per_note]
        )
    print("Table 1: the corpora\n")
    print_table(["Corpus", "Notes", "Tokens", "Distinct terms", "Concepts", "Terms per note"], rows)


def print_caml_table(corpus, documents, args):
    options = {"train_size": len(corpus.texts), "k": args.k, "rate": args.rate}
    recall = f"recall@{args.k}"

    def build_row(model):
        result = corpus.score("caml", model, f"{args.k} {args.rate}", notes=documents, **options)
        scores = [
            format_metric(result, metric, interval=metric in ("macro_auc", "macro_f1"))
            for metric in CAML_METRICS
        ]
        counts = result.details["labels"], result.details["epochs"]
        return (
            model,
            *scores,
            format_metric(result, recall),
            format_metric(result, "coverage"),
            *counts,
        )

    print(f"Tables 2 and 3: CAML on {corpus.name}, at rate {args.rate:g}\n")
    header = "Model", *CAML_METRICS.values(), f"R@{args.k}", "Coverage", "Labels", "Epochs"
    print_table(header, map(build_row, args.models))


def print_similarity_table(corpus, models):
    def build_row(model):
        results = [corpus.score("similarity", model, name, pairs=name) for name in RATING_SETS]
        template = "{pearson:.2f} / {pearson_covered:.2f} ({coverage:.0%})"
        return model, *(template.format(**result.metrics) for result in results)

    print(f"Table 4: Pearson's r on {corpus.name}, all pairs / covered pairs (coverage)\n")
    print_table(["Model", *RATING_SETS], map(build_row, models))


def print_clustering_table(corpus, models, types):
    def build_row(model):
        options = {"keys": corpus.terms, "types": types, "glossary": corpus.tokenizer.glossary}
        result = corpus.score("clustering", model, **options)
        grouped_key_count = result.details["keys"] - result.details["without_a_group"]
        scores = [format_metric(result, metric, interval=True) for metric in ("nmi", "ami")]
        return (
            model,
            *scores,
            grouped_key_count,
            result.details["without_a_vector"],
            result.details["k"],
        )

    print(f"Table 5: clusters of the terms of {corpus.name} against semantic types\n")
    print_table(["Model", "NMI", "AMI", "Terms", "Without a vector", "k"], map(build_row, models))


def print_neighbours_table(corpus, models, queries, title):
    rows = []
    for query in queries:
        for model in models:
            wv = corpus.get_vectors(model)
            tokenizer = None if hasattr(wv, "tokenizer") else corpus.tokenizer
            result = evaluate("neighbours", wv, queries=query, tokenizer=tokenizer, resamples=0)
            rows.append([query, model, ", ".join(result.items["neighbour"]).replace("_", " ")])
    print(f"{title} in {corpus.name}\n")
    print_table(["Query", "Model", "Nearest first"], rows)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for name in ("notes", *READER_OPTIONS):
        add(f"--{name}")
    add("--glossary", nargs="+", metavar="WORD", help="a source and its location: umls META")
    add("--types", help="a table of terms and semantic types, if the glossary has none")
    add("--sizes", nargs="+", default=["1000", "2000", "5000"], help="training documents, or all")
    default_models = [model for model in MODELS if model != "fasttext-tuned"]
    add(
        "--models",
        nargs="+",
        default=default_models,
        help=f"of {', '.join(MODELS)}, bert and bert:NAME",
    )
    add("--tables", nargs="+", type=int, choices=range(1, 9), default=range(1, 9))
    add("--k", type=int, default=8, help="for recall@k")
    add("--rate", type=float, default=1e-4, help="CAML's learning rate")
    add("--workers", type=int, default=1, help="results are reproducible only with 1")
    add("--seed", type=int, default=0)
    add("--cache", type=Path, help="cache directory for vectors and scores; use one per corpus")
    args = parser.parse_args()
    if args.notes and not args.glossary:
        parser.error("--notes needs --glossary")
    if unknown := [name for name in args.models if name.split(":")[0] not in (*MODELS, "bert")]:
        parser.error(f"no such model: {', '.join(unknown)}")
    return args


def main():
    args = parse_arguments()
    tokenizer = TermTokenizer(
        load_glossary(*args.glossary) if args.glossary else text_data.load_open_glossary()
    )
    name, notes, types, unlabelled = "Notes", args.notes, args.types, []
    if not notes:
        directory = get_data_directory() / "text"
        name, notes = "Ohsumed", directory / text_data.CORPORA["Ohsumed"][0]
        types = types or directory / "semantic_types/semantic_types.csv.gz"
        unlabelled = [Corpus("MTSamples", text_data.load_notes("MTSamples"), tokenizer, args)]
    reader_options = {
        option: value for option in READER_OPTIONS if (value := getattr(args, option))
    }
    documents = read_documents(notes, seed=args.seed, **reader_options)
    texts = [document.text for document in documents.train]
    sizes = sorted(
        {len(texts) if size == "all" else min(int(size), len(texts)) for size in args.sizes}
    )
    samples = [Corpus(f"{name} {size:,}", texts[:size], tokenizer, args) for size in sizes]
    large_corpora = [*unlabelled, samples[-1]]
    models, tables = [model for model in args.models if model in MODELS], set(args.tables)

    if 1 in tables:
        print_corpus_statistics([*unlabelled, *samples])
    for corpus in samples if tables & {2, 3} else ():
        print_caml_table(corpus, documents, args)
    for corpus in large_corpora if 4 in tables else ():
        print_similarity_table(corpus, models)
    for corpus in large_corpora if 5 in tables else ():
        print_clustering_table(corpus, models, types)
    for corpus in (*large_corpora, *samples[:-1][:1]) if tables & {6, 7} else ():
        print_neighbours_table(corpus, models, QUERIES, "Tables 6 and 7: neighbours")
    if 8 in tables:
        print_neighbours_table(
            large_corpora[0],
            models,
            UNSEEN_QUERIES,
            "Table 8: neighbours of the paper's unseen terms",
        )


if __name__ == "__main__":
    main()
