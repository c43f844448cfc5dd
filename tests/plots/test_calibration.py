import numpy as np
import pytest
from scipy.stats import binom
from sklearn.tree import DecisionTreeClassifier

import bmc_ppl as bmc
from tests.combine.members import QUICK, normal
from tests.plots.drawn import NEW, NEW_Y, assert_legible, band, figure, varying

Y = np.random.default_rng(0).standard_normal(200)


@pytest.mark.parametrize(("scale", "coverage"), [(1.0, 0.9), (0.5, 0.59)])
def test_a_combinations_intervals_are_judged_by_loo_pit(scale, coverage):
    traces = {"a": normal(scale, Y, draws=500), "b": normal(scale, Y, draws=500, seed=1)}
    blend = bmc.combine(traces, row_weights=np.arange(200) % 10 > 0, **QUICK)
    drawn = figure(bmc.plot_calibration(blend, traces))
    points = dict(np.round(drawn.axes[0].collections[-1].get_offsets(), 3).tolist())
    assert points[0.9] == pytest.approx(coverage, abs=0.05)
    assert (np.abs(drawn.axes[1].lines[-1].get_ydata()).max() > 0.12) == (scale < 1)
    assert_legible(drawn)


def test_a_regressors_coverage_and_its_range_by_chance():
    (axes,) = figure(bmc.plot_calibration(varying(), NEW, NEW_Y)).axes
    probs, shares = axes.collections[-1].get_offsets().data.T
    for prob, share in zip(probs, shares, strict=True):
        assert share == NEW_Y.between(*varying().predict_interval(NEW, prob).T).mean()
    np.testing.assert_allclose(band(axes.collections[0]) * 80, binom.ppf([0.05, 0.95], 80, probs[:, None]))


def test_equal_probabilities_share_a_bin_even_if_the_rows_are_sorted_by_class():
    X, y = np.repeat([[0], [1]], 100, axis=0), np.repeat(["a", "b", "a", "b"], [70, 30, 10, 90])
    (axes,) = figure(bmc.plot_calibration(DecisionTreeClassifier().fit(X, y), X, y)).axes
    np.testing.assert_allclose(axes.collections[-1].get_offsets(), [[0.7, 0.7], [0.9, 0.9]])
