"""Combine forecasts over time."""

import numbers
from collections.abc import Mapping
from typing import Any

from pymc.util import get_random_generator

from .layout import Layout, as_frame
from .pool import ForecastPool
from .snapshot import Options


def combine_forecasts(
    forecasts: Any,
    observed: Any = None,
    *,
    time: str = "target_end_date",
    origin: str | None = None,
    horizon: str | None = None,
    half_life: float | None = None,
    power: float | None = None,
    varying: Any = None,
    model_id: str = "model_id",
    output_type: str = "output_type",
    output_type_id: str = "output_type_id",
    value: str = "value",
    outcome: str = "observed",
    random_seed: Any = None,
    **sample_kwargs: Any,
) -> ForecastPool:
    """Sample the weights of a pool of forecasters, whose skill may drift.

    Parameters
    ----------
    forecasts
        A long pandas or Polars frame in the hubverse layout. A row is one member's quantile, draw
        (``"sample"``) or point (``"mean"``, ``"median"``, ``"point"``). All other columns together name the
        task.
    observed
        The outcomes so far, with ``time`` and the columns that name a series. All of them are used.
    time
        The column of the time that is forecast: numbers, dates, or dates as text.
    origin
        The column of the time at which a forecast was made. A backtest gives it only outcomes of earlier
        times. Default: ``reference_date``, ``origin_date`` or ``forecast_date``, if there is one.
    horizon
        The column that counts steps ahead, by default ``horizon``. Without an ``origin``, the origin is that
        many of the forecasts' distinct times before ``time``.
    half_life
        The number of dates after which an outcome counts half. ``np.inf`` forgets nothing. Default: learnt.
    power
        Members are pooled after raising them to it: 1 as they are, 0.5 as square roots, and 0 as
        ``log(1 + x)``. Default: learnt.
    varying
        Task columns by which the weights differ, or a dict of each one's effect, as in `models.Varying`.
    model_id, output_type, output_type_id, value, outcome
        Other names for those columns. Without ``output_type``, a row is a quantile, or a point if it has no
        level.
    random_seed, **sample_kwargs
        For `inference.sample`, in this fit and in later ones.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = [
    ...     (name, week, level, 10 * week + bias + width)
    ...     for name, bias in {"good": 0, "high": 6}.items()
    ...     for week in range(1, 9)
    ...     for level, width in {0.1: -2, 0.5: 0, 0.9: 2}.items()
    ... ]
    >>> forecasts = pd.DataFrame(rows, columns=["model_id", "week", "output_type_id", "value"])
    >>> observed = pd.DataFrame({"week": range(1, 8), "observed": [11, 19, 30, 42, 49, 60, 69]})
    >>> pool = combine_forecasts(forecasts, observed, time="week", random_seed=0)
    >>> pool.weights.idxmax()
    'good'
    >>> pool.predict().shape  # week 8, at three levels
    (3, 3)
    """
    if half_life is not None and not (isinstance(half_life, numbers.Real) and half_life > 0):
        raise ValueError(f"`half_life` must be a positive number of dates, not {half_life!r}.")
    if power is not None and not (isinstance(power, numbers.Real) and 0 <= power <= 1):
        raise ValueError(f"`power` must be from 0 to 1, not {power!r}.")
    frame = as_frame(forecasts, "forecasts")
    layout = Layout(time, origin, horizon, model_id, output_type, output_type_id, value, outcome)
    layout = layout.of(frame, forecasts)
    if observed is None and outcome != value and outcome in frame:
        raise ValueError(
            f"Outcomes are not read from the column {outcome!r} of `forecasts`. Give them as `observed`, "
            "with one row for each time and series, or drop the column."
        )
    # `update` repeats the seed, so a generator is turned into a number once.
    seed = int(get_random_generator(random_seed, copy=False).integers(2**32))
    options = Options(half_life, power, _effects(varying, layout), seed, sample_kwargs)
    return ForecastPool(layout, options).update(frame, observed)


def _effects(varying: Any, layout: Layout) -> dict[str, Any]:
    columns = [varying] if isinstance(varying, str) else [] if varying is None else varying
    if not isinstance(columns, Mapping | list | tuple) or any(
        column not in layout.task for column in columns
    ):
        raise ValueError(
            f"`varying` must name some of the task's columns, {layout.task}, but is {varying!r}."
        )
    effects = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(columns)
    if any(effect not in (None, "linear", "smooth", "group") for effect in effects.values()):
        raise ValueError(
            f"An effect in `varying` must be 'linear', 'smooth' or 'group', but they are {effects}."
        )
    # A series named by a number, such as a store's, is still a name.
    return {c: effect or ("group" if c in layout.series else None) for c, effect in effects.items()}
