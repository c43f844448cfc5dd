"""Give a point forecast a distribution, from the errors that its member had made by then.

An error is a scale times a standard error. The scale is the member's recent mean absolute error on that
series at that horizon. Standard errors are pooled over the member's series and horizons, and carry its bias
and its tails.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from .quantiles import member_median

DECAY = 0.5 ** (1 / 12)
# A scale needs this many errors. After them, one error adds at most this many scales to it.
LEAST_ERRORS, MOST_SCALES = 3, 6.0
# The prior is Student's t on 5 degrees of freedom, whose mean absolute value this is, worth this many errors.
MEAN_ABSOLUTE_T5, PRIOR_ERRORS = 0.949, 10
RECENT_ERRORS = 2000
# An error of this many times both its member's scale and the median member's error is from a wild forecast.
WILD_SCALES = 18.0


class PointErrors:
    """From (tasks, members) ``errors``, NaN where there was no point. A stratum is a series and horizon.

    ``typical`` is the median member's absolute error in each task. Wild forecasts' errors are left out.
    """

    def __init__(
        self, errors: NDArray, typical: NDArray, strata: NDArray, dates: NDArray, known: NDArray
    ) -> None:
        self.members = np.flatnonzero(~np.isnan(errors).all(axis=0))
        order = np.argsort(dates, kind="stable")
        errors, strata, known = errors[order][:, self.members], strata[order], known[order]
        self.ends = np.searchsorted(dates[order], np.arange(dates.max(initial=-1) + 2))
        # The last stratum stays NaN, for a series or horizon that is new.
        self.scales = np.full((len(self.ends), strata.max(initial=-1) + 2, len(self.members)), np.nan)
        total, weight, count, dropped = np.zeros((4, *self.scales.shape[1:]))
        outlying = np.abs(errors) > WILD_SCALES * typical[order, None]
        for date in range(len(self.ends) - 1 if len(self.members) else 0):
            tasks = slice(*self.ends[date : date + 2])
            at, scales = strata[tasks], self.scales[date, strata[tasks]]
            # Before there is a scale, only one error is left out, so that a large bias can still be learnt.
            unusual = np.where(scales > 0, np.abs(errors[tasks]) > WILD_SCALES * scales, dropped[at] == 0)
            errors[tasks][wild := outlying[tasks] & unusual] = np.nan
            dropped[at] += wild
            seen = ~np.isnan(errors[tasks])
            size = np.minimum(np.abs(errors[tasks]), np.where(scales > 0, MOST_SCALES * scales, np.inf))
            total[at] = np.where(seen, DECAY * total[at] + size, total[at])
            weight[at] = np.where(seen, DECAY * weight[at] + 1, weight[at])
            count[at] += seen
            np.divide(total, weight, out=self.scales[date + 1], where=count >= LEAST_ERRORS)
        scales = self.scales[known, strata]
        self.standard = (errors / np.where(scales > 0, scales, np.nan)).clip(-WILD_SCALES, WILD_SCALES)

    def fill(
        self, quantiles: NDArray, points: NDArray, strata: NDArray, known: NDArray, levels: NDArray
    ) -> None:
        """Write the (tasks, members) points into (tasks, members, levels) quantiles."""
        given = ~np.isnan(points)
        if not given.any():
            return
        quantiles[given] = (points[..., None] + _first_widths(quantiles, points, levels)[:, None])[given]
        prior = stdtrit(5, levels) / MEAN_ABSOLUTE_T5
        for place, member in enumerate(self.members):
            scales = self.scales[known, strata, place]
            tasks = np.flatnonzero(given[:, member] & ~np.isnan(scales))
            seen = np.flatnonzero(~np.isnan(self.standard[:, place]))
            moments, moment = np.unique(known[tasks], return_inverse=True)
            shapes = np.tile(prior, (len(moments), 1))
            for shape, end in zip(shapes, np.searchsorted(seen, self.ends[moments]), strict=True):
                if len(past := self.standard[seen[max(end - RECENT_ERRORS, 0) : end], place]):
                    own = np.quantile(past, levels, method="median_unbiased")
                    shape += (own - prior) * len(past) / (len(past) + PRIOR_ERRORS)
            quantiles[tasks, member] = points[tasks, member, None] + scales[tasks, None] * shapes[moment]


def _first_widths(quantiles: NDArray, points: NDArray, levels: NDArray) -> NDArray:
    """(tasks, levels), until errors are known: the other members' widths, or else the points' scatter."""
    widths = member_median(quantiles - quantiles[..., levels == 0.5])
    scatter = member_median(np.abs(points - member_median(points)[:, None])) / ndtri(0.75)
    return np.where(np.isnan(widths), scatter[:, None] * ndtri(levels), widths)
