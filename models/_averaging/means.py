"""Bayesian model averaging of predicted means."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bmc_ppl.models._combination import PoolOptions, Predictions, choose_pool, observe_pool
from bmc_ppl.models._core import labelled_dimension


def average_means(
    name: str, given: Predictions, over: str, noise: str, noise_trend: float, dims: str | None
) -> TensorVariable:
    """`averaging` with `combination`'s noise in place of class noise."""
    if over not in ("members", "equal"):
        raise ValueError(f"With `noise`, `over` must be 'members' or 'equal', not {over!r}.")
    pool, options = choose_pool(given.kind, noise=noise), PoolOptions(noise_trend=noise_trend)
    options.check(pool)
    model, count = pm.modelcontext(None), given.values.shape[1]
    member = labelled_dimension(model, dims or model.name_for(f"{name}_member"), given.members, count)
    if over == "members" and count > 1:
        candidate = pt.constant(np.eye(count))[pm.Categorical(f"{name}_choice", np.full(count, 1 / count))]
        given = given.on_complete_rows()
    else:
        candidate = pt.constant(np.full(count, 1 / count))
    observe_pool(name, given, pool, candidate, member, options)
    return pm.Deterministic(name, candidate, dims=member)
