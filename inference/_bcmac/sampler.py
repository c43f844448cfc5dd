"""Sample a linear-Gaussian model, such as `models.bcmac` makes, without compiling its graph."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from bmc_ppl.inference._core import Block, Sampler, current_value, parents

from .affine import NotLinearGaussianError
from .collapsed import Collapsed
from .linear_gaussian import LinearGaussian, condition, read_linear_gaussian
from .scales import Scales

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
    """The weights, with the prior's and the noise's scales."""

    default_tune = 100

    def __init__(self, name: str, scales: Scales) -> None:
        evaluate = cache(current_value)
        (term,), (mean, root) = scales.problem.likelihoods, scales.problem.prior(evaluate)
        self.name, self.scales = name, {place: rv.name for place, rv in scales.variables.items()}
        self.priors = scales.priors(evaluate)
        self.collapsed = Collapsed(mean, root, term.matrix(evaluate, len(root)), term.rows(evaluate))

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        position = np.zeros(2)
        for place in self.scales:
            shape, rate, power = self.priors[place]
            position[place] = np.log(shape / (rate * power)) / power + np.log(rng.uniform(0.3, 1))
        self.collapsed.move_scales(rng, position, tune, self.priors)
        yield Block(tune)
        for done in range(0, draws, BLOCK):
            scales = self.collapsed.move_scales(rng, position, min(BLOCK, draws - done), self.priors)
            posterior = {name: scales[:, place] for place, name in self.scales.items()}
            yield Block(len(scales), {**posterior, self.name: self.collapsed.draw_weights(rng, scales)})

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return posterior[list(self.scales.values())]


def recognise(model: pm.Model) -> Sampler | None:
    """A sampler if the model is linear-Gaussian weights, with at most two scales besides."""
    vectors = [rv for rv in model.free_RVs if isinstance(rv.owner.op, NormalRV | MvNormalRV)]
    if len(vectors) != 1 or vectors[0].ndim != 1 or model.potentials or not model.observed_RVs:
        return None
    (weights,) = vectors
    try:
        problem = read_linear_gaussian(model, weights)
    except NotLinearGaussianError:
        return None
    if {term.variable for term in problem.likelihoods} != set(model.observed_RVs):
        return None
    others = set(model.free_RVs) - {weights}
    if not others:
        return None if parents(model, problem.expressions) else ExactSampler(weights.name, problem)
    scales = Scales.find(model, problem, others)
    if scales is None or scales.reads(model, model.basic_RVs):
        return None
    return CollapsedSampler(weights.name, scales)
