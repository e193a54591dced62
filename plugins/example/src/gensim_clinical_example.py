"""A plugin for gensim-clinical with a grouper, a definition source and an evaluator."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gensim_clinical import Concept, InputError, Result, hookimpl


def load_diabetes_grouper(location: None = None) -> Callable[[str], list[str]]:
    """Group ICD-9-CM and ICD-10-CM codes into type 1 and type 2 diabetes."""

    def get_groups(key: str) -> list[str]:
        if key.startswith(("ICD10CM/E10", "ICD10CM/E11")):
            return ["Type 1 diabetes" if key.startswith("ICD10CM/E10") else "Type 2 diabetes"]
        if key.startswith("ICD9CM/250.") and len(key) == len("ICD9CM/250.00"):
            return ["Type 1 diabetes" if key[-1] in "13" else "Type 2 diabetes"]
        return []

    return get_groups


def read_shorthand(location: str | None = None, *, separator: str = "=") -> Iterator[Concept]:
    """Read abbreviations from lines such as `SOB = shortness of breath`.

    Parameters
    ----------
    location
        The path of a text file.
    separator
        The string between a term and its definition.
    """
    if location is None:
        raise InputError("the source 'shorthand' needs the location of a text file")
    for line_number, line in enumerate(Path(location).read_text("utf-8-sig").splitlines(), 1):
        term, _, definition = (part.strip() for part in line.partition(separator))
        if term and definition:
            yield Concept(id=f"shorthand:{term}", terms=[term], definitions=[definition])
        elif line.strip():
            raise InputError(
                f"{location}, line {line_number}: expected term {separator} definition"
            )


def evaluate_sparsity(model: Any, *, below: float = 1e-6) -> Result:
    """Compute the fraction of vector entries that are nearly zero.

    Parameters
    ----------
    model
        A model or its vectors.
    below
        The absolute value below which an entry counts as zero.
    """
    import numpy as np  # imported here, because all plugins are loaded together

    vectors = getattr(model, "wv", model).vectors
    return Result(metrics={"sparsity": float(np.mean(np.abs(vectors) < below))})


@hookimpl
def clinical_groupers() -> dict[str, Any]:
    return {"diabetes": load_diabetes_grouper}


@hookimpl
def clinical_definition_sources() -> dict[str, Any]:
    return {"shorthand": read_shorthand}


@hookimpl
def clinical_evaluators() -> dict[str, Any]:
    return {"sparsity": evaluate_sparsity}
