"""Score a continuous model on counts, by the probability that its draw rounds to each."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import ancestors

from .alignment import row_dims
from .members import Member
from .scales import Scale


def observed_variable(member: Member, model: Any) -> pt.TensorVariable:
    variables = {variable.name: variable for variable in _pymc_model(member, model).observed_RVs}
    if member.array.name not in variables:
        raise ValueError(
            f"The model of {member.name!r} observes {list(variables)}, but its trace scores "
            f"{member.array.name!r}."
        )
    return variables[member.array.name]


def log_mass(member: Member, model: Any, scale: Scale, counts: NDArray) -> NDArray[np.float64]:
    """Under each draw, ``log P(T(y - 1/2) < z <= T(y + 1/2))`` for the member's transform T: (draws, rows).

    The lowest count takes the whole tail beyond it, so the masses of all counts sum to 1.
    """
    at, above = scale.forward(counts), scale.forward(counts + 0.5)
    below = np.where(
        counts > scale.lowest, scale.forward(counts - 0.5), np.where(above > at, -np.inf, np.inf)
    )
    if np.isnan([below, above]).any():
        raise ValueError(f"The transform of {member.name!r} must be defined within 1/2 of every count.")
    evaluate = _distribution(member, model)
    density, *_ = evaluate(at)
    if density.shape != member.log_density.shape or not np.allclose(
        np.where(np.isnan(member.log_density), np.nan, density),
        member.log_density,
        1e-4,
        1e-4,
        equal_nan=True,
    ):
        raise _another_model(member)
    (cdf_low, tail_low), (cdf_high, tail_high) = (
        _with_limits(edge, *evaluate(np.where(np.isinf(edge), at, edge))[1:])
        for edge in (np.minimum(below, above), np.maximum(below, above))
    )
    # Subtract in whichever tail the interval lies, where the probabilities keep their digits.
    upper = cdf_low > np.log(0.5)
    larger, smaller = np.where(upper, tail_low, cdf_high), np.where(upper, tail_high, cdf_low)
    with np.errstate(divide="ignore", invalid="ignore"):
        mass = np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)
    return np.where(np.isnan(member.log_density), np.nan, mass)


def _with_limits(edge: NDArray, log_cdf: NDArray, log_tail: NDArray) -> tuple[NDArray, NDArray]:
    limit = np.where(edge > 0, 0, -np.inf), np.where(edge > 0, -np.inf, 0)
    return np.where(np.isinf(edge), limit[0], log_cdf), np.where(np.isinf(edge), limit[1], log_tail)


def _distribution(member: Member, model: Any) -> Any:
    """A function from a value for each row to its log density, CDF and upper tail, each (draws, rows)."""
    variable, inner = observed_variable(member, model), _pymc_model(member, model)
    value = pt.tensor("value", shape=(None,) * variable.ndim)
    unknowns = [*inner.free_RVs, *(other for other in inner.observed_RVs if other is not variable)]
    if inner is not model:
        # Bambi's trace has another intercept than its PyMC model, so start from the likelihood's parameters.
        unknowns += inner.deterministics
    try:
        outputs = [function(variable, value, warn_rvs=False) for function in (pm.logp, pm.logcdf, pm.logccdf)]
    except NotImplementedError as error:
        raise ValueError(
            f"PyMC has no CDF for the likelihood of {member.name!r}, so its mass at each count is unknown. "
            "Give its held-out log masses as an array, or use a likelihood for counts."
        ) from error
    used, inputs = set(ancestors(outputs, blockers=unknowns)), {}
    for unknown in (unknown for unknown in unknowns if unknown in used):
        group = member.source.children.get("observed_data" if unknown in inner.observed_RVs else "posterior")
        if group is None or unknown.name not in group.data_vars:
            raise ValueError(f"The trace of {member.name!r} lacks {unknown.name!r}, which its model needs.")
        draws = group[unknown.name]
        values = draws.to_numpy().reshape(-1, *(draws.sizes[dim] for dim in row_dims(draws)))
        inputs[unknown] = pt.constant(values.astype(unknown.dtype))
    # NumPy runs this once or twice, far sooner than it could be compiled.
    function = pytensor.function([value], vectorize_graph(outputs, inputs), mode="FAST_COMPILE")
    dims = row_dims(member.array)
    shape = [member.array.sizes[dim] for dim in dims]

    def evaluate(values: NDArray) -> list[NDArray]:
        own = values if member.order is None else values[np.argsort(member.order)]
        try:
            with np.errstate(all="ignore"):
                results = [result.reshape(-1, *shape) for result in function(own.reshape(shape))]
        except (ValueError, AssertionError) as error:
            raise _another_model(member) from error
        return [member.flat(xr.DataArray(result, dims=("sample", *dims)))[..., 0] for result in results]

    return evaluate


def _pymc_model(member: Member, model: Any) -> pm.Model:
    inner = getattr(getattr(model, "backend", None), "model", model)
    if not isinstance(inner, pm.Model):
        raise ValueError(
            f"`models[{member.name!r}]` must be a PyMC model or a fitted Bambi model, not {model!r}."
        )
    return inner


def _another_model(member: Member) -> ValueError:
    return ValueError(
        f"The model given for {member.name!r} does not reproduce its trace's log likelihood. Give the model "
        "that made it, set to the rows being scored; with Bambi, call `compute_log_likelihood` after any "
        "`predict`."
    )
