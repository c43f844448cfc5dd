"""Quantiles and intervals of a new observation, from draws of its mean and its noise."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri, stdtr, stdtrit

CALIBRATED_PROB = 0.9
MIN_DRAWS_LEFT_OUT = 5
MIN_ROWS_LEFT_OUT = 10
MIN_SHARE_LEFT_OUT = 0.5


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")


def check_levels(levels: ArrayLike) -> NDArray[np.float64]:
    checked = np.atleast_1d(np.asarray(levels, dtype=float))
    if checked.ndim != 1 or not checked.size or not ((checked > 0) & (checked < 1)).all():
        raise ValueError(f"`levels` must be a list of probabilities between 0 and 1, not {levels!r}.")
    return checked


def interval_levels(prob: float) -> list[float]:
    """The levels of an equal-tailed interval's ends."""
    check_prob(prob)
    return [(1 - prob) / 2, (1 + prob) / 2]


def mixture_quantiles(
    means: NDArray, scales: NDArray, nu: NDArray | float | None, levels: ArrayLike
) -> NDArray:
    """The (rows, levels) quantiles of an equal mixture of (draws, rows) components.

    They are Normal, or Student-t with ``nu`` degrees of freedom: one number, or one a draw.
    """
    means, scales = (np.ascontiguousarray(values.T) for values in np.broadcast_arrays(means, scales))

    def lower(centres: NDArray, tail: float) -> NDArray:
        def excess(value: NDArray, row: NDArray) -> NDArray:
            return _cdf((value[:, None] - centres[row]) / scales[row], nu).mean(axis=1) - tail

        each = centres + scales * (ndtri(tail) if nu is None else stdtrit(nu, tail))
        bracket = (each - scales).min(axis=1), (each + scales).max(axis=1)
        return find_root(
            excess, bracket, args=(np.arange(len(centres)),), tolerances={"fatol": 1e-9 * tail}
        ).x

    # An upper quantile is a lower one of the mirror image, where the tail is not rounded away.
    return np.column_stack(
        [lower(means, level) if level <= 0.5 else -lower(-means, 1 - level) for level in check_levels(levels)]
    )


def out_of_bag_scale(residuals: NDArray, rows: xr.Dataset, counts: NDArray, nu: float | None) -> float:
    """How much to widen a bagged posterior's intervals for the 90% one to hold 90% of the left-out rows.

    ``rows`` is a trace's group ``out_of_bag``. The result is 1 where too few rows were left out to tell.
    """
    judged = rows["draws"].to_numpy() >= MIN_DRAWS_LEFT_OUT
    if judged.sum() < MIN_ROWS_LEFT_OUT or counts[judged].sum() < MIN_SHARE_LEFT_OUT * counts.sum():
        return 1.0
    level = interval_levels(CALIBRATED_PROB)[1]
    noise = ndtri(level) if nu is None else stdtrit(nu, level)
    reach = np.sqrt(ndtri(level) ** 2 * rows["curve_variance"] + noise**2 * rows["noise_variance"]).to_numpy()
    ratios, counts = np.abs(residuals / reach)[judged], counts[judged]
    order = np.argsort(ratios)
    # A new row is as likely to fall beyond the last as between any two.
    return float(
        np.interp(CALIBRATED_PROB, counts[order].cumsum() / (counts.sum() + counts.mean()), ratios[order])
    )


def _cdf(t: NDArray, nu: NDArray | float | None) -> NDArray:
    if nu is None:
        return ndtr(t)
    if np.all(nu == 4):
        # The network's noise has a closed form, which is far cheaper than the general one.
        sine = t / np.sqrt(4 + t * t)
        return (1 + sine) ** 2 * (2 - sine) / 4
    return stdtr(nu, t)
