"""One view of convergence, for any number of parameters."""

from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from bmc_ppl.inference._core import MAX_RHAT, MIN_ESS_PER_CHAIN

from .arguments import trace_of
from .panel import LIMIT, add_key, panels, room_for, wrapped

KINDS = (
    "a fitted Bayesian estimator, a result of `combine` or `combine_forecasts`, or a trace with a posterior"
)
# Beyond this many, evenly spaced elements of a variable stand for the rest.
ELEMENTS_PER_VARIABLE = 500
NAMED_QUANTITIES, NAMED_MEMBERS = 12, 6


def plot_diagnostics(fit: Any, *, backend: str | None = None) -> PlotCollection:
    """The effective sample size and R-hat of the twelve worst-mixing quantities, and the chains of the worst.

    The quantities are a fit's ``monitored_``, or all of a trace's. Dashed lines mark 100 effective draws a
    chain and an R-hat of 1.01. The adaptive search has no posterior, so its path is shown instead.

    Parameters
    ----------
    fit
        A fitted Bayesian estimator, the result of `combine` or `combine_forecasts`, or a trace.
    backend
        ArviZ's plotting backend.
    """
    trace = trace_of(fit, KINDS)
    if "search" in trace.children:
        return _search_path(trace["search"].data_vars["alpha"], backend)
    monitored = getattr(fit, "monitored_", None) or list(trace["posterior"].data_vars)
    names, draws = _moving(trace["posterior"].to_dataset()[monitored])
    if not names:
        figure, (panel,) = panels([""], backend)
        panel.label("draw", "", "Every draw is the same, so there is nothing to converge")
        return figure

    chains, ess = draws.shape[1], array_stats.ess(draws)
    measures = {"effective sample size": (ess, MIN_ESS_PER_CHAIN * chains)}
    # How many times over its limit each quantity is, by the worse of its measures.
    excess = MIN_ESS_PER_CHAIN * chains / ess
    if chains > 1:
        measures["R-hat"] = (rhat := array_stats.rhat(draws), MAX_RHAT)
        excess = np.fmax(excess, (rhat - 1) / (MAX_RHAT - 1))
    worst = np.argsort(-excess, kind="stable")[:NAMED_QUANTITIES]
    shown, places = [names[place] for place in worst], -np.arange(len(worst))

    left, height = room_for(shown)
    titles = [f"The {len(worst)} worst of {len(names):,}" if len(worst) < len(names) else "", ""][
        : len(measures)
    ]
    titles.append(f"Worst mixing: {shown[0]}")
    figure, (*dots, last) = panels(titles, backend, size=(3.0, max(height, 2.2)), left=left)
    for panel, title, (label, (values, limit)) in zip(dots, titles, measures.items(), strict=False):
        panel.scatter(values[worst], places, color="C0")
        panel.vline(limit, **LIMIT)
        panel.name_rows(places, shown if panel.first else [""] * len(shown))
        panel.ylim((places[-1] - 0.7, 0.7))
        panel.label(label, "", title)
        panel.space_ticks(values)
    dots[0].xlim((0, 1.1 * np.nanmax([*ess[worst], MIN_ESS_PER_CHAIN * chains])))
    for chain, path in enumerate(draws[worst[0]]):
        last.line(np.arange(len(path)), path, color=f"C{chain % 10}", width=0.6, alpha=0.7)
    last.label("draw", "value, by chain", titles[-1])
    last.space_ticks(np.arange(draws.shape[2]))
    limits = f"at least {MIN_ESS_PER_CHAIN * chains} effective draws" + f", R-hat below {MAX_RHAT}" * (
        chains > 1
    )
    add_key(figure, {f"aim: {limits}": LIMIT})
    return figure


def _moving(posterior: xr.Dataset) -> tuple[list[str], NDArray]:
    """The name and the (chain, draw) values of each element that is not constant."""
    names, series = [], []
    for name, variable in posterior.data_vars.items():
        variable = variable.transpose(..., "chain", "draw")
        values, shape = variable.to_numpy().reshape(-1, *variable.shape[-2:]), variable.shape[:-2]
        labels = [variable.get_index(dim) for dim in variable.dims[:-2]]
        moving = np.flatnonzero(values.max(axis=(1, 2)) > values.min(axis=(1, 2)))
        for place in moving[:: 1 + len(moving) // ELEMENTS_PER_VARIABLE]:
            element = (str(own[at]) for own, at in zip(labels, np.unravel_index(place, shape), strict=True))
            names.append(f"{name}[{', '.join(element)}]" if shape else str(name))
            series.append(values[place])
    return names, np.array(series, dtype=float)


def _search_path(alpha: xr.DataArray, backend: str | None) -> PlotCollection:
    title = "The search's path: no posterior, so no R-hat"
    figure, (panel,) = panels([title], backend, size=(6.0, 3.6))
    paths, marks = (alpha / alpha.sum(alpha.dims[-1:])).to_numpy()[0].T, {}
    for rank, place in enumerate(np.argsort(-paths[:, -1], kind="stable")):
        named = rank < NAMED_MEMBERS
        style = {"color": f"C{rank}"} if named else {"color": "B1", "alpha": 0.25}
        panel.line(np.arange(1, paths.shape[1] + 1), paths[place], **style)
        marks["\n".join(wrapped(alpha.get_index(alpha.dims[-1])[place], 20)) if named else "others"] = style
    if panel.backend != "bokeh":  # Its scale is fixed when the figure is made.
        panel.xscale(scale="log")
    panel.label("batch", "mean proposed weight", title)
    add_key(figure, marks, columns=3)
    return figure
