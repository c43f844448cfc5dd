"""A plot of a regressor's predictions and intervals."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
from arviz_plots import PlotCollection
from scipy import sparse

from bmc_ppl._tables import read_features, read_target

from .arguments import REGRESSORS, check_options, is_unfitted, on_axis, wrong_kind
from .panel import BAND, LINE, OUTCOME, POINT, add_key, panels, percent, segments


def plot_prediction_band(
    fit: Any, X: Any, y: Any = None, *, x: Any = None, prob: float = 0.9, backend: str | None = None
) -> PlotCollection:
    """A regressor's prediction, and its interval for a new observation.

    If the rows differ in one input only, the intervals form a band. Otherwise each row has its own bar.

    Parameters
    ----------
    fit
        A fitted `BMCRegressor`, `BCMACRegressor` or `BNNRegressor`.
    X, y
        The rows to predict and, to draw as points, their outcomes.
    x
        The column of ``X`` along the horizontal axis. Default: its only column, or else the prediction.
    prob
        Of the interval.
    backend
        ArviZ's plotting backend.
    """
    if not hasattr(fit, "predict_interval") or is_unfitted(fit):
        raise wrong_kind(fit, REGRESSORS)
    check_options(prob=prob)
    mean, (low, high) = fit.predict(X), fit.predict_interval(X, prob).T
    outcomes = None if y is None else read_target(y, len(mean))
    features = read_features(fit, X, reset=False, accept_sparse=True)
    if x is None and fit.n_features_in_ == 1 and not fit.schema_.categorical[0]:
        x = fit.schema_.label(0)
    along, label = (
        (pd.Series(mean), "prediction") if x is None else on_axis(_column(fit, X, features, x), fit)
    )
    order = along.dropna().sort_values().index
    at = along[order].to_numpy()

    figure, (panel,) = panels([""], backend)
    if not sparse.issparse(features) and (pd.DataFrame(features).nunique() > 1).sum() <= 1:
        panel.band(at, low[order], high[order])
        panel.curve(at, mean[order])
        marks = {"prediction": LINE, f"{percent(prob)} interval": BAND}
    else:
        bar = BAND | {"width": 1.5}
        panel.line(*segments(at, low[order], high[order]), **bar)
        panel.scatter(at, mean[order], color="C0", size=10)
        marks = {"prediction": POINT, f"{percent(prob)} interval": bar}
    if outcomes is not None:
        panel.scatter(at, outcomes[order], color="B1", size=7, alpha=0.7)
        marks["observed"] = OUTCOME
    panel.label(label, getattr(y, "name", None) or "outcome")
    panel.space_ticks(at)
    add_key(figure, marks)
    return figure


def _column(fit: Any, X: Any, features: Any, name: Any) -> pd.Series:
    """An input as the fit read it, or another column of the frame."""
    schema = fit.schema_
    inputs = [schema.label(place) for place in range(len(schema.columns))]
    table = nw.from_native(X, eager_only=True) if nw.dependencies.is_into_dataframe(X) else None
    if name in inputs and not schema.categorical[place := inputs.index(name)]:
        values = features[:, [place]]
        return pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0], name=name)
    if name not in (columns := inputs if table is None else table.columns):
        raise ValueError(f"`x` must be one of X's columns {columns}, not {name!r}.")
    if table is None or (values := table.get_column(name).to_numpy()).dtype.kind not in "biufmM":
        raise ValueError(f"`x` must be a column of numbers or dates, and {name!r} is not.")
    return pd.Series(values, name=name)
