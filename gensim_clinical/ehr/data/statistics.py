"""The statistics from which a vocabulary is built."""

import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...errors import InputError
from .demographics import ColumnStatistics, compute_column_statistics, merge_column_statistics
from .visits import Visits


@dataclass(frozen=True)
class VisitStatistics:
    """Totals over a set of visits. `+` merges the statistics of disjoint sets of patients."""

    visit_count: int
    patient_count: int
    #: The number of visits, and of patients, with each code.
    counts: dict[str, int]
    patients: dict[str, int]
    columns: ColumnStatistics
    descriptions: dict[str, str]

    @classmethod
    def from_visits(cls, visits: Visits) -> "VisitStatistics":
        columns, counts = compute_column_statistics(validate_visits(visits)), visits.code_counts()
        patients = np.zeros_like(counts)
        for part in visits.parts():
            offsets = part.visit_offsets[part.patient_offsets]
            csr_parts = np.ones(len(part.code_ids), bool), part.code_ids, offsets
            # CSC format sorts patient indices per code, so sum_duplicates needs no sort.
            matrix = sparse.csr_array(csr_parts, shape=(part.n_patients, len(counts))).tocsc()
            matrix.sum_duplicates()
            patients += np.diff(matrix.indptr)
        visit_counts, patient_counts = (
            {
                code: total
                for code, total in zip(visits.codes, totals.tolist(), strict=True)
                if total
            }
            for totals in (counts, patients)
        )
        descriptions = {
            code: text for code, text in visits.descriptions.items() if code in visit_counts
        }
        return cls(
            len(visits), visits.n_patients, visit_counts, patient_counts, columns, descriptions
        )

    def __add__(self, other: "VisitStatistics") -> "VisitStatistics":
        def add_counts(left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
            return dict(sorted((Counter(left) + Counter(right)).items()))

        return VisitStatistics(
            self.visit_count + other.visit_count,
            self.patient_count + other.patient_count,
            add_counts(self.counts, other.counts),
            add_counts(self.patients, other.patients),
            merge_column_statistics(self.columns, other.columns),
            other.descriptions | self.descriptions,
        )

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> "VisitStatistics":
        return cls(**json.loads(text))


def validate_visits(visits: object) -> Visits:
    """Return `visits`, or raise `InputError` if it is not a `Visits`."""
    if not isinstance(visits, Visits):
        raise InputError(
            "visits must come from read_visits or Visits.from_sequences, "
            f"got a {type(visits).__name__}"
        )
    return visits
