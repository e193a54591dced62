import numpy as np
import pytest
from numba import TypingError, njit

from gensim_clinical.text.kernel.compilation import compile_inline


def allocate_array():
    return np.zeros(3)


def test_private_numba_options_are_still_effective():
    # Numba rejects unknown options, and `_nrt=False` makes any allocation a compile error.
    njit(allocate_array).compile(())
    with pytest.raises(TypingError, match="Only accept returning of array passed"):
        compile_inline(allocate_array).compile(())
