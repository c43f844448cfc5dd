"""Plots of a combination's weights."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import PlotCollection, plot_forest
from arviz_stats.base import array_stats

from bmc_ppl.inference._combination import PoolDraws

from .panel import figure_options, literal, panels

GRID_POINTS = 100


def plot_weights(
    fit: Any, *, top: int = 25, var_name: str = "weights", backend: str | None = None, **kwargs: Any
) -> PlotCollection:
    """Each member's weight with its intervals, heaviest first.

    Parameters
    ----------
    fit
        An ensemble estimator, the result of `combine` or `combine_forecasts`, or a trace.
    top
        Members beyond this many share a last line.
    var_name
        The weights' name in the trace.
    backend, **kwargs
        For ``az.plot_forest``.
    """
    weights = trace_of(fit)["posterior"].data_vars[var_name]
    member = weights.dims[-1]
    weights = weights.sortby(-weights.mean(("chain", "draw")))
    draws, labels = weights.to_numpy(), [literal(name, backend) for name in weights[member].to_numpy()]
    if len(labels) > top + 1:
        rest = draws[..., top:]
        draws = np.dstack([draws[..., :top], rest.mean(axis=-1)])
        labels = [*labels[:top], f"mean of {rest.shape[-1]} others ({rest.sum(axis=-1).mean():.0%} in all)"]
    shown = xr.Dataset({"weight": (("chain", "draw", "member"), draws)}, {"member": labels})
    figure = figure_options(8, 1.2 + 0.28 * len(labels), backend)
    options = {"combined": True, "labels": ["member"], "figure_kwargs": figure, **kwargs}
    return plot_forest(xr.DataTree.from_dict({"posterior": shown}), backend=backend, **options)


def plot_varying_weights(
    fit: Any, column: Any, *, top: int = 6, prob: float = 0.89, backend: str | None = None
) -> PlotCollection:
    """The heaviest members' weights along one of the ``varying`` columns, with the others at their average.

    Parameters
    ----------
    fit
        An ensemble estimator or the result of `combine` or `combine_forecasts`, fitted with ``varying``.
    column
        A numeric covariate or a column of groups.
    top
        How many members get a panel.
    prob
        Of the equal-tailed band.
    backend
        ArviZ's plotting backend.
    """
    weights = trace_of(fit)["posterior"]["weights"]
    varying = getattr(fit, "varying_", None) if hasattr(fit, "fit") else getattr(fit, "varying", None)
    terms = {term.column: term for term in varying.terms} if varying else {}
    if varying is None or column not in terms:
        raise ValueError(f"The weights do not vary with {column!r}. They vary with {list(terms)}.")
    grouped, seen = terms[column].effect == "group", varying.table[column].dropna()
    values = pd.Series(terms[column].reference) if grouped else seen.quantile(np.linspace(0, 1, GRID_POINTS))
    table = pd.DataFrame(
        {name: values.to_numpy() if name == column else np.full(len(values), np.nan) for name in terms}
    )
    draws = PoolDraws.from_trace(trace_of(fit), "weights", "linear", varying)
    summaries = [
        np.dstack([local.mean(axis=0), array_stats.eti(local, prob, axis=0)])
        for _, local in draws.local_weights(table, len(table))
    ]
    summary = np.concatenate(summaries)
    heaviest = np.argsort(-summary[..., 0].mean(axis=0))[:top]
    figure, drawn = panels(len(heaviest), backend, sharey=True)
    for panel, place in zip(drawn, heaviest, strict=True):
        if grouped:
            for x, (_, low, high) in enumerate(summary[:, place]):
                panel.line([x, x], [low, high], color="C0")
            panel.scatter(np.arange(len(values)), summary[:, place, 0], color="C0")
            ticks = np.arange(0, len(values), -(-len(values) // 20))
            panel.xticks(ticks, [literal(values[tick], backend) for tick in ticks], rotation=45)
        else:
            panel.band(values.to_numpy(), *summary[:, place].T)
        panel.label(column, "weight", weights["member"].to_numpy()[place])
    return figure


def trace_of(fit: Any) -> xr.DataTree:
    if isinstance(fit, xr.DataTree):
        return fit
    for name in ("trace_", "trace"):
        if hasattr(fit, name):
            return getattr(fit, name)
    raise ValueError(
        f"`fit` must be a fitted Bayesian estimator, a result of `combine` or a trace, not {fit!r}."
    )
