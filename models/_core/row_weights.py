"""A likelihood whose rows count more or less than once."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable

from .totals import exact_and_moving, pointwise


class WeightedRV(SymbolicRandomVariable):
    """Draws as its first input does; its pointwise log likelihood is multiplied by the second."""

    _print_name = ("Weighted", "\\operatorname{Weighted}")


def weighted(distribution: TensorVariable, row_weights: TensorVariable) -> TensorVariable:
    """Wrap an unnamed distribution. ``row_weights`` must broadcast against its pointwise log likelihood."""
    inner, weights = distribution.type(), row_weights.type()
    op = WeightedRV([inner, weights], [inner.copy()], ndim_supp=distribution.owner.op.ndim_supp)
    return op(distribution, row_weights)


def unweighted(variable: TensorVariable) -> tuple[TensorVariable, list[TensorVariable]]:
    """Undo any number of `weighted` calls: the distribution inside, and the factors of its row weights."""
    factors = []
    while isinstance(variable.owner.op, WeightedRV):
        variable, row_weights = variable.owner.inputs
        factors.append(row_weights)
    return variable, factors


@_logprob.register(WeightedRV)
def _weighted_logp(
    op: WeightedRV, values: list[TensorVariable], inner: TensorVariable, weights: TensorVariable, **_: Any
) -> TensorVariable:
    logp, moving = exact_and_moving(pm.logp(inner, values[0], warn_rvs=False))
    # A row that does not count may be impossible, and 0 x -inf is NaN.
    counted = weights * pt.switch(pt.eq(weights, 0), 0.0, logp)
    if moving is None:
        total = counted.sum()
        moving = pt.switch(pt.eq(weights, 0) & pt.isfinite(total), pt.arcsinh(total), 0.0)
    return pointwise(counted, moving)


@_support_point.register(WeightedRV)
def _weighted_support_point(
    op: WeightedRV, variable: TensorVariable, inner: TensorVariable, weights: TensorVariable
) -> TensorVariable:
    return support_point(inner)
