"""Effective draws a second of the network's fitted curve, at its worst point, against pm.sample.

python -m benchmarks.network.speed FOLDER, where FOLDER holds regression/ethanol.csv and kin8nm.arff.

Every sampler has the same chains, draws and tuning, and no bagging. A time is that of the whole call, with
caches warm. Where R-hat is far from 1 the chains sit in different modes, and the pooled effective size is
near the number of chains for any sampler: "within" is then the fairer ratio, as it adds up each chain's own.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from sklearn.datasets import make_friedman1

from benchmarks.datasets import read_table
from benchmarks.features.timing import nuts
from bmc_ppl import BNNRegressor, inference, models
from bmc_ppl.inference._network.problem import curves, design

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
POINTS = 100


def build(X, y):
    with pm.Model() as model:
        models.network("network", X, y)
    return model


def through(sample):
    """A sampler of models, as a function from data to a function that gives the curve's draws."""

    def run(X, y, **options):
        with build(X, y) as model:
            posterior = sample(**options, **QUIET)["posterior"]
        x_scaling, y_scaling = (model[f"network_{name}_scaling"].get_value() for name in "xy")
        weights = posterior["network_hidden"].values, posterior["network_output"].values
        return lambda rows: curves(design(rows, x_scaling), *weights, y_scaling)

    return run


def estimator(X, y, **options):
    fit = BNNRegressor(bagging=None, sample_kwargs=options | QUIET).fit(X, y)
    return lambda rows: fit.predict_draws(rows).values


SAMPLERS = {
    "pm.sample": through(lambda **options: nuts(pm.modelcontext(None), **options)),
    "inference.sample": through(inference.sample),
    "NetworkStep": through(lambda **options: pm.sample(step=inference.NetworkStep(), cores=2, **options)),
    "BNNRegressor": estimator,
}


def mixing(draws):
    """Of (chain, draw, point), at the worst point."""
    draws = np.moveaxis(draws, -1, 0)
    within = sum(array_stats.ess(draws[:, [chain]]) for chain in range(draws.shape[1]))
    return {
        "ess": array_stats.ess(draws).min(),
        "within": within.min(),
        "r_hat": array_stats.rhat(draws).max(),
    }


def compare(X, y, **options):
    results = {}
    for name, run in SAMPLERS.items():
        run(X[:50], y[:50], draws=5, tune=5, chains=2)
        started = time.perf_counter()
        draws_at = run(X, y, **options)
        results[name] = {"seconds": time.perf_counter() - started, **mixing(draws_at(X[:POINTS]))}
    table = pd.DataFrame(results).T
    for measure in ("ess", "within"):
        rate = table[measure] / table["seconds"]
        table[f"{measure} a second / pm.sample's"] = rate / rate["pm.sample"]
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--draws", type=int, default=200, help="and tuning, on the large tables")
    arguments = parser.parse_args()
    folder, rows = arguments.folder / "regression", arguments.rows
    ethanol = pd.read_csv(folder / "ethanol.csv")
    large = {"draws": arguments.draws, "tune": arguments.draws, "chains": 2}
    cases = {
        "ethanol": ((ethanol[["E"]], ethanol["NOx"]), {"draws": 5 * arguments.draws, "chains": 4}),
        f"friedman, {rows} x 8": (make_friedman1(rows, 8, noise=1.0, random_state=0), large),
        f"kin8nm, {rows} x 8": ([part[:rows] for part in read_table(folder / "kin8nm.arff")], large),
    }
    for name, (data, options) in cases.items():
        print(
            name,
            options,
            compare(*map(np.asarray, data), **options).round(2).to_string(),
            "",
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
