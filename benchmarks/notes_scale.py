"""Simulated notes, from Parquet to a trained epoch to encoded output, each size in a new process.

Usage: python benchmarks/notes_scale.py DIRECTORY [MILLIONS OF TOKENS ...] [--encode]

The notes are written to DIRECTORY once, outside the timing, and reused by later runs. `--encode`
times only `write_vectors`, with one model for all sizes, which is also kept in DIRECTORY.
"""

import argparse
import re
from pathlib import Path
from time import process_time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import StageTimer, print_scaling_table, run_in_subprocess
from text_data import load_notes, load_open_glossary

import gensim_clinical

SENTENCES_PER_NOTE = 50
NOTES_PER_PATIENT = 5
TOKENS_PER_ROW_GROUP = 32_000_000
ENCODING_MODEL_TOKENS = 8_000_000
SYLLABLES = pa.array([first + second for first in "bcdfghklmnprstvz" for second in "aeiou"])
STRING_TYPE = pa.string()


class NoteSimulator:
    """Generates notes from shuffled MTSamples sentences, terms, numbers and invented words."""

    def __init__(self, seed):
        concepts, text = load_open_glossary(), " ".join(load_notes("MTSamples"))
        sentences = list(dict.fromkeys(re.findall(r"[^.]{10,400}\.", text)))
        tokenizer = gensim_clinical.TermTokenizer(concepts)
        self.rng = np.random.default_rng(seed)
        self.lengths = np.array([len(tokenizer(sentence)) for sentence in sentences])
        self.sentences = pa.array(sentences)
        self.words = pa.array(dict.fromkeys(re.findall(r"\b[a-z]{6,}\b", text)))
        self.terms = pa.array(self.rng.permutation([concept.terms[0] for concept in concepts]))

    def generate_words(self, numbers):
        """Map each number to a nearly unique word: a real word's prefix and three syllables."""
        syllable_codes, word_indices = np.divmod(numbers, len(self.words))
        syllables = [SYLLABLES.take(syllable_codes // 80**position % 80) for position in range(3)]
        return concatenate_strings(
            pc.utf8_slice_codeunits(self.words.take(word_indices), 0, 6), *syllables
        )

    def generate_insertions(self, count):
        """Return the text after each sentence: a term, a measurement, a rare word or nothing."""
        rng = self.rng
        ranks = (len(self.terms) ** rng.random(count)).astype(int) - 1
        candidates = [
            self.terms.take(ranks),
            pa.array(rng.lognormal(4, 2.5, count).astype(int)).cast(STRING_TYPE),
            self.generate_words(rng.zipf(1.1, count)),  # unbounded vocabulary, as in Heaps' law
            "",
        ]
        return pc.choose(rng.choice(4, count, p=[0.2, 0.2, 0.25, 0.35]), *candidates)

    def generate_table(self, token_count, patient_count):
        """Return a table of notes with at least `token_count` tokens."""
        rng = self.rng
        count = int(token_count / (SENTENCES_PER_NOTE * (self.lengths.mean() + 0.6)))
        sizes = rng.integers(1, 2 * SENTENCES_PER_NOTE, count)
        sentences = self.sentences.take(rng.integers(len(self.sentences), size=sizes.sum()))
        pieces = concatenate_strings(sentences, " ", self.generate_insertions(len(sentences)), ";")
        body = pc.binary_join(pa.ListArray.from_arrays(np.r_[0, sizes.cumsum()], pieces), " ")
        patient = rng.integers(patient_count, size=count)
        record = pa.array(10_000_000 + patient).cast(STRING_TYPE)
        day = pa.array(rng.integers(10_000, 20_000, count, np.int32), pa.date32()).cast(STRING_TYPE)
        order = pa.array(rng.integers(10**9, size=count)).cast(STRING_TYPE)
        name = pc.utf8_capitalize(self.generate_words(patient * 7919 + 10**9))
        heading = "Patient: ", name, ", MRN ", record, ", order ", order, ", seen ", day, ".\n\n"
        return pa.table({"patient_id": record, "text": concatenate_strings(*heading, body)})


def concatenate_strings(*parts):
    return pc.binary_join_element_wise(*parts, "")


def write_notes(path, token_count, seed=0):
    simulator, row_group_count = NoteSimulator(seed), -(-token_count // TOKENS_PER_ROW_GROUP)
    patient_count = token_count // (14 * SENTENCES_PER_NOTE * NOTES_PER_PATIENT)
    with pq.ParquetWriter(
        path, pa.schema({"patient_id": STRING_TYPE, "text": STRING_TYPE})
    ) as writer:
        for _ in range(row_group_count):
            writer.write_table(
                simulator.generate_table(token_count // row_group_count, patient_count)
            )


class TrainingTimer(StageTimer):
    """A gensim callback that times vocabulary building and training separately."""

    def on_train_begin(self, model):
        self.end_stage("Read, tokenize and build the vocabulary")

    def on_train_end(self, model):
        self.end_stage("Train one epoch")

    def on_epoch_begin(self, model):
        pass

    on_epoch_end = on_epoch_begin


def write_vectors(model, path):
    """Encode the notes in `path`, and return their number."""
    source = gensim_clinical.read_notes(path, patient="patient_id")
    model.write_vectors(source, vectors_path := path.with_suffix(".vectors.parquet"))
    vector_count, note_count = (pq.read_metadata(file).num_rows for file in (vectors_path, path))
    if vector_count != note_count:
        raise SystemExit(f"{vector_count:,} vectors were written for {note_count:,} notes")
    return note_count


def train_encoding_model(directory):
    """Train on simulated notes of its own, and keep a few for the warm-up of `run_encoding`."""
    write_notes(path := directory / "encoding-notes.parquet", ENCODING_MODEL_TOKENS, seed=1)
    source = gensim_clinical.read_notes(path, patient="patient_id")
    model = gensim_clinical.Definition2Vec.from_texts(source, load_open_glossary(), epochs=1)
    pq.write_table(pq.read_table(path)[:100], directory / "warm-up.parquet")
    model.save(directory / "encoding.model")


def run_encoding(path):
    model = gensim_clinical.Definition2Vec.load(path.with_name("encoding.model"))
    write_vectors(model, path.with_name("warm-up.parquet"))  # imports, and the model's caches
    timer, cpu_start = StageTimer(), process_time()
    note_count = write_vectors(model, path)
    timer.end_stage("Write a vector for each note")
    return {"Notes": note_count, "CPU time (s)": process_time() - cpu_start, **timer.get_metrics()}


def run_pipeline(path):
    timer = TrainingTimer()
    train, concepts = gensim_clinical.Definition2Vec.from_texts, load_open_glossary()
    source = gensim_clinical.read_notes(path, patient="patient_id")
    timer.end_stage("Import, and load the glossary")
    model = train(source, concepts, epochs=1, callbacks=[timer])
    model.save(path.with_suffix(".model"))
    timer.end_stage("Save the model")
    note_count = write_vectors(model, path)
    timer.end_stage("Write a vector for each note")
    return {
        "Tokens": model.corpus_total_words,
        "Notes": note_count,
        "Words and terms learned": len(model.wv),
        "Rare words excluded": model.left_out["rare words"],
        **timer.get_metrics(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("millions", type=int, nargs="*", default=[32, 320])
    parser.add_argument("--encode", action="store_true")
    args = parser.parse_args()
    sizes = [size * 1_000_000 for size in args.millions]
    paths = {size: args.directory / f"notes-{size}.parquet" for size in sizes}
    if args.encode and not (args.directory / "encoding.model").exists():
        run_in_subprocess(train_encoding_model, args.directory)
    run = run_encoding if args.encode else run_pipeline
    print_scaling_table(paths, write_notes, run, max_gigabytes=3)


if __name__ == "__main__":
    main()
