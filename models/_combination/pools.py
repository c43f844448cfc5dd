"""Pools: how a weighted mean of the members' predictions becomes a distribution for the outcome.

A pool is one class, with its priors and formulas. The formulas take an array namespace, ``xp``, so the
model (PyTensor) and its predictions (NumPy) share them. Leading axes broadcast, and may hold draws.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from .predictions import Predictions

type Array = Any


def weighted_mean(
    features: TensorVariable, mask: TensorVariable | None, weights: TensorVariable
) -> TensorVariable:
    """Average (rows, members, ...) over the members that count. Weights are (members,) or (rows, members)."""
    if mask is not None:
        weights = mask * weights
        weights = weights / weights.sum(axis=1, keepdims=True)
    if weights.ndim == 1 and features.ndim == 2:
        return features @ weights
    return (features * (weights[..., None] if features.ndim == 3 else weights)).sum(axis=1)


@dataclass(frozen=True)
class Parameter:
    """An input of a pool. Left out of a model, it is 1 if it is positive, and otherwise 0."""

    positive: bool = False  # samplers and summaries then work on its logarithm
    shape: tuple[int, ...] = ()  # -1 stands for the number of classes


@dataclass(frozen=True)
class PoolOptions:
    """As in `combination`."""

    sharpness: Any = None
    offset_scale: float = 0.0
    slope_scale: float = 0.0
    noise_trend: float = 0.0

    def check(self, pool: "Pool") -> None:
        if "sharpness" not in pool.parameters and (self.sharpness is not None or self.offset_scale):
            raise ValueError("`sharpness` and `offset_scale` need `pool='sharpened'` or `pool='geometric'`.")
        if "noise_trend" not in pool.parameters and (self.slope_scale or self.noise_trend):
            raise ValueError("`slope_scale` and `noise_trend` need predicted means and `noise`.")
        if not (isinstance(self.sharpness, TensorVariable | None) or 0 < self.sharpness < np.inf):
            raise ValueError(f"`sharpness` must be a positive number, not {self.sharpness!r}.")
        for option, scale in vars(self).items():
            if option != "sharpness" and not 0 <= scale < np.inf:
                raise ValueError(f"`{option}` must be 0 or a positive number, not {scale!r}.")


@dataclass(frozen=True)
class Pool:
    """What every pool states. ``parameters`` are its inputs beside the weights, in order."""

    parameters: ClassVar[dict[str, Parameter]] = {}
    outcome_ndim: ClassVar[int] = 0

    def add_parameters(self, name: str, given: Predictions, options: PoolOptions) -> list[TensorVariable]:
        """Add their priors to the current model, each as ``{name}_{parameter}``."""
        return []

    def features(self, xp: ModuleType, predictions: Array) -> Array:
        """What is averaged."""
        return predictions

    def prediction(self, xp: ModuleType, mean: Array, *parameters: Array) -> Array:
        """The outcome's expected value, or its class probabilities, from the weighted mean of `features`."""
        return mean

    def as_one_draw(self, weights: Array, *parameters: Array) -> list[Array] | None:
        """Weights and parameters whose `prediction` is the mean of these draws', if any such exist."""
        return None

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        raise NotImplementedError

    def logp(
        self, value: Array, predictions: Array, mask: Array, weights: Array, *parameters: Array
    ) -> TensorVariable:
        mean = weighted_mean(self.features(pt, predictions), mask, weights)
        return pm.logp(self.distribution(mean, *parameters), value, warn_rvs=False)


@dataclass(frozen=True)
class DensityPool(Pool):
    """A mixture of pointwise densities. They name no outcome, so the outcome is an empty vector."""

    outcome_ndim = 1

    def shifted(self, xp: ModuleType, log_density: Array, mask: Array) -> tuple[Array, Array]:
        """Log densities relative to each row's largest, and that largest."""
        counted = log_density if mask is None else xp.where(mask > 0, log_density, -np.inf)
        shift = counted.max(axis=1)
        return counted - shift[:, None], shift

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        return pm.Normal.dist(shape=(mean.shape[0], 0), **kwargs)

    def logp(
        self, value: Array, predictions: Array, mask: Array, weights: Array, *parameters: Array
    ) -> TensorVariable:
        relative, shift = self.shifted(pt, predictions, mask)
        return pt.log(weighted_mean(pt.exp(relative), mask, weights)) + shift
