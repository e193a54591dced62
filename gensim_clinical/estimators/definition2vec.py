"""The scikit-learn transformer for notes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..persistence.class_names import PickledByName
from ..persistence.spill import SpilledItems
from .base import BaseTransformer, validate_column

_MAX_MEMORY_BYTES = 256 << 20


class Definition2VecTransformer(PickledByName, BaseTransformer):
    """Transform each note into the mean of its tokens' unit vectors.

    A note with no known token gives zeros. A model option that is None keeps its default.

    Parameters
    ----------
    glossary
        The definitions, in any form that `Definition2Vec.from_texts` accepts.
    method
        "default", or "paper" for the published algorithm.
    vector_size
        The number of output features.
    window
        The maximum distance between a token and its context tokens.
    epochs
        The number of passes over the notes.
    beta
        The weight of definitions in the vectors of rare terms.
    min_notes
        The minimum number of notes for a word that is not in the glossary.
    workers
        The number of training threads.
    seed
        The random seed.
    options
        Any other keyword arguments of `Definition2Vec.from_texts`.

    Attributes
    ----------
    model_ : Definition2Vec
        The trained model.

    Examples
    --------
    >>> from gensim_clinical import Definition2VecTransformer
    >>> notes = ["Old heart attack.", "New cough."] * 5
    >>> glossary = {"heart attack": "Death of heart muscle.", "cough": "A sudden breath out."}
    >>> Definition2VecTransformer(glossary, vector_size=8).fit_transform(notes).shape
    (10, 8)
    """

    def __init__(
        self,
        glossary: Any = "open",
        *,
        method: str = "default",
        vector_size: int | None = None,
        window: int | None = None,
        epochs: int | None = None,
        beta: float | None = None,
        min_notes: int | None = None,
        workers: int | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.glossary = glossary
        self.method = method
        self.vector_size = vector_size
        self.window = window
        self.epochs = epochs
        self.beta = beta
        self.min_notes = min_notes
        self.workers = workers
        self.seed = seed
        self.options = options

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Train `model_` on notes.

        Parameters
        ----------
        X
            The notes, as a list or a single column of strings.
        y
            Ignored.

        Returns
        -------
        Self
            The fitted transformer.

        Raises
        ------
        InputError
            If `X` is a string or a data frame.

        Examples
        --------
        >>> transformer = Definition2VecTransformer({"gout": "Urate."}, vector_size=8, epochs=1)
        >>> transformer.fit(["Acute gout."]).model_.vector_size
        8
        """
        from ..text.models.definition2vec import Definition2Vec

        parameters = self.get_params(deep=False)
        parameters = {name: value for name, value in parameters.items() if value is not None}
        glossary, options = parameters.pop("glossary", None), parameters.pop("options", {})
        notes = validate_column(X)
        self.model_ = Definition2Vec.from_texts(notes, glossary, **parameters, **options)
        self._n_features_out = self.model_.vector_size
        return self

    def transform(self, X: Iterable[str]) -> NDArray[np.float32]:
        """Encode notes.

        Parameters
        ----------
        X
            The notes, as a list or a single column of strings.

        Returns
        -------
        ndarray of shape (note_count, vector_size)
            A vector per note.

        Examples
        --------
        >>> transformer = Definition2VecTransformer({"gout": "Urate."}, vector_size=8, epochs=1)
        >>> transformer.fit(["Acute gout."]).transform(["Gout", ""]).shape
        (2, 8)
        """
        check_is_fitted(self)
        return self.model_.encode(validate_column(X))

    def fit_transform(self, X: Iterable[str], y: Any = None) -> Any:
        """Fit and transform `X`, which may be an iterator."""
        if not isinstance(X, Iterator):
            return self.fit(X).transform(X)
        # Fitting would exhaust the iterator, whose notes may not fit in memory.
        notes = SpilledItems(X, _MAX_MEMORY_BYTES)
        return self.fit(notes).transform(notes)
