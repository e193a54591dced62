"""Detection of negated and other-person mentions, with array operations on a batch of words."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...glossary.normalization import CLAUSE_BREAK, SENTENCE_BREAK
from ...segments import concatenate_ranges
from .context_triggers import NEGATION_TRIGGERS, OTHER_PERSON_TRIGGERS, Trigger

#: The bits of a word's context. An affirmed mention about the patient has the context 0.
NEGATED, OTHER_PERSON = 1, 2

# A line that starts a list item, a heading or a sentence, unlike a line of wrapped text.
_NEW_STATEMENT = re.compile(
    r"\n(?=[ \t]*(?:[-*+•#]|\d\d?[.)] |[A-Z][a-z]|[A-Z][A-Z /]{1,30}:|[a-z]+(?: [a-z]+)?:))"
    r"(?<!:\n)(?<!:\r\n)"
)
# After normalization, a single sentence break between two numbers is a decimal point.
_BREAK_BETWEEN_NUMBERS = re.compile(r"\.(?<=\d\.)(?=\s+\d)")
# A negation in parentheses, and the comma before a positive finding, as in "no fever, +cough".
_SCOPE_END = re.compile(r"\((?i:no|not|denies|without) [^()]*\)|,(?= ?(?:\+ ?|\(\+\) ?)[A-Za-z])")

Indices = NDArray[np.intp]


class Mention(NamedTuple):
    """A token, and whether its sentence negates it or attributes it to another person."""

    token: str
    is_negated: bool
    is_other_person: bool


def mark_statement_ends(text: str) -> str:
    """Mark the punctuation and line breaks that end a scope, which normalization would drop."""
    text = _SCOPE_END.sub(rf"\g<0>{SENTENCE_BREAK}", text)
    text = _NEW_STATEMENT.sub(f"{SENTENCE_BREAK}\n", text).replace(";", f"{SENTENCE_BREAK} ")
    return _BREAK_BETWEEN_NUMBERS.sub(2 * SENTENCE_BREAK, text)


def find_contexts(
    unique_words: Sequence[str], word_ids: Indices, is_continuation: NDArray[np.bool_]
) -> NDArray[np.uint8]:
    """Return each word's context. `is_continuation` marks the non-initial words of terms."""
    # An empty word ends each text.
    lowercase_words = [word.lower() or SENTENCE_BREAK for word in unique_words]
    is_number = np.array([word[0].isdigit() for word in lowercase_words]).take(word_ids)
    is_point = np.array([word == SENTENCE_BREAK for word in unique_words]).take(word_ids)
    is_continuation = is_continuation | is_point & np.roll(is_number, 1) & np.roll(is_number, -1)
    contexts = np.zeros(len(word_ids), np.uint8)
    for bit, matcher in _build_matchers().items():
        contexts[matcher.find_modified_words(lowercase_words, word_ids, is_continuation)] |= bit
    return contexts


class _TriggerMatcher:
    """A trie of trigger phrases as a transition table. State 0 is a dead end, and 1 the root."""

    def __init__(self, triggers: Mapping[str, Trigger]) -> None:
        self._symbols: defaultdict[str, int] = defaultdict(count(1).__next__)  # 0 is any other word
        self._sentence_break = self._symbols[SENTENCE_BREAK]
        self._clause_break = self._symbols[CLAUSE_BREAK]
        edges: defaultdict[tuple[int, int], int] = defaultdict(count(2).__next__)
        final_states = []
        for phrase in triggers:
            state = 1
            for word in phrase.split():
                state = edges[state, self._symbols[word]]
            final_states.append(state)
        self._transitions = np.zeros((len(edges) + 2, len(self._symbols) + 1), np.int16)
        self._transitions[tuple(np.transpose(list(edges)))] = list(edges.values())
        self._is_final = np.isin(np.arange(len(edges) + 2), final_states)
        self._triggers = np.zeros((len(edges) + 2, len(Trigger._fields)), np.intp)
        self._triggers[final_states] = list(triggers.values())

    def find_modified_words(
        self, unique_words: Sequence[str], word_ids: Indices, is_continuation: NDArray[np.bool_]
    ) -> Indices:
        """Return the indices of the words in the scope of a trigger, with repeats."""
        unique_symbols = np.fromiter(map(self._symbols.get, unique_words, repeat(0)), np.int16)
        # The padding stops the trie, and makes index -1 a sentence break before the first word.
        padding = np.array([0, self._sentence_break], np.int16)
        symbols = np.concatenate([unique_symbols.take(word_ids), padding])
        is_in_term = np.append(is_continuation, [False, False])
        starts, stops, states = self._match_triggers(symbols, is_in_term)
        forward, backward, ends_scope = self._triggers[states].T
        forward[symbols[stops - 1] == self._sentence_break] = 0  # as in "gout (father)."

        # The breaks within a term, as in "E. coli", do not count.
        is_limit = (symbols == self._sentence_break) & ~is_in_term
        is_limit[concatenate_ranges(starts[ends_scope > 0], stops[ends_scope > 0])] = True
        limits = np.flatnonzero(is_limit)
        scope_starts = stops[forward > 0]
        next_limits = limits[limits.searchsorted(scope_starts)]
        scope_stops = np.minimum(scope_starts + forward[forward > 0], next_limits)
        after = concatenate_ranges(scope_starts, scope_stops)

        # A backward scope also ends at its clause.
        limits = np.r_[-1, np.flatnonzero(is_limit | (symbols == self._clause_break) & ~is_in_term)]
        scope_stops = np.maximum(starts[backward > 0], 0)
        previous_limits = limits[limits.searchsorted(scope_stops) - 1]
        scope_starts = np.maximum(scope_stops - backward[backward > 0], previous_limits + 1)
        indices = np.concatenate([after, concatenate_ranges(scope_starts, scope_stops)])

        is_trigger, has_scope = np.zeros(len(symbols), bool), forward + backward > 0
        is_trigger[concatenate_ranges(starts[has_scope], stops[has_scope])] = True
        return indices.compress(~is_trigger[indices])

    def _match_triggers(
        self, symbols: NDArray[np.int16], is_in_term: NDArray[np.bool_]
    ) -> tuple[Indices, Indices, Indices]:
        """Return the starts, stops and states of the triggers that no other trigger contains."""
        starts = np.r_[-1, np.flatnonzero(self._transitions[1].take(symbols[:-2]))]
        stops, final_states = np.zeros((2, len(starts)), np.intp)
        active, states, length = np.arange(len(starts)), np.ones(len(starts), np.int16), 0
        while len(active):
            states = self._transitions[states, symbols[starts[active] + length]]
            active, states, length = active[states > 0], states[states > 0], length + 1
            # A trigger within a longer term, as in "migraine without aura", is part of its name.
            ends = starts[active] + length
            is_match = self._is_final[states] & ~is_in_term[starts[active]] & ~is_in_term[ends]
            stops[active[is_match]] = ends[is_match]
            final_states[active[is_match]] = states[is_match]
        is_selected = stops > np.maximum.accumulate(np.r_[0, stops[:-1]])
        return starts[is_selected], stops[is_selected], final_states[is_selected]


@cache
def _build_matchers() -> dict[int, _TriggerMatcher]:
    return {
        NEGATED: _TriggerMatcher(NEGATION_TRIGGERS),
        OTHER_PERSON: _TriggerMatcher(OTHER_PERSON_TRIGGERS),
    }
