"""Plots of a pool of forecasts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bmc_ppl._forecasts import ForecastPool, as_frame

from .panel import Panel, panels

# A hub's outcomes go back years, and would leave the fans no room.
EARLIER_OUTCOMES = 26


def plot_weights_over_time(
    pool: ForecastPool, *, top: int = 6, prob: float = 0.89, backend: str | None = None
) -> PlotCollection:
    """The heaviest members' weights in each round of the backtest, with a band.

    Parameters
    ----------
    pool
        The result of `combine_forecasts`.
    top
        How many members get a panel.
    prob
        Of the equal-tailed band.
    backend
        ArviZ's plotting backend.
    """
    _check(pool, top)
    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")
    weights = pool.rounds["weights"]
    heaviest = np.argsort(-weights.fillna(0).mean(("origin", "draw")).to_numpy())[:top]
    figure, drawn = panels(len(heaviest), backend, sharex=True, sharey=True)
    for panel, place in zip(drawn, heaviest, strict=True):
        own = weights.isel(member=place).dropna("origin")
        bounds = np.quantile(own, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
        panel.band(own["origin"].to_numpy(), own.mean("draw").to_numpy(), *bounds)
        panel.label(pool.layout.origin or "origin", "weight", own["member"].item())
        _time_ticks(panel, weights["origin"].to_series())
    return figure


def plot_forecasts(
    pool: ForecastPool,
    predictions: Any = None,
    *,
    where: Mapping[str, Any] | None = None,
    top: int = 6,
    backend: str | None = None,
) -> PlotCollection:
    """Fans of the pool's quantiles against the outcomes, with a panel for each series.

    Where rounds overlap, only those that follow each other are drawn. The bands are the central intervals
    nearest to 50%, 80% and 95%.

    Parameters
    ----------
    pool
        The result of `combine_forecasts`.
    predictions
        From ``pool.predict``. Default: ``pool.backtest()``.
    where
        By task column, the value or list of values to draw, such as ``{"location": "06", "horizon": 1}``.
    top
        How many series get a panel, largest first.
    backend
        ArviZ's plotting backend.
    """
    _check(pool, top)
    layout = pool.layout
    if unknown := [column for column in where or {} if column not in layout.task]:
        raise ValueError(f"`where` names {unknown}, but the task's columns are {layout.task}.")
    table = pool.backtest() if predictions is None else as_frame(predictions, "predictions")
    table = table.reset_index(drop=True)
    table = table.assign(**layout.keys(table)).dropna(subset=layout.time)
    for column, values in (where or {}).items():
        wanted = layout.keys(pd.DataFrame({column: np.atleast_1d(values)}))[column]
        table = table[table[column].isin(wanted)]
    if table.empty:
        raise ValueError(f"No forecast has {dict(where or {})}.")
    groups = table.groupby(layout.series or np.zeros(len(table)), dropna=False)
    largest = sorted((rows for _, rows in groups), key=lambda rows: -rows[layout.value].abs().median())[:top]
    figure, drawn = panels(len(largest), backend)
    for panel, rows in zip(drawn, largest, strict=True):
        for fan in _fans(rows, pool):
            _draw_fan(panel, fan.pivot(index=layout.time, columns=layout.output_type_id, values=layout.value))
        series = rows[layout.series].iloc[0]
        if (seen := pool.observed) is not None:
            if shared := [column for column in layout.series if column in seen]:
                seen = seen.merge(rows[shared].iloc[:1])
            earlier = seen[layout.time] < rows[layout.time].min()
            seen = pd.concat([seen[earlier].sort_values(layout.time).tail(EARLIER_OUTCOMES), seen[~earlier]])
            panel.scatter(seen[layout.time].to_numpy(), seen[layout.outcome].to_numpy(), color="B1", size=9)
        panel.label(
            layout.time, layout.value, ", ".join(f"{name}: {value}" for name, value in series.items())
        )
        _time_ticks(panel, rows[layout.time])
    return figure


def _fans(rows: pd.DataFrame, pool: ForecastPool) -> list[pd.DataFrame]:
    """Parts of a series' forecasts that have one forecast a time, and that do not overlap."""
    layout = pool.layout
    if not rows.duplicated([layout.time, layout.output_type_id]).any():
        return [rows]
    if not layout.origin:
        return [rows[rows[layout.horizon] == rows[layout.horizon].max()]]
    fans: list[pd.DataFrame] = []
    for _, fan in reversed(list(rows.groupby(layout.origin))):
        if not fans or fan[layout.time].max() < fans[-1][layout.time].min():
            fans.append(fan)
    return fans


def _draw_fan(panel: Panel, quantiles: pd.DataFrame) -> None:
    times, levels, values = quantiles.index.to_numpy(), quantiles.columns.to_numpy(), quantiles.to_numpy()

    def nearest(level: float) -> int:
        return int(np.abs(levels - level).argmin())

    for low, high in {(nearest(tail), nearest(1 - tail)) for tail in (0.025, 0.1, 0.25)}:
        if len(times) > 1:
            panel.fill_between_y(times, values[:, low], values[:, high], color="C0", alpha=0.22)
        else:
            panel.line(times.repeat(2), values[0, [low, high]], color="C0", alpha=0.3, width=6)
    panel.line(times, values[:, nearest(0.5)], color="C0")


def _time_ticks(panel: Panel, times: pd.Series) -> None:
    """Matplotlib hides the labels of a shared axis, and its labels of dates overlap on a small panel."""
    if panel.backend != "matplotlib":
        return
    panel.target.tick_params(labelbottom=True)
    if times.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=7)
        panel.target.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _check(pool: Any, top: int) -> None:
    if not isinstance(pool, ForecastPool):
        raise ValueError(f"`pool` must be a result of `combine_forecasts`, not a {type(pool).__name__}.")
    if top < 1:
        raise ValueError(f"`top` must be at least 1, not {top!r}.")
