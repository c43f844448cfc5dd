"""Hub tables as people have them, and the errors for those that are wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import ndtri

import bmc_ppl as bmc
from bmc_ppl._forecasts.quantiles import interpolate, member_median
from tests.forecasts.hub import LEVELS, TASK, fit, hub, latest, through_csv, week, wide

pytestmark = pytest.mark.filterwarnings("ignore:The weights were learnt from the outcomes")
FORECASTS, OBSERVED = hub(4)


@pytest.fixture(scope="module")
def expected():
    return fit(FORECASTS, OBSERVED).predict(latest(FORECASTS))


def test_predictions_are_ready_to_submit(expected):
    assert list(expected) == [*TASK, "output_type", "output_type_id", "value"]
    pd.testing.assert_frame_equal(
        expected.drop(columns="value"),
        latest(FORECASTS).drop(columns=["model_id", "value"]).drop_duplicates().reset_index(drop=True),
    )


def test_a_hubs_files_with_other_output_types_give_the_same(expected):
    first = FORECASTS[FORECASTS["output_type_id"] == 0.5]
    others = [
        first.assign(output_type="pmf", output_type_id="increase", value=0.3, target="rate change"),
        first.assign(output_type="mean", output_type_id=np.nan, value=0),
        first.assign(output_type="sample", output_type_id="s1", value=0),
    ]
    mixed = pd.concat([FORECASTS, *others]).fillna({"target": "admissions"}).sample(frac=1, random_state=0)
    mixed = through_csv(mixed, dtype={"location": str})
    assert mixed["output_type_id"].dtype == "str"
    pool = fit(mixed, OBSERVED.assign(location_name="somewhere"))
    np.testing.assert_allclose(wide(pool.predict(latest(mixed))), wide(expected), rtol=1e-3)


def test_polars_frames_give_a_polars_frame(expected):
    forecasts, observed = (
        pl.DataFrame(table.to_dict("list")).with_columns(pl.col("^.*_date$").str.to_date())
        for table in (FORECASTS, OBSERVED)
    )
    last = forecasts.filter(pl.col("reference_date") == pl.col("reference_date").max())
    predicted = fit(forecasts, observed).predict(last)
    assert predicted.schema == last.drop("model_id").schema
    np.testing.assert_allclose(predicted["value"], expected["value"])


def test_columns_can_be_renamed_and_dates_parsed_on_one_side(expected):
    names = {
        "model_id": "team",
        "value": "q",
        "output_type_id": "level",
        "reference_date": "made",
        "target_end_date": "date",
    }
    forecasts = (
        FORECASTS.drop(columns="output_type")
        .rename(columns=names)
        .astype({"team": "category", "location": "category"})
    )
    observed = OBSERVED.rename(columns=names | {"observed": "y"}).astype({"date": "datetime64[s]"})
    options = {
        "model_id": "team",
        "value": "q",
        "output_type_id": "level",
        "origin": "made",
        "time": "date",
        "outcome": "y",
    }
    np.testing.assert_allclose(fit(forecasts, observed, **options).predict()["q"], expected["value"])


def test_other_levels_and_draws_stand_for_the_same_distribution():
    medians = FORECASTS[FORECASTS["output_type_id"] == 0.5].drop(columns="output_type_id")

    def at(member, levels):
        rows = medians[medians["model_id"] == member].merge(
            pd.Series(levels, name="output_type_id"), how="cross"
        )
        return rows.assign(
            value=rows["value"] + rows["location"].map({"01": 10, "06": 100}) * ndtri(rows["output_type_id"])
        )

    draws = at("high", (np.arange(50) + 0.5) / 50).assign(output_type="sample", output_type_id=np.nan)
    forecasts = pd.concat([at("good", LEVELS), draws[::-1], at("higher", [0.2, 0.6, 0.7])])
    predicted = fit(forecasts).predict(levels=LEVELS)
    np.testing.assert_allclose(wide(predicted), wide(fit(FORECASTS).predict()))


def test_a_task_without_a_time_is_predicted_and_never_scored():
    peak = (
        latest(FORECASTS).query("horizon == 0").assign(target="peak", horizon=np.nan, target_end_date=np.nan)
    )
    pool = fit(pd.concat([FORECASTS.assign(target="weekly"), peak]), OBSERVED)
    assert (pool.predict()["target"] == "peak").sum() == 2 * len(LEVELS)
    assert pool.summary()["tasks"].tolist() == [16] * 3


def changed(table, row, **cells):
    table = table.copy()
    table.loc[row, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize(
    ("forecasts", "observed", "message"),
    [
        (pd.concat([FORECASTS, FORECASTS[7:8]]), OBSERVED, r"duplicate rows:\n.*'good'.*'06'.*0\.5"),
        (changed(FORECASTS, 7, value=1.0), OBSERVED, r"cross.*\n.*'good'.*'06'.*0\.25.*\n.*0\.5, value=1\.0"),
        (changed(FORECASTS, 7, value=np.inf), OBSERVED, "infinite"),
        (changed(FORECASTS, 7, output_type_id=50), OBSERVED, "from 0 to 1"),
        (changed(FORECASTS, 7, output_type="quantiles"), OBSERVED, "'quantiles'"),
        (changed(FORECASTS, 7, reference_date="6/1/24"), OBSERVED, "'6/1/24'"),
        (changed(FORECASTS, 7, reference_date=None), OBSERVED, "not known when"),
        (FORECASTS.assign(team=FORECASTS["model_id"]), OBSERVED, "'team'"),
        (FORECASTS.reset_index(), OBSERVED, "'index'"),
        (FORECASTS[:0], OBSERVED, "empty"),
        (FORECASTS.drop(columns="value"), OBSERVED, "no column 'value'"),
        (FORECASTS, through_csv(OBSERVED), "'location' holds numbers.* 1, 6.*'01', '06'"),
        (FORECASTS, OBSERVED.replace({"01": "1"}), "'1' match no task.*'01'"),
        (
            FORECASTS,
            OBSERVED.assign(target_end_date=pd.to_datetime(OBSERVED["target_end_date"]) + pd.Timedelta("1D")),
            "2024-01-07",
        ),
        (FORECASTS, pd.concat([OBSERVED, OBSERVED[:1]]), r"duplicate rows.*\n.*'01'"),
        (
            FORECASTS,
            OBSERVED.query("location == '01'").drop(columns="location"),
            "several values of 'location'",
        ),
        (FORECASTS, OBSERVED.rename(columns={"observed": "value"}), "give `outcome`"),
        (FORECASTS.merge(OBSERVED), None, "Give them as `observed`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tables_get_an_error_that_names_the_cause(forecasts, observed, message):
    with pytest.raises(ValueError, match=message):
        fit(forecasts, observed)


def test_earlier_outcomes_are_expected_and_an_unknown_series_is_named(expected):
    extra = pd.DataFrame({"target_end_date": week([-5, 1]), "location": ["01", "US"], "observed": 5.0})
    with pytest.warns(UserWarning, match="'US' match no task"):
        pool = fit(FORECASTS, pd.concat([OBSERVED, extra]))
    np.testing.assert_allclose(pool.predict()["value"], expected["value"])


@pytest.mark.parametrize(
    "option",
    [{"half_life": 0}, {"power": 2}, {"varying": ["age"]}, {"origin": "made"}, {"output_type": "kind"}],
    ids=str,
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
        fit(FORECASTS, OBSERVED, **option)


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_keeps_a_normal_and_the_quick_median_is_numpys(seed):
    rng = np.random.default_rng(seed)
    given, wanted = np.sort(rng.uniform(size=2 + seed)), np.sort(rng.uniform(size=30))
    np.testing.assert_allclose(
        interpolate(3 + 2 * ndtri(given)[None], given, wanted)[0], 3 + 2 * ndtri(wanted)
    )
    values = np.where(rng.uniform(size=(9, 12, 3)) < 0.3, np.nan, rng.normal(size=(9, 12, 3)))
    np.testing.assert_allclose(member_median(values), np.nanmedian(values, axis=1))


def test_a_polars_pool_predicts_and_backtests_in_polars(expected, tmp_path):
    forecasts, observed = (pl.from_pandas(t).with_columns(pl.col("^.*_date$").str.to_date()) for t in hub(4))
    bmc.save(fit(forecasts, observed), tmp_path / "pool.nc")
    pool = bmc.load(tmp_path / "pool.nc")
    assert pool.predict().schema == pool.backtest().schema == forecasts.drop("model_id").schema
    np.testing.assert_allclose(pool.predict()["value"], expected["value"])


@pytest.mark.parametrize("output_type", ["pmf", "quantile"])
def test_horizons_are_submitted_as_whole_numbers_though_another_target_has_none(output_type):
    peak = FORECASTS.query("horizon == 0").assign(
        horizon=np.nan, target_end_date=np.nan, output_type=output_type
    )
    forecasts = through_csv(pd.concat([FORECASTS, peak]), dtype={"location": str})
    pool = fit(forecasts, OBSERVED)
    for predicted in (pool.predict(), pool.predict(latest(forecasts))):
        assert set(through_csv(predicted, dtype=str)["horizon"].dropna()) == {"0", "1"}


def test_whole_times_may_be_text_and_the_forecasts_may_carry_their_outcomes(expected):
    numbers = {week(number): str(998 + number) for number in range(5)}
    pool = fit(
        FORECASTS.merge(OBSERVED).replace(numbers),
        through_csv(OBSERVED.replace(numbers), dtype={"location": str}),
    )
    pd.testing.assert_frame_equal(pool.predict(), expected.replace(numbers))


def test_a_horizon_that_is_a_duration_gives_the_origin():
    forecasts = FORECASTS.drop(columns="reference_date")
    pool = fit(forecasts.assign(horizon=pd.to_timedelta(7 * forecasts["horizon"], unit="D")), OBSERVED)
    assert list(pool.rounds.indexes["origin"]) == list(pd.to_datetime(week(range(4))))


def test_members_that_date_a_round_differently_get_a_warning(recwarn):
    fit(FORECASTS.drop(columns="horizon"))
    assert not recwarn
    early = pd.to_timedelta(FORECASTS["model_id"].eq("good").astype(int), unit="D")
    with pytest.warns(UserWarning, match="different values of 'reference_date'"):
        fit(FORECASTS.assign(reference_date=pd.to_datetime(FORECASTS["reference_date"]) - early))


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"location": "1"}, "'1' match no task.*'01'"), ({"target_end_date": "2024-02-04"}, "02-04 .*02-03")],
)
def test_one_new_outcome_that_just_misses_its_task_is_refused(cells, message):
    last = OBSERVED["target_end_date"].eq(week(4)) & OBSERVED["location"].eq("01")
    with pytest.raises(ValueError, match=message):
        fit(FORECASTS, pd.concat([OBSERVED[~last], OBSERVED[last].assign(**cells)]))


def test_daily_outcomes_may_fall_between_weekly_tasks():
    days = pd.DataFrame({"target_end_date": pd.date_range(week(0), "2024-02-02"), "observed": 100.0})
    assert fit(FORECASTS.query("location == '01'"), days).summary()["tasks"].eq(7).all()
