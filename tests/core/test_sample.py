"""`inference.sample` gives what ``pm.sample`` gives."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr

from bmc_ppl import inference, models
from bmc_ppl.inference._combination import sampler as simplex
from bmc_ppl.inference._core import ConvergenceWarning, monitor
from bmc_ppl.inference._sample import find_sampler
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
Y = X @ [1.0, -2.0] + RNG.normal(size=30)
QUICK = {"draws": 20, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}


def test_a_deterministic_reads_the_observed_data():
    with pm.Model(coords={"row": range(30)}):
        mu = X @ pm.Normal("w", shape=2)
        y = pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=pm.Data("data", Y), dims="row")
        pm.Deterministic("resid", y - mu, dims="row")
        posterior = inference.sample(**QUICK).posterior
    assert posterior.attrs["inference_library"] == "bmc_ppl" and posterior["resid"].dims[-1] == "row"
    np.testing.assert_allclose(posterior["resid"], Y - posterior["w"].to_numpy() @ X.T)


def minibatch():
    x, y = pm.Minibatch(X, Y, batch_size=5)
    pm.Normal("y", x @ pm.Normal("w", shape=2), 1, observed=y)


def unnamed_prior():
    pm.Normal("y", X @ pm.Normal("w", 0, pm.Gamma.dist(1, 0.1), shape=2), 1, observed=Y)


@pytest.mark.parametrize("build", [minibatch, unnamed_prior])
def test_no_kernel_takes_a_random_value_for_data(build):
    with pm.Model() as model:
        build()
        assert find_sampler(model) is None
        with pytest.raises(ValueError, match="is random"):
            inference.KalmanStep(model["w"]).step({"w": np.zeros(2)})


def test_a_nested_model_that_reads_its_parents_variable_raises_as_in_pymc():
    with pm.Model():
        concentration = pm.Gamma("concentration", 1, 0.1)
        with pm.Model("inner"):
            models.combination("w", -(X**2), concentration=concentration)
            with pytest.raises(ValueError, match="Random variables detected"):
                inference.sample(**QUICK)


def test_chains_may_be_left_to_the_cores():
    with pm.Model():
        models.combination("w", -(X**2))
        assert inference.sample(chains=None, cores=3, **QUICK).posterior.sizes["chain"] == 3
        assert inference.sample(chains=None, cores=1, **QUICK).posterior.sizes["chain"] == 2


def test_single_precision_models_get_single_precision_draws():
    with pytensor.config.change_flags(floatX="float32"), pm.Model():
        w = models.combination("w", -(X**2))
        pm.Deterministic("first", w[0])
        posterior = inference.sample(**QUICK).posterior
    assert posterior["w"].dtype == np.float32
    np.testing.assert_array_equal(posterior["first"], posterior["w"][..., 0])


def test_nutpies_chains_are_checked_and_the_callers_options_kept():
    nuts = {"maxdepth": 1}
    with pm.Model(), pytest.warns(ConvergenceWarning, match="R-hat of 'x'") as caught:
        pm.Normal("x", 0, 100)
        inference.sample(draws=30, tune=1, nuts=nuts, target_accept=0.9, random_seed=0, progressbar=False)
    assert nuts == {"maxdepth": 1} and caught.pop(ConvergenceWarning).filename == __file__


def test_a_variable_too_large_to_plot_is_monitored_by_its_largest_elements():
    weights = RNG.dirichlet(np.arange(1.0, 61) ** 2, (2, 200))
    trace = az.from_dict({"posterior": {"weights": weights, "scale": weights[..., 0]}})
    assert monitor(trace, lambda posterior: posterior) == ["weights_largest", "scale"]
    np.testing.assert_array_equal(trace.posterior["weights_largest"], weights[..., :-11:-1])
    assert trace.posterior["weights_largest_element"][0] == "59"
    assert monitor(trace, lambda _: xr.Dataset()) == ["weights_largest", "scale"]


def test_independent_parts_run_on_their_kernels_until_a_term_joins_them():
    with pm.Model() as model:
        w = models.combination("w", np.log(np.eye(2)[[0, 0, 0, 1]] + 1e-30))
        b = pm.Normal("b", shape=2)
        pm.Normal("y", X @ b, 1, observed=Y)
        pm.Deterministic("both", w * b)
        posterior = inference.sample(random_seed=0, progressbar=False).posterior
        assert posterior.attrs["inference_library"] == "bmc_ppl"
        assert_mean(posterior["w"], [4 / 6, 2 / 6])
        assert_mean(posterior["b"], np.linalg.solve(X.T @ X + np.eye(2), X.T @ Y))
        np.testing.assert_allclose(posterior["both"], posterior["w"].to_numpy() * posterior["b"].to_numpy())
        pm.Potential("link", w @ b)
    assert find_sampler(model) is None


def test_a_default_run_goes_on_until_its_chains_have_mixed(monkeypatch):
    """One move a draw among 12 members mixes slowly. A run whose length was asked for is left as it is."""
    monkeypatch.setattr(
        "bmc_ppl.inference._combination.sampler.advance",
        lambda *given, advance=simplex.advance: advance(*given[:3], type(given[3])(3, 1, 1e-9), *given[4:]),
    )
    with pm.Model():
        models.combination("w", np.random.default_rng(0).normal(size=(200, 12)))
        with pytest.warns(ConvergenceWarning):
            asked = inference.sample(draws=1000, random_seed=0, progressbar=False)
        default = inference.sample(random_seed=0, progressbar=False)
    assert asked.posterior.attrs["thinning"] == 1 < default.posterior.attrs["thinning"]
    assert default.posterior["w"].shape == asked.posterior["w"].shape
    assert az.ess(asked)["w"].min() < 400 < az.ess(default)["w"].min()
