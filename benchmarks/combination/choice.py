"""Check `choose_steps` on both sides of its threshold: ``python -m benchmarks.combination.choice [--quick]``.

Each model is a combination under a learnt concentration, beside a small regression. Steps are forced where
they are not chosen. A rate is effective draws a second of the worst unknown, over the whole ``pm.sample``
call with warm caches; "sampling" leaves out the compile.
"""

import sys
import time
from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

from benchmarks.combination.gates import worst_ess
from benchmarks.combination.members import log_densities
from bmc_ppl import models
from bmc_ppl.inference._combination import choice, choose_steps

SIZES = [(500, 5), (2000, 5), (5000, 10), (50_000, 2), (50_000, 10)]


def beside_a_regression(rows, members):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 3))
    with pm.Model() as model:
        models.combination("w", log_densities(rows, members), concentration=pm.Gamma("concentration", 4, 4))
        mean = X @ pm.Normal("slopes", shape=3)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=X.sum(axis=1) + rng.standard_normal(100))
    return model


def rates(rows, members, draws, stepped):
    model, started = beside_a_regression(rows, members), time.perf_counter()
    with mock.patch.multiple(choice, LEAST_WORK=1, DATUM_WORK=0, UNKNOWN_WORK=0):
        options = {"step": choose_steps(model)} if stepped else {"nuts_sampler": "nutpie"}
    run = {"chains": 2, "cores": 2, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}
    posterior = pm.sample(draws, model=model, **run, **options).posterior
    seconds = np.array([time.perf_counter() - started, posterior.attrs["sampling_time"]])
    return worst_ess(posterior) / seconds


def main(quick):
    results, draws = [], 20 if quick else 1000
    for stepped in () if quick else (True, False):
        rates(100, 5, 20, stepped)  # Warms the caches.
    for size in SIZES[:1] if quick else SIZES:
        whole, sampling = rates(*size, draws, True) / rates(*size, draws, False)
        chosen = "steps" if choose_steps(beside_a_regression(*size)) else "nutpie"
        results.append({"rows x members": size, "chosen": chosen, "whole call": whole, "sampling": sampling})
    print("The steps' rate over nutpie's")
    print(pd.DataFrame(results).round(2).to_string(index=False))


if __name__ == "__main__":
    with threadpool_limits(1):
        main("--quick" in sys.argv)
