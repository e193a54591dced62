"""Keys for drugs that have a name and no code."""


def build_drug_key(name: str) -> str:
    """Return `DRUG/<name>`, in lower case and with single spaces."""
    return f"DRUG/{' '.join(name.casefold().split())}"
