"""The `evaluate` command."""

import argparse
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...loading import is_keras_file, load_frozen_model, load_model
from ...registry import find_implementation, get_registry
from ..console import initialize_keras, print_result, print_status, show_progress
from ..options import add_plugin_flags, translate_option_names
from ..outputs import validate_output_flag
from ..parser import LIST_ARGUMENT, MODEL_HELP, CommandParser
from ..signatures import get_options
from ..visits import add_visit_arguments, read_input_visits

USAGE = "EVALUATOR MODEL"
_HOOK = "clinical_evaluators"
_KERAS_EVALUATORS = ("caml",)


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("evaluator", help="its name; add --help after the name for its options")
    parser.add_argument("model", help=f"{MODEL_HELP}, or the name of a baseline")
    parser.add_argument("--against", **LIST_ARGUMENT, metavar="MODEL", help="models to compare")
    parser.add_argument(
        "--out", metavar="FILE", help=".json for the scores, or .csv for a row per scored item"
    )
    name = next((text for text in parser.argv if text not in ("--json", "--traceback")), "-")
    if name.startswith("-"):
        names = (entry.name for entry in get_registry().get_implementations(_HOOK))
        parser.epilog = f"Evaluators: {', '.join(names)}."
        return
    convert_flags = add_plugin_flags(parser, _HOOK, name, exclude=("visits", "against"))
    parser.derived_arguments["evaluator_options"] = convert_flags
    if parameter := get_options(find_implementation(_HOOK, name)).get("visits"):
        add_visit_arguments(parser, "--visits", required=parameter.default is parameter.empty)


def run_command(args: argparse.Namespace) -> None:
    from ... import evaluate

    path = validate_output_flag(args, suffixes=[".json", ".csv"]) if args.out else None
    options, model_names = dict(args.evaluator_options), [args.model, *args.against]
    for name in model_names:
        if not _is_baseline_name(name) and not Path(name).exists():
            raise InputError(f"no such file: {name}")
    if getattr(args, "visits", None):
        # The table reader loads the target column without a separate --outcomes flag.
        column = options.get("outcome") or options.get("targets")
        if args.format == "table" and column and "at" not in options:
            args.reader_options.setdefault("outcomes", column)
        options["visits"] = read_input_visits(args)
    evaluator = find_implementation(_HOOK, args.evaluator)
    # Built-in evaluators only encode, which needs no Keras. A plugin's may use any Keras method.
    use_frozen = getattr(evaluator, "__module__", "").startswith("gensim_clinical.evaluation.")
    loads_keras_model = not use_frozen and any(map(is_keras_file, model_names))
    if loads_keras_model or args.evaluator.lower() in _KERAS_EVALUATORS:
        initialize_keras()
    model, *baselines = (_resolve_model(name, use_frozen) for name in model_names)
    against = dict(zip(create_labels(args.against), baselines, strict=True))
    with show_progress("Scoring"), translate_option_names(evaluator):
        result = evaluate(args.evaluator, model, against=against, **options)
    print_result(args, result.to_dict(), str(result))
    if path:
        (result.to_csv if path.suffix == ".csv" else result.save)(path)
        print_status(f"Wrote {path}")


def create_labels(names: list[str]) -> list[str]:
    """Return `names` without their directories, unless that would make them ambiguous."""
    labels = [name if _is_baseline_name(name) else Path(name).name for name in names]
    return labels if len(set(labels)) == len(labels) else names


def _resolve_model(name: str, use_frozen: bool) -> Any:
    """Load the model in the file `name`. A baseline's name is returned unchanged."""
    if use_frozen and is_keras_file(name):
        return load_frozen_model(name)
    return name if _is_baseline_name(name) else load_model(name)


def _is_baseline_name(name: str) -> bool:
    """Return whether `name` has the form of `svd` or `bert:NAME` and is not an existing file."""
    return bool(re.fullmatch(r"[\w-]{2,}(:.+)?", name)) and not Path(name).exists()
