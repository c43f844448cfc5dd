"""The pool of quantiles."""

import numpy as np
import pymc as pm
import pytest
from scipy.optimize import minimize
from scipy.special import ndtri, softmax

from bmc_ppl import inference, models
from bmc_ppl.inference._combination import PoolDraws
from tests.monte_carlo import assert_mean

LEVELS = np.array([0.05, 0.2, 0.4, 0.7, 0.9])
QUIET = {"random_seed": 0, "progressbar": False, "compute_convergence_checks": False}


def forecasts(rows, rng, members=3, uneven=0.0):
    """Members whose centres err by different amounts, on rows whose size varies by ``uneven``."""
    size = np.exp(uneven * rng.normal(size=rows))
    centres = rng.normal(size=(rows, members)) * [0.5, 0.7, 0.9][:members]
    return 100 + (centres[..., None] + ndtri(LEVELS)) * size[:, None, None], 100 + rng.normal(
        size=rows
    ) * size


def losses(quantiles, y, weights, spread, rounding=0.0):
    """Each row's mean pinball loss, the slow and obvious way. Weights are (rows, members)."""
    mean = (np.sort(quantiles) * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    centre = mean[:, 2:3] + (mean[:, 3:4] - mean[:, 2:3]) / 3
    error = y[:, None] - centre - spread * (mean - centre)
    return ((LEVELS - 0.5) * error + np.hypot(error, rounding) / 2).mean(axis=1)


def build(quantiles, y, **options):
    with pm.Model() as model:
        models.combination("q", quantiles, y, levels=LEVELS, **options)
    return model


def test_the_sampler_and_the_model_have_the_exact_posterior():
    rng = np.random.default_rng(0)
    quantiles, y = forecasts(40, rng, members=2)
    quantiles[:5] = quantiles[:5, :, ::-1]
    mask, counts = rng.random((40, 2)) < [1, 0.7], rng.integers(3, size=40)
    model = build(quantiles, y, mask=mask, row_weights=counts)
    scale, rounding = (model[name].get_value() for name in ("q_loss_scale", "q_rounding"))

    def likelihood(weight, spread):
        return -counts @ losses(quantiles, y, mask * [weight, 1 - weight], spread, rounding) / scale

    point = {"q_simplex__": np.log([3.0]) / 2, "q_spread_log__": np.log(1.2)}
    logp = model.compile_logp(model.observed_RVs, mode="FAST_COMPILE")(point)
    assert logp == pytest.approx(likelihood(0.75, 1.2))

    weights, logs = np.meshgrid((np.arange(50) + 0.5) / 50, np.linspace(-1.5, 1.5, 50))
    exact = softmax(np.vectorize(likelihood)(weights, np.exp(logs)) - (logs / 0.5) ** 2 / 2)
    trace = inference.sample(model, **QUIET)
    assert trace.posterior.attrs["inference_library"] == "bmc_ppl"
    for power in (1, 2):
        assert_mean(trace.posterior["q"][..., 0] ** power, (exact * weights**power).sum())
        assert_mean(np.log(trace.posterior["q_spread"]) ** power, (exact * logs**power).sum())
    assert (np.diff(PoolDraws.from_trace(trace, "q", "quantiles").predict(quantiles)) >= 0).all()


def test_varying_weights_find_where_each_member_rules():
    rng = np.random.default_rng(0)
    quantiles, y = forecasts(300, rng, members=2)
    x = rng.normal(size=300)
    quantiles[np.arange(300), (x > 0).astype(int)] += 3
    varying = models.Varying({"x": x})
    model = build(quantiles, y, varying=varying)
    trace = inference.sample(model, draws=100, chains=1, **QUIET)
    assert trace.posterior.attrs["inference_library"] == "bmc_ppl"
    local = PoolDraws.from_trace(trace, "q", "quantiles", varying).mean_weights({"x": [-1.5, 1.5]}, 2)
    np.testing.assert_allclose(local[:, 0], [0, 1], atol=0.05)


@pytest.mark.parametrize("uneven", [0.0, 0.8])
def test_intervals_cover_the_best_weights(uneven):
    rng = np.random.default_rng(0)
    many = forecasts(20_000, rng, uneven=uneven)
    best = minimize(lambda p: losses(*many, softmax([0, *p[:2]])[None], p[2]).mean(), [-0.5, -1, 1]).x
    covered = []
    for _ in range(40):
        model = build(*forecasts(300, rng, uneven=uneven))
        draws = inference.sample(model, draws=400, tune=50, chains=1, **QUIET).posterior["q"][0].to_numpy()
        covered += list(abs((draws < softmax([0, *best[:2]])).mean(axis=0) - 0.5) < 0.45)
    assert 0.8 <= np.mean(covered) <= 0.95


def test_new_observations_have_the_pooled_quantiles():
    model = build(*forecasts(10, np.random.default_rng(0), members=2), spread_scale=0)
    shape = np.array([0.0, 0, 1, 3, 10])
    pm.set_data({"q_quantiles": np.tile([shape, 3 * shape], (20_000, 1, 1)), "q_y": np.zeros(20_000)}, model)
    draws = pm.draw(
        pm.do(model, {"q": np.array([0.5, 0.5])})["q_observed"], random_seed=0, mode="FAST_COMPILE"
    )
    np.testing.assert_allclose((draws[:, None] <= 2 * shape[1:]).mean(axis=0), LEVELS[1:], atol=0.01)
    assert draws.min() == 0 and draws.max() > 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"levels": LEVELS[::-1]}, "must increase"),
        ({"levels": 100 * LEVELS}, "between 0 and 1"),
        ({"levels": LEVELS[1:]}, r"\(rows, members, 4\)"),
        ({"levels": None}, "quantiles need `levels`"),
        ({"noise": "normal"}, "not probabilities or quantiles"),
        ({"loss_scale": 0}, "must be a positive number"),
        ({"y": None}, "`y` is needed"),
    ],
)
def test_what_cannot_work_says_why(change, message):
    quantiles, y = forecasts(10, np.random.default_rng(0))
    with pm.Model(), pytest.raises(ValueError, match=message):
        models.combination("q", quantiles, **{"y": y, "levels": LEVELS} | change)
