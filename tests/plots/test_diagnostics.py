import arviz as az
import numpy as np
import pytest

import bmc_ppl as bmc
from tests.plots.drawn import assert_legible, blend, figure, plain, row_names


@pytest.mark.parametrize("chains", [1, 4])
def test_the_worst_quantities_are_named_with_arvizs_figures(chains):
    rng = np.random.default_rng(0)
    beta = rng.standard_normal((chains, 200, 30))
    beta[..., 17] = beta[..., 17].cumsum(axis=1)
    posterior = {"beta": beta, "fixed": np.ones((chains, 200)), "flag": rng.random((chains, 200)) < 0.5}
    trace = az.from_dict({"posterior": posterior})
    *dots, last = figure(bmc.plot_diagnostics(trace)).axes
    names = list(row_names(dots[0]))
    assert names[0] == "beta[17]" and dots[0].get_title() == "The 12 worst of 31"
    assert len(dots) == min(chains, 2)
    summary = az.summary(trace.posterior.dataset[["beta", "flag"]].astype(float), round_to="none").loc[names]
    for axes, column, limit in zip(dots, ["ess_bulk", "r_hat"], [100 * chains, 1.01], strict=False):
        np.testing.assert_allclose(
            axes.collections[0].get_offsets(), np.c_[summary[column], axes.get_yticks()]
        )
        assert axes.lines[0].get_xdata()[0] == limit
    np.testing.assert_array_equal([line.get_ydata() for line in last.lines], beta[..., 17])
    assert plain(last.title) == "Worst mixing: beta[17]"


def test_long_names_stay_legible():
    assert_legible(figure(bmc.plot_diagnostics(blend(45))))


def test_a_search_shows_its_path_by_member():
    alpha = 1.0 + np.arange(50)[None, :, None] * [1, 3]
    groups = {"posterior": {"weights": alpha}, "search": {"alpha": alpha}}
    trace = az.from_dict(groups, dims={"alpha": ["member"]}, coords={"member": ["light", "_heavy"]})
    drawn = figure(bmc.plot_diagnostics(trace))
    np.testing.assert_allclose(drawn.axes[0].lines[0].get_ydata(), alpha[0, :, 1] / alpha[0].sum(axis=1))
    assert [plain(text) for text in drawn.legends[0].get_texts()] == ["_heavy", "light"]
