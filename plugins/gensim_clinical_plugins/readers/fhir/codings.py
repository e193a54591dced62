"""Selection of codes from a CodeableConcept."""

import re
from typing import Any, NamedTuple

from ..drug_names import build_drug_key
from .resources import get_element, list_objects

_OID = "2.16.840.1.113883."
# In order of preference: systems with bundled groups and descriptions come first.
_SYSTEM_URIS = {
    "ICD10CM": ["hl7.org/fhir/sid/icd-10-cm", f"{_OID}6.90", "mimic-diagnosis-icd10"],
    "ICD10PCS": [
        "www.cms.gov/medicare/coding/icd10",
        "www.icd10data.com/icd10pcs",
        "hl7.org/fhir/sid/icd-10-pcs",
        f"{_OID}6.4",
        "mimic-procedure-icd10",
    ],
    "ICD9CM": [
        "hl7.org/fhir/sid/icd-9-cm",
        "hl7.org/fhir/sid/icd-9-cm/diagnosis",
        "terminology.hl7.org/codesystem/icd9cm",
        f"{_OID}6.2",
        f"{_OID}6.103",
        "mimic-diagnosis-icd9",
    ],
    "ICD9PROC": ["hl7.org/fhir/sid/icd-9-cm/procedure", f"{_OID}6.104", "mimic-procedure-icd9"],
    "ICD10WHO": ["hl7.org/fhir/sid/icd-10", f"{_OID}6.3"],
    "CVX": ["hl7.org/fhir/sid/cvx", f"{_OID}12.292"],
    "RXNORM": ["www.nlm.nih.gov/research/umls/rxnorm", f"{_OID}6.88"],
    "ATC": ["www.whocc.no/atc", f"{_OID}6.73"],
    "NDC": ["hl7.org/fhir/sid/ndc", f"{_OID}6.69", "mimic-medication-ndc"],
    "LOINC": ["loinc.org", f"{_OID}6.1"],
    "CPT": ["www.ama-assn.org/go/cpt", f"{_OID}6.12"],
    "HCPCS": [
        "www.cms.gov/medicare/coding/hcpcsreleasecodesets",
        "terminology.hl7.org/codesystem/hcpcs",
        f"{_OID}6.14",
        f"{_OID}6.285",
    ],
    "SNOMED": ["snomed.info/sct", f"{_OID}6.96"],
}
_SYSTEMS = {uri: system for system, uris in _SYSTEM_URIS.items() for uri in uris}
_RANKS = {system: rank for rank, system in enumerate(_SYSTEM_URIS)}
_URI_AFFIXES = re.compile(r"^.*/(?=mimic-)|^https?://|^urn:oid:|/$")
# The codes of these systems indicate why a value is missing.
_NULL_SYSTEM = re.compile(r"(?i)nullflavor|data-absent-reason")
# IMO's terminology writes these in place of a code when a term has none in the system.
_PLACEHOLDER_CODE = re.compile(r"IMO000\d")


class Code(NamedTuple):
    """A key, with its coding's `display` or else the concept's `text`, if that names the code."""

    key: str
    display: str | None
    text: str | None = None


def select_codes(concept: Any, resource_type: str) -> list[Code]:
    """Return the codes of `concept` in its preferred system.

    A code of an unknown system is `<uri>|<code>`, as in a FHIR search.
    """
    # The URI breaks ties between unknown systems, because the order of codings has no meaning.
    displays: dict[tuple[int, str], dict[str, str]] = {}
    for coding in list_objects(get_element(concept, "coding")):
        uri, code = _get_text(coding, "system"), _get_text(coding, "code")
        if code and not (_NULL_SYSTEM.search(uri) or _PLACEHOLDER_CODE.fullmatch(code)):
            system = _SYSTEMS.get(_URI_AFFIXES.sub("", uri.lower()))
            key = _build_key(code, system, resource_type) if system else f"{uri}|{code}"
            codes = displays.setdefault((_RANKS[system], "") if system else (len(_RANKS), uri), {})
            codes[key] = max(codes.get(key, ""), _get_text(coding, "display"))
    text, is_drug = _get_text(concept, "text"), resource_type == "MedicationRequest"
    if not displays:
        return [Code(build_drug_key(text), text)] if is_drug and text else []
    codes = displays[min(displays)]
    # Several codes of one drug are levels of detail. Other codes are parts of their concept.
    fallback = text if text and (is_drug or len(codes) == 1) else None
    return [Code(key, name) if name else Code(key, None, fallback) for key, name in codes.items()]


def _build_key(code: str, system: str, resource_type: str) -> str:
    from gensim_clinical import code_key

    if system == "ICD9CM" and resource_type == "Procedure":  # one URI names both code sets
        system = "ICD9PROC"
    elif system in ("CPT", "HCPCS"):  # HCPCS Level I is CPT
        system = "HCPCS" if code[0].isalpha() else "CPT"
    return code_key(code, system)


def _get_text(value: Any, name: str) -> str:
    text = get_element(value, name)
    return " ".join(str(text).split()) if isinstance(text, str | int) else ""
