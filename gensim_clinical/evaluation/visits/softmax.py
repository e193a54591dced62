"""Softmax regression with an L2 penalty, the predictor of the visit evaluators.

scikit-learn's `LogisticRegression` accepts one label per row, whereas a visit has several.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits

#: A NumPy array or a SciPy CSR array, with a row for each example.
Matrix = Any

#: For features scaled to a total variance of 1. Tried in order, until the loss rises by 1%.
PENALTIES = 4.0 ** np.arange(4, -11, -1)
#: Fitting this many weights uses about 3 GB. Beyond it, the rarest classes are dropped.
MAX_WEIGHTS = 1 << 24
_MAX_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Predictor:
    """A linear model of the original, unscaled features."""

    weights: NDArray[np.float32]
    #: Minus infinity for a class that has no training row or was dropped for `MAX_WEIGHTS`.
    intercepts: NDArray[np.float32]
    penalty: float

    def compute_logits(self, features: Matrix) -> NDArray[np.float32]:
        return np.asarray(features @ self.weights + self.intercepts)


def fit_softmax(
    features: Matrix,
    labels: sparse.csr_array,
    folds: NDArray[Any],
    penalties: NDArray[Any] = PENALTIES,
) -> Predictor:
    """Fit with the penalty of lowest cross-validation loss. `folds` has each row's fold index.

    Each row of `labels` is a probability distribution over the classes.
    """
    basis, centre = _compute_basis(features)
    counts = labels.sum(axis=0)
    class_count = min(np.count_nonzero(counts), max(MAX_WEIGHTS // (basis.shape[1] + 1), 2))
    classes = np.sort(np.argsort(-counts, kind="stable")[:class_count])
    # Identical rows, found by a random projection, are merged by summing their labels.
    fingerprints = features @ np.random.default_rng(0).normal(size=features.shape[1])
    _, unique_rows, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    inputs = (features[unique_rows] if centre is None else features[unique_rows] - centre) @ basis

    def build_objective(mask: NDArray[np.bool_]) -> "_Objective":
        rows = np.flatnonzero(mask)
        merge = sparse.csr_array(
            (np.ones(len(rows)), (inverse[rows], rows)), (len(unique_rows), len(inverse))
        )
        return _Objective(inputs, merge @ labels[:, classes])

    fold_objectives = [
        (build_objective(folds != fold), build_objective(folds == fold))
        for fold in np.unique(folds)
    ]
    # The products are small, and the BLAS thread pools of NumPy and SciPy would contend.
    with threadpool_limits(1, "blas"):
        penalty, start = _select_penalty(fold_objectives, penalties)
        solution = build_objective(np.ones(len(inverse), bool)).minimize_loss(penalty, start)

    weights = np.zeros((features.shape[1], labels.shape[1]), np.float32)
    intercepts = np.full(labels.shape[1], -np.inf, np.float32)
    weights[:, classes], intercepts[classes] = basis @ solution[:-1], solution[-1]
    return Predictor(
        weights, intercepts if centre is None else intercepts - centre @ weights, penalty
    )


def generate_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Return slices of rows whose scores fit in the CPU cache."""
    step = max(_MAX_BLOCK_CELLS // max(column_count, 1), 256)
    return (slice(start, start + step) for start in range(0, row_count, step))


def _compute_basis(features: Matrix) -> tuple[Matrix, NDArray[np.float32] | None]:
    """Return a scaled basis without zero-variance directions, and the mean of dense features.

    The L2 penalty is invariant to rotation, and L-BFGS converges faster on the principal axes.
    """
    mean = np.asarray(features.mean(axis=0, dtype=np.float64))
    if sparse.issparse(features):
        variances = np.asarray(features.power(2).mean(axis=0, dtype=np.float64)) - mean**2
        axes, centre = sparse.eye_array(len(mean), format="csr"), None
    else:
        centre = mean.astype(np.float32)
        centred = (features - centre).astype(np.float64)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    components = np.flatnonzero(variances > 1e-9 * variances.max())
    scale = np.sqrt(variances.sum() if len(components) else 1)
    return (axes[:, components] / scale).astype(np.float32), centre


def _select_penalty(
    fold_objectives: list[tuple["_Objective", "_Objective"]], penalties: NDArray[Any]
) -> tuple[float, NDArray[np.float32]]:
    """Return the best penalty, and the mean of its fold solutions as a warm start."""
    solutions = [training.build_initial_solution() for training, _ in fold_objectives]
    best_loss, best_penalty, best_solutions = np.inf, penalties[0], solutions
    for penalty in penalties:
        solutions = [
            training.minimize_loss(penalty, start)
            for (training, _), start in zip(fold_objectives, solutions, strict=True)
        ]
        loss = sum(
            validation.compute_loss(solution, class_mask=training.counts > 0)[0]
            for (training, validation), solution in zip(fold_objectives, solutions, strict=True)
        )
        if loss < best_loss:
            best_loss, best_penalty, best_solutions = loss, penalty, solutions
        elif loss > 1.01 * best_loss:  # tolerates noise where strong penalties flatten the loss
            break
    return float(best_penalty), np.mean(best_solutions, axis=0)


class _Objective:
    """The loss on some rows. A solution is a weight matrix whose last row is the intercepts."""

    def __init__(self, inputs: Matrix, labels: sparse.csr_array) -> None:
        labelled_rows = np.flatnonzero(labels.sum(axis=1))
        inputs, labels = inputs[labelled_rows], labels[labelled_rows].astype(np.float32)
        row_weights = labels.sum(axis=1)
        self.counts = labels.sum(axis=0)
        self.class_priors = np.maximum(self.counts, 0.1) / self.counts.sum()
        self.second_moments = np.append(row_weights @ (inputs * inputs), row_weights.sum())
        self.blocks = [
            (inputs[rows], labels[rows].tocoo()) for rows in generate_row_blocks(*labels.shape)
        ]

    def build_initial_solution(self) -> NDArray[np.float32]:
        """Return zero weights, with intercepts that predict the class priors."""
        solution = np.zeros((len(self.second_moments), len(self.counts)), np.float32)
        solution[-1] = np.log(self.class_priors)
        return solution

    def compute_loss(
        self, solution: NDArray[np.float32], class_mask: NDArray[np.bool_] | None = None
    ) -> tuple[float, NDArray[np.float32]]:
        """Return the summed cross-entropy of the classes in `class_mask`, and its gradient."""
        total, gradient = 0.0, np.zeros_like(solution)
        for inputs, labels in self.blocks:
            rows, classes = labels.coords
            counts = labels.data if class_mask is None else labels.data * class_mask[classes]
            row_weights = np.bincount(rows, counts, labels.shape[0])
            scores = inputs @ solution[:-1]
            scores += solution[-1]
            scores -= scores.max(axis=1, keepdims=True)
            total -= scores[rows, classes].astype(np.float64) @ counts
            sums = np.exp(scores, out=scores).sum(axis=1)
            total += row_weights @ np.log(sums)
            scores *= (row_weights / sums).astype(np.float32)[:, None]
            scores[rows, classes] -= counts
            gradient[:-1] += inputs.T @ scores
            gradient[-1] += scores.sum(axis=0)
        return total, gradient

    def minimize_loss(self, penalty: float, start: NDArray[np.float32]) -> NDArray[np.float32]:
        """Minimize the penalized loss by L-BFGS with a diagonal preconditioner."""
        penalties = np.append(np.full(len(start) - 1, penalty), 0).astype(np.float32)[:, None]
        scales = ((np.outer(self.second_moments, self.class_priors) + penalties) ** -0.5).astype(
            np.float32
        )

        def evaluate_step(step: NDArray[np.float64]) -> tuple[float, NDArray[np.float32]]:
            solution = start + scales * step.astype(np.float32).reshape(start.shape)
            loss, gradient = self.compute_loss(solution)
            penalty_gradient = penalties * solution
            loss += float(np.sum(penalty_gradient * solution, dtype=np.float64)) / 2
            return loss, ((gradient + penalty_gradient) * scales).ravel()

        options = {"maxcor": 5, "ftol": 2e-5, "maxiter": 500}
        optimum = optimize.minimize(
            evaluate_step, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )
        return np.asarray(start + scales * optimum.x.reshape(start.shape), np.float32)
