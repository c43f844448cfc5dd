"""What a BCMAC remembers of its rows, and how more rows change it.

The model is ``weights ~ N(0, scale * typical_sd)`` and ``y ~ N(mean + H weights, sigma)``, with gamma priors
on whichever of ``scale`` and ``sigma`` the user left free. On few observations the two are integrated out. On
more, their posterior is so narrow that its mode serves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bmc_ppl._tables import discount_copies, weight_unit
from bmc_ppl.inference._bcmac import (
    Mixture,
    Summary,
    add_reserve,
    integrate_scales,
    maximise_evidence,
    search_tiling,
    update_from_sums,
)
from bmc_ppl.models._bcmac import Tiling, spread_rows

# The search sees at most this many rows, so no more need be kept for it.
KEPT_ROWS = 20_000
FEW_OBSERVATIONS = 200
# A shape of 2 keeps a scale away from 0, where a few rows would often put it.
PRIOR_SHAPE = 2
# Row weights are uneven if capping each observation at the mean weight leaves less than this share.
EVEN_SHARE = 0.75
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
        tiling = add_reserve(tiling, X) if few else tiling
    tiling, summary = _summarise(tiling, rows, mean, None)
    empty = np.empty(0)
    state = State(
        tiling, mean, empty, 0, empty, empty, summary, unit, summary.rows, copies, kept, len(rows.y), whole
    )
    state = replace(state, noise_share=None if settings.noise else 1.0)
    if few and (settings.variances is None or settings.noise is None):
        return _integrate(state, settings, None if even else capped)
    if not even:
        judged = _summarise(tiling, replace(sample, weights=capped), mean, None)[1]
        variances, noise = _choose_variances(settings, tiling, judged, variances, noise)
    state = _choose_mode(state, settings, variances, noise)
    return _solve(state if even else replace(state, noise=noise, noise_share=state.noise / noise))


def extend(state: State, settings: Settings, rows: Observations) -> State:
    """Condition on more rows, choosing anew when they have doubled or are about to be forgotten."""
    total = state.summary.rows * state.weight_unit + rows.weights.sum()
    count, whole = state.row_count + len(rows.y), state.whole and bool((rows.weights % 1 == 0).all())
    unit = 1.0 if whole else total / count  # `weight_unit` of all the batches' weights.
    doubled, chosen_at = (
        total >= 2 * state.chosen_at * state.weight_unit,
        state.chosen_at * state.weight_unit / unit,
    )
    kept = None if state.rows is None else state.rows.plus(rows)
    if kept is not None and (doubled or len(kept.y) > KEPT_ROWS or whole != state.whole):
        return learn(settings, kept)
    if kept is not None and state.mixture is not None:
        again = learn(replace(settings, tiles=state.tiling, mean=state.mean), kept)
        return learn(settings, kept) if again.mixture is None else replace(again, chosen_at=chosen_at)

    earlier, settled = state.summary.times(state.weight_unit / unit), _is_settled(state)
    tiling, summary = _summarise(state.tiling, rows.in_units(unit), state.mean, earlier)
    copies = state.copies if whole == state.whole else 1.0
    state = replace(state, tiling=tiling, summary=summary, rows=kept, chosen_at=chosen_at)
    state = replace(state, row_count=count, whole=whole, weight_unit=unit, copies=copies)
    if doubled:
        state = replace(state, chosen_at=summary.rows, noise_share=None if settings.noise else 1.0)
    elif _is_settled(state := _solve(state)) or not settled:
        return state
    share = state.noise_share or 1.0
    state = _choose_mode(state, settings, state.variances, state.noise * share)
    return _solve(replace(state, noise=state.noise / share))


def _is_settled(state: State) -> bool:
    """Whether a free noise is within a posterior standard deviation of its mode. At its floor it is not."""
    summary = state.summary
    left = (summary.squares - state.weights @ summary.moment) / summary.rows
    tolerance = np.sqrt(2 * state.discount / summary.rows)
    return state.noise_share is None or abs(left / (state.noise * state.noise_share) - 1) < tolerance


def spread(summary: Summary) -> float:
    """The targets' root mean square, which is the mode of the noise's prior."""
    return float(np.sqrt(summary.squares / summary.rows) or np.finfo(float).eps)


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
    settings: Settings,
    tiling: Tiling,
    summary: Summary,
    variances: NDArray | None = None,
    noise: float | None = None,
    *,
    priors: bool = False,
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
        priors=priors,
        tolerance=float(np.clip(TOLERANCE_PER_ROW * summary.rows, 0.01, 1)),
    )
    return evidence.variances, evidence.noise


def _choose_mode(state: State, settings: Settings, variances: NDArray | None, noise: float | None) -> State:
    judged = state.summary.times(1 / state.discount)
    variances, noise = _choose_variances(settings, state.tiling, judged, variances, noise)
    typical_sd = np.sqrt(variances) if settings.variances is None else None
    return replace(state, variances=variances, noise=noise, typical_sd=typical_sd)


def _solve(state: State) -> State:
    root, summary = np.sqrt(state.variances[state.tiling.weight_grids]), state.summary
    noise = state.noise * (state.noise_share or 1) * state.discount
    posterior = update_from_sums(np.zeros(len(root)), root, summary.gram / noise, summary.moment / noise)
    return replace(state, weights=posterior.mean, covariance=np.ascontiguousarray(posterior.covariance()))


def _integrate(state: State, settings: Settings, capped: NDArray | None) -> State:
    """The posterior of few rows. ``capped`` are their weights with the heavy ones cut, if they are uneven."""
    assert state.rows is not None
    tiling, y = state.tiling, state.rows.y - state.mean
    basis, counts = tiling.basis(state.rows.X), state.rows.weights / (state.weight_unit * state.discount)
    judged = state.summary.times(1 / state.discount) if capped is None else Summary.of(basis, y, capped)
    typical_sd = np.sqrt(_choose_variances(settings, tiling, judged, priors=True)[0])
    free = np.array([settings.variances is None, settings.noise is None])
    priors = free[:, None] * [[PRIOR_SHAPE, rate, 1] for rate in (PRIOR_SHAPE, 1 / spread(state.summary))]
    root, sigma = typical_sd[tiling.weight_grids], np.sqrt(settings.noise or 1)
    mixture = integrate_scales(root, basis, y, sigma, counts, priors)
    if capped is not None:
        fair = integrate_scales(root, basis, y, sigma, capped, priors)
        share = np.mean(mixture.scales[:, 1] ** 2) / np.mean(fair.scales[:, 1] ** 2)
        mixture, state = (
            integrate_scales(root, basis, y, share**0.5, counts, priors),
            replace(state, noise_share=share),
        )
    # From here on the second scale is a new observation's noise, whether that was given or not.
    new = Mixture(mixture.scales * [1, sigma], *mixture[1:3], mixture.values * sigma**2, mixture.fitted)
    (weights, covariance), (scale, noise) = new.moments(), (new.scales**2).mean(axis=0)
    return replace(
        state,
        variances=scale * typical_sd**2,
        noise=float(noise),
        weights=weights,
        covariance=covariance,
        typical_sd=typical_sd if free[0] else None,
        mixture=tuple(new),
    )
