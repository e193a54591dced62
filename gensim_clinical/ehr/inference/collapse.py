"""Detection of visit vectors that no longer distinguish visits."""

from collections import Counter

import numpy as np

from ..data.visits import Visits
from ..data.vocabulary import Vocabulary
from .encoding import Weights, _PartEncoder

#: The number of code occurrences in the sample.
_SAMPLE_SIZE = 20_000
#: Fewer distinct visits, or fewer dimensions, can share a vector in a model that trained well.
_MIN_VISIT_COUNT = _MIN_VECTOR_SIZE = 8


def has_collapsed(weights: Weights, vocabulary: Vocabulary, visits: Visits) -> bool:
    """Return whether most of the first distinct `visits` have one vector, such as all zeros."""
    part = next(iter(visits.parts(_SAMPLE_SIZE)))
    encoder = _PartEncoder(weights, vocabulary, part, np.float32(0))
    code_ids = np.split(encoder.matrix.indices, encoder.matrix.indptr[1:-1])
    row_by_codes = {frozenset(ids.tolist()): row for row, ids in enumerate(code_ids) if len(ids)}
    rows = list(row_by_codes.values())
    if len(rows) < _MIN_VISIT_COUNT or len(weights.visit_bias) < _MIN_VECTOR_SIZE:
        return False
    vectors = encoder.encode(part.patient_offsets, np.arange(len(part)))[rows]
    return max(Counter(vector.tobytes() for vector in vectors).values()) >= len(rows) / 2
