import matplotlib.pyplot as plt
import numpy as np
import pytest

import bmc_ppl as bmc
from tests.combine.members import QUICK, normal

Y = np.random.default_rng(0).standard_normal(200)


@pytest.mark.parametrize(("scale", "coverage"), [(1.0, 0.9), (0.5, 0.59)])
def test_a_combinations_intervals_are_judged_by_loo_pit(scale, coverage):
    traces = {"a": normal(scale, Y, draws=500), "b": normal(scale, Y, draws=500, seed=1)}
    blend = bmc.combine(traces, row_weights=np.arange(200) % 10 > 0, **QUICK)
    figure = bmc.plot_calibration(blend, traces).viz["figure"].item()
    plt.close(figure)
    points = dict(np.round(figure.axes[0].collections[-1].get_offsets(), 3).tolist())
    assert points[0.9] == pytest.approx(coverage, abs=0.05)
    assert (np.abs(figure.axes[1].lines[-1].get_ydata()).max() > 0.12) == (scale < 1)
