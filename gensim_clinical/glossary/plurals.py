"""The singular forms of English and Latin plurals."""

from collections.abc import Container

from .normalization import STOP_WORDS

# Pairs of a plural suffix and its singular suffix, in order of precedence.
_PLURAL_RULES = (
    ("s", ""),
    ("ies", "y"),
    ("ses", "sis"),
    *((f"{suffix}es", suffix) for suffix in ("s", "x", "z", "ch", "sh", "o")),
    ("ves", "f"),
    ("ices", "ex"),
    ("ices", "ix"),
    ("nges", "nx"),
    ("ae", "a"),
    ("i", "us"),
    ("ula", "ulum"),
    ("ria", "rium"),
    ("mata", "ma"),
    ("feet", "foot"),
    ("teeth", "tooth"),
)
_PLURAL_SUFFIXES = tuple({plural for plural, _ in _PLURAL_RULES})
_SINGULAR_SUFFIXES = ("ss", "us", "is")


def singularize_word(word: str, known_words: Container[str]) -> str:
    """Return the lowercase singular of `word`. `known_words` resolves irregular forms."""
    word = word.lower()
    if len(word) < 4 or not word.endswith(_PLURAL_SUFFIXES):
        return word
    if word.endswith(_SINGULAR_SUFFIXES) or word in STOP_WORDS:
        return word
    for plural, singular in _PLURAL_RULES:
        if word.endswith(plural) and (form := word[: -len(plural)] + singular) in known_words:
            return form
    return word.removesuffix("s")
