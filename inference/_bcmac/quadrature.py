"""A linear-Gaussian model's posterior with its two scales integrated out, without random draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .collapsed import EPSILON, Collapsed, moments_along
from .summary import LikelihoodData

NODES, AXIS_POINTS = 256, 65
# Each pass keeps the part of both axes whose log density is within so much of the highest.
ZOOMS = (200, 30, 12, 12)
WIDEST_AXIS = 48.0
GOLDEN = (5**0.5 - 1) / 2


class Mixture(NamedTuple):
    """An equal mixture of normal posteriors of the weights, one for each row of ``scales``.

    The other fields are those of `Collapsed` and its spectrum.
    """

    scales: NDArray
    root: NDArray
    directions: NDArray
    values: NDArray
    fitted: NDArray

    def moments(self) -> tuple[NDArray, NDArray]:
        """The weights' mean and covariance."""
        means, variances = moments_along(self.values, self.fitted, self.scales)
        mean, prior = means.mean(axis=0), np.mean(self.scales[:, 0] ** 2)
        inner = (means - mean).T @ (means - mean) / len(means) + np.diag(variances.mean(axis=0) - prior)
        covariance = self.directions @ inner @ self.directions.T
        covariance[np.diag_indices_from(covariance)] += prior * self.root**2
        return self.directions @ mean, covariance

    def components(self, basis: csr_array) -> tuple[NDArray, NDArray]:
        """The mean and the standard deviation of a new observation, both shaped (nodes, rows)."""
        means, variances = moments_along(self.values, self.fitted, self.scales)
        along = (basis @ self.directions).T
        unseen = np.maximum(basis.power(2) @ self.root**2 - (along**2).sum(axis=0), 0)
        prior, noise = self.scales.T[..., None] ** 2
        return means @ along, np.sqrt(variances @ along**2 + prior * unseen + noise)


def integrate_scales(
    root: NDArray, basis: csr_array, y: NDArray, sigma: float, counts: NDArray, priors: NDArray
) -> Mixture:
    """For ``weights ~ N(0, s * root)`` and ``y ~ N(basis @ weights, t * sigma)``, each row ``counts`` times.

    ``priors`` are those of s and t, as `slice_scales` takes them. One of the two may be fixed at 1.
    """
    rows = LikelihoodData(y, np.ones(len(y)), np.full(len(y), sigma), counts)
    collapsed = Collapsed(np.zeros(len(root)), root, basis, rows)
    values, explained, unexplained, count = collapsed.sums
    free = priors[:, 1] > 0
    typical = np.array([(a / (b * p)) ** (1 / p) if b else 1.0 for a, b, p in priors])
    # The first axis is log(s / t). The second is log t, less its best value there, so no ridge lies askew.
    centres = np.log(typical[0] / typical[1]), 0.0
    axes = [np.linspace(-WIDEST_AXIS, WIDEST_AXIS, AXIS_POINTS) + centre for centre in centres]

    def evaluate() -> tuple[NDArray, NDArray]:
        ratio = axes[0][:, None]
        shrinkage = 1 + np.exp(2 * ratio) * values
        squares = (explained / shrinkage).sum(axis=1, keepdims=True) + unexplained
        squares = np.maximum(squares, (EPSILON * typical[1]) ** 2)
        noise = 0.5 * np.log(squares / count) + axes[1] if free.all() else -ratio * free[1]
        logs = np.stack([ratio + noise, noise], axis=-1)
        density = (priors[:, 0] * logs - priors[:, 1] * np.exp(priors[:, 2] * logs)).sum(axis=-1)
        density -= count * noise + 0.5 * squares * np.exp(-2 * noise)
        density -= 0.5 * np.log(shrinkage).sum(axis=1, keepdims=True)
        return logs, density - density.max()

    logs, density = evaluate()
    for depth in ZOOMS:
        for axis in range(2):
            near = np.flatnonzero(density.max(axis=1 - axis) > -depth)
            low, high = axes[axis][np.clip([near[0] - 1, near[-1] + 1], 0, AXIS_POINTS - 1)]
            axes[axis] = np.linspace(low, high, AXIS_POINTS)
        logs, density = evaluate()

    # A golden-ratio lattice of the unit square, through the inverse distribution functions of the two axes.
    within, steps = np.exp(density).cumsum(axis=1), np.arange(NODES) + 0.5
    first = np.searchsorted(within[:, -1].cumsum(), steps / NODES * within[:, -1].sum())
    second = (within[first] < (steps * GOLDEN % 1 * within[first, -1])[:, None]).sum(axis=1)
    spectrum = collapsed.spectrum
    return Mixture(np.exp(logs[first, second]), root, spectrum.directions, values, collapsed.fitted)
