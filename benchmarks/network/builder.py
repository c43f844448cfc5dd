"""The `network` builder beside the same network in plain PyMC: ``python -m benchmarks.network.builder``.

Each figure is plain PyMC's time over ours. Compiling is of the log density and its gradient, the model's
building included, with the disk caches warm.
"""

import argparse
import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from pymc.blocking import DictToArrayBijection

from bmc_ppl import models

HIDDEN = 12


def ours(X, y):
    models.network("f", X, y, hidden=HIDDEN)


def by_hand(X, y):
    inputs = X.shape[1]
    scaled = pm.Data("x", (X - X.mean(0)) / X.std(0) / np.sqrt(inputs))
    hidden = pm.Normal("hidden", 0, 4 / inputs**0.25, shape=(HIDDEN, inputs + 1))
    output = pm.Normal("output", 0, np.array([1] + [4 / np.sqrt(HIDDEN)] * HIDDEN))
    variance = pm.InverseGamma("variance", 0.5, (0.03 * y.std()) ** 2 / 2)
    nodes = pm.math.sigmoid(hidden[:, 0] + scaled @ hidden[:, 1:].T) - 0.5
    curve = y.mean() + y.std() * (output[0] + nodes @ output[1:])
    pm.Normal("y", curve, pm.math.sqrt(variance), observed=pm.Data("outcome", y))


def seconds(build, X, y, repeats):
    """To compile, and for a gradient."""
    compiles = []
    for _ in range(repeats):
        started = time.perf_counter()
        with pm.Model() as model:
            build(X, y)
        point = model.initial_point()
        function = model.logp_dlogp_function(ravel_inputs=True, initial_point=point)
        function.set_extra_values({})
        start = DictToArrayBijection.map(point).data
        position = start + np.random.default_rng(0).normal(size=len(start))
        function(position)
        compiles.append(time.perf_counter() - started)
    calls = max(5, 100_000 // len(y))
    return min(compiles), min(timeit.repeat(partial(function, position), number=calls)) / calls


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    results = {}
    for rows, inputs in [(300, 4)] if quick else [(30, 1), (300, 4), (5000, 10), (50_000, 10), (2000, 100)]:
        rng = np.random.default_rng(0)
        data = rng.normal(size=(rows, inputs)), rng.normal(size=rows)
        times = [seconds(build, *data, 2 if quick else 3) for build in (by_hand, ours)]
        results[f"{rows:,} x {inputs}"] = np.divide(*times)
    print(pd.DataFrame(results, index=["compile", "gradient"]).T.round(2).to_string())
