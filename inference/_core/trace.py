"""Arrays of draws as the tree that ArviZ reads."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from numpy.typing import NDArray
from pymc.backends.arviz import (
    apply_function_over_dataset,
    coords_and_dims_for_inferencedata,
    find_constants,
    find_observations,
)
from pytensor.graph.replace import clone_replace


def build_trace(
    model: pm.Model,
    posterior: Mapping[str, NDArray],
    stats: Mapping[str, NDArray],
    attrs: Mapping[str, Any] | None = None,
) -> xr.DataTree:
    """Label (chain, draw, ...) arrays and attach the model's data, in the groups that ``pm.sample`` uses."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    attrs = {"inference_library": "bmc_ppl", **(attrs or {})}
    # PyMC's functions of a trace take each variable in the model's own precision.
    dtypes = {variable.name: variable.dtype for variable in model.unobserved_RVs}
    posterior = {
        name: values.astype(dtypes.get(name, values.dtype), copy=False) for name, values in posterior.items()
    }
    groups = {
        "posterior": dict_to_dataset(
            posterior, coords=coords, dims=dims, attrs=attrs, check_conventions=False
        ),
        "sample_stats": dict_to_dataset(stats, attrs=attrs, check_conventions=False),
        "observed_data": dict_to_dataset(find_observations(model), coords=coords, dims=dims, sample_dims=[]),
        "constant_data": dict_to_dataset(find_constants(model), coords=coords, dims=dims, sample_dims=[]),
    }
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group.data_vars})


def add_deterministics(model: pm.Model, trace: xr.DataTree) -> None:
    """Compute those that the posterior lacks, as ``pm.sample`` does: an observed variable is its data.

    ``pm.compute_deterministics`` would draw it anew.
    """
    posterior = trace["posterior"]
    if not (missing := [variable for variable in model.deterministics if variable.name not in posterior]):
        return
    inputs = {rv: rv.type(rv.name) for rv in model.free_RVs}
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    outputs = clone_replace(missing, inputs | observed, rebuild_strict=False)
    coords, dims = coords_and_dims_for_inferencedata(model)
    computed = apply_function_over_dataset(
        model.compile_fn(outputs, inputs=list(inputs.values()), on_unused_input="ignore"),
        posterior.to_dataset()[[rv.name for rv in inputs]],
        output_var_names=[variable.name for variable in missing],
        coords=coords,
        dims=dims,
        progressbar=False,
    )
    posterior.update(computed)
