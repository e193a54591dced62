"""Seeded property tests of tokenization, glossary pickles and note batches."""

import pickle
from itertools import chain, pairwise
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical import Concept, Glossary, TermTokenizer
from gensim_clinical.glossary.normalization import split_words
from gensim_clinical.text.io import note_batches

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=100)

SIMPLE_WORDS = ["heart", "attack", "risk", "type", "artery", "coli", "b12"]
IRREGULAR_WORDS = [
    "attacks",
    "arteries",
    "HEART",
    "ALL",
    "all",
    "AS",
    "E",
    "2",
    "Ménière's",
    "ER+",
    "No",
]
SEPARATORS = [" ", " ", " ", " ", "-", ". ", ", ", "\n", "\n\n", " [**Name**] ", " ___ ", "\xa0"]


def build_texts(words, separators, max_size):
    pieces = st.tuples(st.sampled_from(words), st.sampled_from(separators)).map("".join)
    return st.lists(pieces, max_size=max_size).map("".join)


def build_glossary(terms):
    return Glossary(Concept(f"C{n}", term, "Defined.") for n, term in enumerate(terms))


# Few words, so that terms overlap, nest and occur in the texts.
glossaries = st.lists(
    build_texts(SIMPLE_WORDS[:4] + IRREGULAR_WORDS, SEPARATORS[:7], 3), max_size=12
).map(build_glossary)
tokenizers = st.builds(
    TermTokenizer,
    glossaries,
    method=st.sampled_from(["default", "paper"]),
    emit=st.sampled_from(["terms", "concepts"]),
)
texts = build_texts(SIMPLE_WORDS[:4] + IRREGULAR_WORDS, SEPARATORS, 25) | st.text(
    st.characters(), max_size=30
)
sizes = st.integers(1, 60)


def limit_batches(characters, notes):
    return patch.multiple(note_batches, _MAX_BATCH_CHARACTERS=characters, _MAX_BATCH_NOTES=notes)


@deterministic
@given(
    st.lists(build_texts(SIMPLE_WORDS[:3], " ", 4)),
    st.lists(st.sampled_from(SIMPLE_WORDS[:4]), max_size=20),
)
def test_leftmost_longest_term_matches(terms, words):
    phrases, expected, remaining = {tuple(term.split()) for term in terms}, [], words
    while remaining:
        length = max(n for n in range(1, 5) if n == 1 or tuple(remaining[:n]) in phrases)
        expected.append("_".join(remaining[:length]))
        remaining = remaining[length:]
    assert TermTokenizer(build_glossary(terms))(" ".join(words)) == expected


@deterministic
@given(st.text(st.characters(exclude_characters="_*")))
def test_empty_glossary_yields_words(text):
    assert TermTokenizer({})(text) == split_words(text)


@deterministic
@given(tokenizers, texts, texts)
def test_terms_do_not_span_a_blank_line(tokenize, first, second):
    first, second = f"{first} ~x", f"x~ {second}"
    assert tokenize(f"{first}\n\n{second}") == tokenize(first) + tokenize(second)


@deterministic
@given(tokenizers, texts)
def test_tokens_have_no_whitespace_and_phrases_have_concepts(tokenize, text):
    for token in tokenize(text):
        assert token.split() == [token]
        if "_" in token or tokenize.method == "paper":
            assert tokenize.concepts(token)


@deterministic
@given(tokenizers, texts)
def test_tokenizer_pickle_is_equivalent_and_excludes_caches(tokenize, text):
    initial_pickle = pickle.dumps(tokenize)
    assert pickle.loads(initial_pickle)(text) == tokenize(text)
    assert (
        pickle.loads(initial_pickle)._tokenize_batch([text]).types
        == tokenize._tokenize_batch([text]).types
    )
    assert pickle.dumps(tokenize) == initial_pickle


@deterministic
@given(glossaries, texts)
def test_glossary_pickle_is_equivalent(glossary, text):
    loaded = pickle.loads(pickle.dumps(glossary))
    for key in [text, "C1", *text.split(), *(term for item in glossary for term in item.terms)]:
        assert loaded.concepts_for(key) == glossary.concepts_for(key)
    assert (len(loaded), list(loaded)) == (len(glossary), list(glossary))
    assert TermTokenizer(loaded)(text) == TermTokenizer(glossary)(text)


@deterministic
@given(tokenizers, st.lists(texts, min_size=1, max_size=6))
def test_batch_tokenization_equals_single_note_tokenization(tokenize, notes):
    types, tokens, offsets, *_ = tokenize._tokenize_batch(notes)
    actual = [[types[token] for token in tokens[start:stop]] for start, stop in pairwise(offsets)]
    assert actual == list(map(tokenize, notes))
    assert types == list(dict.fromkeys(chain(*actual)))


@deterministic
@given(st.lists(st.text(max_size=30)), sizes, sizes)
def test_batches_preserve_order_within_size_limits(notes, characters, max_size):
    with limit_batches(characters, max_size):
        batches = list(
            note_batches.map_with_prefetch(
                lambda item: item.texts, note_batches.iter_note_batches(notes)
            )
        )
    assert list(chain(*batches)) == notes
    for batch in batches:
        assert 0 < len(batch) <= max_size
        assert sum(map(len, batch[:-1])) < characters


@deterministic
@given(
    tokenizers, st.lists(texts, min_size=1, max_size=4), st.sampled_from(["No", "Father", "absent"])
)
def test_context_does_not_cross_notes(tokenize, notes, trigger):
    notes = [f"{trigger} {note} {trigger}" for note in notes]
    expected = [tokenize._tokenize_batch([note], with_context=True).contexts for note in notes]
    assert tokenize._tokenize_batch(notes, with_context=True).contexts.tolist() == list(
        chain(*expected)
    )
