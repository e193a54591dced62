"""A trained History2Vec that needs no Keras."""

import os
from collections.abc import Mapping
from typing import Any

from ...persistence.class_names import PickledByName, omit_cached_properties
from ...persistence.input_files import record_input_files
from ..data.history_targets import HistoryTargets
from ..data.vocabulary import Vocabulary
from .history_inference import HistoryInferenceMixin
from .history_network import EncoderSizes
from .history_predictor import HistoryPredictor
from .keras_file import read_code_table, read_config, read_variables, translate_keras_errors


class FrozenHistory2Vec(PickledByName, HistoryInferenceMixin):
    """A History2Vec that encodes, predicts and explains in NumPy, but does not train.

    It loads quickly and can be pickled. Create one with `load` or `History2Vec.frozen`.

    Parameters
    ----------
    vocabulary, targets
        The model's inputs and outputs.
    code_table, weights
        Its arrays, by name.

    Examples
    --------
    >>> import pandas as pd
    >>> from gensim_clinical import History2Vec, read_visits
    >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
    >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
    >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
    >>> History2Vec.from_visits(visits).frozen().encode_patients(visits).shape
    (1, 200)
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        targets: HistoryTargets,
        code_table: Mapping[str, Any],
        weights: Mapping[str, Any],
    ) -> None:
        self.vocabulary, self.targets = vocabulary, targets
        self._code_table, self._weights = code_table, weights

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "FrozenHistory2Vec":
        """Read a History2Vec without importing Keras.

        Parameters
        ----------
        path
            A `.keras` file written by `History2Vec.save`.

        Returns
        -------
        FrozenHistory2Vec
            The model.

        Raises
        ------
        InputError
            If the file is missing, damaged, of a later format, or contains another kind of model.

        Examples
        --------
        >>> import pandas as pd
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits, vector_size=3).save("model.keras")
        >>> FrozenHistory2Vec.load("model.keras").vector_size
        3
        """
        config = read_config(path, verify=True, expected_class="History2Vec")
        with translate_keras_errors(path):
            sizes = EncoderSizes(**config["sizes"])
            targets = HistoryTargets.from_json(config["targets"])
            head_shapes = sizes.get_head_shapes(targets.interval_count, len(targets.names))
            # Keras numbers a layer's trainable variables in creation order, then the others.
            table_names = [""] * (1 + bool(sizes.word_count))
            layers = {
                "vars": [*head_shapes[0], *head_shapes[1]],
                "encoder/vars": [
                    *sizes.get_trainable_shapes(),
                    *table_names,
                    *sizes.get_constant_shapes(),
                ],
            }
            keys = {
                name: f"{layer}/{index}"
                for layer, names in layers.items()
                for index, name in enumerate(names)
                if name
            }
            weights = dict(zip(keys, read_variables(path, keys.values()), strict=True))
            vocabulary = Vocabulary.from_json(config["vocabulary"])
        model = cls(vocabulary, targets, read_code_table(path), weights)
        record_input_files(model, path)
        return model

    @property
    def vector_size(self) -> int:
        """The dimension of patient vectors."""
        return len(self._weights["projection_offset"])

    def _get_code_arrays(self) -> Mapping[str, Any]:
        return self._code_table

    def _get_predictor(self) -> HistoryPredictor:
        arguments = self.vocabulary, self.targets, self._code_table, self._weights
        return self._cache.get_result(HistoryPredictor, *arguments)

    def __getstate__(self) -> dict[str, Any]:
        return omit_cached_properties(self)
