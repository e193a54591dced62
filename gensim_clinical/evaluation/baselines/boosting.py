"""Gradient-boosted trees on sparse code counts, a baseline of the outcome evaluator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

TREE_COUNT = 300
_LEARNING_RATE = 0.03


def fit_boosting(
    features: sparse.csr_array, labels: NDArray[np.bool_], seed: int
) -> Callable[[sparse.csr_array], NDArray[Any]]:
    """Fit boosted trees, and return a function from features to log-odds.

    This is the algorithm of scikit-learn's `GradientBoostingClassifier`, which spends most of a
    small fit in a Python loop over the leaves. `HistGradientBoostingClassifier` would need a dense
    (rows, codes) array.
    """
    leaf_size = int(np.clip(min(labels.sum(), (~labels).sum()) // 16, 2, 50))
    # A column with fewer nonzero values than `leaf_size` has no valid split.
    nonzero_counts = np.bincount(features.indices, minlength=features.shape[1])
    columns = np.flatnonzero(nonzero_counts >= min(leaf_size, nonzero_counts.max()))

    def select_columns(matrix: sparse.csr_array) -> sparse.csr_matrix:
        selected = matrix[:, columns].astype(np.float32)
        # Trees need 32-bit indices, to which this constructor converts.
        return sparse.csr_matrix((selected.data, selected.indices, selected.indptr), selected.shape)

    regressor = DecisionTreeRegressor(
        max_leaf_nodes=15,
        max_features=0.1,
        min_samples_leaf=leaf_size,
        random_state=np.random.RandomState(seed),
    )
    inputs, prior = select_columns(features), logit(labels.mean())
    inputs_by_column, log_odds, stages = inputs.tocsc(), np.full(len(labels), prior), []
    with config_context(skip_parameter_validation=True):
        for _ in range(TREE_COUNT):
            risks = expit(log_odds)
            tree = regressor.fit(inputs_by_column, labels - risks, check_input=False).tree_
            leaves = tree.apply(inputs)
            # Each leaf takes one Newton step.
            curvatures = np.bincount(leaves, risks * (1 - risks)).clip(min=1e-150)
            steps = _LEARNING_RATE * np.bincount(leaves, labels - risks) / curvatures
            log_odds += steps[leaves]
            stages.append((tree, steps))

    def compute_log_odds(matrix: sparse.csr_array) -> NDArray[Any]:
        selected = select_columns(matrix)
        return np.asarray(sum((steps[tree.apply(selected)] for tree, steps in stages), prior))

    return compute_log_odds
