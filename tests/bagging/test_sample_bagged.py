import warnings

import arviz as az
import joblib
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy.special import log_expit, softmax

from bmc_ppl import inference
from bmc_ppl.inference._core.convergence import ConvergenceWarning
from tests.monte_carlo import assert_mean

ROWS = 60
OPTIONS = {"random_seed": 0, "progressbar": False, "cores": 1}
UNCHECKED = OPTIONS | {"compute_convergence_checks": False}
RESAMPLES = np.random.default_rng(1).multinomial(ROWS, np.full(ROWS, 1 / ROWS), size=6000)


def variance(trace, name, group="posterior"):
    return trace[group][name].var(("chain", "draw")).to_numpy()


def over_resamples(log_posterior, means, variances=0.0):
    """Bagged mean and variance from each resample's exact posterior on a grid, shaped (resample, point)."""
    mass = softmax(log_posterior, axis=1)
    mean = (mass * means).sum(1).mean()
    return mean, (mass * (means**2 + variances)).sum(1).mean() - mean**2


@pytest.fixture(scope="module")
def y():
    noise = np.random.default_rng(0).normal(size=ROWS)
    return 1 + 2 * (noise - noise.mean()) / noise.std()


def normal_mean(y):
    """Assumes unit noise, so the bagged variance of mu is (1 + var y) / rows."""
    with pm.Model(coords={"row": np.arange(len(y))}) as model:
        mu = pm.Normal("mu", 0, 1000)
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("y", mu, 1, observed=pm.Data("data", y, dims="row"), dims="row")
    return model


@pytest.fixture(scope="module")
def trace(y):
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        return inference.sample_bagged(normal_mean(y), draws=2500, **OPTIONS)


def test_a_normal_mean_has_the_exact_bagged_variance(trace):
    assert_mean(trace.posterior["mu"], 1.0)
    assert ROWS * variance(trace, "mu") == pytest.approx(5, rel=0.06)
    assert ROWS * variance(trace, "mu", "unbagged") == pytest.approx(1, rel=0.1)


def test_the_trace_is_marked_and_holds_no_counts(trace, y, tmp_path):
    assert set(trace.posterior.data_vars) == {"mu", "twice"}
    xr.testing.assert_equal(trace.posterior["twice"], 2 * trace.posterior["mu"])
    np.testing.assert_array_equal(trace.observed_data["y"], y)
    assert list(az.summary(trace).index) == ["mu", "twice"]
    trace.to_netcdf(tmp_path / "trace.nc")
    assert xr.load_datatree(tmp_path / "trace.nc").posterior.attrs["bagged"] == "bootstrap"


def test_the_original_model_predicts_from_the_trace(trace, y):
    some = trace.isel(draw=slice(100))
    predicted = pm.sample_posterior_predictive(some, normal_mean(y), random_seed=0, progressbar=False)
    residual = predicted.posterior_predictive["y"] - some.posterior["mu"]
    assert float(residual.std()) == pytest.approx(1, abs=0.02)


def test_the_mismatch_index_is_exact_on_a_normal_mean(trace):
    assert inference.mismatch_index(trace)["mu"].item() == pytest.approx(1 - 2 / 5, abs=0.04)


def test_the_mismatch_index_is_missing_where_bagging_adds_nothing(trace):
    plain = xr.DataTree.from_dict({"posterior": 2 * trace.posterior.to_dataset().drop_attrs()})
    assert np.isnan(inference.mismatch_index(trace, plain)["mu"])
    with pytest.raises(ValueError, match="must be bagged"):
        inference.mismatch_index(plain, trace)
    with pytest.raises(ValueError, match="original model"):
        inference.mismatch_index(trace, trace)


def test_a_smaller_resample_widens_the_posterior_and_keeps_the_index(trace, y):
    small = inference.sample_bagged(normal_mean(y), size=15, draws=2000, **OPTIONS)
    assert 15 * variance(small, "mu") == pytest.approx(5, rel=0.07)
    plain = xr.DataTree.from_dict({"posterior": trace["unbagged"].to_dataset()})
    for reference in (None, plain):
        assert inference.mismatch_index(small, reference)["mu"].item() == pytest.approx(0.6, abs=0.05)


def test_whole_groups_undo_repeated_rows(y):
    repeated, labels = np.repeat(y[:20], 3), np.repeat([f"farm {i}" for i in range(20)], 3)
    trace = inference.sample_bagged(normal_mean(repeated), scheme="bayesian", groups=labels, **OPTIONS)
    assert trace.posterior.attrs["bagged"] == "bayesian of 20 groups"
    assert variance(trace, "mu") == pytest.approx(1 / ROWS + y[:20].var() / 21, rel=0.1)


def test_one_cycle_is_lees_algorithm_and_remembers_the_last_resample(y):
    lee = inference.sample_bagged(normal_mean(y), cycles=1, compute_convergence_checks=False, **OPTIONS)
    mu = lee.posterior["mu"].to_numpy() - 1
    assert lee.posterior.attrs["cycles"] == 1
    assert (mu[:, 1:] * mu[:, :-1]).mean() / mu.var() > 0.15


def test_a_correlated_regression_has_the_exact_bagged_variances():
    rng = np.random.default_rng(2)
    X = (rng.normal(size=(ROWS, 1)) + 0.05 * rng.normal(size=(ROWS, 3))) * [0.01, 1, 1000]
    y = rng.normal(size=ROWS) * (0.5 + abs(X[:, 1]))
    with pm.Model():
        pm.Normal("y", X @ pm.Normal("beta", 0, 1000, shape=3), 1, observed=y)
        trace = inference.sample_bagged(draws=2000, **OPTIONS)
    covariance = np.linalg.inv(np.einsum("bn,ni,nj->bij", RESAMPLES, X, X) + np.eye(3) / 1000**2)
    means = np.einsum("bij,bj->bi", covariance, RESAMPLES @ (X * y[:, None]))
    exact = np.diag(covariance.mean(0)) + means.var(0)
    np.testing.assert_allclose(variance(trace, "beta"), exact, rtol=0.1)


def test_a_logistic_model_agrees_with_independent_refits():
    rng = np.random.default_rng(3)
    x = rng.normal(size=ROWS)
    y = (x + rng.logistic(size=ROWS) > 0).astype(int)
    with pm.Model():
        beta = pm.Normal("beta", 0, 2, shape=2)
        pm.Bernoulli("y", logit_p=beta[0] + beta[1] * x, observed=pm.Data("labels", y))
        trace = inference.sample_bagged(draws=2000, **OPTIONS)
    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 35), np.linspace(-2, 6, 45))).reshape(2, -1)
    terms = log_expit((2 * y - 1)[:, None] * (grid[0] + np.outer(x, grid[1])))
    log_posterior = RESAMPLES @ terms - (grid**2).sum(0) / 8
    exact = [over_resamples(log_posterior, values)[1] for values in grid]
    np.testing.assert_allclose(variance(trace, "beta"), exact, rtol=0.1)


def test_a_hierarchical_model_agrees_with_independent_refits():
    rng = np.random.default_rng(4)
    group = np.arange(ROWS) % 6
    y = rng.normal(size=6)[group] + rng.normal(size=ROWS)
    with pm.Model():
        tau = pm.LogNormal("tau", 0, 0.5)
        effect = pm.Deterministic("effect", tau * pm.Normal("z", shape=6))
        pm.Normal("y", effect[pm.Data("group", group)], 1, observed=y)
        trace = inference.sample_bagged(draws=2000, compute_convergence_checks=False, **OPTIONS)
    taus, member = np.exp(np.linspace(-3, 2.5, 60)), np.eye(6)[group]
    rows, total = (RESAMPLES @ member)[..., None], (RESAMPLES @ (member * y[:, None]))[..., None]
    precision = rows + taus**-2
    log_posterior = (total**2 / precision - np.log(precision * taus**2)).sum(1) / 2 - 2 * np.log(taus) ** 2
    exact = [
        over_resamples(log_posterior, (total / precision)[:, g], 1 / precision[:, g])[1] for g in range(6)
    ]
    np.testing.assert_allclose(variance(trace, "effect"), exact, rtol=0.1)
    assert variance(trace, "tau") == pytest.approx(over_resamples(log_posterior, taus)[1], rel=0.1)


def test_resamples_that_leave_out_a_gross_outlier_are_reached(y):
    """Without its outlier a resample's posterior is sixty times narrower than the one that was tuned to."""
    y = np.append(y[1:], 1000.0)
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), pm.math.exp(pm.Flat("log_sigma")), observed=y)
        trace = inference.sample_bagged(draws=500, compute_convergence_checks=False, **OPTIONS)
    narrow = trace.posterior["log_sigma"].to_numpy() < 2
    assert_mean(narrow, (1 - 1 / ROWS) ** ROWS)
    exact = y[:-1].var() / ROWS * (1 + ROWS / (ROWS - 3))
    assert trace.posterior["mu"].to_numpy()[narrow].var() == pytest.approx(exact, rel=0.2)


def test_a_resample_may_rule_out_the_current_position():
    y = np.random.default_rng(5).uniform(size=ROWS)
    with pm.Model():
        pm.Uniform("y", 0, pm.Pareto("top", 1, 0.1, initval=2.0), observed=y)
        trace = inference.sample_bagged(draws=500, compute_convergence_checks=False, **OPTIONS)
    assert np.isfinite(trace.sample_stats["lp"]).all()
    assert_mean(trace.posterior["top"], np.where(RESAMPLES, y, 0).max(1).mean() * (ROWS + 1) / ROWS)


def test_groups_that_are_drawn_many_times_get_shorter_steps():
    """A step size that suits most resamples would diverge, and never move, on the narrowest."""
    groups = np.arange(ROWS) % 12
    with pm.Model():
        effect = pm.Normal("effect", 0, 0.05, shape=12)
        pm.Normal("y", effect[groups], 0.1, observed=np.zeros(ROWS))
        trace = inference.sample_bagged(groups=groups, target_accept=0.6, chains=1, cycles=10, **UNCHECKED)
    counts = np.random.default_rng(0).binomial(12, 1 / 12, 100_000)
    assert_mean((trace.posterior["effect"] ** 2).mean("effect_dim_0"), np.mean(1 / (400 + 500 * counts)))
    assert trace.sample_stats["diverging"].mean() < 0.003


def test_single_precision_and_pymcs_number_of_chains_and_no_word_of_kernels(trace, y, monkeypatch):
    monkeypatch.setattr("bmc_ppl.inference._core.compiling._announce", lambda: pytest.fail("It announced."))
    with pytensor.config.change_flags(floatX="float32"):
        single = inference.sample_bagged(normal_mean(y), chains=None, **UNCHECKED).posterior["mu"]
    assert (single.dtype, single.shape) == (np.float32, (2, 1000))
    assert_mean(ROWS * (single - 1) ** 2, 5.0)


def test_a_discrete_variable_goes_to_pymcs_steps(y):
    with pm.Model():
        pm.Normal("y", 0.8 + 0.3 * pm.Bernoulli("high", 0.5), 1, observed=y)
        trace = inference.sample_bagged(chains=2, tune=50, **OPTIONS)
    assert trace.posterior["high"].dtype == np.int64
    log_posterior = RESAMPLES @ -((y[:, None] - [0.8, 1.1]) ** 2 / 2)
    assert_mean(trace.posterior["high"], over_resamples(log_posterior, np.arange(2))[0])


def test_a_slow_step_is_given_more_cycles(trace, y):
    with inference.bagged(normal_mean(y)) as model:
        slow = inference.sample_bagged(step=pm.Metropolis([model["mu"]]), chains=2, **OPTIONS)
    assert slow.posterior.attrs["cycles"] > trace.posterior.attrs["cycles"]
    assert ROWS * variance(slow, "mu") == pytest.approx(5, rel=0.1)


def test_no_step_may_hold_the_counts(y):
    with inference.bagged(normal_mean(y)), pytest.raises(ValueError, match="redraws the row counts itself"):
        inference.sample_bagged(step=inference.BootstrapStep())


def test_chains_differ_and_a_seed_gives_the_same_draws_on_threads_and_on_dask(y):
    from distributed import Client, LocalCluster

    with pm.Model() as discrete:
        pm.Normal("y", 0.8 + 0.3 * pm.Bernoulli("high", 0.5, shape=ROWS), 1, observed=y)

    def draws(cores):
        options = OPTIONS | {"cores": cores, "compute_convergence_checks": False, "tune": 20}
        compiled = inference.sample_bagged(normal_mean(y), draws=50, **options)
        by_steps = inference.sample_bagged(discrete, draws=1, chains=2, **options)
        return compiled.posterior["mu"].to_numpy(), by_steps.posterior["high"].to_numpy()

    local = draws(1)
    assert len(np.unique(local[0][:, -1])) == 4
    assert (local[1][0] != local[1][1]).any()
    np.testing.assert_equal(draws(2), local)
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        np.testing.assert_equal(draws(None), local)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cycles": 0}, "cycles"),
        ({"cycles": "many"}, "cycles"),
        ({"draws": 0}, "draws"),
        ({"draws": 10**10}, "limit"),
        ({"target_accept": 1}, "target_accept"),
        ({"scheme": "jackknife"}, "scheme"),
        ({"step": []}, "bagged model"),
    ],
)
def test_bad_options_are_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        inference.sample_bagged(normal_mean(y), **options)
