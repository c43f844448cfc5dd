"""Distributions of the outcome around a combined prediction: the members of the regressor's second pool."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.tree import ExtraTreeRegressor

from .extrapolation import Extrapolation
from .forest_inputs import ForestInputs, rank_knots, ranks
from .quantile_forest import QuantileForest, Sample
from .scaled_residuals import ScaledResiduals
from .support import Support

NAMES = ["scaled_residuals", "local_residuals", "broad_outcomes", "local_outcomes"]
SCORED_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# The forests hold at most this many rows, and the pool's weights are learnt from at most this many of those.
MOST_ROWS, MOST_SCORED_ROWS = 10_000, 1500
TREES, COLUMNS_TRIED = 20, 32
LOCAL_ROWS, BROAD_ROWS = 2, 20


class HeldOut(NamedTuple):
    """Training rows: `read_features`' matrix, which may have no columns, and each row's held-out ``mean``.

    ``mean`` is NaN where there is none. Rows of one of the ``units`` are copies, or of one group.
    """

    features: Any
    categorical: NDArray[np.bool_]
    y: NDArray[np.float64]
    mean: NDArray[np.float64]
    counts: NDArray[np.float64]
    units: NDArray

    def tallied(self) -> Self:
        """Copies with one outcome count in one row, so that they do not pass for a larger sample."""
        copies = pd.Series(self.counts).groupby([self.units, self.y, np.isnan(self.mean)])
        return self._replace(counts=(copies.transform("sum") * (copies.cumcount() == 0)).to_numpy())


@dataclass(frozen=True)
class Conditionals:
    """Four estimates of a row's quantiles, from forests on the inputs and the combined prediction.

    ``residuals`` and ``outcomes`` give the distribution among similar rows, whatever its shape.
    """

    inputs: ForestInputs
    knots: list[NDArray[np.float64]]
    scaled: ScaledResiduals
    residuals: QuantileForest
    outcomes: QuantileForest
    extrapolation: Extrapolation
    mean_range: tuple[float, float]
    support: Support

    @classmethod
    def fit(cls, rows: HeldOut, rng: np.random.Generator) -> tuple[Self, xr.DataArray]:
        """Also their (row, conditional, level) quantiles for training rows, each without its own unit."""
        used = _at_most(MOST_ROWS, np.flatnonzero(np.isfinite(rows.mean) & (rows.counts > 0)), rng)
        features, y, mean, counts = rows.features[used], rows.y[used], rows.mean[used], rows.counts[used]
        residuals, units = y - mean, pd.factorize(rows.units[used], use_na_sentinel=False)[0]
        inputs = ForestInputs.fit(features, rows.categorical, mean, rankdata(np.abs(residuals)))
        table = inputs.table(features)
        knots = rank_knots(np.column_stack([table, mean]))
        ranked = ranks(np.column_stack([table, mean]), knots)

        tried = min(COLUMNS_TRIED, ranked.shape[1])
        scaled = ScaledResiduals.fit(ranked, Sample(residuals, counts, units), tried, rng)
        learner = ExtraTreeRegressor(min_samples_leaf=LOCAL_ROWS, max_features=tried)
        of_residuals, of_outcomes = (
            QuantileForest.grow(learner, ranked, _location_and_width(x), Sample(x, counts, units), TREES, rng)
            for x in (residuals, y)
        )

        tamed = np.clip(residuals, *np.quantile(residuals, [0.01, 0.99]))
        counted, rounding = rows.counts > 0, 1e-12 * np.abs(mean).max()
        whole = inputs.table(rows.features[counted])
        ends = np.nan_to_num([np.fmin.reduce(whole), np.fmax.reduce(whole)])
        fitted = cls(
            inputs,
            knots,
            scaled,
            of_residuals,
            of_outcomes,
            Extrapolation.fit(table, ends, mean + tamed, mean, counts),
            (float(mean.min() - rounding), float(mean.max() + rounding)),
            Support.fit(rows.y[counted], rows.mean[counted], tamed.std()),
        )
        at = _at_most(MOST_SCORED_ROWS, np.arange(len(y)), rng)
        quantiles = fitted.quantiles(features[at], mean[at], SCORED_LEVELS, units[at])
        # A few very wide rows would hold most of the loss, and make the posterior rough and slow to sample.
        widths = np.ptp(quantiles, axis=(1, 2))
        shares = 1 / (1 + widths / (widths.mean() or 1))
        coords = {"observed": ("row", y[at]), "row_weight": ("row", counts[at] * shares / shares.mean())}
        return fitted, xr.DataArray(quantiles, coords, ("row", "conditional", "level"))

    def quantiles(
        self, features: Any, mean: NDArray, levels: NDArray, own: NDArray | None = None
    ) -> NDArray[np.float64]:
        """Shaped (rows, conditionals, levels). ``levels`` and ``own`` are as in `QuantileForest`."""
        table = self.inputs.table(features)
        ranked = ranks(np.column_stack([table, mean]), self.knots)
        # A forest of outcomes is flat beyond the predictions that it saw, so there it moves with them.
        excess = (mean - np.clip(mean, *self.mean_range))[:, None]
        broad = excess + self.outcomes.quantiles(ranked, levels, own, BROAD_ROWS).clip(*self.support.bounds)
        scaled = mean[:, None] + self.scaled.quantiles(ranked, levels, own)
        if len(self.support.masses) and np.abs(levels - 0.5).max() > SCORED_LEVELS[-1] - 0.5 + 1e-9:
            # Rows at a mass have almost no scale, so the rare one that leaves it has a huge scaled residual.
            # The pool's loss does not see that tail, so it may reach no further than the outcomes' does.
            scored = mean[:, None] + self.scaled.quantiles(ranked, SCORED_LEVELS, own)
            scaled = scaled.clip(np.minimum(scored[:, :1], broad), np.maximum(scored[:, -1:], broad))
        each = [
            scaled,
            mean[:, None] + self.residuals.quantiles(ranked, levels, own),
            broad,
            excess + self.outcomes.quantiles(ranked, levels, own),
        ]

        error = self.extrapolation.error(table, mean)
        floor = self.support.floors(error > 0, np.minimum(mean, self.extrapolation.trend(table)))[
            :, None, None
        ]
        # Residuals smear a mass, such as one at zero, so all four take it from the outcomes.
        quantiles = np.maximum(self.support.with_masses(np.stack(each, axis=1), broad[:, None]), floor)
        far, added = quantiles[error > 0], error[error > 0, None, None] * ndtri(levels)
        median = far[..., levels == 0.5]
        quantiles[error > 0] = median + np.sign(added) * np.hypot(far - median, added)
        return np.maximum(quantiles, floor)


def _at_most(count: int, rows: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    return np.sort(rng.choice(rows, count, replace=False)) if len(rows) > count else rows


def _location_and_width(values: NDArray) -> NDArray[np.float64]:
    """Two waves over the values' ranks. Splits on them find changes of both, and heed no outlier."""
    angles = np.pi * (rankdata(values) - 0.5) / len(values)
    return np.column_stack([np.cos(angles), np.cos(2 * angles) / np.sqrt(2)])
