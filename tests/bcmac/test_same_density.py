"""The kernels' densities against PyMC's, on models as other people write them."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest

from bmc_ppl import inference, models
from bmc_ppl.inference._bcmac import choose_steps, recognise
from bmc_ppl.inference._bcmac.scale_kernel import _log_density
from bmc_ppl.models._core import weighted
from tests.monte_carlo import assert_mean

RNG = np.random.default_rng(0)
X, BASIS = RNG.uniform(0, 6, 30), RNG.integers(0, 100, (30, 3))
Y = np.sin(X) + 2 + RNG.normal(0, 0.3, 30)
DTYPES = ["int8", "uint8", "int16", "int32", "int64", "float32"]


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def assert_quadratic(model, names, posterior, point=None, rtol=1e-6):
    """The model's log density falls away from the posterior's mean as that normal's does."""
    point, logp = point or model.initial_point(), model.compile_logp()
    ends = np.cumsum([point[name].size for name in names])[:-1]

    def at(weights):
        parts = zip(names, np.split(weights, ends), strict=True)
        return logp(point | {n: part.reshape(point[n].shape).astype(point[n].dtype) for n, part in parts})

    root = np.linalg.cholesky(posterior.covariance())
    for z in 3 * np.random.default_rng(1).normal(size=(3, len(root))):
        assert at(posterior.mean + root @ z) - at(posterior.mean) == pytest.approx(-z @ z / 2, rel=rtol)


def assert_both_kernels(model, name="w", **options):
    assert_quadratic(model, [name], recognise(model).posterior, **options)
    assert_quadratic(model, [name], inference.KalmanStep(model[name], model=model)._posterior({}), **options)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_of_number_whose_square_would_overflow(dtype, sparse):
    top = {"int8": 120, "uint8": 250, "int16": 1000}.get(dtype, 100_000)
    rng = np.random.default_rng(0)

    def data(name, *shape):
        return pytensor.shared(rng.integers(top // 2 + 1, top + 1, shape).astype(dtype), name)

    with pm.Model() as model:
        w = pm.Normal("w", data("mean", 200), data("scale", 200))
        columns = rng.integers(-100, 100, (30, 2)).astype("int8")
        linear = (w[columns] * data("values", 30, 2)).sum(axis=1) if sparse else data("basis", 30, 200) @ w
        mu = data("offset", 30) - data("slope", 30) * linear / top**2
        likelihood = pm.Normal.dist(mu, data("sigma", 30))
        twice = weighted(weighted(likelihood, data("a", 30)), data("b", 30) / top**2)
        model.register_rv(twice, "y", observed=data("observed", 30).get_value())
    # PyMC itself works in single precision on these.
    assert_both_kernels(model, rtol=1e-3)


@pytest.mark.parametrize(
    ("mean", "sigma", "observed"),
    [((30,), (2, 1), (2, 30)), ((30, 1), (4,), (30, 4)), ((5, 6), (6,), (2, 5, 6))],
)
@pytest.mark.parametrize("tiled", [False, True])
def test_shapes_broadcast_as_in_pymc(mean, sigma, observed, tiled):
    with pm.Model() as model:
        mu = models.bcmac("f", X, scale=1.0) if tiled else BASIS @ pm.Normal("f_weights", shape=3)
        mu = mu if mean == (30,) else mu.reshape(mean)
        pm.Normal("y", mu, 1 + RNG.random(sigma), observed=RNG.normal(size=observed))
    assert_both_kernels(model, "f_weights")


def test_observed_data_of_another_length_is_refused():
    with pm.Model():
        models.bcmac("f", X, Y)
        for inputs, y in ((X[:1], Y), (X, Y[:1]), (X[:5], Y)):
            pm.set_data({"f_X": inputs, "f_y": y})
            with pytest.raises(ValueError, match="'f_observed' has the shape"):
                inference.sample()


def test_single_precision():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        models.bcmac("f", X, Y, mean=pm.Normal("level"))
        assert {rv.dtype for rv in model.basic_RVs} == {"float32"}
        step = inference.KalmanStep([model["f_weights"], *model.free_RVs[:2], model["f_sigma"]])
        point, _ = step.step(model.initial_point())
        assert {value.dtype.name for value in point.values()} == {"float32"}
        assert_quadratic(model, ["f_weights", "level"], step._posterior(point), point, rtol=1e-3)


def test_the_step_conditions_on_the_gaps_of_masked_data():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", BASIS @ pm.Normal("w", shape=3), 2.0, observed=np.where(X > 5, np.nan, Y))
    assert recognise(model) is None
    point = model.initial_point()
    point["y_unobserved"] = 10 * X[X > 5]
    assert_quadratic(model, ["w"], inference.KalmanStep(model["w"], model=model)._posterior(point), point)


@pytest.mark.parametrize("fault", ["scale", "sigma", "width", "counts", "basis"])
def test_what_has_no_density_in_pymc_is_refused(fault):
    def data(name, value):
        return pm.Data(name, value * (1 if name != fault else np.inf if name == "basis" else -1))

    with pm.Model() as model:
        w = pm.Normal("w", 0, data("scale", 1.0), shape=3)
        sigma = pm.HalfNormal("noise", data("width", 1.0)) * data("sigma", 1.0)
        likelihood = pm.Normal.dist(data("basis", BASIS + 1.0) @ w, sigma)
        model.register_rv(weighted(likelihood, data("counts", X)), "y", observed=Y)
        with np.errstate(invalid="ignore"), pytest.raises(ValueError, match=r"positive|finite"):
            inference.sample()


def test_a_step_in_a_nested_model_sees_the_outer_one():
    with pm.Model() as outer:
        level = pm.Normal("level", 3)
        with pm.Model("inner") as inner:
            models.bcmac("f", X, Y, mean=level, scale=1.0, sigma=1.0)
            posterior = inference.KalmanStep(inner["f_weights"])._posterior(outer.initial_point())
        assert_quadratic(outer, ["inner::f_weights"], posterior)
        pm.Normal("more", inner["f_weights"].sum(), observed=1.0)
    with pytest.raises(ValueError, match=r"'more' reads .* from outside"):
        inference.KalmanStep(inner["f_weights"], model=inner)


def test_the_step_rejects_an_unknown_keyword():
    with pm.Model(), pytest.raises(TypeError, match="typo"):
        inference.KalmanStep(pm.Normal("w", shape=2), typo=1)


def test_the_compiled_sampler_reads_pymc_dims_data():
    with pm.Model(coords={"row": range(30)}) as model:
        models.bcmac("f", pmd.Data("x", X, dims=("row",)), pmd.Data("y", Y, dims=("row",)), scale=1, sigma=1)
    assert_both_kernels(model, "f_weights")


PRIORS = {
    "half-normal": lambda name: pm.HalfNormal(name, np.int8(100)) / 50,
    "exponential": lambda name: pm.Exponential(name, 3),
    "gamma": lambda name: 2 * pm.Gamma(name, 2.5, 3),
    "inverse gamma": lambda name: pm.InverseGamma(name, 3, 2),
}


@pytest.mark.parametrize("prior", PRIORS)
def test_the_scales_density_is_the_models_with_the_weights_integrated_out(prior):
    with pm.Model() as model:
        scale, sigma = PRIORS[prior]("scale"), PRIORS[prior]("sigma") * (1 + X)
        models.bcmac("f", X, Y, scale=scale, sigma=sigma, row_weights=np.arange(30) % 3)
    sampler, step = recognise(model), inference.KalmanStep(model["f_weights"], model=model)
    logp, differences = model.compile_logp(), []
    for position in RNG.normal(size=(3, 2)):
        point = {"scale_log__": np.array(position[0]), "sigma_log__": np.array(position[1])}
        given = step._posterior(point)
        marginal = logp(point | {"f_weights": given.mean}) + np.linalg.slogdet(given.covariance())[1] / 2
        differences.append(marginal - _log_density(position, sampler.priors, *sampler.collapsed.sums))
    assert np.ptp(differences) < 1e-6


def test_normal_variables_that_add_to_the_mean_are_drawn_together():
    with pm.Model() as model:
        level, other = pm.Normal("level", 1, 2), pm.Normal("other", 1)
        slopes = pm.MvNormal("slopes", np.ones(3), np.eye(3) + 0.5)
        second = models.bcmac("g", BASIS[:, 0], tiles=2, scale=0.5)
        models.bcmac("f", X, Y, mean=level + BASIS @ slopes / 100 - pt.exp(other) * second + X)
        pm.Normal("survey", level, 0.5, observed=[1.0, 2.0])
        names = ["f_weights", "level", "slopes", "g_weights"]
        point = model.initial_point()
        assert_quadratic(model, names, inference.KalmanStep([model[n] for n in names])._posterior(point))
    with pm.Model():
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Normal("y", a * b * X, observed=Y)
        with pytest.raises(ValueError, match="not linear-Gaussian together"):
            inference.KalmanStep([a, b])


def test_the_step_on_an_intercept_and_both_scales_agrees_with_quadrature():
    with pm.Model() as model:
        level = pm.Normal("level", 0, 2)
        models.bcmac("f", X, Y, mean=level, scale=pm.Gamma("scale", 2, 2), sigma=pm.HalfNormal("sigma"))
        step = inference.KalmanStep([model["f_weights"], *model.free_RVs[:3]], rng=0)
    point, path = model.initial_point(), []
    for _ in range(2000):
        point, _ = step.step(point)
        path.append([point["level"], np.exp(point["scale_log__"]), np.exp(point["sigma_log__"])])
    basis = models.Tiling.from_data(X, smooth=True).basis(X).toarray()
    scale, sigma = (g.ravel() for g in np.meshgrid(np.linspace(0.1, 3.5, 50), np.linspace(0.1, 0.8, 40)))
    covariance = 4 + np.multiply.outer(scale**2, basis @ basis.T) + np.multiply.outer(sigma**2, np.eye(30))
    solved = np.linalg.solve(covariance, Y)
    density = scale * np.exp(-2 * scale - (sigma**2 + solved @ Y + np.linalg.slogdet(covariance)[1]) / 2)
    exact = np.c_[4 * solved.sum(axis=1), scale, sigma].T @ density / density.sum()
    assert_mean(np.array(path)[None, 50:], exact)


def beside(rows, mean=lambda x: pm.Normal("level") + pm.Normal("slope") * x, **options):
    x = np.linspace(0, 6, rows)
    with pm.Model() as model:
        models.bcmac("f", x, np.sin(x), mean=mean(x), **{name: make() for name, make in options.items()})
    return model


def test_the_step_is_chosen_where_it_pays_if_it_can_draw_all_of_the_mean():
    def chosen(model):
        return {value.name for step in choose_steps(model) for value in step.vars}

    normals = {"f_weights", "level", "slope", "f_scale_log__"}
    assert chosen(beside(20_000)) == normals | {"f_sigma_log__"}
    assert chosen(beside(20_000, sigma=lambda: pm.LogNormal("sigma"))) == normals
    assert not chosen(beside(30, sigma=lambda: pm.LogNormal("sigma")))
    assert not chosen(beside(1000, tiles=lambda: 400))
    assert not chosen(beside(20_000, lambda x: pt.exp(-pm.Normal("rate") * x)))
    assert not chosen(beside(20_000, lambda x: pm.StudentT("level", nu=3)))
    with pm.Model() as counts:
        pm.Poisson("y", pt.exp(models.bcmac("f", X)), observed=BASIS[:, 0])
    assert not chosen(counts) and not chosen(pm.Model())
