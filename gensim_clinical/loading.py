"""Loading of a saved model or vectors, with detection of the file format."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .persistence.class_names import resolve_class
from .persistence.formats import translate_read_errors

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


def is_keras_file(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` has the suffix of a Keras archive."""
    return Path(path).suffix.lower() == ".keras"


def load_vectors(path: str | os.PathLike[str]) -> "KeyedVectors":
    r"""Load the vectors of any saved model or word2vec file, without importing Keras.

    A file in gensim's format is a pickle: load only files that you trust.

    Parameters
    ----------
    path
        A `.keras` file, a model or vectors in gensim's format, or a text or binary word2vec file.

    Returns
    -------
    The model's `wv`, or the vectors in the file.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another type or from a later release.

    Examples
    --------
    >>> _ = Path("vectors.txt").write_text("1 2\nfever 0.5 1\n")
    >>> load_vectors("vectors.txt")["fever"].tolist()
    [0.5, 1.0]
    """
    if is_keras_file(path):
        from . import CodeVectors

        return CodeVectors.load(path)
    model = load_model(path)
    return getattr(model, "wv", model)


def load_frozen_model(path: str | os.PathLike[str]) -> Any:
    """Load a `.keras` file as a `FrozenHistory2Vec` or a `FrozenMed2Vec`, without Keras."""
    return resolve_class(f"Frozen{_read_model_name(path)}").load(path)


def _read_model_name(path: str | os.PathLike[str]) -> str:
    from .ehr.inference.keras_file import get_model_name, read_config

    return get_model_name(read_config(path))


def load_model(path: str | os.PathLike[str]) -> Any:
    """Load a Keras model, a model or vectors in gensim's format, or a word2vec file."""
    file = Path(path).expanduser().absolute()  # gensim would parse "a:b" as a URL
    if not file.is_file():
        raise InputError(
            f"{path} is a directory, expected a model file"
            if file.is_dir()
            else f"no such file: {path}"
        )
    if is_keras_file(path):
        return resolve_class(_read_model_name(path)).load(path)
    from gensim import utils

    from .persistence.gensim_format import PICKLE_PREFIXES, AtomicSaveLoad
    from .vectors.keyed_vectors import Vectors, read_word2vec_text

    with (
        translate_read_errors(path, "saved model or word2vec file"),
        utils.open(str(file), "rb") as stream,
    ):
        first_line, second_line = stream.readline(100), stream.readline(1 << 20)
    if re.fullmatch(rb"\d+ \d+\s+", first_line):
        vector_size = min(int(first_line.split()[1]), len(second_line))
        is_text = re.fullmatch(
            rb"[^ ]+( (?:[-+.\deE]+|nan|-?inf)){%d}\s*" % vector_size, second_line
        )
        if is_text:
            return read_word2vec_text(str(file))
        return Vectors.load_word2vec_format(str(file), binary=True)
    if first_line.startswith(PICKLE_PREFIXES):
        model = AtomicSaveLoad.load(path)
        if hasattr(getattr(model, "wv", model), "key_to_index"):
            return model
    raise InputError(f"{path} is neither a whole saved model nor a word2vec file")
