"""The definition2vec paper's baselines: skip-gram, FastText and GloVe, trained on lists of tokens.

All use the paper's 100 dimensions, window of 5 and 5 negative samples, and keep every token. Each
uses the learning rate of its reference implementation.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gensim.models import FastText, KeyedVectors
from scipy import sparse

from ... import Definition2Vec, Glossary, InputError, TermTokenizer, Word2Vec
from ...registry import suggest_names
from ...text.corpus.encoded import validate_sentences
from ...text.models.methods import METHODS
from ..lookup import Tokenizer
from .glove import fit_glove
from .sentence_encoder import DEFAULT_MODEL, SentenceVectors

Sentences = Iterable[Sequence[str]]

_PAPER = METHODS["paper"]
_DEFAULT_OPTIONS = {"sg": 1, "vector_size": 100, "window": 5, "negative": 5, "min_count": 1}
_MAX_SENTENCE_LENGTH = 10_000  # gensim's FastText truncates longer sentences
_MAX_BATCH_TOKENS = 1 << 21


def skip_gram(sentences: Sentences, **options: Any) -> KeyedVectors:
    """Train the skip-gram baseline with `Word2Vec`.

    Parameters
    ----------
    sentences
        Lists of tokens.
    **options
        Parameters of gensim's `Word2Vec`, which override the baseline's.

    Returns
    -------
    KeyedVectors
        A vector for each distinct token, with 100 dimensions by default.

    Raises
    ------
    InputError
        If `sentences` is not an iterable of token lists.

    Examples
    --------
    >>> skip_gram([["acute", "gout"]], epochs=1)["gout"].shape
    (100,)
    """
    sentences = list(validate_sentences(sentences))
    return Word2Vec(
        sentences, **_build_options(sentences, 0.025, _PAPER.target_token_count) | options
    ).wv


def fasttext(sentences: Sentences, **options: Any) -> KeyedVectors:
    """Train the FastText baseline with gensim's skip-gram `FastText`.

    Parameters
    ----------
    sentences
        Lists of tokens.
    **options
        Parameters of gensim's `FastText`, which override the baseline's.

    Returns
    -------
    KeyedVectors
        A vector for each distinct token, with 100 dimensions by default.

    Raises
    ------
    InputError
        If `sentences` is not an iterable of token lists.

    Examples
    --------
    >>> fasttext([["acute", "gout"]], epochs=1, bucket=100)["gout"].shape
    (100,)
    """
    chunks = [
        sentence[start : start + _MAX_SENTENCE_LENGTH]
        for sentence in validate_sentences(sentences)
        for start in range(0, len(sentence), _MAX_SENTENCE_LENGTH)
    ]
    return FastText(chunks, **_build_options(chunks, 0.05, 7_000_000) | options).wv


def _build_options(sentences: Sentences, rate: float, token_budget: int) -> dict[str, Any]:
    """Select epochs within the paper's range, to train on about `token_budget` tokens in total."""
    epochs = replace(_PAPER, target_token_count=token_budget).choose_epoch_count(
        max(sum(map(len, sentences)), 1)
    )
    return {**_DEFAULT_OPTIONS, "alpha": rate, "epochs": epochs}


def word_glove(
    sentences: Sentences, *, window: int = 5, x_max: float = 10, epochs: int = 50, **options: Any
) -> KeyedVectors:
    """Train the GloVe baseline on co-occurrences within a window of tokens.

    Parameters
    ----------
    sentences
        Lists of tokens.
    window
        The maximum distance between two co-occurring tokens.
    x_max
        The count at which a pair gets full weight. The default suits small corpora.
    epochs
        The number of passes over the co-occurrence counts.
    **options
        `size`, `power`, `rate`, `seed` and `on_epoch`, as in `fit_glove`.

    Returns
    -------
    KeyedVectors
        A vector for each distinct token, with 100 dimensions by default.

    Raises
    ------
    InputError
        If `sentences` is not an iterable of token lists.

    Examples
    --------
    >>> word_glove([["acute", "gout"]], epochs=1)["gout"].shape
    (100,)
    """
    sentences = list(validate_sentences(sentences))
    counts = Counter(token for sentence in sentences for token in sentence)
    index = {token: row for row, (token, _) in enumerate(counts.most_common())}
    vectors = fit_glove(
        count_token_cooccurrences(sentences, index, window), x_max=x_max, epochs=epochs, **options
    )
    wv = KeyedVectors(vectors.shape[1])
    wv.add_vectors(list(index), vectors)
    return wv


def count_token_cooccurrences(
    sentences: Sentences, index: Mapping[str, int], window: int
) -> sparse.csr_array:
    """Return a symmetric matrix, to which each token pair in a window adds 1 / distance."""
    total = sparse.csr_array((len(index), len(index)), dtype=np.float64)
    padding = [-1] * window
    ids = np.fromiter(
        (row for sentence in sentences for row in (*map(index.get, sentence), *padding)), np.int32
    )
    for start in range(0, len(ids), _MAX_BATCH_TOKENS):
        for distance in range(1, window + 1):
            right = ids[start + distance : start + distance + _MAX_BATCH_TOKENS]
            pairs = np.stack([ids[start : start + len(right)], right])
            pairs = pairs[:, pairs.min(axis=0) >= 0]
            weights = np.full(pairs.shape[1], 1 / distance)
            total += sparse.csr_array((weights, tuple(pairs)), shape=total.shape)
    return total + total.T


BASELINES: dict[str, Callable[..., KeyedVectors]] = {
    "skip-gram": skip_gram,
    "fasttext": fasttext,
    "glove": word_glove,
}


def train_method(
    name: str,
    notes: Iterable[str] | None,
    glossary: Glossary | None,
    tokenizer: Tokenizer | None,
    *,
    seed: int,
) -> tuple[Any, Tokenizer | None]:
    """Train or load the method `name`; return its model and the tokenizer for lookups."""
    method_name, _, model_name = name.partition(":")
    if method_name.lower() == "sentence-encoder":
        return SentenceVectors(model_name or DEFAULT_MODEL), None
    names = [*BASELINES, "definition2vec", "sentence-encoder"]
    if name.lower() not in names:
        raise InputError(f"no method for terms is named {name!r}; {suggest_names(name, names)}")
    if notes is None:
        raise InputError(f"{name} must be trained first: pass notes=")
    if name.lower() not in BASELINES:
        if glossary is None:
            raise InputError(f"{name} needs definitions: pass glossary=")
        return Definition2Vec.from_texts(notes, glossary, seed=seed), None
    tokenizer = tokenizer or TermTokenizer(glossary or Glossary())
    if not any(sentences := list(map(tokenizer, dict.fromkeys(notes)))):
        raise InputError(f"the notes contain no word to train {name} on")
    return BASELINES[name.lower()](sentences, seed=seed), tokenizer
