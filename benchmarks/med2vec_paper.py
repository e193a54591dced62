"""The Med2Vec paper's tables and figures, on open data or your own visits.

python benchmarks/med2vec_paper.py
python benchmarks/med2vec_paper.py --visits mimic-iv/ --format mimic
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from harness import print_table
from med2vec_paper_data import EXPERIMENT_LOADERS, Experiment, sample_patients
from med2vec_paper_runs import MED2VEC, METHODS, RunCache, compute_scores, measure_epoch_seconds

from gensim_clinical import InputError, Result, read_visits
from gensim_clinical.cli.options import add_plugin_flags, read_grouper
from gensim_clinical.cli.parser import PLUGIN_CALL_ARGUMENT
from gensim_clinical.evaluation.statistics import build_auc_scorer, compute_bootstrap_intervals
from gensim_clinical.evaluation.visits.rules import RULES

TASKS = {"grouped": "recall@30", "exact": "recall@30", "outcome": "auc"}
ITERATIVE_METHODS = ["autoencoder", "skip-gram", "glove", *MED2VEC]
SWEEP = {
    "size": ((50, 400), ["svd", *ITERATIVE_METHODS]),
    "visit_size": ((50, 400), MED2VEC),
    "window": ((3,), MED2VEC),
    "epochs": ((2, 30), ITERATIVE_METHODS),
}


def format_metric(result: Result | None, metric: str, interval: bool = False) -> str:
    if result is None:
        return ""
    bounds = result.intervals.get(metric) if interval else None
    return f"{result.metrics[metric]:.3f}" + (f" ± {np.ptp(bounds) / 2:.3f}" if bounds else "")


def format_paired_difference(result: Result, baseline_result: Result, metric: str) -> str:
    """Format a score difference and its 95% interval from a paired patient bootstrap."""
    patient_indices = np.unique(result.items["patient_number"], return_inverse=True)[1]

    def build_scorer(items):
        if metric == "auc":
            return build_auc_scorer(items["log_odds"], items["label"])
        return lambda weights: np.average(items[metric], weights=weights)

    score_result, score_baseline = build_scorer(result.items), build_scorer(baseline_result.items)

    def compute_difference(sampled_patients):
        weights = np.bincount(sampled_patients, minlength=len(sampled_patients))[patient_indices]
        return {metric: score_result(weights) - score_baseline(weights)}

    all_patients = np.arange(patient_indices.max() + 1)
    low, high = compute_bootstrap_intervals(
        compute_difference, all_patients, resamples=1000, seed=0
    )[metric]
    return f"{compute_difference(all_patients)[metric]:+.3f} ({low:+.3f} to {high:+.3f})"


def print_data_summary(experiment: Experiment) -> None:
    print("Table 1: the data\n")
    rows = []
    for part, visits in ("training", experiment.training), ("held out", experiment.held_out):
        summary = visits.summary()
        counts = summary.patients, summary.visits, summary.visits_per_patient, summary.codes
        sizes = summary.codes_per_visit_95, summary.codes_per_visit_99, summary.codes_per_visit_max
        rows.append((part, *counts, summary.codes_per_visit, ", ".join(map(str, sizes))))
    header = ["Part", "Patients", "Visits", "Per patient", "Codes", "Per visit", "95%, 99%, max"]
    print_table(header, rows)


def print_code_tables(
    experiment: Experiment, methods: list[str], run: RunCache, output_directory: Path | None
) -> None:
    results = {method: run(compute_scores, experiment, method) for method in methods}
    if "Med2Vec, default" in methods:
        results["Med2Vec, default, `beta=0`"] = run(
            compute_scores, experiment, "Med2Vec, default", beta=0
        )
    rows = []
    for name, method_results in results.items():
        for category, result in method_results.get("clusters", {}).items():
            if result:
                details = map(result.details.get, ("keys", "groups", "trained_on_these_groups"))
                scores = format_metric(result, "nmi"), format_metric(result, "ami", interval=True)
                rows.append((category, name, *scores, *details))
    print("Table 3: k-means clusters of code vectors against the grouper\n")
    header = ["Type", "Method", "NMI", "AMI", "Codes", "Groups", "Trained on the groups"]
    print_table(header, sorted(rows, key=lambda row: row[0]))
    for name in filter(MED2VEC.get, methods):
        print(f"Table 5, {name}: the code coordinates that most raise the outcome's score\n")
        print_table(["Coordinate", "Its top codes"], results[name]["coordinates"])
        if output_directory and results[name]["sheet"]:
            path = output_directory / f"{experiment.name}-sheet-{MED2VEC[name]}.csv"
            results[name]["sheet"].to_csv(path)
            print(f"Table 2, {name}: the sheet for experts is {path}\n")


def print_visit_tables(experiment: Experiment, methods: list[str], run: RunCache) -> None:
    results = {method: run(compute_scores, experiment, method) for method in methods}
    if "autoencoder" in methods:
        results["autoencoder, one layer"] = run(compute_scores, experiment, "autoencoder", layers=1)
    first_results = results[methods[0]]
    tasks = [task for task in TASKS if first_results.get(task)]
    for task in tasks:
        print(
            f"{task}:",
            ", ".join(f"{key} {value}" for key, value in first_results[task].details.items()),
            end="\n\n",
        )
        for rule, result in first_results[task].baselines.items():
            results.setdefault(rule, {})[task] = result
    columns = [(task, TASKS[task]) for task in tasks]
    if "grouped" in tasks:
        columns.append(("grouped", "recall@5"))
    print("Figure 3, the basic setting: the next visit and the outcome\n")
    rows = [
        (name, *(format_metric(method_results.get(task), metric, True) for task, metric in columns))
        for name, method_results in results.items()
    ]
    baselines = {
        "vectors": [name for name in results if name not in RULES and name not in MED2VEC],
        "rule": [name for name in RULES if name in results],
    }
    for name in filter(MED2VEC.get, methods):
        for category, baseline_names in baselines.items():
            cells = [
                compare_with_best(results, name, baseline_names, *column) for column in columns
            ]
            rows.append((f"{name}, minus the best {category}", *cells))
    print_table(["Method", *(f"{task} {metric}" for task, metric in columns)], rows)

    if experiment.has_next_visits:
        print("Table 4: Med2Vec trained to predict groups, or exact codes\n")
        print_table(
            ["Method", "Trained on", "grouped recall@30", "outcome auc"],
            (
                (
                    name,
                    label,
                    *format_recall_and_auc(run(compute_scores, experiment, name, **setting)),
                )
                for name in filter(MED2VEC.get, methods)
                for label, setting in (("groups", {}), ("exact codes", {"grouper": None}))
            ),
        )


def compare_with_best(
    results: dict, method: str, baseline_names: list[str], task: str, metric: str
) -> str:
    """Format the difference between `method` and the baseline with the highest `metric`."""
    result = results[method][task]
    candidates = [name for name in baseline_names if results[name].get(task)]
    if not result or not candidates:
        return ""
    best = max(candidates, key=lambda name: results[name][task].metrics[metric])
    return f"{format_paired_difference(result, results[best][task], metric)} {best}"


def format_recall_and_auc(results: dict) -> tuple[str, str]:
    recall = format_metric(results.get("grouped"), "recall@30")
    return recall, format_metric(results.get("outcome"), "auc")


def print_sweep_tables(experiment: Experiment, methods: list[str], run: RunCache) -> None:
    print("Figure 3: grouped recall@30 / outcome auc, with one setting changed\n")
    swept_methods = [method for method in methods if method != "one-hot"]

    def build_row(setting: dict, applicable_methods) -> list[str]:
        results = (
            run(compute_scores, experiment, method, **setting)
            if method in applicable_methods
            else None
            for method in swept_methods
        )
        return [
            " / ".join(format_recall_and_auc(method_results)) if method_results else ""
            for method_results in results
        ]

    changes = [
        ({name: value}, applicable_methods)
        for name, (values, applicable_methods) in SWEEP.items()
        for value in values
    ]
    print_table(
        ["Setting", *swept_methods],
        (
            (
                ", ".join(f"`{key}={value}`" for key, value in setting.items()) or "basic",
                *build_row(setting, applicable_methods),
            )
            for setting, applicable_methods in [({}, swept_methods), *changes]
        ),
    )

    timed_methods = [method for method in methods if method in ITERATIVE_METHODS]
    epochs, fractions = (2, 5, 10, 30), (0.25, 0.5, 1)
    print("Figure 4: the loss's change at an epoch, and CPU seconds for one epoch\n")
    rows = []
    for method in timed_methods:
        loss = run(compute_scores, experiment, method, epochs=max(epochs))["losses"]
        changes = [f"{1 - loss[epoch - 2] / loss[epoch - 1]:+.1%}" for epoch in epochs]
        seconds = [
            f"{run(measure_epoch_seconds, experiment, method, fraction=fraction):.2f}"
            for fraction in fractions
        ]
        rows.append((method, *changes, *seconds))
    header = [
        *(f"Epoch {epoch}" for epoch in epochs),
        *(f"{fraction:.0%} of patients" for fraction in fractions),
    ]
    print_table(["Method", *header], rows)


def load_user_experiment(args: argparse.Namespace, options: dict) -> Experiment:
    if args.format == "table" and args.outcome:
        options.setdefault("outcomes", args.outcome)
    visits = sample_patients(read_visits(args.visits, format=args.format, **options), args.sample)
    label = args.outcome or next(iter([] if visits.outcomes is None else visits.outcomes), None)
    outcome = {"outcome": label, "positive": args.positive, "threshold": args.threshold}
    return Experiment(
        Path(args.visits).name,
        *visits.split(args.held_out),
        outcome if label else {},
        grouper=read_grouper(args.grouper) if args.grouper else "auto",
        evaluate_codes=True,
        sweep=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument(
        "--data", nargs="+", choices=EXPERIMENT_LOADERS, default=list(EXPERIMENT_LOADERS)
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--sample", type=int, metavar="N", help="use this many patients")
    parser.add_argument("--no-sweep", action="store_true", help="only the basic setting")
    parser.add_argument("--out", type=Path, help="directory for rating sheets and cached runs")
    user_data_group = parser.add_argument_group("your own data")
    user_data_group.add_argument("--visits", help="a table, or the directory of a known format")
    user_data_group.add_argument("--format", default="table")
    user_data_group.add_argument("--grouper", **PLUGIN_CALL_ARGUMENT, help="as for train-visits")
    user_data_group.add_argument("--held-out", type=float, default=0.2, metavar="FRACTION")
    user_data_group.add_argument("--outcome", help="by default the first that the reader gives")
    user_data_group.add_argument(
        "--positive", nargs="+", help="the outcome's values that count as positive"
    )
    user_data_group.add_argument(
        "--threshold", type=float, help="the minimum value that counts as positive"
    )
    format_parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    format_parser.add_argument("--format", default="table")
    reader_options = add_plugin_flags(
        parser, "clinical_visit_readers", format_parser.parse_known_args()[0].format
    )
    args = parser.parse_args()

    warnings.filterwarnings("ignore", "left out .* as unknown")  # Coverage counts them.
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    run = RunCache(args.out)
    if args.visits:
        experiments = [load_user_experiment(args, reader_options(args))]
    else:
        experiments = (EXPERIMENT_LOADERS[name](args.sample) for name in args.data)
    for experiment in experiments:
        print(f"## {experiment.name}\n")
        print_data_summary(experiment)
        if experiment.evaluate_codes:
            print_code_tables(experiment, args.methods, run, args.out)
        print_visit_tables(experiment, args.methods, run)
        if experiment.sweep and not args.no_sweep:
            print_sweep_tables(experiment, args.methods, run)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
