"""Groupers that derive a group from the structure of the code."""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial

from gensim_clinical import InputError

from .resources import Location, read_packaged_file

_ICD9_CHAPTERS = {
    "001-139": "Infectious and parasitic diseases",
    "140-239": "Neoplasms",
    "240-279": "Endocrine, nutritional and metabolic diseases, and immunity disorders",
    "280-289": "Diseases of the blood and blood-forming organs",
    "290-319": "Mental disorders",
    "320-389": "Diseases of the nervous system and sense organs",
    "390-459": "Diseases of the circulatory system",
    "460-519": "Diseases of the respiratory system",
    "520-579": "Diseases of the digestive system",
    "580-629": "Diseases of the genitourinary system",
    "630-679": "Complications of pregnancy, childbirth and the puerperium",
    "680-709": "Diseases of the skin and subcutaneous tissue",
    "710-739": "Diseases of the musculoskeletal system and connective tissue",
    "740-759": "Congenital anomalies",
    "760-779": "Certain conditions originating in the perinatal period",
    "780-799": "Symptoms, signs and ill-defined conditions",
    "800-999": "Injury and poisoning",
    "V01-V91": "Factors influencing health status and contact with health services",
    "E000-E999": "External causes of injury and poisoning",
}
# The category prefix of each system's codes. With no system, only an unambiguous prefix matches.
_CATEGORY_PATTERNS = {
    "ICD9CM": r"\d{3}|V\d\d|E\d{3}",
    "ICD9PROC": r"\d\d",
    "ICD10CM": r"[A-Z]\w\w",
    "ICD10WHO": r"[A-Z]\d\d",
    "ICD10PCS": r"\w{3}",
    None: r"[A-Z]?\w{2,3}(?=\.)|\w{3}$|(?:[A-DF-Z\d]\d|QA)\w(?=\w{1,4}$)",
}
_ATC_LENGTHS = {1: 1, 2: 3, 3: 4, 4: 5, 5: 7}


def load_icd_chapter(location: None = None) -> Callable[[str], Sequence[str]]:
    """The chapter of an ICD-9-CM or ICD-10-CM diagnosis."""
    from gensim_clinical import CodeGroups

    _reject_location(location, "icd-chapter")
    systems = {
        "ICD9CM": _ICD9_CHAPTERS,
        "ICD10CM": json.loads(read_packaged_file("icd10cmchapters.json")),
    }
    return CodeGroups(
        ranges=[
            (
                f"{system}/{span.partition('-')[0]}",
                span.partition("-")[2],
                f"{system} {span}: {title}",
            )
            for system, chapters in systems.items()
            for span, title in chapters.items()
        ]
    )


def load_icd_category(location: None = None) -> Callable[[str], Sequence[str]]:
    """The category of an ICD code: the part before its dot."""
    _reject_location(location, "icd-category")
    return _get_category


def load_atc(location: Location = None, *, level: int = 3) -> Callable[[str], Sequence[str]]:
    """A drug's ATC class at `level` 1 to 5; `location` is a table from other drug codes to ATC.

    That table has a column `atc`, and one named for a system, such as `ndc` or `rxnorm`.
    """
    from gensim_clinical import Grouper, Table

    from .table import load_table

    if level not in _ATC_LENGTHS:
        raise InputError(f"level must be 1, 2, 3, 4 or 5, got {level!r}")
    crosswalks = []
    if location is not None:
        systems = {"ndc": "NDC", "rxnorm": "RXNORM", "rxcui": "RXNORM", "code": None}
        table = Table(location, expect=[*systems, "atc"])
        for column in [column for column in systems if column in table] or ["code"]:
            crosswalks.append(load_table(table, code=column, group="atc", system=systems[column]))
    return partial(_get_atc_classes, Grouper(*crosswalks), _ATC_LENGTHS[level])


# Pickled groupers name this function and the next, so neither can be renamed.
def _get_category(code: str) -> Sequence[str]:
    from gensim_clinical import code_key, split_key

    system, bare_code = split_key(code_key(code))
    match = (
        re.match(_CATEGORY_PATTERNS[system], bare_code.upper())
        if system in _CATEGORY_PATTERNS
        else None
    )
    return [code_key(match[0], system)] if match else []


def _get_atc_classes(
    crosswalk: Callable[[str], Sequence[str]], length: int, code: str
) -> list[str]:
    from gensim_clinical import code_key, split_key

    classes = []
    for key in crosswalk(code) or [code]:
        system, bare_code = split_key(code_key(key))
        # An unprefixed A10 may be a diagnosis, so an unprefixed ATC code needs level 3 or deeper.
        pattern = (
            r"[A-Z]\d\d[A-Z]([A-Z](\d\d)?)?" if system is None and key == code else r"[A-Z]\w*"
        )
        if (
            system in ("ATC", None)
            and re.fullmatch(pattern, bare_code.upper())
            and len(bare_code) >= length
        ):
            classes.append(f"ATC/{bare_code[:length].upper()}")
    return classes


def _reject_location(location: object, name: str) -> None:
    if location is not None:
        raise InputError(f"the grouper {name!r} takes no location, got {location}")
