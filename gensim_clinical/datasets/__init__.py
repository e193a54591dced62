"""Simulated notes and visits, for examples and tests. They contain no real patient data.

The terms, codes and groups are real: HPO's, ICD-9-CM's and AHRQ's CCS, from the package's
dependencies. Their co-occurrence is synthetic, so the data supports no medical conclusion.
"""

from .simulated import simulate_notes, simulate_visits

__all__ = ["simulate_notes", "simulate_visits"]
