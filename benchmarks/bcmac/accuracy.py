"""BCMACRegressor's defaults against its peers: ``python -m benchmarks.bcmac.accuracy DATA/regression``.

Smooth problems have 5,000 training and 5,000 test rows, with noise at a tenth of the signal's spread.
The Gaussian process conditions on all training rows, and optimises its kernel on ``--tuning-rows``.
Real sets are five-fold. ``beyond`` is the ratio of interval widths half a range outside the data and on it.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold

from benchmarks.bcmac.peers import gaussian_process
from benchmarks.bcmac.surfaces import SURFACES, noisy_sample, random_surface
from benchmarks.datasets import read_table
from bmc_ppl import BCMACRegressor

ROWS = 5000
RANDOM_SURFACES = [(1, 0.01), (2, 0.2), (2, 0.08), (3, 0.4), (3, 0.25)]


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def interval_figures(fit, X, y):
    low, high = fit.predict_interval(X).T
    beyond = np.diff(fit.predict_interval(X.max(axis=0, keepdims=True) + np.ptp(X, axis=0) / 2)).item()
    return {"90% coverage": np.mean((low <= y) & (y <= high)), "beyond": beyond / np.mean(high - low)}


def smooth_problem(surface, inputs, tuning_rows):
    (X, X_test), (_, truth), (y, y_test) = (np.split(a, 2) for a in noisy_sample(surface, inputs, 2 * ROWS))
    fit = BCMACRegressor().fit(X, y)
    ours, peer = fit.predict(X_test), gaussian_process(X, y, tuning_rows).predict(X_test)
    return {
        "inputs": inputs,
        "RMSE / GP's": rmse(ours - y_test) / rmse(peer - y_test),
        "from truth": rmse(ours - truth),
        "GP from truth": rmse(peer - truth),
        **interval_figures(fit, X_test, y_test),
    }


def real_set(path):
    X, y = (part.to_numpy() for part in read_table(path))
    ours, peer, intervals = np.empty_like(y), np.empty_like(y), []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        fit = BCMACRegressor().fit(X[train], y[train])
        ours[test] = fit.predict(X[test])
        peer[test] = HistGradientBoostingRegressor(random_state=0).fit(X[train], y[train]).predict(X[test])
        intervals.append(interval_figures(fit, X[test], y[test]))
    figures = {"RMSE": rmse(ours - y), "boosting": rmse(peer - y), "ratio": rmse(ours - y) / rmse(peer - y)}
    return figures | pd.DataFrame(intervals).mean().to_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning-rows", type=int, default=1000)
    options = parser.parse_args()
    problems = {surface.__name__: (surface, inputs) for surface, inputs in SURFACES.items()}
    for seed, (inputs, length) in enumerate(RANDOM_SURFACES):
        problems[f"GP draw, length {length}"] = random_surface(inputs, length, seed), inputs
    smooth = {name: smooth_problem(*problem, options.tuning_rows) for name, problem in problems.items()}
    real = {name: real_set(options.folder / f"{name}.arff") for name in ("kin8nm", "stock", "quake")}
    for table in (smooth, real):
        print(
            pd.DataFrame.from_dict(table, orient="index").to_string(float_format="{:.3f}".format), end="\n\n"
        )
