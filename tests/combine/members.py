"""Members whose posteriors are known exactly, so that no test waits for a sampler."""

import arviz as az
import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.combination.members import log_densities

Y = np.random.default_rng(0).standard_t(3, 60)
ROWS = [f"row {number}" for number in range(60)]
TABLE = pd.DataFrame(log_densities(200, 3), columns=["a", "b", "c"])
QUICK = {"random_seed": 0, "progressbar": False, "compute_convergence_checks": False}


def _trace(posterior, log_likelihood, predictive, y, name, rows, dim):
    groups = {
        "posterior": posterior,
        "log_likelihood": {name: log_likelihood},
        "posterior_predictive": {name: predictive},
        "observed_data": {name: y},
    }
    return az.from_dict(groups, **({} if rows is None else {"dims": {name: [dim]}, "coords": {dim: rows}}))


def normal(scale, y=Y, rows=None, draws=400, dim="obs", name="y", scored=None, seed=0):
    """A Normal mean with a known scale. Its log likelihood is of ``scored``, by default ``y``."""
    rng, scored = np.random.default_rng(seed), y if scored is None else scored
    mu = rng.normal(y.mean(), scale / np.sqrt(len(y)), (2, draws, 1))
    predictive = rng.normal(mu, scale, (2, draws, len(y)))
    return _trace({"mu": mu[..., 0]}, stats.norm.logpdf(scored, mu, scale), predictive, y, name, rows, dim)


def poisson(y, draws=400, scored=None):
    rng = np.random.default_rng(1)
    rate = rng.gamma(y.sum(), 1 / len(y), (2, draws, 1))
    log_likelihood = stats.poisson.logpmf(y if scored is None else scored, rate)
    return _trace(
        {"rate": rate[..., 0]}, log_likelihood, rng.poisson(rate, (2, draws, len(y))), y, "y", None, None
    )


def left_out_normal(scale, y):
    """The exact predictive distribution of each value given the others."""
    rows = len(y)
    return stats.norm((y.sum() - y) / (rows - 1), scale * np.sqrt(rows / (rows - 1)))
