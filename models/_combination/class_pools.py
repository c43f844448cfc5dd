"""Pools of class probabilities."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from .pools import Array, Parameter, Pool, PoolOptions, weighted_mean
from .predictions import Predictions

PROBABILITY_FLOOR = 1e-12


@dataclass(frozen=True)
class ClassPool(Pool):
    def features(self, xp: ModuleType, predictions: Array) -> Array:
        floored = xp.maximum(predictions, PROBABILITY_FLOOR)
        return floored / floored.sum(axis=-1, keepdims=True)

    def distribution(self, mean: TensorVariable, *parameters: TensorVariable, **kwargs: Any) -> Any:
        return pm.Categorical.dist(p=self.prediction(pt, mean, *parameters), **kwargs)


@dataclass(frozen=True)
class LinearPool(ClassPool):
    """``p = sum_j w_j p_j``: Monteith et al. (2011), section III."""

    def logp(
        self, value: Array, predictions: Array, mask: Array, weights: Array, *parameters: Array
    ) -> TensorVariable:
        # With nothing to renormalise, only the observed class needs pooling.
        observed = pt.eq(pt.arange(predictions.shape[2]), value[:, None, None])
        return pt.log(weighted_mean((self.features(pt, predictions) * observed).sum(axis=2), mask, weights))


@dataclass(frozen=True)
class SoftmaxPool(ClassPool):
    """``p = softmax(sharpness * mean + offsets)``."""

    parameters: ClassVar = {"sharpness": Parameter(positive=True), "offsets": Parameter(shape=(-1,))}

    def add_parameters(self, name: str, given: Predictions, options: PoolOptions) -> list[TensorVariable]:
        sharpness, offsets = options.sharpness, np.zeros(given.values.shape[2])
        if sharpness is None:
            sharpness = pm.LogNormal(f"{name}_sharpness", 0.0, 0.5)
        if options.offset_scale:
            classes = pm.modelcontext(None).name_for(f"{name}_class")
            offsets = pm.Normal(f"{name}_offsets", 0.0, options.offset_scale, dims=classes)
        return [pt.as_tensor(sharpness, dtype="float64"), pt.as_tensor(offsets)]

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


@dataclass(frozen=True)
class SharpenedPool(SoftmaxPool):
    """``p = softmax(sharpness * log sum_j w_j p_j + offsets)``."""

    def prediction(self, xp: ModuleType, mean: Array, *parameters: Array) -> Array:
        return super().prediction(xp, xp.log(mean), *parameters)


CLASS_POOLS = {"linear": LinearPool(), "sharpened": SharpenedPool(), "geometric": GeometricPool()}
