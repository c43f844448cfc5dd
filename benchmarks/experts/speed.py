"""The experts against nutpie and plain PyMC: ``python -m benchmarks.experts.speed [--quick] [PART ...]``.

A rate is effective draws a second of the predictive density at about 20 rows, tuning included, for the worst
row and the median one. Both samplers run two chains. nutpie's compile is left out and its data is frozen.
"""

import argparse
import time
import timeit

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

from benchmarks.experts.by_hand import by_hand
from benchmarks.experts.data import fork, log_density, real_tables
from bmc_ppl import inference, models

# The table, the kind of expert, and nutpie's tuning steps and draws.
CASES = [
    ("mcycle", "bcmac", 400, 1000),
    (130, "bcmac", 400, 1000),
    (130, "linear", 400, 1000),
    (5000, "linear", 150, 150),
    (5000, "bcmac", 120, 100),
]


def table(name):
    """Training rows, and the rows to predict. A number is that many rows of `fork`."""
    if name == "mcycle":
        X, y = real_tables()[name]
        return (X, y), (X[::7], y[::7])
    return fork(name), fork(20, seed=1)


def build(name, kind):
    with pm.Model() as model:
        return model, models.experts("f", *table(name)[0], kind=kind)


def measure(built, judged, sample, *arguments, **options):
    """The two rates, the predictive densities with their errors, and the trace."""
    started = time.perf_counter()
    trace = sample(*arguments, chains=2, cores=2, **options)
    seconds, draws = time.perf_counter() - started, trace["posterior"].sizes["draw"]
    density = np.exp(log_density(built, trace, *judged, 2 * draws)).T.reshape(-1, 2, draws)
    rates = np.quantile(array_stats.ess(density), [0, 0.5]) / seconds
    return rates, density.mean(axis=(1, 2)), array_stats.mcse(density), trace


def rates(quick):
    for name, kind, tune, draws in [(130, "linear", 20, 20)] if quick else CASES:
        (model, built), judged = build(name, kind), table(name)[1]
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        inference.sample(model, draws=1, tune=0, chains=1, **quiet)
        ours, mean, error, _ = measure(
            built, judged, inference.sample, model, draws=50 if quick else 1000, random_seed=0, **quiet
        )
        compiled = nutpie.compile_pymc_model(model, freeze_model=True)
        theirs, their_mean, their_error, trace = measure(
            built, judged, nutpie.sample, compiled, tune=tune, draws=draws, seed=0, progress_bar=False
        )
        worst, median = ours / theirs
        print(
            f"{name}, {kind}: {worst:.1f} times nutpie's rate on the worst row and {median:.1f} on the "
            f"median; ours are {ours[0]:.0f} and {ours[1]:.0f} a second. The densities differ by at most "
            f"{np.max(np.abs(mean - their_mean) / np.hypot(error, their_error)):.1f} standard errors. "
            f"nutpie takes {float(trace['sample_stats']['n_steps'].mean()):.0f} steps a draw.",
            flush=True,
        )


def gradients(quick):
    for name, kind, *_ in CASES[:1] if quick else CASES:
        model, built = build(name, kind)
        seconds = []
        for each in (model, by_hand(built, *table(name)[0])):
            function = each.logp_dlogp_function(ravel_inputs=True)
            function.set_extra_values({})
            point = np.random.default_rng(0).normal(
                0, 0.5, sum(v.size for v in each.initial_point().values())
            )
            seconds.append(min(timeit.repeat(lambda f=function, x=point: f(x), number=20, repeat=10)))
        print(f"{name}, {kind}: {seconds[1] / seconds[0]:.2f} times plain PyMC's gradients a second.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["rates", "gradients"])
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    with threadpool_limits(1):
        for part in options.parts or ["rates"]:
            globals()[part](options.quick)
