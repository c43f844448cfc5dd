"""The simplex kernel against quadrature, closed forms, NUTS and simulation-based calibration."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import roots_hermitenorm, roots_sh_jacobi, softmax

from benchmarks.combination.members import class_probabilities, log_densities
from bmc_ppl import models
from bmc_ppl.inference._combination.likelihood import log_likelihood, log_likelihood_above
from bmc_ppl.inference._combination.sampler import recognise
from bmc_ppl.models._combination.prior import LONE_SPREAD
from tests.monte_carlo import assert_mean, assert_same_moments
from tests.pools import assert_lp_is_the_models, build, class_pool, draw, problems, random_mask


def simplex_rule(members, concentration, nodes=40):
    """Gauss-Jacobi nodes and masses for a symmetric Dirichlet, by stick breaking."""
    points, masses = np.ones((1, 1)), np.ones(1)
    for broken in range(1, members):
        share, mass = roots_sh_jacobi(nodes, (broken + 1) * concentration - 1, concentration)
        points = np.concatenate([np.c_[points * (1 - s), np.full(len(points), s)] for s in share])
        masses = np.outer(mass, masses).ravel()
    return points, masses


def assert_matches_quadrature(draws, values, log_mass):
    mass = softmax(log_mass)
    for power in (1, 2):
        assert_mean(draws**power, mass @ values**power)


@pytest.mark.parametrize("members", [2, 3])
@pytest.mark.parametrize("pool", ["linear", "sharpened", "geometric"])
@pytest.mark.parametrize(
    ("rows", "concentration", "masked"), [(10, 1, False), (80, 1, True), (40, 0.3, False), (40, 3, True)]
)
def test_class_pools_match_quadrature(pool, members, rows, concentration, masked):
    rng = np.random.default_rng(rows)
    probabilities, y = class_probabilities(rows, members, 3, seed=rows)
    mask = random_mask(rng, rows, members) if masked else None
    counts = rng.uniform(0, 2, rows) if masked else np.ones(rows)
    weights, masses = simplex_rule(members, concentration, nodes=24)
    nodes, node_masses = roots_hermitenorm(1 if pool == "linear" else 48)
    sharpness = np.exp(0.5 * nodes)[:, None]
    pooled = class_pool(pool, probabilities, weights, mask, sharpness)[..., np.arange(rows), y]
    log_mass = (np.log(pooled + 1e-300) @ counts + np.log(np.outer(node_masses, masses))).ravel()

    model = build(probabilities, y, pool=pool, mask=mask, row_weights=counts, concentration=concentration)
    posterior = draw(model).posterior
    assert_matches_quadrature(posterior["w"].values, np.tile(weights, (len(nodes), 1)), log_mass)
    if pool != "linear":
        assert_matches_quadrature(posterior["w_sharpness"].values, sharpness.repeat(len(weights)), log_mass)


def test_the_quadrature_check_fails_for_a_slightly_wrong_posterior():
    log_density = log_densities(100, 2)
    weights, masses = simplex_rule(2, 1.0)
    log_mass = np.log(weights @ np.exp(log_density).T).sum(1) + np.log(masses)
    assert_matches_quadrature(draw(build(log_density)).posterior["w"].values, weights, log_mass)
    with pytest.raises(AssertionError):
        wrong = build(log_density, row_weights=np.full(100, 1.5))
        assert_matches_quadrature(draw(wrong).posterior["w"].values, weights, log_mass)


@pytest.mark.parametrize(
    ("rows", "members", "concentration"),
    [(10, 3, 1.0), (10, 30, 1.0), (3000, 4, 1.0), (30, 8, 0.05), (30, 8, 50.0)],
)
def test_members_that_each_own_their_rows_give_the_conjugate_dirichlet(rows, members, concentration):
    owner = np.random.default_rng(0).integers(members // 2 + 1, size=rows)
    log_density = np.where(np.eye(members)[owner] > 0, -800.0, -np.inf)
    weights = draw(build(log_density, concentration=concentration)).posterior["w"].values
    alpha = concentration + np.bincount(owner, minlength=members)
    marginal = stats.beta(alpha, alpha.sum() - alpha)
    assert_mean(weights, marginal.mean())
    assert_mean(weights < marginal.ppf(0.1), 0.1)
    assert array_stats.ess(weights, chain_axis=0, draw_axis=1).min() > 400


def test_identical_members_keep_the_prior():
    weights = draw(build(np.tile(log_densities(2000, 1), 4))).posterior["w"].values
    assert_mean(weights, 1 / 4)
    assert_mean(weights**2, 1 / 10)


def test_a_dominant_member_leaves_the_others_exponential():
    weights = draw(build(np.tile([0.0, -900.0, -900.0], (5000, 1)))).posterior["w"].values
    assert_mean(weights, np.array([5001, 1, 1]) / 5003)


def test_one_member_has_all_the_weight_and_still_learns_its_sharpness():
    probabilities, y = class_probabilities(50, 1, 3)
    assert (draw(build(log_densities(5, 1))).posterior["w"] == 1).all()
    posterior = draw(build(probabilities, y, pool="geometric")).posterior
    nodes = np.linspace(-4, 4, 400)
    pooled = class_pool("geometric", probabilities, np.ones(1), sharpness=np.exp(0.5 * nodes))
    log_mass = np.log(pooled[:, np.arange(50), y]).sum(1) - nodes**2 / 2
    assert_matches_quadrature(posterior["w_sharpness"].values, np.exp(0.5 * nodes), log_mass)


@pytest.mark.parametrize("error", [0, 1e-7])
@pytest.mark.parametrize("noise", ["normal", "student"])
def test_a_member_without_error_takes_the_weight(noise, error):
    rng = np.random.default_rng(0)
    y = rng.standard_normal(300)
    means = y[:, None] + [error, 0.1, 0.5, 3] * rng.standard_normal((300, 4))
    weights = draw(build(means, y, noise=noise, noise_trend=0.5)).posterior["w"].values
    assert weights[..., 0].min() > 0.999
    assert array_stats.ess(weights, chain_axis=0, draw_axis=1).min() > 400


def test_a_few_hard_rows_do_not_trap_a_chain():
    """Near-perfect members and a rare class give tails far heavier than the surrogate's."""
    probabilities = np.tile([0.999, 0.001], (1500, 5, 1))
    probabilities[:3] = 0.9999, 0.0001
    probabilities[np.arange(3), np.arange(3)] = 0.2, 0.8
    model = build(probabilities, np.arange(1500) < 3, pool="sharpened", concentration=0.5, offset_scale=1.0)
    for draws in draw(model).posterior.data_vars.values():
        assert array_stats.ess(draws.values, chain_axis=0, draw_axis=1).min() > 400


# Quadrature and closed forms check the other pools, above.
BEYOND_QUADRATURE = {name: problems()[name] for name in ("sharpened", "normal", "student")}


@pytest.fixture(scope="module")
def nuts():
    """The combinations share nothing, so one run of NUTS serves them all."""
    with pm.Model():
        for name, arguments in BEYOND_QUADRATURE.items():
            models.combination(name, **arguments)
        models.combination("alone", log_densities(5, 1))
        return pm.sample(
            1000,
            tune=300,
            chains=2,
            cores=1,
            random_seed=0,
            nuts_sampler="nutpie",
            compile_kwargs={"freeze_model": True},
            quiet=True,
        )


def test_offsets_and_noise_agree_with_nuts(nuts):
    np.testing.assert_allclose(nuts.posterior["alone"], 1, rtol=LONE_SPREAD)
    for name, arguments in BEYOND_QUADRATURE.items():
        for variable, draws in draw(build(**arguments)).posterior.data_vars.items():
            assert_same_moments(draws, nuts.posterior[name + variable[1:]])


@pytest.mark.parametrize("name", problems())
def test_the_compiled_density_is_the_models_own(name):
    assert_lp_is_the_models(build(**problems(rows=300, members=6)[name]))


@pytest.mark.parametrize("name", problems())
def test_the_compiled_gradient_matches_differences(name):
    sampler = recognise(build(**problems(rows=300, members=6)[name]))
    position = np.r_[np.linspace(1, 2, 6) / 9, sampler.prior.mean + 0.3 * sampler.prior.scale]
    gradient = np.empty_like(position)
    log_likelihood(sampler.design, position, gradient)
    for index in np.flatnonzero(np.r_[np.ones(6), sampler.prior.scale]):
        step = 1e-5 * np.eye(len(position))[index]
        up, down = (log_likelihood(sampler.design, position + s) for s in (step, -step))
        assert gradient[index] == pytest.approx((up - down) / 2e-5, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("name", problems())
def test_a_pass_stops_early_only_below_its_floor(name):
    sampler = recognise(build(**problems(rows=1200)[name]))
    position = np.r_[np.full(4, 0.25), sampler.prior.mean]
    whole = log_likelihood(sampler.design, position, np.empty_like(position))
    assert log_likelihood_above(sampler.design, position, np.empty(0), whole - 1e-6) == pytest.approx(whole)
    assert log_likelihood_above(sampler.design, position, np.empty(0), whole + 1e-6) < whole + 1e-6


@pytest.mark.parametrize("name", ["density", "sharpened", "student"])
def test_copies_in_any_order_give_the_draws_of_whole_weights(name):
    arguments = problems()[name]
    counts = np.arange(60) % 3
    rows = np.random.default_rng(0).permutation(np.arange(60).repeat(counts))
    copies = {key: arguments[key][rows] for key in ("predictions", "y", "mask") if key in arguments}
    weighted, repeated = ({"row_weights": counts}, {"row_weights": None, **copies})
    np.testing.assert_array_equal(
        *(draw(build(**arguments | form), draws=50).posterior["w"] for form in (weighted, repeated))
    )


@pytest.mark.parametrize(
    ("pool", "rows", "members", "concentration"),
    [("linear", 200, 4, 1.0), ("linear", 5, 8, 0.5), ("sharpened", 10, 3, 1.0), ("geometric", 60, 3, 1.0)],
)
def test_simulation_based_calibration(pool, rows, members, concentration):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(3, 0.5), (rows, members)) * 0.97 + 0.01
    mask = random_mask(rng, rows, members)
    model = build(probabilities, np.zeros(rows, int), pool=pool, mask=mask, concentration=concentration)
    ranks = []
    for _ in range(120):
        weights = rng.dirichlet(np.full(members, concentration))
        sharpness = 1.0 if pool == "linear" else rng.lognormal(0, 0.5)
        y = rng.multinomial(1, class_pool(pool, probabilities, weights, mask, sharpness)).argmax(1)
        pm.set_data({"w_y": y}, model=model)
        posterior = draw(model, draws=100, tune=100, chains=1, random_seed=rng).posterior
        truth = {"w": weights, "w_sharpness": sharpness}
        ranks.append(np.hstack([(posterior[v].values[0] < truth[v]).mean(0) for v in posterior.data_vars]))
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.001
