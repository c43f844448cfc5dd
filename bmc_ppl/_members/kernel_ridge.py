"""Kernel ridge regression, whose leave-one-out predictions have a closed form."""

from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import gen_batches

from bmc_ppl.inference._core import exp

ROWS_PER_CHUNK = 512
JITTER = 1e-7


class KernelRidge(BaseEstimator):
    """A member of the default library, for a standardised float matrix with no gaps.

    The kernel is 1 + exp(-``locality`` x squared distance / mean squared distance). With more rows than
    ``centres``, a random subset of them carries the function (Nyström). Nothing is tuned on the labels,
    so a row's leave-one-out prediction does not depend on its own.
    """

    def __init__(
        self,
        locality: float = 1.0,
        penalty: float = 0.1,
        centres: int = 1000,
        random_state: int | None = None,
    ) -> None:
        self.locality = locality
        self.penalty = penalty
        self.centres = centres
        self.random_state = random_state

    def fit(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Self:
        self._solve(X, y, np.ones(len(X)) if sample_weight is None else sample_weight)
        return self

    def fit_held_out(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        """Fit, and return each row's prediction under the fit that leaves it out."""
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        factor, targets = self._solve(X, y, weights)
        scores = np.empty(targets.shape)
        for rows in gen_batches(len(X), ROWS_PER_CHUNK):
            basis = self._basis(X[rows])
            whitened = solve_triangular(factor, basis.T, lower=True, check_finite=False)
            leverage = (weights[rows] * np.einsum("ij,ij->j", whitened, whitened))[:, None]
            scores[rows] = (basis @ self.coefficients_ - leverage * targets[rows]) / (1 - leverage)
        return self._from_scores(scores)

    def _predict(self, X: NDArray) -> NDArray:
        scores = [self._basis(X[rows]) @ self.coefficients_ for rows in gen_batches(len(X), ROWS_PER_CHUNK)]
        return self._from_scores(np.concatenate(scores))

    def _solve(self, X: NDArray, y: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
        """Fit. Return the Cholesky factor of the normal equations, and the targets."""
        targets = self._targets(y, weights)
        self.centres_ = X[np.random.default_rng(self.random_state).permutation(len(X))[: self.centres]]
        self.gamma_ = self.locality / (2 * X.var(axis=0).sum() or 1.0)
        normal = self.penalty * self._basis(self.centres_)
        right = np.zeros((len(normal), targets.shape[1]))
        for rows in gen_batches(len(X), ROWS_PER_CHUNK):
            root = np.sqrt(weights[rows])[:, None]
            basis = root * self._basis(X[rows])
            normal += basis.T @ basis
            right += basis.T @ (root * targets[rows])
        # Repeated centres make the equations singular; the second term covers the rounding of their sums.
        normal[np.diag_indices_from(normal)] += JITTER + 1e-15 * np.trace(normal)
        factor = cholesky(normal, lower=True, check_finite=False)
        self.coefficients_ = cho_solve((factor, True), right, check_finite=False)
        return factor, targets

    def _basis(self, X: NDArray) -> NDArray:
        products = np.asarray(X, dtype=float) @ self.centres_.T
        _to_kernel(products, np.square(X).sum(axis=1), np.square(self.centres_).sum(axis=1), self.gamma_)
        return products

    def _targets(self, y: NDArray, weights: NDArray) -> NDArray:
        raise NotImplementedError

    def _from_scores(self, scores: NDArray) -> NDArray:
        raise NotImplementedError


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
def _to_kernel(products: NDArray, row_squares: NDArray, centre_squares: NDArray, gamma: float) -> None:
    """In place, and in one pass where scikit-learn's ``rbf_kernel`` takes several."""
    for row in range(len(products)):
        line, square = products[row], row_squares[row]
        for centre in range(len(line)):
            line[centre] = 1 + exp(gamma * (2 * line[centre] - square - centre_squares[centre]))


class KernelRidgeClassifier(ClassifierMixin, KernelRidge):
    """On class indicators."""

    def predict_proba(self, X: NDArray) -> NDArray:
        return self._predict(X)

    def predict(self, X: NDArray) -> NDArray:
        return self.classes_[self.predict_proba(X).argmax(1)]

    def _targets(self, y: NDArray, weights: NDArray) -> NDArray:
        self.classes_, codes = np.unique(y, return_inverse=True)
        return np.eye(len(self.classes_))[codes]

    def _from_scores(self, scores: NDArray) -> NDArray:
        # A lead of 1 must outweigh all rivals together, so the slope grows with their number.
        return softmax((4 + 2 * np.log(max(scores.shape[1] - 1, 1))) * scores, axis=1)


class KernelRidgeRegressor(RegressorMixin, KernelRidge):
    """On the outcome less its mean. A row left out still counts in the mean, which the kernel's 1 absorbs."""

    def predict(self, X: NDArray) -> NDArray:
        return self._predict(X)

    def _targets(self, y: NDArray, weights: NDArray) -> NDArray:
        self.mean_ = float(np.average(y, weights=weights))
        return (np.asarray(y) - self.mean_)[:, None]

    def _from_scores(self, scores: NDArray) -> NDArray:
        return self.mean_ + scores[:, 0]
