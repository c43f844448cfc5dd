"""How often BCMACRegressor's 90% intervals hold a new observation: ``python -m benchmarks.bcmac.coverage``.

Each function has a standard deviation of 1. A figure is the mean over training sets, each with 300 new rows.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.bcmac.surfaces import forrester, franke, hartmann
from bmc_ppl import BCMACRegressor

NEW_ROWS = 300
NOISES = (0.1, 0.3, 1.0)
FUNCTIONS = {
    "Sine": (lambda x: np.sin(6 * x), 1),
    "Forrester": (forrester, 1),
    "Step": (lambda x: 1.0 * (x > 0.4), 1),
    "Product": (lambda x, y: np.sin(4 * x) * (y - 0.3), 2),
    "Franke": (franke, 2),
    "Plane": (lambda x, y, z: 2 * x - y + z / 2, 3),
    "Hartmann": (hartmann, 3),
    "Friedman 1": (lambda *x: 2 * np.sin(np.pi * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + x[4], 5),
    "Two of eight": (lambda *x: np.sin(5 * x[0]) + 2 * x[1], 8),
    "Sum of ten": (lambda *x: sum(np.sin(3 * column + place) for place, column in enumerate(x)), 10),
}


def problem(name, rows, noise, seed):
    """Training inputs and targets, then new ones."""
    function, inputs = FUNCTIONS[name]
    rng = np.random.default_rng([seed, rows, list(FUNCTIONS).index(name), round(100 * noise)])
    X = rng.random((rows + NEW_ROWS, inputs))
    truth = function(*X.T)
    y = truth / truth.std() + rng.normal(0, noise, len(X))
    return X[:rows], y[:rows], X[rows:], y[rows:]


def coverage(name, rows, noise, seed, tiles=None):
    X, y, X_new, y_new = problem(name, rows, noise, seed)
    low, high = BCMACRegressor(tiles=tiles).fit(X, y).predict_interval(X_new).T
    return np.mean((low <= y_new) & (y_new <= high))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20, 40, 100, 300])
    parser.add_argument("--tiles", type=int)
    parser.add_argument("--quick", action="store_true", help="one training set for each figure")
    options = parser.parse_args()
    results = pd.DataFrame(
        {
            "function": name,
            "rows": rows,
            "noise": noise,
            "%": 100 * coverage(name, rows, noise, seed, options.tiles),
        }
        for name, rows, noise in product(FUNCTIONS, options.rows, NOISES)
        # Coverage varies most between small training sets, so those get more repeats.
        for seed in range(1 if options.quick else max(2, 600 // rows))
    )
    for by in ("function", "noise"):
        print(results.pivot_table("%", by, "rows", sort=False, margins=True).round(1), end="\n\n")
