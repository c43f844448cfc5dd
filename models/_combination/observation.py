"""Add a pool's dimensions, its data, the priors of its parameters, and its observed variable to a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rvs_in_graph
from pytensor.graph import FunctionGraph, rewrite_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.shape import ShapeFeature

from bmc_ppl.models._core import check_dimension, labelled_dimension, weighted

from .distribution import pooled
from .pools import Pool, PoolOptions
from .predictions import AXES, Predictions
from .varying import Varying


class Data(NamedTuple):
    """The user's variables, or new ``pm.Data``. ``mask`` is (rows, members), or (1, members) if all count."""

    predictions: TensorVariable
    mask: TensorVariable
    y: TensorVariable | None
    row_weights: TensorVariable | None


def add_dimensions(name: str, given: Predictions) -> list[str]:
    """The dimensions of the predictions' axes. Those that the model has are checked before any is added."""
    model, shape = pm.modelcontext(None), given.values.shape
    dims = [given.dimension(model, name, axis) for axis in AXES[: len(shape)]]
    axes = list(zip(dims, (None, given.members, given.classes), shape, strict=False))
    for axis in axes:
        check_dimension(model, *axis)
    if dims[0] not in model.coords:
        model.add_coord(dims[0], length=shape[0])
    return dims[:1] + [labelled_dimension(model, *axis) for axis in axes[1:]]


def add_data(name: str, given: Predictions, dims: list[str]) -> Data:
    def variable(
        key: str, label: str, values: np.ndarray | None, dims: list[str] | None
    ) -> TensorVariable | None:
        if key in given.symbolic or values is None:
            return given.symbolic.get(key)
        return pm.Data(f"{name}_{label}", values, dims=dims)

    predictions = variable("predictions", given.kind, given.values, dims)
    assert predictions is not None
    own = not {"predictions", "mask"} & set(given.symbolic)
    # Zeros stand for a mask of probabilities, so that new rows never meet the mask of the old ones.
    mask = None if own and given.kind == "probabilities" else variable("mask", "mask", given.mask, dims[:2])
    if mask is not None:
        mask = pt.neq(mask, 0) if "mask" not in given.symbolic else mask
        if not own and given.kind != "log_density":
            predictions = pt.switch(pt.shape_padright(mask, predictions.ndim - 2), predictions, 0)
    if given.kind == "probabilities" and not given.learnt:
        mask = predictions.sum(axis=2) > 0
    return Data(
        predictions,
        pt.constant(np.ones((1, given.values.shape[1]), dtype=bool)) if mask is None else mask,
        variable("y", "y", given.y, dims[:1]),
        # Not on the row dimension: predicting new rows does not need new row weights.
        variable("row_weights", "row_weights", given.row_weights, None),
    )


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
    dims = add_dimensions(name, replace(given, dims={**given.dims, "member": member}))
    row, data = dims[0], add_data(name, given, dims)
    parameters = pool.add_parameters(name, given, options)
    local = weights if varying is None else varying.build(name, weights, member, row)
    outcome = pooled(pool, data.predictions, data.mask, local, *parameters)
    if data.row_weights is not None:
        outcome = weighted(outcome, data.row_weights)

    observed, outcome_dims = data.y, [row]
    if observed is None:
        rows = _rows(data.predictions) if "predictions" in given.symbolic else None
        observed = pt.zeros((model.dim_lengths[row] if rows is None else rows, 0))
        outcome_dims.append(model.name_for(f"{name}_row_no_outcome"))
        model.add_coord(outcome_dims[1], length=0)
    model.register_rv(outcome, f"{name}_observed", observed=observed, dims=outcome_dims)


def _rows(predictions: TensorVariable) -> TensorVariable | None:
    """The number of rows in terms of the data alone, so that an observed value can follow it."""
    graph = FunctionGraph(
        outputs=[predictions.shape[0]], features=[ShapeFeature()], copy_inputs=False, copy_orphans=False
    )
    [rows] = rewrite_graph(graph).outputs
    return None if rvs_in_graph(rows) else rows
