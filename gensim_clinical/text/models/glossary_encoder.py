"""The phrase encoder of a glossary, trained once and cached on disk."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from ...glossary.concepts import TERMS
from ...glossary.glossary import Concept, Glossary
from ...persistence.atomic import write_atomically
from ...persistence.cache import get_cache_directory
from ..vectors.phrase_encoder import PhraseEncoder
from ..vectors.term_vectors import TermVectors
from .contrastive import EncoderSettings, train_encoder

logger = logging.getLogger(__name__)

SETTINGS = EncoderSettings()
#: The encoder of a smaller glossary trains quickly, and has too few words to improve a model.
MIN_CONCEPT_COUNT = 5000
_CACHE_VERSION = 2  # increment it when the features or the training algorithm change
_MAX_CACHED_FILES = 8


def is_large_glossary(glossary: Glossary) -> bool:
    return len(glossary) >= MIN_CONCEPT_COUNT


def load_encoder(*glossaries: Glossary) -> PhraseEncoder:
    """Return the encoder trained on `glossaries`. That of a large one is cached."""
    has_note_text = any(glossary._has_note_text for glossary in glossaries)
    if has_note_text or not any(map(is_large_glossary, glossaries)):
        return train_encoder(*_group_texts(chain(*glossaries)), SETTINGS)
    digests = [glossary._tables.rows.compute_digest() for glossary in glossaries]
    content = json.dumps([_CACHE_VERSION, repr(SETTINGS), digests]).encode()
    name = f"{blake2b(content, digest_size=16).hexdigest()}.npz"
    path = get_cache_directory() / "encoders" / name
    with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile), np.load(path) as arrays:
        return PhraseEncoder(arrays["feature_ids"], arrays["rows"])
    names, definitions = _group_texts(chain(*glossaries))
    logger.info("training the phrase encoder on %d concepts", len(names))
    encoder = train_encoder(names, definitions, SETTINGS)
    try:
        _write_to_cache(encoder, path)
    except (OSError, ValueError) as error:
        logger.warning("cannot cache the phrase encoder in %s: %s", path.parent, error)
    return encoder


def encode_items(wv: TermVectors, items: Iterable[int]) -> NDArray[np.float16]:
    """Encode each word among `items` as it is written, and each concept as all of its names."""
    assert wv.phrase_encoder is not None
    tables, word_count = wv.tokenizer.glossary._tables, wv.n_corpus_words + len(wv.definition_words)
    keys = [*wv.index_to_key[: wv.n_corpus_words], *wv.definition_words, *wv.concepts]

    def get_text(item: int) -> str:
        key, can_be_id = str(keys[item]), item >= word_count or wv.tokenizer.emit == "concepts"
        indices = tables.find_id(key) if can_be_id else ()
        return " ".join(tables.rows.get_cell(indices[0], TERMS)) if indices else key

    return wv.phrase_encoder.encode(map(get_text, items)).astype(np.float16)


def _group_texts(concepts: Iterable[Concept]) -> tuple[list[list[str]], list[list[str]]]:
    """Return the distinct names and definitions of each concept that has a name.

    Concepts with the same preferred name are merged, so that they are not each other's negatives.
    """
    names: dict[str, list[str]] = {}
    definitions: dict[str, list[str]] = {}
    for concept in concepts:
        if terms := list(map(str.lower, concept.terms)):
            names.setdefault(terms[0], []).extend(terms)
            definitions.setdefault(terms[0], []).extend(concept.definitions)
    return (
        [list(dict.fromkeys(texts)) for texts in names.values()],
        [list(dict.fromkeys(texts)) for texts in definitions.values()],
    )


def _write_to_cache(encoder: PhraseEncoder, path: Path) -> None:
    """Write `encoder` to `path`, and delete the oldest files beyond `_MAX_CACHED_FILES`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with write_atomically(path) as staging_path, staging_path.open("wb") as file:
        np.savez(file, feature_ids=encoder.feature_ids, rows=encoder.rows)
    files = sorted(path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime)
    for file_path in files[:-_MAX_CACHED_FILES]:
        file_path.unlink(missing_ok=True)
