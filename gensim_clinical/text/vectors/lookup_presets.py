"""The settings of each Definition2Vec method that its trained vectors need for lookups."""

import re
from dataclasses import dataclass

from ...glossary.glossary import Concept
from ...glossary.normalization import STOP_WORDS, split_content_words
from ..tokenization.tokenizer import TermTokenizer

_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class LookupPreset:
    """How definitions are tokenized, and whether unknown terms get a vector."""

    #: Definitions are tokenized like notes, and their tokens use the corpus vocabulary's rows.
    shares_vocabulary: bool
    #: An unknown phrase is composed from its words, and an unknown word from similar spellings.
    infers_unknown_terms: bool

    def tokenize_definition(self, concept: Concept, tokenizer: TermTokenizer) -> list[str]:
        """Return the tokens that define `concept`, without stop words."""
        text = " ".join(concept.definitions)
        if not self.shares_vocabulary:
            return split_content_words(_DIGITS.sub(" ", text))
        term_words = dict.fromkeys("_".join(tokenizer(". ".join(concept.terms))).split("_"))
        return [word for word in (*term_words, *tokenizer(text)) if word and word not in STOP_WORDS]


LOOKUP_PRESETS = {
    "default": LookupPreset(shares_vocabulary=True, infers_unknown_terms=True),
    "paper": LookupPreset(shares_vocabulary=False, infers_unknown_terms=False),
}
