import numpy as np
import pymc as pm
import pytest
import xarray as xr

from bmc_ppl.inference import BootstrapStep, bagged, mismatch_index
from bmc_ppl.inference._bagging import is_bagged
from tests.monte_carlo import assert_mean

ROWS = 40
NOISE = np.random.default_rng(0).normal(size=ROWS)
Y = (NOISE - NOISE.mean()) / NOISE.std()
OPTIONS = {"random_seed": 0, "quiet": True, "compute_convergence_checks": False}


@pytest.fixture(scope="module")
def original():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 100), 1, observed=pm.Data("data", Y))
    return model


@pytest.fixture(scope="module")
def model(original):
    return bagged(original)


@pytest.mark.parametrize("other", [pm.NUTS, pm.Metropolis, pm.Slice])
def test_the_default_gives_the_bagged_variance_beside_any_step(model, other):
    with model:
        steps = [BootstrapStep(), other([model["mu"]])]
        trace = pm.sample(12_000, tune=1000, step=steps, chains=1, var_names=["mu"], **OPTIONS)
    assert_mean(ROWS * trace.posterior["mu"] ** 2, 2.0, errors=3)
    assert is_bagged(trace)
    plain = np.random.default_rng(1).normal(0, ROWS**-0.5, size=(1, 10_000))
    plain = xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), plain)})})
    assert not is_bagged(plain)
    assert mismatch_index(trace, plain)["mu"].item() == pytest.approx(0, abs=0.15)


def test_resampling_starts_half_way_through_tuning_and_keeps_to_its_cycles(model):
    with model:
        step = [BootstrapStep(cycles=4)]
        trace = pm.sample(40, tune=40, step=step, chains=2, cores=1, discard_tuned_samples=False, **OPTIONS)
    counts = np.hstack([trace.warmup_posterior["row_counts"], trace.posterior["row_counts"]])
    assert (counts[:, :20] == 1).all()
    assert (counts.sum(-1) == ROWS).all()
    for chain in counts:
        np.testing.assert_array_equal(np.flatnonzero(np.diff(chain, axis=0).any(-1)) + 1, range(20, 80, 4))
    assert len(np.unique(counts[:, 20:].reshape(-1, ROWS), axis=0)) == 2 * 15
    np.testing.assert_array_equal(trace.sample_stats["resample"][0], np.repeat(range(6, 16), 4))


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_a_seed_gives_the_same_chains_in_any_process(model, start_method):
    def posterior(**options):
        with model:
            steps = [pm.Slice([model["mu"]]), BootstrapStep()]
            return pm.sample(50, tune=50, step=steps, chains=2, **options, **OPTIONS).posterior.to_dataset()

    xr.testing.assert_equal(posterior(cores=2, mp_ctx=start_method), posterior(cores=1))


def test_the_step_says_what_it_needs(original, model):
    with pytest.raises(ValueError, match="bagged model"):
        BootstrapStep(model=original)
    with pytest.raises(ValueError, match="nothing else"):
        BootstrapStep([model["mu"]], model=model)
    with pytest.raises(ValueError, match="cycles"):
        BootstrapStep(cycles=1.5, model=model)
