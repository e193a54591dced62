"""The risk that any code of a set is recorded, from the hazards of a model's targets."""

import warnings
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...segments import gather_segments
from ..data.history_packing import UNDECAYED_CHANNEL
from ..data.timeline import Features
from .history_predictor import HistoryPredictor

#: Censoring these patients at their last record changes risks by a few percent at most.
_MAX_UNKNOWN_END_FRACTION = 0.05


class RiskModel:
    """Computes the log-odds that any of `codes` is recorded within `days`.

    The set is divided into targets that it contains, and shares of the smallest targets that
    contain its other codes. Their hazards add, less the events that they have in common.
    """

    def __init__(self, predictor: HistoryPredictor, codes: Iterable[str], days: float) -> None:
        _check_horizon(predictor, days)
        self._predictor, self._days = predictor, days
        targets, vocabulary = predictor.targets, predictor.vocabulary
        membership = predictor.membership
        code_ids = _resolve_codes(predictor, codes)
        member_counts, patient_counts = predictor.target_sizes

        remaining_ids, columns = set(code_ids), []
        matches = membership.indices[gather_segments(membership.indptr, np.array(code_ids))[0]]
        match_counts = np.bincount(matches, minlength=len(targets.members))
        contained = np.flatnonzero(match_counts == member_counts)
        for target in contained[np.argsort(-match_counts[contained], kind="stable")]:
            if not remaining_ids.isdisjoint(targets.members[target]):
                remaining_ids.difference_update(targets.members[target])
                columns.append(target)

        # Each id's index in `columns`, if only a share of that target belongs to the set.
        self._column_by_id = np.full(membership.shape[0], -1)
        shares, column_by_parent = [1.0] * len(columns), dict[int, int]()
        for code_id in sorted(remaining_ids):
            parents = membership.indices[slice(*membership.indptr[code_id : code_id + 2])]
            parent = parents[patient_counts[parents].argmin()]
            if (column := column_by_parent.setdefault(parent, len(columns))) == len(columns):
                columns.append(parent)
                shares.append(0)
            shares[column] += vocabulary.patients[code_id - 1] / patient_counts[parent]
            self._column_by_id[code_id] = column
        self._columns, self._shares = np.array(columns), np.minimum(shares, 1)
        self._whole_count = len(columns) - len(column_by_parent)
        overlap = predictor.weights["overlap"][np.ix_(columns, columns)] * self._shares
        self._discounts = _compute_discounts(overlap.sum(axis=1) - overlap.diagonal())

    def compute_log_odds(self, features: Features) -> NDArray[np.float64]:
        network = self._predictor.run_network(features)
        hazards = self._compute_shares(features)
        hazards *= self._predictor.compute_cumulative_hazards(network, self._days, self._columns)
        totals = np.maximum(hazards @ self._discounts, hazards.max(axis=1)).clip(min=1e-30)
        return np.asarray(totals + np.log(-np.expm1(-totals)))

    def _compute_shares(self, features: Features) -> NDArray[np.float64]:
        """Return the set's share of each target: the patient's own, with the cohort's as prior."""
        column_by_target = np.full(len(self._predictor.targets.members), -1)
        column_by_target[self._columns] = np.arange(len(self._columns))
        # The extra column collects the pairs with index -1.
        counts = np.zeros((2, len(features["context"]), len(self._columns) + 1))
        for total, kind, columns in zip(
            counts, ("code", "target"), (self._column_by_id, column_by_target), strict=True
        ):
            rows, items = features[f"{kind}_pairs"].T
            visit_counts = np.expm1(features[f"{kind}_channels"][:, UNDECAYED_CHANNEL])
            np.add.at(total, (rows, columns[items]), visit_counts)
        code_counts, target_counts = counts[..., :-1]
        shares = np.minimum((code_counts + self._shares) / (target_counts + 1), 1)
        shares[:, : self._whole_count] = 1
        return np.asarray(shares)


def _compute_discounts(overlap_sums: NDArray[Any]) -> NDArray[np.float64]:
    """Estimate the mean of 1 / n, for an event that n targets share, from the mean of n - 1.

    Interpolating between integers is exact for two targets (Kuai, Alajaji and Takahara, 2000).
    """
    counts = np.arange(1, len(overlap_sums) + 1)
    return np.asarray(np.interp(1 + overlap_sums, counts, 1 / counts))


def _check_horizon(predictor: HistoryPredictor, days: Any) -> None:
    if (fraction := float(predictor.weights["unknown_end_fraction"])) > _MAX_UNKNOWN_END_FRACTION:
        raise InputError(
            f"risks need the end of observation, which {fraction:.0%} of the training patients "
            "lack: give read_visits observation_end=, and train a new model"
        )
    max_days = predictor.targets.interval_bounds[-1]
    if not (isinstance(days, Real) and 0 < float(days) <= max_days):
        raise InputError(
            f"days must be above 0 and at most {max_days:,}, the follow-up in the training "
            f"visits, got {days!r}"
        )


def _resolve_codes(predictor: HistoryPredictor, codes: Iterable[str]) -> list[int]:
    """Return the ids of the trained codes that the codes, categories and groups stand for."""
    names = [codes] if isinstance(codes, str) or not np.iterable(codes) else list(codes)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"codes must be one or more strings, got {codes!r}")
    ids_by_name = {name: predictor.vocabulary.code_sets.find_ids(name) for name in names}
    if unknown_names := [name for name, ids in ids_by_name.items() if not ids]:
        examples = ", ".join(map(repr, unknown_names[:5]))
        if len(unknown_names) == len(ids_by_name):
            raise InputError(f"no training visit has the code, category or group {examples}")
        message = f"left out {len(unknown_names):,} of {len(ids_by_name):,} codes"
        warnings.warn(f"{message} that no training visit has, such as {examples}", stacklevel=4)
    return sorted(set().union(*ids_by_name.values()))
