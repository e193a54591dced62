"""The `train-visits` command."""

import argparse

from ..parser import CommandParser
from ..visit_training import add_visit_training_arguments, train_visit_model

USAGE = "VISITS --out FILE.keras"
_MODEL_FLAGS = ("method", "window", "beta", "code_size", "visit_size")


def add_arguments(parser: CommandParser) -> None:
    add_visit_training_arguments(parser, _MODEL_FLAGS)


def run_command(args: argparse.Namespace) -> None:
    train_visit_model(args, "Med2Vec", _MODEL_FLAGS)
