"""The `KeyedVectors` base class of term vectors and code vectors."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from inspect import signature
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from gensim import utils
from gensim.models import KeyedVectors
from numpy.typing import NDArray

from .. import formatting
from ..errors import InputError
from ..persistence.atomic import validate_output_file, write_atomically
from ..persistence.class_names import PickledByName
from ..persistence.formats import translate_read_errors
from ..persistence.gensim_format import AtomicSaveLoad, is_local_path
from ..persistence.input_files import get_input_files, record_input_files
from . import exports
from .privacy import MIN_EXPORT_PATIENTS, copy_patient_counts

#: A report omits keys that occur in fewer patients, following the US CMS cell size rule.
MIN_PATIENTS = 11


class UndecodableError(InputError, UnicodeDecodeError):
    """A word2vec file is not text. Programs written for gensim catch `UnicodeDecodeError`."""

    def __str__(self) -> str:
        return self.reason


class Vectors(AtomicSaveLoad, KeyedVectors):
    """gensim's `KeyedVectors`, with exports and a Keras layer.

    An all-zero vector has cosine 0 with everything, and adding vectors never leaves stale norms.

    Parameters
    ----------
    vector_size
        The number of dimensions. This and the other parameters are those of `KeyedVectors`.

    Examples
    --------
    >>> from gensim_clinical import Vectors
    >>> wv = Vectors(2)
    >>> wv.add_vectors(["fever", "pyrexia", "unused"], [[1, 0], [2, 0], [0, 0]])
    >>> wv.most_similar("fever")
    [('pyrexia', 1.0), ('unused', 0.0)]
    """

    _loadable_class = KeyedVectors
    #: Whether the vocabulary can have keys below gensim's `min_count`, as glossary terms are.
    _keeps_rare_keys = False
    norms: NDArray[np.float32] | None

    def fill_norms(self, force: bool = False) -> None:
        """Compute the norms as gensim does, with 1 for a zero vector."""
        if self.norms is None or force:
            self.norms = _compute_safe_norms(self.vectors)

    def add_vectors(self, *args: Any, **kwargs: Any) -> None:
        """Add vectors as gensim does, and invalidate the cached norms."""
        super().add_vectors(*args, **kwargs)
        self.norms = None

    def add_vector(self, key: str, vector: NDArray[np.float32]) -> int:
        """Add a vector as gensim does, and invalidate the cached norms."""
        index: int = super().add_vector(key, vector)
        self.norms = None
        return index

    @staticmethod
    def cosine_similarities(vector_1: Any, vectors_all: Any) -> Any:
        """Compute cosine similarities as gensim does, with 0 for a zero vector."""
        return np.dot(vectors_all, vector_1) / (
            _compute_safe_norms(vectors_all) * _compute_safe_norms(vector_1)
        )

    def distances(self, word_or_vector: Any, other_words: Iterable[Any] = ()) -> Any:
        """As in gensim, but accept every key that `get_vector` accepts."""
        other_words = list(other_words)
        other_vectors = self[other_words] if other_words else self.vectors
        return 1 - self.cosine_similarities(self._resolve_vector(word_or_vector), other_vectors)

    def closer_than(self, key1: Any, key2: Any) -> list[Any]:
        """As in gensim, but accept every key that `get_vector` accepts."""
        distances = self.distances(key1)
        index1, index2 = self.get_index(key1, -1), self.get_index(key2, -1)
        limit = distances[index2] if index2 >= 0 else self.distances(key1, [key2])[0]
        return [self.index_to_key[i] for i in np.flatnonzero(distances < limit) if i != index1]

    def most_similar_cosmul(
        self, positive: Any = None, negative: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As in gensim, but exclude the queries from the result in any written form."""
        positive, negative = (
            [*map(self._resolve_key, keys)]
            if isinstance(keys, list | tuple)
            else self._resolve_key(keys)
            for keys in (positive, negative)
        )
        return super().most_similar_cosmul(positive, negative, *args, **kwargs)

    def vectors_for_all(self, *args: Any, **kwargs: Any) -> "Vectors":
        """As in gensim, but the result's exports withhold rare keys, and keys without a row."""
        subset = Vectors._convert_vectors(super().vectors_for_all(*args, **kwargs))
        copy_patient_counts(self, subset)
        record_input_files(subset, self)
        return subset

    @classmethod
    def _convert_vectors(cls, source: KeyedVectors) -> Self:
        converted = cls(source.vector_size)
        converted.__dict__.update(vars(source))
        return converted

    def _resolve_key(self, key: Any) -> Any:
        """Return the stored form of a key that has a row, and anything else unchanged."""
        has_row = isinstance(key, str) and self.has_index_for(key)
        return self.index_to_key[self.get_index(key)] if has_row else key

    def _resolve_vector(self, key_or_vector: Any) -> Any:
        return self.get_vector(key_or_vector) if np.isscalar(key_or_vector) else key_or_vector

    def describe(self, key: str) -> str:
        """Return a short description of a key.

        Parameters
        ----------
        key
            A term or code.

        Returns
        -------
        The description, or "" if there is none, as is always so for this base class.

        Examples
        --------
        >>> Vectors(2).describe("fever")
        ''
        """
        return ""

    def _repr_html_(self, name: str = "") -> str:
        """Return an HTML table of the first (most frequent) keys and their nearest neighbours."""
        rows = []
        # Notebooks are shared, so they omit the same rare keys as a report.
        counts = self.expandos.get("patients", self.expandos.get("count", np.zeros(0)))
        frequent_indices = np.flatnonzero(counts[: len(self.vectors)] >= MIN_PATIENTS)
        for row in frequent_indices[:5]:
            cosines = self.cosine_similarities(self.vectors[row], self.vectors[frequent_indices])
            nearest = [
                index for index in frequent_indices[np.argsort(-cosines)[:4]] if index != row
            ][:3]
            key, *neighbour_keys = (self.index_to_key[index] for index in (row, *nearest))
            names = (self.describe(neighbour) or str(neighbour) for neighbour in neighbour_keys)
            rows.append((f"{key} {self.describe(key)}".rstrip(), " | ".join(names)))
        caption = f"{name or type(self).__name__}: {len(self):,} vectors of size {self.vector_size}"
        return formatting.format_html_table(
            rows, header=["Key", "Nearest"] if rows else (), caption=caption
        )

    def save_word2vec_format(
        self,
        fname: Any,
        fvocab: Any = None,
        *args: Any,
        min_patients: int = MIN_EXPORT_PATIENTS,
        **kwargs: Any,
    ) -> None:
        """Save as gensim does, but atomically, and with the keys that `export` writes."""
        arguments = signature(super().save_word2vec_format).bind(fname, fvocab, *args, **kwargs)
        append = arguments.arguments.get("append")
        inputs = get_input_files(self)
        with (
            _open_destination(fname, append, inputs) as vectors,
            _open_destination(fvocab, append, inputs) as vocabulary,
        ):
            shared = exports.replace_key_whitespace(exports.withhold_rare_keys(self, min_patients))
            shared.save_word2vec_format(vectors, vocabulary, *args, **kwargs)

    @classmethod
    def load_word2vec_format(cls, fname: Any, *args: Any, **kwargs: Any) -> Self:
        """Load as gensim does, but raise `InputError` for a truncated or damaged file."""
        arguments = signature(super().load_word2vec_format).bind(fname, *args, **kwargs).arguments
        expected = "word2vec file of this kind (text or binary)"
        with translate_read_errors(fname, expected) if is_local_path(fname) else nullcontext():
            with suppress(UnicodeDecodeError):  # not chained, since it contains the file's bytes
                # A subclass's lookup would treat two spellings of a key as duplicates.
                source = KeyedVectors.load_word2vec_format(fname, *args, **kwargs)
                loaded = cls._convert_vectors(source)
                record_input_files(loaded, fname, arguments.get("fvocab"))
                return loaded
            advice = "pass binary=True, encoding= or unicode_errors=, unless it is damaged"
            raise UndecodableError("", b"", 0, 0, f"{fname} cannot be read as text: {advice}")

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        min_patients: int = MIN_EXPORT_PATIENTS,
    ) -> int:
        """Write the vectors for other tools, without the keys of few patients.

        Parameters
        ----------
        path
            The output file, or for "projector" the output directory.
        format
            "text" or "binary" (word2vec), "parquet", or "projector" (TensorBoard). By default the
            suffix selects it: `.txt`, `.vec` or `.bin`, optionally with `.gz`, or `.parquet`.
        min_patients
            A term or code that occurs in fewer patients is withheld, with a warning. Without
            patient ids, notes are counted, or for token lists occurrences. 1 writes every key.

        Returns
        -------
        int
            The number of withheld keys.

        Raises
        ------
        InputError
            If the format is unknown, every key is withheld, or `path` is a file that the vectors
            were made from.

        Examples
        --------
        >>> wv = Vectors(2)
        >>> wv.add_vectors(["heart attack"], [[0.5, 1]])
        >>> wv.export("vectors.txt")
        0
        >>> Path("vectors.txt").read_text().splitlines()
        ['1 2', 'heart_attack 0.5 1']
        """
        return exports.export_vectors(self, path, format=format, min_patients=min_patients)

    def as_keras_embedding(
        self, *, trainable: bool = False, **options: Any
    ) -> tuple[Any, "Lookup"]:
        """Create a Keras embedding layer that contains a copy of these vectors.

        Parameters
        ----------
        trainable
            Whether training updates the layer's weights.
        **options
            Other arguments of `keras.layers.Embedding`.

        Returns
        -------
        embedding
            A layer with weights of shape (key_count + 1, vector_size). Row 0 is zero and masked,
            for padding.
        lookup
            A `Lookup` that converts keys to the layer's row indices.

        Examples
        --------
        >>> from gensim_clinical import Vectors
        >>> wv = Vectors(2)
        >>> wv.add_vectors(["fever", "cough"], [[1, 0], [0, 1]])
        >>> embedding, lookup = wv.as_keras_embedding()
        >>> ids = lookup([["cough", "fever"], ["cough"]])
        >>> ids.tolist(), tuple(embedding(ids).shape)
        ([[2, 1], [2, 0]], (2, 2, 2))
        """
        import keras

        rows = np.pad(self.vectors, ((1, 0), (0, 0)))
        options = {"mask_zero": True, "embeddings_initializer": "zeros", **options}
        layer = keras.layers.Embedding(*rows.shape, trainable=trainable, **options)
        layer.build()
        layer.set_weights([rows])
        return layer, Lookup(self)


class Lookup(PickledByName):
    """Converts keys to the row indices of the layer from `Vectors.as_keras_embedding`.

    Parameters
    ----------
    vectors
        The vectors, which determine the accepted spellings of a key.

    Examples
    --------
    >>> wv = Vectors(2)
    >>> wv.add_vectors(["fever", "cough"], [[1, 0], [0, 1]])
    >>> Lookup(wv)([["cough", "fever"], ["cough"]]).tolist()
    [[2, 1], [2, 0]]
    """

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._rows = len(vectors)  # keys added later have no row in the layer

    def __getitem__(self, key: str) -> int:
        """Return the row index of `key`, or 0 if it has no row."""
        index = int(self._vectors.get_index(key, -1))
        return index + 1 if index < self._rows else 0

    def __call__(self, keys: Iterable[str] | Iterable[Sequence[str]]) -> NDArray[np.int32]:
        """Return the row indices for a list of keys, or for a list of lists padded with 0.

        A key without a row gets the index 0, and a warning gives the number of such keys.
        """
        items: list[Any] = [keys] if isinstance(keys, str) else list(keys)
        is_flat = all(isinstance(item, str) for item in items)
        sequences = [items] if is_flat else items
        ids = np.zeros((len(sequences), max(map(len, sequences))), np.int32)
        get_row_index = cache(self.__getitem__)
        for row, sequence in zip(ids, sequences, strict=True):
            row[: len(sequence)] = list(map(get_row_index, sequence))
        if unknown_count := sum(map(len, sequences)) - np.count_nonzero(ids):
            warnings.warn(
                f"{unknown_count} keys have no row in the embedding: masked", stacklevel=2
            )
        return ids.ravel() if is_flat else ids


@contextmanager
def _open_destination(destination: Any, append: object, inputs: Sequence[Path]) -> Iterator[Any]:
    """Yield the destination to pass to gensim: a staging path, unless it appends or is a stream."""
    if (
        not is_local_path(destination)
        or Path(destination).is_fifo()
        or Path(destination).is_char_device()
    ):
        yield destination
    elif append:
        yield str(validate_output_file(destination, inputs))
    else:
        with write_atomically(destination, inputs) as staging_path:
            yield str(staging_path)


def read_word2vec_text(path: str) -> Vectors:
    """Load a text file as `load_word2vec_format` does, with NumPy's faster number parser."""
    row_indices: dict[str, int] = {}

    def strip_keys(lines: Iterable[bytes]) -> Iterator[bytes]:
        for row_index, line in enumerate(lines):
            key, _, values = line.partition(b" ")
            row_indices.setdefault(key.decode(), row_index)  # as in gensim, the first row is kept
            yield values

    with translate_read_errors(path, "word2vec file"), utils.open(path, "rb") as file:
        row_count, vector_size = map(int, file.readline().split())
        lines = strip_keys(islice(file, row_count))
        matrix = np.loadtxt(lines, np.float32, comments=None, ndmin=2)
        if matrix.shape != (row_count, vector_size):
            raise EOFError
    wv, key_count = Vectors(vector_size), len(row_indices)
    wv.vectors = matrix if key_count == row_count else matrix[list(row_indices.values())]
    wv.index_to_key, wv.next_index = list(row_indices), key_count
    wv.key_to_index = {key: index for index, key in enumerate(row_indices)}
    wv.expandos["count"] = np.arange(key_count, 0, -1)  # gensim's default counts
    record_input_files(wv, path)
    return wv


def _compute_safe_norms(vectors: Any) -> Any:
    """Return the L2 norms, with 1 for a zero vector so that dividing by them is safe."""
    norms = np.linalg.norm(vectors, axis=-1)
    return np.where(norms > 0, norms, 1)
