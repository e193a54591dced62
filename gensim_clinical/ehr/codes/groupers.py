"""Groupers, which map codes to clinical categories."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

from ...errors import InputError
from ...persistence.class_names import PickledByName
from ...registry import call_implementation
from .code_groups import CodeGroups
from .keys import split_key

GrouperLike: TypeAlias = str | Callable[[str], Any] | Mapping[str, Any] | Sequence["GrouperLike"]


@runtime_checkable
class CountedCodes(Protocol):
    """Distinct codes and their occurrence counts. `Visits` implements this protocol."""

    codes: list[str]

    def code_counts(self) -> Any: ...


@dataclass(frozen=True)
class Coverage:
    """The result of `Grouper.coverage`.

    Attributes
    ----------
    codes, uses
        The fraction of distinct codes, and of code occurrences, that have a group.
    codes_by_system
        The fraction of distinct codes that have a group, for each code system.
    groups
        The number of distinct groups.
    ungrouped
        The codes with no group, most frequent first.
    """

    codes: float
    uses: float
    codes_by_system: dict[str, float]
    groups: int
    ungrouped: list[str]

    def __repr__(self) -> str:
        systems = ", ".join(
            f"{name} {fraction:.1%}" for name, fraction in self.codes_by_system.items()
        )
        return (
            f"{self.groups:,} groups cover {self.codes:.1%} of codes ({systems}) "
            f"and {self.uses:.1%} of their uses; {len(self.ungrouped):,} codes have none"
        )


class Grouper(PickledByName):
    """A function from a code to its groups. An unknown code has no groups.

    `a | b` is a grouper that tries `a` and then `b`, so groupers for different systems combine.

    Parameters
    ----------
    *functions
        Functions from a code to its groups, or to None. The first non-empty result is used.

    Examples
    --------
    >>> grouper = load_grouper("ccs") | {"NDC/00002751001": "insulins"}
    >>> grouper("ICD9CM/428.0"), grouper("NDC/00002751001"), grouper("CPT/99213")
    (('CCS 108: Congestive heart failure; nonhypertensive',), ('insulins',), ())
    """

    def __init__(self, *functions: Callable[[str], Any]) -> None:
        self._functions = functions

    def __call__(self, code: str) -> Sequence[str]:
        """Return the distinct group names of `code`."""
        return next(
            filter(None, (_normalize_groups(function(code)) for function in self._functions)), ()
        )

    def __or__(self, other: GrouperLike) -> Grouper:
        """Return a grouper that falls back to `other` for unknown codes."""
        return as_grouper([self, other])

    def coverage(self, codes: CountedCodes | Iterable[str]) -> Coverage:
        """Measure the fraction of codes that have a group.

        Parameters
        ----------
        codes
            A `Visits`, or an iterable with one item per code occurrence.

        Returns
        -------
        Coverage
            The fractions `codes`, `uses` and `codes_by_system`, the number of `groups`, and the
            `ungrouped` codes, most frequent first.

        Examples
        --------
        >>> coverage = Grouper({"a": "vowel"}.get).coverage(["a", "a", "a", "b"])
        >>> coverage.codes, coverage.uses, coverage.ungrouped
        (0.5, 0.75, ['b'])
        """
        if isinstance(codes, CountedCodes):
            uses = Counter(dict(zip(codes.codes, codes.code_counts().tolist(), strict=True)))
        else:
            uses = Counter(codes)
        groups = {code: self(code) for code in uses}
        is_grouped_by_system: dict[str, list[bool]] = {}
        for code, names in groups.items():
            is_grouped_by_system.setdefault(split_key(code)[0] or "no system", []).append(
                bool(names)
            )
        return Coverage(
            codes=sum(map(bool, groups.values())) / max(len(uses), 1),
            uses=sum(uses[code] for code in uses if groups[code]) / max(uses.total(), 1),
            codes_by_system={
                system: sum(flags) / len(flags) for system, flags in is_grouped_by_system.items()
            },
            groups=len({name for names in groups.values() for name in names}),
            ungrouped=[code for code, _ in uses.most_common() if not groups[code]],
        )


def load_grouper(name: str, location: Any = None, **options: Any) -> Grouper:
    """Load a grouper by name.

    Parameters
    ----------
    name
        `ccs`, `ccsr`, `icd-chapter`, `icd-category`, `atc`, `table`, or a plugin's grouper.
    location
        The file, directory or data frame to read, for a grouper that takes one.
    **options
        Passed to the grouper, such as `level` for `ccs` and `atc`.

    Returns
    -------
    Grouper
        A function from a code to its groups.

    Raises
    ------
    InputError
        If `name` or an option is unknown, or the data at `location` is missing or invalid.

    Examples
    --------
    >>> load_grouper("icd-category")("ICD10CM/E11.9")
    ('ICD10CM/E11',)
    """
    return Grouper(call_implementation("clinical_groupers", name, location, **options))


def as_grouper(grouper: GrouperLike) -> Grouper:
    """Convert a name, a function, a mapping from code to groups, or a list of these."""
    if isinstance(grouper, Grouper):
        return grouper
    if isinstance(grouper, str):
        return load_grouper(grouper)
    if hasattr(grouper, "items"):
        pairs = (
            (str(code), name)
            for code, groups in grouper.items()
            for name in _normalize_groups(groups)
        )
        return Grouper(CodeGroups(pairs))
    if callable(grouper):
        return Grouper(grouper)
    if isinstance(grouper, Sequence):
        return Grouper(*map(as_grouper, grouper))
    raise InputError(
        f"grouper must be a name, a function, a mapping or a list, got a {type(grouper).__name__}"
    )


def _normalize_groups(groups: Any) -> tuple[str, ...]:
    """Convert a group, an iterable of groups or a missing value to distinct names."""
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        groups = [groups]
    names = (str(group) for group in groups if group is not None and group == group)  # not NaN
    return tuple(dict.fromkeys(filter(None, names)))
