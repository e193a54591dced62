"""The `train-terms` command."""

import argparse

from ...errors import InputError
from ..console import print_excluded_counts, print_result
from ..options import read_definitions, translate_option_names
from ..outputs import create_checkpoint, validate_output_flag
from ..parser import POSITIVE_INTEGER, CommandParser
from ..terms import add_note_arguments, read_input_notes, train_term_model
from ..training import add_training_arguments, get_model_options

USAGE = "NOTES --out FILE"
_MODEL_FLAGS = ("method", "window", "beta", "vector_size", "workers")


def add_arguments(parser: CommandParser) -> None:
    group = add_training_arguments(parser, "where to save the model", _MODEL_FLAGS)
    group.add_argument(
        "--min-notes",
        **POSITIVE_INTEGER,
        help="the minimum number of notes (or patients) for a word that is not in the glossary",
    )
    add_note_arguments(parser)


def run_command(args: argparse.Namespace) -> None:
    path = validate_output_flag(args)
    if path.suffix.lower() in (".keras", ".txt", ".vec", ".bin", ".parquet", ".csv"):
        raise InputError(f"--out must be a gensim model, such as {path.stem}.model; see export")
    checkpoint = create_checkpoint(args)
    notes = read_input_notes(args)
    from gensim.models import Word2Vec

    from ... import Definition2Vec

    flag_names = [*_MODEL_FLAGS, "epochs", "min_notes"]
    options = get_model_options(args, flag_names, Definition2Vec.from_texts, Word2Vec)
    glossary = read_definitions(args.definitions or [["open"]])
    with translate_option_names(Definition2Vec.from_texts):
        model = train_term_model(notes, glossary, **options | {"checkpoint": checkpoint})
    model.save(path)
    checkpoint.remove()
    excluded_counts = {**notes.left_out, **model.left_out}
    print_excluded_counts(excluded_counts)
    result = {
        "model": path,
        "terms": len(model.wv),
        "vector_size": model.vector_size,
        "epochs": model.epochs,
        "concepts": len(glossary),
        "left_out": excluded_counts,
    }
    print_result(args, result, f"Saved vectors for {len(model.wv):,} words and terms to {path}")
