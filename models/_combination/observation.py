"""Add a pool's data, the priors of its parameters, and its observed variable to a model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import labelled_dimension, weighted

from .distribution import pooled
from .pools import Pool, PoolOptions
from .predictions import Predictions
from .varying import Varying


def observe_pool(
    name: str,
    given: Predictions,
    pool: Pool,
    weights: TensorVariable,
    member: str,
    options: PoolOptions,
    varying: Varying | None = None,
) -> None:
    """``member`` is the dimension of ``weights``."""
    model = pm.modelcontext(None)
    rows, count = given.values.shape[:2]
    row = model.name_for(f"{name}_row")
    model.add_coord(row, length=rows)
    data_dims = [row, member]
    if given.kind == "probabilities":
        classes = model.name_for(f"{name}_class")
        data_dims.append(labelled_dimension(model, classes, given.classes, given.values.shape[2]))
    data = pm.Data(f"{name}_{given.kind}", given.values, dims=data_dims)

    if given.kind == "probabilities":
        # Zeros stand for the mask, so that new rows never meet the mask of the old ones.
        counts = data.sum(axis=2) > 0
    elif given.mask is None:
        counts = pt.constant(np.ones((1, count), dtype=bool))
    else:
        counts = pt.neq(pm.Data(f"{name}_mask", given.mask, dims=data_dims), 0)

    parameters = pool.add_parameters(name, given, options)
    local = weights if varying is None else varying.build(name, weights, member, row)
    outcome = pooled(pool, data, counts, local, *parameters)
    if given.row_weights is not None:
        # Not on the row dimension: predicting new rows does not need new row weights.
        outcome = weighted(outcome, pm.Data(f"{name}_row_weights", given.row_weights))

    if given.y is None:
        observed, outcome_dims = pt.zeros((model.dim_lengths[row], 0)), [row, f"{row}_no_outcome"]
        model.add_coord(outcome_dims[1], length=0)
    else:
        observed, outcome_dims = pm.Data(f"{name}_y", given.y, dims=row), [row]
    model.register_rv(outcome, f"{name}_observed", observed=observed, dims=outcome_dims)
