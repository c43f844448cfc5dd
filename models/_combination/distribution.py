"""A pool as one node of a model's graph, which kernels can recognise."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from .pools import Pool, weighted_mean

# Where members agree, a row's log likelihood is the same in every draw, and `az.loo` raises on such a row.
# A dependence on the unknowns that is too small to move the posterior keeps the draws apart.
TIE_BREAK = 1e-10


class PooledRV(SymbolicRandomVariable):
    """Inputs: a generator, predictions, mask, weights, then the pool's parameters."""

    _print_name = ("Pooled", "\\operatorname{Pooled}")
    default_output = 1
    pool: Pool


def pooled(
    pool: Pool,
    predictions: TensorVariable,
    mask: TensorVariable,
    weights: TensorVariable,
    *parameters: TensorVariable,
) -> TensorVariable:
    """The outcome's unnamed distribution. ``mask`` is (rows, members), or (1, members) if all count."""
    outer = [pt.random.shared_rng(seed=None), predictions, mask, weights, *parameters]
    rng, predictions, mask, weights, *inner = inputs = [variable.type() for variable in outer]
    mean = weighted_mean(pool.features(pt, predictions), _filled(mask), weights)
    outputs = pool.distribution(mean, *inner, rng=rng, return_next_rng=True)
    op = PooledRV(inputs, list(outputs), ndim_supp=pool.outcome_ndim)
    op.pool = pool
    return op(*outer)


def _filled(mask: TensorVariable) -> TensorVariable | None:
    """Let every member count on rows where none does, to keep their arithmetic finite."""
    if isinstance(mask, Constant) and mask.data.all():
        return None
    return (mask | ~mask.any(axis=1, keepdims=True)).astype("float64")


@_logprob.register(PooledRV)
def _pooled_logp(
    op: PooledRV,
    values: list[TensorVariable],
    rng: Any,
    predictions: TensorVariable,
    mask: TensorVariable,
    weights: TensorVariable,
    *parameters: TensorVariable,
    **_: Any,
) -> TensorVariable:
    logp = op.pool.logp(values[0], predictions, _filled(mask), weights, *parameters)
    ramp = pt.arange(weights.shape[-1]) / weights.shape[-1]
    moving = weights @ ramp + (pt.log(parameters[0]) if parameters else 0)
    return pt.switch(mask.any(axis=1), logp, 0.0) + TIE_BREAK * moving
