"""The compiled sampler against exact answers, and what it declines."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, log_softmax, softmax

from bmc_ppl import inference, models
from bmc_ppl.inference._experts import recognise
from bmc_ppl.inference._experts.arrays import Assignments, State
from bmc_ppl.inference._experts.assignments import assign
from bmc_ppl.inference._experts.chain import log_density
from bmc_ppl.inference._experts.gate import move_gate
from bmc_ppl.inference._experts.kalman import update_curve
from bmc_ppl.inference._experts.kernel import advance
from tests.monte_carlo import assert_mean, assert_same_moments

RUN = {"cores": 1, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}


def problem(X, y, **options):
    with pm.Model() as model:
        models.experts("f", X, y, **options)
    return recognise(model).problem


def from_prior(priors, inputs, draws, rng):
    shape, sizes = (draws, len(priors.concentration)), np.diff(priors.grid_starts)
    gate = rng.normal(0, priors.gate_sds, (*shape, 1 + inputs))
    gate[..., 0] = np.log(rng.gamma(priors.concentration, size=shape))
    log_scales = rng.normal(priors.scale_mu, priors.scale_sd, (*shape, len(sizes)))
    sds = np.dstack(
        [np.full((*shape, 1 + inputs), priors.line_sd), np.exp(log_scales).repeat(sizes, axis=-1)]
    )
    return State(gate, rng.normal(0, sds), log_scales, rng.normal(priors.sigma_mu, priors.sigma_sd, shape))


def dense_basis(rows, size):
    basis = np.zeros((len(rows.values), size + 1))
    np.put_along_axis(basis, rows.columns.astype(int), rows.values, axis=1)
    return basis[:, :-1]


def test_sweeps_leave_the_joint_distribution_of_parameters_and_data_alone():
    """Start at the truth, which is an exact posterior draw. After any sweeps it must be one still."""
    rng, runs = np.random.default_rng(0), 2500
    found = problem(rng.random((27, 2)), rng.random(27), count=3, concentration=[0.3, 1.0, 2.0])
    # Wide noise and a soft gate make the experts overlap, so that every move is often accepted.
    priors = found.priors._replace(sigma_mu=-0.5, sigma_sd=0.5, line_sd=0.5, gate_sds=np.array([1, 1, 0.5]))
    rows, before = found.rows.take(np.arange(10)), from_prior(priors, 2, runs, rng)
    after, basis = State(*map(np.empty_like, before)), dense_basis(rows, priors.grid_starts[-1])
    fits = np.empty((2, runs))
    for run in range(runs):
        truth, result = (State(*(part[run : run + 1] for part in state)) for state in (before, after))
        label = (rows.gate_inputs.T @ truth.gate[0].T + rng.gumbel(size=(10, 3))).argmax(axis=1)
        noise = np.exp(truth.log_sigma[0, label]) + priors.noise_floor
        rows.values[:, -1] = rng.normal((basis * truth.coefficients[0, label]).sum(axis=1), noise)
        advance(rows, priors, State(*(part[0].copy() for part in truth)), 10, rng, result)
        fits[:, run] = log_density(
            rows, priors, State(*map(np.concatenate, zip(truth, result, strict=True)))
        ).sum(1)

    def summaries(state):
        gate = state.gate - state.gate.mean(axis=1, keepdims=True)
        tiles = state.coefficients[..., -1] / np.exp(state.log_scales[..., -1])
        parts = gate, state.coefficients[..., :3], tiles, state.log_scales, state.log_sigma
        return np.hstack([part.reshape(runs, -1) for part in parts])[None]

    assert_same_moments(summaries(after), summaries(before))
    assert_mean((fits[0] - fits[1])[None], 0.0)
    assert np.corrcoef(before.log_scales[:, 2, 0], after.log_scales[:, 2, 0])[0, 1] < 0.5


def test_the_posterior_agrees_with_importance_sampling():
    rng, x, y, counts = np.random.default_rng(1), [0.0, 0.3, 0.5, 1.0], [1.0, 4.0, 0.0, 3.0], [1, 0, 0, 1]
    with pm.Model() as model:
        models.experts("f", x, y, count=2, kind="linear", row_weights=counts)
    found, posterior = (
        recognise(model).problem,
        inference.sample(model, chains=1, draws=1000, **RUN).posterior,
    )
    assert posterior.attrs["inference_library"] == "bmc_ppl"

    def summaries(state):
        weights = softmax(state.gate @ found.rows.gate_inputs, axis=1)
        noise = (weights * state.log_sigma[..., None]).sum(axis=1)
        return np.hstack([noise, weights.max(axis=1), log_density(found.rows, found.priors, state)])

    prior = from_prior(found.priors, 1, 400_000, rng)
    exact = summaries(prior)
    importance = softmax(exact[:, -2:].sum(axis=1))
    resampled = exact[rng.choice(len(exact), (1, 500), p=importance)]
    assert 1 / (importance**2).sum() > 500
    assert_same_moments(summaries(found.state(posterior.isel(chain=0)))[None], resampled)


@pytest.mark.parametrize("unit", [1.0, 1e-5], ids=["plain", "products underflow"])
def test_the_gate_matches_quadrature_on_several_batches_of_rows(unit):
    rng = np.random.default_rng(6)
    x = rng.normal(size=300)
    densities = np.where(rng.logistic(size=300) < 0.5 + x, [[1.0], [0.2]], [[0.1], [1.0]])
    priors = problem(x, x, count=2, kind="linear", concentration=[0.5, 2.0]).priors
    gate, odds, inputs, draws = np.zeros((2, 2)), np.empty((2, 300)), np.stack([np.ones(300), x]), []
    for _ in range(2000):
        move_gate(gate, inputs, unit * densities, priors, rng, odds)
        draws.append(gate[0] - gate[1])
    np.testing.assert_allclose(odds / odds.sum(axis=0), softmax(gate @ inputs, axis=0))

    grid = np.stack(np.meshgrid(np.linspace(-1, 5, 120), np.linspace(-1, 8, 120)), axis=-1).reshape(-1, 2)
    share, middle = expit(grid @ inputs), expit(grid[:, 0])
    log_mass = np.log(share * densities[0] + (1 - share) * densities[1]).sum(axis=1)
    log_mass += 0.5 * np.log(middle) + 2 * np.log(1 - middle) - (grid[:, 1] / priors.gate_sds[1]) ** 2 / 4
    assert_mean(np.array([draws[50:]]), softmax(log_mass) @ grid)


def test_the_kalman_update_is_the_dense_one():
    rng = np.random.default_rng(2)
    found = problem(rng.random(60), rng.random(60))
    rows, priors, size = found.rows, found.priors, found.priors.grid_starts[-1]
    held = np.flatnonzero(rows.gate_inputs[1] < 0)
    assignments = Assignments(
        np.full(60, -1), np.zeros((1, size + 1, size + 1)), np.zeros((1, size + 1), int)
    )
    for row in held:
        assign(row, 0, assignments, rows)
    scales, draws, work = priors.scale_mu + 1, np.zeros((1, 3000, size)), np.zeros((2, size + 1, size + 1))
    for draw in draws[0]:
        evidence = update_curve(
            assignments.sums[0], assignments.counts[0], 0.4, draw, scales, 0.0, priors, rng, work
        )

    basis, y = dense_basis(rows, size)[held], rows.values[held, -1]
    prior = np.diag(np.r_[[priors.line_sd] * 2, np.exp(scales).repeat(np.diff(priors.grid_starts))] ** 2)
    marginal = basis @ prior @ basis.T + 0.4**2 * np.eye(len(y))
    gain = prior @ basis.T @ np.linalg.inv(marginal)
    exact = stats.multivariate_normal(cov=marginal).logpdf(y) + len(y) * np.log(2 * np.pi) / 2
    assert evidence == pytest.approx(exact)
    assert_mean(draws, gain @ y)
    assert_mean((draws - gain @ y) ** 2, np.diag(prior - gain @ basis @ prior))


def test_the_kernel_reads_the_models_own_density():
    rng = np.random.default_rng(3)
    X, y, offset = rng.random((40, 2)) * [1e-3, 1e6], rng.normal(500, 30, 40), rng.normal(0, 9, 40)
    X[3, 0], X[5, 1] = np.nan, 1e9
    with pm.Model() as model:
        models.experts("f", X, y, count=3, offset=offset, concentration=[0.5, 1, 2])
        pm.set_data({"f_y": y[::-1]})
    found = recognise(model).problem
    states, priors = from_prior(found.priors, 2, 4, rng), found.priors
    named, free = found.named(states), [rv.name for rv in model.free_RVs]
    values = [rv.type(rv.name) for rv in model.free_RVs]
    untransformed = pm.model.transform.conditioning.remove_value_transforms(model)
    logp = untransformed.compile_logp(sum=False, mode="FAST_COMPILE")
    terms = [logp({value.name: named[value.name][draw] for value in values}) for draw in range(4)]
    assert sorted(named) == sorted(free)

    expected = log_density(found.rows, priors, states) - np.log(found.spread)
    np.testing.assert_allclose([term[-1] for term in terms], expected)
    effects = states.gate[..., 1:] - states.gate[..., 1:].mean(axis=1, keepdims=True)
    parts = [
        log_softmax(states.gate[..., 0], axis=1) * (priors.concentration - 1),
        stats.norm.logpdf(effects, scale=priors.gate_sds[1:]),
        stats.norm.logpdf(named["f_line"], scale=priors.line_sd),
        stats.norm.logpdf(named["f_tiles"]),
        stats.norm.logpdf(states.log_scales, priors.scale_mu, priors.scale_sd) - states.log_scales,
        stats.norm.logpdf(states.log_sigma, priors.sigma_mu, priors.sigma_sd) - states.log_sigma,
    ]
    ours = sum(part.reshape(4, -1).sum(axis=1) for part in parts)
    np.testing.assert_allclose(
        np.diff([sum(part.sum() for part in term[:-1]) for term in terms]), np.diff(ours)
    )


def test_crossing_curves_are_followed_through_and_spare_experts_stay_empty():
    rng = np.random.default_rng(4)
    x, grid = rng.random(200), np.linspace(0.1, 0.9, 9)
    with pm.Model() as model:
        f = models.experts("f", x, rng.choice([-1, 1], 200) * np.sin(7 * x) + rng.normal(0, 0.1, 200))
    trace = inference.sample(model, chains=2, draws=100, **RUN)
    found = f.by_expert(trace, grid).median("sample")
    branches = found["curve"][:, :2] * np.sign(found["curve"][1, :2])
    np.testing.assert_allclose(branches.T, [np.sin(7 * grid)] * 2, atol=0.15)
    np.testing.assert_allclose(found["sigma"][:2], 0.1, atol=0.03)
    assert found["weight"][:, 2:].max() < 0.01
    assert trace["sample_stats"]["experts_in_use"].median() == 2
    monitored = recognise(model).monitored(trace["posterior"].to_dataset())
    assert monitored["predictive_density"].shape == (2, 100, 12)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1.0], [2.0]),
        ([1.0] * 30, np.arange(30)),
        (np.arange(30), [7.0] * 30),
        (np.arange(30), np.arange(30) > 9),
    ],
    ids=["one row", "constant input", "constant outcome", "no noise"],
)
def test_degenerate_data_gives_finite_draws(x, y):
    with pm.Model():
        models.experts("f", x, y)
        posterior = inference.sample(chains=1, draws=20, tune=16, **RUN).posterior
    assert all(np.isfinite(values).all() for values in posterior.data_vars.values())


X, Y = np.random.default_rng(5).random((2, 20))


@pytest.mark.parametrize(
    "build",
    [
        lambda: pm.Potential("more", -models.experts("f", X, Y).mean.sum()),
        lambda: pm.Normal("more", models.experts("f", X, Y).mean, observed=Y),
        lambda: (models.experts("f", X, Y), pm.Normal("more")),
        lambda: models.experts("f", X, Y, offset=pm.Normal("shift")),
        lambda: models.experts("f", X, Y, concentration=pm.Exponential("alpha")),
        lambda: models.experts("f", X, Y, row_weights=X),
        lambda: models.experts("f", X, Y, row_weights=np.full(20, 1e9)),
    ],
)
def test_other_models_are_left_to_nuts(build):
    with pm.Model() as model:
        build()
    assert recognise(model) is None


def test_an_edited_model_is_left_to_nuts():
    with pm.Model() as model:
        models.experts("f", X, Y, count=2)
    assert recognise(model.copy()) is not None
    ordered = {"f_line": pm.distributions.transforms.ordered}
    assert recognise(pm.model.transform.conditioning.change_value_transforms(model, ordered)) is None
    assert recognise(pm.do(model, {"f_sigma": np.ones(2)})) is None
    assert recognise(pm.observe(model, {"f_sigma": np.ones(2)})) is None


def test_data_that_was_set_apart_is_refused():
    with pm.Model():
        models.experts("f", X, Y)
        pm.set_data({"f_X": X[:5]})
        with pytest.raises(ValueError, match="`X` has 5 rows, but `y` has 20"):
            inference.sample(**RUN)
