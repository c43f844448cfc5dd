"""One view of convergence, for any number of parameters."""

from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from arviz_stats.base import array_stats

from bmc_ppl.inference._core import MAX_RHAT, MIN_ESS_PER_CHAIN

from .panel import panels
from .weights import trace_of

# Beyond this many, evenly spaced elements of a variable stand for the rest.
ELEMENTS_PER_VARIABLE = 500


def plot_diagnostics(fit: Any, *, backend: str | None = None) -> PlotCollection:
    """The chains of the worst-mixing quantity, and the effective sample size and R-hat of them all.

    The quantities are a fit's ``monitored_``, or all of a trace's. Dashed lines mark 100 effective draws a
    chain and an R-hat of 1.01. The adaptive search has no posterior, so its path is shown instead.

    Parameters
    ----------
    fit
        A fitted Bayesian estimator, the result of `combine` or `combine_forecasts`, or a trace.
    backend
        ArviZ's plotting backend.
    """
    trace = trace_of(fit)
    if "search" in trace.children:
        return _search_path(trace["search"].data_vars["alpha"], backend)
    monitored = getattr(fit, "monitored_", None) or list(trace["posterior"].data_vars)
    posterior = trace["posterior"].to_dataset()[monitored]
    names, series = [], []
    for name, variable in posterior.data_vars.items():
        variable = variable.transpose(..., "chain", "draw")
        values, shape = variable.to_numpy().reshape(-1, *variable.shape[-2:]), variable.shape[:-2]
        moving = np.flatnonzero(np.ptp(values, axis=(1, 2)) > 0)
        for place in moving[:: 1 + len(moving) // ELEMENTS_PER_VARIABLE]:
            labels = (
                variable[dim].to_numpy()[at]
                for dim, at in zip(variable.dims, np.unravel_index(place, shape), strict=False)
            )
            names.append(f"{name}[{', '.join(map(str, labels))}]" if shape else name)
            series.append(values[place])
    if not series:
        figure, (panel,) = panels(1, backend)
        panel.label("draw", "", "Every draw is the same, so there is nothing to converge")
        return figure

    draws = np.array(series, dtype=float)
    chains, ess = draws.shape[1], array_stats.ess(draws)
    spreads = {"effective sample size": (ess, MIN_ESS_PER_CHAIN * chains)}
    if chains > 1:
        spreads["R-hat"] = (array_stats.rhat(draws), MAX_RHAT)
    figure, (first, *rest) = panels(1 + len(spreads), backend)
    for chain, path in enumerate(draws[ess.argmin()]):
        first.line(np.arange(len(path)), path, color=f"C{chain % 10}", width=0.6, alpha=0.7)
    first.label("draw", names[ess.argmin()], "Worst mixing")
    for panel, (label, (values, threshold)) in zip(rest, spreads.items(), strict=True):
        panel.scatter(np.sort(values), np.arange(1, len(values) + 1), color="C0", size=12)
        panel.vline(threshold, color="B1", linestyle="C1")
        panel.label(label, "quantities at or below")
    return figure


def _search_path(alpha: xr.DataArray, backend: str | None) -> PlotCollection:
    figure, (panel,) = panels(1, backend)
    for place, path in enumerate((alpha / alpha.sum(alpha.dims[-1:])).to_numpy()[0].T):
        panel.line(np.log10(np.arange(1, len(path) + 1)), path, color=f"C{place % 10}")
    panel.label(
        "log10 of the batch",
        "mean of the proposals, by member",
        "The search's path: no posterior, so no R-hat",
    )
    return figure
