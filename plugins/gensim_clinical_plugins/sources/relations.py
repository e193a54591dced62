"""An ontology's relations as definition text."""

from collections.abc import Iterable


def join_related_names(names: Iterable[str]) -> str:
    """Return the names of parents or actions as one definition, with a sentence per name."""
    return " ".join(f"{name.rstrip('.')}." for name in dict.fromkeys(names) if name)
