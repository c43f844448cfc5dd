"""Bagging reaches our own builders and steps through the same row counts."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

from bmc_ppl import inference, models
from tests.monte_carlo import assert_mean

ROWS = 50
OPTIONS = {
    "random_seed": 0,
    "chains": 1,
    "tune": 200,
    "progressbar": False,
    "compute_convergence_checks": False,
}
ROUTES = {
    "pm.sample": lambda: pm.sample(
        6000, step=[inference.BootstrapStep(), inference.SimplexStep()], var_names=["w"], **OPTIONS
    ),
    "sample_bagged, our step": lambda: inference.sample_bagged(step=inference.SimplexStep(), **OPTIONS),
    "sample_bagged": lambda: inference.sample_bagged(draws=3000, **OPTIONS),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_a_weighted_combination_has_the_exact_bagged_posterior(route):
    rng = np.random.default_rng(0)
    log_density, row_weights = 2 * rng.normal(size=(ROWS, 2)), rng.integers(1, 4, ROWS)
    with pm.Model() as model:
        models.combination("w", log_density, row_weights=row_weights)
    with inference.bagged(model):
        first = route().posterior["w"].to_numpy()[..., 0]
    grid = np.linspace(0.001, 0.999, 300)
    counts = rng.multinomial(row_weights.sum(), row_weights / row_weights.sum(), size=10_000)
    mass = softmax(counts @ np.log(np.exp(log_density) @ [grid, 1 - grid]), axis=1).mean(0)
    assert_mean(first, mass @ grid)
    assert_mean((first - mass @ grid) ** 2, mass @ (grid - mass @ grid) ** 2, errors=3.5)


def test_likelihoods_that_share_rows_must_share_their_weights():
    log_density, weights = np.random.default_rng(0).normal(size=(4, 2)), np.array([1, 2, 0, 3])
    with pm.Model() as model:
        models.combination("w", log_density, row_weights=weights)
        models.network("f", np.arange(4), np.arange(4), row_weights=weights)
        counts = pm.draw(inference.bagged(dim=0)["row_counts"], 5, random_seed=0, mode="FAST_COMPILE")
        np.testing.assert_allclose(counts @ weights, 6, rtol=1e-6)
        pm.Normal("y", observed=np.zeros(4))
    with pytest.raises(ValueError, match="different weights"):
        inference.bagged(model, dim=0)
