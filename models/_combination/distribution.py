"""A pool as one node of a model's graph, which kernels can recognise."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import pointwise, precomputed

from .pools import Pool, weighted_mean
from .prior import LONE_SPREAD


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
    counts = None if _filled(outer[2]) is None else _filled(mask)
    mean = weighted_mean(pool.features(pt, predictions), counts, weights)
    outputs = pool.distribution(mean, *inner, rng=rng, return_next_rng=True)
    op = PooledRV(inputs, list(outputs), ndim_supp=pool.outcome_ndim)
    op.pool = pool
    return op(*outer)


def _filled(mask: TensorVariable) -> TensorVariable | None:
    """Let every member count on rows where none does, to keep their arithmetic finite."""
    if isinstance(mask, Constant) and mask.data.all():
        return None
    return mask | ~mask.any(axis=1, keepdims=True)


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
    filled = _filled(mask)
    logp = op.pool.logp(values[0], predictions, filled, weights, *parameters)
    if filled is not None:
        logp = pt.switch(precomputed(mask.any(axis=1)), logp, 0)
    members = weights.shape[-1]
    moving = pt.switch(
        pt.eq(members, 1), (1 - weights[..., 0]) / LONE_SPREAD, weights @ pt.arange(members) / members
    )
    return pointwise(logp, moving + pt.log(parameters[0]) if parameters else moving)
