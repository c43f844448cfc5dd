"""A plot of weights that vary with a covariate or a group."""

from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection
from numpy.typing import NDArray

from bmc_ppl.inference._combination import PoolDraws

from .arguments import ENSEMBLES, check_options, on_axis, trace_of, wrong_kind
from .panel import BAND, LINE, POINT, ZERO, add_key, panels, percent, room_for, segments

KINDS = f"{ENSEMBLES}, if it was given `varying` and outcomes"
GRID_POINTS = 60
# More groups than the first get one row of narrow panels. Beyond the second, only some are named.
FEW_GROUPS, NAMED_GROUPS = 12, 60


def plot_varying_weights(
    fit: Any, column: Any, *, top: int = 6, prob: float = 0.89, backend: str | None = None
) -> PlotCollection:
    """The heaviest members' weights along one of the ``varying`` columns, with the others at their average.

    Parameters
    ----------
    fit
        A `BMCClassifier` or `BMCRegressor`, or a result of `combine` or `combine_forecasts`, fitted with
        ``varying``.
    column
        A covariate of numbers or dates, or a column of groups.
    top
        How many members get a panel.
    prob
        Of the equal-tailed interval.
    backend
        ArviZ's plotting backend.
    """
    check_options(top, prob)
    trace = trace_of(fit, KINDS)
    varying = getattr(fit, "varying_" if hasattr(fit, "fit") else "varying", None)
    if varying is None:
        raise wrong_kind(fit, KINDS)
    effects = {term.column: term.effect for term in varying.terms}
    if column not in effects:
        raise ValueError(f"The weights do not vary with {column!r}. They vary with {list(effects)}.")
    grouped, seen = effects[column] == "group", varying.table[column].dropna()
    values = pd.Series(pd.factorize(seen, sort=True)[1] if grouped else _grid(seen), name=column)
    # A gap has no effect, which leaves the other columns at their average.
    table = pd.DataFrame({name: values if name == column else np.nan for name in effects}, values.index)
    draws = PoolDraws.from_trace(trace, "weights", "linear", varying)
    chunks = draws.local_weights(table, len(table))
    summary = np.concatenate([mean_and_interval(local, prob) for _, local in chunks], axis=1)
    heaviest = np.argsort(-summary[0].mean(axis=0), kind="stable")[:top]
    members, summary = trace["posterior"]["weights"].get_index("member")[heaviest], summary[..., heaviest]

    if grouped:
        return _by_group(members, values, summary, prob, backend)
    x, label = on_axis(values, fit)
    return weight_curves(members, x.to_numpy(), label, summary, prob, backend)


def mean_and_interval(draws: NDArray, prob: float) -> NDArray:
    """The mean, the low end and the high end, in place of the first axis."""
    return np.stack([draws.mean(axis=0), *np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)])


def weight_curves(
    members: pd.Index, x: NDArray, label: str, summary: NDArray, prob: float, backend: str | None
) -> PlotCollection:
    """A panel for each member, from the (3, x, members) `mean_and_interval`. NaN is left out."""
    figure, drawn = panels(list(members), backend, sharex=True, sharey=True)
    for panel, member, own in zip(drawn, members, np.moveaxis(summary, -1, 0), strict=True):
        known = ~np.isnan(own[0])
        panel.band(x[known], *own[1:, known])
        panel.curve(x[known], own[0, known])
        panel.hline(0, **ZERO)
        panel.label(label, "weight" if panel.first else "", member)
        panel.space_ticks(x)
    add_key(figure, {"mean": LINE, f"{percent(prob)} interval": BAND})
    return figure


def _grid(seen: pd.Series) -> pd.Series:
    """Points that are close both where the rows are dense and where they are sparse."""
    seen, shares = seen if seen.dtype.kind in "mM" else seen.astype(float), np.linspace(0, 1, GRID_POINTS)
    even = seen.iloc[[seen.argmin(), seen.argmax()]].quantile(shares)
    return pd.concat([seen.quantile(shares), even]).drop_duplicates().sort_values(ignore_index=True)


def _by_group(
    members: pd.Index, groups: pd.Series, summary: NDArray, prob: float, backend: str | None
) -> PlotCollection:
    places, step = -np.arange(len(groups)), -(-len(groups) // NAMED_GROUPS)
    names = groups[::step].tolist()
    left, height = room_for(names)
    columns, width = (3, 3.0) if len(groups) <= FEW_GROUPS else (6, 2.2)
    figure, drawn = panels(
        list(members),
        backend,
        columns=columns,
        size=(width, max(height, 1.0)),
        left=left,
        sharex=True,
        sharey=True,
    )
    for panel, member, (mean, low, high) in zip(drawn, members, np.moveaxis(summary, -1, 0), strict=True):
        panel.line(*segments(places, low, high)[::-1], color="C0")
        panel.scatter(mean, places, color="C0")
        panel.vline(0, **ZERO)
        panel.name_rows(places[::step], names)
        panel.ylim((places[-1] - 0.7, 0.7))
        panel.label("weight", groups.name if panel.first else "", member)
        panel.space_ticks(mean)
    add_key(figure, {"mean": POINT, f"{percent(prob)} interval": LINE})
    return figure
