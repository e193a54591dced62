"""A grouper defined by a list of codes and code ranges."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from ...errors import InputError
from ...persistence.class_names import PickledByName
from .keys import OTHER_ICD10_EDITION, code_key, normalize_system, split_key
from .tabular_order import get_sort_key
from .zero_restoration import find_original_codes

# In these systems, a code's parent is a prefix of the code.
HIERARCHICAL_SYSTEMS = {"ICD9CM", "ICD9PROC", "ICD10CM", "ICD10WHO", "ICD10PCS", "ATC"}


class CodeGroups(PickledByName):
    """A function from a code to its groups, defined by lists of codes and code ranges.

    Codes match with or without the dot, and without a system prefix if all systems give the same
    groups. An unlisted code gets the groups of the ranges that contain it, or else those common to
    all its listed descendants. If it has none, it gets those of its nearest listed ancestor.

    Parameters
    ----------
    pairs
        (code, group) pairs.
    ranges
        (first code, last code, group) triples. Both bounds are inclusive, and ICD-10-CM codes are
        in the order of the tabular list.
    system
        The code system of the codes that have no system prefix.

    Raises
    ------
    InputError
        If a code lost zeros in a conversion to a number, and the original is ambiguous.

    Examples
    --------
    >>> pairs = [("428.0", "heart failure"), ("428.1", "heart failure")]
    >>> groups = CodeGroups(pairs, ranges=[("140", "239", "neoplasm")], system="ICD9CM")
    >>> groups("428"), groups("ICD9CM/2399"), groups("ICD10CM/I50.9")
    (('heart failure',), ('neoplasm',), ())
    """

    def __init__(
        self,
        pairs: Iterable[tuple[str, str]] = (),
        *,
        ranges: Iterable[tuple[str, str, str]] = (),
        system: str | None = None,
    ) -> None:
        by_system: dict[str | None, list[tuple[str, str]]] = {}
        for key, group in pairs:
            prefix_system, code = split_key(key.strip())
            by_system.setdefault(prefix_system or system, []).append((code, group))
        self._pairs = [
            (name and normalize_system(name), code, group)
            for name, system_pairs in by_system.items()
            for code, group in _restore_pair_zeros(system_pairs, name)
        ]
        self._ranges = [
            (*split_key(code_key(first, system)), split_key(code_key(last))[1], group)
            for first, last, group in ranges
        ]
        self._systems = {entry[0] for entry in (*self._pairs, *self._ranges)}
        self._views: dict[str | None, _SystemView] = {}

    def __call__(self, code: str) -> Sequence[str]:
        """Return the groups of `code`, or an empty tuple if it is unknown or ambiguous."""
        system, bare_code = split_key(code_key(code))
        if system not in self._systems and OTHER_ICD10_EDITION.get(system, "") in self._systems:
            system = OTHER_ICD10_EDITION[system]
        # A code with no system prefix may belong to any system, so it must match without padding.
        candidates = [
            (view, normalized)
            for view in map(self._get_view, [system] if system else self._systems)
            if 0
            < len(normalized := view.normalize_code(bare_code))
            <= len(bare_code.replace(".", ""))
        ]
        exact = {view.groups[code] for view, code in candidates if code in view.groups}
        matches = exact or {
            view.infer_groups(code, view.system == system) for view, code in candidates
        }
        matches.discard(())
        return matches.pop() if len(matches) == 1 else ()

    def __setstate__(self, state: dict[str, object]) -> None:
        """Discard the pickled cache of views, whose attributes differ between releases."""
        vars(self).update(state, _views={})

    def _get_view(self, system: str | None) -> "_SystemView":
        if system not in self._views:
            self._views[system] = _SystemView(
                system,
                [entry[1:] for entry in self._pairs if entry[0] in (system, None)],
                [entry[1:] for entry in self._ranges if entry[0] in (system, None)],
            )
        return self._views[system]


class _SystemView:
    """The pairs and ranges that apply to one code system, undotted and in upper case."""

    def __init__(
        self, system: str | None, pairs: list[tuple[str, str]], ranges: list[tuple[str, str, str]]
    ) -> None:
        self.system = system
        self.groups: dict[str, tuple[str, ...]] = {}
        for code, group in pairs:
            if (normalized := self.normalize_code(code)) and group not in self.groups.get(
                normalized, ()
            ):
                self.groups[normalized] = (*self.groups.get(normalized, ()), group)
        self.sorted_codes = sorted(self.groups)
        self.ranges = [
            (self.normalize_code(first), self.normalize_code(last), group)
            for first, last, group in ranges
        ]
        has_dots = system is None and any("." in code for code, _ in pairs)
        self.is_hierarchical = has_dots or system in HIERARCHICAL_SYSTEMS

    def normalize_code(self, code: str) -> str:
        """Return `code` undotted, or "" if its dot position is invalid in this system."""
        key = code_key(code, self.system)
        normalized = split_key(key)[1].replace(".", "").upper()
        is_invalid = "." in code and self.system and code_key(normalized, self.system) != key
        return "" if is_invalid else normalized

    def infer_groups(self, code: str, use_ancestors: bool) -> tuple[str, ...]:
        """Return the groups of an unlisted code, from ranges, descendants or ancestors."""
        prefix_lengths = range(len(code), 0, -1) if self.is_hierarchical and use_ancestors else ()
        ancestor = next((code[:end] for end in prefix_lengths if code[:end] in self.groups), "")
        ranges = [entry for entry in self.ranges if self._is_in_range(*entry[:2], code)]
        # A listed code inside a range is an exception to it, and so are that code's descendants.
        if ranges and not (
            ancestor and all(self._is_in_range(*entry[:2], ancestor) for entry in ranges)
        ):
            return tuple(dict.fromkeys(group for _, _, group in ranges))
        span = slice(*(bisect_left(self.sorted_codes, end) for end in (code, code + "\uffff")))
        if children := [
            self.groups[child] for child in self.sorted_codes[span] if self.is_hierarchical
        ]:
            return tuple(
                group for group in children[0] if all(group in child for child in children)
            )
        return self.groups.get(ancestor, ())

    def _is_in_range(self, first: str, last: str, code: str) -> bool:
        if self.system not in HIERARCHICAL_SYSTEMS:
            if _get_cpt_suffix(code) not in (_get_cpt_suffix(first), _get_cpt_suffix(last)):
                return False
            if (first + last + code).isdigit() and (self.system or len(first) != len(last)):
                return int(first) <= int(code) <= int(last)
        # A range includes the descendants of `last`, and a category whose descendants all fit.
        lowest, highest = code.ljust(len(first), "0"), code.ljust(len(last), "9")[: len(last)]
        if not first or not first[0] <= code[0] <= last[:1]:
            return False
        if self.system in ("ICD10CM", None) and code[0].isalpha():
            end = get_sort_key(last, is_range_end=True)
            return get_sort_key(first) <= get_sort_key(lowest) and get_sort_key(highest) <= end
        return first <= lowest and highest <= last


def _restore_pair_zeros(pairs: list[tuple[str, str]], system: str | None) -> list[tuple[str, str]]:
    originals = find_original_codes(
        {code for code, _ in pairs}, system and normalize_system(system), str
    )
    for code, candidates in originals.items():
        if len(candidates) > 1:
            raise InputError(
                f"the grouper's codes were converted to numbers, so {code} may be "
                f"{' or '.join(candidates)}: save the column as text"
            )
    return [(originals.get(code, [code])[0], group) for code, group in pairs]


def _get_cpt_suffix(code: str) -> str:
    """Return the letter of a code such as 0042T, which is not in the range 00100-01999."""
    return code[-1] if re.fullmatch(r"\d{4}[A-Z]", code) else ""
