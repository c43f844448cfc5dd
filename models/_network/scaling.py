"""The scales of a network's inputs and target, which outliers such as -9999 do not set."""

import numpy as np
from numpy.typing import NDArray

# Values are outliers if they lie this many times farther from the middle than all the others do.
OUTLIER_GAP = 3.0
# Of the distinct values. A code for "missing" is one value, however many rows have it.
OUTLIER_SHARE = 0.1
# An input is clipped at this many times the reach of the values that are not outliers.
BOUND = 2.0
# A constant target's spread, as a share of its size.
CONSTANT_SPREAD = 0.03


def usual_range(values: NDArray) -> tuple[float, float]:
    """The lowest and the highest of the values that are not outliers."""
    distinct = np.unique(values)
    middle = distinct[len(distinct) // 2]
    distances = np.sort(np.abs(distinct - middle))
    # The last few, after at least two that are kept.
    first = max(2, len(distinct) - max(2, int(OUTLIER_SHARE * len(distinct))))
    [gaps] = np.nonzero(distances[first:] > OUTLIER_GAP * distances[first - 1 : -1])
    usual = distinct[np.abs(distinct - middle) < distances[first + gaps[0]]] if len(gaps) else distinct
    return usual[0], usual[-1]


def _mean_and_spread(values: NDArray, counts: NDArray, low: float, high: float) -> tuple[float, float]:
    usual = (low <= values) & (values <= high)
    mean = np.average(values[usual], weights=counts[usual])
    return mean, np.sqrt(
        np.average((values[usual] - mean) ** 2, weights=counts[usual])
    ) if low < high else 0.0


def target_scaling(y: NDArray, counts: NDArray, robust: bool) -> NDArray[np.float64]:
    """The mean and the spread. Only noise that allows for outliers may leave them out."""
    mean, spread = _mean_and_spread(y, counts, *(usual_range(y) if robust else (y.min(), y.max())))
    return np.array([mean, spread or CONSTANT_SPREAD * abs(mean) or 1.0])


def input_scaling(x: NDArray, counts: NDArray, inferred: bool) -> tuple[NDArray[np.float64], float]:
    """Each column's centre, factor and two bounds, as (4, inputs), and how many inputs the columns amount to.

    The factors give the inputs a total variance of 1. A constant column gets the factor 0. A two-valued one
    is scaled as if its values were equally common, so that a rare category does not become an extreme input.

    ``inferred`` inputs will move from ``x``. They have no bounds, and a constant column has a spread of 1.
    """
    scaling, width = np.empty((4, x.shape[1])), 0.0
    for index, column in enumerate(x.T):
        low, high = usual_range(column)
        mean, spread = _mean_and_spread(column, counts, low, high)
        unit = spread if ((low < column) & (column < high)).any() else (high - low) / 2
        if inferred and not unit:
            spread = unit = 1.0
        factor, margin = 1 / unit if unit else 0.0, np.inf if inferred else (BOUND - 1) * (high - low) / 2
        scaling[:, index] = mean, factor, low - margin, high + margin
        width += (spread * factor) ** 2
    width = max(1.0, width)
    scaling[1] /= np.sqrt(width)
    return scaling, width
