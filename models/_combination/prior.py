"""The Dirichlet prior over members."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.transforms import SimplexTransform, Transform
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import is_random, plain, stop_gradient, typical_values

# How far under 1 a lone weight may be. `az.loo` raises if all draws are equal.
LONE_SPREAD = 1e-12


class ShortSimplexTransform(SimplexTransform):
    """PyMC's coordinates, with one softmax for both the weights and the Jacobian: a shorter graph."""

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        odds, _ = _odds(value)
        return odds / odds.sum(axis=-1, keepdims=True)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        odds, shift = _odds(value)
        members = (value.shape[-1] + 1).astype(value.dtype)
        # PyTensor would rewrite the log of a sum of exponentials, and take them all again.
        return (1 - members) * pt.log(members) - members * (pt.log(odds.sum(axis=-1) / members) + shift)


def _odds(value: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    logits = pt.concatenate([value, -pt.sum(value, axis=-1, keepdims=True)], axis=-1)
    shift = stop_gradient(logits.max(axis=-1))
    return pt.exp(logits - shift[..., None]), shift


class PointTransform(Transform):
    """A lone weight is 1. NUTS fails with nothing to move, so give it a Normal that moves the last digits."""

    name = "point"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.zeros_like(value)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return 1 - LONE_SPREAD * pt.sigmoid(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return -0.5 * (value**2).sum(-1)


def check_concentration(concentration: Any, names: Sequence[Any]) -> Any:
    """One value a member, as an array or, for the caller's own variable, a tensor."""
    members = len(names)
    if isinstance(concentration, xr.DataArray) and concentration.indexes:
        concentration = concentration.to_series()
    if isinstance(concentration, Mapping | pd.Series):
        if set(concentration.keys()) != set(names):
            raise ValueError(
                f"`concentration` names {list(concentration.keys())}, but the members are {list(names)}."
            )
        concentration = [concentration[name] for name in names]
    if isinstance(concentration, Variable):
        concentration = plain("concentration", concentration)
        [typical] = typical_values(concentration)
        if typical.shape not in ((), (members,)):
            raise ValueError(
                f"`concentration` must be a scalar, or one for each of {members} members; "
                f"got the shape {typical.shape}."
            )
        if not is_random(concentration):
            check_concentration(typical, names)
        return pt.specify_shape(concentration * pt.ones(members), members)
    if isinstance(concentration, Sequence) and any(isinstance(one, Variable) for one in concentration):
        return check_concentration(pt.stack([plain("concentration", one) for one in concentration]), names)
    values = np.asarray(concentration, dtype=float)
    if values.shape not in ((), (members,)) or not ((values > 0) & np.isfinite(values)).all():
        raise ValueError(
            f"`concentration` must be one positive number, or one for each of {members} members; "
            f"got {concentration!r}."
        )
    return np.full(members, values)


def dirichlet_weights(name: str, concentration: Any, members: int, dimension: str) -> TensorVariable:
    transform = PointTransform() if members == 1 else ShortSimplexTransform()
    return pm.Dirichlet(name, concentration, dims=dimension, default_transform=transform)
