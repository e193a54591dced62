"""Detection of the sections of a note whose heading gives a context to several statements."""

import re

from .context import NEGATED, OTHER_PERSON
from .context_triggers import FAMILY_HEADINGS, RELATIVES

_NEGATION_HEADINGS = "denies|denied|negative for|no history of|no evidence of|pertinent negatives"
_MAX_SECTION_CHARACTERS = 1000


def _build_lookbehind(headings: str, prefix: str = r"\b") -> str:
    """Return a pattern that asserts one of `headings` before the last matched character."""
    return "|".join(rf"(?<={prefix}{heading}[\s:])" for heading in headings.split("|"))


# The pattern starts with a character class, since a search for the heading's words is much slower.
_HEADING_END = re.compile(
    rf"[:)\r\n](?:(?<=:)(?:(?P<negation>{_build_lookbehind(_NEGATION_HEADINGS)}"
    rf"|(?<=denies the following:))|{_build_lookbehind(f'{FAMILY_HEADINGS}|fh')})"
    r"|(?P<minus>(?<=^\(-\))|(?<=[:,;.] \(-\)))"  # "(-) fever", but not "fever (-)"
    r"|(?<=^family history\s))(?! *\d\d)",  # "FH: 32" is a fundal height
    re.IGNORECASE | re.MULTILINE,
)
_CLAUSE = re.compile(r"(?:(?!\(\+\))[^,;.\r\n])+")
_LIST_ITEMS = re.compile(r"(?:[ \t]*\r?\n[ \t]*(?:[-*•]|\d\d?[.)] )[^\r\n]*)+")
# "Mother:" is an item of the family history, unlike "Medications:".
_FAMILY_SECTION_END = re.compile(
    r"(?:(?<=[\n.,;])[ \t]*(?=[A-Z])|(?<=\s)(?=[A-Z][-A-Z /&]{1,40}:))"
    rf"(?![-A-Za-z /&]*\b(?i:{RELATIVES}|maternal|paternal|child|children)\b)"
    r"[-A-Za-z /&]{2,40}:"
    r"|\n[ \t\r]*\n|\n[A-Z][A-Z /&]{5,40} (?:HISTORY|SYSTEMS|EXAM\w*)\b"
)
_PATIENT = re.compile(r"\b(?:patient|pt)\b(?!\Ws\b| (?:denies|reports|states))", re.IGNORECASE)


def split_sections(text: str) -> list[tuple[str, int]]:
    """Split `text` into consecutive parts, each with the context that its heading implies.

    >>> split_sections("FH: Gout. Asthma. Plan: rest")
    [('FH: ', 0), ('Gout. Asthma.', 2), (' Plan: rest', 0)]
    """
    sections: list[tuple[str, int]] = []
    offset = previous_stop = 0
    while heading := _HEADING_END.search(text, offset):
        start = stop = heading.end()
        context = NEGATED if heading.lastgroup else OTHER_PERSON
        if context == OTHER_PERSON:
            start, stop = _find_family_section(text, start)
        elif body := (_CLAUSE if heading.lastgroup == "minus" else _LIST_ITEMS).match(text, start):
            stop = body.end()
        if stop > start:
            sections += [(text[previous_stop:start], 0), (text[start:stop], context)]
            previous_stop = stop
        offset = max(stop, heading.end())
    return [*sections, (text[previous_stop:], 0)]


def _find_family_section(text: str, heading_end: int) -> tuple[int, int]:
    """Return the range up to the next heading, or an empty one if the section's end is unknown."""
    start = len(text) - len(text[heading_end:].lstrip())
    limit = start + _MAX_SECTION_CHARACTERS
    if end := _FAMILY_SECTION_END.search(text, start, limit):
        stop = end.start()
    elif items := _LIST_ITEMS.match(text, heading_end):
        stop = items.end()
    else:
        is_block = "\n" in text[heading_end - 1 : start] and len(text) <= limit
        stop = len(text) if is_block else start
    patient = _PATIENT.search(text, start, stop)
    return start, patient.start() if patient else stop
