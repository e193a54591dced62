"""Corpora, rating sets and the FastText baseline shared by the text benchmarks."""

from collections import defaultdict
from functools import cache
from itertools import chain

import pandas as pd
from harness import get_data_directory

from gensim_clinical import Glossary, load_glossary, read_notes
from gensim_clinical_plugins.sources.mesh import Descriptor, build_concepts

CORPORA = {
    "MTSamples": ("mtsamples/mtsamples.csv.gz", "transcription"),
    "Ohsumed": ("ohsumed/ohsumed.jsonl.gz", "text"),
}
RATING_SETS = "UMNSRS-sim", "UMNSRS-rel", "MayoSRS"


@cache
def load_notes(corpus: str) -> list[str]:
    """Return the distinct notes of `corpus`."""
    path, column = CORPORA[corpus]
    return list(dict.fromkeys(read_notes(get_data_directory() / "text" / path, column=column)))


def load_open_glossary() -> Glossary:
    return load_glossary("table", get_data_directory() / "text/glossary/glossary.csv.gz")


def load_mesh_tables(include_permuted_terms: bool = True) -> Glossary:
    """Return MeSH from its tables of terms, tree numbers and actions, which lack scope notes."""

    def read_table(name):
        path = get_data_directory() / f"text/mesh/{name}.tsv.gz"
        return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)

    def group_values(table, column):
        values = defaultdict(list)
        for descriptor_id, value in zip(table["DescriptorUI"], table[column], strict=True):
            values[descriptor_id].append(value)
        return values

    table = read_table("mesh2024_descriptor_terms")
    headings = dict(zip(table["DescriptorUI"], table["DescriptorName"], strict=True))
    is_permuted = table["IsPermutedTermYN"] == "Y"
    terms = group_values(table[~is_permuted], "TermName")
    permuted_terms = group_values(table[is_permuted & include_permuted_terms], "TermName")
    tree_numbers = group_values(read_table("mesh_tree_numbers"), "TreeNumber")
    action_ids = group_values(read_table("mesh_pharmacological_actions"), "PharmActionUI")
    descriptors = [
        Descriptor(
            id=descriptor_id,
            terms=[heading, *terms[descriptor_id]],
            permuted_terms=permuted_terms[descriptor_id],
            tree_numbers=tree_numbers[descriptor_id],
            action_names=[headings.get(id_, "") for id_ in action_ids[descriptor_id]],
        )
        for descriptor_id, heading in headings.items()
    ]
    return Glossary(build_concepts(descriptors))


GLOSSARY_LOADERS = {
    "open and MeSH": lambda: load_glossary("open") | load_mesh_tables(include_permuted_terms=False),
    "open": lambda: load_glossary("open"),
    "benchmark": load_open_glossary,
}


def train_tuned_fasttext(train, sentences, tokenizer, **options):
    """Train FastText with definitions, a wide window and centred vectors.

    `train` must return a FastText model or its vectors.
    """
    definition_sentences = [
        [term, *tokenizer(" ".join(concept.definitions))]
        for term in dict.fromkeys(chain(*sentences))
        for concept in tokenizer.concepts(term)
    ]
    model = train(sentences + definition_sentences, window=15, sample=1e-4, **options)
    wv = getattr(model, "wv", model)
    mean = wv.vectors.mean(axis=0)
    wv.vectors -= mean
    wv.vectors_ngrams -= mean
    return model
