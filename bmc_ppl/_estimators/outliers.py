"""Outcomes that lie far from the others, and that no member's held-out prediction explains."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

LEAST_ROWS = 10
# Times the distance that nine rows in ten stay within. For Normal noise that is 6.6 standard deviations.
FAR = 4.0
# The tail's weight is judged from this many rows next to the outliers.
TAIL_ROWS = 20
# A power-law tail leaves a gap of this many of its own typical ones in about one table in 1,700.
GAP = 9.0
MOST_NAMED = 5


def far_rows(scored: xr.DataArray) -> NDArray[np.intp]:
    """The positions of the outliers among (row, member) held-out predictions, the farthest first."""
    return _far(*_distances(scored))


def warn_of_outliers(scored: xr.DataArray, labels: pd.Index) -> None:
    """Name rows that hold most of the squared error, unless they merely continue a heavy tail."""
    distances, unexplained = _distances(scored)
    far, ordered = _far(distances, unexplained), -np.sort(-distances[distances > 0])
    for count in range(len(far), 0, -1):
        rows, rest = far[:count], ordered[count:]
        # In a power-law tail these spacings are independent and exponential (Hill's estimator).
        spacings = -np.diff(np.log(rest[: min(TAIL_ROWS, len(rest) // 2) + 1]))
        typical = np.mean(spacings * (count + 1 + np.arange(len(spacings))))
        gap = np.log(distances[rows[-1]] / rest[0])
        if gap > max(np.log(FAR) / 2, GAP * typical / count) and (distances[rows] ** 2).sum() > rest @ rest:
            y, shown = scored["observed"].to_numpy(), rows[:MOST_NAMED]
            named = ", ".join(
                f"{y[at]:g} in row {row!r}" for at, row in zip(shown, labels[shown], strict=True)
            )
            more = f", and as extreme in {count - MOST_NAMED} more rows" if count > MOST_NAMED else ""
            warnings.warn(
                f"y is {named}{more}, far from the other outcomes and from what any member predicts. That is "
                "most of the squared error, and can spoil the whole fit. Correct the data, or pass "
                "`noise='student'`, under which the members do not train on such rows.",
                stacklevel=3,
            )
            return


def _distances(scored: xr.DataArray) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """From the nearer of the median outcome and the members' median, and whether no member comes halfway.

    The members trained on an outlier mispredict its neighbours, which the median outcome acquits.
    """
    y, predicted = scored["observed"].to_numpy(), scored.to_numpy()
    counts = np.asarray(scored.coords.get("row_weight", np.ones(len(y))))
    judged = np.isfinite(predicted).any(axis=1) & (counts > 0)
    errors = predicted[judged] - y[judged, None]
    plain = np.abs(y[judged] - np.quantile(y, 0.5, weights=counts, method="inverted_cdf"))
    distances, unexplained = np.zeros(len(y)), np.zeros(len(y), dtype=bool)
    distances[judged] = np.minimum(plain, np.abs(np.ma.median(np.ma.masked_invalid(errors), axis=1)))
    unexplained[judged] = np.nanmin(np.abs(errors), axis=1) > plain / 2
    return distances, unexplained


def _far(distances: NDArray, unexplained: NDArray) -> NDArray[np.intp]:
    # Ties at the median, such as the zeros of a rare cost, say nothing about how far is far.
    positive = distances[distances > 0]
    if len(positive) < LEAST_ROWS:
        return np.empty(0, dtype=np.intp)
    far = np.flatnonzero(unexplained & (distances > FAR * np.quantile(positive, 0.9, method="lower")))
    return far[np.argsort(-distances[far])]
