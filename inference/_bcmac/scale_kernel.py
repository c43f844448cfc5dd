"""Slice sampling (Neal 2003) of a linear-Gaussian model's two scales, with the weights integrated out."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

MOST_STEPS_OUT = 32


@njit(nogil=True, cache=True, error_model="numpy")
def _log_density(
    position: NDArray, priors: NDArray, values: NDArray, explained: NDArray, unexplained: float, rows: float
) -> float:
    ratio = np.exp(2 * (position[0] - position[1]))
    squares, total = unexplained, -rows * position[1]
    for i in range(len(values)):
        shrinkage = 1 + ratio * values[i]
        squares += explained[i] / shrinkage
        total -= 0.5 * np.log(shrinkage)
    for i in range(2):
        total += priors[i, 0] * position[i] - priors[i, 1] * np.exp(priors[i, 2] * position[i])
    return total - 0.5 * squares * np.exp(-2 * position[1])


@njit(nogil=True, cache=True, error_model="numpy")
def slice_scales(
    rng: np.random.Generator,
    position: NDArray,
    draws: int,
    priors: NDArray,
    values: NDArray,
    explained: NDArray,
    unexplained: float,
    rows: float,
) -> NDArray:
    """Move ``position``, the logarithms of the prior's and the noise's scale, and return its path.

    A line ``(a, b, p)`` of ``priors`` gives the logarithm of a scale s the density ``s^a exp(-b s^p)``, and
    is all zero for a scale that is fixed. ``values`` are the eigenvalues of H'WH; ``explained`` is the
    targets' sum of squares along each, and ``unexplained`` the rest.
    """
    data = (priors, values, explained, unexplained, rows)
    path, density = np.empty((draws, 2)), _log_density(position, *data)
    for draw in range(draws):
        for i in range(2):
            if priors[i, 1] > 0:
                start, level = position[i], density + np.log1p(-rng.random())
                low = start - rng.random()
                high, left = low + 1, int(rng.random() * MOST_STEPS_OUT)
                for _ in range(left):
                    position[i] = low
                    if not _log_density(position, *data) >= level:
                        break
                    low -= 1
                for _ in range(MOST_STEPS_OUT - 1 - left):
                    position[i] = high
                    if not _log_density(position, *data) >= level:
                        break
                    high += 1
                while True:
                    position[i] = low + (high - low) * rng.random()
                    density = _log_density(position, *data)
                    if density >= level or position[i] == start:
                        break
                    low, high = (position[i], high) if position[i] < start else (low, position[i])
            path[draw, i] = position[i]
    return path
