"""MONDO, Uberon, EFO and ChEBI, from the data files of the cellxgene-ontology-guide package."""

import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import ijson
import zstandard
from cellxgene_ontology_guide.supported_versions import CXGSchema

from gensim_clinical import Concept

from .files import find_package_file, translate_read_errors
from .relations import join_related_names

_MARKUP_TAG = re.compile(r"</?(?:[bi]|em|small|smallsup|smallsub|su[bp]|stereo|ital|element)>")
#: Receives the id, label, description and ancestor ids of a class.
TermSelector = Callable[[str, str, str, Collection[str]], object]


def read_ontology(name: str, select_term: TermSelector) -> Iterator[Concept]:
    """Yield the current classes that `select_term` accepts, defined by description and parents."""
    labels, selected_terms = {}, {}
    for term_id, term in _iter_terms(name):
        label = labels[term_id] = _strip_markup(term["label"])
        description = term.get("description", "")
        if not term["deprecated"] and select_term(term_id, label, description, term["ancestors"]):
            selected_terms[term_id] = term
    for term_id, term in selected_terms.items():
        parent_ids = (id_ for id_, distance in term["ancestors"].items() if distance == 1)
        yield Concept(
            id=term_id,
            terms=[labels[term_id], *term.get("synonyms", ())],
            definitions=[
                _strip_markup(term.get("description", "")),
                join_related_names(labels.get(id_, "") for id_ in parent_ids),
            ],
        )


def read_replaced_synonyms(name: str, concepts: Iterable[Concept]) -> Iterator[Concept]:
    """Yield the synonyms of each obsolete class under the id of the concept that replaced it."""
    concept_ids = {concept.id for concept in concepts}
    for _, term in _iter_terms(name):
        if term.get("replaced_by") in concept_ids:
            yield Concept(term["replaced_by"], term.get("synonyms", ()))


def _iter_terms(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Stream the classes of an ontology. Parsing all of ChEBI at once takes 1 GB."""
    release = CXGSchema().supported_ontologies[name]["version"]
    path = find_package_file("cellxgene_ontology_guide", f"data/{name}-ontology-{release}.json.zst")
    with translate_read_errors(path), zstandard.open(path) as file:
        yield from ijson.kvitems(file, "")


def _strip_markup(text: str) -> str:
    return html.unescape(_MARKUP_TAG.sub("", text))
