"""How often a lookup corrects a misspelling, and how often it replaces a correctly spelled word.

Usage: python benchmarks/term_spelling.py [MODEL]

Without MODEL, one is trained on MTSamples with the benchmark glossary.
"""

import re
import sys
from random import Random
from string import ascii_lowercase

import text_data
from harness import print_table

from gensim_clinical import Definition2Vec

SAMPLE_SIZE = 3000
MIN_MISSPELLED_LENGTH = 8


def list_unseen_mesh_words(model):
    """Return MeSH's words of 5 or more letters that are in neither the notes nor the glossary."""

    def find_words(texts):
        return set(re.findall("[a-z]{5,}", " ".join(texts).lower()))

    glossary_texts = (text for item in model.definitions for text in item.terms + item.definitions)
    known_words = find_words(glossary_texts) | find_words(model.wv.index_to_key)
    mesh = text_data.load_mesh_tables(include_permuted_terms=False)
    return sorted(find_words(term for concept in mesh for term in concept.terms) - known_words)


def misspell_word(word, rng):
    """Apply a deletion, transposition, insertion or substitution, with equal probability."""
    index, letter = rng.randrange(len(word)), rng.choice(ascii_lowercase)
    head, tail = word[:index], word[index:]
    edits = tail[1:], tail[1:2] + tail[0] + tail[2:], letter + tail, letter + tail[1:]
    misspelling = head + rng.choice(edits)
    return misspelling if misspelling != word else misspell_word(word, rng)


def classify_lookups(wv, queries):
    """Return the percentages of `queries` that are corrected, otherwise resolved and rejected."""
    sources = [{part.source for part in wv.parts(query)} for query in queries]
    corrected_count = sum("spelling" in found for found in sources)
    rejected_count = sources.count(set())
    counts = corrected_count, len(queries) - corrected_count - rejected_count, rejected_count
    return [f"{count / len(queries):.1%}" for count in counts]


def main(model_path=None):
    if model_path:
        model = Definition2Vec.load(model_path)
    else:
        notes, glossary = text_data.load_notes("MTSamples"), text_data.load_open_glossary()
        model = Definition2Vec.from_texts(notes, glossary)
    wv, rng = model.wv, Random(1)
    queries = {"correctly spelled MeSH words that the model lacks": list_unseen_mesh_words(model)}
    for name, keys in {"notes": wv.index_to_key, "definitions": wv.definition_words}.items():
        words = [key for key in keys if key.isalpha() and len(key) >= MIN_MISSPELLED_LENGTH]
        queries[f"misspelled words of the {name}"] = [misspell_word(word, rng) for word in words]
    rows = (
        [name, *classify_lookups(wv, rng.sample(words, SAMPLE_SIZE))]
        for name, words in queries.items()
    )
    print_table(["Queries", "Corrected", "Resolved as written", "`KeyError`"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
