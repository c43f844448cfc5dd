"""BCMACRegressor's speed beside its peers: ``python -m benchmarks.bcmac.speed``.

Each figure is the best of a few warm runs, but the Gaussian process and the printed equations run once.
The plain forms are given their variances; BCMACRegressor finds its own within the time shown.
"""

import argparse
import timeit
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from benchmarks.bcmac.peers import gaussian_process, numpy_basis, precision_form, printed_equations
from benchmarks.bcmac.surfaces import franke, hartmann, noisy_sample
from bmc_ppl import BCMACRegressor, inference, models


def seconds(job, repeats=1):
    return min(timeit.repeat(job, number=1, repeat=repeats))


def seconds_per_thousand_draws(sample):
    """For a thousand effective draws of the worst variable."""
    start = timeit.default_timer()
    posterior = sample().posterior
    elapsed = timeit.default_timer() - start
    worst = min(np.min(array_stats.ess(v.values, chain_axis=0, draw_axis=1)) for v in posterior.values())
    return 1000 * elapsed / worst


def comparisons(share, tuning_rows):
    X, _, y = noisy_sample(franke, 2, int(1_000_000 * share))
    ours = seconds(lambda: BCMACRegressor(tiles=7).fit(X, y), 5)
    peer = seconds(lambda: precision_form(numpy_basis(X, 5, 7), y, 0.1, 0.01), 3)
    yield f"fit, {len(y):,} rows", "SciPy precision form", ours, peer

    X, _, y = noisy_sample(franke, 2, rows := int(5000 * share))
    ours = seconds(lambda: BCMACRegressor(tiles=7).fit(X, y), 5)
    prior, noise = (np.zeros(245), 0.1 * np.eye(245)), np.full(rows, 0.01)
    peer = seconds(lambda: printed_equations(*prior, numpy_basis(X, 5, 7).toarray(), y, noise))
    yield f"fit, {rows:,} rows", "printed equations", ours, peer

    with pm.Model() as model:
        models.bcmac("f", X[:1000], y[:1000], tiles=7)
        options = {
            "draws": int(1000 * share),
            "chains": 2,
            "cores": 2,
            "random_seed": 0,
            "progressbar": False,
        }
        inference.sample(**options)
        pm.sample(**options | {"draws": 5, "tune": 5})
        peer = seconds_per_thousand_draws(lambda: pm.sample(**options))
        ours = seconds_per_thousand_draws(lambda: inference.sample(**options))
        yield "inference.sample, 1,000 effective draws", "pm.sample", ours, peer
        for parts in (["weights"], ["weights", "scale", "sigma"]):
            step = inference.KalmanStep([model[f"f_{part}"] for part in parts])
            ours = seconds_per_thousand_draws(partial(pm.sample, step=step, **options))
            yield f"KalmanStep on {', '.join(parts)}", "pm.sample", ours, peer

    X, _, y = noisy_sample(hartmann, 3, rows)
    ours = seconds(lambda: BCMACRegressor().fit(X, y), 2)
    peer = seconds(lambda: gaussian_process(X, y, tuning_rows))
    yield f"defaults, {rows:,} rows x 3", "Gaussian process", ours, peer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="shrink every job by this factor")
    parser.add_argument("--tuning-rows", type=int, default=1000, help="for the Gaussian process's kernel")
    rows = comparisons(**vars(parser.parse_args()))
    table = pd.DataFrame(rows, columns=["job", "peer", "ours (s)", "peer (s)"])
    table["times faster"] = table["peer (s)"] / table["ours (s)"]
    print(table.to_string(index=False, float_format="{:.4g}".format))
