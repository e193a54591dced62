"""Lowercase forms of a glossary's abbreviations."""

from collections.abc import Container, Iterable
from functools import cache

# Units and clipped words of clinical notes, which an English dictionary lacks.
_CLINICAL_WORDS = frozenset(
    """abd adm amb ant appt approx bilat bpm cath ceph cont diff epi ext hrs inf inj lat lbs mcg med
    meds meq mins mmol mos neg ortho perc pos pre pts qam qhs qid qod qpm reps resp sed sig sup susp
    tabs tid vit wks xxx yrs""".split()  # noqa: SIM905
)
_MIN_LOWERCASE_LENGTH = 3  # most two-letter words are units or clippings, such as "mg" and "pt"


def build_case_variants(abbreviations: Iterable[str], terms: Container[str]) -> dict[str, str]:
    """Map the lowercase form and plural of each abbreviation to it, unless they are words.

    >>> build_case_variants(["COLD", "CABG", "MG"], terms=())
    {'cabg': 'CABG', 'cabgs': 'CABG'}
    """
    # Uppercase takes precedence over mixed case, and a singular over another's plural.
    keys = sorted(key for key in abbreviations if len(key) >= _MIN_LOWERCASE_LENGTH)
    variants: dict[str, str] = {}
    for suffix in "", "s":
        for key in keys:
            forms = key.lower(), key.lower() + suffix
            if not any(form in terms or is_ordinary_word(form) for form in forms):
                variants.setdefault(forms[1], key)
    return variants


def is_ordinary_word(word: str) -> bool:
    """Return whether the lowercase `word` is an English word, a common name or a unit."""
    return word in _CLINICAL_WORDS or word in _load_short_words()


@cache
def _load_short_words() -> frozenset[str]:
    from spellchecker import SpellChecker

    return frozenset(word for word in SpellChecker().word_frequency.dictionary if len(word) <= 6)
