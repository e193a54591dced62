"""Reading visits and training a model on them, for the commands that do either."""

import argparse
from typing import TYPE_CHECKING, Any

from ..registry import find_implementation
from .console import print_status, show_progress
from .options import add_plugin_flags, translate_option_names
from .parser import CommandParser

if TYPE_CHECKING:
    from .. import Visits

_READER_HOOK = "clinical_visit_readers"


def add_visit_arguments(parser: CommandParser, name: str = "visits", **settings: Any) -> None:
    """Add the visits' location, `--format`, and the flags of the reader that `--format` selects.

    Call this last: a reader's flag gets a prefix if the command already has one with its name.
    """
    parser.add_argument(name, help="a table, or the directory of a known format", **settings)
    format_parser = CommandParser(prog=parser.prog, add_help=False)
    for target in parser, format_parser:
        target.add_argument(
            "--format",
            default="table",
            help="table, fhir, mimic, omop, meds, synpuf, med2vec or a plugin's reader; "
            "add --help for its options",
        )
    reader_name = format_parser.parse_known_args(parser.argv)[0].format
    parser.derived_arguments["reader_options"] = add_plugin_flags(parser, _READER_HOOK, reader_name)


def add_label_argument(parser: Any, **settings: Any) -> None:
    """Add `--at` to a parser or an argument group."""
    help_text = (
        "a table of subject_id and prediction_time; the output has a row for each of its rows"
    )
    parser.add_argument("--at", metavar="LABELS", help=help_text, **settings)


def read_input_visits(args: argparse.Namespace) -> "Visits":
    """Return the visits that the arguments of `add_visit_arguments` specify; print a summary."""
    from .. import read_visits

    reader = find_implementation(_READER_HOOK, args.format)
    with show_progress("Reading visits"), translate_option_names(reader):
        visits = read_visits(args.visits, format=args.format, **args.reader_options)
    print_status(visits.summary())
    return visits


def fit_visit_model(model: Any, visits: "Visits", **options: Any) -> dict[str, list[float]]:
    """Call `model.fit` with a progress bar, and return each loss by epoch."""
    import keras

    class ProgressCallback(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            self.description = f"Epoch {epoch + 1} of {self.params['epochs']}"

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            # With steps_per_execution > 1, `batch` can exceed the epoch's last step.
            step_count = self.params["steps"]
            update_progress(self.description, min(batch + 1, step_count), step_count)

    with show_progress("Compiling") as update_progress:
        history = model.fit(visits, verbose=0, callbacks=[ProgressCallback()], **options)
    return dict(history.history)
