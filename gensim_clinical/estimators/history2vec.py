"""The scikit-learn transformer for label tables."""

import os
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..ehr.data.prediction_times import (
    SUBJECT_COLUMN,
    TIME_COLUMN,
    locate_histories,
    read_prediction_times,
)
from ..ehr.data.visits import Visits
from ..ehr.inference.frozen_history import FrozenHistory2Vec
from ..ehr.inference.history_inference import HistoryInferenceMixin
from ..errors import InputError
from ..persistence.class_names import PickledByName
from .base import BaseTransformer


class History2VecTransformer(PickledByName, BaseTransformer):
    """Transform each row of a label table into the History2Vec vector of that history.

    `X` has the columns `subject_id` and `prediction_time`; others are ignored. `fit` trains only
    on the patients in `X`, so cross-validate with `GroupKFold` and `groups=X["subject_id"]`.

    A pickle includes `visits`. Call `set_params(visits=None)` before sharing one, and
    `set_params(visits=...)` to transform other patients.

    Parameters
    ----------
    visits
        The dated records of all patients that `X` may name.
    model
        A trained `History2Vec`, its frozen form or its file, to use instead of training. It must
        not have been trained on the patients that are scored.
    vector_size
        The number of output features.
    epochs, batch_size
        Passed to `History2Vec.fit`. None keeps its default.
    seed
        The random seed.
    options
        Any other keyword arguments of `History2Vec.from_visits`.

    Attributes
    ----------
    model_ : History2Vec or FrozenHistory2Vec
        The trained model. Its `explain_score` accepts a `Pipeline` that starts with this step.

    Examples
    --------
    >>> from gensim_clinical.datasets import simulate_visits
    >>> labels = pd.DataFrame({"subject_id": [1, 2, 3], "prediction_time": "2013-12-31"})
    >>> transformer = History2VecTransformer(simulate_visits(3), vector_size=4, epochs=1)
    >>> transformer.fit_transform(labels).shape
    (3, 4)
    """

    def __init__(
        self,
        visits: Visits | None = None,
        *,
        model: Any = None,
        vector_size: int = 200,
        epochs: int | None = None,
        batch_size: int | None = None,
        seed: int | None = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.visits = visits
        self.model = model
        self.vector_size = vector_size
        self.epochs = epochs
        self.batch_size = batch_size
        self.seed = seed
        self.options = options

    def __sklearn_clone__(self) -> Any:
        """Share `visits` and `model`, which are never modified, instead of copying them."""
        settings = copy(self).set_params(visits=None, model=None)
        unfitted = BaseTransformer.__sklearn_clone__(settings)
        return unfitted.set_params(visits=self.visits, model=self.model)

    def __getstate__(self) -> dict[str, Any]:
        """Without `visits`, omit the hashes of patient ids, which enumeration can reverse."""
        state = dict(super().__getstate__())
        if self.visits is None and state.pop("_subject_hashes", None) is not None:
            del state["_row_hashes"]
            state["_last_training_time"] = None
        return state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train `model_` on the whole records of the patients in `X`, unless `model` is given.

        Parameters
        ----------
        X
            A data frame with the columns `subject_id` and `prediction_time`.
        y
            Ignored.

        Returns
        -------
        Self
            The fitted transformer.

        Raises
        ------
        InputError
            If `X` is not a label table, none of its patients is in `visits`, or `visits` or `model`
            has the wrong type.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, datasets
        >>> visits = datasets.simulate_visits(3)
        >>> model = History2Vec.from_visits(visits, definitions=None, vector_size=4)
        >>> labels = pd.DataFrame({"subject_id": [1], "prediction_time": "2014-12-31"})
        >>> History2VecTransformer(visits, model=model).fit(labels).model_ is model
        True
        """
        visits, times = self._get_visits(), read_prediction_times(X)
        self._last_training_time = None
        self.model_: Any
        if self.model is None:
            patients = locate_histories(visits, times).patients
            if not (patients >= 0).any():
                raise InputError(f"no {SUBJECT_COLUMN} in X is a patient id in visits")
            training = visits.select(np.unique(patients[patients >= 0]))
            self.model_ = self._train_model(training)
            self._row_hashes, self._subject_hashes = _compute_hashes(times[patients >= 0])
            frames: Any = (part.ids for part in training.parts())
            self._last_training_time = pd.Series([frame["time"].max() for frame in frames]).max()
        elif isinstance(self.model, str | os.PathLike):
            self.model_ = FrozenHistory2Vec.load(self.model)
        elif isinstance(self.model, HistoryInferenceMixin):
            self.model_ = self.model
        else:
            raise InputError(f"model must be a History2Vec, got a {type(self.model).__name__}")
        self._n_features_out = getattr(self.model_, "settings", self.model_).vector_size
        return self

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Encode each patient's records up to each prediction time.

        Parameters
        ----------
        X
            A data frame with the columns `subject_id` and `prediction_time`.

        Returns
        -------
        ndarray of shape (row_count, vector_size)
            A vector per row of `X`.

        Raises
        ------
        InputError
            If `X` is not a label table, or has a row that `fit` did not get but whose future it
            trained on, as when cross-validation puts one patient's rows in several folds.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, datasets
        >>> visits = datasets.simulate_visits(3)
        >>> model = History2Vec.from_visits(visits, definitions=None, vector_size=4)
        >>> labels = pd.DataFrame({"subject_id": [1], "prediction_time": "2014-12-31"})
        >>> History2VecTransformer(visits, model=model).fit(labels).transform(labels).shape
        (1, 4)
        """
        check_is_fitted(self)
        times = read_prediction_times(X)
        if self._last_training_time is not None:
            self._check_leakage(times)
        vectors: NDArray[np.float32] = self.model_.encode_patients(self._get_visits(), at=times)
        return vectors

    def _get_visits(self) -> Visits:
        if not isinstance(self.visits, Visits):
            raise InputError(f"visits must be a Visits, got a {type(self.visits).__name__}")
        return self.visits

    def _check_leakage(self, times: pd.DataFrame) -> None:
        """Raise `InputError` for new rows of trained subjects that precede the last record."""
        rows, subjects = _compute_hashes(times)
        is_leaked = np.isin(subjects, self._subject_hashes) & ~np.isin(rows, self._row_hashes)
        if count := (is_leaked & (times[TIME_COLUMN] < self._last_training_time)).sum():
            raise InputError(
                f"{count:,} new rows of X belong to patients whose later records trained the "
                f"model: split by patient, as GroupKFold does with groups=X['{SUBJECT_COLUMN}'], "
                "or call model_.encode_patients if the rows are not to be scored"
            )

    def _train_model(self, visits: Visits) -> Any:
        from ..ehr.models.history2vec import History2Vec

        options = {"vector_size": self.vector_size, "seed": self.seed, **(self.options or {})}
        model = History2Vec.from_visits(visits, **options)
        fit_options: dict[str, Any] = {"epochs": self.epochs, "batch_size": self.batch_size}
        fit_options = {name: value for name, value in fit_options.items() if value is not None}
        model.fit(visits, verbose=0, **fit_options)
        return model


def _compute_hashes(times: pd.DataFrame) -> list[NDArray[np.uint64]]:
    """Return a hash of each row, and one of each row's subject."""
    values = times, times[SUBJECT_COLUMN]
    return [pd.util.hash_pandas_object(value, index=False).to_numpy() for value in values]
