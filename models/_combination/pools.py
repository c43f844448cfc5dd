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
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import precomputed, stop_gradient

from .predictions import Predictions

type Array = Any


def weighted_sum(
    features: TensorVariable, mask: TensorVariable | None, weights: TensorVariable
) -> TensorVariable:
    """Sum (rows, members) to (rows,), or (rows, members, classes) to (classes, rows), where ``mask`` is True.

    Weights are (members,) or (rows, members). Rows come last, because long inner loops are the fast ones.
    """
    if mask is not None:
        features = pt.switch(pt.shape_padright(mask, features.ndim - 2), features, 0)
    features = features.astype(weights.dtype)
    if weights.ndim == 2:
        by_row = weights if features.ndim == 2 else weights[:, None]
        return (precomputed(pt.moveaxis(features, 1, -1)) * by_row).sum(axis=-1).T
    table = precomputed(pt.moveaxis(features, 0, -1))
    if table.ndim == 2:
        return weights @ table
    return (weights @ table.reshape((table.shape[0], -1))).reshape(table.shape[1:])


def weighted_mean(
    features: TensorVariable, mask: TensorVariable | None, weights: TensorVariable
) -> TensorVariable:
    """`weighted_sum`, with each row's weights renormalised over the members that count."""
    return renormalised(weighted_sum(features, mask, weights), mask, weights)


def renormalised(
    total: TensorVariable, mask: TensorVariable | None, weights: TensorVariable
) -> TensorVariable:
    """Divide by the weight that counts in each row. Weights that vary may have any scale in each row."""
    if mask is not None:
        return total / weighted_sum(mask, None, weights)
    return total / weights.sum(axis=1) if weights.ndim == 2 else total


def prior_sd(variable: str, value: Any) -> TensorVariable:
    """The prior sd of a parameter that a model may leave out. As data, it shows in a trace that it is in."""
    return (
        value
        if isinstance(value, TensorVariable)
        else pm.Data(f"{variable}_prior_sd", np.array(value, float))
    )


def is_constant(parameter: Array, value: float) -> bool:
    """Whether a model leaves this parameter out. Its formula is then left out of the graph too."""
    return isinstance(parameter, Constant) and bool((parameter.data == value).all())


@dataclass(frozen=True)
class Parameter:
    """An input of a pool. Left out of a model, it is 1 if it is positive, and otherwise 0."""

    positive: bool = False  # samplers and summaries then work on its logarithm
    shape: tuple[int, ...] = ()  # -1 stands for the number of classes


@dataclass(frozen=True)
class PoolOptions:
    """As in `combination`."""

    sharpness: Any = None
    offset_scale: Any = 0.0
    slope_scale: Any = 0.0
    noise_trend: Any = 0.0
    spread_scale: Any = None
    loss_scale: Any = None

    def uses(self, scale: str) -> bool:
        value = getattr(self, scale)
        return isinstance(value, TensorVariable) or bool(value)

    def check(self, pool: "Pool") -> None:
        for option, value in vars(self).items():
            if isinstance(value, TensorVariable):
                if value.ndim:
                    raise ValueError(f"`{option}` must be a scalar, but has {value.ndim} dimensions.")
            elif value is None and getattr(PoolOptions, option) is None:
                continue
            elif option in ("sharpness", "loss_scale"):
                if not (np.ndim(value) == 0 and 0 < value < np.inf):
                    raise ValueError(f"`{option}` must be a positive number, not {value!r}.")
            elif not (np.ndim(value) == 0 and 0 <= value < np.inf):
                raise ValueError(f"`{option}` must be 0 or a positive number, not {value!r}.")
        if "levels" not in pool.parameters and not (self.spread_scale is None and self.loss_scale is None):
            raise ValueError("`spread_scale` and `loss_scale` need predicted quantiles and `levels`.")
        if "sharpness" not in pool.parameters and (self.sharpness is not None or self.uses("offset_scale")):
            raise ValueError("`sharpness` and `offset_scale` need `pool='sharpened'` or `pool='geometric'`.")
        if "noise_trend" not in pool.parameters and (self.uses("slope_scale") or self.uses("noise_trend")):
            raise ValueError("`slope_scale` and `noise_trend` need predicted means and `noise`.")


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
        """Each row's log likelihood. ``mask`` is None if all count, and has a True in every row."""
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
        counted = predictions if mask is None else pt.switch(mask, predictions, -np.inf)
        shift = stop_gradient(counted.max(axis=1))
        # A row that no member allows gets its -inf from the shift alone, which keeps the gradient finite.
        relative = pt.switch(pt.isneginf(shift)[:, None], 0, counted - shift[:, None])
        total = weighted_sum(pt.exp(relative), None, weights)
        return pt.log(renormalised(total, mask, weights)) + precomputed(shift)
