"""How far off a prediction may be for a row beyond the training rows, where no held-out row can tell."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

BINS = 6
# A column's bend, in standard deviations, may grow by this many for each whole range beyond the data.
BEND_GROWTH = 5.0


@dataclass(frozen=True)
class Extrapolation:
    """The columns' ranges, the outcome's linear trend in them, and how much it bends along each.

    ``misfit`` is the standard deviation of the combined prediction about the trend.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    centre: NDArray[np.float64]
    intercept: float
    slopes: NDArray[np.float64]
    bends: NDArray[np.float64]
    misfit: float

    @classmethod
    def fit(cls, table: NDArray, ends: NDArray, y: NDArray, mean: NDArray, counts: NDArray) -> Self:
        """``table`` may be a sample of the training rows. ``ends`` has (2, columns) limits of them all."""
        shares, (low, high) = counts / counts.sum(), ends
        centre = np.nan_to_num(pd.DataFrame(table).mean().to_numpy())
        span = np.where(high > low, high - low, np.inf)
        scaled = np.nan_to_num(table - centre) / span
        gram = scaled.T @ (shares[:, None] * scaled)
        penalty = np.diag(np.diag(gram) / len(y) + 1e-12)
        slopes = np.linalg.solve(gram + penalty, scaled.T @ (shares * (y - shares @ y)))
        intercept = shares @ (y - scaled @ slopes)
        trend = intercept + scaled @ slopes
        bends = []
        for column in scaled.T:
            bins = np.searchsorted(np.quantile(column, np.arange(1, BINS) / BINS), column)
            totals, sizes = np.bincount(bins, shares * (y - trend)), np.bincount(bins, shares)
            bends.append(np.sqrt((totals[sizes > 0] ** 2 / sizes[sizes > 0]).sum()))
        misfit = np.sqrt(shares @ (mean - trend) ** 2)
        return cls(low, high, centre, float(intercept), slopes / span, bends / span, float(misfit))

    def trend(self, table: NDArray) -> NDArray[np.float64]:
        return self.intercept + np.nan_to_num(table - self.centre) @ self.slopes

    def error(self, table: NDArray, mean: NDArray) -> NDArray[np.float64]:
        """Each row's added standard deviation, which is 0 within the columns' ranges.

        The trend may go on where the prediction ``mean`` has left it, as trees and kernels do. And the
        outcome may bend away from both, the more so the more it bent within the data.
        """
        beyond = np.nan_to_num(table - np.clip(table, self.low, self.high))
        left_trend = np.minimum(np.abs(beyond @ self.slopes), np.hypot(mean - self.trend(table), self.misfit))
        return np.hypot(left_trend, BEND_GROWTH * np.linalg.norm(beyond * self.bends, axis=1))
