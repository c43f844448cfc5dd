"""The variable that holds a bagged model's current resample."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from .schemes import Counts, Resampling

NOT_INFERRED = (
    "The row counts of a bagged model are redrawn, never inferred. Call `sample_bagged(model)` or "
    "`pm.sample(step=[BootstrapStep()])`, and give any other step its own variables, as in "
    "`pm.NUTS([model['mu']])`."
)


def round_to_single(counts: ArrayLike) -> Counts:
    """Counts have single precision, so that their log density can tell when a sampler has moved them."""
    return np.asarray(counts, dtype=np.float32).astype(np.float64)


class RowCountsRV(RandomVariable):
    """One resample. The parameter is the rows' own weights, which the counts multiply."""

    name = "row_counts"
    signature = "(rows)->(rows)"
    dtype = "float64"
    _print_name = ("RowCounts", "\\operatorname{RowCounts}")
    __props__ = (*RandomVariable.__props__, "resampling")

    def __init__(self, resampling: Resampling, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.resampling = resampling

    def rng_fn(self, rng: np.random.Generator, weights: Counts, size: Any) -> Counts:
        weights = np.asarray(weights, dtype=np.float64)
        self.resampling.check(weights)
        return round_to_single(self.resampling.draw(rng, weights))


class _NotInferred(CheckAndRaise):
    """Stops gradient samplers as they are built, and all others at their first move."""

    def pullback(self, *_: Any) -> None:
        raise ValueError(NOT_INFERRED)


@_logprob.register(RowCountsRV)
def _row_counts_logp(op: RowCountsRV, values: list[TensorVariable], *_: Any, **__: Any) -> TensorVariable:
    [counts] = values
    unmoved = pt.eq(counts, counts.astype("float32")).all()
    # Zero, written so that both the value and its gradient pass through the check.
    return _NotInferred(ValueError, NOT_INFERRED)(counts[0], unmoved) - counts[0]


@_support_point.register(RowCountsRV)
def _row_counts_support_point(op: RowCountsRV, variable: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.ones_like(inputs[-1], dtype="float64")


def find_row_counts(model: pm.Model) -> TensorVariable | None:
    """The model's counts, if it is bagged."""
    return next((rv for rv in model.free_RVs if isinstance(rv.owner.op, RowCountsRV)), None)
