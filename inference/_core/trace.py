"""Arrays of draws as the tree that ArviZ reads."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from numpy.typing import NDArray
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations


def build_trace(
    model: pm.Model,
    posterior: Mapping[str, NDArray],
    stats: Mapping[str, NDArray],
    attrs: Mapping[str, Any] | None = None,
) -> xr.DataTree:
    """Label (chain, draw, ...) arrays and attach the model's data, in the groups that ``pm.sample`` uses."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    attrs = {"inference_library": "bmc_ppl", **(attrs or {})}
    groups = {
        "posterior": dict_to_dataset(
            posterior, coords=coords, dims=dims, attrs=attrs, check_conventions=False
        ),
        "sample_stats": dict_to_dataset(stats, attrs=attrs, check_conventions=False),
        "observed_data": dict_to_dataset(find_observations(model), coords=coords, dims=dims, sample_dims=[]),
        "constant_data": dict_to_dataset(find_constants(model), coords=coords, dims=dims, sample_dims=[]),
    }
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group.data_vars})
