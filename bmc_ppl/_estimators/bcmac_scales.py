"""A BCMAC's posterior on a given tiling.

The model is ``weights ~ N(0, scale * typical_sd)`` and ``y ~ N(mean + H weights, sigma)``, with gamma priors
on whichever of ``scale`` and ``sigma`` the user left free. On few observations the two are integrated out. On
more, their posterior is so narrow that its mode serves.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._bcmac import Mixture, Summary, integrate_scales, maximise_evidence, update_from_sums
from bmc_ppl.models._bcmac import Tiling

if TYPE_CHECKING:
    from .bcmac_state import Settings, State

# A shape of 2 keeps a scale away from 0, where a few rows would often put it.
PRIOR_SHAPE = 2
# In log marginal likelihood a row: a change of a hundredth of a percent in the noise.
TOLERANCE_PER_ROW = 1e-4


def spread(summary: Summary) -> float:
    """The targets' root mean square, which is the mode of the noise's prior."""
    return float(np.sqrt(summary.squares / summary.rows) or np.finfo(float).eps)


def choose_variances(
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


def choose_mode(state: State, settings: Settings, variances: NDArray | None, noise: float | None) -> State:
    judged = state.summary.times(1 / state.discount)
    variances, noise = choose_variances(settings, state.tiling, judged, variances, noise)
    typical_sd = np.sqrt(variances) if settings.variances is None else None
    return replace(state, variances=variances, noise=noise, typical_sd=typical_sd)


def solve(state: State) -> State:
    root, summary = np.sqrt(state.variances[state.tiling.weight_grids]), state.summary
    noise = state.noise * (state.noise_share or 1) * state.discount
    posterior = update_from_sums(np.zeros(len(root)), root, summary.gram / noise, summary.moment / noise)
    return replace(state, weights=posterior.mean, covariance=np.ascontiguousarray(posterior.covariance()))


def integrate(state: State, settings: Settings, capped: NDArray | None) -> State:
    """The posterior of few rows. ``capped`` are their weights with the heavy ones cut, if they are uneven."""
    assert state.rows is not None
    tiling, y = state.tiling, state.rows.y - state.mean
    basis, counts = tiling.basis(state.rows.X), state.rows.weights / (state.weight_unit * state.discount)
    judged = state.summary.times(1 / state.discount) if capped is None else Summary.of(basis, y, capped)
    typical_sd = np.sqrt(choose_variances(settings, tiling, judged, priors=True)[0])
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


def is_settled(state: State) -> bool:
    """Whether a free noise is within a posterior standard deviation of its mode. At its floor it is not."""
    summary = state.summary
    left = (summary.squares - state.weights @ summary.moment) / summary.rows
    tolerance = np.sqrt(2 * state.discount / summary.rows)
    return state.noise_share is None or abs(left / (state.noise * state.noise_share) - 1) < tolerance
