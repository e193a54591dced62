"""Definition2Vec's methods: presets of settings for one mechanism."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ..vectors.lookup_presets import LOOKUP_PRESETS, LookupPreset


@dataclass(frozen=True)
class Method:
    """The settings in which methods differ."""

    #: Defaults for gensim's arguments.
    defaults: Mapping[str, Any]
    #: The minimum and maximum number of epochs.
    epoch_range: tuple[int, int]
    #: The total number of tokens to train on, which determines the number of epochs.
    target_token_count: int
    #: How definitions are tokenized, and how the trained vectors look up terms.
    lookup: LookupPreset
    #: The number of words per definition, selected by idf. None weights all words equally.
    max_definition_words: int | None
    #: The weight, within a term's definition, of the concept row that its synonyms share.
    concept_weight: float
    #: The number of definition tokens to train on, beyond those of the corpus's concepts.
    max_glossary_tokens: int
    #: The approximate maximum number of trained occurrences of a stop word per epoch.
    max_stop_word_count: float
    #: `sample` is raised so that a word with at most this count is never subsampled.
    max_unsampled_count: int
    #: Whether `postprocess_vectors` produces the final vectors.
    use_postprocessing: bool
    #: Whether the final vectors include those of a phrase encoder trained on the glossary.
    use_phrase_encoder: bool

    def choose_epoch_count(self, token_count: int) -> int:
        """Return the default number of epochs for a corpus of `token_count` tokens."""
        min_epochs, max_epochs = self.epoch_range
        return min(max(round(self.target_token_count / token_count), min_epochs), max_epochs)


METHODS = {
    "default": Method(
        defaults={"sg": 1, "window": 20, "sample": 1e-4, "alpha": 0.04},
        epoch_range=(5, 40),
        target_token_count=40_000_000,
        lookup=LOOKUP_PRESETS["default"],
        max_definition_words=8,
        concept_weight=0.4,
        max_glossary_tokens=2_000_000,
        max_stop_word_count=100,
        max_unsampled_count=20,
        use_postprocessing=True,
        use_phrase_encoder=True,
    ),
    "paper": Method(
        defaults={"sg": 1, "window": 5, "alpha": 0.01},
        epoch_range=(10, 40),
        target_token_count=270_000_000,  # 40 epochs at the paper's 10,000 notes; 10 at 47,000
        lookup=LOOKUP_PRESETS["paper"],
        max_definition_words=None,
        concept_weight=0,
        max_glossary_tokens=0,
        max_stop_word_count=float("inf"),
        max_unsampled_count=0,
        use_postprocessing=False,
        use_phrase_encoder=False,
    ),
}


def get_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"method must be {' or '.join(map(repr, METHODS))}, got {name!r}")
    return METHODS[name]


def choose_beta(token_count: int) -> float:
    """Return the paper's best value: 50 up to its 2,000 notes, 20 at 5,000, and 10 from 10,000."""
    if token_count < 2_000_000:
        return 50.0
    return 20.0 if token_count < 5_000_000 else 10.0
