"""Conversion of documents to sequences of frozen token vectors."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...glossary.glossary import Glossary
from ...persistence.spill import SpillFile
from ..lookup import Tokenizer, normalize_vectors
from ..terms.term_lookup import TermLookup


class EmbeddedDocument(NamedTuple):
    """A document's token vectors, which have unit norm as in CAML's reference code."""

    #: Returns an array of shape (token_count, vector_size). A missing vector is zeros.
    load_vectors: Callable[[], NDArray[Any]]
    token_count: int
    covered_count: int


Embedder = Callable[[list[Sequence[str]]], Iterator[EmbeddedDocument]]


def build_embedder(
    model: Any, training_texts: list[str], tokenizer: Tokenizer | None, glossary: Any, seed: int
) -> tuple[Tokenizer, Embedder]:
    """Return the tokenizer for `model`, and a function that embeds tokenized documents."""
    from ... import TermTokenizer

    if isinstance(model, str) and model.partition(":")[0].lower() == "bert":
        from ..baselines.bert import Bert

        model = Bert(*filter(None, model.split(":", 1)[1:]))
    if hasattr(model, "embed"):
        tokenizer = tokenizer or TermTokenizer(Glossary() if glossary is None else glossary)
        return tokenizer, partial(_embed_contextual, model)
    lookup = TermLookup(
        model, tokenizer=tokenizer, notes=training_texts, glossary=glossary, seed=seed
    )
    return lookup.tokenizer, partial(_embed_static, lookup)


def _embed_static(lookup: TermLookup, documents: list[Sequence[str]]) -> Iterator[EmbeddedDocument]:
    """Store one vector per distinct token, in a table that the documents share."""
    tokens = dict.fromkeys(chain.from_iterable(documents))
    token_rows = {token: row for row, token in enumerate(tokens)}
    vectors = np.reshape(list(map(lookup.embed_token, tokens)), (-1, lookup.wv.vector_size))
    table = normalize_vectors(vectors).astype(np.float32)
    has_vector = np.asarray(table.any(axis=1))
    for document in documents:
        rows = np.fromiter(map(token_rows.get, document), np.intp)
        load_vectors = partial(table.__getitem__, rows)
        yield EmbeddedDocument(load_vectors, len(rows), int(has_vector[rows].sum()))


def _embed_contextual(model: Any, documents: list[Sequence[str]]) -> Iterator[EmbeddedDocument]:
    """Store one vector per token occurrence, in a temporary file since they can exceed memory."""
    storage = SpillFile()
    for tokens, vectors in zip(documents, model.embed(documents), strict=True):
        rows = normalize_vectors(vectors).astype(np.float16).reshape(len(tokens), model.vector_size)
        load_vectors = partial(storage.read, storage.append(rows))
        yield EmbeddedDocument(load_vectors, len(rows), int(rows.any(axis=1).sum()))
