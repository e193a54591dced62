from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical.text.corpus import word_cache

# Words around the block size, which differ in one character or only in length.
similar_words = st.builds(str.__add__, st.integers(0, 17).map("a".__mul__), st.text("aé\ud800"))
uncached_words = st.sampled_from(["\0", "a\0a", 1, -1, -2, b"a", ("a",)])
batches = st.lists(similar_words) | st.lists(similar_words | uncached_words)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(batches), st.sampled_from([2, 1000]))
def test_ids_match_a_dict(batches, max_cached_words):
    cache, actual, expected = word_cache.WordCache(), {}, {}

    def assign_ids(words, word_to_id=actual):
        return [word_to_id.setdefault(word, len(word_to_id)) for word in words]

    with patch.object(word_cache, "_MAX_CACHED_WORDS", max_cached_words):
        for words in batches:
            assert cache.get_ids(words, assign_ids).tolist() == assign_ids(words, expected)


def test_each_string_is_looked_up_once():
    cache, requested = word_cache.WordCache(), []

    def get_lengths(words):
        requested.extend(words)
        return list(map(len, words))

    for words in ["no", "pain", "no"], ["hypertension", "pain"], ["hypertension"]:
        cache.get_ids(words, get_lengths)
    assert requested == ["no", "pain", "hypertension"]
