"""Ground-truth groups of keys: semantic types for terms, a grouper's groups for codes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...errors import InputError
from ...glossary.normalization import make_term_key
from .term_lookup import TermLookup

_TYPE_COLUMNS = ("semantic_type", "type", "tui", "sty", "group")


def build_group_lookup(
    lookup: TermLookup, grouper: Any, types: Any
) -> Callable[[str], Sequence[str]]:
    """Return a function from a key to its groups, by default its glossary semantic types."""
    if grouper is not None and types is not None:
        raise InputError("pass grouper= for codes or types= for terms, not both")
    if grouper is not None:
        from ...ehr.codes.groupers import as_grouper

        return as_grouper(grouper)
    if types is not None:
        types_by_key = _read_types(types)
        return lambda key: types_by_key.get(make_term_key(key), ())
    find_concepts = lookup.glossary.concepts_for
    return lambda key: list(
        dict.fromkeys(name for concept in find_concepts(key) for name in concept.semantic_types)
    )


def _read_types(source: Any) -> dict[str, list[str]]:
    from ...tables import Table

    if isinstance(source, Mapping):
        import pandas as pd

        source = pd.DataFrame(list(source.items()), columns=["term", "type"]).explode("type")
    table = Table(source, expect=["term", *_TYPE_COLUMNS])
    column = next((name for name in _TYPE_COLUMNS if name in table), _TYPE_COLUMNS[0])
    types: dict[str, list[str]] = {}
    for term, name in table.rows("term", column):
        if term and name and name not in types.setdefault(key := make_term_key(term), []):
            types[key].append(name)
    return types
