"""A trained Med2Vec that needs no Keras."""

import os
from typing import Any

from ...persistence.class_names import PickledByName, omit_cached_properties
from ...persistence.input_files import record_input_files
from ..data.vocabulary import Vocabulary
from .encoding import EncodingMixin, Weights
from .keras_file import read_code_table, read_config, read_variables, translate_keras_errors


class FrozenMed2Vec(PickledByName, EncodingMixin):
    """A Med2Vec that encodes and predicts in NumPy, but does not train.

    It loads quickly and can be pickled. Create one with `load` or `Med2Vec.frozen`.

    Parameters
    ----------
    vocabulary
        The model's codes, targets and demographic columns.
    weights
        A copy of its weights, as NumPy arrays.

    Examples
    --------
    >>> from gensim_clinical import Med2Vec, Visits
    >>> visits = Visits.from_sequences([[["a", "b"], ["a"]]])
    >>> Med2Vec.from_visits(visits, visit_size=3).frozen().encode(visits).shape
    (2, 3)
    """

    def __init__(self, vocabulary: Vocabulary, weights: Weights) -> None:
        self.vocabulary, self._weights = vocabulary, weights

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "FrozenMed2Vec":
        """Read a Med2Vec without importing Keras.

        Parameters
        ----------
        path
            A `.keras` file written by `Med2Vec.save`.

        Returns
        -------
        FrozenMed2Vec
            The model.

        Raises
        ------
        InputError
            If the file is missing, damaged, of a later format, or contains another kind of model.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> Med2Vec.from_visits(Visits.from_sequences([[["a"]]]), visit_size=3).save("model.keras")
        >>> FrozenMed2Vec.load("model.keras").visit_size
        3
        """
        config = read_config(path, verify=True, expected_class="Med2Vec")
        with translate_keras_errors(path):
            # Keras numbers a layer's variables in creation order: code and word rows come first.
            start = 1 + bool(config["n_words"])
            encoder_names = [f"encoder/vars/{index}" for index in range(start, start + 3)]
            variables = read_variables(path, [*encoder_names, "head/vars/0", "head/vars/1"])
            vocabulary = Vocabulary.from_json(config["vocabulary"])
            if "log_sums" in config["settings"]:  # absent in formats 1 and 2
                variables += read_variables(path, [f"encoder/vars/{start + 5}"])
        model = cls(vocabulary, Weights(read_code_table(path), *variables))
        record_input_files(model, path)
        return model

    @property
    def visit_size(self) -> int:
        """The dimension of visit vectors and patient vectors."""
        return len(self._weights.visit_bias)

    def _get_code_arrays(self) -> dict[str, Any]:
        return self._weights.code_table

    def __getstate__(self) -> dict[str, Any]:
        return omit_cached_properties(self)

    def _get_weights(self) -> Weights:
        return self._weights
