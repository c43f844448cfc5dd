import arviz as az
import matplotlib.dates as mdates
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bmc_ppl as bmc
from tests.plots.drawn import X, assert_legible, band, blend, figure, key, plain, row_names, varying


def intervals(axes, place):
    own = [line.get_xdata() for line in axes.lines if (np.asarray(line.get_ydata()) == place).all()]
    return sorted(map(list, own), key=np.ptp)


def point(axes, place):
    points = np.concatenate([collection.get_offsets() for collection in axes.collections])
    return points[points[:, 1] == place, 0].item()


@pytest.mark.parametrize("members", [2, 45])
def test_each_name_stands_beside_its_own_mean_and_intervals(members):
    fit = blend(members)
    drawn = figure(bmc.plot_weights(fit))
    (axes,) = drawn.axes
    rows, heaviest = row_names(axes), fit.weights.sort_values(ascending=False)
    assert sorted(rows, key=rows.get, reverse=True)[:25] == list(heaviest.index[:25])
    for name, mean in heaviest[:25].items():
        draws = fit.trace.posterior["weights"].sel(member=name)
        assert point(axes, rows[name]) == pytest.approx(mean)
        np.testing.assert_allclose(
            intervals(axes, rows[name]), np.quantile(draws, [[0.25, 0.75], [0.055, 0.945]])
        )
    if members > 25:
        rest = f"mean of 20 others ({heaviest[25:].sum():.0%} in all)"
        assert point(axes, rows[rest]) == pytest.approx(heaviest[25:].mean())
    assert axes.get_xlabel() == "weight" and key(drawn) == ["mean", "50% interval", "89% interval"]
    assert_legible(drawn)


def test_the_key_follows_arvizs_options():
    trace = az.from_dict({"posterior": {"w": np.random.default_rng(0).dirichlet([9, 1], (2, 200))}})
    with az.rc_context({"stats.ci_kind": "hdi", "stats.point_estimate": "median"}):
        drawn = figure(bmc.plot_weights(trace, var_name="w", ci_probs=(0.8, 0.975)))
    (axes,), draws = drawn.axes, trace.posterior["w"][..., 0]
    assert key(drawn) == ["median", "80% HDI", "97.5% HDI"]
    assert point(axes, row_names(axes)["0"]) == pytest.approx(np.median(draws))
    np.testing.assert_allclose(intervals(axes, row_names(axes)["0"])[0], az.hdi(draws, prob=0.8))


def tight_weight(shift):
    """(draws, places), from a shift of the log weights with the dimensions (chain, draw, place, member)."""
    posterior = varying().trace_.posterior
    weights = softmax(np.log(posterior["weights"].to_numpy())[:, :, None] + shift, axis=-1)
    return weights[..., list(posterior["member"]).index("tight")].reshape(-1, shift.shape[2])


def test_weights_along_dates():
    drawn = figure(bmc.plot_varying_weights(varying(), "day", prob=0.5))
    (axes,) = [axes for axes in drawn.axes if axes.get_title() == "tight"]
    days, mean = axes.lines[0].get_data()
    assert (days[0], days[-1]) == (X["day"].min(), X["day"].max())
    scores = ((pd.Series(days) - X["day"].mean()) / X["day"].std(ddof=0)).to_numpy()
    draws = tight_weight(varying().trace_.posterior["weights_day_effect"].to_numpy() * scores[:, None])
    np.testing.assert_allclose(mean, draws.mean(axis=0), rtol=1e-5)
    shaded = band(axes.collections[0]).loc[mdates.date2num(days)]
    np.testing.assert_allclose(shaded.T, np.quantile(draws, [0.25, 0.75], axis=0), rtol=1e-5)
    assert key(drawn) == ["mean", "50% interval"]
    assert_legible(drawn)


def test_weights_by_group():
    drawn = figure(bmc.plot_varying_weights(varying(), "site"))
    (axes,) = [axes for axes in drawn.axes if plain(axes.title) == "tight"]
    rows = row_names(drawn.axes[0])
    effects = varying().trace_.posterior["weights_site_effect"].sel(weights_site_term=list(rows))
    draws = tight_weight(effects.to_numpy())
    assert list(rows) == ["<b>east</b>", "north", "south"]
    np.testing.assert_allclose([point(axes, place) for place in rows.values()], draws.mean(axis=0))
    ends = axes.lines[0].get_xdata().reshape(-1, 3)[:, :2]
    np.testing.assert_allclose(ends.T, np.quantile(draws, [0.055, 0.945], axis=0))
    assert_legible(drawn)
