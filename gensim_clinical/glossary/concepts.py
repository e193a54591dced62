"""Concepts, and their fields as tuples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Final, cast

from ..errors import InputError
from ..persistence.class_names import PickledByName

_Strings = tuple[str, ...]
#: The fields of a `Concept`. Plain tuples are much faster to create than instances.
ConceptRow = tuple[str, _Strings, _Strings, _Strings, _Strings]
_FIELD_NAMES = "id", "terms", "definitions", "semantic_types", "codes"
# The index of each field in a `ConceptRow`.
ID: Final = 0
TERMS: Final = 1
DEFINITIONS: Final = 2
SEMANTIC_TYPES: Final = 3
CODES: Final = 4
convert_to_row = attrgetter(*_FIELD_NAMES)


def deduplicate_strings(strings: Iterable[str]) -> _Strings:
    """Return the unique non-empty strings in order. A single string counts as one item."""
    if isinstance(strings, str):
        return (strings,) if strings else ()
    unique_strings = tuple(dict.fromkeys(filter(None, strings)))
    for string in unique_strings:
        if not isinstance(string, str):
            raise TypeError(f"expected strings, got {type(string).__name__}")
    return unique_strings


@dataclass(frozen=True, slots=True)
class Concept(PickledByName):
    """One meaning, with its terms and its definitions.

    Each field but `id` accepts one string or several, and is stored as a tuple without duplicates
    or empty strings.

    Parameters
    ----------
    id
        Identifier, unique within a glossary.
    terms
        Names of the concept, with the preferred term first.
    definitions
        Definition texts.
    semantic_types
        Categories, such as UMLS type identifiers.
    codes
        Code keys in the form `SYSTEM/code`.

    Raises
    ------
    InputError
        If a value is not a string.

    Examples
    --------
    >>> Concept(id="C1", terms=["heart attack", "MI"], definitions="Death of heart muscle.").terms
    ('heart attack', 'MI')
    """

    id: str
    terms: Sequence[str]
    definitions: Sequence[str] = ()
    semantic_types: Sequence[str] = ()
    codes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.id, str):
            raise InputError(
                f"a concept's id must be a string, got {type(self.id).__name__} {self.id!r}"
            )
        for name in _FIELD_NAMES[1:]:
            try:
                if (strings := getattr(self, name)) or type(strings) is not tuple:
                    strings = deduplicate_strings(() if strings is None else strings)
                    object.__setattr__(self, name, strings)
            except (TypeError, ValueError):
                raise InputError(
                    f"the {name} of concept {self.id!r} must be strings, "
                    f"got {_describe_type(getattr(self, name))}"
                ) from None


def _describe_type(value: object) -> str:
    if isinstance(value, list | tuple | set):
        item_types = sorted({type(item).__name__ for item in value})
        return f"{type(value).__name__} of {', '.join(item_types)}"
    return type(value).__name__


def create_concept(row: ConceptRow) -> Concept:
    """Return the concept of a row that came from one, without validating it again."""
    concept = object.__new__(Concept)
    for name, value in zip(_FIELD_NAMES, row):  # noqa: B905
        object.__setattr__(concept, name, value)
    return concept


def merge_rows(*rows: ConceptRow) -> ConceptRow:
    """Combine rows that have the same id."""
    ids, *fields = zip(*rows, strict=True)
    merged = ids[0], *(deduplicate_strings(chain(*field)) for field in fields)
    return cast(ConceptRow, merged)
