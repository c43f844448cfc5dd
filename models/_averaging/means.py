"""Bayesian model averaging of predicted means."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bmc_ppl.models._combination import PoolOptions, Predictions, add_dimensions, choose_pool, observe_pool


def average_means(name: str, given: Predictions, over: str, noise: str, noise_trend: Any) -> TensorVariable:
    """`averaging` with `combination`'s noise in place of class noise."""
    if over not in ("members", "equal"):
        raise ValueError(f"With `noise`, `over` must be 'members' or 'equal', not {over!r}.")
    pool, options = choose_pool(given.kind, noise=noise), PoolOptions(noise_trend=noise_trend)
    options.check(pool)
    member, count = add_dimensions(name, given)[1], given.values.shape[1]
    if over == "members" and count > 1:
        candidate = pt.constant(np.eye(count))[pm.Categorical(f"{name}_choice", np.full(count, 1 / count))]
        given = given.on_complete_rows()
    else:
        candidate = pt.constant(np.full(count, 1 / count))
    observe_pool(name, given, pool, candidate, member, options)
    return pm.Deterministic(name, candidate, dims=member)
