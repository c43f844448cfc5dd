"""Varying weights against nutpie.

    python -m benchmarks.combination.varying_speed [small|large|call] [--all | --quick]

A rate is effective draws a second of the worst quantity, tuning included, with two chains on two cores. Ours
counts the whole `inference.sample` call. nutpie's leaves out its compile, its data is frozen, and it keeps
its default target acceptance. "Passes" are gradients for an effective draw, after tuning. The default run
takes a few minutes, and ``--all`` has more effects and longer chains.
"""

import sys
import time

import nutpie
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

import bmc_ppl as bmc
from benchmarks.combination.gates import gated_members, worst_ess
from benchmarks.combination.members import log_densities
from bmc_ppl import inference, models

RUN = {"chains": 2, "cores": 2}


def problem(rows, members, effects):
    """Under "overlapping", members are much alike and nothing varies, so the posterior is far from normal."""
    if effects == "overlapping":
        return log_densities(rows, members), gated_members(rows, members, "linear")[1]
    return gated_members(rows, members, effects)


def timed(call, *arguments, **options):
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


def rates(rows, members, kinds, draws):
    for effects in kinds:
        log_density, varying = problem(rows, members, effects)
        with pm.Model() as model:
            models.combination("w", log_density, varying=varying)
        options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0, **RUN}
        inference.sample(model, draws=1, tune=0, **options)
        compiled = nutpie.compile_pymc_model(model, freeze_model=True)
        runs = {
            "ours": timed(inference.sample, model, draws=draws, **options),
            "nutpie": timed(nutpie.sample, compiled, draws=draws, seed=0, progress_bar=False, **RUN),
        }
        result = {"rows": rows, "members": members, "effects": effects}
        for name, (trace, seconds) in runs.items():
            size = worst_ess(trace.posterior)
            result |= {
                name: size / seconds,
                f"{name} passes": trace.sample_stats["n_steps"].sum().item() / size,
            }
        yield result | {"ratio": result["ours"] / result["nutpie"]}


def calls(rows, members, kinds, draws):
    """Seconds for the whole of `combine`, after a short call has warmed the caches."""
    for effects in kinds:
        log_density, varying = problem(rows, members, effects)
        result = {"rows": rows, "members": members, "effects": effects}
        for name, options in {"ours": {}, "nutpie": {"nuts_sampler": "nutpie", "target_accept": 0.9}}.items():
            options = {"varying": varying, "cores": 2, "random_seed": 0, "progressbar": False, **options}
            bmc.combine(log_density, draws=5, tune=5, compute_convergence_checks=False, **options)
            result[name] = timed(bmc.combine, log_density, draws=draws, **options)[1]
        yield result | {"ratio": result["nutpie"] / result["ours"]}


PARTS = {
    "small": (rates, 3000, 5, ["linear", "smooth", "group"], 1000),
    "large": (rates, 50_000, 10, ["linear"], 200),
    "call": (calls, 3000, 5, ["linear"], 1000),
}
LONG_PARTS = {
    "small": (rates, 3000, 5, ["linear", "smooth", "group", "all", "overlapping"], 1000),
    "large": (rates, 50_000, 10, ["linear"], 500),
    "call": (calls, 3000, 5, ["linear", "all"], 1000),
}

if __name__ == "__main__":
    for part in [name for name in PARTS if name in sys.argv] or PARTS:
        measure, *size = (LONG_PARTS if "--all" in sys.argv else PARTS)[part]
        with threadpool_limits(1):
            results = list(measure(*((100, 3, ["linear"], 50) if "--quick" in sys.argv else size)))
        print(pd.DataFrame(results).round(2).to_string(index=False), flush=True)
