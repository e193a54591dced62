"""Built-in readers of visits and notes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from gensim_clinical import hookimpl

if TYPE_CHECKING:
    from gensim_clinical import Notes, Visits


@hookimpl
def clinical_visit_readers() -> Mapping[str, Callable[..., Visits]]:
    from .fhir.visits import read_fhir
    from .med2vec import read_med2vec
    from .meds import read_meds
    from .mimic import read_mimic
    from .omop import read_omop
    from .synpuf import read_synpuf
    from .table import read_table

    return {
        "fhir": read_fhir,
        "med2vec": read_med2vec,
        "meds": read_meds,
        "mimic": read_mimic,
        "omop": read_omop,
        "synpuf": read_synpuf,
        "table": read_table,
    }


@hookimpl
def clinical_note_readers() -> Mapping[str, Callable[..., Notes | None]]:
    from .fhir.notes import read_fhir_notes

    return {"fhir": read_fhir_notes}
