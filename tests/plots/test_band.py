import matplotlib.dates as mdates
import numpy as np
import polars as pl

import bmc_ppl as bmc
from tests.plots.drawn import NEW, NEW_Y, assert_legible, band, figure, key, plain, varying


def test_rows_that_differ_in_several_inputs_each_have_a_bar():
    fit, rows = varying(), NEW.drop_duplicates("dose $x$").sort_values("dose $x$", ascending=False)
    drawn = figure(
        bmc.plot_prediction_band(fit, pl.from_pandas(rows), NEW_Y[rows.index], x="dose $x$", prob=0.8)
    )
    (axes,), rows = drawn.axes, rows[::-1]
    np.testing.assert_allclose(
        axes.lines[0].get_ydata().reshape(-1, 3)[:, :2], fit.predict_interval(rows, 0.8)
    )
    predictions, outcomes = (collection.get_offsets() for collection in axes.collections)
    np.testing.assert_allclose(predictions, np.c_[rows["dose $x$"], fit.predict(rows)])
    np.testing.assert_allclose(outcomes, np.c_[rows["dose $x$"], NEW_Y[rows.index]])
    assert plain(axes.xaxis.label) == "dose $x$" and key(drawn) == ["prediction", "80% interval", "observed"]
    assert_legible(drawn)


def test_rows_along_one_input_form_a_band_even_if_it_is_dates_in_text():
    fit, days = varying(), np.unique(NEW["day"])
    rows = NEW.iloc[[0] * len(days)].assign(day=np.datetime_as_string(days, "D"))
    drawn = figure(bmc.plot_prediction_band(fit, rows[::-1], x="day"))
    shaded = band(drawn.axes[0].collections[0])
    np.testing.assert_allclose(shaded.index, mdates.date2num(days))
    np.testing.assert_allclose(shaded, fit.predict_interval(rows))
    np.testing.assert_allclose(drawn.axes[0].lines[0].get_ydata(), fit.predict(rows))
    assert_legible(drawn)
