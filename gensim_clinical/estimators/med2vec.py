"""The scikit-learn transformer for visits and undated patients."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..ehr.data.visits import Visits
from ..errors import InputError, check_limit, check_minimum
from ..persistence.class_names import PickledByName
from .base import BaseTransformer, validate_column

#: The maximum size of an output array, which must fit in memory: 10 GB of float32.
MAX_OUTPUT_SIZE = 2_500_000_000


class Med2VecTransformer(PickledByName, BaseTransformer):
    """Transform visits or patients into Med2Vec vectors.

    If `X` is a `Visits` or a list of visits (lists of codes), the output has a row per visit. If it
    is a list of patients (lists of visits), the output has a row per patient. Cross-validate on
    patients: scikit-learn splits by row, which would put one patient's visits in several folds.

    Parameters
    ----------
    system
        The code system of the codes in lists, such as "ICD9CM".
    grouper, definitions
        The code groups and descriptions, as in `Med2Vec.from_visits`.
    method
        "default", or "paper" for the published algorithm.
    code_size
        The size of the code vectors.
    visit_size
        The size of the visit vectors, which is the number of output features.
    window
        The number of neighbouring visits to predict on each side.
    epochs, batch_size
        Passed to `Med2Vec.fit`. None keeps its default.
    seed
        The random seed.
    options
        Any other keyword arguments of `Med2Vec.from_visits`.

    Attributes
    ----------
    model_ : Med2Vec
        The trained model.
    per_patient_ : bool
        Whether the items of `X` are patients.

    Examples
    --------
    >>> from gensim_clinical import Med2VecTransformer
    >>> patients = [[["428.0", "401.9"], ["428.0"]], [["250.00", "401.9"]]]
    >>> len(Med2VecTransformer(code_size=4, visit_size=4, epochs=1).fit_transform(patients))
    2
    """

    def __init__(
        self,
        *,
        system: str | None = None,
        grouper: Any = "auto",
        definitions: Any = "auto",
        method: str = "default",
        code_size: int = 200,
        visit_size: int = 200,
        window: int = 1,
        epochs: int | None = None,
        batch_size: int | None = None,
        seed: int | None = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.system = system
        self.grouper = grouper
        self.definitions = definitions
        self.method = method
        self.code_size = code_size
        self.visit_size = visit_size
        self.window = window
        self.epochs = epochs
        self.batch_size = batch_size
        self.seed = seed
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train `model_` on visits or patients.

        Parameters
        ----------
        X
            A `Visits`, a list of visits, or a list of patients.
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
        >>> transformer = Med2VecTransformer(code_size=4, visit_size=4, epochs=1)
        >>> transformer.fit([[["a", "b"], ["b"]]]).per_patient_
        True
        """
        from ..ehr.models.med2vec import Med2Vec

        visits, self.per_patient_ = self._convert_to_visits(X)
        parameters = self.get_params(deep=False)
        fit_options = {
            name: value
            for name in ("epochs", "batch_size")
            if (value := parameters.pop(name)) is not None
        }
        del parameters["system"], parameters["options"]
        self.model_ = Med2Vec.from_visits(visits, **parameters, **(self.options or {}))
        self.model_.fit(visits, verbose=0, **fit_options)
        self._n_features_out = self.visit_size
        return self

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Encode visits or patients.

        Parameters
        ----------
        X
            Visits or patients, whichever `fit` received.

        Returns
        -------
        ndarray of shape (item_count, visit_size)
            A vector per visit or patient.

        Raises
        ------
        InputError
            If `X` contains the other kind of item, or the output would be too large.

        Examples
        --------
        >>> transformer = Med2VecTransformer(code_size=4, visit_size=4, epochs=1)
        >>> transformer.fit([[["a", "b"], ["b"]]]).transform([[["a"]]]).shape
        (1, 4)
        """
        check_is_fitted(self)
        visits, per_patient = self._convert_to_visits(X)
        if per_patient != self.per_patient_ and visits.code_counts().any():
            expected = "patients" if self.per_patient_ else "visits"
            raise InputError(f"X must contain {expected}, as it did in fit")
        if self.per_patient_:
            return self.model_.encode_patients(visits)
        _check_output_size(visits, self._n_features_out)
        return self.model_.encode(visits)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform `X`, checking the output size before training."""
        X = list(X) if isinstance(X, Iterator) else X  # fitting would exhaust an iterator
        if isinstance(X, Visits):
            check_minimum(1, visit_size=self.visit_size)
            _check_output_size(X, self.visit_size)
        return self.fit(X).transform(X)

    def _convert_to_visits(self, X: Any) -> tuple[Visits, bool]:
        """Return `X` as `Visits`, and whether its items are patients."""
        if isinstance(X, Visits):
            return X, False
        items = list(validate_column(X))
        elements = (element for item in items if isinstance(item, Iterable) for element in item)
        first_element = next(elements, None)
        per_patient = isinstance(first_element, Iterable) and not isinstance(first_element, str)
        patients = items if per_patient else [[visit] for visit in items]
        return Visits.from_sequences(patients, system=self.system), per_patient


def _check_output_size(visits: Visits, size: int) -> None:
    advice = (
        "select fewer patients with visits.split or visits.select, or use Med2Vec.write_vectors"
    )
    check_limit(
        "the number of visits times visit_size", len(visits) * size, MAX_OUTPUT_SIZE, advice
    )
