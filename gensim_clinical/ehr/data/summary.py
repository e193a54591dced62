"""The printable summary of a set of visits."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Summary:
    """The statistics in Table 1 of the Med2Vec paper, and the counts of dropped and flagged data.

    It prints as a table, and `dataclasses.asdict` converts it to a JSON-serializable dictionary.
    """

    patients: int
    visits: int
    visits_per_patient: float
    codes: int
    codes_by_system: dict[str, int]
    codes_per_visit: float
    codes_per_visit_95: int
    codes_per_visit_99: int
    codes_per_visit_max: int
    left_out: dict[str, int]
    remarks: dict[str, int]

    def __repr__(self) -> str:
        rows = list(self._format_rows())
        width = max(len(label) + len(value) for label, value in rows) + 2
        return "\n".join(label + value.rjust(width - len(label)) for label, value in rows)

    def _format_rows(self) -> Iterator[tuple[str, str]]:
        yield "Patients", f"{self.patients:,}"
        yield "Visits", f"{self.visits:,}"
        yield "Visits per patient", f"{self.visits_per_patient:.2f}"
        yield "Distinct codes", f"{self.codes:,}"
        for system, count in self.codes_by_system.items():
            yield f"  {system}", f"{count:,}"
        yield "Codes per visit", f"{self.codes_per_visit:.2f}"
        yield (
            "  95%, 99%, max",
            f"{self.codes_per_visit_95}, {self.codes_per_visit_99}, {self.codes_per_visit_max}",
        )
        for reason, count in self.left_out.items():
            yield f"Left out: {reason}", f"{count:,}"
        for remark, count in self.remarks.items():
            yield f"Kept: {remark}", f"{count:,}"
