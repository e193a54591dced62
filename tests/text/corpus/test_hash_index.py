import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gensim_clinical.text.corpus.hash_index import HashIndex

colliding_keys = st.integers(-9, 9).map(lambda key: key << 40)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.lists(colliding_keys | st.integers(-99, 99))))
def test_ids_follow_first_occurrence(batches):
    index, expected = HashIndex(), {}
    for keys in batches:
        array = np.array(keys, np.int64)
        assert index.add(array).tolist() == [
            expected.setdefault(key, len(expected)) for key in keys
        ]
