"""The trigger phrases of negation and of other-person mentions.

The kinds of trigger are those of NegEx (Chapman et al., 2001) and ConText (Harkema et al., 2009).
Phrases are normalized text in lowercase: "." is the end of a sentence, "," is any other
punctuation, and apostrophes are removed.
"""

from itertools import product
from typing import NamedTuple


class Trigger(NamedTuple):
    """The maximum number of words that a phrase modifies after itself and before itself."""

    forward: int = 0
    backward: int = 0
    ends_scope: bool = False


#: Masks the triggers that it contains, as "no change" masks "no".
_PSEUDO_TRIGGER = Trigger()
_TERMINATOR = Trigger(ends_scope=True)


def _expand_rules(*rules: tuple[Trigger, *tuple[str, ...]]) -> dict[str, Trigger]:
    """Map each sequence of one alternative per slot to its rule's trigger.

    A rule is a trigger followed by slots, in which "|" separates alternatives.
    """
    return {
        " ".join(" ".join(sequence).split()): trigger
        for trigger, *slots in rules
        for sequence in product(*(slot.split("|") for slot in slots))
    }


_COPULAS = "is|are|was|were|been|remains|remained"
_BREAKS = ".|,"
_FINDING_VERBS = (
    "seen|present|found|noted|identified|detected|observed|appreciated|visualized|demonstrated|"
    "evident|elicited|palpable|reported"
)
_CONTRASTS = "but|however|although|though|whereas|except|nevertheless|nonetheless"
_ADJUNCTS = "by|on|with|in|at|after|during|today|and"
_AFFIRMING_VERBS = (
    "c o|still|continues|developed|develops|takes|taking|started|reported|showed|shows|does have"
)

NEGATION_TRIGGERS = _expand_rules(
    (
        Trigger(forward=30),
        "no|deny|denies|denied|denying|neither|nor|absence of|free of|unremarkable for|"
        "ruled out for|rules out|fails to reveal|failed to reveal|failed to show",
    ),
    (Trigger(forward=30), f"|{_COPULAS}|.|,|and", "negative|neg", "for"),
    (
        Trigger(forward=15),
        "not|never|without|w o|doesnt|didnt|dont|isnt|wasnt|hasnt|havent|hadnt|resolution of|"
        "arent|werent|w out",
    ),
    (Trigger(forward=3), "lack of|lacks|rather than|absent|ruled out|nil"),
    (Trigger(forward=2), ".|,|a|and|with|had|has", "negative"),
    (Trigger(forward=1), "non"),
    (Trigger(backward=6), _COPULAS, "negative|absent|denied|excluded|ruled out|unlikely"),
    (Trigger(backward=6), _COPULAS, "not|no longer", _FINDING_VERBS),
    (Trigger(backward=6), "not|no longer", _FINDING_VERBS, f"{_BREAKS}|{_ADJUNCTS}"),
    (Trigger(backward=3), "ruled out", _ADJUNCTS),
    (Trigger(backward=2), "none", _BREAKS),
    (Trigger(backward=6), ",", "no|none|denies|denied|negative|neg|absent", _BREAKS),
    (Trigger(backward=3), "ruled out|resolved|absent", _BREAKS),
    (Trigger(backward=3), "has|have|had", "resolved"),
    (Trigger(backward=2), "negative|neg", _BREAKS),
    (Trigger(backward=1), "free", _BREAKS),
    (_PSEUDO_TRIGGER, "no|without", "|significant|interval|appreciable", "change|changes"),
    (_PSEUDO_TRIGGER, "no|without", "|significant", "increase|decrease|improvement|relief"),
    (_PSEUDO_TRIGGER, "no doubt|without doubt|never smoker"),
    (_PSEUDO_TRIGGER, "not", "only|necessarily|certain|sure|clear|improved|improving"),
    (_PSEUDO_TRIGGER, "not", "rule out|exclude|otherwise|elsewhere"),
    (
        _PSEUDO_TRIGGER,
        "not|cannot|cant",
        "|be|been|yet|yet been",
        "ruled out|excluded",
        f"|{_BREAKS}|{_ADJUNCTS}",
    ),
    (_PSEUDO_TRIGGER, "to be|should be|must be|being", "ruled out", f"|{_BREAKS}|{_ADJUNCTS}"),
    (_PSEUDO_TRIGGER, "not resolved|gram negative|false negative", f"|{_BREAKS}"),
    (_PSEUDO_TRIGGER, "whether or not|with or without|with and without"),
    (_PSEUDO_TRIGGER, "without difficulty"),
    (_TERMINATOR, f"{_CONTRASTS}|apart from|aside from|other than|which|who|because"),
    (_TERMINATOR, "due to|secondary to|cause of|cause for|source of|reason for"),
    (_TERMINATOR, "etiology of|etiology for|explanation for|to explain|positive for"),
    (_TERMINATOR, "complains|endorses|admits|presents|presented|and reports|, reports"),
    (_TERMINATOR, ",|and", "he|she|patient|the patient|pt|there|has|had|is|was|with|so"),
    (_TERMINATOR, ",", "positive|only|just|yet"),
    (_TERMINATOR, ",|and", _AFFIRMING_VERBS),
    (_TERMINATOR, "yet has|presenting|admitted for|admitted with|here for"),
)

RELATIVES = (
    "mother|mom|mum|father|dad|parent|parents|sister|sisters|brother|brothers|sibling|siblings|"
    "son|sons|daughter|daughters|aunt|aunts|uncle|uncles|cousin|cousins|niece|nephew|grandmother|"
    "grandfather|grandma|grandpa|grandparent|grandparents|wife|husband|spouse|partner|roommate|"
    "grandson|granddaughter|nieces|nephews|relative with|relatives|family member|family members"
)
FAMILY_HEADINGS = "family history|family medical history|family hx|fam hx|fhx"
_DETERMINERS = "|his|her|their|the|a|both|patient|the patient"
_INFORMANT_VERBS = (
    "reports|reported|report|states|stated|state|says|said|notes|noted|noticed|denies|denied|deny|"
    "thinks|feels|believes|describes|brought|brings|called|found|is concerned|is worried|concerned|"
    "worried|drove|at bedside|at the bedside|is at bedside|is at the bedside|present|is present"
)

OTHER_PERSON_TRIGGERS = _expand_rules(
    (Trigger(forward=30), RELATIVES),
    (Trigger(forward=60), FAMILY_HEADINGS),
    (Trigger(forward=60), "fh ,|fh of|f h of|f h ,|family h o"),
    (Trigger(forward=30), "maternal|paternal", "history|hx"),
    (Trigger(forward=30), "his|her|their", "child|children|friend|coworker"),
    (Trigger(forward=30, backward=3), ",", RELATIVES, _BREAKS),
    (Trigger(backward=6), "in", f"{_DETERMINERS}|one|two|three", "|maternal|paternal", RELATIVES),
    (Trigger(backward=6), "in", "the|his|her", "family"),
    # A relative who gives the history or accompanies the patient is not its subject.
    (_PSEUDO_TRIGGER, RELATIVES, "|also", _INFORMANT_VERBS),
    (_PSEUDO_TRIGGER, "with|by|per|to|from", _DETERMINERS, f"{RELATIVES}|child|children|friend"),
    (_PSEUDO_TRIGGER, "mother|father", "and mother|and father", _INFORMANT_VERBS),
    (_PSEUDO_TRIGGER, "mother|father", "of", "one|two|three|four|five|1|2|3|4|5"),
    (_TERMINATOR, f"{_CONTRASTS}|patient|pt|presents|presented|complains|admitted"),
    (_TERMINATOR, "social history|personal history|review of systems|allergies"),
    (_TERMINATOR, "pmh|pmhx|past medical history|presenting"),
)
