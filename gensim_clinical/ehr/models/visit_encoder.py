"""The part of Med2Vec that turns a visit into a vector."""

from typing import Any

import keras
from keras import ops

from ...errors import InputError
from ...persistence.formats import check_format_version
from ..inference.keras_file import FORMAT_VERSION
from ..training.saving import replace_module_path
from .code_table import CodeTable
from .losses import Tensor


@keras.saving.register_keras_serializable("gensim_clinical")
class VisitEncoder(keras.Model):
    """Computes `relu(W_v [f(W_c x + b_c), d] + b_v)` for codes `x` and demographics `d`.

    Get one from `Med2Vec.encoder`. The input is `{"codes": int32 (..., k), "demographics": float32
    (..., features)}`, padded with code 0, or only the codes if there are no demographics. The
    output is `(..., visit_size)`. For `(patients, visits, k)` codes, it masks empty visits.

    Parameters
    ----------
    n_ids, n_codes, n_words
        The numbers of input ids (padding included), trained codes and description words.
    n_parts
        The maximum number of table rows that compose one code vector.
    n_features
        The number of demographic features.
    code_size, visit_size
        The dimensions of code vectors and of visit vectors.
    sparse
        Whether code vectors are non-negative and sparse.
    log_sums
        Whether `f(h)` is `log(1 + relu(h))`, or `relu(h)` as in the paper. Loading weights
        replaces it.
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
    >>> from gensim_clinical import Med2Vec, Visits
    >>> visits = Visits.from_sequences([[["a", "b"], ["a"]]])
    >>> model = Med2Vec.from_visits(visits, visit_size=3)
    >>> tuple(model.encoder(model.vectorize(visits)).shape)
    (2, 3)
    """

    def __init__(
        self,
        *,
        n_ids: int,
        n_codes: int,
        n_words: int,
        n_parts: int,
        n_features: int,
        code_size: int,
        visit_size: int,
        sparse: bool,
        log_sums: bool = False,
        format_version: int = FORMAT_VERSION,
        **options: Any,
    ) -> None:
        check_format_version("Med2Vec", format_version, FORMAT_VERSION)
        super().__init__(**options)
        self.n_features, self._initial_log_sums = n_features, log_sums
        self.supports_masking = True
        self.code_table = CodeTable(
            self,
            id_count=n_ids,
            code_count=n_codes,
            word_count=n_words,
            part_count=n_parts,
            code_size=code_size,
            sparse=sparse,
        )
        self.table = self.code_table.code_rows
        zeros = {"initializer": "zeros", "autocast": False}
        self.code_bias = self.add_weight((code_size,), name="code_bias", **zeros)
        self.kernel = self.add_weight((code_size + n_features, visit_size), name="kernel", **zeros)
        self.visit_bias = self.add_weight((visit_size,), name="visit_bias", **zeros)
        # A variable, so that loaded weights keep the function with which they were trained.
        self.log_sums = self.add_weight(
            (), "ones" if log_sums else "zeros", trainable=False, autocast=False, name="log_sums"
        )
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {
            **keras.layers.Layer.get_config(self),
            "format_version": FORMAT_VERSION,
            "n_ids": self.code_table.row_indices.shape[0],
            "n_codes": self.table.shape[0],
            "n_words": self.code_table.word_count,
            "n_parts": self.code_table.part_count,
            "n_features": self.n_features,
            "code_size": self.table.shape[1],
            "visit_size": self.kernel.shape[1],
            "sparse": self.code_table.sparse,
            "log_sums": self._initial_log_sums,
        }

    def load_own_variables(self, store: Any) -> None:
        values = {key: store[key] for key in store.keys()}  # noqa: SIM118 - it is not iterable
        values.setdefault(str(len(self.weights) - 1), 0.0)  # formats 1 and 2 have no `log_sums`
        super().load_own_variables(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return replace_module_path(type(self), super().__reduce__())

    def all_rows(self) -> Tensor:
        """Return the trainable rows from which code vectors are composed.

        Returns
        -------
        tensor of shape (n_codes + n_words, code_size)
            The rows of the codes, followed by those of the description words.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]]])
        >>> encoder = Med2Vec.from_visits(visits, code_size=4, visit_size=3).encoder
        >>> tuple(encoder.all_rows().shape)
        (2, 4)
        """
        return self.code_table.concatenate_rows()

    def code_rows(self, ids: Tensor) -> Tensor:
        """Compose the columns of `W_c` for code ids.

        Parameters
        ----------
        ids
            An integer tensor of code ids, as from `Med2Vec.vectorize`.

        Returns
        -------
        tensor of shape ``(*ids.shape, code_size)``
            One column per id.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]]])
        >>> encoder = Med2Vec.from_visits(visits, code_size=4, visit_size=3).encoder
        >>> tuple(encoder.code_rows(ops.array([1, 2])).shape)
        (2, 4)
        """
        return self.code_table.compose_vectors(ids)

    def from_sums(self, sums: Tensor, demographics: Tensor | None) -> Tensor:
        """Compute visit vectors from the sums of their code vectors.

        Parameters
        ----------
        sums
            `W_c x`, of shape `(..., code_size)`.
        demographics
            The features, of shape `(..., n_features)`, or None if the encoder has none.

        Returns
        -------
        tensor of shape (..., visit_size)
            The visit vectors.

        Raises
        ------
        InputError
            If the encoder has demographic features and `demographics` is None.

        Examples
        --------
        >>> from gensim_clinical import Med2Vec, Visits
        >>> visits = Visits.from_sequences([[["a", "b"], ["a"]]])
        >>> encoder = Med2Vec.from_visits(visits, code_size=4, visit_size=3).encoder
        >>> tuple(encoder.from_sums(ops.ones((5, 4)), None).shape)
        (5, 3)
        """
        return ops.relu(self._compute_preactivations(sums, demographics))

    def _activate_sums(self, sums: Tensor) -> Tensor:
        # Related codes are partly redundant, so a plain sum overstates their shared coordinates.
        rectified = ops.relu(sums)
        return ops.where(ops.greater(self.log_sums, 0), ops.log1p(rectified), rectified)

    def _compute_preactivations(self, sums: Tensor, demographics: Tensor | None) -> Tensor:
        hidden = self._activate_sums(sums + self.code_bias)
        if self.n_features:
            if demographics is None:
                raise InputError("this encoder needs 'demographics' beside 'codes'")
            hidden = ops.concatenate([hidden, ops.cast(demographics, hidden.dtype)], axis=-1)
        hidden, kernel, bias = (
            ops.cast(tensor, self.compute_dtype)
            for tensor in (hidden, self.kernel, self.visit_bias)
        )
        return ops.matmul(hidden, kernel) + bias

    def call(self, inputs: Any) -> Tensor:
        ids = ops.sort(ops.cast(_get_codes(inputs), "int32"), axis=-1)
        previous_ids = ops.concatenate([ops.zeros_like(ids[..., :1]), ids[..., :-1]], axis=-1)
        ids = ops.where(ops.equal(ids, previous_ids), 0, ids)  # a repeated code counts once
        demographics = inputs.get("demographics") if isinstance(inputs, dict) else None
        return self.from_sums(ops.sum(self.code_rows(ids), axis=-2), demographics)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        codes = _get_codes(inputs)
        return ops.any(ops.not_equal(codes, 0), axis=-1) if len(codes.shape) > 2 else None

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        shape = (*_get_codes(inputs).shape[:-1], self.kernel.shape[1])
        return keras.KerasTensor(shape, dtype=self.compute_dtype)

    def export(self, filepath: Any, format: str = "tf_saved_model", **options: Any) -> None:
        """As `keras.Model.export`, but by default for any number of visits and codes."""
        inputs = {"codes": keras.InputSpec("int32", (None, None), name="codes")}
        if self.n_features:
            shape = (None, self.n_features)
            inputs["demographics"] = keras.InputSpec("float32", shape, name="demographics")
        super().export(filepath, format, **{"input_signature": [inputs], **options})


def _get_codes(inputs: Any) -> Tensor:
    return inputs["codes"] if isinstance(inputs, dict) else inputs
