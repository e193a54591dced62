"""Patients, their visits and each visit's codes, stored in flat arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from hashlib import sha256
from itertools import pairwise
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError, check_minimum
from ...persistence.class_names import PickledByName
from ...persistence.input_files import record_input_files
from ...segments import gather_segments
from ..codes.keys import code_key, split_key
from .ragged import deduplicate_codes, find_first_times
from .summary import Summary

if TYPE_CHECKING:
    from pandas import DataFrame

FRAME_NAMES = ("demographics", "outcomes", "ids")


class Visits(PickledByName):
    """Visits grouped by patient, in chronological order for each patient.

    A large set that `read_visits` returns stays on disk. `parts` iterates over it in bounded
    memory, and each array or data frame attribute is loaded in full on first access.

    Parameters
    ----------
    codes
        The distinct code keys.
    code_ids, visit_offsets
        Visit `v` has the distinct indices `code_ids[visit_offsets[v]:visit_offsets[v + 1]]`
        into `codes`.
    patient_offsets
        Patient `p` has the visits from `patient_offsets[p]` up to `patient_offsets[p + 1]`.
    demographics, outcomes, ids
        Data frames with one row per visit. `ids` has the columns patient, visit, time (by
        which all of the visit's codes were recorded) and observation_end; and time_of_NAME if
        the demographic NAME is recorded during some visits, after their first row.
    code_times
        The result of `get_code_times`, if some codes were recorded before their visit's time.
    descriptions
        A mapping from code key to its name in the source files. Models learn from these names,
        display them and save them.
    left_out, remarks
        Counts, by reason, of the data that reading dropped, and that it retained despite a problem.

    Raises
    ------
    InputError
        If the arrays and data frames are inconsistent.

    Examples
    --------
    >>> visits = Visits.from_sequences([[["428.0", "401.9"], ["428.0"]], [["250.00"]]])
    >>> len(visits), visits.n_patients, visits[0]
    (3, 2, ['401.9', '428.0'])
    """

    # The defaults apply to older pickles.
    _code_times: NDArray[np.datetime64] | None = None
    descriptions: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        codes: Iterable[str],
        code_ids: ArrayLike,
        visit_offsets: ArrayLike,
        patient_offsets: ArrayLike,
        *,
        demographics: DataFrame | None = None,
        outcomes: DataFrame | None = None,
        ids: DataFrame | None = None,
        code_times: ArrayLike | None = None,
        descriptions: Mapping[str, str] | None = None,
        left_out: Mapping[str, int] | None = None,
        remarks: Mapping[str, int] | None = None,
    ) -> None:
        self.codes, self.descriptions = list(codes), descriptions or {}
        self.code_ids: NDArray[np.int32] = np.asarray(code_ids, np.int32)
        code_count = len(self.codes)
        if self.code_ids.size and not 0 <= self.code_ids.min() <= self.code_ids.max() < code_count:
            raise InputError(f"code_ids must be indices into codes, which has length {code_count}")
        self.visit_offsets = _validate_offsets("visit_offsets", visit_offsets, len(self.code_ids))
        self.patient_offsets = _validate_offsets("patient_offsets", patient_offsets, len(self))
        self.demographics = _validate_frame("demographics", demographics, len(self))
        self.outcomes = _validate_frame("outcomes", outcomes, len(self))
        self.ids = _validate_frame("ids", ids, len(self))
        if code_times is not None:
            self._code_times = np.asarray(code_times, "datetime64[us]")
            if self._code_times.shape != self.code_ids.shape:
                raise InputError(
                    f"code_times must have the shape {self.code_ids.shape} of code_ids"
                )
        self.left_out = {reason: count for reason, count in (left_out or {}).items() if count}
        self.remarks = {remark: count for remark, count in (remarks or {}).items() if count}

    @classmethod
    def from_sequences(
        cls,
        patients: Iterable[Iterable[Iterable[str | int]]],
        *,
        system: str | None = None,
        demographics: DataFrame | None = None,
        outcomes: DataFrame | None = None,
    ) -> Visits:
        """Create visits from nested lists, preserving their order and any empty visits.

        Parameters
        ----------
        patients
            For each patient, a list of visits, each a list of codes.
        system
            The code system. If given, codes are converted with `code_key`.
        demographics, outcomes
            Data frames with one row per visit.

        Returns
        -------
        Visits
            The visits, with each visit's codes sorted and deduplicated.

        Raises
        ------
        InputError
            If the lists are not nested three deep, or a code is not a string or an integer.

        Examples
        --------
        >>> Visits.from_sequences([[["4280", "428.0"]]], system="ICD9CM")[0]
        ['ICD9CM/428.0']
        """
        raw_ids: dict[str, int] = {}
        flat_ids: list[int] = []
        visit_sizes, patient_ends = [], [0]
        for patient in _validate_nesting(patients):
            for visit in _validate_nesting(patient):
                start = len(flat_ids)
                flat_ids += (
                    raw_ids.setdefault(_format_code(code), len(raw_ids))
                    for code in _validate_nesting(visit)
                )
                visit_sizes.append(len(flat_ids) - start)
            patient_ends.append(len(visit_sizes))
        keys = [code_key(code, system) if system else code for code in raw_ids]
        codes, code_indices = np.unique(np.array(keys, object), return_inverse=True)
        visit_indices = np.repeat(np.arange(len(visit_sizes)), visit_sizes)
        code_ids, offsets = deduplicate_codes(
            visit_indices, code_indices[flat_ids], len(visit_sizes)
        )
        return cls(
            codes, code_ids, offsets, patient_ends, demographics=demographics, outcomes=outcomes
        )

    def to_sequences(self) -> list[list[list[str]]]:
        """Convert to the nested lists that `from_sequences` takes.

        Returns
        -------
        list
            For each patient, a list of visits, each a list of code keys.

        Examples
        --------
        >>> Visits.from_sequences([[["b", "a"], []]]).to_sequences()
        [[['a', 'b'], []]]
        """
        return [
            [part[visit] for visit in range(*span)]
            for part in self.parts()
            for span in pairwise(part.patient_offsets)
        ]

    def __len__(self) -> int:
        """Return the number of visits."""
        return len(self.visit_offsets) - 1

    def __getitem__(self, visit: int) -> list[str]:
        """Return the code keys of the visit at this index."""
        visit = range(len(self))[visit]
        start, stop = self.visit_offsets[visit : visit + 2]
        return [self.codes[code] for code in self.code_ids[start:stop]]

    def __repr__(self) -> str:
        sizes = f"{len(self):,} visits, {self.n_patients:,} patients, {len(self.codes):,} codes"
        return f"<Visits: {sizes}>"

    @property
    def n_patients(self) -> int:
        """The number of patients."""
        return len(self.patient_offsets) - 1

    def parts(self, size: int = 2**20) -> Iterator[Visits]:
        """Iterate over consecutive subsets of patients.

        Parameters
        ----------
        size
            A part ends with the patient at which its visit count plus code count reaches `size`.

        Yields
        ------
        Visits
            The next part, with the same `codes` as this object.

        Raises
        ------
        InputError
            If `size` is not a positive integer.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> [len(part) for part in visits.parts(1)]
        [2, 1]
        """
        check_minimum(1, size=size)
        cumulative_sizes = self.visit_offsets[self.patient_offsets] + self.patient_offsets
        first = 0
        while (
            last := int(cumulative_sizes.searchsorted(cumulative_sizes[first] + size))
        ) < self.n_patients:
            yield self._slice_patients(first, last)
            first = last
        yield self._slice_patients(first, self.n_patients) if first else self

    def _slice_patients(self, first: int, last: int) -> Visits:
        patient_offsets = self.patient_offsets[first : last + 1]
        start, stop = patient_offsets[[0, -1]]
        offsets = self.visit_offsets[start : stop + 1]
        fields = self._get_code_fields(slice(offsets[0], offsets[-1]))
        fields |= self._get_frame_rows(slice(start, stop))
        part = Visits(
            self.codes,
            visit_offsets=offsets - offsets[0],
            patient_offsets=patient_offsets - start,
            descriptions=self.descriptions,
            **fields,
        )
        record_input_files(part, self)
        return part

    def _get_code_fields(self, indices: Any) -> dict[str, Any]:
        times = None if self._code_times is None else self._code_times[indices]
        return {"code_ids": self.code_ids[indices], "code_times": times}

    def _get_frame_rows(self, rows: Any) -> dict[str, Any]:
        return {
            name: frame.iloc[rows]
            for name in FRAME_NAMES
            if (frame := getattr(self, name)) is not None
        }

    # Training shuffles blocks and reads a few at a time. In-memory visits form one block.
    @property
    def _block_starts(self) -> NDArray[np.int64]:
        return np.array([0, len(self)])

    def _read_blocks(self, blocks: Sequence[int], frames: Sequence[str] = FRAME_NAMES) -> Visits:
        """Return the visits in `blocks`, with at least the data frames named in `frames`."""
        return self

    def _read_patient_offsets(self) -> NDArray[np.int64]:
        """Return `patient_offsets`, which visits on disk then do not keep in memory."""
        return self.patient_offsets

    def _locate_visit(self, visit: int) -> tuple[Visits, int]:
        """Return the block that contains `visit`, and the visit's index in that block."""
        block = int(self._block_starts.searchsorted(visit := range(len(self))[visit], "right")) - 1
        return self._read_blocks([block]), visit - int(self._block_starts[block])

    def code_counts(self) -> NDArray[np.int64]:
        """Count the visits that contain each code.

        Returns
        -------
        ndarray of shape (len(codes),)
            The counts, in the order of `codes`.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> visits.code_counts().tolist()
        [2, 1, 1]
        """
        counts = np.zeros(len(self.codes), np.int64)
        np.add.at(counts, self.code_ids, 1)
        return counts

    def get_code_times(self) -> NDArray[np.datetime64]:
        """Return the time at which each code was first recorded in its visit.

        A code of a stay can precede the stay's time in `ids`, which is that of its last record.

        Returns
        -------
        ndarray of shape (len(code_ids),)
            The times, in the order of `code_ids`. Those of an undated visit are NaT.

        Raises
        ------
        InputError
            If the visits have no dates.

        Examples
        --------
        >>> import pandas as pd
        >>> from gensim_clinical import read_visits
        >>> rows = pd.DataFrame({"id": 1, "stay": 1, "day": ["2020-03-01", "2020-03-09"]})
        >>> rows["dx"] = ["I10", "J18.9"]
        >>> visits = read_visits(rows, patient="id", visit="stay", time="day", codes="dx")
        >>> visits[0], visits.get_code_times().astype("datetime64[D]").astype(str).tolist()
        (['I10', 'J18.9'], ['2020-03-01', '2020-03-09'])
        """
        if self._code_times is not None:
            return self._code_times
        if self.ids is None or "time" not in self.ids or self.ids["time"].dtype.kind != "M":
            raise InputError("the visits have no dates: read them with time= as a column of dates")
        return np.repeat(self.ids["time"].to_numpy("datetime64[us]"), np.diff(self.visit_offsets))

    def fingerprint(self) -> str:
        """Hash the model inputs: codes, visits, patients and demographics.

        Returns
        -------
        str
            A hexadecimal SHA-256 digest.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> visits.fingerprint() == visits.select([0]).fingerprint()
        False
        """
        from pandas.util import hash_pandas_object

        digests = [sha256(repr(self.codes).encode()), sha256(), sha256(), sha256(), sha256()]
        for part in self.parts():
            arrays = [part.code_ids, np.diff(part.visit_offsets), np.diff(part.patient_offsets)]
            if part.demographics is not None and part.demographics.size:
                arrays.append(hash_pandas_object(part.demographics, index=False).to_numpy())
            for digest, array in zip(digests[1:], arrays, strict=False):
                digest.update(array.tobytes())
        return sha256(b"".join(digest.digest() for digest in digests)).hexdigest()

    def select(self, patients: ArrayLike) -> Visits:
        """Select the visits of some patients.

        Parameters
        ----------
        patients
            Patient indices, or a boolean mask of length `n_patients`.

        Returns
        -------
        Visits
            The selection. Its `codes` has only the codes that occur in it.

        Raises
        ------
        IndexError
            If an index is out of range, or the mask has the wrong length.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> visits.select([1]).codes
        ['c']
        """
        selection = self._take_patients(np.arange(self.n_patients)[patients])  # type: ignore[index]
        used_ids = np.flatnonzero(selection.code_counts() > 0)
        selection.codes = [self.codes[code] for code in used_ids.tolist()]
        selection.descriptions = {
            code: self.descriptions[code] for code in selection.codes if code in self.descriptions
        }
        id_map = np.zeros(len(self.codes), np.int32)
        id_map[used_ids] = np.arange(len(used_ids))
        selection._remap_code_ids(id_map)
        record_input_files(selection, self)
        return selection

    def _take_patients(self, patients: NDArray[Any]) -> Visits:
        rows, patient_offsets = gather_segments(self.patient_offsets, patients)
        indices, offsets = gather_segments(self.visit_offsets, rows)
        selection = Visits(
            self.codes,
            visit_offsets=offsets,
            patient_offsets=patient_offsets,
            **self._get_code_fields(indices),
            **self._get_frame_rows(rows),
        )
        # Unused categories would retain the ids of other patients.
        patient_ids = None if selection.ids is None else selection.ids.get("patient")
        if (
            selection.ids is not None
            and patient_ids is not None
            and patient_ids.dtype == "category"
        ):
            selection.ids["patient"] = patient_ids.array.remove_unused_categories()
        return selection

    def _remap_code_ids(self, id_map: NDArray[np.int32]) -> None:
        self.code_ids = id_map[self.code_ids]

    def shard(self, index: int, count: int) -> Visits:
        """Select the patients of one worker.

        Parameters
        ----------
        index
            The worker's index, from 0 to `count - 1`.
        count
            The number of workers.

        Returns
        -------
        Visits
            Every `count`-th patient, starting at `index`.

        Raises
        ------
        InputError
            If `count` is not a positive integer, or `index` is out of range.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> visits.shard(1, 2).to_sequences()
        [[['c']]]
        """
        check_minimum(1, count=count)
        if index not in range(count):
            raise InputError(f"index must be from 0 to {count - 1}, got {index!r}")
        return self.select(np.arange(index, self.n_patients, count))

    def rename_codes(self, keys: Mapping[str, str]) -> Visits:
        """Rename codes, merging those that get the same key.

        Parameters
        ----------
        keys
            A mapping from old key to new key. Other codes are unchanged.

        Returns
        -------
        Visits
            A copy with the new keys.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> visits.rename_codes({"b": "a"})[0]
        ['a']
        """
        renamed = np.array([keys.get(code, code) for code in self.codes], object)
        codes, code_indices = np.unique(renamed, return_inverse=True)
        visit_indices = np.repeat(np.arange(len(self)), np.diff(self.visit_offsets))
        visits = copy(self)
        visits.codes = list(codes)
        visits.descriptions = {
            keys.get(code, code): text for code, text in self.descriptions.items()
        }
        code_ids = code_indices[self.code_ids]
        visits.code_ids, visits.visit_offsets = deduplicate_codes(
            visit_indices, code_ids, len(self)
        )
        if self._code_times is not None:
            visits._code_times = find_first_times(visit_indices, code_ids, self._code_times)
        return visits

    def split(self, test_size: float = 0.2, *, seed: int | None = 0) -> tuple[Visits, Visits]:
        """Split the patients at random into a training set and a test set.

        Parameters
        ----------
        test_size
            The fraction of patients in the test set. Each set gets at least one patient.
        seed
            The random seed.

        Returns
        -------
        train, test : Visits
            The two sets, which have no patient in common.

        Raises
        ------
        InputError
            If `test_size` is not between 0 and 1, or there are fewer than 2 patients.

        Examples
        --------
        >>> train, test = Visits.from_sequences([[["a"]]] * 10).split(0.2)
        >>> train.n_patients, test.n_patients
        (8, 2)
        """
        if not 0 < test_size < 1:
            raise InputError(f"test_size must be between 0 and 1, got {test_size!r}")
        if self.n_patients < 2:
            raise InputError(f"a split needs at least 2 patients, got {self.n_patients}")
        test_count = min(max(round(test_size * self.n_patients), 1), self.n_patients - 1)
        is_test = np.random.default_rng(seed).permutation(self.n_patients) < test_count
        return self.select(~is_test), self.select(is_test)

    def summary(self) -> Summary:
        """Count patients, visits and codes, and the data that reading dropped.

        Returns
        -------
        Summary
            A dataclass that prints as a table.

        Examples
        --------
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]], [["c"]]])
        >>> visits.summary().visits_per_patient
        1.5
        """
        size_histogram = np.zeros(len(self.codes) + 1, np.int64)
        for part in self.parts():
            np.add.at(size_histogram, np.diff(part.visit_offsets).clip(max=len(self.codes)), 1)
        ranks = np.ceil(np.array([95, 99, 100]) * len(self) / 100)
        p95, p99, max_size = map(int, size_histogram.cumsum().searchsorted(ranks))
        return Summary(
            patients=self.n_patients,
            visits=len(self),
            visits_per_patient=len(self) / max(self.n_patients, 1),
            codes=len(self.codes),
            codes_by_system=dict(Counter(split_key(key)[0] or "no system" for key in self.codes)),
            codes_per_visit=int(size_histogram @ np.arange(len(size_histogram)))
            / max(len(self), 1),
            codes_per_visit_95=p95,
            codes_per_visit_99=p99,
            codes_per_visit_max=max_size,
            left_out=self.left_out,
            remarks=self.remarks,
        )


def _validate_offsets(name: str, values: ArrayLike, end: int) -> NDArray[np.int64]:
    offsets = np.asarray(values, np.int64)
    if not offsets.size or offsets[0] or offsets[-1] != end or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"{name} must be non-decreasing from 0 to {end}")
    return offsets


def _validate_frame(name: str, frame: DataFrame | None, visit_count: int) -> DataFrame | None:
    if frame is None:
        return None
    if not hasattr(frame, "iloc"):
        raise InputError(f"{name} must be a pandas data frame, got a {type(frame).__name__}")
    if len(frame) != visit_count:
        raise InputError(
            f"{name} must have a row for each of {visit_count} visits, got {len(frame)}"
        )
    return frame.reset_index(drop=True)


def _validate_nesting(level: Any) -> Any:
    if isinstance(level, str | bytes) or not isinstance(level, Iterable):
        raise InputError(
            "sequences must nest three deep (patients, visits, codes), "
            f"got a {type(level).__name__} instead of a list"
        )
    return level


def _format_code(code: object) -> str:
    if not isinstance(code, str | int | np.integer):
        raise InputError(f"a code must be a string or an integer, got a {type(code).__name__}")
    return str(code)
