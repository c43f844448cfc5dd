"""Screen out wild forecasts, which are outliers among a task's members, whatever their weight."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .quantiles import FIT_LEVELS, MIDDLE, member_median
from .record import discounted, task_counts

# In units of the median forecast's usual error. Quantiles further than the first from the median forecast's
# are pulled in to it, and a forecast whose mean distance is beyond the second is left out.
FURTHEST, WILD = 8.0, 16.0
# A forecast in the wrong units may be near 0, and so only a few errors away. One is left out if it all lies
# under the first share of the members' median, while the median forecast all lies over the second.
TOO_SMALL, CLEAR_OF_ZERO = 0.01, 0.1
HALF_LIFE = 16.0
# The geometric mean of a standard Normal's absolute value, within the bounds on a miss.
CALIBRATED_MISS, MISS_BOUNDS = 0.57, (0.1, 1000.0)


@dataclass(frozen=True)
class Consensus:
    """For each task, the members' median forecast and a robust size, which no one member can change.

    The size is a standard deviation: that of the median member, and of the members' medians, together.
    """

    centre: NDArray
    size: NDArray

    @classmethod
    def of(cls, central: NDArray, latest: NDArray) -> Self:
        """From (tasks, members, `FIT_LEVELS`) quantiles, and the ``latest`` outcome of each series.

        The median of two members is not robust, so there the latest outcome is a third value.
        """
        medians = central[..., MIDDLE]
        pair = (~np.isnan(medians)).sum(axis=1) == 2
        values = np.c_[medians, np.where(pair, latest, np.nan)]
        centre = member_median(values)
        scatter = member_median(np.abs(values - centre[:, None])) / ndtri(0.75)
        width = member_median(central[..., -1] - central[..., 0], low=True) / (2 * ndtri(FIT_LEVELS[-1]))
        size = np.hypot(width, scatter)
        # Where most members are certain, their value stands in, or 1 for a count of 0.
        certain = size <= 1e-9 * np.abs(centre)
        return cls(centre, np.where(certain, np.where(centre == 0, 1.0, np.abs(centre)), size))

    def overconfidence(self, outcomes: NDArray, dates: NDArray) -> NDArray:
        """For each number of dates known, how many times further off the consensus had been than it said."""
        misses = (np.abs(outcomes - self.centre) / self.size).clip(*MISS_BOUNDS) / CALIBRATED_MISS
        counts = task_counts(self.size, dates)
        total, count = discounted(np.c_[counts * np.log(misses), counts], dates, HALF_LIFE).T
        return np.exp(total / (count + 1)).clip(1)

    def screen(self, quantiles: NDArray, levels: NDArray, overconfidence: NDArray) -> NDArray:
        """The (tasks, members, levels) quantiles with wild forecasts as NaN, and far ones pulled in.

        The limits grow with `overconfidence`, so a member is free to differ from a consensus that is sure and
        wrong.
        """
        unit, scores = (self.size * overconfidence)[:, None, None], ndtri(levels)
        unit = unit * (1 + scores**2 / 2)
        offsets = quantiles - self.centre[:, None, None]
        fitted, level = np.isin(levels, FIT_LEVELS), np.abs(self.centre)[:, None]
        distance = (np.abs(offsets) / unit)[..., fitted].mean(axis=-1)
        central = quantiles[..., fitted] * np.sign(self.centre)[:, None, None]
        clear = member_median(central).min(axis=-1, keepdims=True) > CLEAR_OF_ZERO * level
        tiny = clear & (np.abs(central).max(axis=-1) < TOO_SMALL * level)
        wild = (tiny | (distance > WILD)) & (distance > np.nanmin(distance, axis=1, keepdims=True))
        # The band always holds the median member, so a long tail that the members share is kept.
        middle = member_median(np.where(wild[..., None], np.nan, quantiles))[:, None]
        return np.where(
            wild[..., None], np.nan, quantiles.clip(middle - FURTHEST * unit, middle + FURTHEST * unit)
        )
