"""Averaging over members' predicted means, against quadrature over the noise."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

from bmc_ppl import models
from bmc_ppl.inference._sample import find_sampler
from tests.monte_carlo import assert_mean
from tests.pools import draw


def problem(over, **options):
    rng = np.random.default_rng(3)
    y = rng.standard_normal(15)
    means = y[:, None] + rng.standard_normal((15, 3)) * [0.5, 0.55, 0.6]
    with pm.Model() as model:
        models.averaging("w", means, y, noise="normal", over=over, **options)
    return model, means, y


@pytest.mark.parametrize(("over", "candidates"), [("members", np.eye(3)), ("equal", np.full((1, 3), 1 / 3))])
def test_the_posterior_matches_quadrature(over, candidates):
    counts = np.arange(15) % 3 / 2
    model, means, y = problem(over, row_weights=counts)
    prior = stats.norm(*(value.data for value in model["w_sigma"].owner.inputs[-2:]))
    log_sigma = np.linspace(-5, 3, 500)[:, None]
    likelihood = stats.norm.logpdf(y, candidates @ means.T, np.exp(log_sigma)[..., None]) @ counts
    mass = softmax(likelihood + prior.logpdf(log_sigma))
    posterior = draw(model).posterior
    assert_mean(posterior["w"], mass.sum(0) @ candidates)
    assert_mean(np.log(posterior["w_sigma"]), (mass * log_sigma).sum())


def test_an_added_term_is_never_ignored():
    model, *_ = problem("members")
    with model:
        pm.Normal("extra", model["w"][0], observed=1.0)
    assert find_sampler(model) is None
