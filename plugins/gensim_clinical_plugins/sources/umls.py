"""The UMLS Metathesaurus, streamed from a licensed release."""

import html
import re
import sqlite3
import warnings
from collections.abc import Container, Iterable, Iterator, Set
from contextlib import ExitStack, closing
from functools import cache
from itertools import groupby
from operator import itemgetter
from sys import intern
from typing import Literal

from gensim_clinical import Concept, InputError

from .codes import make_code_keys
from .files import Location, parse_list_option, translate_read_errors, validate_location
from .rrf import RrfRelease

# Only known tag names match, because definitions also contain text such as "<5 mm or >10 mm".
_HTML_TAG = re.compile(
    r"</?(?:(?P<inline>a|b|i|u|em|strong|sub|sup|span)|p|br|div|ul|ol|li|h\d|img|table|tr|td|th)"
    r"(?:\s+[\w-]+=[^<>]*)?\s*/?>",
    re.IGNORECASE,
)
_SUPPRESSED_FLAGS = ("O", "E", "Y")
_DELETE_DEFINITIONS = "DELETE FROM definitions WHERE cui = ? AND aui = ?"
# Column indices in MRCONSO, by their UMLS names.
_LAT, _TS, _STT, _ISPREF, _AUI, _SAB, _CODE, _STR, _SUPPRESS = 1, 2, 4, 6, 7, 11, 13, 14, 16


def read_umls(
    location: Location = None,
    *,
    languages: str | Iterable[str] = "ENG",
    vocabularies: str | Iterable[str] | None = None,
    semantic_types: str | Iterable[str] | None = None,
    suppressed: bool = False,
    undefined: Literal["drop", "keep", "names"] = "drop",
) -> Iterator[Concept]:
    """Yield the concepts of a UMLS release.

    Parameters
    ----------
    location
        A META directory or a release zip archive.
    languages
        UMLS language codes of the terms and definitions to read.
    vocabularies
        Source vocabularies of the terms and codes. Definitions come from any vocabulary.
    semantic_types
        TUIs or names of the semantic types to read.
    suppressed
        Whether to include obsolete and suppressed rows.
    undefined
        Whether a concept with no definition is dropped, kept, or defined by its terms ("names").
    """
    if undefined not in ("drop", "keep", "names"):
        raise InputError(f"undefined must be 'drop', 'keep' or 'names', not {undefined!r}")
    path = validate_location(location, "a UMLS META directory or release zip")
    languages = set(map(str.upper, parse_list_option(languages)))
    vocabularies = set(map(str.upper, parse_list_option(vocabularies)))
    excluded_flags = () if suppressed else _SUPPRESSED_FLAGS
    seen_vocabularies: set[str] = set()
    with translate_read_errors(path), ExitStack() as stack:
        release = RrfRelease(path, stack)
        # An unnamed database is a temporary file, so the definitions are not in memory twice.
        database = stack.enter_context(closing(sqlite3.connect("")))
        has_definitions = undefined == "drop" or "MRDEF" in release
        definition_rows = release.read_rows("MRDEF") if has_definitions else ()
        defined_cuis = _store_definitions(database, definition_rows, excluded_flags)
        cuis = defined_cuis if undefined == "drop" else None
        tuis, cuis = _read_semantic_types(release, cuis, semantic_types)
        for cui, rows in groupby(release.read_rows("MRCONSO", cuis), itemgetter(0)):
            terms: list[str] = []
            codes: list[str] = []
            atom_texts = _get_definitions(database, cui) if cui.encode() in defined_cuis else {}
            for row in rows:
                if row[_LAT] not in languages:
                    if atom_texts.pop(row[_AUI], None):  # a definition has the language of its atom
                        database.execute(_DELETE_DEFINITIONS, (cui, row[_AUI]))
                elif row[_SUPPRESS] not in excluded_flags and (
                    not vocabularies or row[_SAB].upper() in vocabularies
                ):
                    is_preferred = row[_TS] == "P" and row[_STT] == "PF" and row[_ISPREF] == "Y"
                    terms.insert(0 if is_preferred else len(terms), row[_STR])
                    codes += make_code_keys(row[_SAB], row[_CODE])
                    seen_vocabularies.add(row[_SAB])
            if terms and (atom_texts or undefined != "drop"):
                texts = [_strip_html(text) for group in atom_texts.values() for text in group]
                fallback_texts = terms if undefined == "names" else ()
                yield Concept(cui, terms, texts or fallback_texts, tuis.get(cui, ()), codes)
    _warn_unmatched("vocabularies", vocabularies - set(map(str.upper, seen_vocabularies)))


def _store_definitions(
    database: sqlite3.Connection, rows: Iterable[list[str]], excluded_flags: Container[str]
) -> set[bytes]:
    """Store the rows of MRDEF in `database`, and return their CUIs."""
    values = (
        (cui, aui, text) for cui, aui, _, _, _, text, flag, *_ in rows if flag not in excluded_flags
    )
    database.execute("CREATE TABLE definitions (cui, aui, text)")
    database.executemany("INSERT INTO definitions VALUES (?, ?, ?)", values)
    database.execute("CREATE INDEX by_cui ON definitions (cui)")
    return {cui.encode() for (cui,) in database.execute("SELECT DISTINCT cui FROM definitions")}


def _get_definitions(database: sqlite3.Connection, cui: str) -> dict[str, list[str]]:
    """Return the definitions of a concept by atom id, in the order of MRDEF."""
    texts: dict[str, list[str]] = {}
    query = "SELECT aui, text FROM definitions WHERE cui = ? ORDER BY rowid"
    for aui, text in database.execute(query, (cui,)):
        texts.setdefault(aui, []).append(text)
    return texts


def _read_semantic_types(
    release: RrfRelease, cuis: set[bytes] | None, semantic_types: str | Iterable[str] | None
) -> tuple[dict[str, tuple[str, ...]], set[bytes] | None]:
    """Return the TUIs of `cuis`, and the subset of `cuis` that matches `semantic_types`."""
    tuis: dict[str, tuple[str, ...]] = {}
    if not semantic_types and "MRSTY" not in release:
        return tuis, cuis
    requested = _split_type_names(",".join(parse_list_option(semantic_types)))
    matched, matching_cuis = set[str](), set()
    for cui, tui, _, name, *_ in release.read_rows("MRSTY", cuis):
        tuis[cui] = (*tuis.get(cui, ()), intern(tui))
        if semantic_types and (tui.lower() in requested or _split_type_names(name) <= requested):
            matching_cuis.add(cui.encode())
            matched.update(_split_type_names(name), _split_type_names(tui))
    _warn_unmatched("semantic_types", requested - matched)
    return tuis, matching_cuis if semantic_types else cuis


@cache
def _split_type_names(names: str) -> frozenset[str]:
    """Split on commas, which also occur in names such as "Amino Acid, Peptide, or Protein"."""
    return frozenset(filter(None, parse_list_option(names.lower())))


def _warn_unmatched(option: str, values: Set[str]) -> None:
    if values:
        warnings.warn(f"{option}: no concept has {', '.join(sorted(values))}", stacklevel=2)


def _strip_html(text: str) -> str:
    if "<" in text or "&" in text:
        text = html.unescape(_HTML_TAG.sub(lambda tag: "" if tag["inline"] else " ", text))
        return " ".join(text.split())
    return text
