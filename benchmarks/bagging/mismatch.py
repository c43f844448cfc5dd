"""How often `mismatch_summary` calls a parameter overconfident: ``python -m benchmarks.bagging.mismatch``."""

import argparse

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

from bmc_ppl import inference

CASES = [("linear", 100), ("logistic", 100), ("logistic", 500), ("hierarchical", 80), ("uneven", 200)]


def simulate(kind, rows, rng):
    """Each model is the one that made its data, but for "uneven", whose noise is proportional to abs(x)."""
    x, group = rng.normal(size=rows), np.arange(rows) % 20
    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 5) + pm.Normal("slope", 0, 5) * pm.Data("x", x)
        if kind == "logistic":
            others = rng.normal(size=(rows, 3))
            y = rng.binomial(1, expit(x + others @ [1, 0.5, 0]))
            mean += pm.Data("others", others) @ pm.Normal("more", 0, 5, shape=3)
            pm.Bernoulli("y", logit_p=mean, observed=pm.Data("outcome", y))
        elif kind == "hierarchical":
            y = rng.poisson(np.exp(1 + 0.3 * x + rng.normal(0, 0.5, 20)[group]))
            effect = pm.Normal("standard", shape=20) * pm.HalfNormal("scale")
            pm.Poisson("y", pm.math.exp(mean + effect[group]), observed=pm.Data("outcome", y))
        else:
            y = 1 + x + rng.normal(size=rows) * (abs(x) if kind == "uneven" else 1)
            pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=pm.Data("outcome", y))
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    for kind, rows in CASES:
        rng = np.random.default_rng(1)
        models = (simulate(kind, rows, rng) for _ in range(repeats))
        traces = (inference.sample_bagged(model, random_seed=rng, progressbar=False) for model in models)
        table = pd.concat(map(inference.mismatch_summary, traces))
        overconfident = table["reading"] == "overconfident"
        print(
            f"{kind}, {rows} rows: {overconfident.mean():.0%} of parameters, "
            f"{overconfident['slope'].mean():.0%} of slopes; "
            f"the index applies to {table['index'].notna().mean():.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
