import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy.special import softmax

from bmc_ppl import inference, models
from bmc_ppl.inference._averaging.adaptive import adaptive_search
from bmc_ppl.inference._averaging.enumeration import recognise_finite
from bmc_ppl.inference._averaging.votes import correct_by_votes, find_contests
from bmc_ppl.models._averaging import class_noise_log_likelihood
from bmc_ppl.models._core.symbolic import UNCOMPILED
from tests.monte_carlo import assert_mean


def build(*args, **kwargs):
    with pm.Model() as model:
        models.averaging("w", *args, **kwargs)
    return model


def right_on(correct, rows=100, classes=2):
    """Members that vote for class 0, the truth, on their first rows, and otherwise for class 1."""
    votes = np.arange(rows)[:, None] >= np.array(correct)
    return np.eye(classes)[votes.astype(int)], np.zeros(rows, dtype=int)


def random_votes(seed, rows=40, members=4, classes=3):
    """Probabilities in quarters, so that ties are common and exact."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    leaning = (1 + 1.5 * np.eye(classes)[y])[:, None] / (classes + 1.5)
    mask = rng.random((rows, members)) < (0.6 if seed % 2 else 1)
    return rng.multinomial(4, leaning, (rows, members)) / 4, y, mask, rng.integers(4, size=rows).astype(float)


def slow_counts(votes, probabilities, y, counts):
    right = np.einsum("em,rmk->erk", votes, probabilities).argmax(axis=2) == y
    return right @ (counts * probabilities.any(axis=(1, 2)))


def test_95_rows_in_100_is_seventeen_times_likelier_than_94():
    better, worse = recognise_finite(build(*right_on([95, 94]))).mean_weights()
    assert better / worse == pytest.approx(17.2, abs=0.05)
    likelihood = np.exp(class_noise_log_likelihood(np.array([95, 94]), 100, 2))
    np.testing.assert_allclose(likelihood, [2.39e-9, 1.39e-10], rtol=5e-3)


def test_a_perfect_member_wins_and_tied_members_share():
    np.testing.assert_allclose(
        recognise_finite(build(*right_on([100, 100, 90]))).mean_weights(), [0.5, 0.5, 0], atol=1e-12
    )


def test_members_that_are_mostly_wrong_never_gain_by_it():
    assert recognise_finite(build(*right_on([40, 30], classes=10))).mean_weights()[0] > 0.999
    np.testing.assert_allclose(recognise_finite(build(*right_on([40, 0, 50]))).mean_weights(), 1 / 3)
    for classes in (2, 3, 20):
        assert (np.diff(class_noise_log_likelihood(np.arange(101), 100, classes)) > -1e-9).all()


def test_a_member_gains_nothing_from_being_scored_on_fewer_rows():
    probabilities, y = right_on([90, 90])
    mask = np.column_stack([np.ones(100), np.arange(100) % 2])
    np.testing.assert_allclose(recognise_finite(build(probabilities, y, mask=mask)).mean_weights(), 0.5)


@pytest.mark.parametrize("seed", range(12))
def test_the_grid_counts_equal_numpys(seed):
    members = 1 + seed % 6
    probabilities, y, mask, counts = random_votes(seed, members=members, classes=2 + seed % 4)
    probabilities *= mask[..., None]
    grid = np.array(list(itertools.product([1, 2, 3], repeat=members)))
    fast = correct_by_votes(find_contests(probabilities, y, counts, 1, 3), 1, 3)
    np.testing.assert_array_equal(fast, slow_counts(grid, probabilities, y, counts))


@pytest.mark.parametrize("over", ["members", "grid"])
def test_the_enumeration_is_the_models_own_density(over):
    probabilities, y, mask, counts = random_votes(1, rows=15)
    mask[:, 0] = False
    model = build(probabilities, y, over=over, mask=mask, row_weights=counts)
    sampler, logp = recognise_finite(model), model.compile_logp(mode="FAST_COMPILE")
    values, weights = sampler.candidates(np.arange(len(sampler.posterior)))
    density = [logp({model.free_RVs[0].name: value}) for value in values]
    np.testing.assert_allclose(sampler.log_density, density)
    trace = inference.sample(model, random_seed=0, compute_convergence_checks=False)
    exact = softmax(density) @ weights
    np.testing.assert_allclose(sampler.mean_weights(), exact)
    error = np.sqrt(softmax(density) @ (weights - exact) ** 2 / 4000)
    np.testing.assert_array_less(np.abs(trace.posterior["w"].mean(["chain", "draw"]) - exact), 4.5 * error)
    assert len(az.summary(trace, var_names="w", kind="stats")) == 4


def test_whole_row_weights_are_repeated_rows():
    probabilities, y, _, counts = random_votes(0)
    copies = np.repeat(np.arange(len(y)), counts.astype(int))
    for over in ("members", "grid"):
        weighted = recognise_finite(build(probabilities, y, over=over, row_weights=counts))
        np.testing.assert_allclose(
            weighted.posterior, recognise_finite(build(probabilities[copies], y[copies], over=over)).posterior
        )


def test_new_data_is_honoured_and_any_other_edit_leaves_the_enumeration():
    model = build(*right_on([95, 80]))
    probabilities, y = right_on([20, 49], rows=50)
    pm.set_data({"w_probabilities": probabilities, "w_y": y}, model=model)
    assert recognise_finite(model).mean_weights()[1] > 0.999
    assert recognise_finite(model.copy()).mean_weights()[1] > 0.999
    assert recognise_finite(pm.observe(model, {"w_observed": 1 - y})) is None
    with model:
        pm.Potential("taste", model["w"][0])
    assert recognise_finite(model) is None
    assert recognise_finite(build(*right_on([90] * 15), over="grid")) is None


def test_pymcs_own_sampler_agrees_and_the_likelihood_is_pointwise():
    model = build(*random_votes(2, rows=12, members=3)[:2], over="grid")
    options = {"model": model, "progressbar": False, "compile_kwargs": {"mode": UNCOMPILED}}
    trace = pm.sample(1500, tune=200, chains=2, cores=1, random_seed=0, **options)
    assert_mean(trace.posterior["w"], recognise_finite(model).mean_weights())
    pm.compute_log_likelihood(trace, **options)
    assert trace.log_likelihood["w_observed"].shape == (2, 1500, 12)


def test_the_adaptive_search_follows_table_iii():
    probabilities, y, mask, counts = random_votes(1)
    model = build(probabilities, y, over="simplex", mask=mask, row_weights=counts)
    trace, mean = adaptive_search(model, draws=50, random_seed=0)

    rng, alpha, tried = np.random.default_rng(0), np.ones(4), []
    probabilities = probabilities * mask[..., None]
    for _ in range(3**9):
        batch = rng.standard_gamma(alpha, (3, 4))
        tried.append(batch := batch / batch.sum(axis=1, keepdims=True))
        alpha = alpha + batch[slow_counts(batch, probabilities, y, counts).argmax()]
    tried = np.concatenate(tried)
    rows = counts @ mask.any(axis=1)
    likelihood = class_noise_log_likelihood(slow_counts(tried, probabilities, y, counts), rows, 3)
    assert len(tried) == 59_049
    np.testing.assert_allclose(trace["search"]["alpha"][0, -1], alpha)
    np.testing.assert_allclose(mean, softmax(likelihood) @ tried)
    assert np.isnan(az.rhat(trace)["w"]).all()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="`over`"):
        build(*right_on([1]), over="all")
    with pytest.raises(ValueError, match="`predictions`"):
        build(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="`noise_trend` needs"):
        build(*right_on([1]), noise_trend=0.5)


@pytest.mark.parametrize("over", ["members", "grid"])
@pytest.mark.parametrize(("floats", "integers"), [("float32", "int8"), ("float64", "uint8")])
def test_the_enumeration_is_the_density_of_a_nested_model_in_any_dtype(over, floats, integers):
    probabilities, y, mask, counts = random_votes(3, rows=30, members=3)
    with pytensor.config.change_flags(floatX=floats), pm.Model() as model, pm.Model("inner"):
        given = (probabilities.astype("float16"), y.astype(integers), (40 * counts).astype(integers), mask)
        probabilities, y, counts, mask = (pytensor.shared(value) for value in given)
        models.averaging("w", probabilities, y, over=over, mask=mask, row_weights=counts)
        sampler, logp = recognise_finite(model), model.compile_logp(mode="FAST_COMPILE")
        posterior = inference.sample(model, draws=5, compute_convergence_checks=False).posterior
    values, _ = sampler.candidates(np.arange(len(sampler.posterior)))
    density = [logp({model.free_RVs[0].name: value}) for value in values]
    np.testing.assert_allclose(sampler.log_density, density, rtol=1e-6)
    assert {name: x.dtype for name, x in posterior.items()} == {x.name: x.dtype for x in model.unobserved_RVs}
