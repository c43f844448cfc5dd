"""Distributions of the outcome around a combined prediction: the members of the regressor's second pool."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from .extrapolation import Extrapolation
from .forest_inputs import ForestInputs, rank_knots, ranks
from .quantile_forest import Sample, forest_quantiles, grow, sample_quantiles

# Whether each forest holds residuals or outcomes, and the fewest rows that it grows a leaf on.
FORESTS = {
    "broad_residuals": (True, 20),
    "local_residuals": (True, 3),
    "broad_outcomes": (False, 10),
    "local_outcomes": (False, 3),
}
NAMES = ["all_residuals", *FORESTS]
SCORED_LEVELS = np.array([0.025, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.975])
MOST_ROWS = 10_000
# Zero is a bound if this many outcomes are 0, or would have been negative under noise that ignored it.
ROWS_AT_BOUND = 3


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


@dataclass(frozen=True)
class Conditionals:
    """The quantiles of all the held-out residuals, and of four forests of similar rows.

    An outcome that was never negative has a ``floor`` of 0. It is lifted for a row beyond the data whose
    trend falls below ``floor_holds_above``, which is minus infinity if the outcome presses against zero.
    """

    inputs: ForestInputs
    knots: list[NDArray[np.float64]]
    forests: dict[str, dict[str, NDArray]]
    extrapolation: Extrapolation
    mean_range: tuple[float, float]
    floor: float
    floor_holds_above: float

    @classmethod
    def fit(cls, rows: HeldOut, rng: np.random.Generator) -> tuple[Self, xr.DataArray]:
        """Also their (row, conditional, level) quantiles for training rows, each without its own unit."""
        used = np.flatnonzero(np.isfinite(rows.mean) & (rows.counts > 0))
        if len(used) > MOST_ROWS:
            used = np.sort(rng.choice(used, MOST_ROWS, replace=False))
        y, mean, counts = rows.y[used], rows.mean[used], rows.counts[used]
        residuals, units = y - mean, pd.factorize(rows.units[used])[0]
        inputs = ForestInputs.fit(rows.features[used], rows.categorical, mean, rankdata(np.abs(residuals)))
        whole = inputs.table(rows.features[rows.counts > 0])
        ends = np.nan_to_num([np.fmin.reduce(whole), np.fmax.reduce(whole)])
        table = inputs.table(rows.features[used])
        knots = rank_knots(np.column_stack([table, mean]))
        ranked, forests, left_out = ranks(np.column_stack([table, mean]), knots), {}, {}
        for name, (of_residuals, leaf) in FORESTS.items():
            sample = Sample(residuals if of_residuals else y, counts, units)
            forests[name], unseen = grow(ranked, _location_and_width(sample.values), sample, leaf, rng)
            left_out[name] = (unseen, units)

        tamed = np.clip(residuals, *np.quantile(residuals, [0.01, 0.99]))
        fitted = cls(
            inputs,
            knots,
            forests,
            Extrapolation.fit(table, ends, mean + tamed, mean, counts),
            (float(mean.min()), float(mean.max())),
            0.0 if rows.y[rows.counts > 0].min() >= 0 else -np.inf,
            -np.inf if _presses_on_zero(y, mean) else float(mean.min() - 2 * tamed.std()),
        )
        coords = {"conditional": NAMES, "level": SCORED_LEVELS, "observed": ("row", y)}
        quantiles = fitted.quantiles(rows.features[used], mean, SCORED_LEVELS, left_out)
        scored = xr.DataArray(quantiles, coords, ("row", "conditional", "level"))
        return fitted, scored if (counts == 1).all() else scored.assign_coords(row_weight=("row", counts))

    def quantiles(
        self, features: Any, mean: NDArray, levels: NDArray, left_out: dict[str, Any] | None = None
    ) -> NDArray[np.float64]:
        """Shaped (rows, conditionals, levels). ``levels`` increase and hold 0.5."""
        table = self.inputs.table(features)
        ranked = ranks(np.column_stack([table, mean]), self.knots)
        residuals = Sample(*(self.forests["broad_residuals"][field] for field in Sample._fields))
        each = [mean[:, None] + sample_quantiles(residuals, levels)]
        # A forest of outcomes is flat beyond the predictions that it saw, so there it moves with them.
        excess = mean - np.clip(mean, *self.mean_range)
        for name, (of_residuals, _) in FORESTS.items():
            found = forest_quantiles(self.forests[name], ranked, levels, left_out[name] if left_out else None)
            each.append(found + (mean if of_residuals else excess)[:, None])
        quantiles = np.stack(each, axis=1)

        error = self.extrapolation.error(table, mean)
        falls = np.minimum(mean, self.extrapolation.trend(table)) < self.floor_holds_above
        floor = np.where((error > 0) & falls, -np.inf, self.floor)[:, None, None]
        # Residuals smear a mass at zero, so they all take it from a forest of outcomes.
        quantiles = np.where(quantiles[:, [NAMES.index("broad_outcomes")]] <= floor, floor, quantiles)
        far, added = quantiles[error > 0], error[error > 0, None, None] * ndtri(levels)
        median = far[..., levels == 0.5]
        quantiles[error > 0] = median + np.sign(added) * np.hypot(far - median, added)
        return np.maximum(quantiles, floor)


def _location_and_width(values: NDArray) -> NDArray[np.float64]:
    """Two waves over the values' ranks. Splits on them find changes of both, and heed no outlier."""
    angles = np.pi * (rankdata(values) - 0.5) / len(values)
    return np.column_stack([np.cos(angles), np.cos(2 * angles) / np.sqrt(2)])


def _presses_on_zero(y: NDArray, mean: NDArray) -> bool:
    """Whether zero is a bound of the outcome, which has not merely happened to stay above it."""
    residuals, count = y - mean, len(y)
    would_be_negative = np.searchsorted(np.sort(residuals), -mean).mean()
    sizes, places = ((rankdata(values) - (count + 1) / 2) / count for values in (np.abs(residuals), mean))
    # Spearman's correlation, in standard errors.
    noise_shrinks_with_mean = 12 * (sizes @ places) / np.sqrt(count) > 3
    return bool(max((y == 0).sum(), would_be_negative) >= ROWS_AT_BOUND or noise_shrinks_with_mean)
