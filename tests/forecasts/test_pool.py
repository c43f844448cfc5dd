"""What the pool learns, and from what."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import bmc_ppl as bmc
from benchmarks.forecasts.drift import simulate
from bmc_ppl._forecasts.quantiles import widened
from bmc_ppl._forecasts.record import discounted
from tests.forecasts.hub import LEVELS, fit, hub, latest, week, wide

pytestmark = pytest.mark.filterwarnings("ignore:The weights were learnt from the outcomes")
FORECASTS, OBSERVED = hub(12)
NEW = latest(hub(13)[0])


@pytest.fixture(scope="module")
def pool():
    return bmc.combine_forecasts(FORECASTS, OBSERVED, random_seed=0)


def test_the_best_member_leads_and_the_model_is_the_one_sampled(pool):
    assert pool.weights["good"] > 0.8
    assert pool.summary()["relative_score"].idxmin() == "good"
    assert pool.monitored_ == ["weights", "weights_spread"]
    assert {rv.name for rv in pool.model.free_RVs} == {"weights", "weights_spread"}
    assert "nutpie" not in pool.trace["posterior"].attrs["inference_library"]
    np.testing.assert_allclose(wide(pool.predict(NEW)), wide(NEW.query("model_id == 'good'")), rtol=0.04)


def test_without_outcomes_the_members_count_equally_and_their_disagreement_widens_the_pool():
    predicted = wide(fit(NEW).predict()).xs("01", level="location")
    distances = np.array([0, 20, 30]) - 50 / 3
    expected = 100 + 50 / 3 + ndtri(LEVELS) * np.hypot(10, distances).mean()
    np.testing.assert_allclose(predicted, [expected] * 2)


def test_a_missing_member_is_left_out_and_a_new_one_has_the_priors_weight(pool):
    alone = NEW.query("model_id == 'high'")
    np.testing.assert_allclose(wide(pool.predict(alone))[0.5], wide(alone)[0.5])
    joined = pd.concat([NEW, alone.assign(model_id="new")])
    late = fit(pd.concat([FORECASTS, joined]), OBSERVED[OBSERVED["target_end_date"] < week(12)], draws=2000)
    assert late.summary().loc["new", ["relative_score", "tasks"]].tolist() == [1, 0]
    assert late.weights["good"] > late.weights["new"] > 0.005
    assert (wide(pool.predict(joined))[0.5] > wide(pool.predict(NEW))[0.5]).all()


@pytest.mark.parametrize("members", [["good", "high", "higher"], ["good", "high"]], ids=len)
@pytest.mark.parametrize("wild", ["good", "high"])
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_wild_member_is_as_good_as_missing_now_and_in_the_past(pool, members, wild, factor):
    def spoilt(table, date):
        table = table[table["model_id"].isin(members)]
        hit = (table["model_id"] == wild) & (table["reference_date"] == date)
        return table.assign(value=table["value"] * np.where(hit, factor, 1)), table[~hit]

    np.testing.assert_allclose(*(wide(pool.predict(table)) for table in spoilt(NEW, week(12))))
    pasts = [fit(table, OBSERVED).predict() for table in spoilt(FORECASTS, week(9))]
    np.testing.assert_allclose(*map(wide, pasts), rtol=0.02)


def test_a_member_that_is_right_against_a_crowd_that_is_sure_and_wrong_is_kept():
    forecasts, observed = hub(12, biases={"good": 0, "a": 30, "b": 30.5, "c": 31})
    assert wide(fit(forecasts, observed).predict())[0.5].min() == pytest.approx(100, abs=5)


def test_the_largest_series_does_not_decide_alone():
    forecasts, observed = hub(12, biases={"a": 0, "b": 2}, sizes={"big": 1e6, **dict.fromkeys("vwxyz", 10)})
    swapped = forecasts["model_id"].where(
        forecasts["location"] != "big", forecasts["model_id"].map({"a": "b", "b": "a"})
    )
    assert fit(forecasts.assign(model_id=swapped), observed).weights["a"] > 0.7


def test_units_change_nothing(pool):
    scaled = bmc.combine_forecasts(
        FORECASTS.assign(value=FORECASTS["value"] / 1e6),
        OBSERVED.assign(observed=OBSERVED["observed"] / 1e6),
        random_seed=0,
    )
    np.testing.assert_allclose(scaled.predict()["value"] * 1e6, pool.predict()["value"], rtol=0.005)


def test_the_tasks_of_one_date_count_as_the_root_of_their_number():
    forecasts, observed = hub(3, sizes=dict.fromkeys("abcdefghi", 10), horizons=[0])
    assert fit(forecasts, observed, half_life=np.inf).model[
        "weights_row_weights"
    ].get_value().sum() == pytest.approx(9)


def test_weights_follow_a_change_and_the_half_life_follows_the_series():
    options = {"time": "date", "origin": "date"}
    forecasts, observed = simulate(dates=80, series=4, seed=1)
    soon = observed[observed["date"] < 52]
    drifting, fixed = (fit(forecasts, soon, half_life=rate, **options) for rate in (None, np.inf))
    assert drifting.weights["m1"] > 0.7 > 0.3 > fixed.weights["m1"]
    assert (
        fit(*simulate("noisy", change=False, dates=80, series=4), **options).half_life
        > 2 * drifting.half_life
    )


def test_negative_outcomes_are_pooled_as_they_are_and_counts_never_go_below_zero():
    signed = fit(
        FORECASTS.assign(value=FORECASTS["value"] - 105), OBSERVED.assign(observed=OBSERVED["observed"] - 105)
    )
    assert signed.power == 1 and signed.predict()["value"].min() < -10
    counts = FORECASTS.assign(value=((FORECASTS["value"] - 110) / 10).clip(0).round())
    predicted = wide(
        fit(counts, OBSERVED.assign(observed=((OBSERVED["observed"] - 110) / 10).clip(0).round())).predict()
    )
    assert 0 <= predicted.min(axis=None) < 0.01 and (np.diff(predicted) >= 0).all()


def test_overconfident_members_are_stretched():
    forecasts, observed = hub(150, biases={"a": 0, "b": 0.1}, sizes={"01": 100}, horizons=[0])
    predicted = wide(fit(forecasts.assign(value=100 + (forecasts["value"] - 100) / 4), observed).predict())
    assert (predicted[0.95] - predicted[0.05]).item() == pytest.approx(20 * ndtri(0.95), rel=0.25)


def test_points_get_their_members_bias_and_spread():
    sizes = {str(place): 2.0**place for place in range(20)}
    forecasts, observed = hub(50, biases={"high": 1}, sizes=sizes, horizons=[0])
    points = forecasts.query("output_type_id == 0.5").assign(output_type="mean", output_type_id=np.nan)
    predicted = wide(fit(points, observed).predict(levels=[0.1, 0.5, 0.9])).droplevel([0, 1, 2])
    relative = predicted.div(pd.Series(sizes), axis=0).mean()
    np.testing.assert_allclose(relative, 1 + ndtri([0.1, 0.5, 0.9]) / 10, atol=0.02)


def test_weights_can_differ_by_place():
    forecasts, observed = hub(30, biases={"a": 0, "b": 3})
    swapped = forecasts["model_id"].where(
        forecasts["location"] == "01", forecasts["model_id"].map({"a": "b", "b": "a"})
    )
    pool = fit(forecasts.assign(model_id=swapped), observed, varying="location", half_life=np.inf)
    assert (wide(pool.predict())[0.5] / [100, 1000, 100, 1000] < 1.08).all()
    assert "weights_location_scale" in pool.monitored_


def test_update_equals_a_new_fit_and_a_failed_one_changes_nothing():
    early = FORECASTS["reference_date"].lt(week(6)) & FORECASTS["model_id"].ne("good")
    first = OBSERVED[OBSERVED["target_end_date"] < week(5)]
    pool = fit(
        FORECASTS[early].assign(value=lambda table: table["value"] * np.where(table["horizon"], 2, 1)),
        first.assign(observed=1.0),
    )
    before = pool.predict()
    with pytest.raises(ValueError, match="match no task"):
        pool.update(FORECASTS[~early], OBSERVED.astype({"location": int}))
    pd.testing.assert_frame_equal(pool.predict(), before)
    assert pool.update(FORECASTS[~early | FORECASTS["horizon"].eq(1)][::-1], OBSERVED) is pool
    new = fit(FORECASTS, OBSERVED)
    pd.testing.assert_series_equal(pool.weights, new.weights, check_exact=True)
    pd.testing.assert_frame_equal(pool.predict(), new.predict(), check_exact=True)


def test_predicting_tasks_whose_outcomes_were_learnt_from_warns(pool, recwarn):
    pool.predict(NEW)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="outcomes of 4 of these tasks"):
        pool.predict()


def test_a_saved_pool_predicts_and_updates_as_before(pool, tmp_path):
    bmc.save(pool, tmp_path / "pool.nc")
    loaded, copy = bmc.load(tmp_path / "pool.nc"), pickle.loads(pickle.dumps(pool))
    pd.testing.assert_frame_equal(loaded.predict(NEW), pool.predict(NEW), check_exact=True)
    pd.testing.assert_frame_equal(loaded.summary(), pool.summary())
    pd.testing.assert_frame_equal(loaded.update(NEW).predict(), copy.update(NEW).predict(), check_exact=True)


@pytest.mark.parametrize("seed", range(3))
def test_discounted_sums_are_the_obvious_ones(seed):
    rng = np.random.default_rng(seed)
    values, dates = rng.normal(size=(40, 2)), rng.integers(6, size=40)
    expected = [((dates < k) * 0.5 ** ((k - 1 - dates) / 3)) @ values for k in range(dates.max() + 2)]
    np.testing.assert_allclose(discounted(values, dates, 3), expected)


def test_two_widened_normals_have_the_spread_of_their_mixture():
    quantiles = np.array([[-3.0], [3.0]]) + 4 * ndtri(LEVELS)
    np.testing.assert_allclose(
        widened(quantiles[None], np.full((1, 2), 0.5), LEVELS).mean(axis=1)[0], 5 * ndtri(LEVELS)
    )


@pytest.mark.parametrize("number", [0, 9])
def test_a_wild_point_does_not_become_part_of_its_members_errors(number):
    forecasts = FORECASTS.query("output_type_id == 0.5").assign(output_type="mean", output_type_id=np.nan)
    wild = forecasts["model_id"].eq("good") & forecasts["reference_date"].eq(week(number))
    spoilt = forecasts.assign(value=forecasts["value"].mask(wild, 1000 * forecasts["value"]))
    with_it, without = (fit(table, OBSERVED).predict(levels=LEVELS) for table in (spoilt, forecasts[~wild]))
    np.testing.assert_allclose(with_it["value"], without["value"], rtol=0.03)
