"""Reading notes and training Definition2Vec, for the commands that do either."""

import argparse
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from .console import show_progress
from .parser import CommandParser
from .signatures import group_values, parse_assignments

if TYPE_CHECKING:
    from .. import Definition2Vec, Glossary, Notes


def add_note_arguments(parser: CommandParser) -> None:
    parser.add_argument("notes", help="a table, a directory of text files, or one note per line")
    group = parser.add_argument_group("the notes")
    group.add_argument("--column", help="the text column, if there are several candidates")
    group.add_argument(
        "--patient",
        metavar="COLUMN",
        help="the column of patient ids; by default, one named like patient_id or MRN",
    )
    group.add_argument("--category", nargs="+", help="select notes of these categories")
    group.add_argument("--where", nargs="+", default=[], metavar="COLUMN=VALUE", help="select rows")
    group.add_argument(
        "--one-per", choices=["line", "file"], help="the unit of a note in text files"
    )


def read_input_notes(args: argparse.Namespace) -> "Notes":
    """Return the notes that the arguments of `add_note_arguments` specify."""
    from .. import read_notes

    return read_notes(
        args.notes,
        column=args.column,
        patient=args.patient,
        category=args.category,
        where=group_values(parse_assignments(args.where)),
        one_per=args.one_per,
    )


def train_term_model(
    notes: Iterable[str], glossary: "Glossary", **options: Any
) -> "Definition2Vec":
    """Call `Definition2Vec.from_texts` with a progress bar."""
    from .. import Definition2Vec

    with show_progress("Reading notes") as update_progress:
        options = {
            "compute_loss": True,
            "callbacks": [_ProgressCallback(update_progress)],
            **options,
        }
        return Definition2Vec.from_texts(notes, glossary, **options)


class _ProgressCallback:
    """A gensim callback that advances the progress bar once per epoch."""

    def __init__(self, update_progress: Callable[..., None]) -> None:
        self.update_progress = update_progress
        self.epoch = 0

    def on_epoch_begin(self, model: Any) -> None:
        self.update_progress(f"Training for {model.epochs} epochs", self.epoch, model.epochs)
        self.epoch += 1

    def on_epoch_end(self, model: Any) -> None:
        pass

    on_train_begin = on_train_end = on_epoch_end
