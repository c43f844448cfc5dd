"""Arithmetic on quantiles, whose levels are always the last axis."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

# Weights are learnt at these levels. Their mean pinball loss is the midpoint rule for half the CRPS.
FIT_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
MIDDLE = 2


def pinball(quantiles: NDArray, outcomes: NDArray, levels: NDArray = FIT_LEVELS) -> NDArray:
    """The mean loss over the levels. The first axis is the task."""
    excess = quantiles - outcomes.reshape(-1, *[1] * (quantiles.ndim - 1))
    return (excess * ((excess > 0) - levels)).mean(axis=-1)


def interpolate(quantiles: NDArray, given: NDArray, wanted: NDArray) -> NDArray:
    """(rows, given) quantiles at other levels, linearly in the Normal score, so that a Normal stays exact.

    Beyond the outermost level, the line from the middle level through it goes on.
    """
    known, scores = ndtri(given), ndtri(wanted)
    last = len(known) - 1
    upper = np.searchsorted(known, scores).clip(1, last)
    lower = np.where(scores > known[-1], last // 2, upper - 1)
    upper = np.where(scores < known[0], (last + 1) // 2, upper)
    share = (scores - known[lower]) / (known[upper] - known[lower])
    return quantiles[:, lower] * (1 - share) + quantiles[:, upper] * share


def member_median(values: NDArray, *, low: bool = False) -> NDArray:
    """The median along the second axis without its NaN, several times sooner than ``np.nanmedian``.

    With ``low``, the lower of two middle values stands for their mean.
    """
    ordered = np.sort(values, axis=1)
    count = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, at, axis=1)[:, 0] for at in ((count - 1) // 2, count // 2))
    return lower if low else (lower + upper) / 2


def to_power(values: NDArray, power: float) -> NDArray:
    """The scale of pooling. It keeps signs, and the power 0 stands for ``log(1 + x)``."""
    if power == 1:
        return values
    return np.copysign(np.abs(values) ** power if power else np.log1p(np.abs(values)), values)


def from_power(values: NDArray, power: float) -> NDArray:
    return to_power(values, 1 / power) if power else np.copysign(np.expm1(np.abs(values)), values)


def weighted(weights: NDArray, quantiles: NDArray) -> NDArray:
    """(tasks, members) weights on (tasks, members, levels) quantiles, which must hold no NaN."""
    return (weights[:, None] @ quantiles)[:, 0]


def widened(quantiles: NDArray, shares: NDArray, levels: NDArray = FIT_LEVELS) -> NDArray:
    """Each member's quantiles, widened by their distance from the consensus under ``shares``.

    A mixture's variance is the mean of its members' variances plus their squared distances from its mean.
    An average of quantiles has only the first part, so it is too narrow whenever members disagree. This adds
    the second part at each level: a width ``w`` becomes ``sqrt(w^2 + (z d)^2)``, for the level's Normal score
    ``z`` and the distance ``d``. Medians, and members that agree, are unchanged.
    """
    scores, centre = ndtri(levels), quantiles[..., levels == 0.5]
    distance = (quantiles - weighted(shares, quantiles)[:, None]) * scores
    return centre + np.sign(scores) * np.sqrt((quantiles - centre) ** 2 + distance**2)


def stretched(quantiles: NDArray, factor: float, levels: NDArray = FIT_LEVELS) -> NDArray:
    centre = quantiles[..., levels == 0.5]
    return centre + factor * (quantiles - centre)
