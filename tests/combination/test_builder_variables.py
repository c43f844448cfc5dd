"""`combination` and `averaging` on the user's own variables."""

import arviz as az
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from scipy import stats
from scipy.special import logsumexp

from bmc_ppl import models
from bmc_ppl.inference._combination.prediction import PoolDraws
from bmc_ppl.models._core.symbolic import UNCOMPILED
from tests.pools import build, class_pool, draw, problems

QUIETLY = {"progressbar": False, "compile_kwargs": {"mode": UNCOMPILED}}
PROBLEMS = problems(rows=12)
PROBABILITIES, CLASSES = (PROBLEMS["geometric"][key] for key in ("predictions", "y"))
COORDS = {"obs": range(12), "expert": list("abcd"), "label": list("xyz")}


def some_point(model, seed=0):
    rng, start = np.random.default_rng(seed), model.initial_point()
    return {name: 0.5 * rng.standard_normal(start[name].shape) for name in sorted(start)}


def log_density(model, point):
    return model.compile_logp(mode=UNCOMPILED)(point)


@pytest.mark.parametrize(
    ("pool", "given_as"), list(zip(PROBLEMS, ["data", "dims", "data", "dims", "data", "dims"], strict=True))
)
def test_variables_give_the_density_that_arrays_give(pool, given_as):
    arguments = {**PROBLEMS[pool], "varying": {"x": np.arange(12)} if pool in ("linear", "normal") else None}
    axes = {"predictions": tuple(COORDS), "mask": ("obs", "expert"), "y": ("obs",), "row_weights": ("obs",)}
    with pm.Model(coords=COORDS) as model:
        variables = {}
        for key in axes.keys() & arguments.keys():
            dims = axes[key][: arguments[key].ndim]
            container = pm.Data if given_as == "data" else pmd.Data
            variables[key] = container(key, arguments[key].T * 1, dims=dims[::-1])
        weights = models.combination("w", **{**arguments, **variables}, dims=("obs", "expert"))
    assert getattr(weights.type, "dims", None) == (("expert",) if given_as == "dims" else None)
    assert model.named_vars_to_dims["w_observed"][0] == "obs"
    point = some_point(model)
    assert log_density(model, point) == pytest.approx(log_density(build(**arguments), point))


def test_a_mixture_of_own_likelihoods_has_the_right_gradient_where_some_are_impossible():
    y = np.array([-2.0, -0.5, 0.0, 0.7, 3.0, 60.0, -1.0])
    mask, counts = np.ones((7, 3), dtype=bool), np.array([1, 2, 1, 0.5, 1, 1, 0])
    mask[3, 0] = mask[6, 0] = False  # nothing then allows the last row, which does not count
    with pm.Model() as model:
        mu, rate = pm.Normal("mu"), pm.LogNormal("rate")
        members = [pm.Normal.dist(mu, 1), pm.Exponential.dist(rate), pm.LogNormal.dist(mu, rate)]
        densities = pt.stack([pm.logp(member, y) for member in members], axis=1)
        models.combination("w", densities, mask=mask, row_weights=counts)

    def by_hand(x):
        mu, rate, logits = x[0], np.exp(x[1]), np.r_[x[2:], -x[2:].sum()]
        members = [stats.norm(mu), stats.expon(scale=1 / rate), stats.lognorm(rate, scale=np.exp(mu))]
        shares = mask * np.exp(logits)
        shares = shares / shares.sum(axis=1, keepdims=True)
        return counts[:6] @ logsumexp(np.transpose([m.logpdf(y) for m in members]), axis=1, b=shares)[:6]

    x = np.array([0.3, -0.2, 0.4, -0.6])
    point, observed = {"mu": x[0], "rate_log__": x[1], "w_simplex__": x[2:]}, model.observedlogp
    outputs = [observed, *pt.grad(pm.pytensorf.rewrite_pregrad(observed), model.value_vars)]
    value, *gradient = model.compile_fn(outputs, inputs=model.value_vars, mode=Mode("py", "fast_run"))(point)
    assert value == pytest.approx(by_hand(x))
    differences = [(by_hand(x + step) - by_hand(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(np.hstack(gradient), differences, rtol=1e-5)


def test_a_weighted_sum_of_a_bcmac_and_a_network_predicts_new_rows():
    x = np.linspace(0, 3, 20)
    with pm.Model() as model:
        inputs = pm.Data("x", x)
        curves = pt.stack([models.bcmac("f", inputs), models.network("g", inputs, hidden=2)], axis=1)
        weights = models.combination("w", curves, np.sin(x), noise="normal", members=["bcmac", "network"])
        pm.Deterministic("mean", curves @ weights)
        prior = pm.sample_prior_predictive(200, random_seed=0, compile_kwargs={"mode": UNCOMPILED}).prior
        pm.set_data({"x": x[:7]})
        new = pm.sample_posterior_predictive(prior.to_dataset(), random_seed=0, predictions=True, **QUIETLY)
    errors = (new.predictions["w_observed"].values - prior["mean"].values[..., :7]) / prior["w_sigma"].values[
        ..., None
    ]
    assert stats.kstest(errors.ravel(), "norm").pvalue > 0.001
    assert model.coords["w_member"] == ("bcmac", "network")


def test_learnt_log_densities_follow_new_rows_into_the_log_likelihood():
    with pm.Model(coords={"component": ["low", "high"]}) as model:
        y = pm.Data("y", [-1.0, 0.0, 2.0])
        mu = pm.Normal("mu", dims="component")
        models.combination(
            "w",
            pm.logp(pm.Normal.dist(mu), y[:, None]),
            dims="component",
            concentration={"high": 2, "low": 1},
        )
        trace = pm.sample_prior_predictive(3, random_seed=0, compile_kwargs={"mode": UNCOMPILED})
        trace["posterior"], new = trace["prior"], np.linspace(-2, 2, 5)
        pm.set_data({"y": new})
        pm.compute_log_likelihood(trace, **QUIETLY)
    mu, weights = (trace.posterior[name].values[0, :, None] for name in ("mu", "w"))
    expected = np.log((weights * stats.norm.pdf(new[:, None], mu)).sum(axis=2))
    np.testing.assert_allclose(trace.log_likelihood["w_observed"][0], expected)
    assert model.rvs_to_values[model["w_observed"]].eval(mode=UNCOMPILED).shape == (5, 0)


def test_a_variable_mask_can_bring_a_prediction_back():
    densities, mask = (PROBLEMS["density"][key] for key in ("predictions", "mask"))
    with pm.Model() as model:
        models.combination("w", densities, mask=pm.Data("counts", mask))
        pm.set_data({"counts": np.ones_like(mask)})
    point = some_point(model)
    assert log_density(model, point) == pytest.approx(log_density(build(densities), point))


def test_class_labels_and_member_names_come_from_the_models_dimensions():
    with pm.Model(coords=COORDS) as model:
        probabilities = pmd.Data("p", PROBABILITIES, dims=tuple(COORDS))
        labels = np.array(COORDS["label"])[CLASSES]
        weights = models.averaging("w", probabilities, labels, dims=tuple(COORDS))
    assert weights.dims == ("expert",)
    with pm.Model() as plain:
        models.averaging("w", PROBABILITIES, CLASSES)
    np.testing.assert_array_equal(draw(model, draws=50).posterior["w"], draw(plain, draws=50).posterior["w"])


@pytest.mark.parametrize("sharpness", [lambda: 2.5, lambda: pm.Data("mine", 2.5)])
def test_a_fixed_sharpness_is_read_back(sharpness):
    with pm.Model() as model:
        models.combination("w", PROBABILITIES, CLASSES, pool="geometric", sharpness=sharpness())
    trace = draw(model, draws=5)
    expected = class_pool("geometric", PROBABILITIES, trace.posterior["w"].values, sharpness=2.5)
    np.testing.assert_allclose(PoolDraws.from_trace(trace, "w", "geometric").predict(PROBABILITIES), expected)


@pytest.mark.parametrize("pool", ["density", "sharpened", "student"])
def test_loo_reads_rows_of_weight_zero_and_rows_that_nobody_predicts(pool):
    model = build(**PROBLEMS[pool])
    assert not PROBLEMS[pool]["row_weights"].all()
    trace = pm.compute_log_likelihood(draw(model, draws=200), model=model, **QUIETLY)
    scores = az.loo(trace, pointwise=True).elpd_i.values
    idle = (PROBLEMS[pool]["row_weights"] == 0) | ~PROBLEMS[pool]["mask"].any(axis=1)
    np.testing.assert_allclose(scores[idle], 0, atol=1e-8)


def test_loo_reads_a_lone_member():
    densities = PROBLEMS["density"]["predictions"][:, :1]
    model = build(densities)
    trace = pm.sample(200, tune=20, chains=1, model=model, nuts_sampler="pymc", random_seed=0, **QUIETLY)
    pm.compute_log_likelihood(trace, model=model, **QUIETLY)
    assert az.loo(trace).elpd == pytest.approx(densities.sum())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda p: {"concentration": pm.Gamma.dist(1, 0.1)}, "`concentration` depends on a random variable"),
        (
            lambda p: {"pool": "geometric", "sharpness": pm.LogNormal.dist()},
            "`sharpness` depends on a random",
        ),
        (lambda p: {"predictions": p * pm.Beta.dist(1, 1)}, "`predictions` depends on a random variable"),
        (lambda p: {"concentration": pm.Gamma("a", 1, 1, shape=3)}, "each of 4 members"),
        (lambda p: {"pool": "geometric", "sharpness": pm.LogNormal("s", shape=2)}, "must be a scalar"),
        (lambda p: {"predictions": p + pm.Normal("logit", 1.0)}, "sum to 1"),
        (lambda p: {"predictions": [p[:, 0], p[:, 1]]}, "pt.stack"),
        (lambda p: {"predictions": pm.Minibatch(p, batch_size=12)}, "Minibatch"),
        (lambda p: {"y": pm.Bernoulli("z", 0.5, shape=12)}, "`y` is observed"),
        (lambda p: {"y": pm.Data("z", CLASSES[:5])}, "each of 12 rows"),
        (lambda p: {"varying": {"x": p[:, 0, 0]}}, "`varying` must hold values"),
        (lambda p: {"predictions": pmd.as_xtensor(p, dims=tuple(COORDS))}, "Say which is which"),
        (lambda p: {"dims": "label"}, "'label' has the length 3"),
        (lambda p: {"dims": ("obs", "obs")}, "different names"),
    ],
)
def test_what_cannot_work_says_why(arguments, message):
    with pm.Model(coords=COORDS) as model:
        probabilities = pm.Data("p", PROBABILITIES)
        with pytest.raises(ValueError, match=message):
            models.combination(
                "w", **{"predictions": probabilities, "y": CLASSES, **arguments(probabilities)}
            )
    assert not any(name.startswith("w") for name in [*model.named_vars, *model.coords])
