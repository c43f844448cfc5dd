"""Real fits by Bambi and PyMC-BART, as small as they can be."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pymc_bart as pmb
import pytensor
import pytest
from scipy import stats
from scipy.special import logsumexp

import bmc_ppl as bmc
from tests.combine.members import QUICK

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:PSIS-LOO is unreliable")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(5, 7, 47)})
DATA["y"] = RNG.poisson(np.exp(DATA["x"] - 5))
OLD, NEW = DATA[:40], DATA[40:]
TINY = {"draws": 60, "tune": 60, "chains": 1, **QUICK}


@pytest.fixture(scope="module", autouse=True)
def without_compiling():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture(scope="module")
def fits():
    linear = bmb.Model("np.log1p(y) ~ x", OLD)
    traces = {"linear": linear.fit(**TINY)}
    linear.compute_log_likelihood(traces["linear"])
    linear.predict(traces["linear"], kind="response", random_seed=0)
    with pm.Model(coords={"visit": [f"visit {row}" for row in OLD.index]}) as trees:
        x, y = pm.Data("x", OLD[["x"]], dims=("visit", "column")), OLD["y"].to_numpy()
        rate = pm.math.exp(pmb.BART("f", x, np.log1p(y), m=5))
        pm.Poisson("seizures", rate, observed=y, shape=rate.shape, dims="visit")
        traces["trees"] = pm.sample(**TINY)
        pm.compute_log_likelihood(traces["trees"], progressbar=False)
        pm.sample_posterior_predictive(traces["trees"], extend_inferencedata=True, progressbar=False)
    blend = bmc.combine(traces, transforms={"linear": "log1p"}, models={"linear": linear}, **QUICK)
    return linear, trees, traces, blend


def test_the_fitting_rows(fits):
    *_, traces, blend = fits
    with pytest.raises(ValueError, match="Give member 'linear' the transform 'log1p'"):
        bmc.combine(traces)
    with pytest.raises(ValueError, match="has a density"):
        bmc.combine(traces, transforms={"linear": "log1p"})
    with pytest.raises(ValueError, match="evaluate"):
        blend.score(traces)
    assert blend.evaluate()["elpd"].between(-110, -60).all()
    assert list(blend.loo_pit(traces).index[:2]) == ["visit 0", "visit 1"]
    tree = blend.predict(traces, random_seed=0)
    np.testing.assert_array_equal(tree.observed_data["seizures"], OLD["y"])
    assert tree.posterior_predictive["seizures"].mean() == pytest.approx(OLD["y"].mean(), rel=0.2)


def test_bambis_masses_use_the_intercept_that_it_reports(fits):
    linear, _, traces, blend = fits
    scored = linear.compute_log_likelihood(traces["linear"], data=NEW, inplace=False)
    members = {"linear": scored, "trees": np.full(7, np.nan)}
    found = blend.score(members, observed=NEW["y"], models={"linear": linear})
    draws = {name: scored.posterior[name].values.reshape(-1, 1) for name in ("Intercept", "x", "sigma")}
    cdf, y = (
        stats.norm(draws["Intercept"] + draws["x"] * NEW["x"].values, draws["sigma"]).cdf,
        NEW["y"].values,
    )
    mass = cdf(np.log1p(y + 0.5)) - (y > 0) * cdf(np.log1p(y - 0.5))
    np.testing.assert_allclose(found, logsumexp(np.log(mass), axis=0, b=1 / 60))


def test_new_rows_from_both_libraries_in_one_call(fits):
    linear, trees, traces, blend = fits
    with trees:
        pm.set_data({"x": NEW[["x"]]}, coords={"visit": [f"visit {row}" for row in NEW.index]})
        options = {"predictions": True, "sample_vars": ["f", "seizures"], "var_names": ["seizures"]}
        new = {"trees": pm.sample_posterior_predictive(traces["trees"], progressbar=False, **options)}
    new["linear"] = linear.predict(traces["linear"], kind="response", data=NEW, inplace=False)
    draws = blend.predict(new, random_seed=0).predictions["seizures"]
    assert draws.dtype.kind == "i" and list(draws["visit"][:1]) == ["visit 40"]
    assert np.corrcoef(draws.mean(("chain", "draw")), NEW["x"])[0, 1] > 0.7
