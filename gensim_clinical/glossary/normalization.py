"""Text normalization, shared by notes, terms, definitions and queries."""

import re
import string
import unicodedata
from functools import lru_cache

# Normalization reduces punctuation to these two separators.
SENTENCE_BREAK, CLAUSE_BREAK = ".", ","

STOP_WORDS = frozenset(
    """a about above across after again against all almost along already also although always am
    among an and another any are around as at be because been before being below between both but
    by can cannot could did do does doing done due during each eg either else especially etc even
    ever every few for from further had has have having he hence her here hers herself him himself
    his how however i ie if in into is it its itself just least less many may me might more most
    much must my myself neither never no nor not now of off often on once one only onto or other
    others otherwise our ours out over own per perhaps rather same several shall she should since
    so some sometimes still such than that the their theirs them themselves then there thereby
    therefore these they this those though through throughout thus to together too toward towards
    under unless until up upon us usually very via was we well were what when where whereas whereby
    whether which while who whom whose why will with within without would yet you your
    yours""".split()  # noqa: SIM905
)

_ASCII_PUNCTUATION = str.maketrans(
    {chr(code): " " for code in range(128) if not chr(code).isalnum() and chr(code) != "\n"}
    | dict.fromkeys(".!?", SENTENCE_BREAK)
    | dict.fromkeys(",;:()[]{}|", CLAUSE_BREAK)
)
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_DASH = re.compile(r"-(?<=[ \n]-) ")
_APOSTROPHE = re.compile(r"'(?:[sS]\b)?")
# "ER+" and "ER-" are opposites. A hyphen before a word, as in "HEENT- normal", is not a sign.
_PLUS_SIGN = re.compile(r"\+(?:(?<=[A-Za-z].)|(?<=[A-Za-z]\d.)|(?<=[A-Za-z]\d\d.))(?![\w+])")
_MINUS_SIGN = re.compile(
    r"-(?:(?<=[A-Z].)|(?<=[A-Z]\d.)|(?<=[A-Z]\d\d.))(?=[,;/).\r]|$)", re.MULTILINE
)
_TRANSLITERATIONS = dict(zip("‘’ʼ´′øØłŁđĐ•—", "'''''oOlLdD,,", strict=True))  # noqa: RUF001
_TRANSLITERATIONS |= {"æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ß": "ss"}


@lru_cache(maxsize=4096)
def _transliterate_character(character: str) -> str:
    if character in _TRANSLITERATIONS:
        return _TRANSLITERATIONS[character]
    category = unicodedata.category(character)
    if category == "Cf":  # Soft hyphens and zero-width characters do not split a word.
        return ""
    if category[0] == "S":  # NFKD would expand the trademark sign to "TM" inside a drug name.
        return " "
    if category[0] == "L" and (
        "\u0400" <= character < "\u1d00" or "\u3040" <= character < "\u3100"
    ):
        return character  # Outside Latin and Greek, a diacritic forms a different letter.
    return "".join(
        part if part in string.printable or unicodedata.category(part)[0] in "LNM" else " "
        for part in unicodedata.normalize("NFKD", character)
        if not unicodedata.combining(part)
    )


def normalize_text(text: str) -> str:
    """Remove accents and apostrophes, and reduce punctuation to space-delimited separators.

    Letter case and line breaks are preserved, and the sign of "HIV+" or "HIV-" becomes a word.
    """
    if not text.isascii():
        text = _NON_ASCII.sub(
            lambda match: _transliterate_character(match[0]), unicodedata.normalize("NFC", text)
        )
    text = _MINUS_SIGN.sub(" negative", _PLUS_SIGN.sub(" positive", text))
    if _DASH.search(text):  # much faster than the two replacements
        text = text.replace(" - ", CLAUSE_BREAK).replace("\n- ", f"\n{CLAUSE_BREAK}")
    text = _APOSTROPHE.sub("", text.replace("`", "'")).translate(_ASCII_PUNCTUATION)
    return text.replace(SENTENCE_BREAK, f" {SENTENCE_BREAK} ").replace(
        CLAUSE_BREAK, f" {CLAUSE_BREAK} "
    )


def remove_punctuation(normalized_text: str) -> str:
    """Remove the separators from the output of `normalize_text`."""
    return normalized_text.replace(SENTENCE_BREAK, "").replace(CLAUSE_BREAK, "")


def split_words(text: str) -> list[str]:
    """Return the words of `text` in lowercase, without accents or possessive suffixes.

    >>> split_words("Ménière's disease; low B12.")
    ['meniere', 'disease', 'low', 'b12']
    """
    return remove_punctuation(normalize_text(text)).lower().split()


def split_content_words(text: str) -> list[str]:
    """Return the words of `text` that are not stop words."""
    return [word for word in split_words(text) if word not in STOP_WORDS]


def make_term_key(text: str) -> str:
    """Return the canonical form of a term, as used in a vocabulary.

    >>> make_term_key("Heart Attack")
    'heart_attack'
    """
    return "_".join(split_words(text))


def make_cased_key(normalized_text: str) -> str:
    """Return the key of a normalized term, preserving the letter case of an abbreviation.

    "ALL", "GvHD" and "Mg" are abbreviations: in lowercase they may be other words. "B12" and
    "TYLENOL" are not.
    """
    key = "_".join(remove_punctuation(normalized_text).split())
    if len(key) <= 5 and key.isalpha() and (len(key) == 2 or not key[1:].islower()):
        return key
    return key.lower()
