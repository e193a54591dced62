"""The tokenized definitions that a model retains, so that an update tokenizes only new ones."""

from array import array
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...persistence.class_names import PickledByName
from ...segments import compute_offsets
from ..tokenization.tokenizer import TermTokenizer
from ..vectors.lookup_presets import LookupPreset


class DefinitionCache(PickledByName):
    """The defining words of some concepts, for one glossary and one tokenizer's settings."""

    def __init__(self, tokenizer: TermTokenizer) -> None:
        self._key = _make_key(tokenizer)
        self.word_ids: dict[str, int] = {}
        #: From a concept's glossary index to its word ids, as 32-bit integers.
        self._definitions: dict[int, bytes] = {}

    def is_valid_for(self, tokenizer: TermTokenizer) -> bool:
        return self._key == _make_key(tokenizer)

    def copy_entries(self, other: Self) -> None:
        self.word_ids, self._definitions = dict(other.word_ids), dict(other._definitions)

    def add_concept(self, index: int, tokenizer: TermTokenizer, preset: LookupPreset) -> int:
        """Tokenize the concept at `index` unless it is cached, and return its number of words."""
        if (definition := self._definitions.get(index)) is None:
            (concept,) = tokenizer.glossary.concepts_at([index])
            words, ids = preset.tokenize_definition(concept, tokenizer), self.word_ids
            word_ids = array("i", [ids.setdefault(word, len(ids)) for word in words])
            definition = self._definitions[index] = word_ids.tobytes()
        return len(definition) // 4

    def concatenate_definitions(
        self, indices: Sequence[int]
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the word ids of these added concepts in succession, and each one's offset."""
        definitions = list(map(self._definitions.__getitem__, indices))
        offsets = compute_offsets(list(map(len, definitions))) // 4
        return np.frombuffer(b"".join(definitions), np.int32), offsets


def _make_key(tokenizer: TermTokenizer) -> tuple[object, ...]:
    """Return what determines the tokens. Glossaries are immutable, and compare by identity."""
    return tokenizer.glossary, tokenizer.method, tokenizer.emit, tokenizer._matches_case_variants
