"""Discovers installed plugins, and looks up their callables by name."""

import difflib
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from .errors import InputError
from .hooks import PROJECT_NAME, HookSpecifications

HOOK_LABELS = {
    "clinical_definition_sources": "definition source",
    "clinical_groupers": "grouper",
    "clinical_visit_readers": "visit reader",
    "clinical_note_readers": "note reader",
    "clinical_evaluators": "evaluator",
}


@dataclass(frozen=True)
class Implementation:
    """A named callable that a plugin provides for a hook."""

    hook: str
    name: str
    plugin: str
    function: Callable[..., Any]


def list_implementations(plugin: Any, plugin_name: str) -> list[Implementation]:
    """Call a plugin's hooks. Raise `InputError` for an unknown hook or an invalid return value."""
    # One manager per plugin, so that an invalid plugin cannot leave others partially registered.
    manager = pluggy.PluginManager(PROJECT_NAME)
    manager.add_hookspecs(HookSpecifications)
    hook_names = ", ".join(HOOK_LABELS)
    try:
        manager.register(plugin() if inspect.isclass(plugin) else plugin, plugin_name)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise InputError(f"{error}; the hooks take no arguments: {hook_names}") from None
    entries = []
    for hook in HOOK_LABELS:
        for functions in getattr(manager.hook, hook)():
            if not hasattr(functions, "items") or not all(
                isinstance(name, str) and callable(function) for name, function in functions.items()
            ):
                raise InputError(
                    f"{hook} of {plugin_name} must return a mapping from name to callable"
                )
            for name, function in functions.items():
                entries.append(Implementation(hook, name, plugin_name, function))
    if not entries:
        raise InputError(f"{plugin_name} provides nothing: mark one of {hook_names} with @hookimpl")
    return entries


class Registry:
    """The implementations of each installed plugin, and the error of each that failed to load."""

    def __init__(self) -> None:
        self.plugins: dict[str, list[Implementation]] = {}
        self.load_errors: dict[str, str] = {}
        for entry_point in entry_points(group=PROJECT_NAME):
            prefix = f"{entry_point.dist.name}:" if entry_point.dist else ""
            name = prefix + entry_point.name
            try:
                self.plugins[name] = list_implementations(entry_point.load(), name)
            except (Exception, SystemExit) as error:
                self.load_errors[name] = message = f"{type(error).__name__}: {error}"
                warnings.warn(f"plugin {name} failed to load: {message}", stacklevel=1)

    def get_implementations(self, hook: str) -> list[Implementation]:
        """Return all implementations of `hook`, sorted by name."""
        entries = (entry for entries in self.plugins.values() for entry in entries)
        matches = (entry for entry in entries if entry.hook == hook)
        return sorted(matches, key=lambda entry: entry.name)


@cache
def get_registry() -> Registry:
    """Return the registry of this process, loading the installed plugins on the first call."""
    return Registry()


def register_plugin(plugin: object, *, name: str | None = None) -> str:
    """Register a plugin in this process without installing it, as in a notebook.

    Parameters
    ----------
    plugin
        A module, class or object with `@hookimpl` functions.
    name
        The plugin's name; by default, the name of the module or class. A plugin that is already
        registered under this name is replaced.

    Returns
    -------
    str
        The name to pass to `unregister_plugin`.

    Raises
    ------
    InputError
        If `plugin` implements no hook or an unknown one, or a hook returns an invalid value.

    Examples
    --------
    >>> from gensim_clinical import hookimpl, load_grouper, register_plugin, unregister_plugin
    >>> class Initials:
    ...     @hookimpl
    ...     def clinical_groupers(self):
    ...         return {"initial": lambda location=None: lambda code: [code[0]]}
    >>> register_plugin(Initials)
    'Initials'
    >>> list(load_grouper("initial")("E11.9"))
    ['E']
    >>> unregister_plugin("Initials")
    """
    name = name or str(getattr(plugin, "__name__", type(plugin).__name__))
    get_registry().plugins[name] = list_implementations(plugin, name)
    return name


def unregister_plugin(name: str) -> None:
    """Remove a plugin from this process.

    Parameters
    ----------
    name
        The name that `register_plugin` returned, or that `gensim-clinical plugins NAME` shows.

    Raises
    ------
    InputError
        If no plugin has this name.

    Examples
    --------
    >>> from gensim_clinical import hookimpl, register_plugin, unregister_plugin
    >>> class Constant:
    ...     @hookimpl
    ...     def clinical_groupers(self):
    ...         return {"constant": lambda location=None: lambda code: ["all"]}
    >>> unregister_plugin(register_plugin(Constant))
    """
    plugins = get_registry().plugins
    if plugins.pop(name, None) is None:
        raise InputError(f"no plugin is named {name!r}; {suggest_names(name, list(plugins))}")


def find_implementation(hook: str, name: str) -> Callable[..., Any]:
    """Return the callable named `name` (case-insensitive). Exactly one plugin must provide it."""
    entries, label = get_registry().get_implementations(hook), HOOK_LABELS[hook]
    matches = [entry for entry in entries if entry.name.lower() == str(name).lower()]
    if len(matches) > 1:
        plugins = " and ".join(entry.plugin for entry in matches)
        raise InputError(f"the {label} {name!r} is provided by {plugins}: remove one")
    if not matches:
        hints = [suggest_names(str(name), [entry.name for entry in entries])]
        hints += [f"plugin {plugin} failed to load" for plugin in get_registry().load_errors]
        raise InputError(f"no {label} is named {name!r}; {'; '.join(hints)}")
    return matches[0].function


def call_implementation(hook: str, name: str, /, *arguments: Any, **options: Any) -> Any:
    """Call the callable named `name`. Raise `InputError` for an unknown or missing option."""
    function = find_implementation(hook, name)
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **options)
    except TypeError as error:
        option_names = ", ".join(list(signature.parameters)[len(arguments) :]) or "none"
        raise InputError(
            f"the {HOOK_LABELS[hook]} {name!r}: {error}; its options are: {option_names}"
        ) from None
    return function(*arguments, **options)


def suggest_names(name: str, known_names: list[str]) -> str:
    """Return a hint that lists the close matches of `name`, or all names if there are none."""
    if matches := difflib.get_close_matches(name.lower(), known_names):
        return f"did you mean {' or '.join(map(repr, matches))}?"
    return f"choose from: {', '.join(known_names) or 'none is installed'}"
