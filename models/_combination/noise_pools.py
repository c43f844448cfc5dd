"""Pools of predicted means, with noise around them."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import labelled_dimension

from .pools import Array, Parameter, Pool, PoolOptions, is_constant, prior_sd
from .predictions import Predictions

TREND_POWERS = [1, 2, 3]
# Of the outcome's spread. Without it, a member with no error would drive the noise scale to zero.
NOISE_FLOOR = 1e-6


@dataclass(frozen=True)
class NormalPool(Pool):
    """``y ~ Normal(centre + slope (sum_j w_j f_j - centre), scale)``.

    The log scale is a bounded cubic in that mean. ``reference`` holds the outcome's centre and spread.
    """

    parameters: ClassVar = {
        "sigma": Parameter(positive=True),
        "noise_trend": Parameter(shape=(len(TREND_POWERS),)),
        "reference": Parameter(shape=(2,)),
        "slope": Parameter(positive=True),
    }

    def add_parameters(self, name: str, given: Predictions, options: PoolOptions) -> list[TensorVariable]:
        centre, spread, best_error = _typical_values(given)
        sigma = pm.LogNormal(f"{name}_sigma", np.log(best_error), 1.5)
        trend, slope = pt.constant(floatX(np.zeros(len(TREND_POWERS)))), pt.constant(floatX(1))
        if options.uses("noise_trend"):
            model = pm.modelcontext(None)
            power = labelled_dimension(
                model, model.name_for(f"{name}_power"), TREND_POWERS, len(TREND_POWERS)
            )
            sd = prior_sd(f"{name}_noise_trend", options.noise_trend)
            trend = pm.Normal(f"{name}_noise_trend", 0.0, sd, dims=power)
        if options.uses("slope_scale"):
            slope = pm.LogNormal(f"{name}_slope", 0.0, prior_sd(f"{name}_slope", options.slope_scale))
        return [sigma, trend, pm.Data(f"{name}_reference", np.array([centre, 2 * spread])), slope]

    def prediction(self, xp: ModuleType, mean: Array, *parameters: Array) -> Array:
        reference, slope = parameters[2:4]
        if is_constant(slope, 1):
            return mean
        return mean + (slope - 1) * (mean - reference[..., 0])

    def as_one_draw(self, weights: Array, *parameters: Array) -> list[Array]:
        return [np.average(weights, axis=0, weights=parameters[3]), *(x.mean(axis=0) for x in parameters)]

    def scale(self, xp: ModuleType, prediction: Array, *parameters: Array) -> Array:
        sigma, trend, reference = parameters[:3]
        if is_constant(trend, 0):
            return sigma + NOISE_FLOOR * reference[..., 1]
        # Squashing the prediction into (-1, 1) keeps the scale finite far from the data.
        standard = (prediction - reference[..., 0]) / reference[..., 1]
        level = standard / xp.sqrt(1 + standard**2)
        change = level * (trend[..., 0] + level * (trend[..., 1] + level * trend[..., 2]))
        return sigma * xp.exp(change) + NOISE_FLOOR * reference[..., 1]

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        mu = self.prediction(pt, mean, *parameters)
        return pm.Normal.dist(mu=mu, sigma=self.scale(pt, mu, *parameters), **kwargs)


@dataclass(frozen=True)
class StudentPool(NormalPool):
    """The same with Student-t noise."""

    parameters: ClassVar = {**NormalPool.parameters, "nu": Parameter(positive=True)}

    def add_parameters(self, name: str, given: Predictions, options: PoolOptions) -> list[TensorVariable]:
        return [*super().add_parameters(name, given, options), pm.LogNormal(f"{name}_nu", np.log(8.0), 1.0)]

    def scale(self, xp: ModuleType, prediction: Array, *parameters: Array) -> Array:
        # This factor makes sigma and nu orthogonal, which any sampler gains from.
        sigma, *rest, nu = parameters
        return super().scale(xp, prediction, sigma * nu / (nu + 1), *rest)

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        mu = self.prediction(pt, mean, *parameters)
        return pm.StudentT.dist(nu=parameters[-1], mu=mu, sigma=self.scale(pt, mu, *parameters), **kwargs)


NOISE_POOLS = {"normal": NormalPool(), "student": StudentPool()}


def _typical_values(given: Predictions) -> tuple[float, float, float]:
    """The outcome's centre and spread, and the best member's error."""
    assert given.y is not None
    counts = np.ones(len(given.y)) if given.row_weights is None else given.row_weights
    centre = _median(given.y, counts)
    spread = _typical_size(given.y - centre, counts) or abs(centre) or 1.0
    if given.learnt:
        # Their error is unknown, and a prior must not depend on initial values.
        return centre, spread, spread
    mask = np.ones(given.values.shape, dtype=bool) if given.mask is None else given.mask
    errors = [
        _typical_size(predicted - given.y, counts * counted)
        for predicted, counted in zip(given.values.T, mask.T, strict=True)
    ]
    return centre, spread, min((error for error in errors if error > 0), default=spread)


def _median(values: NDArray, counts: NDArray) -> float:
    return float(np.quantile(values, 0.5, weights=counts, method="inverted_cdf")) if counts.any() else 0.0


def _typical_size(values: NDArray, counts: NDArray) -> float:
    """The median absolute value, of those that are not zero."""
    return _median(np.abs(values), counts * (values != 0))
