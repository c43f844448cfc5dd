"""The backtest knows only the past."""

import numpy as np
import pandas as pd
import pytest

from tests.forecasts.hub import TASK, fit, hub, week, wide

FORECASTS, OBSERVED = hub(8, biases={"good": 0, "late": 2, "points": 1}, horizons=(-1, 0, 2))
FORECASTS = pd.concat(
    [
        FORECASTS.query("model_id == 'good'"),
        FORECASTS[FORECASTS["model_id"].eq("late") & FORECASTS["reference_date"].ge(week(3))],
        FORECASTS.query("model_id == 'points' and output_type_id == 0.5").assign(output_type="median"),
    ]
)


@pytest.fixture(scope="module")
def pool():
    return fit(FORECASTS, OBSERVED)


@pytest.mark.parametrize("number", [0, 2, 6])
def test_a_round_is_what_a_fit_on_its_day_gave(pool, number):
    forecasts = FORECASTS[FORECASTS["reference_date"] <= week(number)]
    # The outcome of a round's own forecast of last week is known, and must not train the round.
    before = forecasts[forecasts["reference_date"] < week(number)] if number else forecasts
    known = OBSERVED[OBSERVED["target_end_date"] < week(number)] if number else None
    then = fit(before, known).predict(forecasts[forecasts["reference_date"] == week(number)])
    np.testing.assert_allclose(wide(pool.backtest()).loc[[week(number)]], wide(then), rtol=1e-3)


@pytest.mark.parametrize("dropped", [[], ["reference_date"]], ids=["origin", "horizon"])
def test_a_later_outcome_changes_no_earlier_forecast(pool, dropped):
    changed = OBSERVED.assign(
        observed=OBSERVED["observed"].mask(OBSERVED["target_end_date"] >= week(5), -1e4)
    )
    forecasts = FORECASTS.drop(columns=dropped)
    before, after = (
        (fit(forecasts, OBSERVED) if dropped else pool).backtest(),
        fit(forecasts, changed).backtest(),
    )
    made = pd.to_datetime(before["target_end_date"]) - pd.to_timedelta(7 * before["horizon"], unit="D")
    pd.testing.assert_frame_equal(before[made <= week(5)], after[made <= week(5)], check_exact=True)
    assert (before["value"] != after["value"])[made > week(5)].all()


def test_scores_are_the_weighted_interval_score_and_coverage(pool):
    table, quantiles = pool.evaluate(), wide(pool.backtest())
    y = quantiles.index.to_frame(index=False).merge(OBSERVED)["observed"].to_numpy()

    def interval_score(low, high, alpha):
        return high - low + 2 / alpha * ((low - y).clip(0) + (y - high).clip(0))

    parts = [
        alpha / 2 * interval_score(quantiles[alpha / 2], quantiles[1 - alpha / 2], alpha)
        for alpha in (0.1, 0.5)
    ]
    wis = (sum(parts) + np.abs(y - quantiles[0.5]) / 2) / 2.5
    assert table.loc["bmc", "wis"] == pytest.approx(wis.mean())
    assert table.loc["bmc", "coverage_90"] == ((quantiles[0.05] <= y) & (y <= quantiles[0.95])).mean()
    assert list(table.index[:4]) == ["bmc", "median", "mean", "good"]
    pointwise = pool.evaluate(pointwise=True)
    assert pointwise.index.names == TASK
    late = pointwise.dropna()
    assert table.loc["late", "tasks"] == len(late) == 30
    assert table.loc["late", "relative_wis"] == pytest.approx(late["late"].sum() / late["bmc"].sum())


def test_it_says_when_it_cannot_tell_when_a_forecast_was_made():
    forecasts, observed = hub(3, horizons=[0])
    pool = fit(forecasts.drop(columns=["reference_date", "horizon"]), observed)
    with pytest.warns(UserWarning, match="when a forecast was made"):
        assert pool.evaluate().loc["bmc", "tasks"] == 6


def test_a_series_of_zeros_is_forecast_exactly():
    forecasts, observed = hub(3)
    table = fit(forecasts.assign(value=0), observed.assign(observed=0)).evaluate()
    assert (table["wis"] == 0).all() and table["relative_wis"].dtype == float
