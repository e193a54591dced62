"""Accuracy and speed of `Definition2Vec.link_terms`.

Usage: python benchmarks/term_linking.py {bc5cdr,speed,abbreviations} [MODEL]

Without MODEL, one is trained on MTSamples. The part `speed` needs the extra `bert`.
"""

import gzip
import sys
import time
import zlib
from random import Random

import pandas as pd
import text_data
from harness import get_data_directory, print_table

from gensim_clinical import Definition2Vec, evaluate
from gensim_clinical.evaluation.baselines.sentence_encoder import SentenceVectors

SENTENCE_ENCODER_SAMPLE_SIZE = 3000
# Each query with the accepted forms of its meaning. The list is model-labelled.
EXAMPLES = {
    "htn": "hypertension|hypertensive disorder",
    "SOB": "dyspnea|shortness of breath",
    "afib": "atrial fibrillation",
    "CABG": "coronary artery bypass( graft(ing)?| surgery)?|coronary bypass",
    "lasix": "furosemide",
}
ABBREVIATIONS = {
    "CHF": "(congestive )?heart failure",
    "copd": "chronic obstructive (pulmonary|lung) disease",
    "MI": "myocardial infarction|heart attack",
    "uti": "urinary tract infections?",
    "DVT": "deep (vein|venous) thrombosis",
    "PE": "pulmonary embol(ism|us)",
    "CVA": "stroke( disorder)?|cerebrovascular accident",
    "tia": "transient ischemic attack",
    "gerd": "gastroesophageal reflux( disease)?",
    "CKD": "chronic (kidney|renal) disease",
    "esrd": "end stage (renal|kidney) (disease|failure)|stage 5 chronic kidney disease",
    "DM": "diabetes( mellitus)?",
    "CAD": "coronary artery (disease|disorder)",
    "BPH": "benign prostatic hyper(plasia|trophy)",
    "osa": "obstructive sleep apnea( syndrome)?",
    "EKG": "electrocardio(gram|graphy)",
    "EGD": "esophagogastroduodenoscopy|upper endoscopy",
    "CXR": "chest (x ray|radiograph)",
}
BRAND_NAMES = {
    "coumadin": "warfarin",
    "tylenol": "acetaminophen|paracetamol",
    "lipitor": "atorvastatin",
    "zofran": "ondansetron",
    "plavix": "clopidogrel",
    "synthroid": "levothyroxine|l thyroxine",
    "prilosec": "omeprazole",
    "norvasc": "amlodipine",
    "ativan": "lorazepam",
    "keppra": "levetiracetam",
    "eliquis": "apixaban",
    "glucophage": "metformin",
}


def load_test_mentions(mesh):
    """Return two thirds of BC5CDR's distinct test mentions that are no MeSH name.

    The defaults were tuned on the other third.
    """
    with gzip.open(get_data_directory() / "text/bc5cdr/test_corpus.txt.gz", "rt") as file:
        rows = [fields[3:6] for line in file if len(fields := line.rstrip("\n").split("\t")) >= 6]
    mentions = pd.DataFrame(rows, columns=["mention", "kind", "concept"])
    texts = mentions["mention"].str.lower()
    is_name = texts.isin({term.lower() for concept in mesh for term in concept.terms})
    is_descriptor = mentions["concept"].isin({concept.id for concept in mesh})
    is_test = texts.map(lambda text: zlib.crc32(text.encode()) % 3 > 0)
    return mentions[is_descriptor & ~is_name & ~texts.duplicated() & is_test]


def benchmark_bc5cdr(model):
    mesh, rows = text_data.load_mesh_tables(include_permuted_terms=False), []
    for kind, mentions in load_test_mentions(mesh).groupby("kind"):
        pairs = list(zip(mentions["mention"], mentions["concept"], strict=True))
        result = evaluate("linking", model, pairs=pairs, glossary=mesh)
        for name, scores in {"link_terms": result, **result.baselines}.items():
            cells = (
                "{:.3f} ({:.2f} to {:.2f})".format(
                    scores.metrics[metric], *scores.intervals[metric]
                )
                for metric in ("accuracy@1", "accuracy@5")
            )
            rows.append([kind, len(pairs), name, *cells])
    print_table(["mentions", "count", "linker", "accuracy at 1", "accuracy at 5"], rows)


def benchmark_speed(model):
    mesh = text_data.load_mesh_tables(include_permuted_terms=False)
    names = [term for concept in mesh for term in concept.terms]
    jobs = {
        "phrase encoder": (model.wv.phrase_encoder.encode, names),
        "all-MiniLM-L6-v2": (
            SentenceVectors().encode_texts,
            Random(0).sample(names, SENTENCE_ENCODER_SAMPLE_SIZE),
        ),
    }
    rows = []
    for name, (encode, texts) in jobs.items():
        start = time.process_time()
        encode(texts)
        seconds = time.process_time() - start
        rows.append([name, len(texts), seconds, len(texts) / seconds])
    print_table(["encoder", "names", "CPU seconds", "names per second"], rows)


def benchmark_abbreviations(model):
    def has_meaning(terms, pattern):
        texts = pd.Series(terms, dtype="string").str.lower().str.replace(r"[\W_]+", " ", regex=True)
        return bool(texts.str.fullmatch(pattern).any())

    def score_queries(queries):
        links = model.link_terms(queries.keys()).groupby("query")["term"].agg(list)
        for query, pattern in queries.items():
            neighbors = dict(model.wv.most_similar(query, topn=5)) if query in model.wv else {}
            yield query, has_meaning(list(neighbors), pattern), has_meaning(links[query], pattern)

    rows = []
    groups = {"examples": EXAMPLES, "abbreviations": ABBREVIATIONS, "brand names": BRAND_NAMES}
    for name, queries in groups.items():
        results = list(score_queries(queries))
        missed = [query for query, *hits in results if not any(hits)]
        counts = (sum(result[column] for result in results) for column in (1, 2))
        rows.append([name, len(queries), *counts, len(queries) - len(missed), ", ".join(missed)])
    print_table(["queries", "count", "nearest terms", "links", "either", "missed"], rows)


def main(part, model_path=None):
    benchmark, glossary_name = {
        "bc5cdr": (benchmark_bc5cdr, "open and MeSH"),
        "speed": (benchmark_speed, "open and MeSH"),
        "abbreviations": (benchmark_abbreviations, "open"),
    }[part]
    if model_path:
        model = Definition2Vec.load(model_path)
    else:
        glossary = text_data.GLOSSARY_LOADERS[glossary_name]()
        model = Definition2Vec.from_texts(text_data.load_notes("MTSamples"), glossary)
    benchmark(model)


if __name__ == "__main__":
    main(*sys.argv[1:])
