"""A pool as one node of a model's graph, which kernels can recognise."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob
from pytensor.graph import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import data_value, pointwise, precomputed, stop_gradient

from .class_pools import ClassPool
from .pools import Pool, weighted_mean
from .prior import LONE_SPREAD

_STILL_COMPLETE = CheckAndRaise(
    ValueError, "This function was compiled when every member counted on every row. Compile it again."
)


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


def _odds(weights: TensorVariable) -> TensorVariable:
    """`Varying`'s softmax before its division, which a pool does once a row and not once a cell."""
    odds, total = _inputs(weights, pt.true_div, 2)
    [floored] = _inputs(odds, pt.exp, 1)
    centred, floor = _inputs(floored, pt.maximum, 2)
    logits, shift = _inputs(centred, pt.sub, 2)
    if weights.ndim == 1 or logits is None or not (shift.broadcastable[1] and total.broadcastable[1]):
        return weights
    return pt.exp(pt.maximum(logits - stop_gradient(shift), floor))


def _inputs(variable: Any, op: Any, count: int) -> list[Any]:
    """What ``op`` made ``variable`` from, or Nones if something else made it."""
    made = variable is not None and variable.owner is not None and variable.owner.op == op
    return variable.owner.inputs if made and len(variable.owner.inputs) == count else [None] * count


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
    members = weights.shape[-1]
    lone = (1 - weights[..., 0]) / LONE_SPREAD
    moving = pt.switch(pt.eq(members, 1), lone, weights @ pt.arange(members) / members).mean()
    filled, weights = _filled(mask), _odds(weights)
    # Probabilities always have a mask, made from their zeros, and renormalising can double the work.
    if filled is not None and isinstance(op.pool, ClassPool) and data_value(mask.all()):
        filled, weights = None, _STILL_COMPLETE(weights, precomputed(mask.all()))
    logp = op.pool.logp(values[0], predictions, filled, weights, *parameters)
    if filled is not None:
        logp = pt.switch(precomputed(mask.any(axis=1)), logp, 0)
    return pointwise(logp, moving + pt.log(parameters[0]) if parameters else moving)
