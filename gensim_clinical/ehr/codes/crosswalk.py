"""Translation between ICD-9-CM and ICD-10-CM diagnoses, guided by a model's code counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .gems import OTHER_REVISION, load_gem
from .keys import CODE_PATTERNS, code_key, get_icd10cm_code, split_key

#: The length of a category, or one less for an ICD-9 external cause.
_CATEGORY_LENGTH = 3
#: The count that an untrained equivalent has in a weighted mean.
_PSEUDO_COUNT = 0.1
#: An ICD-9 procedure such as 45.13, which zero padding would turn into the diagnosis 045.13.
_ICD9_PROCEDURE = re.compile(r"\d\d?(\.\d*)?")


class Equivalent(NamedTuple):
    """A code of the other revision. Of two alternatives, the greater tuple is preferred."""

    is_trained: bool
    #: Whether the source code's own entry lists it, and not only the opposite mapping.
    is_direct: bool
    weight: float
    #: ICD lists the unspecified code of a category last.
    key: str


class Crosswalk:
    """Finds the equivalents of diagnoses. `counts` has the training visits with each of `codes`.

    Examples
    --------
    >>> crosswalk = Crosswalk(["ICD9CM/401.1", "ICD9CM/401.9"], [2, 50])
    >>> crosswalk.translate_code("ICD10CM/I10"), crosswalk.translate_code("ICD10CM/R65.21")
    (['ICD9CM/401.9'], ['ICD9CM/785.52', 'ICD9CM/995.92'])
    """

    def __init__(self, codes: Iterable[str] = (), counts: Iterable[int] = ()) -> None:
        #: The occurrences of each revision that has any.
        self.totals: Counter[str] = Counter()
        self._trained: dict[str, dict[str, tuple[str, int]]] = {name: {} for name in OTHER_REVISION}
        self._keys: dict[str, list[str]] = {name: [] for name in OTHER_REVISION}
        self._other_systems: set[str | None] = set()
        for key, count in zip(codes, counts, strict=True):
            if revision := get_revision(key):
                self.totals[revision] += count
                self._trained[revision].setdefault(_get_gem_code(key), (key, count))
                self._keys[revision].append(key)
            else:
                self._other_systems.add(split_key(key)[0])
        self._translations: dict[str, list[str]] = {}
        self._trained_equivalents: dict[str, list[str]] = {}

    def translate_input(self, code: str) -> list[str]:
        """Return `translate_code` of a code in any notation, if its other revision is trained."""
        return self.translate_code(key) if (key := self._resolve_input(code)) else []

    def find_trained_equivalents(self, code: str) -> list[str]:
        """Return the trained codes that translate to `code`, in any notation, or a descendant."""
        if not (key := self._resolve_input(code)):
            return []
        prefix = _get_gem_code(key)
        if key not in self._trained_equivalents:
            self._trained_equivalents[key] = [
                source
                for source in self._keys[OTHER_REVISION[get_revision(key)]]
                if any(_get_gem_code(x).startswith(prefix) for x in self.translate_code(source))
            ]
        return self._trained_equivalents[key]

    def translate_code(self, key: str) -> list[str]:
        """Return the preferred key of each choice list: several for a combination code."""
        if key not in self._translations:
            keys = (max(choices).key for choices in self._find_choice_lists(key))
            self._translations[key] = list(dict.fromkeys(keys))
        return self._translations[key]

    def compute_mixtures(self, keys: Sequence[str]) -> dict[str, dict[str, float]]:
        """Return the weights of a code and its equivalents, if both revisions are trained.

        Each revision has its fraction of all occurrences. An ICD-9 code's vector is then the mean
        of those of its ICD-10 subdivisions, weighted by frequency.
        """
        mixtures: dict[str, dict[str, float]] = {}
        for key in keys if len(self.totals) > 1 else ():
            if choice_lists := self._find_choice_lists(key):
                own_weight = self.totals[get_revision(key)] / self.totals.total()
                mixtures[key] = mixture = defaultdict(float, {key: own_weight})
                for choices in choice_lists:
                    total = sum(choice.weight for choice in choices) * len(choice_lists)
                    for choice in choices:
                        mixture[choice.key] += (1 - own_weight) * choice.weight / total
        return mixtures

    def _resolve_input(self, code: str) -> str:
        """Return the key of a diagnosis whose other revision is trained, or else "".

        A code without a system prefix must be in the mappings of exactly one revision, and must not
        have the syntax of another trained system.
        """
        revisions, key = [OTHER_REVISION[revision] for revision in self.totals], code_key(code)
        if split_key(key)[0]:
            is_diagnosis = get_revision(key) in revisions and _list_prefixes(_get_gem_code(key))
            return key if is_diagnosis else ""
        if not revisions or _ICD9_PROCEDURE.fullmatch(key):
            return ""
        if any(_has_syntax(key, system) for system in self._other_systems):
            return ""
        keys = [code_key(key, name) for name in OTHER_REVISION if _is_listed(key, name)]
        return keys[0] if len(keys) == 1 and get_revision(keys[0]) in revisions else ""

    def _find_choice_lists(self, key: str) -> list[list[Equivalent]]:
        """Return the choice lists of the scenario that the trained codes support best."""
        if not (revision := get_revision(key)):
            return []
        other, code = OTHER_REVISION[revision], _get_gem_code(key)
        gem, opposite_gem = load_gem(revision), load_gem(other)
        if code in gem.scenarios:
            scenarios = gem.scenarios[code]
        else:
            # A category has the equivalents of its descendants, and a code that is newer than the
            # mappings has those of its nearest listed ancestor.
            relatives: list[str] = next(
                filter(None, map(gem.find_descendants, _list_prefixes(code))), []
            )
            relatives = _select_encounter(code, relatives) or relatives
            targets = [x for name in relatives for lists in gem.scenarios[name] for x in lists[0]]
            scenarios = [[targets]] if targets else []
        choice_lists: list[list[Equivalent]] = max(
            (
                [self._weigh_choices(other, choices, True) for choices in lists]
                for lists in scenarios
            ),
            key=lambda lists: (min(map(max, lists)).is_trained, -len(lists), min(map(max, lists))),
            default=[[]],
        )
        direct_keys = {choice.key for choices in choice_lists for choice in choices}
        indirect = self._weigh_choices(other, opposite_gem.sources.get(code, ()), False)
        choice_lists[0] += [choice for choice in indirect if choice.key not in direct_keys]
        return list(filter(None, choice_lists))

    def _weigh_choices(
        self, revision: str, codes: Iterable[str], is_direct: bool
    ) -> list[Equivalent]:
        """Replace each code by its nearest trained ancestor, if any, and weigh it by frequency."""
        trained, choices = self._trained[revision], {}
        for code, entry_count in Counter(codes).items():
            match = next(filter(None, map(trained.get, _list_prefixes(code))), None)
            key, count = match or (code_key(code, revision), 0)
            weight = count + _PSEUDO_COUNT * entry_count
            choices[key] = Equivalent(bool(match), is_direct, weight, key)
        return list(choices.values())


def get_revision(key: str) -> str:
    """Return "ICD9CM" or "ICD10CM" for a diagnosis of either ICD-10 edition or ICD-9, else ""."""
    system = split_key(key)[0]
    return system if system in OTHER_REVISION else "ICD10CM" if system == "ICD10WHO" else ""


def _get_gem_code(key: str) -> str:
    return (get_icd10cm_code(key) or split_key(key)[1]).replace(".", "")


def _list_prefixes(code: str) -> list[str]:
    """Return `code` and its ancestors, nearest first."""
    return [code[:length] for length in range(len(code), _CATEGORY_LENGTH - 1, -1)]


def _select_encounter(code: str, relatives: list[str]) -> list[str]:
    """Omit the `relatives` of another type of encounter than `code`, by default the initial one.

    That type is a letter in the seventh position. Most types but "A" map to aftercare or sequelae.
    """
    encounter = code[6:] or "A"
    return [name for name in relatives if name[6:] == encounter or not name[6:].isalpha()]


def _has_syntax(code: str, system: str | None) -> bool:
    """Return whether `code` is well formed in `system`. An unnamed system has undotted codes."""
    pattern = CODE_PATTERNS.get(system) if system else r"\w+"
    return bool(pattern and re.fullmatch(pattern, split_key(code_key(code, system))[1]))


def _is_listed(code: str, revision: str) -> bool:
    """Return whether the mapping from `revision` has `code`, or a descendant, as a source code."""
    prefix = _get_gem_code(code_key(code, revision))
    return _has_syntax(code, revision) and bool(load_gem(revision).find_descendants(prefix))
