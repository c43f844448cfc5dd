"""Time `combine` and its result's methods beside what one would do without them.

python -m benchmarks.combine.speed [--quick]
"""

import argparse
import gc
import time
import warnings

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy import stats
from scipy.special import logsumexp

import bmc_ppl as bmc
from benchmarks.combination.members import log_densities

QUIET = {"random_seed": 0, "progressbar": False, "compute_convergence_checks": False}
MEMBERS, FOLDS = 4, 10


def seconds(job, repeats):
    times = []
    for _ in range(repeats):
        gc.collect()  # A tree holds cycles, so the last result would still hold its memory.
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def report(name, ours, peer_name, peer, peer_repeats=3):
    own, theirs = seconds(ours, 3), seconds(peer, peer_repeats)
    print(f"{name:<42}{own:8.3f} s{theirs / own:8.2f} times as fast as {peer_name}", flush=True)


def normal_traces(rows, draws):
    rng = np.random.default_rng(0)
    y, traces = rng.standard_t(5, rows), {}
    for scale in np.linspace(0.9, 1.8, MEMBERS):
        mu = rng.normal(y.mean(), scale / np.sqrt(rows), (4, draws, 1))
        groups = {"posterior": {"mu": mu[..., 0]}, "log_likelihood": {"y": stats.norm.logpdf(y, mu, scale)}}
        traces[f"scale {scale:.1f}"] = az.from_dict(groups | {"observed_data": {"y": y}})
    return traces


def arviz_weights(table, method):
    fixed = {"se": 0.0, "p": 0.0, "n_samples": 1, "scale": "log", "warning": False, "good_k": 0.7}
    results = {
        place: ELPDDataLOO(elpd=column.sum(), n_data_points=len(column), elpd_i=xr.DataArray(column), **fixed)
        for place, column in enumerate(table.T)
    }
    return az.compare(results, method=method, round_to="none")["weight"].sort_index().to_numpy()


def cross_validate_with_arviz(table):
    """Only the two lines of the table that ArviZ has weights for."""
    fold = np.arange(len(table)) % FOLDS
    return [
        logsumexp(table[fold == held], b=arviz_weights(table[fold != held], method), axis=1).sum()
        for method in ("stacking", "BB-pseudo-BMA")
        for held in range(FOLDS)
    ]


def mix_with_numpy(members, weights, shape, rng):
    """At point weights, with as many draws as the result. ``shape`` is that of the choices."""
    chosen = rng.choice(len(members), shape, p=weights)
    if chosen.ndim == members[0].ndim:
        return np.choose(chosen, members)
    mixed = np.empty_like(members[0])
    for place, draws in enumerate(members):
        mixed[chosen == place] = draws[rng.integers(len(draws), size=(chosen == place).sum())]
    return mixed


def time_combine(rows, draws):
    traces = normal_traces(rows, draws)
    report(
        f"combine, {MEMBERS} traces of {rows:,} rows",
        lambda: bmc.combine(traces, **QUIET),
        "az.loo on each",
        lambda: [az.loo(trace, pointwise=True) for trace in traces.values()],
        peer_repeats=2,
    )


def time_evaluate(rows):
    table = log_densities(rows, MEMBERS)
    blend, peer = bmc.combine(table, **QUIET), f"az.compare in {FOLDS} folds"
    report(f"evaluate, {rows:,} rows", blend.evaluate, peer, lambda: cross_validate_with_arviz(table), 1)


def time_mixing(rows):
    rng, blend = np.random.default_rng(0), bmc.combine(pd.DataFrame(log_densities(200, MEMBERS)), **QUIET)
    members, weights = list(rng.standard_normal((MEMBERS, 4000, rows))), blend.weights.to_numpy()
    named = dict(enumerate(members))
    for per, shape in {"draw": 4000, "row": (4000, rows)}.items():
        report(
            f"predict, {rows:,} rows, a member a {per}",
            lambda per=per: blend.predict(named, member_per=per),
            "NumPy",
            lambda shape=shape: mix_with_numpy(members, weights, shape, rng),
        )
    effects = {
        name: xr.DataArray(draws.reshape(4, 1000, -1), dims=("chain", "draw", "row"))
        for name, draws in named.items()
    }
    trees = [
        xr.DataTree.from_dict({"posterior": draws.to_dataset(name="effect")}) for draws in effects.values()
    ]
    for tree in trees:
        tree["posterior"] = tree["posterior"].to_dataset().assign_coords(chain=range(4), draw=range(1000))
        tree["observed_data"] = xr.Dataset()
    report(
        f"average, {rows:,} elements",
        lambda: blend.average(effects),
        "az.weight_predictions",
        lambda: az.weight_predictions(trees, weights, group="posterior"),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore")
    for rows in [60] if quick else [200, 2000]:
        time_combine(rows, 250 if quick else 1000)
    for rows in [100] if quick else [1000, 100_000]:
        time_evaluate(rows)
    for rows in [20] if quick else [200, 5000]:
        time_mixing(rows)
