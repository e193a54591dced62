"""The input vocabulary of a model: codes, their groups and descriptions, and demographics."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ...errors import InputError
from ...persistence.class_names import PickledByName
from ...segments import compute_offsets, gather_segments
from ..codes.code_sets import CodeSets
from ..codes.crosswalk import Crosswalk, get_revision
from ..codes.descriptions import (
    CompositionWeights,
    Definitions,
    build_composition,
    find_concepts,
    format_description,
    merge_names,
)
from ..codes.groupers import GrouperLike, as_grouper
from ..codes.keys import CodeIndex, split_key
from .demographics import ColumnEncoding, build_encodings, check_columns, encode_columns
from .statistics import VisitStatistics, validate_visits
from .visits import Visits

_DEFAULT_GROUPERS = {"ICD9CM": "ccs", "ICD10CM": "ccsr", "ICD10WHO": "ccsr", "ATC": "atc"}
#: These keys are text from a prescription, so one that a single patient has is never saved.
_FREE_TEXT_PREFIX = "DRUG/"


@dataclass(frozen=True)
class Vocabulary(PickledByName):
    """The mapping from codes to ids: 0 is padding, then `codes` by frequency, then `unseen`.

    The field names are the keys of the JSON in saved models.
    """

    codes: list[str]
    #: The number of training visits with each code, out of `n_visits`.
    counts: list[int]
    n_visits: int
    #: The number of training patients with each code.
    patients: list[int]
    descriptions: list[str]
    #: Codes that are in no training visit, and get a vector from their description.
    unseen: list[str]
    #: The output classes of the visit head: groups, and ungrouped codes.
    targets: list[str]
    #: The indices in `targets` of each code.
    groups: list[list[int]]
    demographics: list[ColumnEncoding]
    #: Each code's maximum visit count over all `fit` calls. Evaluators detect leakage with it.
    fitted: list[int] = field(default_factory=list)
    #: Whether ICD-9-CM and ICD-10-CM diagnoses share one space.
    use_crosswalk: bool = False

    @classmethod
    def from_statistics(
        cls,
        statistics: VisitStatistics,
        *,
        grouper: GrouperLike | None,
        definitions: Definitions,
        beta: float,
        use_crosswalk: bool = True,
    ) -> tuple["Vocabulary", CompositionWeights]:
        """Return the vocabulary for `statistics`, and the composition weights of its codes."""
        codes = [
            code
            for code in sorted(statistics.counts, key=statistics.counts.__getitem__, reverse=True)
            if statistics.patients[code] > 1 or not code.startswith(_FREE_TEXT_PREFIX)
        ]
        if not codes:
            raise InputError(
                f"visits must contain at least one code, got {statistics.visit_count} empty visits"
            )
        counts = [statistics.counts[code] for code in codes]
        concepts = find_concepts(codes, definitions)
        concepts.constructed |= merge_names(codes, statistics.descriptions, concepts, definitions)
        crosswalk = Crosswalk(codes, counts) if use_crosswalk else Crosswalk()
        composition, unseen = build_composition(codes, np.array(counts), concepts, beta, crosswalk)
        targets: dict[str, int] = {}
        groups = [
            [targets.setdefault(name, len(targets)) for name in dict.fromkeys(names or [code])]
            for code, names in zip(codes, _share_groups(codes, grouper, crosswalk), strict=True)
        ]
        return cls(
            codes=codes,
            counts=counts,
            n_visits=statistics.visit_count,
            patients=[statistics.patients[code] for code in codes],
            descriptions=[format_description(code, concepts.get(code, ())) for code in codes],
            unseen=unseen,
            targets=list(targets),
            groups=groups,
            demographics=build_encodings(
                statistics.columns, statistics.visit_count, statistics.patient_count
            ),
            use_crosswalk=use_crosswalk,
        ), composition

    def count_codes(self, visits: Visits) -> NDArray[np.int64]:
        """Return the number of `visits` that contain each of `codes`."""
        counts = np.bincount(
            self._look_up_own_ids(visits), visits.code_counts(), len(self.codes) + 1
        )
        return counts[1 : len(self.codes) + 1].astype(np.int64)

    def find_trained_codes(self, visits: Visits) -> NDArray[np.int32]:
        """Return the indices of the `codes` that occur in `visits`, or stand for one that does."""
        ids, offsets = self._look_up_ids(visits)
        ids = np.unique(ids[np.repeat(visits.code_counts() > 0, np.diff(offsets))])
        return ids[(ids > 0) & (ids <= len(self.codes))] - 1

    def record_fit(self, counts: ArrayLike) -> "Vocabulary":
        """Return a vocabulary whose `fitted` includes `counts`, a result of `count_codes`."""
        fitted = np.maximum(counts, self.fitted or 0).tolist()
        # A copy has to rebuild the cached indexes.
        return self if fitted == self.fitted else replace(self, fitted=fitted)

    def to_json(self) -> str:
        return json.dumps({item.name: getattr(self, item.name) for item in fields(self)})

    @classmethod
    def from_json(cls, text: str) -> "Vocabulary":
        return cls(**json.loads(text))

    @cached_property
    def keys(self) -> list[str]:
        """The key of each id, starting from id 1."""
        return self.codes + self.unseen

    @cached_property
    def target_matrix(self) -> sparse.csr_array:
        """The indicator matrix of shape (ids, targets)."""
        sizes = [0, *map(len, self.groups), *[0] * len(self.unseen)]
        target_indices = np.fromiter(chain.from_iterable(self.groups), np.int32)
        csr_parts = np.ones(len(target_indices)), target_indices, compute_offsets(sizes)
        return sparse.csr_array(csr_parts, shape=(len(sizes), len(self.targets)))

    @cached_property
    def code_sets(self) -> CodeSets:
        """The ids that each code, category and group stands for."""
        groups = ([self.targets[index] for index in group] for group in self.groups)
        return CodeSets(self.codes, groups, self.crosswalk)

    @cached_property
    def crosswalk(self) -> Crosswalk:
        """The translation between ICD revisions, which is empty without `use_crosswalk`."""
        return Crosswalk(self.codes, self.counts) if self.use_crosswalk else Crosswalk()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached properties."""
        return {
            item.name: vars(self)[item.name] for item in fields(self) if item.name in vars(self)
        }

    def get_ids(self, code: str) -> list[int]:
        """Return the ids that encode `code`: its own or those of its equivalents, or else [0].

        Trained equivalents take precedence over the description of an unseen code.
        """
        code_id, code_count = self.get_id(code), len(self.codes)
        if 0 < code_id <= code_count:
            return [code_id]
        key = self.keys[code_id - 1] if code_id else code
        ids = list(filter(None, map(self.get_id, self.crosswalk.translate_input(key))))
        return ids if ids and (min(ids) <= code_count or not code_id) else [code_id]

    def get_id(self, code: str) -> int:
        """Return the id of `code` in any notation, or 0. Trained codes take precedence."""
        if code in self._ids:
            return self._ids[code]
        for keys, code_index in zip((self.codes, self.unseen), self._indexes, strict=True):
            if (index := code_index.find_index(code)) is not None:
                return self._ids[keys[index]]
        return 0

    def get_description(self, code_id: int) -> str:
        """Return the description of a trained code, or a placeholder for any other id."""
        if code_id > len(self.codes):
            return "(unseen in training, known by its description)"
        return self.descriptions[code_id - 1] if code_id else "(unknown to the model)"

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {key: code_id for code_id, key in enumerate(self.keys, 1)}

    @cached_property
    def _indexes(self) -> tuple[CodeIndex, CodeIndex]:
        return CodeIndex(self.codes), CodeIndex(self.unseen)

    def compute_coverage(self, visits: Visits) -> dict[str, int]:
        """Count trained, described and unknown code occurrences, and visits with no known code.

        A code that is encoded by its equivalents counts as described.
        """
        (ids, offsets), empty_count = self._look_up_ids(visits), 0
        own_ids = self._look_up_own_ids(visits)
        is_known, is_trained = ids[offsets[:-1]] > 0, (own_ids > 0) & (own_ids <= len(self.codes))
        for part in visits.parts():
            known_offsets = compute_offsets(is_known[part.code_ids])[part.visit_offsets]
            empty_count += int(np.count_nonzero(np.diff(known_offsets) == 0))
        counts = visits.code_counts()
        return {
            "trained": int(counts[is_trained].sum()),
            "described": int(counts[is_known & ~is_trained].sum()),
            "unknown": int(counts[~is_known].sum()),
            "empty_visits": empty_count,
        }

    def check_visits(self, visits: Visits) -> None:
        """Reject `visits` that cannot be encoded, and warn once about ignored codes."""
        (ids, offsets), counts = self._look_up_ids(visits), visits.code_counts()
        if unknown_count := counts[ids[offsets[:-1]] == 0].sum():
            if unknown_count == counts.sum() > 100:  # with few codes, this can happen by chance
                raise InputError(
                    "no code of these visits is in the vocabulary: check their code system"
                )
            message = (
                f"left out {unknown_count:,} of {counts.sum():,} codes in these visits as unknown"
            )
            warnings.warn(message, stacklevel=3)
        check_columns(self.demographics, visits)

    def encode_multi_hot(self, visits: Visits) -> sparse.csr_array:
        """Return the indicator matrix of shape (visits, ids), without unknown codes."""
        id_map, id_offsets = self._look_up_ids(visits)
        entries: NDArray[Any] = visits.code_ids
        offsets = visits.visit_offsets
        if len(id_map) > len(visits.codes):  # a combination code has several equivalents
            entries, entry_offsets = gather_segments(id_offsets, entries)
            offsets = entry_offsets[offsets]
        ids = id_map[entries]
        offsets = offsets.astype(np.int32 if len(ids) < 2**31 else np.int64)
        matrix = sparse.csr_array((ids > 0, ids, offsets), shape=(len(visits), len(self.keys) + 1))
        if not id_map.all():
            matrix.eliminate_zeros()
        if np.bincount(id_map, minlength=2)[1:].max() > 1:  # two notations, or equivalents
            matrix.sum_duplicates()
        return matrix

    def encode_demographics(self, visits: Visits) -> NDArray[np.float32]:
        return encode_columns(self.demographics, visits)

    def _look_up_own_ids(self, visits: Visits) -> NDArray[np.int32]:
        return np.fromiter(map(self.get_id, validate_visits(visits).codes), np.int32)

    def _look_up_ids(self, visits: Visits) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the concatenated `get_ids` of `visits.codes`, and each code's offset in them."""
        id_lists = list(map(self.get_ids, validate_visits(visits).codes))
        offsets = compute_offsets(np.fromiter(map(len, id_lists), np.int64))
        return np.fromiter(chain.from_iterable(id_lists), np.int32), offsets


def _share_groups(
    codes: Sequence[str], grouper: GrouperLike | None, crosswalk: Crosswalk
) -> list[Sequence[str]]:
    """Return `find_groups`, but with both ICD revisions an ungrouped code has its equivalents'.

    For "auto", only the more frequent revision uses its own grouper.
    """
    if len(crosswalk.totals) < 2 or grouper is None:
        return find_groups(codes, grouper)
    keys = list(dict.fromkeys(chain(codes, *map(crosswalk.translate_code, codes))))
    groups = dict(zip(keys, find_groups(keys, grouper), strict=True))
    rare_revision = min(sorted(crosswalk.totals), key=crosswalk.totals.__getitem__)
    is_auto = isinstance(grouper, str) and grouper == "auto"

    def get_groups(code: str) -> Sequence[str]:
        is_rare = get_revision(code) == rare_revision
        shared = [name for key in crosswalk.translate_code(code) for name in groups[key]]
        if is_auto:
            return (is_rare and shared) or groups[code]
        return groups[code] or shared

    return list(map(get_groups, codes))


def find_groups(codes: Sequence[str], grouper: GrouperLike | None) -> list[Sequence[str]]:
    """Return the groups of each code. "auto" selects the default grouper of each system."""
    if isinstance(grouper, str) and grouper == "auto":
        systems = {split_key(code)[0] for code in codes}
        names = sorted({name for system, name in _DEFAULT_GROUPERS.items() if system in systems})
        # A code with no system prefix may belong to another system, so it gets no group.
        default_grouper = as_grouper(names)
        return [default_grouper(code) if split_key(code)[0] else () for code in codes]
    groups = list(map(as_grouper([] if grouper is None else grouper), codes))
    if grouper is not None and not any(groups):
        raise InputError(
            f"grouper maps none of the {len(codes):,} codes: check that both use the same system"
        )
    return groups
