"""Training a Definition2Vec on raw notes, as one transaction."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any

import numpy as np

from ...errors import InputError
from ..corpus.privacy import NEAR_DUPLICATES_KEY, PrivacyFilteredCorpus
from ..corpus.vocabulary import TrimRule


def train_on_notes(
    model: Any,
    notes: Iterable[str],
    min_notes: int,
    trim_rule: TrimRule | None = None,
    **train_options: Any,
) -> None:
    """Add the glossary terms and common words of `notes` to `model`, and train it on the notes."""
    wv = model.wv
    with (
        _roll_back_on_error(model),
        PrivacyFilteredCorpus(notes, model.tokenizer, min_notes, wv.key_to_index) as corpus,
    ):
        model._record_inputs(notes)
        if abbreviations := corpus.find_abbreviations():
            model.tokenizer = model.tokenizer._add_abbreviations(abbreviations)
        if corpus.word_count:
            model._defers_vectors = True
            model.build_vocab(corpus, update=len(wv) > 0, trim_rule=trim_rule)
            del model._defers_vectors
        if not (corpus.word_count and len(wv)):
            raise InputError(_describe_empty_vocabulary(corpus, min_notes))
        retained_count = len(corpus.get_word_counts().keys() & wv.key_to_index.keys())
        rare_word_count = corpus.distinct_word_count - retained_count
        model.left_out = dict(corpus.left_out + Counter({"rare words": rare_word_count}))
        # Earlier notes can belong to the same patients, so the counts cannot be summed.
        patient_counts = corpus.get_patient_counts(wv.index_to_key)
        unit = "patients" if corpus.has_patient_ids else "notes"
        is_mixed = "patients" in wv.expandos and wv._patient_count_unit != unit
        wv._patient_count_unit = "notes or patients" if is_mixed else unit
        wv.expandos["patients"] = np.maximum(wv.expandos.get("patients", 0), patient_counts)
        train_options |= {"compute_loss": model.compute_loss, "epochs": model.epochs}
        model.train(corpus, total_examples=len(corpus), **train_options)


def _describe_empty_vocabulary(corpus: PrivacyFilteredCorpus, min_notes: int) -> str:
    duplicate_count = corpus.left_out[NEAR_DUPLICATES_KEY]
    message = f"nothing to learn from {len(corpus) - duplicate_count:,} distinct notes"
    if duplicate_count:
        message += f" and {duplicate_count:,} near-copies"
    message += ": they contain no glossary term"
    if corpus.word_count:
        message += f", and no word that occurs in min_notes={min_notes} of them"
    return message


@contextmanager
def _roll_back_on_error(model: Any) -> Iterator[None]:
    """Restore `model` after an exception. An update allocates new tables, so none is copied."""
    wv = model.wv
    wv.settle()
    model_state = vars(model) | {
        "random": deepcopy(model.random),
        "epoch_losses": copy(model.epoch_losses),
    }
    wv_state = vars(wv) | {
        "index_to_key": copy(wv.index_to_key),
        "key_to_index": copy(wv.key_to_index),
        "expandos": deepcopy(wv.expandos),
    }
    try:
        yield
    except BaseException:
        model.__dict__, wv.__dict__ = model_state, wv_state
        raise
