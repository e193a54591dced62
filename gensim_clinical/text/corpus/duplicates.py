"""Normalized forms of notes, for the detection of duplicates and near-duplicates."""

from collections.abc import Iterator, Sequence

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = "(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_DAY_OR_YEAR = r"\d{1,4}(?:st|nd|rd|th)?"
# The labels that de-identification tools put in brackets. Other bracketed words are note content.
_PLACEHOLDER = (
    "(?:(?:address|age|city|contact|country|date|doctor|email|first|hospital|id|institution|last|"
    "location|mrn|name|number|organization|patient|person|phi|phone|place|provider|redacted|"
    r"removed|ssn|state|street|time|url|zip)[ _\d-]*)+"
)
# Text in which near-duplicates may differ, in addition to ASCII punctuation and whitespace.
_IGNORED_PATTERN = "|".join(
    [
        rf"\[\*\*[^\[\]]*\*\*\]|[\[<{{]{_PLACEHOLDER}[\]>}}]|\*\*{_PLACEHOLDER}\b",
        rf"\b(?:{_DAY_OR_YEAR}(?: of |[ -])?)?(?:{_MONTH})(?:[ ,.-]{{0,2}}{_DAY_OR_YEAR}){{0,2}}\b",
        r"\b\d+(?:[-/:]\d+|\.\d+\.\d+)(?:[-/:.+t]\d+)*(?:z| ?[ap]\.?m)?\b|\b\d+ ?[ap]\.?m\b",
        r"\d{4,}",  # years, record numbers, and times and dates such as 1430 and 20200311
        rf"\b(?:{_WEEKDAY}|xx+|redacted)\b",
        r"[^\x00-\x7f\pL]",
    ]
)
_NON_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
# Shorter notes that differ in a number, such as "Sodium is 140", are distinct.
_MIN_LETTERS_TO_IGNORE_DIGITS = 100


def make_duplicate_keys(texts: Sequence[str]) -> Iterator[bytes]:
    """Return keys that are equal for notes that differ only in letter case and whitespace."""
    return (text.translate(None, b" \t\r\n") for text in _encode_lowercase(texts))


def make_near_duplicate_keys(texts: Sequence[str]) -> Iterator[bytes]:
    """Yield keys that also ignore punctuation, dates, placeholders and, in long notes, numbers.

    >>> notes = ["Seen 3rd May by Dr. Li [**Ward 4**].", "seen 12/1, by dr LI <PLACE>"]
    >>> list(make_near_duplicate_keys(notes))
    [b'seenbydrli', b'seenbydrli']
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    lowercase = pa.array(_encode_lowercase(texts), pa.large_string())
    stripped = pc.replace_substring_regex(lowercase, _IGNORED_PATTERN, "").cast(pa.large_binary())
    for text in stripped.to_pylist():
        letters = text.translate(None, _NON_ALPHANUMERIC + b"0123456789")
        is_long = len(letters) >= _MIN_LETTERS_TO_IGNORE_DIGITS
        yield letters if is_long else text.translate(None, _NON_ALPHANUMERIC)


def _encode_lowercase(texts: Sequence[str]) -> Iterator[bytes]:
    return (text.lower().encode(errors="replace") for text in texts)
