"""The simplex kernel against nutpie: ``python -m benchmarks.combination.speed [rates|first|memory]``.

A rate is effective draws a second of the worst weight. Ours counts the whole call. nutpie's leaves out
its compile, its data is frozen so that work on constants is done once, and BLAS has one thread.
"""

import subprocess
import sys
import time

import nutpie
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

from benchmarks.combination.members import class_probabilities, log_densities
from bmc_ppl import inference, models

CASES = [(500, 10, "linear"), (5000, 10, "linear"), (5000, 50, "linear"), (100_000, 10, "linear")]
CASES += [(5000, 10, "sharpened"), (5000, 10, "geometric")]
SET_UP = """
import resource, time
import pymc as pm
from threadpoolctl import threadpool_limits
from benchmarks.combination.members import log_densities
from bmc_ppl import inference, models
with pm.Model() as model:
    models.combination("w", log_densities({rows}, {members}))
threadpool_limits(1)
started = time.perf_counter()
{call}
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def rate(sample, *arguments, **options):
    started = time.perf_counter()
    weights = sample(*arguments, **options).posterior["w"].to_numpy()
    seconds = time.perf_counter() - started
    return array_stats.ess(weights, chain_axis=0, draw_axis=1).min() / seconds


def rates():
    results = []
    for rows, members, pool in CASES:
        data = [log_densities(rows, members)] if pool == "linear" else class_probabilities(rows, members, 5)
        with pm.Model() as model:
            models.combination("w", *data, pool=pool)
        inference.sample(model, draws=1, tune=0, compute_convergence_checks=False)
        ours = rate(inference.sample, model, chains=2, cores=2, random_seed=0, progressbar=False)
        compiled = nutpie.compile_pymc_model(model, freeze_model=True)
        with threadpool_limits(1):
            peer = rate(nutpie.sample, compiled, chains=2, cores=2, seed=0, progress_bar=False)
        results.append({"rows": rows, "members": members, "pool": pool, "ours": ours, "nutpie": peer})
    print(
        pd.DataFrame(results).assign(ratio=lambda t: t["ours"] / t["nutpie"]).round(1).to_string(index=False)
    )


def in_new_process(call, rows, members):
    """Seconds for the call, and the process's peak memory in GB."""
    code = SET_UP.format(call=call, rows=rows, members=members)
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    return [float(number) for number in output.split()[-2:]]


def first():
    seconds = {}
    for name in ("inference.sample", "pm.sample"):
        call = f"{name}(model=model, chains=4, cores=2, progressbar=False)"
        in_new_process(
            call.replace("chains=4", "chains=4, draws=5, tune=5"), 5000, 10
        )  # Warms the disk caches.
        seconds[name] = in_new_process(call, 5000, 10)[0]
    ours, peer = seconds.values()
    print(
        f"First call at 5,000 x 10: {ours:.2f} s against pm.sample's {peer:.2f} s, {peer / ours:.1f}x sooner"
    )


def memory():
    seconds, peak = in_new_process("inference.sample(model, chains=2, progressbar=False)", 1_000_000, 20)
    print(f"A million rows x 20 members: {seconds:.0f} s, peak {peak:.2f} GB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["rates", "first", "memory"]:
        {"rates": rates, "first": first, "memory": memory}[part]()
