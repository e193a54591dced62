"""Detection of codes that do not belong to the system declared for their column."""

import re

from ..codes.gems import load_gem
from ..codes.keys import CODE_PATTERNS, code_key, split_key
from ..codes.zero_restoration import is_unlisted_icd9

# HCPCS Level I is CPT, so a column of either usually contains both.
_PROCEDURE_PATTERNS = {"CPT": r"\d{4}[\dFTUM]", "HCPCS": r"[A-V]\d{4}"}
_OTHER_REVISIONS: dict[str | None, str] = {
    "ICD9CM": "ICD10CM",
    "ICD10CM": "ICD9CM",
    "ICD9PROC": "ICD10PCS",
}


def is_well_formed(key: str) -> bool:
    """Return whether `key` has the syntax of its system, or its system's syntax is unknown."""
    system, code = split_key(key)
    return system not in CODE_PATTERNS or bool(re.fullmatch(CODE_PATTERNS[system], code))


def build_code_key(code: str, system: str | None) -> str:
    """Return `code_key(code, system)`, with CPT and HCPCS Level II told apart by their syntax."""
    if system in _PROCEDURE_PATTERNS:
        patterns = _PROCEDURE_PATTERNS.items()
        system = next((name for name, regex in patterns if re.fullmatch(regex, code)), system)
    return code_key(code, system)


def find_other_revision_key(code: str, system: str | None) -> str | None:
    """Return the key of `code` in the other ICD revision, if it is valid only in that one."""
    if system not in _OTHER_REVISIONS or _is_valid(code_key(code, system)):
        return None
    key = code_key(code, _OTHER_REVISIONS[system])
    # A short number would be padded to an ICD-9 category, and a short V code may be a retired one.
    is_conclusive = len(code) >= (7 if key.startswith(("ICD10PCS/", "ICD10CM/V")) else 3)
    return key if is_conclusive and _is_valid(key) else None


def _is_valid(key: str) -> bool:
    if key.startswith("ICD10CM/V"):  # every V code of ICD-9 has the syntax of ICD-10
        code = split_key(key)[1].replace(".", "")
        if not is_unlisted_icd9(code_key(code, "ICD9CM")):
            return bool(load_gem("ICD10CM").find_descendants(code))
    return is_well_formed(key) and not is_unlisted_icd9(key)
