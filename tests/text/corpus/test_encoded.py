from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical.text.corpus import encoded

WORDS = ["heart", "attack", "risk", "type", "artery", "coli", "b12"]


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=30), max_size=20),
    st.integers(1, 60),
    st.integers(1, 60),
)
def test_chunks_contain_each_complete_sentence_once(sentences, chunk_length, batch_size):
    vocabulary, actual = {word: index for index, word in enumerate(WORDS)}, []
    with (
        patch.object(encoded, "_TOKENS_PER_BATCH", batch_size),
        encoded.EncodedCorpus(sentences) as corpus,
    ):
        for token_count, read_tokens, token_to_word in corpus.split_chunks(
            chunk_length, vocabulary
        ):
            actual += token_to_word[read_tokens()].tolist()
            assert (len(read_tokens()), actual[-1]) == (token_count, -1)
    assert actual == [index for words in sentences for index in [*map(vocabulary.get, words), -1]]
