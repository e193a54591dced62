"""Time `gensim-clinical similar` on a saved Definition2Vec, including start-up.

Usage: python benchmarks/term_lookups.py DIRECTORY

The models are trained outside the timing, and cached in DIRECTORY.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from random import Random

from harness import format_upper_bound, measure_best_times, print_table, run_in_subprocess
from text_data import load_notes, load_open_glossary

from gensim_clinical import Concept, Definition2Vec, Glossary

CONCEPT_COUNTS = {"Open glossary": 58_225, "UMLS's size": 300_000}
NAMES_PER_CONCEPT = 12
QUERIES = {
    "a term of the notes": "Chest pain",
    "its plural": "heart attacks",
    "a glossary term in no note": "kuru",
    "a phrase of known words": "painful swollen left knee",
    "a misspelt word": "pnuemonia",
    "a phrase with a misspelt word": "severe diabetic nefropathy flare",
}


def generate_concepts(size):
    """Yield the open glossary, then generated concepts up to a total of `size`."""
    open_concepts, rng = list(load_open_glossary()), Random(0)
    words = [word for concept in open_concepts for word in concept.terms[0].split()]
    yield from open_concepts
    for number in range(len(open_concepts), size):
        template = rng.choice(open_concepts)
        names = (
            " ".join([*rng.choices(words, k=2), template.terms[0]])
            for _ in range(NAMES_PER_CONCEPT)
        )
        yield Concept(f"G{number}", list(names), template.definitions)


def train_model(path, size):
    Definition2Vec.from_texts(
        load_notes("MTSamples"), Glossary(generate_concepts(size)), epochs=1
    ).save(path)


def run_similar_command(path, query):
    command = sys.executable, "-m", "gensim_clinical", "similar", path, query
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main(directory):
    paths = {size: Path(directory, f"glossary-{size}.model") for size in CONCEPT_COUNTS.values()}
    for size, path in paths.items():
        if not path.exists():
            run_in_subprocess(train_model, path, size)
    rows = []
    for description, query in QUERIES.items():
        seconds = measure_best_times(
            {path: partial(run_similar_command, path, query) for path in paths.values()}
        )
        rows.append(
            [
                f"{description}: `{query}`",
                *seconds.values(),
                format_upper_bound(max(seconds.values()), 3),
            ]
        )
    rows.append(
        ["The model's size (MB)", *(path.stat().st_size // 10**6 for path in paths.values())]
    )
    print_table(["Query", *CONCEPT_COUNTS, "Target"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
