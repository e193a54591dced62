"""The inference methods that `History2Vec` and `FrozenHistory2Vec` share."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, softmax

from ...errors import InputError, check_minimum
from ...persistence.input_files import get_input_files
from ...vectors.exports import write_rows
from ..data import prediction_times
from ..data.prediction_times import HistoryRows
from ..data.statistics import validate_visits
from ..data.timeline import Features
from ..data.visits import Visits
from . import outputs
from .attribution import compute_classifier_scores, explain_history, remove_transformer
from .history_predictor import HistoryPredictor
from .outputs import TargetRanker, Vectors
from .risk import RiskModel
from .vector_copies import CodeVectorMixin

_WRITE_PART_SIZE = 2**19


class HistoryInferenceMixin(CodeVectorMixin):
    """Each method takes `at`, a data frame or table file of `subject_id` and `prediction_time`.

    The result then has a row for each of its rows, in order, from the records up to and including
    that time. Otherwise it has a row per patient, at their last record.
    """

    def _get_predictor(self) -> HistoryPredictor:
        raise NotImplementedError

    def encode_patients(
        self, visits: Visits, *, at: Any = None, each_visit: bool = False
    ) -> Vectors:
        """Compute a vector for each history.

        Parameters
        ----------
        visits
            Dated visits.
        at
            A data frame or table file with the columns `subject_id` and `prediction_time`. Each
            of its rows sees the records up to and including its time; those that see none are
            counted in a warning. By default there is a row per patient, at their last record.
        each_visit
            Whether to return a row per visit instead, for the history up to and including it.

        Returns
        -------
        ndarray
            Shape `(rows, vector_size)`.

        Raises
        ------
        InputError
            If `visits` has no dates or does not match the model, or `at` is invalid.
        MemoryError
            If the result does not fit in memory; use `write_vectors`.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> at = pd.DataFrame({"subject_id": 7, "prediction_time": ["2020-02-01", "2020-06-01"]})
        >>> History2Vec.from_visits(visits).encode_patients(visits, at=at).shape
        (2, 200)
        """
        return _encode_rows(self._get_predictor(), *self._select_rows(visits, at, each_visit))

    def write_vectors(
        self, visits: Visits, path: str | os.PathLike[str], *, at: Any = None, per: str = "patient"
    ) -> int:
        """Encode histories into a file, in bounded memory.

        Parameters
        ----------
        visits, at
            As in `encode_patients`.
        path
            A `.parquet`, `.csv` or `.npy` file. Parquet and CSV include the two columns of `at`,
            or else those of `visits.ids`.
        per
            "patient", or "history" as with `each_visit` in `encode_patients`.

        Returns
        -------
        int
            The number of rows written.

        Raises
        ------
        InputError
            As in `encode_patients`, or if `path` is one of the input files.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits).write_vectors(visits, "vectors.parquet")
        1
        """
        if per not in ("patient", "history"):
            raise InputError(f"per must be 'patient' or 'history', got {per!r}")
        outputs.check_row_options(at, each_visit := per == "history")
        encode_rows = partial(_encode_rows, self._get_predictor())
        if at is not None:
            return outputs.write_vectors_at(self, visits, at, path, encode_rows)
        prediction_times.check_dates(validate_visits(visits))
        self.vocabulary.check_visits(visits)
        parts = (
            (
                encode_rows(part, prediction_times.locate_last_visits(part, each_visit)),
                outputs.get_row_labels(part, each_visit),
            )
            for part in visits.parts(_WRITE_PART_SIZE)
        )
        row_count = len(visits) if each_visit else visits.n_patients
        write_rows(path, parts, row_count, get_input_files(visits, self))
        return row_count

    def predict_risk(
        self, visits: Visits, codes: Iterable[str], *, days: float = 365, at: Any = None
    ) -> NDArray[np.float64]:
        """Compute the probability that any of some codes is recorded within a horizon.

        The probability assumes that the patient stays under observation for the whole horizon.

        Parameters
        ----------
        visits, at
            As in `encode_patients`.
        codes
            Codes, categories or groups. A category such as `E11` stands for its children too.
        days
            The horizon, at most the follow-up in the training visits.

        Returns
        -------
        ndarray
            Shape `(rows,)`.

        Raises
        ------
        InputError
            As in `encode_patients`; or if the training visits had no `observation_end`, none of
            `codes`, or too short a follow-up.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits).predict_risk(visits, ["a", "b"], days=90).shape
        (1,)
        """
        predictor = self._get_predictor()
        compute_log_odds = RiskModel(predictor, codes, days).compute_log_odds
        visits, rows = self._select_rows(visits, at)
        log_odds = predictor.map_rows(visits, rows, compute_log_odds, np.empty(len(rows)))
        return np.asarray(expit(log_odds))

    def explain_risk(
        self, visits: Visits, codes: Iterable[str], *, days: float = 365, at: Any = None
    ) -> pd.DataFrame:
        """Divide the log-odds of one `predict_risk` result among the patient's records.

        Parameters
        ----------
        visits, codes, days, at
            As in `predict_risk`, but for exactly one row.

        Returns
        -------
        DataFrame
            The columns `code`, `description` and `contribution`, which sums to the log-odds. Each
            code and demographic has a row with its estimated Shapley value, largest first. The
            last row is the score of an empty history.

        Raises
        ------
        InputError
            As in `predict_risk`, or if the number of rows is not 1.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> sorted(History2Vec.from_visits(visits).explain_risk(visits, ["b"], days=90)["code"])
        ['(empty history)', 'a', 'b']
        """
        predictor = self._get_predictor()
        compute_log_odds = RiskModel(predictor, codes, days).compute_log_odds
        return explain_history(predictor, *self._select_rows(visits, at), compute_log_odds)

    def explain_score(self, visits: Visits, classifier: Any, *, at: Any = None) -> pd.DataFrame:
        """Divide a classifier's score for one patient vector among the patient's records.

        Parameters
        ----------
        visits, at
            As in `encode_patients`, but for exactly one row.
        classifier
            A scikit-learn model or `Pipeline` that was fitted on patient vectors, or that starts
            with a `History2VecTransformer` of this model. Its score is its `decision_function`,
            or else its log-odds, or else its prediction.

        Returns
        -------
        DataFrame
            As from `explain_risk`. `contribution` sums to the score.

        Raises
        ------
        InputError
            As in `encode_patients`; or if the number of rows is not 1, or `classifier` has other
            inputs or more than one score.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> model = History2Vec.from_visits(visits)
        >>> vectors = model.encode_patients(visits, each_visit=True)
        >>> len(model.explain_score(visits, LogisticRegression().fit(vectors, [0, 1])))
        3
        """
        predictor = self._get_predictor()
        classifier = remove_transformer(classifier, predictor)

        def compute_scores(features: Features) -> NDArray[np.float64]:
            return compute_classifier_scores(classifier, predictor.compute_vectors(features))

        return explain_history(predictor, *self._select_rows(visits, at), compute_scores)

    def predict_next(
        self, visits: Visits, *, topn: int = 10, at: Any = None, each_visit: bool = False
    ) -> pd.DataFrame:
        """Predict the groups of each patient's next visit, or the codes if there are no groups.

        Parameters
        ----------
        visits, at, each_visit
            As in `encode_patients`.
        topn
            The number of targets per prediction.

        Returns
        -------
        DataFrame
            The columns `patient` (`visit` with `each_visit`, `row` with `at`), which is an index;
            `rank`; `target`; a code's `description`; and `share`, which sums to 1 over all targets.

        Raises
        ------
        InputError
            As in `encode_patients`, or if `topn` is not a positive integer.

        Examples
        --------
        >>> from gensim_clinical import History2Vec, read_visits
        >>> records = pd.DataFrame({"id": 7, "day": ["2020-01-01", "2020-03-01"], "dx": ["a", "b"]})
        >>> columns = {"patient": "id", "time": "day", "codes": "dx"}
        >>> visits = read_visits(records, **columns, observation_end="2021-01-01")
        >>> History2Vec.from_visits(visits).predict_next(visits, topn=2)["rank"].tolist()
        [1, 2]
        """
        check_minimum(1, topn=topn)
        predictor = self._get_predictor()
        visits, rows = self._select_rows(visits, at, each_visit)
        chunks = (
            (indices, softmax(predictor.run_network(features).compute_visit_logits(), axis=1))
            for indices, features in predictor.iterate_features(visits, rows)
        )
        ranker = self._cache.get_result(TargetRanker, predictor.targets.names, self.vocabulary)
        unit = "visit" if each_visit else "patient" if at is None else "row"
        return ranker.rank_targets(chunks, topn, unit)

    def _select_rows(
        self, visits: Visits, at: Any, each_visit: bool = False
    ) -> tuple[Visits, HistoryRows]:
        """Validate the arguments, and return the rows to compute with the visits they refer to."""
        outputs.check_row_options(at, each_visit)
        if at is None:
            dated_counts = prediction_times.check_dates(validate_visits(visits))
            rows = prediction_times.locate_last_visits(visits, each_visit, dated_counts)
        else:
            times = prediction_times.read_prediction_times(at)
            visits, rows = prediction_times.select_histories(visits, times)
        self.vocabulary.check_visits(visits)
        return visits, rows


def _encode_rows(predictor: HistoryPredictor, visits: Visits, rows: HistoryRows) -> Vectors:
    vectors = outputs.allocate_vectors(len(rows), len(predictor.weights["projection_offset"]))
    return predictor.map_rows(visits, rows, predictor.compute_vectors, vectors)
