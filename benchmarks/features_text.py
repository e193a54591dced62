"""The areas of features.py for glossaries, notes and vectors. Each runs among its input files."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from features_timer import format_flags

import gensim_clinical as gc

QUERIES = {"a term of the notes": "Patients", "a phrase": "old patients", "a typo": "pateints"}
#: The number of calls that are timed together for a function of one term, code or token.
ITEM_COUNT = 1000
#: The number of notes for the term baselines, the transformer and `find_mentions`.
SAMPLE_NOTE_COUNT = 2000


def time_glossaries(timer):
    time_call = timer.time_call
    files = {"obo": "terms.obo", "umls": "META", "mesh": "mesh.xml", "wikipedia": "wikipedia.xml"}
    for name, path in (files | {"table": "terms.csv"}).items():
        glossary = time_call("load_glossary", name, path)
    time_call("check_source", "obo", "terms.obo")
    time_call("Glossary.save", glossary, "terms.glossary")
    time_call("Glossary.load", "terms.glossary")
    time_call("Glossary.__or__", glossary, glossary)
    time_call("Glossary.filter", glossary, lambda concept: concept.definitions)
    time_call("Glossary.concepts_at", glossary, range(len(glossary)))
    definitions = {concept.terms[0]: concept.definitions for concept in glossary}
    time_call("Glossary.of", definitions)
    terms = list(islice(definitions, ITEM_COUNT))
    time_call("Concept", "C1", each=terms)
    for name in "define", "concepts_for":
        time_call(f"Glossary.{name}", glossary, each=terms)
    tokenizer = time_call("TermTokenizer", glossary)
    for name in "concepts", "meanings":
        time_call(f"TermTokenizer.{name}", tokenizer, each=terms)


def time_notes(timer):
    """Reading and training. The glossary is a table if small, and the default one if large."""
    time_call = timer.time_call
    for path in "notes", "fhir", "notes.parquet":
        texts = time_call("read_notes", path)
    for name in "with_patients", "with_metadata":
        time_call(f"Notes.{name}", timer.run_untimed(lambda: gc.read_notes("notes.parquet")))
    time_call("read_metamap", "metamap")
    source = timer.run_untimed(Path("glossary.txt").read_text)
    glossary = timer.run_untimed(lambda: gc.load_glossary(*source.split()))
    tokenizer = timer.run_untimed(lambda: gc.TermTokenizer(glossary))
    tokens = time_call("TermTokenizer.__call__", tokenizer, each=texts, note="every note")
    time_call("TermTokenizer.find_mentions", tokenizer, each=texts[:SAMPLE_NOTE_COUNT])
    time_call("Glossary.coverage", glossary, texts)
    time_training_stages(timer, "Word2Vec", tokens, sg=1)
    # Each of these rebuilds the glossary's rows, which `from_texts` times at full size.
    sample = timer.run_untimed(lambda: gc.Glossary(islice(glossary, ITEM_COUNT)))
    time_training_stages(timer, "Definition2Vec", tokens, definitions=sample)
    for name in "skip_gram", "fasttext", "word_glove":
        time_call(name, tokens[:SAMPLE_NOTE_COUNT], epochs=1)

    timer.time_command(f"train-terms notes.parquet --glossary {source} --epochs 1 --out t.model")
    model = time_call("Definition2Vec.from_texts", texts, glossary, epochs=1)
    time_call("Definition2Vec.save", model, "terms.model")
    time_call("Definition2Vec.update_from_texts", model, texts[:100], note="100 notes")
    transformer = time_call("Definition2VecTransformer", sample, epochs=1)
    for name in "fit", "fit_transform", "transform":
        time_call(f"Definition2VecTransformer.{name}", transformer, texts[:SAMPLE_NOTE_COUNT])


def time_training_stages(timer, class_name, tokens, **options):
    """Time the stages of gensim's constructor separately, and then a vocabulary update."""
    model = timer.time_call(class_name, workers=2, **options)

    def time_method(name, *arguments, **options):
        timer.time_call(f"{class_name}.{name}", model, *arguments, **options)

    time_method("build_vocab", tokens, keep_raw_vocab=True)
    time_method("train", tokens, total_examples=len(tokens), epochs=1)
    time_method("predict_output_word", ["patients"])
    time_method("make_cum_table")
    if class_name == "Word2Vec":
        time_method("save", "words.model")
        timer.time_call("Word2Vec.load", "words.model")
        timer.time_call("Word2Vec.reset_from", timer.run_untimed(gc.Word2Vec), model)
    time_method("prepare_vocab", update=True)
    time_method("prepare_weights", update=True)
    time_method("update_weights")
    time_method("init_weights")


def time_terms(timer):
    """The uses of the model that `time_notes` saved."""
    time_call = timer.time_call
    model = time_call("Definition2Vec.load", "terms.model")
    wv = model.wv
    for note, query in QUERIES.items():
        time_call("TermVectors.most_similar", wv, query, note=note)
    timer.time_command("similar terms.model patients", note="a term of the notes")
    timer.time_command("similar terms.model pateints", note="a typo")
    time_call("TermVectors.most_similar_unseen", wv, "patients")
    keys = wv.index_to_key[:ITEM_COUNT]
    for name in "get_index", "get_vector", "parts":
        time_call(f"TermVectors.{name}", wv, each=keys)
    # A model without a phrase encoder, as of the small glossary, can only infer a known word.
    term = "nephrocardiopathies" if wv.phrase_encoder else "pateints"
    for note in "first call", "next call":
        time_call("TermVectors.infer_vector", wv, term, note=note)
    time_call("Definition2Vec.explain", model, "old patients")
    time_call("Explanation", "patients", 1.0, 0.0, 0.0, [])

    mentions = timer.run_untimed(lambda: pd.read_csv("mentions.csv")["mention"])
    time_call("Definition2Vec.link_terms", model, ["heart atack"], note="first query")
    time_call("Definition2Vec.link_terms", model, ["astma"], note="next query")
    time_call("Definition2Vec.link_terms", model, mentions, note="every mention")
    timer.time_command("link terms.model 'heart atack'", note="one query")
    time_call("evaluate", "linking", model, pairs="mentions.csv")
    glossary = timer.run_untimed(lambda: gc.load_glossary("table", "terms.csv"))
    time_call(
        "Definition2Vec.link_terms", model, mentions, glossary=glossary, note="another glossary"
    )

    texts = timer.run_untimed(lambda: list(gc.read_notes("notes.parquet")))
    for name in "encode", "encode_batches":
        time_call(f"Definition2Vec.{name}", model, texts)
    time_call("Definition2Vec.write_vectors", model, texts, "note-vectors.parquet")
    timer.time_command("encode-notes terms.model notes.parquet --out note-vectors.parquet")

    options = {"pairs": "pairs.csv"}
    time_call("evaluate", "similarity", model, **options)
    timer.time_command(f"evaluate similarity terms.model {format_flags(options)}")
    time_call("check_evaluator", "similarity", model, **options)
    time_call("evaluate", "neighbours", model, queries="pain", types="types.csv.gz", note="a term")
    options = {"notes": "notes.parquet", "train_size": 200, "epochs": 1}
    time_call("evaluate", "caml", model, **options, note="200 training notes")
    result = time_call("evaluate", "clustering", model, types="types.csv.gz", note="terms")
    time_call("Result.to_dict", result)
    time_call("Result.to_csv", result, "result.csv")
    time_call("Result.save", result, "result.json")
    time_call("Result.load", "result.json")
    time_call("Report.save", time_call("Report", model, result, note="terms"), "terms.html")
    timer.time_command("report terms.model --out terms.html", note="terms")

    time_call("TermVectors.check_unedited", wv)
    time_call("TermVectors.renew", wv, timer.run_untimed(lambda: wv.glossary_vectors.copy))
    time_call("TermVectors.settle", wv)
    time_call("TermVectors.sort_by_descending_frequency", timer.run_untimed(gc.Definition2Vec).wv)


def time_vectors(timer):
    time_call = timer.time_call
    wv = time_call("load_vectors", "keys.bin", note="binary")
    time_call("Vectors.fill_norms", wv)
    for name in "most_similar", "most_similar_cosmul", "distances", "describe":
        time_call(f"Vectors.{name}", wv, "key1")
    timer.time_command("similar keys.bin key1", note="plain vectors")
    time_call("Vectors.closer_than", wv, "key1", "key2")
    time_call("Vectors.vectors_for_all", wv, wv.index_to_key[:1000], note="1,000 keys")
    time_call("Vectors.cosine_similarities", wv["key1"], wv.vectors)
    time_call("evaluate", "neighbours", wv, queries=wv.index_to_key[:100], note="100 keys")
    for format in "parquet", "binary", "text", "projector":
        time_call("Vectors.export", wv, f"export.{format}", format=format, note=format)
    timer.time_command("export keys.bin --out keys.parquet")
    time_call("load_vectors", "export.text", note="text")
    time_call("Vectors.save_word2vec_format", wv, "saved.bin", binary=True)
    time_call("Vectors.load_word2vec_format", "saved.bin", binary=True)
    time_call("Vectors.save", wv, "keys.kv")
    time_call("Vectors.load", "keys.kv")
    time_call("Vectors.as_keras_embedding", wv)
    time_call("Lookup.__call__", time_call("Lookup", wv), [wv.index_to_key] * 10)
    time_call("Vectors.add_vector", wv, "new key", np.ones(100))
    time_call("Vectors.add_vectors", wv, wv.index_to_key, wv.vectors, replace=True)


AREAS = time_glossaries, time_notes, time_terms, time_vectors
