"""Time `Definition2Vec.update_from_texts` on 100 notes, with a glossary of 58,225 concepts.

Usage: python benchmarks/glossary_updates.py [CHECKOUT]

CHECKOUT is a directory with another commit of this repository, which is then timed too.
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter, process_time

from harness import get_data_directory, import_checkout, print_comparison, run_in_subprocess

NOTES_PER_UPDATE = 100
DEFAULT_EPOCHS = 19  # what `from_texts` chooses for these notes and this glossary


def time_updates(checkout):
    """Train on the other notes of MTSamples, and return the seconds of each kind of update."""
    package, directory = import_checkout(checkout), get_data_directory() / "text"
    notes = package.read_notes(directory / "mtsamples/mtsamples.csv.gz", column="transcription")
    notes, seconds = list(dict.fromkeys(notes)), {}
    glossary = package.load_glossary("table", directory / "glossary/glossary.csv.gz")
    model = package.Definition2Vec.from_texts(notes[2 * NOTES_PER_UPDATE :], glossary, epochs=1)

    def time_update(name, model, number, epochs):
        model.epochs, wall_start, cpu_start = epochs, perf_counter(), process_time()
        model.update_from_texts(notes[number * NOTES_PER_UPDATE :][:NOTES_PER_UPDATE])
        seconds[f"{name}, epochs={epochs} (s)"] = perf_counter() - wall_start
        seconds[f"{name}, epochs={epochs} (CPU s)"] = process_time() - cpu_start

    with tempfile.TemporaryDirectory() as temporary_directory:
        model.save(path := Path(temporary_directory, "terms.model"))
        for number, epochs in enumerate([1, DEFAULT_EPOCHS]):
            time_update("After training", model, number, epochs)
            time_update("After loading", package.Definition2Vec.load(path), number, epochs)
    return seconds


if __name__ == "__main__":
    checkouts = [None, *sys.argv[1:]]
    print_comparison("Update", *(run_in_subprocess(time_updates, tree) for tree in checkouts))
