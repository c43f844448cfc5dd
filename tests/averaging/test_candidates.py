"""Averaging over members' predicted means, against quadrature over the noise."""

import numpy as np
import pymc as pm
import pytensor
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


def test_narrow_dtypes_in_a_nested_model_give_the_same_posterior():
    rng = np.random.default_rng(0)
    y = rng.integers(-100, 100, 15)
    means, counts = (y[:, None] + rng.integers(-25, 25, (15, 2))), rng.integers(100, size=15)
    with pm.Model() as wide:
        models.averaging("w", means, y, noise="normal", row_weights=counts)
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as narrow, pm.Model("inner"):
        means, y, counts = (pytensor.shared(values.astype("int8")) for values in (means, y, counts))
        models.averaging("w", means, y, noise="normal", row_weights=counts)
        sigma = draw(narrow, draws=100).posterior["inner::w_sigma"]
        point = {"inner::w_choice": 1, "inner::w_sigma_log__": np.float32(2)}
        density = narrow.compile_logp(mode="FAST_COMPILE")(point)
    assert sigma.dtype == narrow["inner::w_sigma"].dtype
    np.testing.assert_allclose(sigma, draw(wide, draws=100).posterior["w_sigma"], rtol=1e-4)
    expected = wide.compile_logp(mode="FAST_COMPILE")({"w_choice": 1, "w_sigma_log__": 2.0})
    assert density == pytest.approx(expected, rel=1e-5)
