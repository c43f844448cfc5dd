"""Plots of a pool of forecasts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection

from bmc_ppl._forecasts import ForecastPool

from .arguments import check_options, wrong_kind
from .panel import BAND, LINE, OUTCOME, Panel, add_key, panels, percent
from .varying import mean_and_interval, weight_curves

KINDS = "a result of `combine_forecasts`"
# A hub's outcomes go back years, and would leave the fans no room.
EARLIER_OUTCOMES = 26
TAILS, SHADE = (0.25, 0.1, 0.025), 0.22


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
        Of the equal-tailed interval.
    backend
        ArviZ's plotting backend.
    """
    if not isinstance(pool, ForecastPool):
        raise wrong_kind(pool, KINDS)
    check_options(top, prob)
    weights = pool.rounds["weights"].transpose("draw", "origin", "member")
    heaviest = np.argsort(-np.nan_to_num(weights).mean(axis=(0, 1)), kind="stable")[:top]
    members, origins = weights.get_index("member")[heaviest], weights["origin"].to_numpy()
    summary = mean_and_interval(weights.to_numpy()[..., heaviest], prob)
    return weight_curves(members, origins, pool.layout.origin or "forecast origin", summary, prob, backend)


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
    if not isinstance(pool, ForecastPool):
        raise wrong_kind(pool, KINDS)
    check_options(top=top)
    layout, table = pool.layout, _chosen(pool, predictions, where or {})
    groups = table.groupby(layout.series or np.zeros(len(table)), dropna=False)
    largest = sorted((rows for _, rows in groups), key=lambda rows: -rows[layout.value].abs().median())[:top]
    fans = [_fans(rows, pool) for rows in largest]
    titles = [_title(pd.concat(own), pool) for own in fans]
    levels = np.unique(table[layout.output_type_id])
    lows, highs = (np.abs(levels[:, None] - ends).argmin(axis=0) for ends in (TAILS, 1 - np.array(TAILS)))
    bands = list(dict.fromkeys((low, high) for low, high in zip(lows, highs, strict=True) if low < high))
    middle = np.abs(levels - 0.5).argmin()

    figure, drawn = panels(titles, backend, columns=2, size=(5.0, 2.2))
    for panel, title, own in zip(drawn, titles, fans, strict=True):
        for fan in own:
            wide = fan.pivot(index=layout.time, columns=layout.output_type_id, values=layout.value)
            times, quantiles = wide.index.to_numpy(), wide.reindex(columns=levels).to_numpy()
            for low, high in bands:
                panel.band(times, quantiles[:, low], quantiles[:, high], alpha=SHADE)
            panel.curve(times, quantiles[:, middle])
        _draw_outcomes(panel, pd.concat(own), pool)
        panel.label(layout.time, layout.value if panel.first else "", title)
        panel.space_ticks(table[layout.time])
    marks = {"median" if levels[middle] == 0.5 else f"{percent(levels[middle])} quantile": LINE}
    for rank, (low, high) in enumerate(bands):  # A narrower band lies on top of the wider ones.
        shade = 1 - (1 - SHADE) ** (len(bands) - rank)
        marks[f"{percent(levels[high] - levels[low])} interval"] = BAND | {"alpha": shade}
    marks |= {} if pool.observed is None else {"observed": OUTCOME}
    add_key(figure, marks, columns=5 if len(drawn) > 1 else 3)
    return figure


def _chosen(pool: ForecastPool, predictions: Any, where: Mapping[str, Any]) -> pd.DataFrame:
    """The forecasts to draw, with their times and levels parsed."""
    layout = pool.layout
    if unknown := [column for column in where if column not in layout.task]:
        raise ValueError(f"`where` names {unknown}, but the task's columns are {layout.task}.")
    table = layout.read_predictions(pool.backtest() if predictions is None else predictions)
    table = table.dropna(subset=layout.time)
    for column, values in where.items():
        wanted = layout.keys(pd.DataFrame({column: np.atleast_1d(values)}))[column]
        table = table[table[column].isin(wanted)]
    if table.empty:
        raise ValueError(f"No forecast has {dict(where)}.")
    return table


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


def _title(rows: pd.DataFrame, pool: ForecastPool) -> str:
    """The series, and the horizon if only one is drawn."""
    columns = [*pool.layout.series, *filter(None, [pool.layout.horizon])]
    return ", ".join(f"{name}: {rows[name].iloc[0]}" for name in columns if rows[name].nunique() == 1)


def _draw_outcomes(panel: Panel, rows: pd.DataFrame, pool: ForecastPool) -> None:
    layout, seen = pool.layout, pool.observed
    if seen is None:
        return
    if shared := [column for column in layout.series if column in seen]:
        seen = seen.merge(rows[shared].iloc[:1])
    seen = seen.dropna(subset=layout.outcome).sort_values(layout.time).drop_duplicates(layout.time)
    seen = seen.iloc[max((seen[layout.time] < rows[layout.time].min()).sum() - EARLIER_OUTCOMES, 0) :]
    panel.scatter(seen[layout.time].to_numpy(), seen[layout.outcome].to_numpy(), color="B1", size=7)
