"""Members' pointwise log densities, from traces, ArviZ's cross-validation results or a table."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import loo
from arviz_stats.utils import ELPDData, ELPDDataLOOSubsample
from scipy.special import logsumexp

from bmc_ppl.models._combination import read_predictions

from .alignment import line_up, row_dims


def held_out_scores(members: Any, var_name: str | None) -> xr.Dataset:
    """``log_density`` and, where PSIS-LOO made it, ``pareto_k`` and its threshold ``good_k``."""
    if not isinstance(members, Mapping):
        return _table(members).to_dataset(name="log_density")
    traces = {name: member for name, member in members.items() if isinstance(member, xr.DataTree)}
    likelihoods = {name: _log_likelihood(name, trace, var_name) for name, trace in traces.items()}
    _check_same_outcomes(traces, likelihoods)
    results = {
        name: _loo(name, member, likelihoods[name]) if name in traces else member
        for name, member in members.items()
    }
    scores = _columns({name: _pointwise(name, result) for name, result in results.items()})
    smoothed = {
        name: result for name, result in results.items() if getattr(result, "pareto_k", None) is not None
    }
    if not smoothed:
        return scores.to_dataset(name="log_density")
    shapes = {
        name: result.pareto_k if name in smoothed else np.nan * _pointwise(name, result)
        for name, result in results.items()
    }
    pareto_k = np.column_stack([k.to_numpy().ravel() for k in line_up(shapes, "Pareto k values").values()])
    good_k = [smoothed[name].good_k if name in smoothed else np.nan for name in members]
    return xr.Dataset(
        {"log_density": scores, "pareto_k": (scores.dims, pareto_k), "good_k": ("member", good_k)}
    )


def new_row_scores(members: Any, var_name: str | None) -> xr.DataArray:
    """As `held_out_scores`, for rows that no member saw: a trace's log likelihood is averaged over draws."""
    if not isinstance(members, Mapping):
        return _table(members)
    columns = {}
    for name, member in members.items():
        if isinstance(member, xr.DataTree):
            draws = _log_likelihood(name, member, var_name)
            member = draws.reduce(logsumexp, ("chain", "draw")) - np.log(
                draws.sizes["chain"] * draws.sizes["draw"]
            )
        columns[name] = _pointwise(name, member)
    return _columns(columns)


def only_variable(name: str, group: xr.DataTree, var_name: str | None) -> xr.DataArray:
    names = list(group.data_vars)
    if var_name is None and len(names) == 1:
        return group.data_vars[names[0]]
    if var_name not in names:
        raise ValueError(f"The {group.name} of {name!r} holds {names}: set `var_name` to the one to combine.")
    return group.data_vars[var_name]


def _table(table: Any) -> xr.DataArray:
    if np.ndim(table) != 2:
        raise ValueError(
            "`members` must be a dict of traces, LOO results or log densities by name, or a (rows, members) "
            f"table of log densities; got a {type(table).__name__} of {np.ndim(table)} dimensions."
        )
    read = read_predictions(table)
    if read.mask is not None or read.row_weights is not None:
        raise ValueError("`members` has gaps or row weights. Use `models.combination`, which takes both.")
    names = read.members or range(read.values.shape[1])
    coords = {"member": pd.Index(list(names), name="member", tupleize_cols=False)}
    if isinstance(table, pd.DataFrame):
        coords["row"] = table.index.to_flat_index().rename("row")
    return xr.DataArray(
        read.values.copy(),
        coords,
        dims=("row", "member"),
        attrs={"scored_dims": 1, "named": read.members is not None},
    )


def _columns(scores: Mapping[str, xr.DataArray]) -> xr.DataArray:
    if not scores:
        raise ValueError("`members` is empty.")
    aligned = line_up(scores, "log densities")
    first = next(iter(aligned.values()))
    table = pd.DataFrame({name: values.to_numpy().ravel() for name, values in aligned.items()})
    table = table.set_axis(first.get_index(first.dims[0])) if first.ndim == 1 else table
    return _table(table).assign_attrs(scored_dims=first.ndim)


def _pointwise(name: str, result: Any) -> xr.DataArray:
    if isinstance(result, ELPDData):
        if result.elpd_i is None or isinstance(result, ELPDDataLOOSubsample):
            raise ValueError(
                f"Member {name!r} has no score for each row. Use `az.loo(trace, pointwise=True)`."
            )
        return result.elpd_i / {"log": 1, "negative_log": -1, "deviance": -2}[result.scale]
    if np.ndim(result) != 1:
        raise ValueError(f"Member {name!r} must be a trace, a LOO result, or one log density for each row.")
    return xr.DataArray(result)


def _log_likelihood(name: str, trace: xr.DataTree, var_name: str | None) -> xr.DataArray:
    if "log_likelihood" not in trace.children:
        raise ValueError(
            f"Member {name!r} has no log likelihood. Call `pm.compute_log_likelihood` on it first."
        )
    values = only_variable(name, trace.children["log_likelihood"], var_name)
    if not row_dims(values):
        raise ValueError(
            f"Member {name!r} has one log likelihood for all rows together. Give its held-out log densities."
        )
    return values


def _loo(name: str, trace: xr.DataTree, log_likelihood: xr.DataArray) -> ELPDData:
    stats = trace["sample_stats"].data_vars if "sample_stats" in trace.children else ()
    if "bagged" in trace["posterior"].attrs or "mean_count" in stats:
        raise ValueError(
            f"Member {name!r} is bagged, and PSIS-LOO does not hold for a bagged posterior. "
            "Give its log densities from K-fold cross-validation instead."
        )
    with warnings.catch_warnings():
        # `combine` repeats this warning with the member's name.
        warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
        try:
            return loo(trace, pointwise=True, var_name=log_likelihood.name)
        except ValueError as error:
            raise ValueError(f"PSIS-LOO failed for member {name!r}: {error}") from error


def _check_same_outcomes(traces: Mapping[str, xr.DataTree], likelihoods: Mapping[str, xr.DataArray]) -> None:
    outcomes = {
        name: trace["observed_data"].data_vars[likelihoods[name].name]
        for name, trace in traces.items()
        if "observed_data" in trace.children and likelihoods[name].name in trace["observed_data"].data_vars
    }
    if not outcomes:
        return
    (first_name, first), *rest = line_up(outcomes, "observations").items()
    for name, outcome in rest:
        if not np.allclose(first, outcome, rtol=1e-6, atol=0, equal_nan=True):
            raise ValueError(
                f"Members {first_name!r} and {name!r} observed different values. Fit them to the same "
                "rows, in the same order, and to the same outcome: model log(y) with `pm.LogNormal` on y."
            )
