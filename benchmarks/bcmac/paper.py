"""Table V of Monteith et al. (2011): ``python -m benchmarks.bcmac.paper DATA/regression``.

The paper states no metric, domain or scaling. Here the figure is held-out RMSE over the target's range.
Real sets: ten-fold, five times over, 4 tiles an input, months as numbers.
Generated sets: 2,000 noise-free training rows and 5,000 test rows, uniform on [-5, 5]^2, five times
over, 7 tiles an input. All have 5 layers.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.datasets import read_table
from bmc_ppl import BCMACRegressor, CMACRegressor

REPEATS, TRAINING_ROWS, TEST_ROWS = 5, 2000, 5000


def step_2d(X, training):
    return np.where((X**2).sum(axis=1) < 10, 1.0, -1.0)


def two_dim_egg(X, training):
    return np.sin(2.5 * X).sum(axis=1)


def optimal_bma(X, training):
    """A step on an edge of the first layer, in which 6.2 of the 7 tiles span the training range."""
    return np.where(X[:, 0] < training[:, 0].min() + np.ptp(training[:, 0]) * 3 / 6.2, -1.0, 1.0)


def learners(tiles, seed):
    rules = {
        rule: CMACRegressor(rule, tiles=tiles, random_state=seed) for rule in ("delta", "bagging", "bma")
    }
    return {**rules, "bcmac": BCMACRegressor(tiles=tiles), "bcmac, defaults": BCMACRegressor()}


def scaled_rmse(predicted, y):
    return np.sqrt(np.mean((predicted - y) ** 2)) / np.ptp(y)


def errors(folder):
    for name in ("elusage", "gascons", "longley"):
        X, y = read_table(folder / f"{name}.arff")
        X = X.astype(float)
        for seed in range(REPEATS):
            folds = KFold(10, shuffle=True, random_state=seed)
            for label, learner in learners(4, seed).items():
                yield name, label, scaled_rmse(cross_val_predict(learner, X, y, cv=folds), y)
    for name, function in {"step2d": step_2d, "twoDimEgg": two_dim_egg, "optimalBMA": optimal_bma}.items():
        for seed in range(REPEATS):
            X = np.random.default_rng(seed).uniform(-5, 5, (TRAINING_ROWS + TEST_ROWS, 2))
            train, test = np.split(X, [TRAINING_ROWS])
            for label, learner in learners(7, seed).items():
                learner.fit(train, function(train, train))
                yield name, label, scaled_rmse(learner.predict(test), function(test, train))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    table = pd.DataFrame(errors(parser.parse_args().folder), columns=["set", "learner", "error"])
    print(table.pivot_table("error", "set", "learner", sort=False).to_string(float_format="{:.4f}".format))
