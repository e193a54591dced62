"""Lookup of the codes that a code, a category or a group stands for."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ...errors import InputError
from ...persistence.class_names import PickledByName
from .code_groups import HIERARCHICAL_SYSTEMS
from .crosswalk import Crosswalk
from .keys import CodeIndex, code_key, split_key

#: A group such as "CCS 108: Congestive heart failure" is also found as "CCS 108".
_LABELED_GROUP = re.compile(r"(\S+ \S+): ")


class CodeSets(PickledByName):
    """Maps a name to ids, where the id of `codes[i]` is `i + 1` and its groups are `groups[i]`."""

    def __init__(
        self,
        codes: Sequence[str],
        groups: Iterable[Iterable[str]],
        crosswalk: Crosswalk | None = None,
    ) -> None:
        self._ids = {code: code_id for code_id, code in enumerate(codes, 1)}
        self._sorted_codes, self._code_index = sorted(codes), CodeIndex(codes)
        self._systems = HIERARCHICAL_SYSTEMS.intersection(split_key(code)[0] for code in codes)
        self._crosswalk = crosswalk or Crosswalk()
        self._group_members: dict[str, set[int]] = defaultdict(set)
        for code_id, names in enumerate(groups, 1):
            for name in names:
                self._group_members[name].add(code_id)
        for name, members in list(self._group_members.items()):
            if match := _LABELED_GROUP.match(name):
                self._group_members[match[1]] |= members

    def find_ids(self, name: str) -> set[int]:
        """Return the ids of a group's members, or of a code, its descendants and equivalents."""
        if name in self._group_members and name not in self._ids:
            return self._group_members[name]
        if not name.strip():
            return set()
        matches = [name] if name in self._ids else self._code_index.find_candidates(name)
        keys = {code_key(name), *matches}
        if not (split_key(code_key(name))[0] or name in self._ids):
            keys |= {code_key(name, system) for system in self._systems}
        ids_by_key = {key: ids for key in sorted(keys) if (ids := self._find_descendants(key))}
        if len(ids_by_key) > 1:
            raise InputError(f"{name!r} can mean any of {', '.join(ids_by_key)}")
        key = next(iter(ids_by_key), name)
        codes = self._crosswalk.find_trained_equivalents(key)
        if not (ids_by_key or codes):  # the other revision has only a broader code
            codes = self._crosswalk.translate_input(name)[:1]
        equivalent_ids = {self._ids[code] for code in codes if code in self._ids}
        return equivalent_ids.union(*ids_by_key.values())

    def _find_descendants(self, key: str) -> set[int]:
        is_prefix = split_key(key)[0] in HIERARCHICAL_SYSTEMS or ("." in key and "/" not in key)
        prefix = key if is_prefix else f"{key}."
        start, stop = (bisect_left(self._sorted_codes, end) for end in (prefix, prefix + "\uffff"))
        return {
            self._ids[code] for code in [key, *self._sorted_codes[start:stop]] if code in self._ids
        }
