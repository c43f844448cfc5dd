"""Each member's track record: its discounted score, relative to the others' on the same tasks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from .quantiles import member_median, pinball

# A member's share is its relative score to the minus this power: 10% worse is about 40% of the share.
SELECTIVITY = 10.0
# Every member starts with this many independent tasks at the median member's score.
PRIOR_TASKS = 2.0
# A task counts as the square root of its size over that of its date's median task, within this factor.
MOST_IMPORTANCE = 2.0


def discounted(values: NDArray, dates: NDArray, half_life: float) -> NDArray:
    """Row ``k`` is the sum of the values of the first ``k`` dates, each halved for every half-life of age."""
    totals = np.zeros((dates.max(initial=-1) + 2, *values.shape[1:]))
    np.add.at(totals, dates + 1, values)
    return lfilter([1.0], [1.0, -(0.5 ** (1 / half_life))], totals, axis=0)


def task_counts(sizes: NDArray, dates: NDArray) -> NDArray:
    """How many independent tasks each counts as. The ``n`` of one date share errors, and count as sqrt(n)."""
    tasks = np.bincount(dates)
    medians = sizes[np.lexsort((sizes, dates))][tasks.cumsum() - tasks + tasks // 2]
    importance = np.sqrt(sizes / medians[dates]).clip(1 / MOST_IMPORTANCE, MOST_IMPORTANCE)
    return importance * (np.sqrt(tasks) / np.bincount(dates, importance))[dates]


def ever_negative(outcomes: NDArray, dates: NDArray) -> NDArray:
    """Row ``k`` is whether any outcome of the first ``k`` dates is negative."""
    return discounted(np.where(outcomes < 0, 1.0, 0.0), dates, np.inf) > 0


@dataclass(frozen=True)
class TrackRecord:
    """The tasks that have outcomes. Whatever is indexed by ``k`` uses only the first ``k`` dates.

    Attributes
    ----------
    quantiles
        (tasks, members, `FIT_LEVELS`), and 0 where a member is not ``present``.
    centres, sizes
        Each task's median forecast, and the unit of its loss.
    counts
        From `task_counts`.
    dates, known
        The place of each task's date among the dates, and how many dates were known when it was forecast.
    """

    quantiles: NDArray
    present: NDArray
    outcomes: NDArray
    centres: NDArray
    sizes: NDArray
    counts: NDArray
    dates: NDArray
    known: NDArray

    @cached_property
    def _losses(self) -> NDArray:
        """(tasks, members, 3): the counted loss of each member, that of the median member, and the count."""
        own = np.where(self.present, pinball(self.quantiles, self.outcomes) / self.sizes[:, None], np.nan)
        parts = np.broadcast_arrays(own, member_median(own)[:, None], 1.0)
        return np.nan_to_num(np.stack(parts, axis=-1)) * (self.present * self.counts[:, None])[..., None]

    def relative_scores(self, half_life: float) -> NDArray:
        """(k, members): each member's loss over the median member's on the same tasks, shrunk towards 1."""
        own, median, count = np.moveaxis(discounted(self._losses, self.dates, half_life), -1, 0)
        usual = median.sum(axis=1, keepdims=True) / count.sum(axis=1, keepdims=True).clip(1e-300)
        prior = PRIOR_TASKS * np.where(usual > 0, usual, 1.0)
        return (own + prior) / (median + prior)

    def prior_weights(self, half_life: float) -> NDArray:
        """(k, members): the prior's mean weights, unnormalised, so that a new member's is 1."""
        return self.relative_scores(half_life).clip(1e-3, 1e3) ** -SELECTIVITY
