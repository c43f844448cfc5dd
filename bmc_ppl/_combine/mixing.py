"""Mix members' predictive draws."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bmc_ppl._tables import MAX_DRAWN_VALUES
from bmc_ppl.inference._combination import PoolDraws

from .alignment import line_up, row_dims
from .scores import only_variable

GROUPS = ("posterior_predictive", "predictions")
DATA_GROUPS = ("observed_data", "constant_data", "predictions_constant_data")


def mix_predictions(
    members: Mapping[Any, Any],
    weights: PoolDraws,
    covariates: Any,
    *,
    scored_dims: int,
    var_name: str | None,
    group: str | None,
    rng: np.random.Generator,
) -> xr.DataTree:
    """For each draw of the weights and each row, take the draw of a member chosen by weight.

    Dimensions after the first ``scored_dims`` belong to one multivariate outcome, which stays whole.
    """
    traces = [member for member in members.values() if isinstance(member, xr.DataTree)]
    group = group or _only_group(traces)
    given = {name: _predictive(name, member, var_name, group) for name, member in members.items()}
    arrays = list(line_up(given, "predictions").values())
    first, count = arrays[0], len(weights.weights)
    dims = row_dims(first)
    shape = [first.sizes[dim] for dim in dims]
    if count * math.prod(shape) > MAX_DRAWN_VALUES:
        raise ValueError(
            f"{count:,} draws x {math.prod(shape):,} values is over the limit of {MAX_DRAWN_VALUES:,}. "
            "Pass fewer rows at a time."
        )

    rows, outcome = math.prod(shape[:scored_dims]), math.prod(shape[scored_dims:])
    flat = [array.transpose(..., *dims).to_numpy().reshape(-1, rows, outcome) for array in arrays]
    picks = [np.resize(rng.permutation(len(draws)), count) for draws in flat]
    mixed = np.empty((count, rows, outcome), dtype=np.result_type(*flat))
    for chunk, local in weights.local_weights(covariates, rows):
        # Each member overwrites the rows whose threshold lies beyond the weight of those before it.
        threshold, before = rng.random((count, chunk.stop - chunk.start)), np.zeros(())
        for place, draws in enumerate(flat):
            beyond = (threshold >= before)[..., None]
            mixed[:, chunk] = np.where(beyond, draws[picks[place], chunk], mixed[:, chunk])
            before = before + local[..., place]

    coords = {
        name: coord for name, coord in first.coords.items() if coord.dims and set(coord.dims) <= set(dims)
    }
    coords |= {"chain": np.arange(weights.shape[0]), "draw": np.arange(weights.shape[1])}
    result = xr.DataArray(mixed.reshape(*weights.shape, *shape), coords, ("chain", "draw", *dims))
    groups = {group: result.to_dataset(name=first.name or "y")}
    for trace in traces[:1]:
        groups |= {name: trace[name].to_dataset() for name in DATA_GROUPS if name in trace.children}
    return xr.DataTree.from_dict(groups)


def _only_group(traces: list[xr.DataTree]) -> str:
    present = [group for group in GROUPS if any(group in trace.children for trace in traces)]
    if len(present) > 1:
        raise ValueError(f"The traces hold both of {present}: set `group` to the one to combine.")
    return present[0] if present else GROUPS[0]


def _predictive(name: Any, member: Any, var_name: str | None, group: str) -> xr.DataArray:
    if isinstance(member, xr.DataTree):
        if group not in member.children:
            raise ValueError(f"Member {name!r} has no {group}. Call `pm.sample_posterior_predictive` first.")
        return only_variable(name, member.children[group], var_name)
    if not isinstance(member, xr.DataArray) and np.ndim(member) == 2:
        return xr.DataArray(member, dims=("draw", "row"))
    if not isinstance(member, xr.DataArray) or len(row_dims(member)) == member.ndim:
        raise ValueError(
            f"Member {name!r} must be a trace, a DataArray with a `draw` dimension, or a (draws, rows) array."
        )
    return member
