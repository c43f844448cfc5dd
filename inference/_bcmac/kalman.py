"""The Kalman update of a linear-Gaussian model (Monteith et al. 2011, equations 10 to 12).

With the prior N(m, S S') write the weights as m + S z, where z has a standard normal prior. The
posterior precision of z is then I + B'B, for B = noise^(-1/2) H S, and the printed equations
invert I + BB'. We factorise whichever is smaller. Both have eigenvalues of at least 1, and the
prior covariance is never inverted.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.lapack import dpotri

from .summary import Basis, dense, gram

# Outweighs rounding where a huge singular B'B would swallow the identity.
DIAGONAL_GUARD = 1 + 1e-13


@dataclass(frozen=True, eq=False)
class Posterior:
    """A normal distribution of the weights.

    ``root`` is S, or its diagonal. ``factor`` is the lower Cholesky factor of I + B'B or, when
    ``wide`` holds B, of I + BB'.
    """

    mean: NDArray
    root: NDArray
    factor: NDArray
    wide: NDArray | None = None

    def draw(self, rng: np.random.Generator, draws: int) -> NDArray:
        """Exact independent draws, shaped (draws, weights)."""
        z = rng.standard_normal((draws, len(self.mean))).T
        if self.wide is None:
            z = solve_triangular(self.factor, z, lower=True, trans="T", check_finite=False)
        else:
            simulated = self.wide @ z + rng.standard_normal((len(self.wide), draws))
            z = z - self.wide.T @ _solve(self.factor, simulated)
        return self.mean + _times(self.root, z).T

    def covariance(self) -> NDArray:
        if self.wide is None:
            inner = np.tril(dpotri(self.factor, lower=True)[0])
            inner += np.tril(inner, -1).T
        else:
            inner = np.eye(len(self.mean)) - self.wide.T @ _solve(self.factor, self.wide)
        return _times(self.root, _times(self.root, inner).T)


def kalman_update(
    prior_mean: NDArray, prior_root: NDArray, basis: Basis, y: NDArray, precision: NDArray
) -> Posterior:
    """Condition on ``y ~ N(basis @ weights, 1 / precision)``, with a precision for each row.

    ``prior_root`` is a square root S of the prior covariance S S', or a vector of standard deviations.
    """
    rows, size = basis.shape
    if rows >= size:
        return update_from_sums(prior_mean, prior_root, gram(basis, precision), basis.T @ (precision * y))
    scale = np.sqrt(precision)
    wide = _times(prior_root.T, dense(basis).T).T * scale[:, None]
    factor = _factorise(wide @ wide.T)
    shift = wide.T @ _solve(factor, scale * (y - basis @ prior_mean))
    return Posterior(prior_mean + _times(prior_root, shift), prior_root, factor, wide)


def update_from_sums(prior_mean: NDArray, prior_root: NDArray, gram: NDArray, moment: NDArray) -> Posterior:
    """The same update from H'PH and H'Py, for the diagonal precision P of the noise."""
    if prior_root.ndim == 1:
        whitened = gram * prior_root
        whitened *= prior_root[:, None]
    else:
        whitened = prior_root.T @ gram @ prior_root
    factor = _factorise(whitened)
    shift = _solve(factor, _times(prior_root.T, moment - gram @ prior_mean))
    return Posterior(prior_mean + _times(prior_root, shift), prior_root, factor)


def _times(root: NDArray, other: NDArray) -> NDArray:
    return (root * other.T).T if root.ndim == 1 else root @ other


def _factorise(product: NDArray) -> NDArray:
    """Overwrite a symmetric matrix with the Cholesky factor of itself plus the identity."""
    np.fill_diagonal(product, product.diagonal() * DIAGONAL_GUARD + 1)
    return cholesky(product.T, lower=True, overwrite_a=True, check_finite=False)


def _solve(factor: NDArray, other: NDArray) -> NDArray:
    return cho_solve((factor, True), other, check_finite=False)
