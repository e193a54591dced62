"""The arguments and the procedure that `train-visits` and `train-history` share."""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from ..errors import InputError
from ..persistence.checkpoints import Checkpoint
from ..persistence.class_names import resolve_class
from .console import initialize_keras, print_result, print_status
from .options import read_definitions, read_grouper
from .outputs import create_checkpoint, validate_output_flag
from .parser import PLUGIN_CALL_ARGUMENT, POSITIVE_INTEGER, CommandParser, get_specified_arguments
from .training import add_training_arguments, get_model_options
from .visits import add_visit_arguments, fit_visit_model, read_input_visits


def add_visit_training_arguments(parser: CommandParser, flag_names: Sequence[str]) -> None:
    """Add the shared arguments, and a flag for each of the model's options `flag_names`."""
    group = add_training_arguments(parser, "where to save the model, ending in .keras", flag_names)
    parser.add_argument(
        "--grouper",
        **PLUGIN_CALL_ARGUMENT,
        help="a grouper, its location and its options, as in 'atc level=3'; repeat to combine. "
        "ICD codes get groups and definitions by default: disable either with 'none'",
    )
    group.add_argument("--batch-size", **POSITIVE_INTEGER)
    group.add_argument(
        "--validation", type=float, metavar="FRACTION", help="hold out this fraction of patients"
    )
    add_visit_arguments(parser)


def train_visit_model(args: argparse.Namespace, class_name: str, flag_names: Sequence[str]) -> None:
    """Read the visits, then train and save a model of the public class `class_name`."""
    from ..ehr.training.cluster import Cluster, create_gpu_scope

    cluster = Cluster.from_environment()
    if cluster and cluster.index:  # only the chief writes, so the directories need not exist here
        path, checkpoint = None, Checkpoint("unused.keras")
    else:
        path = validate_output_flag(args, suffixes=[".keras"])
        checkpoint = create_checkpoint(args, [".keras"])
    if args.validation is not None and not 0 < args.validation < 1:
        raise InputError(f"--validation must be between 0 and 1, got {args.validation}")
    options: dict[str, Any] = {}
    if args.grouper:
        options["grouper"] = read_grouper(args.grouper)
    if args.definitions:
        is_disabled = args.definitions == [["none"]]
        options["definitions"] = None if is_disabled else read_definitions(args.definitions)

    with ExitStack() as stack:
        if cluster:  # join before reading, whose duration can differ greatly between workers
            worker_count = len(cluster.addresses)
            print_status(f"Worker {cluster.index} is waiting for all {worker_count} to start")
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
            stack.enter_context(cluster.join_workers())
        visits = read_input_visits(args)
        result: dict[str, Any] = {"model": path, "visits": asdict(visits.summary())}
        if grouper := options.get("grouper"):
            coverage = grouper.coverage(visits)
            print_status(coverage)
            result["groups"] = asdict(coverage) | {"ungrouped": len(coverage.ungrouped)}
        held_out = None
        if args.validation:
            visits, held_out = visits.split(args.validation, seed=args.seed or 0)

        initialize_keras()
        model_class = resolve_class(class_name)
        if not cluster:
            stack.enter_context(create_gpu_scope())
        options |= get_model_options(args, flag_names, model_class.from_visits)
        model = model_class.from_visits(visits, **options)
        fit_options = get_specified_arguments(args, ["epochs", "batch_size"])
        history = fit_visit_model(
            model, visits, validation_data=held_out, checkpoint=checkpoint, **fit_options
        )
    message = "The chief saves the model"
    if path:
        model.save(path)
        checkpoint.remove()
        message = f"Saved vectors for {len(model.wv):,} codes to {path}"
    losses = ", ".join(f"{name} {values[-1]:.3f}" for name, values in history.items())
    print_result(args, result | {"history": history}, f"Last epoch: {losses}\n{message}")
