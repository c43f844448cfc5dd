import numpy as np
import polars as pl
import pytest

import bmc_ppl as bmc
from tests.forecasts.hub import fit, hub, week, wide
from tests.plots.drawn import assert_legible, band, figure, key, plain

FORECASTS, OBSERVED = hub(6, biases={"good": 0, r"$\late$": 2}, horizons=(0, 1, 2))
FORECASTS = FORECASTS[FORECASTS["model_id"].eq("good") | FORECASTS["reference_date"].ge(week(3))]


@pytest.fixture(scope="module")
def pool():
    return fit(FORECASTS, OBSERVED)


def test_a_members_weights_begin_when_it_joins(pool):
    drawn = figure(bmc.plot_weights_over_time(pool, prob=0.8))
    assert [plain(axes.title) for axes in drawn.axes] == ["good", r"$\late$"]
    draws, late = pool.rounds["weights"].sel(member=r"$\late$")[3:], drawn.axes[1]
    np.testing.assert_array_equal(late.lines[0].get_xdata(), draws["origin"])
    np.testing.assert_allclose(late.lines[0].get_ydata(), draws.mean("draw"))
    np.testing.assert_allclose(band(late.collections[0]).T, draws.quantile([0.1, 0.9], "draw"))
    assert_legible(drawn)


def test_a_fan_is_the_backtests_quantiles_and_the_key_names_the_levels_that_there_are(pool):
    drawn = figure(bmc.plot_forecasts(pool, where={"location": "06", "horizon": 2}))
    (axes,), quantiles = drawn.axes, wide(pool.backtest()).xs(("06", 2), level=["location", "horizon"])
    inner, outer, outcomes = axes.collections
    np.testing.assert_allclose(axes.lines[0].get_ydata(), quantiles[0.5])
    np.testing.assert_allclose(band(inner), quantiles[[0.25, 0.75]])
    np.testing.assert_allclose(band(outer), quantiles[[0.05, 0.95]])
    seen = OBSERVED.query("location == '06'").sort_values("target_end_date")
    np.testing.assert_allclose(outcomes.get_offsets()[:, 1], seen["observed"])
    assert key(drawn) == ["median", "50% interval", "90% interval", "observed"]
    assert axes.get_title() == "location: 06, horizon: 2"
    assert_legible(drawn)


def test_rounds_that_overlap_are_thinned_from_the_latest(pool):
    largest, _ = figure(bmc.plot_forecasts(pool)).axes
    medians = wide(pool.backtest()).xs("06", level="location")[0.5]
    np.testing.assert_allclose(
        [line.get_ydata() for line in largest.lines], [medians[week(5)], medians[week(2)]]
    )


def test_predictions_may_be_polars_with_levels_as_text_and_one_time(pool):
    given = pool.backtest().query(f"reference_date == '{week(5)}' and horizon == 0 and location == '01'")
    (axes,) = figure(bmc.plot_forecasts(pool, pl.from_pandas(given.astype({"output_type_id": str})))).axes
    np.testing.assert_allclose(axes.lines[1].get_ydata()[:2], given["value"].iloc[[0, -1]])
    with pytest.raises(ValueError, match="from the pool's `predict`"):
        bmc.plot_forecasts(pool, FORECASTS)


def test_the_plots_of_any_combination_take_a_pool(pool):
    assert_legible(figure(bmc.plot_weights(pool)))
    assert_legible(figure(bmc.plot_diagnostics(pool)))
    with pytest.raises(ValueError, match="cannot draw this ForecastPool"):
        bmc.plot_calibration(pool)
