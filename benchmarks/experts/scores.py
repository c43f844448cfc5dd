"""Held-out log scores a row: ``python -m benchmarks.experts.scores [--quick] [real] [smooth]``.

Real tables get five folds, shuffled twice. A smooth function gets 1,000 new rows. Every fit has the builder's
defaults, and two short chains.
"""

import argparse

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from benchmarks.experts.data import SMOOTH, log_density, real_tables
from bmc_ppl import BCMACRegressor, inference, models

RUN = {"chains": 2, "draws": 150, "tune": 200, "cores": 1, "random_seed": 0, "progressbar": False}
RUN |= {"compute_convergence_checks": False}


def one_curve(X, y, new_X, new_y):
    return stats.norm.logpdf(new_y, *BCMACRegressor().fit(X, y).predict(new_X, return_std=True))


def together(X, y, new_X, new_y, **options):
    with pm.Model():
        built = models.experts("f", X, y, **options)
        draws = log_density(built, inference.sample(**RUN), new_X, new_y)
    return logsumexp(draws, axis=0) - np.log(len(draws))


def apart(X, y, new_X, new_y, by_outcome):
    """Fit a curve to each of five k-means clusters, then learn varying weights from held-out densities."""
    clusters = KMeans(5, n_init=3, random_state=0).fit_predict(scale(np.c_[X, y] if by_outcome else X))
    held_out, new = [], []
    for rows in (np.flatnonzero(clusters == cluster) for cluster in range(5)):
        if len(rows) < 6:
            continue
        both = one_curve(X[rows], y[rows], np.r_[X, new_X], np.r_[y, new_y])
        for train, test in KFold(3, shuffle=True, random_state=0).split(rows):
            both[rows[test]] = one_curve(X[rows[train]], y[rows[train]], X[rows[test]], y[rows[test]])
        held_out.append(both[: len(y)])
        new.append(both[len(y) :])
    varying = models.Varying({"x": X[:, 0]})
    with pm.Model():
        models.combination("w", np.transpose(held_out), varying=varying)
        posterior = inference.sample(**RUN)["posterior"]
    inputs = list(varying.data("w", {"x": new_X[:, 0]}).values())
    weights = varying.row_weights(np, posterior["w"].to_numpy(), inputs, [posterior["w_x_effect"].to_numpy()])
    return logsumexp(np.transpose(new), b=weights.mean(axis=(0, 1)), axis=1)


def report(name, splits, methods):
    base = np.concatenate([one_curve(*split) for split in splits])
    gains = {
        key: np.concatenate([method(*split) for split in splits]) - base for key, method in methods.items()
    }
    line = pd.Series({key: f"{gain.mean():+.3f}" for key, gain in gains.items()})
    print(f"{name}: BCMACRegressor scores {base.mean():.3f}. Over it: {line.to_dict()}", flush=True)


def real(quick):
    methods = {
        "experts": together,
        "linear experts": lambda *split: together(*split, kind="linear"),
        "apart, by input": lambda *split: apart(*split, by_outcome=False),
        "apart, by input and outcome": lambda *split: apart(*split, by_outcome=True),
    }
    for name, (X, y) in real_tables().items():
        folds = [fold for seed in (4, 5) for fold in KFold(5, shuffle=True, random_state=seed).split(X)]
        report(name, [(X[a], y[a], X[b], y[b]) for a, b in folds[: 1 if quick else None]], methods)


def smooth(quick):
    rng = np.random.default_rng(2)
    for name, (inputs, rows, noise, function) in list(SMOOTH.items())[: 1 if quick else None]:
        X = rng.random((rows + 1000, inputs))
        y = rng.normal(function(X.T), noise)
        report(name, [(X[:rows], y[:rows], X[rows:], y[rows:])], {"experts": together})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["real", "smooth"])
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    for part in options.parts or ["real", "smooth"]:
        globals()[part](options.quick)
