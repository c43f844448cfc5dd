import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import bmc_ppl as bmc
from bmc_ppl._members.kernel_ridge import KernelRidgeRegressor
from bmc_ppl.inference._combination import PoolDraws
from tests.fits import FEW, SEEDED

CHEAP = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=2))]
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4000, 2))
MEAN = np.exp(1.5 * X[:, 0])
SMOOTH = [("near", KNeighborsRegressor(30)), ("kernel", KernelRidgeRegressor(centres=30)), ("ridge", Ridge())]


@parametrize_with_checks([bmc.BMCRegressor(CHEAP, **SEEDED)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_intervals_follow_noise_that_grows_with_the_mean():
    y = MEAN * (1 + 0.25 * RNG.standard_normal(4000))
    fit = bmc.BMCRegressor(SMOOTH, random_state=0).fit(X[:1000], y[:1000])
    low, high = fit.predict_interval(X[1000:]).T
    inside = pd.Series((low < y[1000:]) & (y[1000:] < high))
    assert inside.groupby(pd.qcut(fit.predict(X[1000:]), 3)).mean().between(0.85, 0.95).all()


@pytest.mark.parametrize("method", ["bmc", "bma", "equal"])
@pytest.mark.parametrize("noise", ["normal", "student"])
def test_intervals_are_the_pools_quantiles_in_the_trace(method, noise):
    y = MEAN[:60] + 0.3 * np.random.default_rng(1).standard_t(3, 60)
    fit = bmc.BMCRegressor(CHEAP, method=method, noise=noise, cv=TimeSeriesSplit(3), **SEEDED).fit(X[:60], y)
    assert fit.trace_.posterior.attrs["inference_library"] == "bmc_ppl"
    mean, levels = fit.predict(X[-5:]), fit.trace_.constant_data["distribution_levels"].values
    draws = PoolDraws.from_trace(fit.trace_, "distribution", "quantiles")
    pooled = draws.predict_mean(fit.conditionals_.quantiles(X[-5:], mean, levels))
    np.testing.assert_allclose(fit.predict_quantiles(X[-5:], levels), pooled)
    np.testing.assert_allclose(fit.predict_interval(X[-5:], 0.5), pooled[:, [1, -2]])
    np.testing.assert_allclose(mean, fit.predict_draws(X[-5:]).mean(("chain", "draw")))


@pytest.mark.parametrize(("scale", "shift"), [(1.0, 0.0), (1e-9, 0.0), (1.0, 1e9), (0.0, 5.0)])
def test_noise_free_targets_in_any_units(scale, shift):
    y = shift + scale * X[:80] @ [3, -1]
    members = [("line", LinearRegression()), *CHEAP]
    fit = bmc.BMCRegressor(members, sample_kwargs={**FEW, "tune": 250}, random_state=0).fit(X[:60], y[:60])
    np.testing.assert_allclose(fit.predict(X[60:80]), y[60:], atol=1e-4 * scale + 1e-12, rtol=0)
    assert np.isfinite(fit.predict_interval(X[60:80])).all()


def test_the_slope_undoes_shrinkage_that_the_members_share():
    y = 3 + X[:, 0] + 0.1 * np.random.default_rng(5).standard_normal(4000)
    members = [(f"{alpha}", Ridge(alpha)) for alpha in (60, 120)]
    fits = [
        bmc.BMCRegressor(members, slope_scale=scale, cv=10, random_state=0).fit(X[:1000], y[:1000])
        for scale in (0.1, 0.0)
    ]
    stretched, plain = (np.polyfit(X[1000:, 0], fit.predict(X[1000:]), 1)[0] for fit in fits)
    assert stretched == pytest.approx(1, abs=0.03) and plain < 0.87
    low, high = fits[0].predict_interval(X[1000:]).T
    assert np.mean((low < y[1000:]) & (y[1000:] < high)) == pytest.approx(0.9, abs=0.03)


def test_exact_zeros_do_not_hand_the_weight_to_a_poor_member():
    y = (X[:, 0] > 0.3) * (10 + 5 * X[:, 1] + 0.3 * np.random.default_rng(2).standard_normal(4000))
    truth = (X[:, 0] > 0.3) * (10 + 5 * X[:, 1])
    table = np.c_[(X[:, 0] > 0.3) * 10.0, truth + 0.3 * np.random.default_rng(3).standard_normal(4000)]
    columns = [FrozenEstimator(LinearRegression().fit(table, column)) for column in table.T]
    fit = bmc.BMCRegressor(list(zip(["coarse", "fine"], columns, strict=True)), random_state=0).fit(
        table[:500], y[:500]
    )
    assert fit.weights_["fine"] > 0.9


def test_student_noise_does_not_flatten_an_outcome_that_is_mostly_zero():
    y = np.maximum(X[:, 0] + 0.2 * np.random.default_rng(6).standard_normal(4000) - 0.5, 0)
    fit = bmc.BMCRegressor(SMOOTH, noise="student", **SEEDED).fit(X[:500], y[:500])
    assert (y == 0).mean() > 0.7 and fit.score(X[500:], y[500:]) > 0.5


def test_var_names_cannot_leave_out_what_predicting_needs():
    fits = [
        bmc.BMCRegressor(CHEAP, sample_kwargs=FEW | more, random_state=0).fit(X[:50], MEAN[:50])
        for more in ({}, {"var_names": ["weights"]})
    ]
    np.testing.assert_array_equal(*(fit.predict(X[:5]) for fit in fits))


def test_loo_reads_a_fit_with_unpredicted_rows_and_splitters_load(tmp_path):
    for cv in (KFold(3).split(X[:40]), TimeSeriesSplit(3)):
        fit = bmc.BMCRegressor(CHEAP, method="equal", cv=cv, random_state=0).fit(X[:40], MEAN[:40])
        bmc.save(fit, tmp_path / "fit")
        loaded = bmc.load(tmp_path / "fit")
    pm.compute_log_likelihood(loaded.trace_, model=loaded.model_, compile_kwargs={"mode": "FAST_COMPILE"})
    assert np.isfinite(az.loo(loaded.trace_, var_name="weights_observed").elpd)


def test_averaging_gives_intervals_when_a_member_is_never_drawn():
    members = [("ridge", Ridge()), ("constant", DummyRegressor())]
    y = 3 * X[:, 0] + np.random.default_rng(4).standard_normal(4000)
    fit = bmc.BMCRegressor(members, method="bma", random_state=0).fit(X[:1000], y[:1000])
    low, high = fit.predict_interval(X[1000:]).T
    assert fit.weights_["constant"] == 0
    assert np.mean((low < y[1000:]) & (y[1000:] < high)) == pytest.approx(0.9, abs=0.03)


def test_our_own_regressors_can_be_members():
    network = bmc.BNNRegressor(3, bagging=None, sample_kwargs=FEW)
    members = [("bcmac", bmc.BCMACRegressor()), ("network", network), ("constant", DummyRegressor())]
    fit = bmc.BMCRegressor(members, cv=3, **SEEDED).fit(X[:90], MEAN[:90] + 0.1 * RNG.standard_normal(90))
    assert fit.weights_["constant"] < 0.1 and fit.score(X[90:300], MEAN[90:300]) > 0.95
    assert "rmse" in fit._repr_html_()


def test_weights_vary_with_a_column_in_both_estimators(tmp_path):
    table = pd.DataFrame({"side": np.where(X[:100, 0] > 0, "right", "left"), "other": X[:100, 1]})
    y, new = np.sign(X[:100, 0]), pd.DataFrame({"other": 0.0, "side": ["left", "right", "unseen"]})
    options = {"varying": ["side"], "sample_kwargs": {"draws": 100, "tune": 200, "chains": 1, "quiet": True}}
    members = [
        (f"{c}", FrozenEstimator(DummyRegressor(strategy="constant", constant=c).fit(table, y)))
        for c in (-2, 2)
    ]
    fit = bmc.BMCRegressor(members, random_state=0, **options).fit(table, y + 0.3 * X[:100, 1])
    assert set(fit.monitored_) == {
        "distribution",
        "weights",
        "weights_sigma",
        "weights_slope",
        "weights_side_scale",
    }
    left, right, unseen = fit.predict(new)
    assert (left, right) == pytest.approx((-1, 1), abs=0.15) and abs(unseen) < 0.7
    np.testing.assert_allclose(fit.predict_summary(new)["mean"], [left, right, unseen], atol=0.05)
    bmc.save(fit, tmp_path / "fit")
    np.testing.assert_array_equal(bmc.load(tmp_path / "fit").predict_interval(new), fit.predict_interval(new))

    slopes = [
        (f"{sign}", FrozenEstimator(LogisticRegression().fit(table[["other"]], sign * table["other"] > 0)))
        for sign in (-1, 1)
    ]
    fit = bmc.BMCClassifier(slopes, pool="linear", random_state=0, **options).fit(
        table, y * table["other"] > 0
    )
    assert fit.predict(new.assign(other=0.9))[:2].tolist() == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "grid"}, "`method`"),
        ({"noise": "cauchy"}, "`noise`"),
        ({"slope_scale": -1}, "`slope_scale`"),
        ({"slope_scale": 0.3, "method": "bma"}, "`slope_scale=0.3` is not used"),
        ({"slope_scale": 0.3, "noise": "student"}, "`slope_scale=0.3` is not used"),
        ({"concentration": 2, "method": "equal"}, "`concentration=2` is not used"),
        ({"varying": ["age"]}, "'age', which is not a column"),
        ({"varying": [0], "method": "bma"}, "`varying` needs"),
        ({"members": [("logistic", LogisticRegression())]}, "'logistic'.*must be a regressor"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bmc.BMCRegressor(**{"members": CHEAP, **options}).fit(X[:20], MEAN[:20])
