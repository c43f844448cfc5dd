"""A plot of claimed against achieved probabilities."""

from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection
from numpy.typing import NDArray
from scipy.stats import binom

from bmc_ppl._tables import read_target

from .arguments import REGRESSORS, is_unfitted, wrong_kind
from .panel import BAND, LINE, Panel, add_key, panels, percent

KINDS = f"a fitted classifier with `predict_proba`, {REGRESSORS}, or a result of `combine`"
CHANCE_BAND = 0.9
CONFIDENCE_BINS, ROWS_PER_BIN = 10, 20
INTERVAL_PROBS = np.r_[np.linspace(0.1, 0.9, 9), 0.95]
COVERAGE = ("probability of the interval", "share of outcomes inside")


def plot_calibration(fit: Any, X: Any = None, y: Any = None, *, backend: str | None = None) -> PlotCollection:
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
        figure = _plot_loo_pit(pit, row_weights, backend)
    elif is_unfitted(fit) or not (hasattr(fit, "predict_proba") or hasattr(fit, "predict_quantiles")):
        raise wrong_kind(fit, KINDS)
    elif X is None or y is None:
        raise ValueError("`X` and `y` are needed: held-out rows, and the outcome of each.")
    else:
        classifies = hasattr(fit, "predict_proba")
        claimed, achieved, rows = (_by_confidence if classifies else _by_interval)(fit, X, y)
        labels = (
            ("probability of the predicted class", "share of predictions right") if classifies else COVERAGE
        )
        figure, (panel,) = panels(["Calibration"], backend)
        _draw_shares(panel, claimed, achieved, rows, labels)
    observed = {"color": "B1", "marker": "o"}
    add_key(
        figure, {"observed": observed, "calibrated": LINE, f"{percent(CHANCE_BAND)} range by chance": BAND}
    )
    return figure


def _draw_shares(
    panel: Panel, claimed: NDArray, achieved: NDArray, rows: Any, labels: tuple[str, str]
) -> None:
    panel.band(claimed, *_by_chance(claimed, rows))
    panel.curve(claimed, claimed)
    panel.scatter(claimed, achieved, color="B1")
    panel.label(*labels, "Calibration")


def _plot_loo_pit(pit: pd.Series, counts: NDArray, backend: str | None) -> PlotCollection:
    values, counts = pit.dropna().to_numpy(), counts[pit.notna()]
    # Copies of a row share its one PIT value, so they are worth fewer rows than they count as.
    rows, levels = round(counts.sum() ** 2 / (counts**2).sum()), np.linspace(0, 1, 101)
    figure, (coverage, shape) = panels(["Calibration", "LOO-PIT"], backend, size=(4.2, 3.0))
    inside = [np.average(np.abs(values - 0.5) <= prob / 2, weights=counts) for prob in INTERVAL_PROBS]
    _draw_shares(coverage, INTERVAL_PROBS, np.array(inside), rows, COVERAGE)
    below = np.r_[0, np.histogram(values, levels, weights=counts)[0].cumsum() / counts.sum()]
    shape.band(levels, *(_by_chance(levels, rows) - levels))
    shape.curve(levels, np.zeros(len(levels)))
    shape.line(levels, below - levels, color="B1")
    shape.label("LOO-PIT value", "ECDF minus uniform", "LOO-PIT")
    return figure


def _by_chance(claimed: NDArray, counts: NDArray | int) -> NDArray:
    """The band around each claimed probability."""
    return np.divide(binom.interval(CHANCE_BAND, counts, claimed.clip(0, 1)), counts)


def _by_confidence(fit: Any, X: Any, y: Any) -> tuple[NDArray, NDArray, NDArray]:
    probabilities, labels = np.asarray(fit.predict_proba(X)), np.asarray(y, dtype=object).ravel()
    if len(labels) != len(probabilities):
        raise ValueError(f"`X` has {len(probabilities)} rows, but `y` has {len(labels)}.")
    if not pd.Series(labels).isin(classes := fit.classes_.tolist()).any():
        raise ValueError(f"`y` holds none of the classes {classes}, but labels such as {labels[0]!r}.")
    rows = pd.DataFrame({"claimed": probabilities.max(axis=1)})
    rows["right"] = fit.classes_[probabilities.argmax(axis=1)].astype(object) == labels
    # Equal probabilities share a bin. Split by their order, a table sorted by class would look miscalibrated.
    count = np.clip(len(rows) // ROWS_PER_BIN, 1, CONFIDENCE_BINS)
    bins = rows.groupby((rows["claimed"].rank() - 0.5) * count // len(rows))
    return bins["claimed"].mean().to_numpy(), bins["right"].mean().to_numpy(), bins.size().to_numpy()


def _by_interval(fit: Any, X: Any, y: Any) -> tuple[NDArray, NDArray, int]:
    levels = np.r_[1 - INTERVAL_PROBS, 1 + INTERVAL_PROBS] / 2
    low, high = np.hsplit(fit.predict_quantiles(X, levels), 2)
    outcome = read_target(y, len(low))[:, None]
    return INTERVAL_PROBS, ((low <= outcome) & (outcome <= high)).mean(axis=0), len(low)
