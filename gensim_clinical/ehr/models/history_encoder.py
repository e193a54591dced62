"""The part of History2Vec that turns a history into a vector."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from ...persistence.formats import check_format_version
from ..data.history_packing import CHANNEL_COUNT
from ..data.timeline import Features
from ..inference.history_network import EncoderSizes, HistoryNetwork, Shapes
from ..inference.keras_file import FORMAT_VERSION
from ..training.saving import replace_module_path
from .code_table import CodeTable
from .losses import Tensor, sum_segments

_PAIR_KINDS = "code", "target"


@keras.saving.register_keras_serializable("gensim_clinical")
class HistoryEncoder(keras.Model):
    """Computes patient vectors from the result of `History2Vec.vectorize`.

    Get one from `History2Vec.encoder`, and use it as a layer of another Keras model. It always
    computes in float32.

    Parameters
    ----------
    sizes
        The dimensions of its weights, by name.
    format_version
        The format of the file that is being loaded.
    **options
        Passed to `keras.Model`.

    Raises
    ------
    InputError
        If `format_version` is that of a later release.

    Examples
    --------
    >>> import pandas as pd
    >>> from gensim_clinical import History2Vec, read_visits
    >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
    >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
    >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
    >>> model = History2Vec.from_visits(visits, vector_size=3)
    >>> tuple(model.encoder(model.vectorize(visits)).shape)
    (1, 3)
    """

    def __init__(
        self, sizes: Mapping[str, int], format_version: int = FORMAT_VERSION, **options: Any
    ) -> None:
        check_format_version("History2Vec", format_version, FORMAT_VERSION)
        super().__init__(**options | {"dtype": "float32"})
        self.sizes = EncoderSizes(**sizes)
        self._names = add_weights(
            self, self.sizes.get_trainable_shapes(), self.sizes.get_constant_shapes()
        )
        self.code_table = CodeTable(
            self,
            id_count=self.sizes.id_count,
            code_count=self.sizes.code_count,
            word_count=self.sizes.word_count,
            part_count=self.sizes.part_count,
            code_size=self.sizes.code_size,
            sparse=True,
        )
        self.built = True

    def create_inputs(self) -> dict[str, keras.KerasTensor]:
        """Create the inputs of a Functional model that contains this encoder.

        Returns
        -------
        dict
            A `keras.Input` for each array of `History2Vec.vectorize`.

        Examples
        --------
        >>> import pandas as pd
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> encoder = History2Vec.from_visits(visits).encoder
        >>> encoder(encoder.create_inputs()).shape
        (None, 200)
        """
        inputs = {"context": keras.Input((self.sizes.context_size,), name="context")}
        for kind in _PAIR_KINDS:
            ids_name, channels_name = f"{kind}s", f"{kind}_channels"
            inputs[ids_name] = keras.Input((None,), dtype="int32", name=ids_name)
            inputs[channels_name] = keras.Input((None, CHANNEL_COUNT), name=channels_name)
        return inputs

    def call(self, inputs: Any) -> Tensor:
        features = {"context": inputs["context"]}
        for kind in _PAIR_KINDS:
            ids = ops.cast(inputs[f"{kind}s"], "int32")
            rows = ops.cumsum(ops.ones_like(ids), axis=0, dtype="int32") - 1
            features[f"{kind}_pairs"] = ops.reshape(ops.stack([rows, ids], axis=-1), (-1, 2))
            channels = ops.reshape(inputs[f"{kind}_channels"], (-1, CHANNEL_COUNT))
            features[f"{kind}_channels"] = channels
        code_vectors = self.code_table.compose_vectors(features["code_pairs"][:, 1])
        return run_network(self._get_variables(), features, code_vectors).compute_vectors()

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((inputs["context"].shape[0], self.sizes.vector_size))

    def get_config(self) -> dict[str, Any]:
        config = {"format_version": FORMAT_VERSION, "sizes": asdict(self.sizes)}
        return {**keras.layers.Layer.get_config(self), **config}

    def __reduce__(self) -> tuple[Any, ...]:
        return replace_module_path(type(self), super().__reduce__())

    def _get_variables(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names}


def add_weights(layer: keras.layers.Layer, trainable: Shapes, constant: Shapes) -> tuple[str, ...]:
    """Create float32 variables as attributes of `layer`, and return their names."""
    options = {"initializer": "zeros", "dtype": "float32", "autocast": False}
    for name, shape in (trainable | constant).items():
        variable = layer.add_weight(shape, name=name, trainable=name in trainable, **options)
        setattr(layer, name, variable)
    return *trainable, *constant


def run_network(
    variables: Mapping[str, Any], features: Any, code_vectors: Tensor, hidden_mask: Tensor = 1.0
) -> HistoryNetwork:
    """Run `HistoryNetwork` on the Keras backend."""
    weights = {name: ops.convert_to_tensor(variable) for name, variable in variables.items()}
    return HistoryNetwork(ops, sum_segments, weights, features, code_vectors, hidden_mask)


def pad_features(
    chunks: Iterable[tuple[NDArray[Any], Features]], row_count: int, context_size: int
) -> dict[str, NDArray[Any]]:
    """Convert chunks of row indices and features to the encoder's input, padded with zeros."""
    chunks = list(chunks)
    arrays: dict[str, NDArray[Any]] = {"context": np.zeros((row_count, context_size), np.float32)}
    for kind in _PAIR_KINDS:
        lengths = (
            np.bincount(features[f"{kind}_pairs"][:, 0], minlength=1) for _, features in chunks
        )
        shape = row_count, max((int(counts.max()) for counts in lengths), default=0) or 1
        ids = arrays[f"{kind}s"] = np.zeros(shape, np.int32)
        channels = arrays[f"{kind}_channels"] = np.zeros((*shape, CHANNEL_COUNT), np.float32)
        for indices, features in chunks:
            rows, items = features[f"{kind}_pairs"].T
            cells = indices[rows], np.arange(len(rows)) - rows.searchsorted(rows)
            ids[cells], channels[cells] = items, features[f"{kind}_channels"]
    for indices, features in chunks:
        arrays["context"][indices] = features["context"]
    return arrays
