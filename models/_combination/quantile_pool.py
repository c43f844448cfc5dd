"""A pool of predicted quantiles, scored by the pinball loss."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import precomputed

from .loss_scale import loss_scale
from .pools import Array, Parameter, Pool, PoolOptions, weighted_mean
from .predictions import Predictions

SPREAD_SCALE = 0.5
# The loss's corner is rounded over this share of the mean loss, so that it has a curvature.
ROUNDING = 0.1


@dataclass(frozen=True)
class QuantilePool(Pool):
    """``q = centre + spread (sum_j w_j q_j - centre)``, where ``centre`` is the pooled median.

    Each member's quantiles are sorted first, so the pool's never cross. A row's log likelihood is minus its
    pinball loss, averaged over the levels, over ``loss_scale``. That gives a generalised posterior.
    """

    parameters: ClassVar = {
        "spread": Parameter(positive=True),
        "loss_scale": Parameter(positive=True),
        "rounding": Parameter(positive=True),
        "levels": Parameter(shape=(-1,)),
    }

    def add_parameters(self, name: str, given: Predictions, options: PoolOptions) -> list[TensorVariable]:
        levels, level = np.array(given.classes), given.dimension(pm.modelcontext(None), name, "class")
        scale, loss = _calibrate(given, levels)
        if isinstance(options.loss_scale, TensorVariable):
            scale = options.loss_scale
        elif options.loss_scale is None and given.learnt:
            raise ValueError("Quantiles that depend on unknowns need `loss_scale`, such as their mean loss.")
        else:
            scale = pm.Data(f"{name}_loss_scale", np.asarray(options.loss_scale or scale, dtype=float))
        if options.spread_scale is None or options.uses("spread_scale"):
            prior = SPREAD_SCALE if options.spread_scale is None else options.spread_scale
            spread = pm.LogNormal(f"{name}_spread", 0.0, prior)
        else:
            spread = pm.Data(f"{name}_spread", np.ones(()))
        rounding = (
            ROUNDING * scale if given.learnt else pm.Data(f"{name}_rounding", np.array(ROUNDING * loss))
        )
        return [spread, scale, rounding, pm.Data(f"{name}_levels", levels, dims=level)]

    def features(self, xp: ModuleType, predictions: Array) -> Array:
        return xp.sort(predictions, axis=-1)

    def prediction(self, xp: ModuleType, mean: Array, *parameters: Array) -> Array:
        """The pooled quantiles."""
        spread, levels = parameters[0], parameters[3]
        centre = _median(xp, mean, levels)[..., None]
        return centre + spread[..., None] * (mean - centre)

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        """Draws follow straight lines through the quantiles on a normal probability plot, tails included."""
        quantiles, scores = self.prediction(pt, mean.T, *parameters), pm.math.probit(parameters[3])
        rng, normal = pm.Normal.dist(shape=quantiles.shape[:1], **kwargs)
        shares, gaps = (normal[:, None] - scores[:-1]) / pt.diff(scores), pt.arange(scores.shape[0] - 1)
        shares = pt.switch(gaps > 0, pt.maximum(shares, 0), shares)
        shares = pt.switch(gaps < gaps.shape[0] - 1, pt.minimum(shares, 1), shares)
        return rng, floatX(quantiles[:, 0] + (shares * pt.diff(quantiles)).sum(axis=1))

    def logp(
        self, value: Array, predictions: Array, mask: Array, weights: Array, *parameters: Array
    ) -> TensorVariable:
        spread, scale, rounding, levels = parameters
        errors = self.features(pt, predictions) - value[:, None, None]
        centre = weighted_mean(_median(pt, errors, levels), mask, weights)
        excess = centre + spread * (weighted_mean(errors, mask, weights) - centre)
        losses = pt.sqrt(excess**2 + rounding**2) / 2 + precomputed(0.5 - levels[:, None]) * excess
        return -losses.sum(axis=0) / (levels.shape[0] * scale)


def _median(xp: ModuleType, quantiles: Array, levels: Array) -> Array:
    """Interpolated along the last axis. If all levels are on one side of it, the nearest stands for it."""
    shares = xp.clip((0.5 - levels[..., :-1]) / xp.diff(levels), 0, 1)
    return quantiles[..., 0] + (shares * xp.diff(quantiles)).sum(axis=-1)


def _calibrate(given: Predictions, levels: NDArray) -> tuple[float, float]:
    assert given.y is not None
    quantiles, rows = np.sort(given.values), len(given.y)
    centres = _median(np, quantiles, levels)
    mask = np.ones(centres.shape, dtype=bool) if given.mask is None else given.mask
    counts = np.ones(rows) if given.row_weights is None else given.row_weights
    quantiles -= centres[..., None]
    return loss_scale((centres - given.y[:, None]) * mask, quantiles, mask, counts, levels)


def check_levels(levels: Any) -> list[float]:
    try:
        values = np.asarray(levels, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`levels` must hold numbers: {error}") from error
    if values.ndim != 1 or not len(values) or not (np.diff(values, prepend=0, append=1) > 0).all():
        raise ValueError(f"`levels` must increase, and lie between 0 and 1; got {values.tolist()}.")
    return values.tolist()
