"""SimplexStep inside pm.sample, and what sends a model to NUTS."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import gammaln, softmax

from benchmarks.combination.members import class_probabilities, log_densities
from bmc_ppl import inference, models
from bmc_ppl.inference._combination import PoolDraws, choose_steps
from bmc_ppl.inference._core.convergence import ConvergenceWarning
from bmc_ppl.inference._sample import find_sampler
from bmc_ppl.models._combination.class_pools import CLASS_POOLS, ClassPool
from tests.monte_carlo import assert_mean, assert_same_moments
from tests.pools import assert_lp_is_the_models, build, class_pool, draw, problems

COUNTS = np.array([9, 2, 0, 1])
OWNED = np.where(np.eye(4)[np.repeat(np.arange(4), COUNTS)] > 0, 0.0, -np.inf)


def test_steps_honour_a_hyperprior_new_data_and_each_other_in_new_processes():
    sharpened = problems()["sharpened"]
    with pm.Model():
        concentration = pm.LogNormal("concentration", 0, 1)
        with pm.Model("inner"):
            owned = models.combination("w", log_densities(7, 4), concentration=concentration)
        steps = [
            inference.SimplexStep([owned]),
            inference.SimplexStep([models.combination("w", **sharpened)]),
        ]
        pm.set_data({"inner::w_log_density": OWNED})
        trace = pm.sample(
            1500, tune=300, chains=2, cores=2, step=steps, mp_ctx="forkserver", random_seed=0, quiet=True
        )

    alpha = np.exp(np.linspace(-5, 5, 500))[:, None]
    evidence = (gammaln(alpha + COUNTS) - gammaln(alpha)).sum(1, keepdims=True)
    evidence += gammaln(4 * alpha) - gammaln(4 * alpha + COUNTS.sum())
    mass = softmax(evidence + stats.norm.logpdf(np.log(alpha)))
    assert_mean(np.log(trace.posterior["concentration"]), (mass * np.log(alpha)).sum())
    assert_mean(trace.posterior["inner::w"], (mass * (alpha + COUNTS) / (4 * alpha + COUNTS.sum())).sum(0))
    for name, draws in draw(build(**sharpened)).posterior.data_vars.items():
        assert_same_moments(trace.posterior[name], draws)


def test_the_step_follows_a_sharpness_that_another_step_updates():
    probabilities, y = class_probabilities(40, 3, 3)
    with pm.Model():
        sharpness = pm.Deterministic("sharpness", pm.math.exp(pm.Normal("log_sharpness", 0, 0.5)))
        models.combination("w", probabilities, y, pool="geometric", sharpness=sharpness)
        trace = pm.sample(
            700, tune=200, chains=2, cores=1, step=inference.SimplexStep(), random_seed=0, quiet=True
        )
    expected = draw(build(probabilities, y, pool="geometric")).posterior
    assert_same_moments(trace.posterior["w"], expected["w"])
    assert_same_moments(trace.posterior["sharpness"], expected["w_sharpness"])


@pytest.mark.parametrize(
    "addition",
    [lambda w: pm.Potential("extra", 5 * w[0]), lambda w: pm.Binomial("extra", 10, w[0], observed=9)],
    ids=["potential", "likelihood"],
)
def test_another_term_on_the_weights_is_never_ignored(addition):
    with build(OWNED) as model:
        addition(model["w"])
        with pytest.raises(ValueError, match="NUTS will sample them"):
            inference.SimplexStep([model["w"]])
    assert find_sampler(model) is None


def test_a_model_with_an_added_likelihood_goes_to_nuts():
    with build(OWNED) as model:
        pm.Multinomial("extra", 10, model["w"], observed=[0, 0, 10, 0])
    trace = inference.sample(model, chains=2, random_seed=0, progressbar=False)
    assert trace.posterior.attrs["inference_library"] == "nutpie"
    assert_mean(trace.posterior["w"], np.array([10, 3, 11, 2]) / 26)
    np.testing.assert_array_equal(trace.constant_data["w_log_density"], OWNED)
    pm.set_data({"w_log_density": OWNED[:3]}, model=model)  # Only a copy was frozen.


def test_a_nested_model_goes_to_pm_sample_as_it_is(monkeypatch):
    monkeypatch.setattr(pm, "sample", lambda *_, model, **__: model)
    with pm.Model(), pm.Model("inner") as inner:
        models.combination("w", OWNED, concentration=pm.Gamma("concentration", 4, 4))
        assert inference.sample() is inner


def test_a_new_pool_is_one_class(monkeypatch):
    class RootPool(ClassPool):
        def prediction(self, xp, mean):
            return xp.sqrt(mean) / xp.sqrt(mean).sum(axis=-1, keepdims=True)

    monkeypatch.setitem(CLASS_POOLS, "root", RootPool())
    probabilities, y = class_probabilities(40, 3, 3)
    model = build(probabilities, y, pool="root")
    trace = inference.sample(model, chains=1, random_seed=0, nuts_sampler="pymc", tune=200, quiet=True)
    assert find_sampler(model) is None
    same = draw(build(probabilities, y, pool="sharpened", sharpness=0.5)).posterior["w"]
    assert_same_moments(trace.posterior["w"], same)
    expected = class_pool("sharpened", probabilities, trace.posterior["w"].values, sharpness=0.5)
    np.testing.assert_allclose(PoolDraws.from_trace(trace, "w", "root").predict(probabilities), expected)


def test_edited_copies_are_read_from_their_graphs():
    probabilities, y = class_probabilities(40, 3, 3)
    model = build(probabilities, y, pool="geometric")
    np.testing.assert_array_equal(draw(model.copy()).posterior["w"], draw(model).posterior["w"])
    fixed = draw(build(probabilities, y, pool="geometric", sharpness=3.0))
    np.testing.assert_allclose(draw(pm.do(model, {"w_sharpness": 3.0})).posterior["w"], fixed.posterior["w"])
    assert find_sampler(pm.observe(model, {"w_sharpness": 3.0})) is None
    with model:
        pm.Normal("unrelated")
    assert find_sampler(model) is None


def test_new_data_is_read_and_checked():
    model = build(log_densities(30, 4))
    pm.set_data({"w_log_density": OWNED}, model=model)
    assert_mean(draw(model).posterior["w"], (COUNTS + 1) / 16)

    probabilities, y = class_probabilities(30, 3, 3)
    model = build(probabilities, y, pool="sharpened")
    pm.set_data({"w_y": y + 5}, model=model)
    with pytest.raises(ValueError, match="class positions"):
        draw(model)
    pm.set_data({"w_probabilities": probabilities[:9]}, model=model)
    with pytest.raises(ValueError, match="9 rows, but `y` has 30"):
        draw(model)


def test_the_trace_is_complete_and_the_same_on_any_number_of_cores():
    with build(OWNED, members=list("abcd"), dims="member") as model:
        pm.Deterministic("first", model["w"][0])
    one, two = (draw(model, draws=200, cores=cores) for cores in (1, 2))
    np.testing.assert_array_equal(one.posterior["w"], two.posterior["w"])
    np.testing.assert_allclose(one.posterior["first"], one.posterior["w"].sel(member="a"))
    assert not np.array_equal(*one.posterior["w"].values)
    assert {"lp", "acceptance_rate", "diverging"} <= set(one.sample_stats.data_vars)


def test_too_few_draws_warn():
    with pytest.warns(ConvergenceWarning, match="effective sample size of 'w'"):
        inference.sample(build(OWNED), draws=20, random_seed=0)


def test_a_long_run_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("bmc_ppl.inference._core.chains.SECONDS_BEFORE_PROGRESS_BAR", 0)
    inference.sample(build(OWNED), draws=5000, random_seed=0)
    assert "Sampling 4 chains" in capsys.readouterr().out


def test_an_unknown_option_raises():
    with build(OWNED), pytest.raises(TypeError, match="typo"):
        inference.SimplexStep(typo=1)


def test_a_step_in_a_nested_model_sees_the_models_around_it():
    with pm.Model() as outer:
        with pm.Model("inner") as inner:
            w = models.combination("w", OWNED)
        pm.Potential("extra", 5 * w[0])
    with pytest.raises(ValueError, match="NUTS will sample them"):
        inference.SimplexStep(model=inner)
    assert find_sampler(outer) is None


def test_a_transform_that_cuts_the_support_is_never_ignored():
    model, transforms = build(**problems()["geometric"]), pm.distributions.transforms
    ordered = transforms.Chain([transforms.simplex, transforms.ordered])
    for name, transform in {"w": ordered, "w_sharpness": transforms.Interval(1, 2)}.items():
        assert find_sampler(pm.model.transform.change_value_transforms(model, {name: transform})) is None


@pytest.mark.parametrize("reads", ["w_sigma", "w", "w_observed"])
def test_members_that_read_a_variable_are_not_data(reads):
    model = build(**problems()["normal"])
    if reads == "w_observed":
        with model:
            models.combination("v", pt.stack([-(model[reads] ** 2), -abs(model[reads])], axis=1))
    else:
        model = pm.do(model, {"w_means": model["w_means"].get_value() * model[reads].max()})
    assert find_sampler(model) is None


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float32"])
def test_narrow_data_gives_the_density_of_its_values(dtype):
    rng = np.random.default_rng(0)
    arrays = {"predictions": (40, 3), "y": 40, "row_weights": 40, "concentration": 3}
    arrays = {
        key: rng.integers(0 if dtype == "uint8" or key[0] in "rc" else -120, 120, shape) + (key[0] == "c")
        for key, shape in arrays.items()
    }
    narrow = build(**{key: pytensor.shared(x.astype(dtype)) for key, x in arrays.items()}, noise="normal")
    ours, expected = (draw(model, draws=20, tune=0) for model in (narrow, build(**arrays, noise="normal")))
    np.testing.assert_allclose(ours.sample_stats["lp"], expected.sample_stats["lp"], rtol=1e-9)


def test_single_precision_gives_the_same_posterior():
    arguments = problems()["sharpened"]
    with pytensor.config.change_flags(floatX="float32"), build(**arguments) as model:
        assert_lp_is_the_models(model, tolerance=1e-3)
        step, point, draws = inference.SimplexStep(rng=0), model.initial_point(), []
        for _ in range(1000):
            point, _ = step.step(point)
            draws.append(point["w_offsets"])
    assert {values.dtype.name for values in point.values()} == {"float32"}
    assert_same_moments([draws[50:]], draw(build(**arguments)).posterior["w_offsets"])


def test_predictions_use_a_fixed_parameter_and_never_guess_a_missing_one():
    probabilities, y = class_probabilities(40, 3, 3)
    model = build(probabilities, y, pool="geometric", offset_scale=1.0)
    trace = draw(pm.do(model, {"w_sharpness": 3.0, "w_offsets": np.arange(3.0)}), draws=5)
    expected = class_pool("geometric", probabilities, trace.posterior["w"].values, None, 3.0, np.arange(3))
    np.testing.assert_allclose(PoolDraws.from_trace(trace, "w", "geometric").predict(probabilities), expected)
    with pytest.raises(ValueError, match="no 'w_sharpness'"):
        PoolDraws.from_trace(trace.drop_nodes("constant_data"), "w", "geometric")
    with pytest.raises(ValueError, match="`sharpness` must be positive"):
        draw(pm.do(model, {"w_sharpness": -1.0}))


@pytest.mark.parametrize(
    ("pool", "dropped"), [("sharpened", "offsets"), ("student", "noise_trend"), ("student", "slope")]
)
def test_a_parameter_that_var_names_dropped_is_not_taken_for_one_that_is_left_out(pool, dropped):
    trace = draw(build(**problems()[pool]), draws=5)
    del trace["posterior"][f"w_{dropped}"]
    with pytest.raises(ValueError, match=f"no 'w_{dropped}'"):
        PoolDraws.from_trace(trace, "w", pool)


def test_steps_are_chosen_for_a_large_combination_and_sample_the_whole_model():
    counts = 1000 * COUNTS
    with pm.Model() as model:
        concentration = pm.LogNormal("concentration", 0, 1)
        models.combination("w", OWNED.repeat(1000, axis=0), concentration=concentration)
        pm.Normal("y", pm.Normal("mean"), observed=[1.0, 3.0, 2.0])
        steps = choose_steps(model)
        assert [type(step) for step in steps] == [inference.SimplexStep, pm.NUTS]
        posterior = pm.sample(700, tune=300, chains=1, step=steps, random_seed=0, quiet=True).posterior
    alpha = np.exp(np.linspace(-5, 5, 500))
    evidence = (gammaln(alpha + counts[:, None]) - gammaln(alpha)).sum(0) + gammaln(4 * alpha)
    mass = softmax(evidence - gammaln(4 * alpha + counts.sum()) + stats.norm.logpdf(np.log(alpha)))
    assert_mean(np.log(posterior["concentration"]), mass @ np.log(alpha))
    assert_mean(posterior["w"], ((alpha + counts[:, None]) / (4 * alpha + counts.sum())) @ mass)
    assert_mean(posterior["mean"], 1.5)


LARGE = np.zeros((10_000, 4))
LEFT_TO_NUTPIE = {
    "few rows": lambda: models.combination("w", OWNED),
    "learnt members": lambda: models.combination("w", LARGE + pm.Normal("shift", shape=4)),
    "varying": lambda: models.combination("w", LARGE, varying={"x": np.arange(10_000)}),
    "read elsewhere": lambda: pm.Potential("extra", models.combination("w", LARGE)[0]),
    "many unknowns": lambda: (models.combination("w", LARGE), pm.Normal("many", shape=500)),
    "much data": lambda: (models.combination("w", LARGE), pm.Normal("y", observed=np.zeros(100_000))),
    "bad data": lambda: (models.combination("w", LARGE), pm.set_data({"w_log_density": LARGE + np.inf})),
}


@pytest.mark.parametrize("case", LEFT_TO_NUTPIE)
def test_other_models_are_left_to_nutpie(case):
    with pm.Model() as model:
        pm.Normal("own")
        LEFT_TO_NUTPIE[case]()
    assert choose_steps(model) == []
