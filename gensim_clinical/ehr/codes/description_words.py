"""Tokenization of code descriptions."""

from ...glossary.normalization import split_content_words

#: Truncation is a language-independent stemmer: it maps neoplasm and neoplastic to one stem.
_STEM_LENGTH = 6
#: These say how precise a code is, not what it means. "Other" and "without" are stop words.
_QUALIFIERS = frozenset(
    ["classified", "elsewhere", "mention", "nec", "nos", "specified", "unspecified"]
)


def extract_stems(text: str) -> list[str]:
    """Return the stems of `text`, each repeated in proportion to its weight."""
    words = split_content_words(text.replace("(s)", ""))
    stems = [word[:_STEM_LENGTH] for word in words if word not in _QUALIFIERS]
    # The first two words usually name the category, so they get 1.5 times the weight.
    return stems + stems + stems[:2]
