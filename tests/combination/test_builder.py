import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

from benchmarks.combination.members import class_probabilities, log_densities
from bmc_ppl import models
from bmc_ppl.inference._combination.prediction import PoolDraws
from tests.monte_carlo import assert_mean, assert_same_moments
from tests.pools import build, class_pool, draw, problems

UNCOMPILED = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
PROBABILITIES, Y = class_probabilities(30, 3, 3)
LOG_DENSITY = log_densities(30, 3)


@pytest.mark.parametrize("pool", ["linear", "sharpened", "geometric"])
def test_pointwise_log_likelihood_is_the_pools_and_loo_reads_it(pool):
    arguments = problems()[pool]
    model = build(**{**arguments, "row_weights": np.full(60, 2.0)})
    trace = draw(model, draws=200)
    pm.compute_log_likelihood(trace, model=model, progressbar=False, **UNCOMPILED)
    first = {name: values.values[0, 0] for name, values in trace.posterior.data_vars.items()}
    mask = arguments["mask"][1:] if "mask" in arguments else None
    expected = class_pool(
        pool,
        arguments["predictions"][1:],
        first["w"],
        mask,
        first.get("w_sharpness", 1.0),
        first.get("w_offsets", 0.0),
    )
    observed = expected[np.arange(59), arguments["y"][1:]]
    np.testing.assert_allclose(trace.log_likelihood["w_observed"][0, 0, 1:], 2 * np.log(observed), atol=1e-8)
    assert np.isfinite(az.loo(trace).elpd)


def test_pymcs_own_nuts_and_predictive_sampling_on_new_rows():
    """Log densities draw nothing, and do not stop the other variables from drawing."""
    owned = np.log([[1.0, 1e-300]] * 3)
    with pm.Model():
        models.combination("density", owned)
        models.combination(
            "w", PROBABILITIES, Y, mask=np.arange(90).reshape(30, 3) % 4 > 0, row_weights=np.ones(30)
        )
        pm.Normal("own", pm.Normal("mu"), observed=[1.0, 2.0])
        prior = pm.sample_prior_predictive(5, **UNCOMPILED).prior_predictive
        trace = pm.sample(500, tune=300, chains=2, cores=1, nuts_sampler="pymc", random_seed=0, quiet=True)
        pm.compute_log_likelihood(trace, progressbar=False, **UNCOMPILED)
        pm.set_data({"w_probabilities": PROBABILITIES[:7]})
        new = pm.sample_posterior_predictive(trace, progressbar=False, random_seed=0, **UNCOMPILED)
    assert_mean(trace.posterior["density"], [4 / 5, 1 / 5])
    assert az.loo(trace, var_name="density_observed").n_data_points == 3
    assert prior["w_observed"].shape == (1, 5, 30)
    assert prior["density_observed"].size == new.posterior_predictive["density_observed"].size == 0
    assert_mean(new.posterior_predictive["own"], 1.0)
    expected = class_pool("linear", PROBABILITIES[:7], trace.posterior["w"].values).mean((0, 1))
    assert_mean(np.eye(3)[new.posterior_predictive["w_observed"]], expected)


@pytest.mark.parametrize("pool", ["linear", "sharpened", "geometric"])
def test_predictions_match_the_obvious_formula(pool):
    arguments = problems()[pool]
    trace = draw(build(**arguments), draws=300)
    posterior = {name: values.values for name, values in trace.posterior.data_vars.items()}
    offsets = posterior["w_offsets"][:, :, None] if "w_offsets" in posterior else 0.0
    new, _ = class_probabilities(200, 4, 3, seed=5)
    expected = class_pool(pool, new, posterior["w"], None, posterior.get("w_sharpness", 1.0), offsets)
    draws = PoolDraws.from_trace(trace, "w", pool)
    np.testing.assert_allclose(draws.predict(new), expected)
    np.testing.assert_allclose(draws.for_mean().predict_mean(new), expected.mean((0, 1)), atol=0.005)


def test_student_noise_is_the_stated_density():
    arguments = {**problems()["student"], "mask": None, "row_weights": None}
    model = build(**arguments)
    trace = draw(model, draws=2, chains=1)
    pm.compute_log_likelihood(trace, model=model, progressbar=False, **UNCOMPILED)
    draws, slope = PoolDraws.from_trace(trace, "w", "student"), trace.posterior["w_slope"].values.T
    mean, centre = draws.predict(arguments["predictions"])[0], np.sort(arguments["y"])[29]
    scale = draws.pool.scale(np, mean, *draws.along_rows)
    weighted = trace.posterior["w"].values[0] @ arguments["predictions"].T
    np.testing.assert_allclose(mean, centre + slope * (weighted - centre))
    np.testing.assert_allclose(draws.for_mean().predict_mean(arguments["predictions"]), mean.mean(axis=0))
    expected = stats.t.logpdf(arguments["y"], trace.posterior["w_nu"].values.T, mean, scale)
    np.testing.assert_allclose(trace.log_likelihood["w_observed"][0], expected, atol=1e-8)


def test_labelled_predictions_equal_plain_arrays():
    mask = np.arange(90).reshape(30, 3) % 4 > 0
    labels, counts = np.array(["z", "a", "m"]), np.arange(30) % 3
    labelled = xr.DataArray(
        np.where(mask[..., None], PROBABILITIES, np.nan),
        dims=("row", "member", "class"),
        coords={
            "member": list("pqr"),
            "class": labels,
            "observed": ("row", labels[Y]),
            "row_weight": ("row", counts),
        },
    )
    plain = draw(build(PROBABILITIES, Y, mask=mask, row_weights=counts), draws=50).posterior["w"]
    weights = draw(build(labelled.transpose("class", "member", "row")), draws=50).posterior["w"]
    np.testing.assert_allclose(weights, plain)
    assert list(weights["w_member"]) == list("pqr")
    reordered = labelled.notnull().all("class").isel(member=[2, 0, 1]).T
    np.testing.assert_allclose(draw(build(labelled, mask=reordered), draws=50).posterior["w"], plain)
    assert build(pd.DataFrame(LOG_DENSITY, columns=list("abc"))).coords["w_member"] == tuple("abc")


def test_row_weights_equal_repeated_rows():
    counts = np.arange(30) % 3
    repeated = draw(build(LOG_DENSITY.repeat(counts, axis=0))).posterior["w"]
    assert_same_moments(draw(build(LOG_DENSITY, row_weights=counts)).posterior["w"], repeated)


def with_value(array, index, value):
    changed = array.copy()
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": LOG_DENSITY[0]}, "rows, members"),
        ({"predictions": np.broadcast_to(0.0, (10**7, 5000))}, "limit of 1000"),
        (
            {"predictions": with_value(LOG_DENSITY, (4, 1), np.nan), "members": list("abc")},
            "member 'b' at row 4",
        ),
        ({"predictions": with_value(LOG_DENSITY, 4, -np.inf)}, "Every member gives row 4"),
        ({"predictions": LOG_DENSITY, "pool": "geometric"}, "needs class probabilities"),
        ({"predictions": LOG_DENSITY, "pool": "best"}, "`pool` must be"),
        ({"predictions": LOG_DENSITY, "y": Y}, "set `noise`"),
        ({"predictions": LOG_DENSITY, "members": list("aab")}, "'a' is repeated"),
        ({"predictions": LOG_DENSITY, "concentration": 0}, "`concentration`"),
        ({"predictions": LOG_DENSITY, "row_weights": -np.ones(30)}, "`row_weights` is negative"),
        ({"predictions": LOG_DENSITY, "mask": np.ones(30)}, "`mask`"),
        ({"predictions": LOG_DENSITY, "offset_scale": 1}, "`offset_scale` need"),
        ({"predictions": LOG_DENSITY, "slope_scale": 1}, "need predicted means"),
        ({"predictions": PROBABILITIES}, "`y` is needed"),
        ({"predictions": PROBABILITIES, "y": Y + 1}, "not among the classes"),
        ({"predictions": 2 * PROBABILITIES, "y": Y}, "sum to 1"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_empty(arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        models.combination("w", **arguments)
    assert not model.named_vars
