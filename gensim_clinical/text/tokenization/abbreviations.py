"""The abbreviations that a text defines."""

import re
from collections.abc import Iterator

_PARENTHESES = re.compile(r"\(([^()]{2,100})\)")
_SHORT_FORM = re.compile(r"(?=.*[A-Z].*[A-Z\d])[A-Za-z][A-Za-z\d]{1,9}")
_CLAUSE_END = re.compile(r"[.,;:()\[\]]")
_MAX_LONG_FORM_CHARACTERS = 150


def find_defined_abbreviations(text: str) -> Iterator[tuple[str, str]]:
    """Yield each short form and its long form, by the algorithm of Schwartz and Hearst (2003).

    >>> list(find_defined_abbreviations("Known atrial fibrillation (AF), and MS (mitral stenosis)"))
    [('AF', 'atrial fibrillation'), ('MS', 'mitral stenosis')]
    """
    for match in _PARENTHESES.finditer(text):
        preceding = text[max(match.start() - _MAX_LONG_FORM_CHARACTERS, 0) : match.start()]
        words = _CLAUSE_END.split(preceding)[-1].split()
        short_form = _CLAUSE_END.split(match[1])[0].strip()
        if words and not _SHORT_FORM.fullmatch(short_form):
            short_form, words = words[-1], short_form.split()
        if _SHORT_FORM.fullmatch(short_form):
            max_word_count = min(len(short_form) + 5, 2 * len(short_form))
            long_form = _match_long_form(short_form, " ".join(words[-max_word_count:]))
            if len(long_form) > len(short_form):
                yield short_form, long_form


def _match_long_form(short_form: str, candidate: str) -> str:
    """Return the shortest suffix that starts a word and has the characters of `short_form`."""
    initial, others = short_form[0].lower(), short_form[1:].lower()
    lowercase, stop = candidate.lower(), len(candidate)
    for character in reversed(others):
        stop = max(lowercase.rfind(character, 0, stop), 0)
    starts = [match.start() for match in re.finditer(rf"\b{initial}", lowercase[:stop])]
    return candidate[starts[-1] :] if starts else ""
