"""Plots of a fit's predictions."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from arviz_plots import PlotCollection
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.base import is_classifier

from bmc_ppl._tables import read_target

from .panel import panels

CHANCE_BAND = 0.9
CONFIDENCE_BINS = 10
INTERVAL_PROBS = np.r_[np.linspace(0.1, 0.9, 9), 0.95]


def plot_prediction_band(
    fit: Any, X: Any, y: Any = None, *, x: Any = None, prob: float = 0.9, backend: str | None = None
) -> PlotCollection:
    """A regressor's prediction, and its interval for a new observation.

    Parameters
    ----------
    fit
        A fitted Bayesian regressor.
    X, y
        The rows to predict and, to draw as points, their outcomes.
    x
        The column of ``X`` along the horizontal axis. Default: its only column, or else the prediction.
    prob
        Of the interval.
    backend
        ArviZ's plotting backend.
    """
    if not hasattr(fit, "predict_interval"):
        raise ValueError(f"`fit` must be a regressor with `predict_interval`, not a {type(fit).__name__}.")
    mean, (low, high) = fit.predict(X), fit.predict_interval(X, prob).T
    x = fit.schema_.label(0) if x is None and fit.n_features_in_ == 1 else x
    along = mean if x is None else _column(X, x)
    if along.dtype.kind not in "biufmM":
        raise ValueError(f"`x` must be a column of numbers or dates, and {x!r} is not.")
    order = np.argsort(along)
    figure, (panel,) = panels(1, backend)
    panel.band(along[order], mean[order], low[order], high[order])
    if y is not None:
        panel.scatter(along, read_target(y, len(mean)), color="B1", size=8, alpha=0.6)
    name = getattr(y, "name", None) or "outcome"
    panel.label("prediction" if x is None else x, name, f"Prediction and {prob:.0%} interval")
    return figure


def plot_calibration(fit: Any, X: Any, y: Any = None, *, backend: str | None = None) -> PlotCollection:
    """How often a fit is right on held-out rows, against how often it claims to be.

    A classifier's rows are binned by the probability of the predicted class; a regressor's intervals
    are tried at several probabilities. A calibrated fit's points lie in the band 9 times in 10.
    A combination is judged by its LOO-PIT values, and a second panel shows how far they are from uniform.

    Parameters
    ----------
    fit
        A fitted classifier or Bayesian regressor, or the result of `combine`.
    X, y
        Rows that an estimator was not fitted on. For a combination, the ``members`` and ``observed`` of
        `Combination.loo_pit`.
    backend
        ArviZ's plotting backend.
    """
    if hasattr(fit, "loo_pit"):
        pit, row_weights = fit._loo_pit(X, y, random_seed=0)
        return _plot_loo_pit(pit, row_weights, backend)
    if y is None:
        raise ValueError("`y` is needed: the outcome of each row of `X`.")
    figure, (panel,) = panels(1, backend)
    claimed, achieved, counts = (_by_confidence if is_classifier(fit) else _by_interval)(fit, X, y)
    panel.band(claimed, claimed, *_by_chance(claimed, counts))
    panel.scatter(claimed, achieved, color="B1")
    if is_classifier(fit):
        panel.label("probability of the predicted class", "share of rows right", "Calibration")
    else:
        panel.label("probability of the interval", "share of rows inside", "Calibration")
    return figure


def _plot_loo_pit(pit: Any, counts: NDArray, backend: str | None) -> PlotCollection:
    values, counts = pit.dropna().to_numpy(), counts[pit.notna()]
    # Copies of a row share its one PIT value, so they are worth fewer rows than they count as.
    rows, levels = round(counts.sum() ** 2 / (counts**2).sum()), np.linspace(0, 1, 101)
    figure, (coverage, shape) = panels(2, backend)
    inside = [np.average(np.abs(values - 0.5) <= prob / 2, weights=counts) for prob in INTERVAL_PROBS]
    coverage.band(INTERVAL_PROBS, INTERVAL_PROBS, *_by_chance(INTERVAL_PROBS, rows))
    coverage.scatter(INTERVAL_PROBS, np.array(inside), color="B1")
    coverage.label("probability of the interval", "share of rows inside", "Calibration")
    below = np.r_[0, np.histogram(values, levels, weights=counts)[0].cumsum() / counts.sum()]
    shape.band(levels, np.zeros(len(levels)), *(_by_chance(levels, rows) - levels))
    shape.line(levels, below - levels, color="B1")
    shape.label("LOO-PIT", "ECDF minus uniform", "LOO-PIT")
    return figure


def _by_chance(claimed: NDArray, counts: NDArray | int) -> NDArray:
    """The band around each claimed probability."""
    return np.divide(binom.interval(CHANCE_BAND, counts, claimed), counts)


def _by_confidence(fit: Any, X: Any, y: Any) -> tuple[NDArray, NDArray, NDArray]:
    probabilities = fit.predict_proba(X)
    confidence = probabilities.max(axis=1)
    right = fit.classes_[probabilities.argmax(axis=1)] == np.asarray(y).reshape(len(confidence))
    bins = np.array_split(np.argsort(confidence), np.clip(len(right) // 20, 1, CONFIDENCE_BINS))
    claimed, achieved = (np.array([values[rows].mean() for rows in bins]) for values in (confidence, right))
    return claimed, achieved, np.array([len(rows) for rows in bins])


def _by_interval(fit: Any, X: Any, y: Any) -> tuple[NDArray, NDArray, NDArray]:
    low, high = np.transpose([fit.predict_interval(X, prob) for prob in INTERVAL_PROBS])
    outcome = read_target(y, len(low))[:, None]
    return INTERVAL_PROBS, ((low <= outcome) & (outcome <= high)).mean(axis=0), np.array(len(low))


def _column(X: Any, column: Any) -> NDArray:
    if not nw.dependencies.is_into_dataframe(X):
        return np.asarray(X)[:, column]
    table = nw.from_native(X, eager_only=True)
    if column not in table.columns:
        raise ValueError(f"`x` must be one of X's columns {table.columns}, not {column!r}.")
    return table.get_column(column).to_numpy()
