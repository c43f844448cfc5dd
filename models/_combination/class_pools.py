"""Pools of class probabilities."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import config
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import precomputed, stop_gradient

from .pools import Array, Parameter, Pool, PoolOptions, is_constant, prior_sd, weighted_mean, weighted_sum
from .predictions import Predictions

PROBABILITY_FLOOR = 1e-12


@dataclass(frozen=True)
class ClassPool(Pool):
    def features(self, xp: ModuleType, predictions: Array) -> Array:
        floored = xp.maximum(predictions, PROBABILITY_FLOOR)
        return floored / floored.sum(axis=-1, keepdims=True)

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        return pm.Categorical.dist(p=self.prediction(pt, mean.T, *parameters), **kwargs)


@dataclass(frozen=True)
class LinearPool(ClassPool):
    """``p = sum_j w_j p_j``: Monteith et al. (2011), section III."""

    def logp(
        self, value: Array, predictions: Array, mask: Array, weights: Array, *parameters: Array
    ) -> TensorVariable:
        # With no classes to renormalise, only the observed one needs pooling.
        observed = pt.eq(pt.arange(predictions.shape[2]), value[:, None, None])
        return pt.log(weighted_mean((self.features(pt, predictions) * observed).sum(axis=2), mask, weights))


@dataclass(frozen=True)
class SoftmaxPool(ClassPool):
    """``p = softmax(sharpness * mean + offsets)``."""

    parameters: ClassVar = {"sharpness": Parameter(positive=True), "offsets": Parameter(shape=(-1,))}

    def add_parameters(self, name: str, given: Predictions, options: PoolOptions) -> list[TensorVariable]:
        model, label = pm.modelcontext(None), f"{name}_sharpness"
        sharpness, offsets = options.sharpness, np.zeros(given.values.shape[2], config.floatX)
        # Predictions read the sharpness from a trace, by this name.
        if sharpness is None:
            sharpness = pm.LogNormal(label, 0.0, 0.5)
        elif not isinstance(sharpness, TensorVariable):
            sharpness = pm.Data(label, np.asarray(sharpness, dtype=float))
        elif sharpness.name != model.name_for(label):
            pm.Deterministic(label, sharpness)
        if options.uses("offset_scale"):
            classes = given.dimension(model, name, "class")
            sd = prior_sd(f"{name}_offsets", options.offset_scale)
            offsets = pm.Normal(f"{name}_offsets", 0.0, sd, dims=classes)
        return [sharpness, pt.as_tensor(offsets)]

    def scores(self, predictions: Array, mask: Array, weights: Array) -> TensorVariable:
        """What the sharpness multiplies, (classes, rows), up to a constant in each row."""
        raise NotImplementedError

    def logp(
        self, value: Array, predictions: Array, mask: Array, weights: Array, *parameters: Array
    ) -> TensorVariable:
        sharpness, offsets = parameters
        logits = sharpness * self.scores(predictions, mask, weights)
        if not is_constant(offsets, 0):
            logits += offsets[:, None]
        shift = stop_gradient(logits.max(axis=0))
        observed = pt.eq(pt.arange(predictions.shape[2])[:, None], value)
        # A mean, because PyTensor would rewrite the log of a sum of exponentials, and take them all again.
        log_mean = pt.log(pt.exp(logits - shift).mean(axis=0)) + shift
        constant = pt.log(observed.astype(logits.dtype).mean(axis=0))  # -inf for an unknown class
        return (precomputed(observed) * logits).sum(axis=0) - log_mean + precomputed(constant)

    def prediction(self, xp: ModuleType, mean: Array, *parameters: Array) -> Array:
        sharpness, offsets = parameters
        logits = sharpness[..., None] * mean + offsets
        odds = xp.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class GeometricPool(SoftmaxPool):
    """``p = softmax(sharpness * sum_j w_j log p_j + offsets)``."""

    def features(self, xp: ModuleType, predictions: Array) -> Array:
        return xp.log(super().features(xp, predictions))

    def scores(self, predictions: Array, mask: Array, weights: Array) -> TensorVariable:
        return weighted_mean(self.features(pt, predictions), mask, weights)


@dataclass(frozen=True)
class SharpenedPool(SoftmaxPool):
    """``p = softmax(sharpness * log sum_j w_j p_j + offsets)``."""

    def prediction(self, xp: ModuleType, mean: Array, *parameters: Array) -> Array:
        return super().prediction(xp, xp.log(mean), *parameters)

    def scores(self, predictions: Array, mask: Array, weights: Array) -> TensorVariable:
        return pt.log(weighted_sum(self.features(pt, predictions), mask, weights))


CLASS_POOLS = {"linear": LinearPool(), "sharpened": SharpenedPool(), "geometric": GeometricPool()}
