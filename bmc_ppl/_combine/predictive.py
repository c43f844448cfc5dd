"""Read members' predictive draws, and return their mixture as a tree that ArviZ plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import as_frame

from .alignment import line_up, row_dims
from .members import chosen_variables
from .mixing import Variable, mix
from .plausibility import INSIST
from .record import Record
from .scales import Scale, agree, transform_between

GROUPS = ("posterior_predictive", "predictions")
DATA_GROUPS = ("observed_data", "constant_data", "predictions_constant_data")
# A first axis this short, before a longer one, is more likely chains than draws.
MOST_CHAINS, FEWEST_DRAWS_A_CHAIN = 8, 100


def mix_predictions(
    members: Mapping[Any, Any],
    record: Record,
    weights: PoolDraws,
    covariates: Any,
    *,
    scored_dims: int | list[int],
    var_name: Any,
    group: Any,
    per_row: bool,
    check: bool,
    rng: np.random.Generator,
) -> xr.DataTree:
    groups = choose_groups(members, group)
    var_name = record.var_names(members, groups, var_name)
    arrays = {
        name: chosen_variables(name, member.children[groups[name]], var_name)
        if name in groups
        else [read_draws(name, member)]
        for name, member in members.items()
    }
    if len(set(map(len, arrays.values()))) > 1:
        raise ValueError("Every member must give as many variables. Mix one at a time, with `var_name`.")
    variables = []
    for each in zip(*arrays.values(), strict=True):
        draws = dict(zip(members, each, strict=True))
        scales = {name: record.scale(name, array.name, name in groups) for name, array in draws.items()}
        if check:
            check_same_scale(members, draws, scales)
        if isinstance(scored_dims, list):
            scored = zip(record.variables, each, strict=True)
            dims = next(
                (scored_dims[own.index(a.name)] for own, a in scored if a.name in own), min(scored_dims)
            )
        else:
            dims = scored_dims
        variables.append(Variable.of(draws, dims, list(scales.values()), "predictions"))
    mixed = mix(variables, weights, covariates, per_row, rng)

    # Names and data come from a trace, and where there is one, from a trace of the outcome itself.
    def rank(place: int) -> tuple[bool, ...]:
        held = groups.get(record.names[place])
        return held is None, any(variable.scales[place].kind for variable in variables), held != "predictions"

    place = min(range(len(members)), key=rank)
    source = record.names[place]
    names: list[Any] = [array.name or "y" for array in arrays[source]]
    result = "predictions" if "predictions" in (*groups.values(), group) else GROUPS[0]
    tree = {result: xr.Dataset(dict(zip(names, mixed, strict=True)))}
    for name in DATA_GROUPS if source in groups else ():
        if name in members[source].children:
            tree[name] = members[source][name].to_dataset()
    for name, own, variable, values in zip(names, arrays[source], variables, mixed, strict=True):
        if name in tree.get("observed_data", ()):
            observed = _like_draws(tree["observed_data"][name], own, values, variable.scales[place])
            tree["observed_data"] = xr.Dataset(
                {**tree["observed_data"].drop_vars(name).data_vars, name: observed}
            )
    return xr.DataTree.from_dict(tree)


def mix_quantities(
    quantities: Mapping[Any, Any],
    weights: PoolDraws,
    covariates: Any,
    counts: NDArray,
    rng: np.random.Generator,
) -> xr.DataArray:
    """``counts`` are the fitting rows'."""
    arrays = read_quantities(quantities)
    variable = Variable.of(arrays, 1, [Scale()] * len(arrays), "quantities")
    if weights.varying and not variable.scored_dims:
        table = weights.varying.table if covariates is None else covariates
        local = weights.mean_weights(table, len(as_frame(table)))
        weights = PoolDraws.at(np.average(local, 0, counts if covariates is None else None), weights.shape)
    names = {array.name for array in arrays.values()} - {None}
    return mix([variable], weights, covariates, False, rng)[0].rename(
        names.pop() if len(names) == 1 else "average"
    )


def read_draws(name: Any, member: Any) -> xr.DataArray:
    """A member's predictive draws, where they are not in a trace."""
    if not isinstance(member, xr.DataArray | xr.DataTree | xr.Dataset) and np.ndim(member) == 2:
        return xr.DataArray(np.asarray(member), dims=("draw", "row"))
    if not isinstance(member, xr.DataArray) or len(row_dims(member)) == member.ndim:
        raise ValueError(
            f"Member {name!r} must be a trace, a DataArray with a `draw` dimension, or a (draws, rows) array."
        )
    return member


def read_quantities(quantities: Mapping[Any, Any]) -> dict[Any, xr.DataArray]:
    """Each member's draws of a quantity. A number stands for a quantity that the member fixes."""
    arrays = {}
    for name, given in quantities.items():
        if isinstance(given, xr.DataTree | xr.Dataset):
            raise ValueError(f"Give one quantity of {name!r}, such as `trace.posterior['effect']`.")
        shape = np.shape(given)
        if isinstance(given, xr.DataArray) and shape:
            if len(row_dims(given)) == given.ndim:
                raise ValueError(f"The quantity of {name!r} has no `draw` or `sample` dimension.")
            arrays[name] = given
        elif len(shape) > 1 and shape[0] <= MOST_CHAINS and shape[1] >= FEWEST_DRAWS_A_CHAIN:
            raise ValueError(
                f"The quantity of {name!r} has the shape {shape}, which looks like (chains, draws). An "
                "array's first axis must hold all the draws: reshape it, or give a DataArray."
            )
        elif shape:
            dims = ("draw", *(f"quantity_dim_{axis}" for axis in range(len(shape) - 1)))
            arrays[name] = xr.DataArray(np.asarray(given), dims=dims)
    like = next(iter(arrays.values()), xr.DataArray([0.0], dims="draw"))
    one = like.isel({dim: [0] for dim in like.dims if dim not in row_dims(like)})
    return {
        name: arrays[name] if name in arrays else xr.full_like(one, float(given), dtype=float)
        for name, given in quantities.items()
    }


def choose_groups(members: Mapping[Any, Any], group: Any) -> dict[Any, str]:
    """Each trace's group. PyMC puts new rows in ``predictions``, and Bambi in ``posterior_predictive``."""
    traces = {name: member for name, member in members.items() if isinstance(member, xr.DataTree)}
    options = {}
    for name, trace in traces.items():
        held = [each for each in GROUPS if each in trace.children]
        wanted = group.get(name) if isinstance(group, Mapping) else group
        if wanted == "predictions" and held == [GROUPS[0]] and _from_bambi(trace):
            wanted = GROUPS[0]
        options[name] = held if wanted is None else [wanted] * (wanted in trace.children)
        if not options[name]:
            raise ValueError(
                f"Member {name!r} has no {wanted or GROUPS[0]}. Call `pm.sample_posterior_predictive` first."
            )
    sizes = {_size(traces[name].children[held[0]]) for name, held in options.items() if len(held) == 1}
    chosen = {}
    for name, held in options.items():
        if len(held) > 1:
            held = [each for each in held if {_size(traces[name].children[each])} == sizes]
        if len(held) != 1:
            raise ValueError(
                f"Member {name!r} holds both of {list(GROUPS)}: set `group` to the one to combine."
            )
        chosen[name] = held[0]
    for name, trace in traces.items() if group is None and "predictions" in chosen.values() else ():
        if chosen[name] == GROUPS[0] and not _from_bambi(trace):
            raise ValueError(
                f"Member {name!r} has a posterior_predictive, while others have predictions, which may be "
                f"for other rows. If the rows are the same, pass `group={chosen}`."
            )
    return chosen


def _from_bambi(trace: xr.DataTree) -> bool:
    return trace.children[GROUPS[0]].attrs.get("modeling_interface") == "bambi"


def _size(group: xr.DataTree) -> int:
    arrays = group.data_vars.values()
    return max((int(np.prod([array.sizes[dim] for dim in row_dims(array)])) for array in arrays), default=0)


def check_same_scale(
    members: Mapping[Any, Any], draws: Mapping[Any, xr.DataArray], scales: Mapping[Any, Scale]
) -> None:
    """Refuse to mix one variable's draws where members show that they are not of the same thing."""
    seen = {}
    for name, member in members.items():
        if isinstance(member, xr.DataTree) and "observed_data" in member.children:
            observed = member.children["observed_data"].to_dataset().get(draws[name].name)
            if observed is not None and observed.dtype.kind in "biuf":
                seen[name] = scales[name].inverse(observed.to_numpy().astype(float))
    for name, values in seen.items():
        first, outcome = next(iter(seen.items()))
        if not agree(outcome, values) and (
            transform_between(outcome, values) or transform_between(values, outcome)
        ):
            raise ValueError(
                f"Members {first!r} and {name!r} observed the outcome on different scales, so their draws "
                f"cannot be mixed. Name the transform in `combine(..., transforms=)`. {INSIST}"
            )
    whole = [name for name, array in draws.items() if array.dtype.kind in "iu" and scales[name].is_plain]
    for name, array in draws.items() if whole else ():
        some = array[(slice(50),) * array.ndim].to_numpy()
        if not scales[name].rounds and (scales[name].back(some) % 1 > 0).any():
            raise ValueError(
                f"Member {whole[0]!r} draws counts, but {name!r} does not. Tell `combine` of its "
                f"`transforms=` and `models=`, or give its draws as counts. {INSIST}"
            )


def _like_draws(observed: xr.DataArray, own: xr.DataArray, mixed: xr.DataArray, scale: Scale) -> xr.DataArray:
    """Observed values on the outcome's scale and, if they are of these rows, in the mixture's order."""
    values = scale.back(observed.to_numpy())
    observed = observed.copy(data=values.astype(np.int64) if scale.rounds else values)
    if list(observed.dims) != row_dims(own) or any(
        own.sizes[dim] != size for dim, size in observed.sizes.items()
    ):
        return observed
    like = mixed.isel(chain=0, draw=0, drop=True)
    if set(like.dims) == set(observed.dims) and all(
        like.get_index(d).equals(own.get_index(d)) for d in like.dims
    ):
        return observed
    return like.copy(
        data=line_up({"mixture": like, "observed": observed}, "values")[1]["observed"].to_numpy()
    )
