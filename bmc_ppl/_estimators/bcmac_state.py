"""What a BCMAC remembers of its rows, and how more rows change it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bmc_ppl._tables import discount_copies
from bmc_ppl.inference._bcmac import Summary, maximise_evidence, search_tiling, update_from_sums
from bmc_ppl.models._bcmac import Tiling, spread_rows

# The search sees at most this many rows, so no more need be kept for it.
KEPT_ROWS = 20_000
# Row weights whose mean is further from 1 than this factor are relative, not counts.
MOST_COPIES = 4
# In log marginal likelihood a row: a change of a hundredth of a percent in the noise.
TOLERANCE_PER_ROW = 1e-4


@dataclass(frozen=True, eq=False)
class Observations:
    X: NDArray[np.float64]
    y: NDArray[np.float64]
    weights: NDArray[np.float64]

    def take(self, index: Any) -> Self:
        return type(self)(self.X[index], self.y[index], self.weights[index])

    def in_units(self, unit: float) -> Self:
        return self if unit == 1 else replace(self, weights=self.weights / unit)

    def plus(self, more: Self) -> Self:
        return type(self)(np.r_[self.X, more.X], np.r_[self.y, more.y], np.r_[self.weights, more.weights])


@dataclass(frozen=True, eq=False)
class Settings:
    """The user's choices, with None for what the data should choose."""

    layers: int
    tiles: int | Sequence[int] | Tiling | None
    categorical: tuple[int, ...]
    mean: float | None
    variances: NDArray[np.float64] | None
    noise: float | None


@dataclass(frozen=True, eq=False)
class State:
    """A fit. ``summary`` is of ``y - mean``.

    Row weights are divided by ``weight_unit``. ``chosen_at`` is the weight of the rows that chose the
    variances, and ``copies`` their mean weight an observation, both in that unit.
    """

    tiling: Tiling
    mean: float
    variances: NDArray[np.float64]
    noise: float
    weights: NDArray[np.float64]
    covariance: NDArray[np.float64]
    summary: Summary
    weight_unit: float
    chosen_at: float
    copies: float
    rows: Observations | None


def learn(settings: Settings, rows: Observations) -> State:
    """Choose the tiling and the priors, and condition on the rows."""
    mean = float(rows.weights @ rows.y / rows.weights.sum() if settings.mean is None else settings.mean)
    sample, variances, noise = rows.take(spread_rows(len(rows.y), KEPT_ROWS)), None, None
    if isinstance(settings.tiles, Tiling):
        tiling = settings.tiles
    else:
        tiling = Tiling.over(rows.X, settings.layers, settings.tiles, settings.categorical, rows.weights)
    discounted, copies = discount_copies(sample.X, sample.y, sample.weights, tiling.categorical)
    unit = copies if settings.noise is None and max(copies, 1 / copies) > MOST_COPIES else 1.0
    if settings.tiles is None:
        tiling, variances, noise = search_tiling(tiling, sample.X, sample.y - mean, discounted)
    tiling, summary = _summarise(tiling, rows.in_units(unit), mean, None)
    kept = sample if len(rows.y) <= KEPT_ROWS else None
    if kept is None or np.array_equal(discounted, kept.weights):
        judged = summary.times(unit / copies)
    else:
        judged = _summarise(tiling, replace(kept, weights=discounted), mean, None)[1]
    variances, noise = _choose_variances(settings, tiling, judged, variances, noise)
    posterior = _solve(tiling, summary, variances, noise)
    return State(tiling, mean, variances, noise, *posterior, summary, unit, summary.rows, copies / unit, kept)


def extend(state: State, settings: Settings, rows: Observations) -> State:
    """Condition on more rows, choosing anew when they have doubled or are about to be forgotten."""
    doubled = state.summary.rows + rows.weights.sum() / state.weight_unit >= 2 * state.chosen_at
    kept = None if state.rows is None else state.rows.plus(rows)
    if kept is not None and (doubled or len(kept.y) > KEPT_ROWS):
        return learn(settings, kept)
    tiling, summary = _summarise(state.tiling, rows.in_units(state.weight_unit), state.mean, state.summary)
    if doubled:
        judged = summary.times(1 / state.copies)
        variances, noise = _choose_variances(settings, tiling, judged, state.variances, state.noise)
        state = replace(state, variances=variances, noise=noise, chosen_at=summary.rows)
    weights, covariance = _solve(tiling, summary, state.variances, state.noise)
    return replace(state, tiling=tiling, weights=weights, covariance=covariance, summary=summary, rows=kept)


def _summarise(
    tiling: Tiling, rows: Observations, mean: float, summary: Summary | None
) -> tuple[Tiling, Summary]:
    for batch in map(rows.take, tiling.batches(len(rows.y))):
        tiling, basis = tiling.visit(batch.X)
        more = Summary.of(basis, batch.y - mean, batch.weights)
        summary = more if summary is None else summary.plus(more)
    assert summary is not None
    return tiling, summary


def _choose_variances(
    settings: Settings, tiling: Tiling, summary: Summary, variances: NDArray | None, noise: float | None
) -> tuple[NDArray, float]:
    """The user's variances, and the best of the others from a starting point."""
    if settings.variances is not None:
        variances = np.full(len(tiling.grids), settings.variances)
        if settings.noise is not None:
            return variances, settings.noise
    evidence = maximise_evidence(
        summary,
        tiling.weight_grids,
        variances,
        settings.noise or noise,
        learn_variances=settings.variances is None,
        learn_noise=settings.noise is None,
        tolerance=float(np.clip(TOLERANCE_PER_ROW * summary.rows, 0.01, 1)),
    )
    return evidence.variances, evidence.noise


def _solve(tiling: Tiling, summary: Summary, variances: NDArray, noise: float) -> tuple[NDArray, NDArray]:
    root = np.sqrt(variances[tiling.weight_grids])
    posterior = update_from_sums(np.zeros(tiling.size), root, summary.gram / noise, summary.moment / noise)
    return posterior.mean, np.ascontiguousarray(posterior.covariance())
