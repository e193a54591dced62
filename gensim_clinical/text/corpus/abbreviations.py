"""Selection of the abbreviations that notes define, as in "atrial fibrillation (AF)"."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ..tokenization.abbreviations import find_defined_abbreviations
from ..tokenization.tokenizer import TermTokenizer

# Below this fraction of uppercase occurrences, a token is also a word or a unit, such as "mg".
_MIN_UPPERCASE_FRACTION = 0.9


def find_term_abbreviations(
    texts: Iterable[str], tokenizer: TermTokenizer
) -> list[tuple[str, str]]:
    """Return the tokens of each short form and long form, where the latter is a glossary term."""
    pairs = []
    for text in texts:
        for forms in find_defined_abbreviations(text):
            short_tokens, long_tokens = map(tokenizer, forms)
            if len(short_tokens) == len(long_tokens) == 1 and tokenizer.concepts(long_tokens[0]):
                pairs.append((short_tokens[0], long_tokens[0]))
    return pairs


def select_abbreviations(
    pair_counts: Counter[tuple[str, str]], uppercase_fractions: Mapping[str, float]
) -> dict[str, str]:
    """Map each token of `uppercase_fractions` to the term in over half of its definitions."""
    definition_counts: defaultdict[str, int] = defaultdict(int)
    for (token, _), pair_count in pair_counts.items():
        definition_counts[token] += pair_count
    return {
        token: term
        for (token, term), pair_count in pair_counts.items()
        if 2 * pair_count > definition_counts[token]
        and uppercase_fractions.get(token, 0) >= _MIN_UPPERCASE_FRACTION
    }
