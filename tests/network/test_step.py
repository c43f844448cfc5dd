"""The network's sampler and step: they give the model's own posterior, or decline."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from sklearn.datasets import make_friedman1

from bmc_ppl import inference, models
from bmc_ppl.inference._network.chain import Chain
from bmc_ppl.inference._network.problem import curves, design
from bmc_ppl.inference._network.sampler import recognise
from tests.monte_carlo import assert_same_moments

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0, "cores": 1}
RNG = np.random.default_rng(0)
X = RNG.uniform(10, 16, 25)
Y = 100 + 20 * np.sin(X) + 7 * RNG.standard_t(4, 25)
COUNTS = RNG.choice([0, 0.5, 1, 2], 25)


def build(**options):
    with pm.Model() as model:
        models.network("f", X, Y, hidden=3, **options)
    return model


def predictions(trace, *scalars):
    """The curve at a few points, and the logs of some positive variables."""
    posterior, data = trace["posterior"], trace["constant_data"]
    rows = design(np.linspace(10, 16, 5), data["f_x_scaling"].values)
    curve = curves(
        rows, posterior["f_hidden"].values, posterior["f_output"].values, data["f_y_scaling"].values
    )
    return np.dstack([curve, *(np.log(posterior[name].values) for name in scalars)])


def test_sampler_and_spawned_step_agree_with_nuts():
    model = build(noise="student", row_weights=COUNTS)
    nuts = predictions(pm.sample(1000, chains=2, target_accept=0.95, model=model, **QUIET), "f_variance")
    compiled = inference.sample(model, **QUIET)
    assert compiled["posterior"].attrs["inference_library"] == "bmc_ppl"
    assert_same_moments(predictions(compiled, "f_variance"), nuts)
    with model:
        step = inference.NetworkStep()
        stepped = pm.sample(600, tune=100, chains=2, step=step, mp_ctx="spawn", **QUIET | {"cores": 2})
    assert_same_moments(predictions(stepped, "f_variance"), nuts)


def test_step_honours_the_callers_own_variables():
    with pm.Model() as model:
        sigma, scale = pm.LogNormal("sigma", 2.0, 0.5), pm.LogNormal("scale", 1.0, 0.3)
        models.network("f", X, Y, hidden=3, sigma=sigma * np.linspace(0.5, 2, 25), hidden_scale=scale)
        assert recognise(model) is None
        stepped = pm.sample(1000, tune=500, chains=2, step=[inference.NetworkStep()], **QUIET)
        nuts = pm.sample(1000, chains=2, target_accept=0.95, **QUIET)
    assert_same_moments(predictions(stepped, "sigma", "scale"), predictions(nuts, "sigma", "scale"))


def test_bootstrap_step_agrees_with_the_compiled_bagging():
    model = build(row_weights=COUNTS)
    with inference.bagged(model) as bagged:
        assert recognise(bagged) is None
        steps = [inference.BootstrapStep(cycles=10), inference.NetworkStep()]
        stepped = pm.sample(6000, tune=400, chains=1, step=steps, **QUIET)
    resample = stepped["sample_stats"]["resample"].values[0]
    last_of_each = predictions(stepped, "f_variance")[:, np.flatnonzero(np.diff(resample))]
    compiled = predictions(inference.sample_bagged(model, cycles=10, draws=300, **QUIET), "f_variance")
    assert_same_moments(last_of_each, compiled)
    with pytest.raises(AssertionError):
        assert_same_moments(predictions(inference.sample(model, **QUIET), "f_variance"), compiled)


@pytest.mark.parametrize("scheme", ["bootstrap", "bayesian"])
def test_automatic_cycles_give_the_spread_of_long_runs_on_each_resample(scheme):
    model = build()
    auto, long = (
        inference.sample_bagged(model, scheme=scheme, cycles=cycles, draws=200, **QUIET)
        for cycles in ("auto", 25)
    )
    assert auto["posterior"].attrs["bagged"] == scheme
    assert_same_moments(predictions(auto, "f_variance"), predictions(long, "f_variance"))


def test_new_data_of_another_length_is_read():
    with build() as model:
        step = inference.NetworkStep(rng=0)
        point = {"f_hidden": np.zeros((3, 2)), "f_output": np.zeros(4), "f_variance_log__": np.array(0.0)}
        step.step(point)
        pm.set_data({"f_x": np.tile(X, 4)})
        with pytest.raises(ValueError, match="together"):
            recognise(model)
        pm.set_data({"f_y": np.full(100, 120.0)})
    trace = inference.sample(model, draws=50, tune=100, chains=1, **QUIET)
    np.testing.assert_allclose(predictions(trace).mean((0, 1)), 120, atol=0.5)
    for _ in range(20):
        point, _ = step.step(point)
    rows, y_scaling = design(X, model["f_x_scaling"].get_value()), model["f_y_scaling"].get_value()
    np.testing.assert_allclose(curves(rows, point["f_hidden"], point["f_output"], y_scaling), 120, atol=0.5)
    assert point["f_variance_log__"] < 0


def test_data_of_another_width_is_refused():
    wide = np.ones((25, 2))
    with pm.Model() as model:
        models.network("f", X[:, None], Y)
        pm.set_data({"f_x": wide, "f_x_scaling": wide[:4]})
    with pytest.raises(ValueError, match="built on 1 inputs"):
        recognise(model)
    with pytest.raises(ValueError, match="built on 1 inputs"):
        curves(design(wide, wide[:4]), np.ones((3, 2)), np.ones(4), np.ones(2))


@pytest.mark.parametrize(
    "add",
    [
        lambda model, curve: pm.Potential("penalty", -(curve**2).sum()),
        lambda model, curve: pm.Normal("second", curve[0], observed=1.0),
        lambda model, curve: pm.Normal("child", model["f_hidden"][0, 0]),
    ],
)
def test_another_term_that_reads_the_network_is_declined(add):
    with pm.Model() as model:
        add(model, models.network("f", X, Y))
        assert recognise(model) is None
        with pytest.raises(ValueError, match="NUTS"):
            inference.NetworkStep()


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda curve: pm.Bernoulli("y", logit_p=curve, observed=Y > 100),
        lambda curve: pm.Normal("y", 2 * curve, observed=Y),
        lambda curve: pm.Normal("y", curve, pm.math.exp(curve), observed=Y),
        lambda curve: pm.Laplace("y", curve, 1.0, observed=Y),
    ],
)
def test_other_likelihoods_are_declined(likelihood):
    with pm.Model() as model:
        likelihood(models.network("f", X))
    assert recognise(model) is None


def test_a_variance_that_another_term_reads_is_left_to_other_steps():
    with build() as model:
        pm.Normal("second", 0.0, model["f_variance"], observed=1.0)
        assert recognise(model) is None
        assert [v.name for v in inference.NetworkStep().vars] == ["f_hidden", "f_output"]


def test_copies_interventions_and_own_normal_likelihoods_are_recognised():
    model = build()
    assert recognise(model.copy()).names == ["f_hidden", "f_output", "f_variance"]
    fixed = recognise(pm.do(model, {"f_variance": 9.0}))
    assert fixed.names == ["f_hidden", "f_output"]
    np.testing.assert_allclose(fixed.problem.by_row[2], Y.var() / 9)
    assert recognise(pm.do(model, {"f_output": np.ones(4)})) is None
    assert recognise(pm.observe(model, {"f_variance": 9.0})) is None
    with pm.Model() as own:
        pm.Normal("y", pm.Deterministic("curve", models.network("f", X)), 0.5, observed=Y)
    assert recognise(own).names == ["f_hidden", "f_output"]


def test_several_networks_each_get_their_step():
    with build() as model:
        with pm.Model("inner"):
            models.network("f", X, -Y, hidden=2)
        with pytest.raises(ValueError, match="one network"):
            inference.NetworkStep()
        wanted = [model[f"inner::f_{part}"] for part in ("hidden", "output", "variance")]
        assert inference.NetworkStep(wanted).vars == [model.rvs_to_values[rv] for rv in wanted]


def test_sample_bagged_keeps_deterministics_and_predicts_rows_that_were_left_out():
    with pm.Model() as model:
        pm.Deterministic("curve", models.network("f", X, Y, hidden=3))
    trace = inference.sample_bagged(model, draws=100, chains=None, **QUIET)
    assert "node_acceptance" in trace["sample_stats"]
    left_out = trace["out_of_bag"]
    assert left_out["draws"].mean() == pytest.approx(200 * (1 - 1 / 25) ** 25, rel=0.05)
    fitted = trace["posterior"]["curve"].mean(("chain", "draw")).values
    assert 1.1 < np.std(Y - left_out["prediction"].values) / np.std(Y - fitted) < 2.5


def test_more_cycles_are_taken_where_a_resample_is_slow_to_fit():
    """Six cycles leave several times the noise variance that refits of the resamples find."""
    x, y = make_friedman1(60, 5, noise=1.0, random_state=0)
    with pm.Model() as model:
        models.network("f", x, y, hidden=6)
    options = QUIET | {"chains": 1, "draws": 40}
    auto, short = (inference.sample_bagged(model, cycles=cycles, **options) for cycles in ("auto", 6))
    refits = []
    for seed in range(30):
        counts = np.random.default_rng(seed).multinomial(60, np.full(60, 1 / 60))
        problem, rng = recognise(model).problem, np.random.default_rng(seed)
        record = Chain(rng, 200).advance(problem.target(counts), problem.start(rng), 250)
        refits.append(np.log(problem.read(record[-1])[0][2]))
    auto, short = (np.log(trace["posterior"]["f_variance"].values) for trace in (auto, short))
    assert_same_moments(auto, np.array([refits]), errors=3)
    assert short.mean() > np.mean(refits) + 1


def test_single_precision_models_are_bagged():
    with pytensor.config.change_flags(floatX="float32"), inference.bagged(build()) as model:
        trace = inference.sample_bagged(draws=5, tune=20, chains=1, **QUIET)
        point = model.initial_point()
        moved, _ = inference.NetworkStep(rng=0).step(point)
    assert trace["posterior"]["f_hidden"].dtype == moved["f_hidden"].dtype == np.float32
