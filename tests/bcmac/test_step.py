import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from scipy import special, stats

from bmc_ppl import inference, models
from bmc_ppl.inference._bcmac.sampler import recognise
from bmc_ppl.models._core.row_weights import weighted
from tests.monte_carlo import assert_mean, assert_same_moments

PLAIN = Mode(linker="py", optimizer=None)
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 6, 60)
Y = np.sin(X) + RNG.normal(0, 0.3, 60)
COUNTS = RNG.poisson(1.5, 60).astype(float)
BASIS, GROUP = RNG.normal(size=(60, 4)), RNG.integers(4, size=60)


def tiled(**options):
    with pm.Model() as model:
        models.bcmac("f", X, Y, layers=3, tiles=4, **options)
    return model


@pytest.fixture
def uncompiled():
    with pytensor.config.change_flags(mode=PLAIN):
        yield


def assert_conditional_is_the_models(model, name, step=None):
    """The step's normal density changes with the weights exactly as the model's log density does."""
    rng = np.random.default_rng(1)
    point = {key: rng.normal(0, 0.5, np.shape(value)) for key, value in model.initial_point().items()}
    posterior = (step or inference.KalmanStep(model[name], model=model))._posterior(point)
    logp, precision = model.compile_logp(), np.linalg.inv(posterior.covariance())
    shifts = rng.normal(size=(4, len(posterior.mean)))
    changes = [
        logp(point | {name: posterior.mean + s}) - logp(point | {name: posterior.mean}) for s in shifts
    ]
    np.testing.assert_allclose(changes, [-s @ precision @ s / 2 for s in shifts], rtol=1e-7)


MEANS = {
    "dot": lambda w, a: a + pm.math.dot(BASIS, w),
    "scaled matmul": lambda w, a: pt.exp(a) * (BASIS @ (w * a)) / 3 - X,
    "groups": lambda w, a: pm.Deterministic("mu", a - w[GROUP] + w[0] * X),
    "broadcast": lambda w, a: (w[:1] + BASIS).sum(axis=1) + w.cumsum()[GROUP],
    "gather": lambda w, a: a - a * X * (w[np.c_[GROUP, -1 - GROUP]] * BASIS[:, :2]).sum(axis=1),
    "gather and more": lambda w, a: (w[np.c_[GROUP, GROUP]] * BASIS[:, :2]).sum(axis=1) + w[1],
    "reversed gather": lambda w, a: (w[np.c_[GROUP, GROUP]] * BASIS[:, :2]).sum(axis=1)[::-1],
}


@pytest.mark.parametrize("mean", MEANS)
def test_any_linear_mean_gets_its_exact_conditional(mean, uncompiled):
    with pm.Model() as model:
        a = pm.Normal("a")
        w = pm.MvNormal("w", a + np.arange(4), cov=pt.exp(a) * np.eye(4) + 0.5)
        likelihood = pm.Normal.dist(MEANS[mean](w, a), pt.exp(a * X / 6))
        model.register_rv(weighted(likelihood, COUNTS * pt.exp(a)), "y", observed=Y)
        pm.Normal("second", w[:2], 2.0, observed=[[1.0, 2.0], [0.0, 3.0], [1.0, 1.0]])
    assert_conditional_is_the_models(model, "w")


def test_two_tiled_terms_with_more_weights_than_rows(uncompiled):
    with pm.Model() as model:
        other = models.bcmac("other", BASIS[:, :2])
        with pm.Model("inner"):
            models.bcmac("f", X, Y, mean=other, sigma=np.linspace(0.1, 1, 60), row_weights=COUNTS)
    for name in ("other_weights", "inner::f_weights"):
        assert_conditional_is_the_models(model, name)


def test_the_basis_of_pymcs_hsgp(uncompiled):
    with pm.Model() as model:
        kernel = pm.HalfNormal("height") ** 2 * pm.gp.cov.ExpQuad(1, pm.LogNormal("length"))
        f = pm.gp.HSGP(m=[12], c=2.0, cov_func=kernel).prior("f", X[:, None])
        pm.Normal("y", f, pm.HalfNormal("sigma"), observed=Y)
    assert_conditional_is_the_models(model, "f_hsgp_coeffs")


def test_a_step_follows_new_data_and_pickles(uncompiled):
    model = tiled()
    step = inference.KalmanStep(model["f_weights"], model=model)
    assert_conditional_is_the_models(model, "f_weights", step)
    pm.set_data({"f_X": np.r_[X, X + 1, np.inf], "f_y": np.r_[Y, -Y, 0]}, model)
    assert_conditional_is_the_models(model, "f_weights", step)
    assert_conditional_is_the_models(model, "f_weights", cloudpickle.loads(cloudpickle.dumps(step)))


UNCOVERED = {
    "square": lambda w: pm.Normal("z", w[0] * w[1], observed=0.0),
    "link": lambda w: pm.Normal("z", pt.exp(w[0]), observed=0.0),
    "divisor": lambda w: pm.Normal("z", 1 / w[0], observed=0.0),
    "noise": lambda w: pm.Normal("z", w[0], pt.exp(w[1]), observed=0.0),
    "student": lambda w: pm.StudentT("z", nu=3, mu=w[0], observed=0.0),
    "potential": lambda w: pm.Potential("z", w.sum()),
    "free": lambda w: pm.Laplace("z", w[0], 1),
}


@pytest.mark.parametrize("term", UNCOVERED)
def test_a_term_that_is_not_linear_gaussian_is_refused(term):
    with tiled() as model:
        UNCOVERED[term](model["f_weights"])
        with pytest.raises(ValueError, match="'z' is not linear-Gaussian"):
            inference.KalmanStep(model["f_weights"])
    assert recognise(model) is None


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"sigma": pm.LogNormal("sigma")},
        lambda: {"scale": pm.HalfNormal("scale", pm.HalfNormal("top"))},
        lambda: {"scale": (both := pm.HalfNormal("both")), "sigma": both},
        lambda: {"scale": (both := pm.HalfNormal("both")), "mean": both},
        lambda: {"sigma": 2 + pm.HalfNormal("sigma")},
        lambda: {"mean": pm.Normal("intercept")},
        lambda: {"sigma": (s := pm.HalfNormal("s")), "scale": [1.0, pm.Normal("z", 0, s, observed=1.0)][0]},
    ],
)
def test_the_compiled_sampler_leaves_other_priors_to_nuts(options):
    with pm.Model() as model:
        models.bcmac("f", X, Y, **options())
    assert recognise(model) is None


def test_the_compiled_sampler_reads_copies_and_interventions():
    model = tiled()
    assert recognise(model.copy()) is not None
    fixed = pm.do(model, {"f_scale": 0.4, "f_sigma": 0.3})
    draws = inference.sample(fixed, draws=50, random_seed=0).posterior["f_weights"]
    expected = inference.sample(tiled(scale=0.4, sigma=0.3), draws=50, random_seed=0).posterior["f_weights"]
    np.testing.assert_allclose(draws, expected, atol=1e-6)


@pytest.mark.parametrize("fixed", [{"scale": 0.4}, {"sigma": np.linspace(0.2, 0.6, 60)}])
def test_one_free_scale_agrees_with_quadrature(fixed):
    trace = inference.sample(tiled(**fixed), random_seed=0)
    basis, grid = models.Tiling.from_data(X, 3, 4).basis(X).toarray(), np.linspace(0.02, 2, 300)
    name, width = ("f_sigma", Y.std()) if "scale" in fixed else ("f_scale", Y.std() / 3**0.5)

    def log_density(value):
        scale, sigma = fixed.get("scale", value), fixed.get("sigma", np.full(60, value))
        covariance = scale**2 * basis @ basis.T + np.diag(sigma**2)
        return stats.multivariate_normal(cov=covariance).logpdf(Y - Y.mean()) - (value / width) ** 2 / 2

    assert_mean(trace.posterior[name], special.softmax([log_density(value) for value in grid]) @ grid)


@pytest.fixture(scope="module")
def weighted_model():
    model = tiled(row_weights=COUNTS)
    trace = inference.sample(model, draws=3000, random_seed=0)
    assert trace.posterior.attrs["inference_library"] == "bmc_ppl"
    return model, trace


@pytest.mark.parametrize("kalman", [False, True])
def test_nuts_with_and_without_the_step_agrees_with_the_compiled_sampler(weighted_model, kalman):
    model, compiled = weighted_model
    with model:
        step = inference.KalmanStep(model["f_weights"]) if kalman else None
        trace = pm.sample(1500, tune=400, chains=2, cores=1, step=step, random_seed=0, quiet=True)
    for name in ("f_scale", "f_sigma"):
        assert_same_moments(trace.posterior[name], compiled.posterior[name])
    assert_same_moments(trace.posterior["f_weights"][..., -14:], compiled.posterior["f_weights"][..., -14:])


def test_the_step_with_its_scales_agrees_with_nuts_when_other_variables_move():
    with pm.Model() as model:
        slope = pm.Normal("slope", 1.0, 0.3)
        scale, sigma = pm.HalfNormal("scale", pt.exp(5 * slope - 1)), pm.HalfNormal("sigma")
        mean = slope * BASIS[:, 0]
        models.bcmac("f", X, Y, layers=3, tiles=4, mean=mean, scale=scale, sigma=sigma, row_weights=COUNTS)
        options = {"chains": 2, "cores": 1, "tune": 300, "random_seed": 0, "quiet": True}
        expected = pm.sample(**options).posterior
        found = pm.sample(step=inference.KalmanStep([model["f_weights"], sigma, scale]), **options).posterior
    for name in ("slope", "scale", "sigma", "f_weights"):
        assert_same_moments(found[name], expected[name])


@pytest.mark.parametrize("large", [1.7e9 + 1e7 * X, 2e7 * np.exp(BASIS[:, 1])], ids=["timestamps", "revenue"])
def test_columns_of_very_different_sizes_keep_their_posterior(large):
    basis = np.c_[np.ones(60), BASIS[:, 0], large, np.zeros(60)]
    y = 2 * BASIS[:, 0] + 0.1 * np.random.default_rng(2).standard_normal(60)
    with pm.Model():
        pm.Normal("y", basis @ pm.Normal("w", 0, 5, shape=4), pm.HalfNormal("sigma"), observed=y)
        posterior = inference.sample(random_seed=0).posterior
    assert posterior.attrs["inference_library"] == "bmc_ppl"
    # Least squares on columns of equal length, with a row for each weight's prior at the known noise.
    lengths = np.linalg.norm(basis[:, :3], axis=0)
    ridge = np.r_[basis[:, :3], 0.1 / 5 * np.eye(3)] / lengths
    least_squares, (squares,), *_ = np.linalg.lstsq(ridge, np.r_[y, 0, 0, 0])
    assert_mean(posterior["w"], [*(least_squares / lengths), 0])
    # The priors are nearly flat, which leaves the variance inverse-gamma with the shape 28.
    assert_mean(posterior["sigma"] ** 2, squares / 2 / 27)


@pytest.mark.parametrize("other", ["both", "read elsewhere", "in the mean", "lognormal", "vector"])
def test_a_scale_that_cannot_be_collapsed_is_refused(other):
    with pm.Model():
        scale = pm.LogNormal("scale") if other == "lognormal" else pm.HalfNormal("scale")
        w = pm.Normal("w", scale if other == "in the mean" else 0, scale, shape=4)
        pm.Normal("y", BASIS @ w, scale if other == "both" else 1.0, observed=Y)
        if other == "read elsewhere":
            pm.Normal("more", scale, observed=2.0)
        with pytest.raises(ValueError, match="Leave the others to NUTS"):
            inference.KalmanStep([w, pm.HalfNormal("v", shape=2) if other == "vector" else scale])


def test_beside_the_bootstrap_step_in_spawned_processes():
    with pm.Model() as model:
        w = pm.Normal("w", 0, 2, shape=4)
        pm.Normal("y", BASIS @ w, 0.5, observed=Y)
    with inference.bagged(model) as bagged:
        steps = [inference.BootstrapStep(cycles=1), inference.KalmanStep(bagged["w"])]
        trace = pm.sample(
            1500, tune=4, chains=2, cores=2, mp_ctx="spawn", step=steps, random_seed=0, quiet=True
        )
    counts = np.random.default_rng(0).multinomial(60, np.full(60, 1 / 60), (2, 5000))
    covariance = np.linalg.inv(np.einsum("cdr,ri,rj->cdij", counts, BASIS, BASIS) / 0.25 + np.eye(4) / 4)
    mean = np.einsum("cdij,cdj->cdi", covariance, counts * Y @ BASIS / 0.25)
    spread = np.sqrt(np.einsum("cdii->cdi", covariance))
    assert_same_moments(trace.posterior["w"], np.random.default_rng(1).normal(mean, spread))
