import pickle

import arviz as az
import joblib
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from distributed import Client, LocalCluster
from pytensor.compile import Mode
from pytensor.compile.maker import FunctionMaker
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from bmc_ppl import BNNRegressor, inference
from bmc_ppl.inference._core.convergence import ConvergenceWarning

SHORT = {"draws": 20, "tune": 40, "chains": 2, "compute_convergence_checks": False}
MEDIUM = SHORT | {"draws": 150, "tune": 200}


def truth(X):
    return np.sin(2 * X[:, 0])


def sine(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 1))
    return X, truth(X) + rng.normal(0, 0.2, rows)


def quick(**options):
    cycles = "auto" if options.get("bagging", True) is None else 2
    return BNNRegressor(
        **{"hidden": 4, "cycles": cycles, "sample_kwargs": SHORT, "random_state": 0} | options
    )


X, Y = sine(150)


@pytest.fixture(scope="module", params=["normal", "student"])
def fit(request):
    return BNNRegressor(noise=request.param, sample_kwargs=MEDIUM, random_state=0).fit(X, Y)


@parametrize_with_checks([quick(n_jobs=1, sample_kwargs=SHORT | {"chains": 1})])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_finds_the_curve_and_covers_new_observations(fit):
    new_x, new_y = sine(1000, seed=1)
    assert np.sqrt(np.mean((fit.predict(new_x) - truth(new_x)) ** 2)) < 0.07
    low, high = fit.predict_interval(new_x).T
    assert np.mean((low < new_y) & (new_y < high)) == pytest.approx(0.9, abs=0.04)
    np.testing.assert_allclose(fit.predict(X), fit.predict_draws(X).mean(("chain", "draw")))
    np.testing.assert_allclose(fit.predict(X), fit.predict_summary(X)["mean"])


@pytest.mark.parametrize("prob", [0.01, 0.9, 0.9999])
def test_intervals_are_the_quantiles_of_the_predictive_mixture(fit, prob):
    rows = np.array([[-9.0], [0.0], [1.5]])
    noise = stats.norm() if fit.noise == "normal" else stats.t(4)
    sigma = np.sqrt(fit.trace_["posterior"]["network_variance"].values)[..., None, None]
    centre = fit.predict(rows)[:, None]
    ends = centre + (fit.predict_interval(rows, prob) - centre) / fit.interval_scale_
    z = (ends - fit.predict_draws(rows).values[..., None]) / sigma
    np.testing.assert_allclose(noise.cdf(z).mean((0, 1)), [[(1 - prob) / 2, (1 + prob) / 2]] * 3, rtol=1e-6)


def test_predicting_in_batches_gives_the_mean_of_the_draws(fit, monkeypatch):
    monkeypatch.setattr("bmc_ppl._estimators.network.ROWS_PER_JOB", 7)
    new = np.linspace(0, 1, 23)[:, None]
    np.testing.assert_allclose(fit.predict(new), fit.predict_draws(new).mean(("chain", "draw")))


def test_the_trace_suits_the_model_and_the_users_rows(fit):
    assert fit.trace_["posterior"].attrs["bagged"] == "bayesian"
    np.testing.assert_array_equal(fit.trace_["observed_data"]["network_observed"], Y)
    python = {"mode": Mode(linker="py", optimizer="fast_compile")}
    drawn = pm.sample_posterior_predictive(
        fit.trace_, fit.model_, random_seed=0, progressbar=False, compile_kwargs=python
    )["posterior_predictive"]["network_observed"]
    np.testing.assert_allclose(drawn.mean(("chain", "draw")), fit.predict(X), atol=0.08)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))


def test_the_model_is_bagged_and_its_unbagged_copy_scores_the_rows(fit):
    assert [rv.name for rv in fit.model_.free_RVs][-1] == "row_counts"
    some, python = fit.trace_.isel(draw=slice(3), missing_dims="ignore"), {"mode": "FAST_COMPILE"}
    pm.compute_log_likelihood(some, model=fit.unbagged_model(), progressbar=False, compile_kwargs=python)
    sigma = np.sqrt(some["posterior"]["network_variance"].values)[..., None]
    noise = stats.norm() if fit.noise == "normal" else stats.t(4)
    expected = noise.logpdf((Y - fit.predict_draws(X).values[:, :3]) / sigma) - np.log(sigma)
    np.testing.assert_allclose(some["log_likelihood"]["network_observed"], expected, rtol=1e-6)


def test_the_monitored_rows_are_the_users_and_suit_the_mismatch_index(fit):
    assert az.summary(fit.trace_, var_names=fit.monitored_).index[0] == "network_variance"
    shown = fit.trace_["posterior"]["prediction"]
    np.testing.assert_allclose(shown, fit.predict_draws(X[shown["monitored_row"]]))
    assert abs(inference.mismatch_index(fit.trace_)["prediction"].median()) < 0.3
    table = inference.mismatch_summary(fit.trace_)
    assert list(table.index) == list(az.summary(fit.trace_, var_names=fit.monitored_).index)
    np.testing.assert_allclose(table["bagged_sd"][1:], shown.std(("chain", "draw")))


def test_quantiles_are_in_the_order_asked_for(fit):
    quantiles = fit.predict_quantiles(X[:5], [0.95, 0.5, 0.05])
    np.testing.assert_allclose(quantiles[:, ::-2], fit.predict_interval(X[:5]))
    assert (np.diff(quantiles) < 0).all()
    with pytest.raises(ValueError, match="levels"):
        fit.predict_quantiles(X, [5, 95])


def test_rows_left_out_mend_the_intervals_where_the_noise_is_not_the_models():
    """Normal noise that is fitted to a few large errors covers far more than 90%."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2300, 1))
    y = truth(x) + rng.normal(0, np.where(np.arange(2300) % 25, 0.1, 2.0))
    fit = quick(sample_kwargs=MEDIUM).fit(x[:300], y[:300])
    low, high = fit.predict_interval(x[300:]).T
    assert fit.interval_scale_ < 0.6
    assert np.mean((low < y[300:]) & (y[300:] < high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("code", "rows"), [(-9999, 1), (1e30, 1), (99, 15)])
def test_outlying_inputs_cost_only_their_own_rows(code, rows):
    spoilt = np.where(np.arange(len(X))[:, None] < rows, code, X)
    fit = quick(bagging=None, noise="student", sample_kwargs=MEDIUM).fit(spoilt, Y)
    assert np.sqrt(np.mean((fit.predict(X) - truth(X)) ** 2)) < 0.08
    assert np.abs(fit.predict([[-1e30], [code], [9999]])).max() < 5


def test_relative_weights_mean_the_same_at_any_scale_and_rows_are_never_mismatched():
    weights = np.random.default_rng(0).uniform(0.5, 2, len(Y))
    small, large = (quick().fit(X, Y, sample_weight=scale * weights) for scale in (1 / 1024, 1024))
    np.testing.assert_array_equal(small.predict_interval(X), large.predict_interval(X))
    with pytest.raises(ValueError, match="another order"):
        quick().fit(pd.DataFrame(X), pd.Series(Y)[::-1])


def test_student_noise_ignores_gross_outliers():
    spoilt = Y + 5 * (np.arange(len(Y)) % 10 == 0)
    fits = (
        quick(noise=noise, bagging=None, sample_kwargs=MEDIUM).fit(X, spoilt)
        for noise in ("normal", "student")
    )
    plain, robust = (
        np.std(fit.predict(X) - truth(X)) + abs(np.mean(fit.predict(X) - truth(X))) for fit in fits
    )
    assert robust < plain / 2


@pytest.mark.parametrize("bagging", [None, "bootstrap", "bayesian"])
def test_weights_equal_repeated_rows_in_any_order_and_nothing_compiles(bagging, monkeypatch):
    monkeypatch.setattr(FunctionMaker, "create", lambda *_, **__: pytest.fail("PyTensor compiled."))
    counts = np.random.default_rng(0).integers(0, 3, len(Y))
    weighted = quick(bagging=bagging, n_jobs=1).fit(X, Y, sample_weight=counts)
    repeated = quick(bagging=bagging, n_jobs=2).fit(X.repeat(counts, axis=0)[::-1], Y.repeat(counts)[::-1])
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-9)
    assert ("bagged" in weighted.trace_["posterior"].attrs) == (bagging is not None)


def test_bagged_chains_run_on_a_dask_cluster():
    local = quick(cycles="auto").fit(X, Y)
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        remote = quick(cycles="auto").fit(X, Y)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0
    np.testing.assert_array_equal(remote.predict(X), local.predict(X))


def test_tables_as_users_hold_them():
    shade = np.where(np.arange(len(Y)) % 2, "dark", "light")
    table = pd.DataFrame({"x": X[:, 0], "shade": shade, "constant": 1.0, "empty": np.nan})
    table.loc[3, ["x", "shade"]] = np.nan
    target = Y + 3 * (shade == "dark")
    fit = quick(hidden=8, sample_kwargs=MEDIUM).fit(table, target)
    assert fit.score(table, target) > 0.95
    np.testing.assert_array_equal(fit.predict(table.iloc[:, ::-1].assign(constant=7.0)), fit.predict(table))
    assert np.isfinite(fit.predict(table.assign(shade="unseen"))).all()


@pytest.mark.parametrize(
    ("target", "tolerance"),
    [(1e12 + 1e9 * X[:, 0], 2e7), (1e-12 * X[:, 0], 2e-14), (np.full(150, 7.0), 0.01), (np.zeros(150), 0.01)],
    ids=["huge", "tiny", "constant", "zero"],
)
def test_noise_free_targets_of_any_size(target, tolerance):
    fit = quick(sample_kwargs=MEDIUM).fit(1e6 * X, target)
    np.testing.assert_allclose(fit.predict(1e6 * X), target, atol=tolerance, rtol=0)


@pytest.mark.parametrize("bagging", [None, "bootstrap"])
def test_short_chains_warn_about_predictions(bagging):
    with pytest.warns(ConvergenceWarning, match="'prediction'") as caught:
        quick(bagging=bagging, sample_kwargs={"draws": 20, "tune": 20}).fit(X, Y)
    assert "hidden" not in str(caught[0].message) and caught[0].filename == __file__


@pytest.mark.parametrize(
    "options",
    [
        {"bagging": "pasting"},
        {"cycles": 0},
        {"cycles": 3, "bagging": None},
        {"hidden": 1000},
        {"noise": "t"},
        {"sample_kwargs": {"step": 1}},
    ],
)
def test_a_bad_option_is_named_and_the_earlier_fit_survives(options):
    fit = quick().fit(X, Y)
    before = fit.predict(X)
    with pytest.raises(ValueError, match=next(iter(options))):
        fit.set_params(**options).fit(X, -Y)
    np.testing.assert_array_equal(fit.predict(X), before)
