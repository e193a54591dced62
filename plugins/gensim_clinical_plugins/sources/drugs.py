"""Generic and brand names of drugs, from the drug-named-entity-recognition package."""

import bz2
import re
from collections.abc import Iterator
from typing import Any

from gensim_clinical import Concept

from ..readers.pickles import RestrictedUnpickler
from .files import find_package_file, translate_read_errors
from .relations import join_related_names

# The dictionary also lists proteins and reagents, which have no article in these references.
_REFERENCE_FIELDS = frozenset({"medline_plus_id", "nhs_url", "wikipedia_url"})
_ACTION_TREE = "D27"  # Chemical Actions and Uses, in MeSH
# Excludes systematic names, laboratory codes and inverted index entries.
_PLAIN_NAME = re.compile(r"[a-z][a-z -]{2,39}")


def read_drug_dictionary() -> tuple[list[Concept], set[str]]:
    """Return the drugs, and the lowercase names of all substances in the dictionary."""
    # Importing the package would unpickle this file, and one in the home directory, unrestricted.
    path = find_package_file("drug_named_entity_recognition", "drug_ner_dictionary.pkl.bz2")
    with translate_read_errors(path), bz2.open(path) as file:
        dictionary = RestrictedUnpickler(file).load()
    synonyms: dict[str, list[str]] = {}
    for variant, names in dictionary["drug_variant_to_canonical"].items():
        if _PLAIN_NAME.fullmatch(variant):
            for name in names:
                synonyms.setdefault(name, []).append(variant)
    substances = dictionary["drug_canonical_to_data"]
    return list(_build_concepts(substances, synonyms)), set(substances)


def _build_concepts(
    substances: dict[str, dict[str, Any]], synonyms: dict[str, list[str]]
) -> Iterator[Concept]:
    names_by_tree_number, action_names = {}, {}
    for name, fields in substances.items():
        for number in fields.get("mesh_tree", ()):
            names_by_tree_number[number] = name
            if number.startswith(_ACTION_TREE):
                action_names[fields["mesh_id"]] = name
    for name, fields in substances.items():
        # A drug's `mesh_id` is the descriptor of one of its pharmacological actions, if it has any.
        action_name = action_names.get(fields.get("mesh_id"), "")
        if action_name or not _REFERENCE_FIELDS.isdisjoint(fields):
            parent_numbers = (number.rpartition(".")[0] for number in fields.get("mesh_tree", ()))
            related_names = [action_name, *map(names_by_tree_number.get, parent_numbers)]
            definition = join_related_names(
                related for related in related_names if related and related != name
            )
            yield Concept(f"drug:{name}", [name, *synonyms.get(name, ())], definition)
