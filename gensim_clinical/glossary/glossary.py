"""A collection of concepts, searchable by term, id or code."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gensim_clinical

from ..errors import InputError
from ..persistence.class_names import PickledByName
from ..persistence.input_files import get_input_files, record_input_files
from .concept_table import encode_concepts
from .concepts import SEMANTIC_TYPES, convert_to_row, create_concept, deduplicate_strings
from .concepts import Concept as Concept
from .coverage import Coverage
from .file_format import (
    FILE_SUFFIX,
    PICKLE_VERSION,
    migrate_pickle_state,
    read_glossary_file,
    write_glossary_file,
)
from .loading import list_source_files, read_source
from .strings import Arrays
from .tables import GlossaryTables
from .union import unite_tables


class Glossary(PickledByName):
    """A collection of concepts, searchable by term, id or code.

    `key in glossary` tests for a term, id or code. `first | second` merges the concepts that have
    the same id. Concepts with the same preferred term, or the same MeSH, RxNorm, SNOMED CT or UMLS
    code, keep their ids and terms and share their definitions.

    Parameters
    ----------
    concepts
        The concepts. Those that have the same id are merged.

    Examples
    --------
    >>> glossary = Glossary([Concept("C1", "Gout", "Urate in a joint.")]) | {"gout": "Arthritis."}
    >>> glossary.define("GOUT")
    'Urate in a joint. Arthritis.'
    """

    #: Whether some terms were taken from notes, so that nothing derived from them may be cached.
    _has_note_text = False
    _tables: GlossaryTables

    def __init__(self, concepts: Iterable[Concept] = ()) -> None:
        if isinstance(concepts, Glossary):
            self._tables, self._has_note_text = concepts._tables, concepts._has_note_text
            record_input_files(self, concepts)
        else:
            self._tables = GlossaryTables(encode_concepts(map(convert_to_row, concepts)))

    @classmethod
    def of(cls, definitions: "Glossary | str | Mapping[str, str]") -> "Glossary":
        """Convert `definitions` to a glossary.

        Parameters
        ----------
        definitions
            A glossary, a `source` for `load_glossary`, or a mapping from term to definition.

        Returns
        -------
        Glossary
            `definitions` itself if it is a glossary.

        Raises
        ------
        InputError
            If `definitions` has any other type.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate in a joint."})
        <Glossary of 1 concepts>
        """
        if isinstance(definitions, Glossary):
            return definitions
        if isinstance(definitions, str | os.PathLike):
            return load_glossary(definitions)
        if isinstance(definitions, Mapping):
            return cls(Concept(str(key), str(key), text) for key, text in definitions.items())
        raise InputError(
            "definitions must be a Glossary, the name of a source or a mapping from key to text, "
            f"not {type(definitions).__name__}"
        )

    def __len__(self) -> int:
        return len(self._tables.rows)

    def __iter__(self) -> Iterator[Concept]:
        return map(create_concept, self._tables.rows)

    def __contains__(self, key: str) -> bool:
        return bool(self._tables.find_concepts(key))

    def __or__(self, other: "Glossary | Mapping[str, str]") -> "Glossary":
        other = Glossary.of(other)
        return _create_glossary(unite_tables(self._tables.rows, other._tables.rows), self, other)

    def __repr__(self) -> str:
        return f"<Glossary of {len(self):,} concepts>"

    def __copy__(self) -> "Glossary":
        return self  # it is immutable, and `__getstate__` omits the input files

    def __deepcopy__(self, memo: object) -> "Glossary":
        return self

    def __getstate__(self) -> dict[str, Any]:
        arrays = self._tables.complete_arrays()
        return {"format": PICKLE_VERSION, "arrays": arrays, "note_text": self._has_note_text}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate_pickle_state(state)
        self._tables = GlossaryTables(state["arrays"])
        self._has_note_text = state.get("note_text", False)

    @property
    def plain_terms(self) -> list[str]:
        """Every term of every concept, with accents and punctuation normalized."""
        return list(self._tables.rows.iter_normalized_terms())

    @property
    def term_index(self) -> Mapping[str, tuple[int, ...]]:
        """A mapping from each term's key to the indices of its concepts."""
        return self._tables.term_index

    def concepts_at(self, positions: Iterable[int]) -> list[Concept]:
        """Return concepts by index.

        Parameters
        ----------
        positions
            Indices in iteration order, such as the values of `term_index`.

        Returns
        -------
        list of Concept
            One concept per index.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate.", "acne": "Spots."}).concepts_at([1])[0].id
        'acne'
        """
        return [create_concept(self._tables.rows[index]) for index in positions]

    def concepts_for(self, key: str) -> Sequence[Concept]:
        """Return the concepts that match `key`.

        Parameters
        ----------
        key
            A concept id, a code key, or a term in any letter case.

        Returns
        -------
        sequence of Concept
            Empty if `key` is unknown.

        Examples
        --------
        >>> Glossary([Concept("C1", ["heart attack", "MI"])]).concepts_for("Heart Attack")[0].id
        'C1'
        """
        return self.concepts_at(self._tables.find_concepts(key))

    def define(self, key: str) -> str:
        """Return all definitions of `key`.

        Parameters
        ----------
        key
            A concept id, a code key, or a term in any letter case.

        Returns
        -------
        str
            The definitions joined by spaces, or "" if there are none.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate in a joint."}).define("Gout")
        'Urate in a joint.'
        """
        definitions = (text for concept in self.concepts_for(key) for text in concept.definitions)
        return " ".join(deduplicate_strings(definitions))

    def filter(
        self,
        keep: Callable[[Concept], object] | None = None,
        *,
        semantic_types: str | Iterable[str] | None = None,
    ) -> "Glossary":
        """Select concepts by predicate and by semantic type.

        Parameters
        ----------
        keep
            Predicate that is true for the concepts to include.
        semantic_types
            Include only concepts that have at least one of these types.

        Returns
        -------
        Glossary
            A new glossary of the concepts that meet both conditions.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate.", "acne": ""}).filter(lambda concept: concept.definitions)
        <Glossary of 1 concepts>
        """
        rows = iter(self._tables.rows)
        if semantic_types is not None:
            selected_types = set(deduplicate_strings(semantic_types))
            rows = (row for row in rows if not selected_types.isdisjoint(row[SEMANTIC_TYPES]))
        selected_rows = (row for row in rows if keep is None or keep(create_concept(row)))
        return _create_glossary(encode_concepts(selected_rows), self)

    def coverage(self, corpus: Iterable[str | Sequence[str]]) -> Coverage:
        """Count the tokens of `corpus` that this glossary defines.

        Parameters
        ----------
        corpus
            Notes, as raw text or as lists of tokens.

        Returns
        -------
        Coverage
            The counts `notes`, `tokens`, `defined_tokens`, `distinct_tokens`,
            `distinct_defined_tokens` and `concepts`, and the fraction of defined tokens, `share`.

        Raises
        ------
        InputError
            If `corpus` is a single string or a path.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate in a joint."}).coverage(["Acute gout."]).share
        0.5
        """
        # The tokenizer imports this module, so it is resolved through the lazy top-level package.
        return gensim_clinical.TermTokenizer(self)._compute_coverage(corpus)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the concepts with their indexes and their term matcher, which load ready to use.

        Parameters
        ----------
        path
            Output file. `load_glossary` reads it if its suffix is `.glossary`.

        Raises
        ------
        InputError
            If `path` is a file that a source read for this glossary. A `.glossary` file may be
            replaced.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate in a joint."}).save("terms.glossary")
        >>> load_glossary("terms.glossary")
        <Glossary of 1 concepts>
        """
        inputs = [file for file in get_input_files(self) if file.suffix != FILE_SUFFIX]
        write_glossary_file(self._tables.complete_arrays(), self._has_note_text, path, inputs)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Glossary":
        """Read a file that `save` wrote.

        Parameters
        ----------
        path
            The file, with any suffix.

        Returns
        -------
        Glossary
            The saved concepts.

        Raises
        ------
        InputError
            If the file is missing or damaged, or has a newer format version.

        Examples
        --------
        >>> Glossary.of({"gout": "Urate in a joint."}).save("terms.glossary")
        >>> Glossary.load("terms.glossary").define("gout")
        'Urate in a joint.'
        """
        # `save` can replace a recorded input file only if it has the standard suffix.
        sources = [path] if Path(path).suffix == FILE_SUFFIX else []
        arrays, has_note_text = read_glossary_file(path)
        glossary = _create_glossary(arrays, *sources)
        glossary._has_note_text = has_note_text
        return glossary


def load_glossary(source: str | os.PathLike[str], location: Any = None, **options: Any) -> Glossary:
    """Read a glossary from a definition source or a `.glossary` file.

    Parameters
    ----------
    source
        The name of a source, such as "open", "mesh", "icd" or "table", or a `.glossary` file.
    location
        The file, directory, data frame or URL that the source reads.
    **options
        Options of the source.

    Returns
    -------
    Glossary
        The concepts of the source.

    Raises
    ------
    InputError
        If the source or an option is unknown, or `location` is unreadable or has no concepts.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"term": ["gout"], "definition": ["Urate in a joint."]})
    >>> load_glossary("table", table).define("Gout")
    'Urate in a joint.'
    """
    if Path(source).suffix == FILE_SUFFIX and location is None and not options:
        return Glossary.load(source)
    glossary = Glossary(read_source(str(source), location, options))
    if not glossary:
        raise InputError(f"the source {source!r} found no concepts: check its location and filters")
    record_input_files(glossary, *list_source_files(location))
    return glossary


def _create_glossary(arrays: Arrays, *sources: object) -> Glossary:
    """Return the glossary stored in `arrays`, and record the input files of `sources`."""
    glossary = Glossary()
    glossary._tables = GlossaryTables(arrays)
    glossary._has_note_text = any(getattr(source, "_has_note_text", False) for source in sources)
    record_input_files(glossary, *sources)
    return glossary
