"""sample_bagged beside the loop over resamples: ``python -m benchmarks.bagging.speed``.

Every time is of whole calls, compiling included, once PyTensor's disk cache is warm for all. Monte Carlo
error is given as the effective draws behind the worst posterior mean.
"""

import argparse
import time

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats

from benchmarks.bagging import models as bagging_models
from bmc_ppl import inference

CHAINS = 4


def timed(job):
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def free_draws(model: pm.Model, trace: xr.DataTree) -> np.ndarray:
    """Shaped (chain, draw, element)."""
    arrays = [trace.posterior[rv.name].to_numpy() for rv in model.free_RVs]
    return np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=-1)


def users_loop(model: pm.Model, resamples: list[dict]) -> None:
    model = model.copy()
    for seed, data in enumerate(resamples):
        pm.set_data(data, model)
        pm.sample(model=model, chains=CHAINS, random_seed=seed, quiet=True, compute_convergence_checks=False)


def nutpie_loop(model: pm.Model, compiled, resamples: list[dict], **options) -> float:
    """The loop's effective draws. Resamples are independent, so their means give its error."""
    fits = np.array(
        [
            free_draws(
                model, nutpie.sample(compiled.with_data(**data), seed=seed, progress_bar=False, **options)
            )
            for seed, data in enumerate(resamples)
        ]
    )
    return (len(fits) * fits.var(axis=(0, 1, 2)) / fits.mean(axis=(1, 2)).var(axis=0, ddof=1)).min()


def ours(model: pm.Model, draws: int) -> float:
    trace = inference.sample_bagged(
        model, draws=draws, chains=CHAINS, random_seed=0, progressbar=False, compute_convergence_checks=False
    )
    return array_stats.ess(free_draws(model, trace), chain_axis=0, draw_axis=1, method="mean").min()


def compare(model: pm.Model, count: int, sampled: int) -> pd.DataFrame:
    resamples = bagging_models.resamples(model, count)
    users_loop(model, resamples[:1])
    ours(model, 10)
    compiled = nutpie.compile_pymc_model(model)
    rows = {"nutpie loop, precompiled": timed(lambda: nutpie_loop(model, compiled, resamples, chains=CHAINS))}
    rows["nutpie loop, precompiled, one short chain"] = timed(
        lambda: nutpie_loop(model, compiled, resamples, chains=1, tune=200, draws=100)
    )
    # pm.sample runs nutpie, so its error is the first loop's.
    effective = rows["nutpie loop, precompiled"][1]
    seconds, _ = timed(lambda: users_loop(model, resamples[:sampled]))
    rows[f"pm.sample loop ({sampled} timed, scaled to {count})"] = seconds * count / sampled, effective
    rows["sample_bagged, equal error"] = timed(lambda: ours(model, max(8, round(1.25 * effective / CHAINS))))
    rows["sample_bagged, default"] = timed(lambda: ours(model, 1000))
    table = pd.DataFrame(rows, index=["seconds", "effective draws"]).T
    table["time / ours at equal error"] = (
        table["seconds"] / table.loc["sample_bagged, equal error", "seconds"]
    )
    rate = table["effective draws"] / table["seconds"]
    table["our default's draws a second / these"] = rate["sample_bagged, default"] / rate
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["linear", "logistic", "hierarchical"])
    parser.add_argument("--resamples", type=int, default=50)
    parser.add_argument("--timed", type=int, default=2, help="how many of pm.sample's resamples to run")
    arguments = parser.parse_args()
    for name in arguments.models:
        table = compare(getattr(bagging_models, name)(), arguments.resamples, arguments.timed)
        print(name, table.round(1).to_string(), sep="\n", end="\n\n", flush=True)
