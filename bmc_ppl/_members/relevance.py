"""Kernel ridge regression that learns how much each input matters."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin

from .kernel_ridge import KernelRidgeRegressor

MOST_ROWS, ITERATIONS = 500, 15
# Of the Normal prior on each input's log relevance, about their mean.
PRIOR_SCALE = 1.5


class RelevanceKernel(RegressorMixin, BaseEstimator):
    """A member of the default library, for a standardised float matrix with no gaps.

    A Gaussian process's marginal likelihood, on a sample of the rows, sets a length scale for each input and
    the penalty (automatic relevance determination). All rows then fit the function. There are two such fits,
    with samples from opposite halves, so that each row is held out by one whose scales did not see it.
    """

    def __init__(self, centres: int = 700, random_state: int | None = None) -> None:
        self.centres = centres
        self.random_state = random_state

    def fit(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        scales, ridge = self._tuned(X, y, rng.permutation(len(X)), rng)
        self.fits_ = [(scales, ridge.fit(X * scales, y, sample_weight))]
        return self

    def fit_held_out(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        """Fit, and return each row's prediction under a fit that leaves it out."""
        rng, held_out = np.random.default_rng(self.random_state), np.empty(len(X))
        halves = np.array_split(rng.permutation(len(X)), 2)
        self.fits_ = [self._tuned(X, y, half, rng) for half in halves]
        for (scales, ridge), other in zip(self.fits_, halves[::-1], strict=True):
            held_out[other] = ridge.fit_held_out(X * scales, y, sample_weight)[other]
        return held_out

    def predict(self, X: NDArray) -> NDArray:
        return np.mean([ridge.predict(X * scales) for scales, ridge in self.fits_], axis=0)

    def _tuned(
        self, X: NDArray, y: NDArray, rows: NDArray, rng: np.random.Generator
    ) -> tuple[NDArray, KernelRidgeRegressor]:
        rows = rows[:MOST_ROWS]
        start = np.r_[np.full(X.shape[1], -np.log(4 * X.var(axis=0).sum() or 1.0)), np.log(0.1)]
        if len(rows) > 2 and np.ptp(y[rows]) > 0:
            outcome = ((y[rows] - y[rows].mean()) / y[rows].std()).astype(np.float32).astype(float)
            bounds = [(-14.0, 5.0)] * X.shape[1] + [(-9.0, 4.0)]
            options = {"maxiter": ITERATIONS, "maxfun": ITERATIONS + 5}
            start = minimize(cost, start, (X[rows], outcome), jac=True, bounds=bounds, options=options).x
        scales = np.exp(start[:-1] / 2)
        locality = 2 * (X * scales).var(axis=0).sum()
        seed = int(rng.integers(2**31))
        return scales, KernelRidgeRegressor(locality, float(np.exp(start[-1])), self.centres, seed)


def cost(logs: NDArray, X: NDArray, y: NDArray) -> tuple[float, NDArray]:
    """Minus the log posterior of the log relevances and log penalty, and its gradient.

    The covariance is a multiple of 1 + exp(-sum(relevance x difference^2)) + penalty x I, and the multiple
    takes its best value.
    """
    rows, penalty = len(y), np.exp(logs[-1])
    scaled = X * np.exp(logs[:-1] / 2)
    squares = np.square(scaled).sum(axis=1)
    kernel = np.exp((2 * scaled @ scaled.T - squares - squares[:, None]).clip(-50, 0))
    covariance = kernel + 1
    covariance[np.diag_indices(rows)] += penalty
    factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    log_root = np.log(factor.diagonal()).sum()
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = inverse + inverse.T
    inverse[np.diag_indices(rows)] /= 2
    solved = inverse @ y
    variance = solved @ y / rows
    slope = inverse - np.outer(solved / variance, solved)
    by_penalty = penalty * np.trace(slope) / 2
    slope *= kernel
    by_input = (scaled * (slope @ scaled)).sum(axis=0) - slope.sum(axis=1) @ scaled**2
    spread = (logs[:-1] - logs[:-1].mean()) / PRIOR_SCALE
    value = rows * np.log(variance) / 2 + log_root + spread @ spread / 2
    return value, np.r_[by_input + spread / PRIOR_SCALE, by_penalty]
