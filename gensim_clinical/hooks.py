"""The hook specifications that a plugin can implement.

Each hook returns a mapping from names to callables. A plugin imports heavy libraries only inside
those callables, because all plugins are loaded together.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from . import Concept, Notes, Result, Visits

PROJECT_NAME = "gensim_clinical"

hookspec = pluggy.HookspecMarker(PROJECT_NAME)
hookimpl = pluggy.HookimplMarker(PROJECT_NAME)


class HookSpecifications:
    """A plugin implements any of these as a function or method decorated with `@hookimpl`."""

    @hookspec
    def clinical_definition_sources(self) -> Mapping[str, Callable[..., Iterable["Concept"]]]:
        """Provide sources for `load_glossary`: `(location=None, **options)` returns concepts."""
        raise NotImplementedError

    @hookspec
    def clinical_groupers(self) -> Mapping[str, Callable[..., Callable[[str], Sequence[str]]]]:
        """Provide factories for `load_grouper`.

        `(location=None, **options)` returns a function from a code to the names of its groups.
        """
        raise NotImplementedError

    @hookspec
    def clinical_visit_readers(self) -> Mapping[str, Callable[..., "Visits"]]:
        """Provide readers for `read_visits`: `(location, **options)` returns `Visits`."""
        raise NotImplementedError

    @hookspec
    def clinical_note_readers(self) -> Mapping[str, Callable[..., "Notes | None"]]:
        """Provide readers for `read_notes`.

        `(location, where=)` returns `Notes`, or None if `location` has another format.
        """
        raise NotImplementedError

    @hookspec
    def clinical_evaluators(self) -> Mapping[str, Callable[..., "Result"]]:
        """Provide evaluators for `evaluate`: `(model, **options)` returns a `Result`."""
        raise NotImplementedError
