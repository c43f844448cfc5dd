import pickle
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import optimize
from scipy.special import logsumexp, softmax

import bmc_ppl as bmc
from bmc_ppl.inference._combination.likelihood import log_likelihood
from bmc_ppl.inference._combination.sampler import recognise
from tests.combine.members import QUICK, ROWS, TABLE, Y, normal
from tests.monte_carlo import assert_mean


def fitted(scale, y=Y, rows=ROWS, **options):
    return normal(scale, y, rows, **options)


@pytest.fixture(scope="module")
def traces():
    return {"narrow": fitted(1.0), "wide": fitted(3.0, Y[::-1], ROWS[::-1], draws=500, dim="unit")}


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
    np.testing.assert_allclose(blend.score(traces, weights=[1, 0], check=False), own)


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
    weights = bmc.combine(np.array(table), random_seed=0, check=False).compare()
    assert (weights >= 0).all(axis=None)
    np.testing.assert_allclose(weights.sum(), 1)
    np.testing.assert_allclose(weights["stacking"], stacking, atol=2e-4)


def test_labels_are_honoured_wherever_they_are_given(tmp_path):
    blend = bmc.combine(TABLE, random_seed=0)
    shuffled = {"a": TABLE["a"], "b": TABLE["b"].sample(frac=1, random_state=0), "c": TABLE["c"].to_numpy()}
    array = xr.DataArray(TABLE, dims=("obs", "model"))
    for members in (shuffled, array.T, pl.from_pandas(TABLE), TABLE.convert_dtypes()):
        pd.testing.assert_series_equal(bmc.combine(members, random_seed=0).weights, blend.weights)
    np.testing.assert_allclose(blend.score(array[:, ::-1] - 1), blend.score(TABLE - 1))
    with pytest.raises(ValueError, match="different labels"):
        bmc.combine({"a": TABLE["a"], "b": TABLE["b"].set_axis(range(500, 700))})
    assert bmc.combine(TABLE, concentration={"c": 1, "b": 1e4, "a": 1}).weights["b"] > 0.99

    odd = TABLE.set_axis(pd.period_range("2020", periods=200, freq="D"))
    odd.columns = pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)])
    bmc.save(saved := bmc.combine(odd, random_seed=0), tmp_path / "blend")
    loaded = bmc.load(tmp_path / "blend")
    pd.testing.assert_index_equal(loaded.scores.indexes["row"], saved.scores.indexes["row"])
    np.testing.assert_allclose(loaded.score(odd.iloc[:, ::-1] - 1), blend.score(TABLE - 1))


def with_one_draw(value):
    trace = fitted(2.0)
    trace["log_likelihood"]["y"][0, 7, 3] = value
    return trace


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
        (lambda: np.full(60, np.nan), "'other' is NaN in every row"),
        (lambda: np.full(60, np.inf), r"'other' has a log density of \+inf"),
        (lambda: fitted(2.0).drop_nodes("posterior"), "'other' has no posterior"),
        (lambda: fitted(2.0, draws=5), "'other' has too few draws"),
        (lambda: with_one_draw(-np.inf), "'other' has a log likelihood of -inf at row 'row 3' in some draws"),
        (lambda: with_one_draw(np.nan), "'other' has a log likelihood of nan at row 'row 3'"),
        (lambda: fitted(2.0)["log_likelihood"]["y"][0, :60, 0], "'other' must be a trace"),
        (lambda: ROWS, "'other' does not hold numbers"),
        (lambda: pd.date_range("2020", periods=60), "'other' does not hold numbers"),
    ],
)
def test_members_that_cannot_be_combined_say_what_to_do(other, message):
    with pytest.raises(ValueError, match=message):
        bmc.combine({"first": fitted(1.0), "other": other()})


def test_one_chain_taken_out_of_a_trace_is_a_member():
    trace = fitted(2.0, draws=1000)
    scores = bmc.combine({"sliced": trace.isel(chain=0), "kept": trace.isel(chain=[0])}, **QUICK).scores
    np.testing.assert_array_equal(*scores["log_density"].T)
    with pytest.raises(ValueError, match="is one trace"):
        bmc.combine(trace)


def test_members_with_labels_are_matched_even_if_the_first_has_none():
    members = {"a": TABLE["a"].to_numpy(), "b": TABLE["b"], "c": TABLE["c"][::-1]}
    np.testing.assert_array_equal(bmc.combine(members, **QUICK).scores["log_density"], TABLE)


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("Unnamed: 0", lambda rng: np.arange(200), "saved table's index"),
        ("fold", lambda rng: np.arange(200) % 5, "whole numbers"),
        ("price", lambda rng: 80 - rng.exponential(5, 200), "median"),
        ("forecast", lambda rng: rng.normal(5, 1, 200), "forecasts"),
        ("anomaly", lambda rng: rng.normal(0, 8, 200), "forecasts"),
        ("loss", lambda rng: -TABLE["a"], "negated"),
        ("probability", lambda rng: rng.beta(5, 1, 200), "between 0 and 1"),
    ],
)
def test_other_numbers_are_refused_unless_one_insists(name, column, reason):
    table = TABLE.assign(**{name: column(np.random.default_rng(0))})
    with pytest.raises(ValueError, match=f"'{name}' does not look like log densities.*{reason}"):
        bmc.combine(table)
    assert name in bmc.combine(table, check=False, draws=10, **QUICK).weights


@pytest.mark.parametrize("scale", [1e-6, 1e-2, 0.3, 100])
def test_true_log_densities_pass_at_any_scale(scale):
    table = TABLE - np.log(scale)
    np.testing.assert_array_equal(bmc.combine(table, draws=10, **QUICK).scores["log_density"], table)


def test_a_row_that_no_draw_changes_needs_no_smoothing():
    trace = fitted(1.0)
    values = trace["log_likelihood"]["y"]
    values[..., 0] = np.log(0.5)
    values[..., 1] = np.log(np.resize([0.2, 0.6], (2, 400)))
    scores = bmc.combine({"flat": trace, "other": fitted(1.5)}, **QUICK).scores.sel(member="flat")
    np.testing.assert_allclose(np.exp(scores["log_density"][:2]), [0.5, 0.3])
    assert scores["pareto_k"][:2].values.tolist() == [0, 0]


def test_gaps_and_row_weights_give_the_exact_posterior():
    rng = np.random.default_rng(0)
    table, counts = TABLE[["a", "b"]].mask(rng.random((200, 2)) < 0.2), rng.integers(3, size=200)
    table.iloc[0], counts[0] = -np.inf, 0
    blend = bmc.combine(table, row_weights=counts, **QUICK)
    grid, both = np.linspace(0.0005, 0.9995, 1000), table.notna().all(axis=1) & (counts > 0)
    mass = softmax(np.log(np.c_[grid, 1 - grid] @ np.exp(table[both]).T.to_numpy()) @ counts[both])
    assert_mean(blend.trace.posterior["weights"].sel(member="a"), mass @ grid)
    assert blend.summary()["elpd"].isna().all()

    small, large = (bmc.combine(table, row_weights=counts * unit, **QUICK) for unit in (0.001, 777.7))
    np.testing.assert_allclose(small.scores["row_weight"], large.scores["row_weight"])
    with pytest.raises(ValueError, match="`row_weights` has the members' row labels in another order"):
        bmc.combine(table, row_weights=pd.Series(counts)[::-1])


def test_a_gap_in_a_new_row_renormalises_each_draw():
    blend = bmc.combine(TABLE[:15], **QUICK)
    new = pd.DataFrame(
        {"a": [0.0, np.nan, np.nan], "b": [-np.inf, np.nan, np.nan], "c": [np.nan, -2, np.nan]}
    )
    a, b, _ = blend.trace.posterior["weights"].values.reshape(-1, 3).T
    np.testing.assert_allclose(blend.score(new), [np.log(np.mean(a / (a + b))), -2, np.nan])
    np.testing.assert_allclose(blend.score(new, weights=[1, 0, 0]), [0, -2, np.nan], atol=1e-12)


def test_the_weights_are_monitored_and_judged():
    with pytest.warns(UserWarning, match="not have converged.*'weights'"):
        blend = bmc.combine(TABLE, draws=20, random_seed=0)
    assert blend.monitored_ == ["weights"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_old_file_has_the_new_methods(version):
    blend = bmc.load(Path(__file__).parents[1] / "saved" / version / "combination.nc")
    assert blend.monitored_ == ["weights", "weights_dose $x$_effect", "weights_site_scale"]
    assert set(blend.average({"a": 0, "b": 1}, random_seed=0).values.flat) == {0, 1}
    with pytest.raises(ValueError, match="evaluate"):
        blend.score(blend.scores["log_density"], varying=blend.varying.table)
