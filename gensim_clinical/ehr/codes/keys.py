"""Canonical keys for medical codes, and lookup of keys by other notations."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from ...persistence.class_names import PickledByName

_SYSTEM_ALIASES = {
    "ICD9": "ICD9CM",
    "ICD9DX": "ICD9CM",
    "ICD9PCS": "ICD9PROC",
    "ICD9PR": "ICD9PROC",
    "ICD10": "ICD10CM",
    "WHOICD10": "ICD10WHO",
    "ICD10PROC": "ICD10PCS",
    "CPT4": "CPT",
    "SNOMEDCT": "SNOMED",
    "SNOMEDCTUS": "SNOMED",
}
# The keys of WHO's edition have its name in OMOP and UMLS. As a `system`, that name is ICD-10-CM.
_WHO_PREFIX = "ICD10"
#: The editions of ICD-10 share most codes, so a lookup that fails in one tries the other.
OTHER_ICD10_EDITION: dict[str | None, str] = {"ICD10CM": "ICD10WHO", "ICD10WHO": "ICD10CM"}
# The number of characters before the dot.
_CATEGORY_WIDTHS = {"ICD9CM": 3, "ICD9PROC": 2, "ICD10CM": 3, "ICD10WHO": 3}
# The original med2vec's scripts write ICD-9 diagnoses as D_428.0.
_MED2VEC_PREFIX = "D_"
_ICD_CODE = re.compile(r"\w+(\.\w*)?")
# In WHO's edition, the fourth character of these external causes is the place of occurrence.
_WHO_PLACE_CODE = re.compile(r"([WX]\d\d|Y[0-2]\d|Y3[0-4])\..+")
#: The syntax of each system's codes in canonical form.
CODE_PATTERNS = {
    "ICD9CM": r"(\d{3}|V\d\d|E\d{3})(\.\d\d?)?",
    "ICD9PROC": r"\d\d(\.\d\d?)?",
    "ICD10CM": r"([A-Z]\d|QA)\w(\.\w{1,4})?",
    "ICD10WHO": r"[A-Z]\d\d(\.\w\w?)?",
    "ICD10PCS": r"\w{3,7}",
    "CPT": r"\w{5}",
    "HCPCS": r"\w{5}",
    "NDC": r"[\d-]{8,13}",
    "ATC": r"[A-Z](\d\d([A-Z]([A-Z](\d\d)?)?)?)?",
    "RXNORM": r"\d+",
    "SNOMED": r"\d+",
    "OMOP": r"\d+",
    "LOINC": r"\w+-\d",
}


@lru_cache(maxsize=256)
def normalize_system(system: str) -> str:
    """Return the canonical name of a code system, such as `ICD9CM` for `icd-9-cm`."""
    name = re.sub(r"[\W_]", "", system).upper()
    return _SYSTEM_ALIASES.get(name, name)


def code_key(code: str, system: str | None = None) -> str:
    """Return the canonical key of a code: `SYSTEM/code`, with the dot of an ICD code inserted.

    Parameters
    ----------
    code
        The code, dotted or not. A known `SYSTEM/` prefix takes precedence over `system`.
    system
        The name of the code system. `ICD10` means ICD-10-CM. WHO's edition is `ICD10WHO`, and
        its keys have the prefix `ICD10/`.

    Returns
    -------
    str
        The key. If neither argument names a system, `code` without surrounding whitespace.

    Examples
    --------
    >>> code_key("4280", "ICD9CM"), code_key("3893", "ICD9PROC"), code_key("icd-10-cm/e8889")
    ('ICD9CM/428.0', 'ICD9PROC/38.93', 'ICD10CM/E88.89')
    >>> code_key("I10X", "ICD10CM"), code_key("E149", "ICD10WHO")
    ('ICD10CM/I10', 'ICD10/E14.9')
    """
    code = code.strip()
    system = system and normalize_system(system)
    prefix_system, suffix = split_key(code)
    if prefix_system in CODE_PATTERNS or (prefix_system and prefix_system == system):
        system, code = prefix_system, suffix.strip()
    if not system:
        return code
    if system in CODE_PATTERNS:
        code = code.upper()
    if system == "ICD9CM":
        code = code.removeprefix(_MED2VEC_PREFIX) or code
    if system in _CATEGORY_WIDTHS and _ICD_CODE.fullmatch(code):
        code = _insert_dot(code, system)
    elif system == "NDC" and (parts := re.fullmatch(r"(\d{4,5})-(\d{3,4})-(\d\d?)", code)):
        code = f"{parts[1]:0>5}{parts[2]:0>4}{parts[3]:0>2}"
    return f"{_WHO_PREFIX if system == 'ICD10WHO' else system}/{code}"


def split_key(key: str) -> tuple[str | None, str]:
    """Split a key into its code system and its code.

    Parameters
    ----------
    key
        A key such as `ICD9CM/428.0`.

    Returns
    -------
    tuple
        The canonical system name and the code, or `(None, key)` if `key` has no system prefix.

    Examples
    --------
    >>> split_key("ICD9CM/428.0"), split_key("Aspirin/caffeine")
    (('ICD9CM', '428.0'), (None, 'Aspirin/caffeine'))
    """
    prefix, _, code = key.partition("/")
    if code and not code.startswith("/"):
        system = "ICD10WHO" if prefix.upper() == _WHO_PREFIX else normalize_system(prefix)
        if system in CODE_PATTERNS or (system == prefix and re.fullmatch("[A-Z][A-Z0-9]+", system)):
            return system, code
    return None, key


def get_icd10cm_code(key: str) -> str:
    """Return the ICD-10-CM code that corresponds to a key of either ICD-10 edition, or else ""."""
    system, code = split_key(key)
    if system == "ICD10WHO" and _WHO_PLACE_CODE.fullmatch(code):
        return code[:3]
    return code if system in OTHER_ICD10_EDITION else ""


def _insert_dot(code: str, system: str) -> str:
    width = _CATEGORY_WIDTHS[system] + (system == "ICD9CM" and code.startswith("E"))
    category, dot, suffix = code.partition(".")
    if not dot:
        category, suffix = code[:width], code[width:]
    if category.isdigit():
        category = category.zfill(width)
    if system in OTHER_ICD10_EDITION and not suffix.strip("X"):  # padding, as in I10X
        return category
    return f"{category}.{suffix}" if suffix else category


class CodeIndex(PickledByName):
    """Looks up `keys` by code: dotted or not, and without the system prefix if unambiguous.

    Examples
    --------
    >>> index = CodeIndex(["ICD9CM/428.0", "ICD9PROC/42.80", "ICD9CM/401.9"])
    >>> tuple(map(index.find_index, ["428.0", "icd9proc/4280", "4019", "4280"]))
    (0, 1, 2, None)
    """

    def __init__(self, keys: Iterable[str]) -> None:
        self._exact = {key: index for index, key in enumerate(keys)}

    @cached_property
    def _keys_by_lookup_key(self) -> dict[str, list[str]]:
        """Built lazily, because most queries are exact keys."""
        keys: dict[str, list[str]] = {}
        for key in self._exact:
            keys.setdefault(_get_lookup_key(key), []).append(key)
        return keys

    def find_index(self, query: str) -> int | None:
        """Return the index of the only key that matches `query`, or None."""
        if query in self._exact:
            return self._exact[query]
        keys = self.find_candidates(query)
        return self._exact[keys[0]] if len(keys) == 1 else None

    def find_candidates(self, query: str) -> list[str]:
        """Return the keys that match `query` most closely."""
        distances = {
            key: distance
            for key in self._keys_by_lookup_key.get(_get_lookup_key(query), ())
            if (distance := _measure_distance(query, key)) is not None
        }
        return [key for key, distance in distances.items() if distance == min(distances.values())]


def _get_lookup_key(key: str) -> str:
    """Strip the system, dot, case and padding, in which notations of one code differ."""
    code = code_key(key).rpartition("/")[2].upper().removeprefix(_MED2VEC_PREFIX)
    return code.replace(".", "").lstrip("0").rstrip("X")


def _measure_distance(query: str, key: str) -> tuple[bool, bool] | None:
    """Return whether two notations of a code differ in edition and in padding, or else None."""
    query, key = query.strip().upper(), key.upper()
    system = split_key(key)[0] or split_key(query)[0]
    if not system:
        is_match = query == key or query == key.replace(".", "") or query.replace(".", "") == key
        return (False, False) if is_match else None
    query_system, query_code = split_key(code_key(query, system))
    is_other_edition = OTHER_ICD10_EDITION.get(query_system) == system
    if code_key(query_code if is_other_edition else query, system) != code_key(key, system):
        return None
    # Models of formats 1 and 2 can have both I10 and I10.X as keys.
    return is_other_edition, query.endswith("X") != key.endswith("X")
