import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest

import bmc_ppl as bmc
from benchmarks.combination.varying import two_members
from bmc_ppl.inference._combination.prediction import PoolDraws
from bmc_ppl.models import Varying


@pytest.fixture(scope="module")
def blend():
    """Member 1 is right beyond x = 0.3, and in group "always"; nothing depends on z."""
    log_density, table, owner = two_members(400, 0.3, seed=0)
    rng = np.random.default_rng(0)
    table["z"] = rng.standard_normal(400)
    table["site/kind"] = np.where(rng.random(400) < 0.2, "always", rng.choice(list("abcd"), 400))
    flipped = (table["site/kind"] == "always") & (owner == 0)
    log_density[flipped] = log_density[flipped, ::-1]
    options = {"chains": 2, "progressbar": False, "random_seed": 0}
    return bmc.combine(log_density, varying=Varying(table, {"z": "smooth"}), **options)


def share_of_second(blend, **columns):
    table = pd.DataFrame({"z": 0.0, "site/kind": "a", **columns})
    return np.exp(blend.score(np.tile([-np.inf, 0.0], (len(table), 1)), varying=table)).to_numpy()


def test_the_boundary_and_the_odd_group_are_found(blend):
    x = np.linspace(-1, 1, 201)
    assert x[(share_of_second(blend, x=x) > 0.5).argmax()] == pytest.approx(0.3, abs=0.15)
    assert share_of_second(blend, x=[0.0])[0] < 0.2
    assert share_of_second(blend, x=[0.0], **{"site/kind": "always"})[0] > 0.8
    assert not blend.trace.sample_stats["diverging"].any()


def test_an_unseen_group_and_gaps_get_the_populations_weights(blend):
    population = blend.trace.posterior["weights"].mean(("chain", "draw")).values[1]
    shares = share_of_second(blend, x=[np.nan] * 2, z=np.nan, **{"site/kind": ["new", None]})
    np.testing.assert_allclose(shares, population, atol=1e-3)


def test_numpys_weights_are_the_models_on_new_rows(blend):
    new = pl.DataFrame({"site/kind": ["b", "new", "always"], "z": [9.0, None, -0.3], "x": [0.2, 0.4, -3.0]})
    log_density = np.log([[0.2, 0.5], [0.9, 0.1], [0.3, 0.4]])
    model, trace = blend.model.copy(), blend.trace.isel(draw=[0, 1])
    pm.set_data({"weights_log_density": log_density, **blend.varying.data("weights", new)}, model=model)
    pm.compute_log_likelihood(trace, model=model, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"})
    ((_, weights),) = PoolDraws.from_trace(trace, "weights", "linear", blend.varying).local_weights(new, 3)
    expected = np.log((weights * np.exp(log_density)).sum(-1)).reshape(2, 2, 3)
    np.testing.assert_allclose(trace.log_likelihood["weights_observed"], expected, atol=1e-8)


def test_predictions_follow_the_covariates_after_saving(blend, tmp_path):
    bmc.save(blend, tmp_path / "blend.nc")
    members = {0: np.zeros((5, 2)), 1: np.ones((7, 2))}
    table = {"x": [-0.9, 0.9], "z": [0, 0], "site/kind": ["a", "a"]}
    mixed = bmc.load(tmp_path / "blend.nc").predict(members, varying=table, random_seed=0)
    np.testing.assert_allclose(mixed.posterior_predictive["y"].mean(("chain", "draw")), [0, 1], atol=0.05)
    with pytest.raises(ValueError, match="These weights vary"):
        blend.predict(members)


@pytest.mark.parametrize("column", ["x", "z", "site/kind"])
def test_the_plot_has_a_panel_for_each_member(blend, column):
    axes = bmc.plot_varying_weights(blend, column).viz["figure"].item().axes
    assert sorted(panel.get_title() for panel in axes) == ["0", "1"]


def test_dates_and_constant_columns_are_covariates():
    dates = pd.date_range("2020", periods=5, tz="UTC")
    varying = Varying({"day": dates, "same": 3.0, "number": np.arange(5)})
    encoded = varying.data("w", varying.table)
    np.testing.assert_allclose(encoded["w_day_input"], encoded["w_number_input"])
    assert not encoded["w_same_input"].any()
    with pytest.raises(ValueError, match=r"needs the columns \['same'\]"):
        varying.data("w", {"day": dates, "number": range(5)})
