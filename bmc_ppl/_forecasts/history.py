"""Forecasts and outcomes in the order in which they became known.

A task's date is its time or, for a forecast of the past, its origin. A forecast may use the outcomes of the
dates before its origin. Everything learnt here is indexed by the number of dates known, so one history serves
the present and every round of a backtest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .layout import Layout, described, find_rows, numbers, times_as_floats
from .outcomes import match
from .points import PointErrors
from .quantiles import FIT_LEVELS, member_median
from .record import TrackRecord, ever_negative, task_counts
from .screening import FURTHEST, Consensus
from .submissions import Submissions


@dataclass(frozen=True)
class Members:
    """(tasks, members, levels) quantiles, as ``given`` and ``screened``, and NaN where there are none.

    ``floor`` is 0 for a task of something that is never negative, and otherwise minus infinity.
    """

    levels: NDArray
    given: NDArray
    screened: NDArray
    floor: NDArray


class History:
    """``outcomes``, ``origins`` and ``known`` are by task. ``scored`` lists the tasks with outcomes."""

    def __init__(self, submissions: Submissions, outcomes: pd.DataFrame | None, layout: Layout) -> None:
        self.submissions, self.layout = submissions, layout
        self.keys = layout.keys(submissions.tasks)
        self.outcomes = match(self.keys, outcomes, layout)
        times = times_as_floats(self.keys[layout.time])
        self._calendar = np.unique(times[~np.isnan(times)])
        self._step = float(np.median(np.diff(self._calendar))) if len(self._calendar) > 1 else 1.0
        self.origins = self._origins(times)
        self.scored = np.flatnonzero(~np.isnan(self.outcomes))
        dates, self._dates = np.unique(np.maximum(times, self.origins)[self.scored], return_inverse=True)
        self._ahead = self.scored[times[self.scored] >= self.origins[self.scored]]
        self.known, self.now = np.searchsorted(dates, self.origins), len(dates)

        past, y, known = submissions.take(self.scored), self.outcomes[self.scored], self.known[self.scored]
        self._strata = self._stratum_keys(self.keys.iloc[self.scored]).drop_duplicates()
        self._series = self.keys.iloc[self.scored].assign(_=0)[[*layout.series, "_"]].drop_duplicates()
        strata, series = self._strata_and_series(past)
        latest = np.full((self.now + 1, len(self._series) + 1), np.nan)
        latest[self._dates + 1, series] = y
        self._latest, self._negative = pd.DataFrame(latest).ffill().to_numpy(), ever_negative(y, self._dates)
        points = past.lowest(points=True)
        medians = np.where(np.isnan(points), past.quantiles(np.array([0.5]))[..., 0], points)
        typical = member_median(np.abs(y[:, None] - medians), low=True)
        self._errors = PointErrors(y[:, None] - points, typical, strata, self._dates, known)

        quantiles, _, consensus = self._quantiles(past, known, FIT_LEVELS)
        self._overconfidence = consensus.overconfidence(y, self._dates)
        quantiles = consensus.screen(quantiles, FIT_LEVELS, self._overconfidence[known])
        # A task that surprised everyone, or whose outcome is a typing error, must not outweigh the rest.
        sizes = np.maximum(
            consensus.size, np.abs(y - consensus.centre) / (FURTHEST * self._overconfidence[known])
        )
        present, counts = ~np.isnan(quantiles[..., 0]), task_counts(consensus.size, self._dates)
        self.record = TrackRecord(
            np.nan_to_num(quantiles), present, y, consensus.centre, sizes, counts, self._dates, known
        )

    def members(self, submissions: Submissions, known: int, levels: NDArray) -> Members:
        """These forecasts at these levels and `FIT_LEVELS`, as seen when that many dates were known."""
        levels, moments = np.union1d(levels, FIT_LEVELS), np.full(len(submissions.tasks), known)
        quantiles, floor, consensus = self._quantiles(submissions, moments, levels)
        return Members(
            levels, quantiles, consensus.screen(quantiles, levels, self._overconfidence[moments]), floor
        )

    def in_hindsight(self, keys: pd.DataFrame) -> int:
        """How many of these tasks have an outcome here that their forecasters could not know."""
        return int((find_rows(self.keys.iloc[self._ahead], keys) >= 0).sum())

    @cached_property
    def joined(self) -> NDArray:
        """The origin of each member's first forecast."""
        return np.where(np.isnan(self.submissions.lowest()), np.inf, self.origins[:, None]).min(axis=0)

    def _quantiles(
        self, submissions: Submissions, known: NDArray, levels: NDArray
    ) -> tuple[NDArray, NDArray, Consensus]:
        strata, series = self._strata_and_series(submissions)
        quantiles = submissions.quantiles(levels)
        self._errors.fill(quantiles, submissions.lowest(points=True), strata, known, levels)
        floor = np.where(self._negative[known] | (member_median(submissions.lowest()) < 0), -np.inf, 0.0)
        np.maximum(quantiles, floor[:, None, None], out=quantiles)
        return (
            quantiles,
            floor,
            Consensus.of(quantiles[..., np.isin(levels, FIT_LEVELS)], self._latest[known, series]),
        )

    def _strata_and_series(self, submissions: Submissions) -> tuple[NDArray, NDArray]:
        """Each task's stratum (its series and horizon) and its series. One without outcomes is -1."""
        strata = self._stratum_keys(self.layout.keys(submissions.tasks))
        return find_rows(self._strata, strata), find_rows(self._series, strata.assign(_=0))

    def _stratum_keys(self, keys: pd.DataFrame) -> pd.DataFrame:
        layout = self.layout
        if layout.horizon:
            return keys[[*layout.series, layout.horizon]]
        ahead = times_as_floats(keys[layout.time]) - times_as_floats(keys[layout.origin or layout.time])
        return keys[layout.series].assign(_=np.round(ahead / self._step))

    def _origins(self, times: NDArray) -> NDArray:
        layout, calendar = self.layout, self._calendar
        if layout.origin:
            if (self.keys[layout.origin].dtype.kind == "M") != (
                self.keys[layout.time].dtype.kind == "M"
            ) and len(calendar):
                raise ValueError(
                    f"Columns {layout.origin!r} and {layout.time!r} must both be dates or both numbers."
                )
            origins = times_as_floats(self.keys[layout.origin])
        elif layout.horizon and self.keys[layout.horizon].dtype.kind == "m":
            origins = times_as_floats(self.keys[layout.time] - self.keys[layout.horizon])
        elif layout.horizon and len(calendar):
            steps = np.searchsorted(calendar, times) - np.ceil(
                numbers(self.keys[layout.horizon], "forecasts")
            )
            within = steps.clip(0, len(calendar) - 1)
            origins = np.interp(within, np.arange(len(calendar)), calendar) + (steps - within) * self._step
            origins[np.isnan(times)] = np.nan
        else:
            origins = times
        if (gaps := np.isnan(origins)).any():
            raise ValueError(
                f"It is not known when these tasks were forecast:{described(self.submissions.tasks[gaps])}"
            )
        return origins
