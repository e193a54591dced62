"""Medical Subject Headings, from NLM's descriptor XML."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gensim_clinical import Concept, InputError, get_cache_directory

from .codes import make_code_keys
from .files import Location, iter_xml_elements, validate_location
from .relations import join_related_names

# NLM keeps each year's release at a fixed address, unlike the current one under MESH_FILES.
DESCRIPTOR_URL = "https://nlmpubs.nlm.nih.gov/projects/mesh/2025/xmlmesh/desc2025.gz"
_CONCEPT_PATH = "ConceptList/Concept"
_ACTION_PATH = "PharmacologicalActionList/PharmacologicalAction/DescriptorReferredTo"


class Descriptor(NamedTuple):
    """The fields of a MeSH descriptor record that a concept is built from."""

    id: str
    terms: Sequence[str]  # the heading first
    permuted_terms: Sequence[str] = ()
    scope_notes: Sequence[str] = ()
    tree_numbers: Sequence[str] = ()
    action_names: Sequence[str] = ()
    semantic_types: Sequence[str] = ()


def read_mesh(location: Location = None) -> Iterator[Concept]:
    """Return a concept per descriptor of `location`, or of NLM's file, which is downloaded once."""
    if location is not None:
        return build_concepts(_read_descriptors(location))
    path = get_cache_directory() / f"{PurePosixPath(DESCRIPTOR_URL).stem}.xml.gz"
    if path.exists():
        return build_concepts(_read_descriptors(path))
    from .downloads import download_file

    download_file(DESCRIPTOR_URL, path)
    try:
        return build_concepts(_read_descriptors(path))
    except InputError as error:
        path.unlink()  # for example, the login page of a proxy
        raise InputError(f"{DESCRIPTOR_URL} did not return MeSH descriptors: {error}") from None


def build_concepts(descriptors: Sequence[Descriptor]) -> Iterator[Concept]:
    """Yield concepts defined by their scope notes, pharmacological actions and parents."""
    headings = {
        number: record.terms[:1] for record in descriptors for number in record.tree_numbers
    }
    for record in descriptors:
        parent_numbers = (number.rpartition(".")[0] for number in record.tree_numbers)
        parent_names = [name for number in parent_numbers for name in headings.get(number, ())]
        yield Concept(
            id=record.id,
            # A permuted term with a comma, such as "Attack, Heart", is only an index entry.
            terms=[*record.terms, *(term for term in record.permuted_terms if ", " not in term)],
            definitions=[
                *record.scope_notes,
                join_related_names([*record.action_names, *parent_names]),
            ],
            semantic_types=record.semantic_types,
            codes=make_code_keys("MESH", record.id),
        )


def _read_descriptors(location: Location) -> list[Descriptor]:
    path = validate_location(location, "a MeSH descriptor file")
    descriptors = list(map(_parse_descriptor, iter_xml_elements(path, "DescriptorRecord")))
    if not descriptors:
        raise InputError(f"{path} has no DescriptorRecord element")
    return descriptors


def _parse_descriptor(record: Element) -> Descriptor:
    terms, permuted_terms = _find_texts(record, "DescriptorName/String"), list[str]()
    for term in record.findall(f"{_CONCEPT_PATH}/TermList/Term"):
        is_permuted = term.get("IsPermutedTermYN") == "Y"
        (permuted_terms if is_permuted else terms).extend(_find_texts(term, "String"))
    return Descriptor(
        id=record.findtext("DescriptorUI", "").strip(),
        terms=terms,
        permuted_terms=permuted_terms,
        scope_notes=_find_texts(record, f"{_CONCEPT_PATH}/ScopeNote"),
        tree_numbers=_find_texts(record, "TreeNumberList/TreeNumber"),
        action_names=_find_texts(record, f"{_ACTION_PATH}/DescriptorName/String"),
        semantic_types=_find_texts(record, f"{_CONCEPT_PATH}/SemanticTypeList/*/SemanticTypeUI"),
    )


def _find_texts(parent: Element, path: str) -> list[str]:
    return [" ".join((element.text or "").split()) for element in parent.findall(path)]
