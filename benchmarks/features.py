"""Time every public call and command on a small and a large input.

Usage: python benchmarks/features.py [AREA ...] [--sizes small large] [--keep DIRECTORY]

Standard output is Markdown, and standard error has every time. The exit status is 1 if a public
name, method, plugin or command is in no area.
"""

import argparse
import os
import shutil
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import features_text
import features_visits
from features_data import SIZES, write_inputs
from features_timer import DryRun, FeatureTimer, list_public_features
from harness import print_table

CACHE_NAME = "cache"


def time_start(timer):
    """Start-up, and first uses, which fill the run's cache directory for the other areas."""
    timer.time_command("--help")
    timer.time_command("train-visits --help", note="with `--help`")
    timer.time_command("plugins")
    for name in "Visits", "Definition2Vec", "CodeVectors", "Med2Vec":
        timer.time_import(name)
    timer.run_untimed(lambda: shutil.rmtree(Path("..", CACHE_NAME), ignore_errors=True))
    timer.time_command("demo --out demo", note="first use")
    command = "train-terms notes.parquet --epochs 1 --out open.model"
    timer.time_command(command, note="first use of the default glossary")


AREAS = {
    area.__name__.removeprefix("time_"): area
    for area in (time_start, *features_text.AREAS, *features_visits.AREAS)
}
#: These areas run on the first size only.
FIXED_SIZE_AREAS = "start", "resources"


def list_untimed_features(areas):
    """Return the public features that none of `areas` names. This runs no feature."""
    dry_run = DryRun()
    for area in areas:
        area(dry_run)
    return sorted(list_public_features() - dry_run.features)


def print_times(timer, size_names, min_seconds):
    """Print a table of all commands, and one of the calls that took at least `min_seconds`."""
    columns = [f"{name.capitalize()}{unit}" for name in size_names for unit in ("", ", CPU")]
    for interface, threshold in ("Command", 0), ("Call", min_seconds):
        rows = []
        for label, times in timer.seconds[interface].items():
            if max(wall_seconds for wall_seconds, _ in times.values()) >= threshold:
                values = [value for name in size_names for value in times.get(name, (None, None))]
                rows.append([label, *("" if value is None else f"{value:.2f}" for value in values)])
        print_table([interface, *columns], rows)
    print(f"The other {len(timer.seconds['Call']) - len(rows)} calls take under {min_seconds:g} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"{', '.join(AREAS)}; terms needs notes first")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--keep", type=Path, help="a directory that caches the inputs between runs")
    parser.add_argument("--min-seconds", type=float, default=2, help="omit faster calls")
    options = parser.parse_args()
    if unknown_names := set(options.areas) - set(AREAS):
        parser.error(f"no area is named {min(unknown_names)!r}")
    warnings.simplefilter("ignore", UserWarning)
    untimed_features = list_untimed_features(AREAS.values())  # this also imports every module
    timer = FeatureTimer()
    with tempfile.TemporaryDirectory() as temporary_directory, redirect_stdout(sys.stderr):
        root = Path(options.keep or temporary_directory).resolve()
        for size_name in options.sizes:
            if not (root / size_name).exists():
                write_inputs(root / size_name, SIZES[size_name])
        os.environ["GENSIM_CLINICAL_CACHE"] = str(root / CACHE_NAME)
        for name in options.areas or AREAS:
            for timer.size_name in options.sizes[: 1 if name in FIXED_SIZE_AREAS else None]:
                with chdir(root / timer.size_name):
                    AREAS[name](timer)
    print_times(timer, options.sizes, options.min_seconds)
    if untimed_features:
        sys.exit(f"no area times {', '.join(untimed_features)}")


if __name__ == "__main__":
    main()
