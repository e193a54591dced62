"""Conversion of a terminology's cross-references to code keys."""

import re

from gensim_clinical import code_key

_VOCABULARY_TO_SYSTEM = {
    **{name: name for name in ("ATC", "CPT", "HCPCS", "ICD9CM", "ICD10CM", "ICD10PCS", "RXNORM")},
    **dict.fromkeys(("SCTID", "SNOMED", "SNOMEDCT", "SNOMEDCT_US", "SNOMED_CT"), "SNOMED"),
    **dict.fromkeys(("MSH", "MESH"), "MESH"),
    **dict.fromkeys(("UMLS", "UMLS_CUI"), "UMLS"),
    **dict.fromkeys(("LNC", "LOINC"), "LOINC"),
    "RXCUI": "RXNORM",
    "ICD9": "ICD9CM",
    **dict.fromkeys(("ICD10", "ICD10WHO"), "ICD10WHO"),
}
_ICD9_PROCEDURE = re.compile(r"\d\d(\.\d+)?")


def make_code_keys(vocabulary: str, code: str) -> list[str]:
    """Return `[key]`, or [] for a code range or a vocabulary that patient records do not use."""
    system = _VOCABULARY_TO_SYSTEM.get(vocabulary)
    if system is None or code in ("", "NOCODE") or ("-" in code and system != "LOINC"):
        return []
    if system == "ICD9CM" and _ICD9_PROCEDURE.fullmatch(code):
        system = "ICD9PROC"
    return [code_key(code, system)]
