"""Attribution of a term's vector to the corpus, definitions and spelling."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...persistence.class_names import PickledByName
from .phrase_encoder import ENCODER_WEIGHT
from .term_lookup import PHRASE_ITEM
from .term_vectors import TermVectors

_SOURCES = "corpus", "definition", "spelling"
_ENCODER_LABEL = "[subwords]"
_MAX_PRINTED_WORDS = 8


@dataclass(frozen=True)
class Explanation(PickledByName):
    """The fraction of a term's vector that comes from each source. The three fractions sum to 1.

    Parameters
    ----------
    term
        The explained term.
    corpus
        Fraction learned from the notes.
    definition
        Fraction learned from glossary definitions.
    spelling
        Fraction taken from words with a similar spelling.
    words
        `(word, source, fraction)` tuples in descending order of fraction. A concept is labelled
        with its id and first term, and what the glossary's synonyms teach with "[subwords]".

    Examples
    --------
    >>> print(Explanation("gout", 1.0, 0.0, 0.0, [("gout", "corpus", 1.0)]))
    gout
      corpus     100.0%  gout 100.0%
      definition   0.0%
      spelling     0.0%
    """

    term: str
    corpus: float
    definition: float
    spelling: float
    words: list[tuple[str, str, float]]

    def __str__(self) -> str:
        lines = [str(self.term)]
        for source in _SOURCES:
            labels = [f"{word} {weight:.1%}" for word, kind, weight in self.words if kind == source]
            if len(labels) > _MAX_PRINTED_WORDS:
                labels[_MAX_PRINTED_WORDS:] = [f"and {len(labels) - _MAX_PRINTED_WORDS} more"]
            line = f"  {source:<10} {getattr(self, source):>6.1%}  {', '.join(labels)}"
            lines.append(line.rstrip())
        return "\n".join(lines)


def explain_term(
    term: str, wv: TermVectors, composition: sparse.csr_array, counts: NDArray[np.int64]
) -> Explanation:
    """Attribute a term's vector to trained rows. `counts` includes occurrences in definitions."""
    wv.get_vector(term)  # raises KeyError for an unknown term
    if wv.get_index(term, -1) >= wv.n_corpus_words:
        raise KeyError(f"{term!r} was added by hand, so the model has no record of its sources")
    item_keys = [*wv.index_to_key[: wv.n_corpus_words], *wv.definition_words, *wv.concepts]

    def format_label(item: int) -> str:
        if item == PHRASE_ITEM:
            return _ENCODER_LABEL
        key = item_keys[item]
        if item < len(item_keys) - len(wv.concepts):
            return str(key)
        concept = next(
            match for match in wv.tokenizer.glossary.concepts_for(key) if match.id == key
        )
        return " ".join(dict.fromkeys([f"[{key}]", *concept.terms[:1]]))

    encoder_fraction = ENCODER_WEIGHT / (1 + ENCODER_WEIGHT) if wv.phrase_encoder else 0
    weights: defaultdict[tuple[str, str], float] = defaultdict(float)
    for item, item_weight, source in wv.parts(term):
        if source == "spelling" or item == PHRASE_ITEM:
            weights[format_label(item), source] += item_weight
            continue
        weights[_ENCODER_LABEL, "definition"] += item_weight * encoder_fraction
        item_weight *= 1 - encoder_fraction
        components = composition[[item]]
        for row, weight in zip(components.indices, item_weight * components.data, strict=True):
            # A corpus word's row is trained both on notes and on the definitions that contain it.
            is_term_row = row == item < wv.n_corpus_words and not source
            corpus_fraction = wv.expandos["count"][item] / counts[item] if is_term_row else 0
            weights[format_label(row), "corpus"] += weight * corpus_fraction
            weights[format_label(row), "definition"] += weight * (1 - corpus_fraction)
    words = [(*key, float(weight)) for key, weight in weights.items() if weight]
    words.sort(key=lambda word: -word[2])
    corpus, definition, spelling = (
        float(sum(weight for _, kind, weight in words if kind == source)) for source in _SOURCES
    )
    return Explanation(term, corpus, definition, spelling, words)
