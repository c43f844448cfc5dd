import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

import bmc_ppl as bmc
from benchmarks.combination.members import log_densities
from bmc_ppl.inference._combination.likelihood import log_likelihood
from bmc_ppl.inference._combination.sampler import recognise
from tests.monte_carlo import assert_mean

Y = np.random.default_rng(0).standard_t(3, 60)
ROWS = [f"row {number}" for number in range(60)]
TABLE = pd.DataFrame(log_densities(200, 3), columns=["a", "b", "c"])


def fitted(scale, y=Y, rows=ROWS, draws=400, dim="obs"):
    """The exact posterior of a Normal mean with a known scale."""
    rng = np.random.default_rng(0)
    mu = rng.normal(y.mean(), scale / np.sqrt(len(y)), (2, draws, 1))
    groups = {
        "posterior": {"mu": mu[..., 0]},
        "log_likelihood": {"y": stats.norm.logpdf(y, mu, scale)},
        "posterior_predictive": {"y": rng.normal(mu, scale, (2, draws, len(y)))},
        "observed_data": {"y": y},
    }
    return az.from_dict(groups, dims={"y": [dim]}, coords={dim: rows})


@pytest.fixture(scope="module")
def traces():
    return {"narrow": fitted(1.0), "wide": fitted(3.0, Y[::-1], ROWS[::-1], draws=250, dim="unit")}


@pytest.fixture(scope="module")
def blend(traces):
    return bmc.combine(traces, random_seed=0)


def test_traces_loo_results_and_a_table_agree(traces, blend):
    results = {name: az.loo(trace, pointwise=True) for name, trace in traces.items()}
    table = pd.DataFrame({name: result.elpd_i.to_series() for name, result in results.items()}).loc[ROWS]
    for members in (results, table):
        pd.testing.assert_series_equal(bmc.combine(members, random_seed=0).weights, blend.weights)
    grid = np.linspace(0.0005, 0.9995, 1000)
    mass = softmax(np.log(np.c_[grid, 1 - grid] @ np.exp(table.to_numpy()).T).sum(1))
    assert_mean(blend.trace.posterior["weights"].sel(member="narrow"), mass @ grid)
    assert list(blend.summary().index) == ["narrow", "wide"]
    assert pickle.loads(pickle.dumps(blend)).model.coords["member"] == ("narrow", "wide")


def test_high_pareto_k_is_passed_on_by_name():
    y = np.r_[Y[:59], 60.0]
    with pytest.warns(UserWarning, match="unreliable.*'narrow': 1"):
        blend = bmc.combine({"narrow": fitted(1.0, y), "wide": fitted(10.0, y)}, random_seed=0)
    assert blend.summary()["high_pareto_k"].tolist() == [1, 0]


def test_predictions_mix_by_weight_whatever_the_draw_counts_and_order(traces, blend):
    predictive = blend.predict(traces, random_seed=0)
    draws = predictive.posterior_predictive["y"]
    assert draws.dims == ("chain", "draw", "obs") and list(draws["obs"]) == ROWS
    assert draws.var().item() == pytest.approx(blend.weights @ [1, 9] * (1 + 1 / 60), rel=0.03)
    xr.testing.assert_identical(draws, blend.predict(traces, random_seed=0).posterior_predictive["y"])
    assert az.plot_ppc_dist(predictive, num_samples=2).viz["figure"].item().axes

    marks = np.tile(np.arange(60.0), (9, 1))
    labelled = {
        "wide": xr.DataArray(marks[:5, ::-1] + 0.5, {"unit": ROWS[::-1]}, ("draw", "unit")),
        "narrow": xr.DataArray(marks.T, {"obs": ROWS}, ("obs", "draw")),
    }
    mixed = blend.predict(labelled, random_seed=0).posterior_predictive["y"]
    assert (np.floor(mixed) == np.arange(60)).all()
    assert_mean(2 * (mixed % 1).mean("obs"), blend.weights["wide"])


def test_scores_of_new_rows(traces, blend):
    new = pd.DataFrame({"wide": [-1.0, -np.inf], "narrow": [-800.0, -2.0]}, index=["p", "q"])
    expected = logsumexp(new[["narrow", "wide"]], b=blend.weights, axis=1)
    pd.testing.assert_series_equal(blend.score(new), pd.Series(expected, new.index), check_names=False)
    assert blend.score(new, weights={"narrow": 1, "wide": 0}).tolist() == [-800, -2]
    own = logsumexp(traces["narrow"].log_likelihood["y"], axis=(0, 1), b=1 / 800)
    np.testing.assert_allclose(blend.score(traces, weights=[1, 0]), own)


def test_the_flat_priors_mode_is_stacking():
    blend = bmc.combine(TABLE, random_seed=0)
    design = recognise(blend.model).design
    mode = optimize.minimize(lambda x: -log_likelihood(design, softmax(x), np.empty(0)), np.zeros(3))
    weights = blend.compare({"a": 0.0, "b": np.log(3), "c": -np.inf})
    np.testing.assert_allclose(weights["stacking"], softmax(mode.x), atol=2e-3)
    np.testing.assert_allclose(weights["pseudo_bma"], softmax(TABLE.sum()))
    np.testing.assert_allclose(weights["bma"], [0.25, 0.75, 0])


def test_shifting_a_row_changes_nothing():
    shifted = TABLE.copy()
    shifted.iloc[7] -= 800
    first, second = (bmc.combine(table, random_seed=0).compare() for table in (TABLE, shifted))
    pd.testing.assert_frame_equal(first, second, atol=1e-5)


@pytest.mark.parametrize(
    ("table", "stacking"),
    [
        ([[-1.0, -2.0]], [1, 0]),
        ([[-1.0]] * 3, [1]),
        ([[0.0, -np.inf], [-np.inf, 0.0], [0.0, -np.inf], [0.0, -np.inf]], [0.75, 0.25]),
        ([[0.0, -5000.0, -900.0]] * 500, [1, 0, 0]),
        ([[0.0, -900.0]] * 1999 + [[-900.0, 0.0]], [0.9995, 0.0005]),
    ],
)
def test_weights_stay_on_the_simplex(table, stacking):
    weights = bmc.combine(np.array(table), random_seed=0).compare()
    assert (weights >= 0).all(axis=None)
    np.testing.assert_allclose(weights.sum(), 1)
    np.testing.assert_allclose(weights["stacking"], stacking, atol=2e-4)


def test_labels_are_honoured_wherever_they_are_given(tmp_path):
    blend = bmc.combine(TABLE, random_seed=0)
    shuffled = {"a": TABLE["a"], "b": TABLE["b"].sample(frac=1, random_state=0), "c": TABLE["c"].to_numpy()}
    array = xr.DataArray(TABLE, dims=("obs", "model"))
    for members in (shuffled, array.T):
        pd.testing.assert_series_equal(bmc.combine(members, random_seed=0).weights, blend.weights)
    np.testing.assert_allclose(blend.score(array[:, ::-1]), blend.score(TABLE))
    with pytest.raises(ValueError, match="different labels"):
        bmc.combine({"a": TABLE["a"], "b": TABLE["b"].set_axis(range(500, 700))})
    assert bmc.combine(TABLE, concentration={"c": 1, "b": 1e4, "a": 1}).weights["b"] > 0.99

    odd = TABLE.set_axis(pd.period_range("2020", periods=200, freq="D"))
    odd.columns = pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)])
    bmc.save(saved := bmc.combine(odd, random_seed=0), tmp_path / "blend")
    loaded = bmc.load(tmp_path / "blend")
    pd.testing.assert_index_equal(loaded.scores.indexes["row"], saved.scores.indexes["row"])
    np.testing.assert_allclose(loaded.score(odd.iloc[:, ::-1]), blend.score(TABLE))


def bagged():
    trace = fitted(2.0)
    trace["posterior"].attrs["bagged"] = "bootstrap"
    return trace


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fitted(2.0, Y[:50], ROWS[:50]), "same rows"),
        (lambda: fitted(2.0, Y, [f"other {row}" for row in ROWS]), "different labels"),
        (lambda: fitted(2.0, Y[::-1]), "observed different values"),
        (lambda: fitted(2.0).drop_nodes("log_likelihood"), "'other' has no log likelihood. Call"),
        (bagged, "'other' is bagged"),
        (lambda: az.loo(fitted(2.0), pointwise=False), "pointwise=True"),
        (lambda: np.full(60, np.nan), "member 'other' at row 0"),
    ],
)
def test_members_that_cannot_be_combined_say_what_to_do(other, message):
    with pytest.raises(ValueError, match=message):
        bmc.combine({"first": fitted(1.0), "other": other()})
