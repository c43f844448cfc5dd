"""The mismatch table, and Bambi's models."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

from bmc_ppl import inference
from tests.monte_carlo import assert_mean

RUN = {"chains": 2, "tune": 300, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def trace():
    """Four sets of rows: as the model says, twice as noisy, half as noisy, and two rows of their own."""
    part = np.repeat(range(4), [100, 100, 100, 2])
    noise = RNG.normal(size=302)
    for each in range(4):
        noise[part == each] = (noise[part == each] - noise[part == each].mean()) / noise[part == each].std()
    with pm.Model(coords={"part": ["right", "noisy", "quiet", "few"]}):
        mu = pm.Uniform("mu", -3, 3, dims="part")
        pm.HalfNormal("unread")
        pm.Normal("y", mu[part], observed=noise * np.array([1, 2, 0.6, 1])[part])
        return inference.sample_bagged(draws=2000, **RUN)


def test_each_parameter_gets_its_exact_index_and_its_reading(trace):
    table = inference.mismatch_summary(trace)
    assert list(table.index) == ["mu[right]", "mu[noisy]", "mu[quiet]", "mu[few]", "unread"]
    assert [reading[:14] for reading in table["reading"]] == [
        "consistent",
        "overconfident",
        "underconfident",
        *["not applicable"] * 2,
    ]
    added = np.array([1, 4, 0.36])
    np.testing.assert_allclose(table["index"][:3], 1 - 2 / (1 + added), atol=0.08)
    assert_mean(trace["unbagged"]["mu"][..., :3] ** 2, 0.01)
    np.testing.assert_allclose(table["plain_sd"][:4], trace["unbagged"]["mu"].std(("chain", "draw")))
    np.testing.assert_allclose(table["bagged_sd"][:3], 0.1 * np.sqrt(1 + added), rtol=0.05)
    # Normal noise has a kurtosis of 3.
    np.testing.assert_allclose(table["effective_rows"][:2], 100 / 3, rtol=0.4)
    assert (table["index_lb"] < table["index"])[:3].all() and table["index"][3:].isna().all()


def test_the_index_is_on_the_sampled_scale(trace):
    draws = trace.posterior["mu"]
    np.testing.assert_allclose(trace["unconstrained_posterior"]["mu"], np.log((3 + draws) / (3 - draws)))
    np.testing.assert_allclose(trace["unconstrained_unbagged"]["unread"], np.log(trace["unbagged"]["unread"]))


def test_one_row_that_drags_the_mean_is_overconfidence():
    y = np.r_[np.random.default_rng(1).normal(size=99), 40]
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 5), observed=y)
        line = inference.mismatch_summary(inference.sample_bagged(draws=500, **RUN)).loc["mu"]
    assert line["effective_rows"] < 2 and line["reading"] == "overconfident"


def test_another_trace_is_refused(trace):
    with pytest.raises(ValueError, match="must come from `sample_bagged`"):
        inference.mismatch_summary(trace.drop_nodes("influence"))


def test_a_bambi_model_gets_its_own_intercept_and_predicts():
    """This also guards `_clean_results`, which is private to Bambi."""
    data = pd.DataFrame({"x": RNG.uniform(10, 20, 60), "site": list("abc") * 20})
    data["y"] = -17 + 4 * data["x"] + RNG.normal(size=60)
    formula = bmb.Model("y ~ x + site", data)
    trace = inference.sample_bagged(formula, draws=300, **RUN)
    design = np.c_[np.ones(60), data["x"], data["site"] == "b", data["site"] == "c"]
    best = np.linalg.lstsq(design, data["y"])[0]
    for group in ("posterior", "unbagged"):
        assert trace[group]["Intercept"].mean() == pytest.approx(best[0], abs=0.3)
    assert "mu" not in trace.posterior and "mu" in formula.backend.model.named_vars
    predicted = formula.predict(trace, data=data[:3], inplace=False).posterior["mu"].mean(("chain", "draw"))
    np.testing.assert_allclose(predicted, design[:3] @ best, atol=0.1)
    assert {"Intercept", "site[b]", "sigma"} <= set(inference.mismatch_summary(trace).index)
