"""The last week of a FluSight season: a fit's time and memory, and its sampler beside nutpie.

python -m benchmarks.forecasts.speed FOLDER
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import arviz as az
import pymc as pm

import bmc_ppl as bmc

from .flusight import read_season


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--season", type=int, default=2024)
    parser.add_argument("--quick", action="store_true", help="two places, and short chains")
    arguments = parser.parse_args()
    teams, _, observed = read_season(arguments.folder, arguments.season)
    few = [table[table["location"].isin(["01", "06"])] for table in (teams, observed)]
    bmc.combine_forecasts(*few, random_seed=0)  # Loads the compiled kernels.
    teams, observed = few if arguments.quick else (teams, observed)
    last = teams["reference_date"].max()
    observed, latest = observed[observed["target_end_date"] < last], teams[teams["reference_date"] == last]

    started = time.perf_counter()
    pool = bmc.combine_forecasts(teams, observed, random_seed=0)
    pool.predict(latest)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{len(teams):,} rows, {len(pool.weights)} members: {seconds:.1f} s, {peak:.2f} GB at the peak")

    # Two short chains, since nutpie is slow here. The last ratio leaves its compiling out.
    length = {"draws": 50, "tune": 50} if arguments.quick else {"draws": 200, "tune": 250}
    run = {"chains": 2, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False, **length}
    rates = {}
    for name, sample in {
        "ours": lambda: bmc.inference.sample(pool.model, **run),
        "nutpie": lambda: pm.sample(model=pool.model, nuts_sampler="nutpie", **run),
    }.items():
        started = time.perf_counter()
        trace = sample()
        seconds, sampling = time.perf_counter() - started, trace["posterior"].attrs["sampling_time"]
        ess = min(
            float(values.min()) for values in az.ess(trace, var_names=["weights", "weights_spread"]).values()
        )
        rates[name] = (1 / seconds, ess / seconds, ess / sampling)
        print(f"{name}: {seconds:.1f} s, {sampling:.1f} s of it sampling, least ESS {ess:.0f}")
    labels = ("time", "effective draws a second", "effective draws a second of sampling")
    for label, ours, theirs in zip(labels, *rates.values(), strict=True):
        print(f"Speed-up over nutpie in {label}: {ours / theirs:.1f}")


if __name__ == "__main__":
    main()
