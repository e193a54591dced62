"""Runs the calls and commands of features.py by name, and finds the public names that it omits."""

import inspect
import resource
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial, reduce
from unittest.mock import MagicMock

import gensim_clinical
from gensim_clinical import Notes, datasets, testing
from gensim_clinical.cli.commands import COMMANDS
from gensim_clinical.evaluation.baselines.terms import fasttext, skip_gram, word_glove
from gensim_clinical.evaluation.baselines.visits import train_baseline
from gensim_clinical.registry import HOOK_LABELS, get_registry

#: The hook of the plugin that a function selects, by `format` or else by its first argument.
PLUGIN_HOOKS = {
    "load_glossary": "clinical_definition_sources",
    "load_grouper": "clinical_groupers",
    "read_visits": "clinical_visit_readers",
    "read_notes": "clinical_note_readers",
    "evaluate": "clinical_evaluators",
}


@cache
def get_public_objects():
    """Return the objects of the API page, and the baseline functions that the manual names."""
    modules = gensim_clinical, datasets, testing
    objects = {name: getattr(module, name) for module in modules for name in module.__all__}
    baselines = fasttext, skip_gram, word_glove, train_baseline
    return objects | {function.__name__: function for function in baselines}


def resolve_name(name):
    """Return the public function, class, unbound method or property getter called `name`."""
    first_name, *attribute_names = name.split(".")
    value = reduce(getattr, attribute_names, get_public_objects()[first_name])
    return value.fget if isinstance(value, property) else value


def get_definition_name(value):
    """Return the qualified name of a method, which the classes that inherit it have in common."""
    return f"{value.__module__}.{value.__qualname__}"


def list_public_features():
    """Return every public name, method, built-in plugin and command."""
    features = {*get_public_objects(), *(f"command {name}" for name in COMMANDS)}
    for cls in filter(inspect.isclass, get_public_objects().values()):
        for name, method in inspect.getmembers(cls, inspect.isroutine):
            is_public = name == "__call__" or not name.startswith("_")
            if is_public and str(getattr(method, "__module__", "")).startswith("gensim_clinical"):
                features.add(get_definition_name(method))
    for hook in HOOK_LABELS:
        entries = get_registry().get_implementations(hook)
        features |= {f"{hook} {x.name}" for x in entries if x.plugin.startswith("gensim-clinical:")}
    return features


def format_flags(options):
    return " ".join(
        f"--{name.replace('_', '-')} {shlex.quote(str(value))}" for name, value in options.items()
    )


class DryRun:
    """Records the features that an area names. It runs nothing, and each result is a mock."""

    def __init__(self):
        self.features = set()

    def time_call(self, name, /, *arguments, note="", each=None, **options):
        """Time the public callable `name`, and return its result; for an iterator, a list.

        A method takes its instance as the first argument. With `each`, it is called once per item,
        with the item as its last argument. `note` distinguishes calls with the same name.
        """
        function, label = resolve_name(name), name
        self.features.add(name.partition(".")[0])  # a method also covers its class
        if "." in name:
            self.features.add(get_definition_name(function))
        if name in PLUGIN_HOOKS:
            plugin_name = options.get("format", arguments[0])
            self.features.add(f"{PLUGIN_HOOKS[name]} {plugin_name}")
            label = f'{name}("{plugin_name}")'

        def run_call():
            if each is not None:
                return [function(*arguments, item, **options) for item in each]
            result = function(*arguments, **options)
            return list(result) if isinstance(result, Iterator | Notes) else result

        return self.measure_call("Call", label, note, run_call)

    def time_command(self, command, *, note=""):
        """Time a `gensim-clinical` command line."""
        arguments = shlex.split(command)
        self.features.add(f"command {arguments[0]}")
        label = " ".join(arguments[: 2 if arguments[0] == "evaluate" else 1])
        run_command = partial(run_python, "-m", "gensim_clinical", *arguments)
        self.measure_call("Command", label, note, run_command)

    def time_import(self, name):
        """Time a process that imports the public `name`."""
        code = f"from gensim_clinical import {name}"
        self.measure_call("Call", f"import {name}", "", partial(run_python, "-c", code))

    def run_untimed(self, function):
        """Return the result of `function`, which is not timed."""
        return MagicMock()

    def measure_call(self, interface, label, note, function):
        return self.run_untimed(function)


class FeatureTimer(DryRun):
    """Runs each feature once. `seconds[interface][label][size]` is its wall-clock and CPU time."""

    def __init__(self):
        super().__init__()
        self.seconds, self.size_name = defaultdict(lambda: defaultdict(dict)), ""

    def run_untimed(self, function):
        return function()

    def measure_call(self, interface, label, note, function):
        label = f"`{label}`" + (f", {note}" if note else "")
        start, cpu_start = time.perf_counter(), get_cpu_seconds()
        result = function()
        wall_seconds, cpu_seconds = time.perf_counter() - start, get_cpu_seconds() - cpu_start
        self.seconds[interface][label][self.size_name] = wall_seconds, cpu_seconds
        print(f"{wall_seconds:7.2f} {cpu_seconds:7.2f}  {self.size_name}  {label}", file=sys.stderr)
        return result


def get_cpu_seconds():
    """Return the CPU time of this process and of its finished child processes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run_python(*arguments):
    command = [sys.executable, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{shlex.join(command)} failed:\n{process.stderr}")
