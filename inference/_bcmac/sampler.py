"""Sample a linear-Gaussian model, such as `models.bcmac` makes, without compiling its graph."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from bmc_ppl.inference._core import Block, Sampler, current_value, parents

from .affine import NotLinearGaussianError
from .collapsed import Collapsed, Scales
from .linear_gaussian import LinearGaussian, condition, read_linear_gaussian

BLOCK = 500


class ExactSampler(Sampler):
    """Independent draws, when the weights are the only unknown."""

    def __init__(self, name: str, problem: LinearGaussian) -> None:
        evaluate = cache(current_value)
        mean, root = problem.prior(evaluate)
        rows = [term.rows(evaluate) for term in problem.likelihoods]
        bases = [term.matrix(evaluate, len(mean)) for term in problem.likelihoods]
        self.name, self.posterior = name, condition(mean, root, bases, rows)

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        yield Block(tune)
        for done in range(0, draws, BLOCK):
            count = min(BLOCK, draws - done)
            yield Block(count, {self.name: self.posterior.draw(rng, count)})

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return xr.Dataset()


class CollapsedSampler(Sampler):
    """The weights, with the prior's and the noise's half-normal scales."""

    default_tune = 100

    def __init__(self, name: str, problem: LinearGaussian, scales: Scales) -> None:
        @cache
        def evaluate(expression: TensorVariable) -> NDArray:
            return scales.units[expression] if expression in scales.units else current_value(expression)

        (term,), (mean, root) = problem.likelihoods, problem.prior(evaluate)
        self.name, self.scales = name, {place: rv.name for place, rv in scales.variables.items()}
        self.widths = scales.placed(list(map(current_value, scales.width_expressions)))
        self.collapsed = Collapsed(mean, root, term.matrix(evaluate, len(root)), term.rows(evaluate))

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        position = np.log(np.where(self.widths > 0, self.widths * rng.uniform(0.3, 1, 2), 1.0))
        self.collapsed.move_scales(rng, position, tune, self.widths)
        yield Block(tune)
        for done in range(0, draws, BLOCK):
            scales = self.collapsed.move_scales(rng, position, min(BLOCK, draws - done), self.widths)
            posterior = {name: scales[:, place] for place, name in self.scales.items()}
            yield Block(len(scales), {**posterior, self.name: self.collapsed.draw_weights(rng, scales)})

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return posterior[list(self.scales.values())]


def recognise(model: pm.Model) -> Sampler | None:
    """A sampler if the model is linear-Gaussian weights, with at most two half-normal scales besides."""
    vectors = [rv for rv in model.free_RVs if isinstance(rv.owner.op, NormalRV | MvNormalRV)]
    if len(vectors) != 1 or model.potentials or not model.observed_RVs:
        return None
    (weights,) = vectors
    try:
        problem = read_linear_gaussian(model, weights)
    except NotLinearGaussianError:
        return None
    if len(problem.likelihoods) != len(model.observed_RVs):
        return None
    others = set(model.free_RVs) - {weights}
    if not others:
        return None if parents(model, problem.expressions) else ExactSampler(weights.name, problem)
    scales = Scales.find(model, problem, others)
    if scales is None or parents(model, scales.width_expressions):
        return None
    return CollapsedSampler(weights.name, problem, scales)
