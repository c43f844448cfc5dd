"""The mixture as one node of a model's graph, which the kernel can recognise."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from bmc_ppl.models._bcmac import TileSum
from bmc_ppl.models._core import precomputed, stop_gradient

# Of the outcome's spread. Without it, an expert of equal outcomes would drive its noise to zero.
NOISE_FLOOR = 1e-4


class Curves(NamedTuple):
    """The experts' curves and noise, as tensors. Linear experts have none of the last five."""

    offset: Any  # a scalar, or (rows,)
    spread: Any  # the outcome's, which is the unit of the line and the scales
    inputs: Any  # (rows, inputs), standardised
    line: Any  # (1 + inputs, experts)
    sigma: Any  # (experts,)
    columns: Any = None  # (rows, layers), as from `Tiling.activations`
    values: Any = None
    tile_grids: Any = None  # (tiles,)
    scale: Any = None  # (grids, experts)
    tiles: Any = None  # (tiles, experts) in its type, standard normal

    @property
    def given(self) -> list[TensorVariable]:
        return [part for part in self if part is not None]

    def means(self) -> TensorVariable:
        """(rows, experts)."""
        standard = self.line[0] + precomputed(self.inputs) @ self.line[1:]
        if self.tiles is not None:
            size, experts = self.tiles.type.shape
            basis = precomputed(self.columns), precomputed(self.values), size
            weights = self.scale[self.tile_grids] * self.tiles
            sums = [TileSum()(weights[:, expert], *basis) for expert in range(experts)]
            standard += pt.stack(sums, axis=1).astype(standard.dtype)
        return self.offset[..., None] + self.spread * standard

    def noise(self) -> TensorVariable:
        return self.sigma + self.spread * np.asarray(NOISE_FLOOR, self.spread.dtype)


class MixtureRV(SymbolicRandomVariable):
    """Inputs: a generator, (rows, experts) weights, then the parts of `Curves`."""

    _print_name = ("Experts", "\\operatorname{Experts}")
    default_output = 1


def mixture(weights: TensorVariable, curves: Curves) -> TensorVariable:
    """The outcome's unnamed distribution: each row draws an expert, and then that expert's normal."""
    outer = [pt.random.shared_rng(seed=None), weights, *curves.given]
    rng, weights, *parts = inputs = [variable.type() for variable in outer]
    inner = Curves(*parts)
    rng, expert = pt.random.categorical(weights, rng=rng, return_next_rng=True)
    mean = inner.means()[pt.arange(weights.shape[0]), expert]
    outputs = pt.random.normal(mean, inner.noise()[expert], rng=rng, return_next_rng=True)
    return MixtureRV(inputs, list(outputs), ndim_supp=0)(*outer)


@_logprob.register(MixtureRV)
def _mixture_logp(
    op: MixtureRV, values: list[TensorVariable], rng: Any, weights: TensorVariable, *parts: Any, **_: Any
) -> TensorVariable:
    curves = Curves(*parts)
    noise = curves.noise()
    each = -0.5 * ((values[0][:, None] - curves.means()) * (1 / noise)) ** 2 - pt.log(noise)
    best = stop_gradient(each.max(axis=1))
    constant = floatX(np.log(2 * np.pi) / 2)
    return pt.log((weights * pt.exp(each - best[:, None])).sum(axis=1)) + best - constant


@_support_point.register(MixtureRV)
def _mixture_support_point(
    op: MixtureRV, variable: TensorVariable, rng: Any, weights: TensorVariable, *parts: Any
) -> TensorVariable:
    return (weights * Curves(*parts).means()).sum(axis=1)


class LineRV(NormalRV):
    pass


class Line(pm.Normal):
    """A normal whose experts start at different levels. An optimiser cannot part experts that start equal.

    ``initval`` would do the same, but PyMC cannot copy a model that has one.
    """

    rv_op = LineRV()

    def support_point(rv: TensorVariable, size: Any, mu: Any, sigma: Any) -> TensorVariable:
        levels = (2 * pt.arange(size[-1]) + 1) / size[-1] - 1
        return mu + pt.zeros(size, rv.dtype)[0].set((sigma.mean() * levels).astype(rv.dtype))
