"""What a BCMAC remembers of its rows, and how more rows change it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bmc_ppl._tables import discount_copies, weight_unit
from bmc_ppl.inference._bcmac import (
    Summary,
    add_undetected_grids,
    search_tiling,
)
from bmc_ppl.models._bcmac import Tiling, spread_rows

from .bcmac_scales import choose_mode, choose_variances, integrate, is_settled, solve

# The search sees at most this many rows, so no more need be kept for it.
KEPT_ROWS = 20_000
FEW_OBSERVATIONS = 200
# Row weights are uneven if capping each observation at the mean weight leaves less than this share.
EVEN_SHARE = 0.75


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
    without_ids: Callable[[NDArray], NDArray]
    mean: float | None
    variances: NDArray[np.float64] | None
    noise: float | None


@dataclass(frozen=True, eq=False)
class State:
    """A fit. ``summary`` is of ``y - mean``, and ``variances`` and ``noise`` are posterior means or modes.

    ``summary`` and ``chosen_at``, the weight of the rows that made the last choices, count ``weight_unit`` as
    one row. That unit comes from the ``row_count`` and from whether all weights are ``whole``. In it,
    ``copies`` is an observation's mean weight.

    ``typical_sd`` is None if the weights' scale is fixed, and ``noise_share`` if the noise is. Heavy rows are
    fitted more closely than new ones will be, and ``noise_share`` is the share of the noise variance that is
    left in the weighted rows. ``mixture`` holds the fields of a `Mixture`, on few observations.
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
    row_count: float
    whole: bool
    typical_sd: NDArray[np.float64] | None = None
    noise_share: float | None = None
    mixture: tuple[NDArray, ...] | None = None

    @property
    def discount(self) -> float:
        """Copies say nothing more about the noise, so they count as one observation unless it is known."""
        return 1.0 if self.noise_share is None else self.copies

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # Files of versions 1 and 2 took the scales as known, which is what the fields' defaults say.
        earlier = {"row_count": fields["summary"].rows, "whole": fields["weight_unit"] == 1}
        vars(self).update(earlier | fields)


def learn(settings: Settings, rows: Observations) -> State:
    """Choose the tiling and the priors, and condition on the rows."""
    mean = float(rows.weights @ rows.y / rows.weights.sum() if settings.mean is None else settings.mean)
    sample, unit = rows.take(spread_rows(len(rows.y), KEPT_ROWS)), weight_unit(rows.weights)
    kept, whole = sample if len(rows.y) <= KEPT_ROWS else None, bool((rows.weights % 1 == 0).all())
    rows, X, variances, noise = rows.in_units(unit), settings.without_ids(sample.X), None, None
    if not isinstance(tiling := settings.tiles, Tiling):
        inputs = settings.without_ids(rows.X)
        tiling = Tiling.over(inputs, settings.layers, tiling, settings.categorical, rows.weights)
    capped, copies = discount_copies(X, sample.y, sample.weights / unit, tiling.categorical)
    even = (
        kept is None or settings.noise is not None or capped.sum() * copies >= EVEN_SHARE * rows.weights.sum()
    )
    copies *= rows.weights.mean() / (sample.weights.mean() / unit)
    if not even:
        # A few heavy rows leave all the others far below the cap, which would understate how many they are.
        capped = discount_copies(X, sample.y, capped, tiling.categorical)[0]
    discount = copies if settings.noise is None else 1.0
    few = kept is not None and round(rows.weights.sum() / discount, 6) < FEW_OBSERVATIONS
    if settings.tiles is None:
        tiling, variances, noise = search_tiling(tiling, X, sample.y - mean, capped)
        tiling = add_undetected_grids(tiling, X) if few else tiling
    tiling, summary = _summarise(tiling, rows, mean, None)
    empty = np.empty(0)
    state = State(
        tiling, mean, empty, 0, empty, empty, summary, unit, summary.rows, copies, kept, len(rows.y), whole
    )
    state = replace(state, noise_share=None if settings.noise else 1.0)
    if few and (settings.variances is None or settings.noise is None):
        return integrate(state, settings, None if even else capped)
    if even:
        return solve(choose_mode(state, settings, variances, noise))
    judged = _summarise(tiling, replace(sample, weights=capped), mean, None)[1]
    variances, fair = choose_variances(settings, tiling, judged, variances, noise)
    state = choose_mode(state, settings, variances, fair)
    return solve(replace(state, noise=fair, noise_share=state.noise / fair))


def extend(state: State, settings: Settings, rows: Observations) -> State:
    """Condition on more rows, choosing anew when they have doubled or are about to be forgotten."""
    total = state.summary.rows * state.weight_unit + rows.weights.sum()
    count, whole = state.row_count + len(rows.y), state.whole and bool((rows.weights % 1 == 0).all())
    unit = 1.0 if whole else total / count  # `weight_unit` of all the batches' weights.
    chosen_at = state.chosen_at * state.weight_unit / unit
    doubled = total >= 2 * state.chosen_at * state.weight_unit
    kept = None if state.rows is None else state.rows.plus(rows)
    if kept is not None and (doubled or len(kept.y) > KEPT_ROWS or whole != state.whole):
        return learn(settings, kept)
    if kept is not None and state.mixture is not None:
        again = learn(replace(settings, tiles=state.tiling, mean=state.mean), kept)
        return learn(settings, kept) if again.mixture is None else replace(again, chosen_at=chosen_at)

    earlier, settled = state.summary.times(state.weight_unit / unit), is_settled(state)
    tiling, summary = _summarise(state.tiling, rows.in_units(unit), state.mean, earlier)
    copies = state.copies if whole == state.whole else 1.0
    state = replace(state, tiling=tiling, summary=summary, rows=kept, chosen_at=chosen_at)
    state = replace(state, row_count=count, whole=whole, weight_unit=unit, copies=copies)
    if doubled:
        state = replace(state, chosen_at=summary.rows, noise_share=None if settings.noise else 1.0)
    elif is_settled(state := solve(state)) or not settled:
        return state
    share = state.noise_share or 1.0
    state = choose_mode(state, settings, state.variances, state.noise * share)
    return solve(replace(state, noise=state.noise / share))


def _summarise(
    tiling: Tiling, rows: Observations, mean: float, summary: Summary | None
) -> tuple[Tiling, Summary]:
    for batch in map(rows.take, tiling.batches(len(rows.y))):
        tiling, basis = tiling.visit(batch.X)
        more = Summary.of(basis, batch.y - mean, batch.weights)
        summary = more if summary is None else summary.plus(more)
    assert summary is not None
    return tiling, summary
