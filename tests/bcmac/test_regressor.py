import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.bcmac.coverage import coverage
from benchmarks.bcmac.peers import numpy_basis, precision_form, printed_equations
from benchmarks.bcmac.surfaces import franke, hartmann, noisy_sample, random_surface, ripple
from bmc_ppl import BCMACRegressor, CMACRegressor, load
from bmc_ppl._estimators import bcmac_state
from bmc_ppl.inference._bcmac import collapsed
from bmc_ppl.models import Tiling
from tests.monte_carlo import assert_mean

X, TRUTH, Y = noisy_sample(franke, 2, 1200)
NEW = np.r_[np.random.default_rng(1).random((20, 2)), [[9.0, 9.0]]]


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def held_fixed(fit):
    return BCMACRegressor(
        tiles=fit.tiling_, prior_mean=fit.prior_mean_, prior_sd=fit.prior_sd_, noise_sd=fit.noise_sd_
    )


def assert_same_predictions(first, second, rows=NEW):
    np.testing.assert_allclose(first.predict(rows, True), second.predict(rows, True), rtol=1e-7, atol=1e-8)


@pytest.fixture(scope="module")
def fit():
    return BCMACRegressor(random_state=0).fit(X, Y)


@parametrize_with_checks([BCMACRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_fit_equals_the_printed_equations_and_the_plain_precision_form():
    fit = BCMACRegressor(tiles=7).fit(X[:200], Y[:200])
    basis, y = numpy_basis(X[:200], 5, 7), Y[:200] - fit.prior_mean_
    variance, noise, dense = fit.prior_sd_[0] ** 2, fit.noise_sd_**2, basis.toarray()
    for mean, covariance in (
        printed_equations(np.zeros(245), variance * np.eye(245), dense, y, np.full(200, noise)),
        precision_form(basis, y, variance, noise),
    ):
        expected = fit.prior_mean_ + dense @ mean, np.sqrt(np.diag(dense @ covariance @ dense.T) + noise)
        np.testing.assert_allclose(fit.predict(X[:200], True), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("surface", "inputs"), [(ripple, 2), (hartmann, 3), (random_surface(1, 0.03, 0), 1)])
def test_defaults_come_near_the_noise_with_honest_intervals(surface, inputs):
    X, truth, y = noisy_sample(surface, inputs, 10_000)
    fit = BCMACRegressor().fit(X[:5000], y[:5000])
    assert rmse(fit.predict(X[5000:]) - y[5000:]) < 1.1 * rmse((truth - y)[5000:])
    low, high = fit.predict_interval(X[5000:]).T
    assert 0.87 < np.mean((low < y[5000:]) & (y[5000:] < high)) < 0.93


def test_a_pure_interaction_is_found_among_useless_inputs():
    X, truth, y = noisy_sample(lambda *x: np.cos(np.pi * x[2]) * np.cos(np.pi * x[5]), 8, 1000)
    fit = BCMACRegressor().fit(X, y)
    assert rmse(fit.predict(X) - truth) < 0.03


@pytest.mark.parametrize("tiles", [None, 7])
def test_intervals_widen_away_from_the_data(tiles):
    outside = np.abs(X[:, 0] - 0.5) > 0.2
    fit = BCMACRegressor(tiles=tiles).fit(X[outside], Y[outside])
    among, between, beyond = fit.predict([[0.15, 0.5], [0.5, 0.5], [2.0, 0.5]], return_std=True)[1]
    assert 1.5 * among < between <= beyond


def test_an_unvisited_tile_contributes_its_prior():
    fit = BCMACRegressor(tiles=7, prior_mean=3.0, prior_sd=0.5, noise_sd=0.2).fit(X, Y)
    np.testing.assert_allclose(fit.predict([[9.0, 9.0]], True), [[3.0], [np.sqrt(5 * 0.25 + 0.04)]])


@pytest.mark.parametrize("tiles", [None, 5])
@pytest.mark.parametrize("kept", [20_000, 150])
def test_partial_fit_equals_one_fit(tiles, kept, monkeypatch):
    monkeypatch.setattr(bcmac_state, "KEPT_ROWS", kept)
    online, weights = BCMACRegressor(tiles=tiles), np.arange(1200) % 3 + 0.5
    for rows in np.split(np.argsort(X[:, 0]) if tiles else np.arange(1200), [1, 2, 100, 400, 1100]):
        online.partial_fit(X[rows], Y[rows], weights[rows])
    assert_same_predictions(online, held_fixed(online).fit(X, Y, weights))


def test_a_first_batch_of_one_row_does_no_lasting_harm():
    online = BCMACRegressor()
    for rows in np.split(np.arange(1200), [1, 5, 50, 500, 800, 1100]):
        online.partial_fit(X[rows], Y[rows])
    assert rmse(online.predict(X) - TRUTH) < 0.05


def test_partial_fit_learns_categories_that_come_late():
    online = BCMACRegressor()
    effects, noise = {"m": 0.0, "n": 1.0, "a": 5.0, "z": -5.0}, np.random.default_rng(0).normal(0, 0.1, 100)
    for levels in (["m", "n"] * 50, ["a", "z"] * 20):
        shop = pd.DataFrame({"shop": levels})
        online.partial_fit(shop, shop["shop"].map(effects) + noise[: len(shop)])
    predicted = online.predict(pd.DataFrame({"shop": list(effects)}))
    np.testing.assert_allclose(predicted, list(effects.values()), atol=0.2)


def test_partial_fit_keeps_no_rows_beyond_the_limit():
    X, _, y = noisy_sample(franke, 2, 50_000)
    online = BCMACRegressor(tiles=7).partial_fit(X, y)
    tracemalloc.start()
    for _ in range(20):
        online.partial_fit(X, y)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 4e6


def test_a_refused_batch_leaves_the_fit_intact():
    online = BCMACRegressor(tiles=Tiling.from_data(X[:20], tiles=1000)).fit(X[:20], Y[:20])
    before = online.predict(X, True)
    with pytest.raises(ValueError, match="limit of 8,192 tiles"):
        online.partial_fit(np.r_[X, X + 1], np.r_[Y, Y])
    np.testing.assert_array_equal(online.predict(X, True), before)


@pytest.mark.parametrize("tiles", [None, 5])
def test_integer_weights_equal_repeated_rows(tiles):
    counts = np.random.default_rng(0).integers(3, size=300)
    weighted = BCMACRegressor(tiles=tiles).fit(X[:300], Y[:300], counts)
    repeated = BCMACRegressor(tiles=tiles).fit(X[:300].repeat(counts, axis=0), Y[:300].repeat(counts))
    assert_same_predictions(weighted, repeated)


@pytest.mark.parametrize("scale", [1e-3, 1, 1000])
def test_row_weights_are_not_taken_as_proof_that_there_is_no_noise(scale):
    counts = np.random.default_rng(0).integers(1, 4, size=400)
    fit = BCMACRegressor().fit(X[:400], Y[:400], scale * counts)
    assert fit.noise_sd_ == pytest.approx(0.1, rel=0.15)
    assert rmse(fit.predict(X[400:]) - TRUTH[400:]) < 0.06


@pytest.mark.parametrize("noisy", [False, True])
def test_true_repeats_of_discrete_inputs_all_count(noisy):
    rng = np.random.default_rng(0)
    level, effect = rng.integers(10, size=(5000, 1)), rng.random(10)
    y = rng.random(5000) < effect[level[:, 0]] if noisy else effect[level[:, 0]]
    predicted = BCMACRegressor().fit(level, y).predict(np.arange(10)[:, None])
    np.testing.assert_allclose(predicted, effect, atol=0.07 if noisy else 1e-3)


def test_units_do_not_matter(fit):
    mean, std = BCMACRegressor().fit(1e6 + 1e3 * X, 5e-6 + 1e-9 * Y).predict(1e6 + 1e3 * NEW, True)
    np.testing.assert_allclose([(mean - 5e-6) * 1e9, std * 1e9], fit.predict(NEW, True), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "error"), [(TRUTH, 0.01), (X @ [2.0, -1.0], 1e-6), (np.full(1200, 0.1), 1e-12)]
)
def test_noise_free_targets(y, error):
    mean, std = BCMACRegressor().fit(X[:1000], y[:1000]).predict(X[1000:], return_std=True)
    assert rmse(mean - y[1000:]) < error
    assert (std > 0).all() and np.median(std) <= max(error, 0.002 * y.std())


def test_a_straight_line_holds_in_an_inputs_long_tail():
    x = np.random.default_rng(0).lognormal(0, 1.5, (1200, 1))
    fit = BCMACRegressor().fit(x, x[:, 0] + Y - TRUTH)
    np.testing.assert_allclose(
        fit.predict([[x.max() / 2], [x.max() * 1.5]]), x.max() * np.r_[0.5, 1.5], rtol=0.01
    )


def test_sixteen_rows():
    X, truth, y = noisy_sample(lambda *x: 3 * x[0] - x[1] + x[2], 6, 516)
    assert rmse(BCMACRegressor().fit(X[:16], y[:16]).predict(X[16:]) - truth[16:]) < 0.2


def test_a_table_as_users_hold_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": X[:, 0], "kind": rng.choice(["a", "b", "c"], 1200), "same": 1, "none": np.nan})
    table["id"] = [f"row {i}" for i in range(1200)]
    table.loc[:99, "x"] = np.nan
    truth = (np.sin(6 * table["x"]) * table["kind"].map({"a": 1, "b": -1, "c": 0})).fillna(3.0)
    fit = BCMACRegressor().fit(table, truth + Y - TRUTH)
    mean, std = fit.predict(table.iloc[:, ::-1], return_std=True)
    assert rmse(mean - truth) < 0.03
    assert (fit.predict(table.assign(kind="new")[100:], return_std=True)[1] > 2 * std[100:]).all()


@pytest.mark.parametrize("kept", [20_000, 150])
def test_the_models_draws_have_the_predicted_mean_and_spread(fit, kept, monkeypatch):
    monkeypatch.setattr(bcmac_state, "KEPT_ROWS", kept)
    fit = held_fixed(fit).set_params(random_state=0).fit(X, Y, np.arange(1200) % 3)
    draws, (mean, std) = fit.predict_draws(NEW), fit.predict(NEW, return_std=True)
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, std**2 - fit.noise_sd_**2)
    assert fit.trace_.posterior.attrs["inference_library"] == "bmc_ppl"


def test_the_trace_is_drawn_late_renewed_and_survives_a_pickle():
    fit = BCMACRegressor(tiles=3, sample_kwargs={"draws": 10, "compute_convergence_checks": False}).fit(
        X[:50], Y[:50]
    )
    assert "trace_" not in vars(fit)
    copy = pickle.loads(pickle.dumps(fit))
    np.testing.assert_array_equal(copy.predict_draws(NEW), fit.predict_draws(NEW))
    assert fit.partial_fit(X[50:60], Y[50:60]).trace_.observed_data["f_observed"].size == 60


@pytest.mark.parametrize(
    "options",
    [
        {"noise_sd": 0},
        {"prior_sd": [1, 2]},
        {"prior_mean": "a"},
        {"tiles": "many"},
        {"layers": -1},
        {"layers": 3, "tiles": Tiling.from_data(X)},
        {"sample_kwargs": {"drawz": 10}},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}[`=]"):
        BCMACRegressor(**options).fit(X, Y)


def test_intervals_cover_on_twenty_rows():
    shares = [
        coverage(name, 20, 0.3, seed) for name in ("Forrester", "Product", "Friedman 1") for seed in range(20)
    ]
    assert 0.87 < np.mean(shares) < 0.93


@pytest.mark.parametrize(
    ("rows", "options", "weights"),
    [
        (20, {}, None),
        (40, {}, np.random.default_rng(0).lognormal(0, 1.5, 40)),
        (40, {"tiles": 5, "noise_sd": 0.2}, np.arange(40) % 3 + 1),
        (40, {"tiles": 5, "prior_sd": 0.3}, np.arange(40) % 3 + 1),
    ],
    ids=["default", "uneven weights", "known noise", "known scale"],
)
def test_predictions_on_few_rows_are_the_models_posterior(rows, options, weights):
    fit = BCMACRegressor(**options, random_state=0).fit(X[:rows], Y[:rows], weights)
    free = {"f_weights", "f_scale", "f_sigma"} - {
        name for name, option in (("f_scale", "prior_sd"), ("f_sigma", "noise_sd")) if option in options
    }
    assert {rv.name for rv in fit.model_.free_RVs} == free
    assert set(fit.monitored_) == free - {"f_weights"} | {"f_at_rows"}
    draws, (mean, std) = fit.predict_draws(NEW).to_numpy(), fit.predict(NEW, return_std=True)
    sigma = np.asarray(fit.trace_.posterior.get("f_sigma", 0.2))[..., None]
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2 + sigma**2, std**2)
    levels = [0.05, 0.5, 0.8]
    for level, quantile in zip(levels, fit.predict_quantiles(NEW, levels).T, strict=True):
        assert_mean(ndtr((quantile - draws) / sigma), level)


@pytest.mark.parametrize("kept", [20_000, 150])
def test_the_mode_serves_on_many_rows_even_if_the_noise_has_changed(kept, monkeypatch):
    monkeypatch.setattr(bcmac_state, "KEPT_ROWS", kept)
    monkeypatch.setattr(collapsed, "SVD_RANK", kept // 2)
    fit = BCMACRegressor(tiles=6, random_state=0).fit(X[:800], Y[:800], 2)
    fit.partial_fit(X[800:], (2 * Y - TRUTH)[800:], 2)
    assert fit.monitored_ == ["f_sigma", "f_scale", "f_at_rows"]
    assert fit.trace_.posterior["f_sigma"].mean() == pytest.approx(fit.noise_sd_, rel=0.03)
    draws, (mean, std) = fit.predict_draws(NEW), fit.predict(NEW, return_std=True)
    assert (abs(draws.mean(("chain", "draw")) - mean) < 0.15 * std).all()
    np.testing.assert_allclose(
        np.hypot(draws.std(("chain", "draw")), fit.noise_sd_)[:-1], std[:-1], rtol=0.03
    )


@pytest.mark.parametrize("weights", [None, np.arange(70) / 7 + 0.01])
def test_partial_fit_on_few_rows_equals_one_fit_with_free_scales(weights):
    online = BCMACRegressor()
    for rows in np.split(np.arange(70), [1, 40, 55]):
        online.partial_fit(X[rows], Y[rows], None if weights is None else weights[rows])
    at_once = BCMACRegressor(tiles=online.tiling_, prior_mean=online.prior_mean_).fit(X[:70], Y[:70], weights)
    assert_same_predictions(online, at_once)
    np.testing.assert_allclose(online.predict_interval(NEW), at_once.predict_interval(NEW))


@pytest.mark.parametrize("kept", [20_000, 150])
def test_batches_share_one_unit_of_weight_at_any_scale(kept, monkeypatch):
    monkeypatch.setattr(bcmac_state, "KEPT_ROWS", kept)
    fixed = {"tiles": Tiling.from_data(X), "prior_mean": 0, "prior_sd": 0.3, "noise_sd": 0.1}
    weights, online = np.repeat([1, 0.01, 7, 0.5], 300), BCMACRegressor(**fixed)
    for rows in np.split(np.arange(1200), 4):
        online.partial_fit(X[rows], Y[rows], weights[rows])
    assert_same_predictions(online, BCMACRegressor(**fixed).fit(X, Y, weights / weights.sum()))


@pytest.mark.parametrize("rows", [30, 400])
def test_copies_of_a_table_and_weights_that_sum_to_one_change_nothing(rows):
    plain = BCMACRegressor().fit(X[:rows], Y[:rows])
    assert_same_predictions(plain, BCMACRegressor().fit(X[:rows], Y[:rows], np.full(rows, 1 / rows)))
    assert_same_predictions(plain, BCMACRegressor().fit(np.tile(X[:rows], (2, 1)), np.tile(Y[:rows], 2)))


def test_one_heavy_row_does_not_hide_the_noise():
    fit = BCMACRegressor().fit(X[:400], Y[:400], np.r_[1000, np.ones(399)])
    assert fit.noise_sd_ == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("cuts", [[40], [40, 70]])
def test_a_first_batch_of_forty_different_shops(cuts):
    shop = np.arange(400) % 40
    table, y = pd.DataFrame({"shop": [f"shop {n}" for n in shop]}), np.sin(shop) + (Y - TRUTH)[:400]
    online = BCMACRegressor()
    for rows in np.split(np.arange(400), cuts):
        online.partial_fit(table.iloc[rows], y[rows])
    assert online.score(table, y) > 0.95
    assert_same_predictions(online, BCMACRegressor().fit(table, y), table)


@pytest.mark.parametrize("fitting", [BCMACRegressor().fit, BCMACRegressor().partial_fit, CMACRegressor().fit])
def test_targets_in_another_order_are_refused(fitting):
    with pytest.raises(ValueError, match="another order"):
        fitting(pd.DataFrame(X), pd.Series(Y)[::-1])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_earlier_releases_fit_keeps_its_known_scales(version):
    fit = load(Path(__file__).parents[1] / "saved" / version / "bcmac.nc")
    assert [rv.name for rv in fit.model_.free_RVs] == ["f_weights"]
    assert fit.monitored_ == ["f_at_rows"]


@pytest.mark.parametrize("levels", [[], [0.0, 0.5], [50], [[0.5]]])
def test_bad_levels_are_named(fit, levels):
    with pytest.raises(ValueError, match="`levels`"):
        fit.predict_quantiles(NEW, levels)


def test_fitting_and_predicting_do_not_import_pymc():
    code = "import sys, bmc_ppl; x = [[i] for i in range(9)]; "
    code += "bmc_ppl.BCMACRegressor().fit(x, range(9)).predict_interval(x); sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
