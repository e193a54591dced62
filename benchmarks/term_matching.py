"""TermTokenizer compared with spaCy's PhraseMatcher: speed on MTSamples, and recall on BC5CDR.

Run: python benchmarks/term_matching.py (needs spaCy)
"""

import csv
import gzip
from collections import defaultdict

import spacy
from harness import (
    format_lower_bound,
    get_data_directory,
    measure_best_times,
    print_table,
    time_call,
)
from spacy.matcher import PhraseMatcher
from spacy.util import filter_spans
from text_data import load_open_glossary

from gensim_clinical import Concept, Glossary, TermTokenizer, read_notes


class SpacyMatcher:
    """A PhraseMatcher on a blank pipeline, which only tokenizes and matches."""

    def __init__(self, glossary):
        self.nlp = spacy.blank("en")
        self.matcher = PhraseMatcher(self.nlp.vocab, attr="LOWER")
        for concept in glossary:
            self.matcher.add(concept.id, list(self.nlp.tokenizer.pipe(concept.terms)))

    def match_all(self, texts):
        return [self.matcher(document) for document in self.nlp.tokenizer.pipe(texts)]

    def find_concept_ids(self, text):
        """Return the concept ids of each longest match."""
        spans = self.matcher(self.nlp.make_doc(text), as_spans=True)
        ids = defaultdict(set)
        for span in spans:
            ids[span.start, span.end].add(span.label_)
        return [ids[span.start, span.end] for span in filter_spans(spans)]


def build_tokenizer(glossary):
    tokenizer = TermTokenizer(glossary)
    tokenizer("Builds the matcher.")
    return tokenizer


def benchmark_speed(directory):
    glossary = load_open_glossary()
    notes = list(dict.fromkeys(read_notes(directory / "mtsamples/mtsamples.csv.gz")))
    tokenizer, tokenizer_build_seconds = time_call(lambda: build_tokenizer(glossary))
    spacy_matcher, spacy_build_seconds = time_call(lambda: SpacyMatcher(glossary))
    jobs = {
        "ours": lambda: list(map(tokenizer, notes)),
        "spaCy": lambda: spacy_matcher.match_all(notes),
    }
    steps = {
        "Build the matcher": {"ours": tokenizer_build_seconds, "spaCy": spacy_build_seconds},
        "Match, first pass": measure_best_times(jobs, rounds=1),
        "Match, best of 3 more": measure_best_times(jobs, rounds=3),
    }
    rows = []
    for step, seconds in steps.items():
        ratio = seconds["spaCy"] / seconds["ours"]
        target = format_lower_bound(ratio, 5) if step.startswith("Match") else ""
        rows.append([step, seconds["ours"], seconds["spaCy"], ratio, target])
    print_table(["Step", "TermTokenizer (s)", "PhraseMatcher (s)", "Ratio", "Target"], rows)


def read_abstracts(path):
    """Yield each PubTator document's text and the MeSH ids of its gold mentions."""
    for block in gzip.decompress(path.read_bytes()).decode().strip().split("\n\n"):
        title, abstract, *lines = block.splitlines()
        mentions = [cells for line in lines if len(cells := line.split("\t")) >= 6]
        text = f"{title.split('|', 2)[2]} {abstract.split('|', 2)[2]}"
        yield text, [set(cells[5].split("|")) for cells in mentions]


def count_matched_mentions(gold, matches):
    """Count the gold mentions that pair one to one with a match that shares an id."""
    unused = list(matches)
    for ids in gold:
        if match := next((match for match in unused if match & ids), None):
            unused.remove(match)
    return len(matches) - len(unused)


def benchmark_recall(directory):
    with gzip.open(directory / "mesh/mesh2024_descriptor_terms.tsv.gz", "rt") as file:
        rows = csv.DictReader(file, delimiter="\t")
        glossary = Glossary(Concept(row["DescriptorUI"], row["TermName"]) for row in rows)
    documents = list(read_abstracts(directory / "bc5cdr/test_corpus.txt.gz"))
    tokenizer = TermTokenizer(glossary)

    def find_concept_ids(text):
        ids = ({concept.id for concept in tokenizer.concepts(token)} for token in tokenizer(text))
        return list(filter(None, ids))

    matchers = {
        "TermTokenizer": find_concept_ids,
        "PhraseMatcher": SpacyMatcher(glossary).find_concept_ids,
    }
    mention_count = sum(len(gold) for _, gold in documents)
    rows = []
    for name, match in matchers.items():
        pairs = [(gold, match(text)) for text, gold in documents]
        matched_count = sum(count_matched_mentions(*pair) for pair in pairs)
        rows.append(
            [
                name,
                sum(len(matches) for _, matches in pairs),
                matched_count,
                matched_count / mention_count,
            ]
        )
    print_table(
        ["Matcher", "Matches", f"Gold mentions found, of {mention_count:,}", "Recall"], rows
    )


if __name__ == "__main__":
    benchmark_speed(get_data_directory() / "text")
    benchmark_recall(get_data_directory() / "text")
