"""MONDO's human diseases, with the synonyms that are safe to match in clinical notes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gensim_clinical import Concept, Glossary

from .ontology_guide import read_ontology, read_replaced_synonyms

_HUMAN_DISEASE = "MONDO:0700096"
_HEREDITARY_DISEASE = "MONDO:0003847"
_ACRONYM = re.compile(r"\b[A-Z]{2,5}\b")
_SHORT_WORD = re.compile(r"[a-z]{2,5}")
# A name that repeats its acronym, as in "PAD - peripheral arterial disease".
_EXPANSION = re.compile(r"\(| - ")


def read_diseases() -> Iterator[Concept]:
    """Yield the diseases, including the synonyms of the EFO classes that they replaced."""
    hereditary_ids = set()

    def select_disease(term_id: str, _: str, __: str, ancestor_ids: Collection[str]) -> bool:
        if _HEREDITARY_DISEASE in ancestor_ids:
            hereditary_ids.add(term_id)
        return _HUMAN_DISEASE in ancestor_ids

    diseases = list(read_ontology("MONDO", select_disease))
    mention_counts = Counter(
        acronym
        for disease in diseases
        for acronym in set(_ACRONYM.findall(" ".join(disease.definitions)))
    )
    for disease in Glossary([*diseases, *read_replaced_synonyms("EFO", diseases)]):
        synonyms = [_restore_acronym_case(term, disease.terms) for term in disease.terms[1:]]
        if disease.id in hereditary_ids:
            # In a note, "PLAN" or "ABC" is not a rare syndrome. An established acronym, such as
            # "CF", also occurs in the definitions of other diseases.
            synonyms = [
                term
                for term in synonyms
                if not _ACRONYM.fullmatch(term) or mention_counts[term] > 1
            ]
        yield replace(disease, terms=[disease.terms[0], *synonyms])


def _restore_acronym_case(term: str, names: Sequence[str]) -> str:
    """Convert `term` to uppercase if it abbreviates one of `names`. MONDO lists PAD as "pad"."""
    if not _SHORT_WORD.fullmatch(term):
        return term
    if any(term.upper() in name.split() for name in names if not name.isupper()):
        return term.upper()  # as in "DRESS syndrome"
    phrases = [name.lower() for name in names if " " in name and not _EXPANSION.search(name)]
    is_word = any(term.lower() in phrase.split() for phrase in phrases)
    is_acronym = any(re.match(".*?".join(term.lower()), phrase) for phrase in phrases)
    return term.upper() if is_acronym and not is_word else term
