"""Scaling of vectors to unit length."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Float = TypeVar("_Float", bound=np.floating)


def normalize_rows(vectors: NDArray[_Float]) -> NDArray[_Float]:
    """Scale each non-zero vector along the last axis to unit length, in place."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    vectors /= np.where(norms > 0, norms, 1)[..., None]
    return vectors
