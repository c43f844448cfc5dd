"""A linear-Gaussian model's two scales with the weights integrated out, and the weights given the scales.

In the eigenvectors of H'WH the weights are independent, so a density of the scales costs O(weights), whatever
the rows.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.linalg.lapack import dpstrf

from .scale_kernel import slice_scales
from .summary import Basis, LikelihoodData, gram

# Above this rank an SVD takes several times as long as the plain eigenvectors, which serve unless a column
# is longer than the median one by this factor.
SVD_RANK, UNEVEN_LENGTHS = 400, 1e5
EPSILON = np.finfo(float).eps


class Spectrum:
    """The eigenvectors of H'WH that the rows inform, in units of the prior's ``root``.

    They come from a square root of it whose rank is judged on columns of equal length. Beside a column of
    timestamps, an ordinary column's eigenvalue would otherwise be lost in rounding.
    """

    def __init__(self, basis: Basis, precision: NDArray, root: NDArray) -> None:
        self.basis, self.precision, self.root = basis, precision, root
        products = gram(basis, precision)
        used = products.diagonal() > 0
        lengths = np.sqrt(np.where(used, products.diagonal(), 1.0))
        scaled = (lengths * root)[used]
        if min(len(precision), len(scaled)) > SVD_RANK and scaled.max() < UNEVEN_LENGTHS * np.median(scaled):
            values, vectors = eigh(products * root * root[:, None], driver="evd", check_finite=False)
            seen = values > len(values) * EPSILON * values[-1]
        else:
            factor, pivots, rank, _ = dpstrf(products / np.outer(lengths, lengths))
            square_root = np.triu(factor[:rank])[:, pivots.argsort()] * (lengths * root)
            _, singular, transposed = np.linalg.svd(square_root, full_matrices=False)
            values, vectors, seen = singular**2, transposed.T, singular**2 > 0
        self.values, self.vectors = values[seen], vectors[:, seen]
        self.directions = root[:, None] * self.vectors

    def suits(self, basis: Basis, precision: NDArray, root: NDArray) -> bool:
        same = np.array_equal(precision, self.precision) and np.array_equal(root, self.root)
        return same and basis is self.basis


class Collapsed:
    """One likelihood's posterior. ``earlier`` is a spectrum to use again if it still suits.

    ``sums`` are the last arguments of `slice_scales`.
    """

    def __init__(
        self,
        mean: NDArray,
        root: NDArray,
        basis: Basis,
        rows: LikelihoodData,
        earlier: Spectrum | None = None,
    ) -> None:
        y = rows.y - rows.slope * (basis @ mean) if mean.any() else rows.y
        precision = rows.counts / rows.sigma**2
        level, relative = rows.precisions()
        given = basis, relative, root
        self.mean = mean
        self.spectrum = spectrum = earlier if earlier and earlier.suits(*given) else Spectrum(*given)
        self.values = level * spectrum.values
        self.fitted = (basis.T @ (precision * rows.slope * y)) @ spectrum.directions / self.values
        # From the rows: a difference of sums of squares would lose the digits of noise-free targets.
        left = precision @ (y - rows.slope * (basis @ (spectrum.directions @ self.fitted))) ** 2
        unexplained = max(left, np.finfo(float).tiny ** 0.5)
        self.sums = self.values, self.values * self.fitted**2, unexplained, float(rows.counts.sum())

    def move_scales(
        self, rng: np.random.Generator, position: NDArray, draws: int, priors: NDArray
    ) -> NDArray:
        """The (draws, 2) path of the scales, from their logarithms in ``position``, which moves with them."""
        return np.exp(slice_scales(rng, position, draws, priors, *self.sums))

    def draw_weights(self, rng: np.random.Generator, scales: NDArray) -> NDArray:
        """One draw for each row of ``scales``."""
        spectrum = self.spectrum
        mean, variance = moments_along(self.values, self.fitted, scales)
        along = mean + np.sqrt(variance) * rng.standard_normal(variance.shape)
        if len(spectrum.values) == len(self.mean):
            return self.mean + along @ spectrum.directions.T
        # A draw from the prior, with the directions that the rows inform replaced.
        prior = scales[:, :1] * rng.standard_normal((len(scales), len(self.mean)))
        return self.mean + prior * spectrum.root + (along - prior @ spectrum.vectors) @ spectrum.directions.T


def moments_along(values: NDArray, fitted: NDArray, scales: NDArray) -> tuple[NDArray, NDArray]:
    """The weights' mean and variance along each direction, for each row of ``scales``."""
    from_data = values / scales[:, 1:] ** 2
    variance = 1 / (scales[:, :1] ** -2 + from_data)
    return variance * from_data * fitted, variance
