"""The network's kernel against dense algebra, and against a posterior found by importance sampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats

from bmc_ppl.inference._network.algebra import energy, fill_features, fill_gradient, new_workspace
from bmc_ppl.inference._network.chain import Chain
from bmc_ppl.inference._network.kernel import draw_noise, draw_output, move_each_node
from bmc_ppl.inference._network.problem import Problem, curves
from bmc_ppl.inference._network.trajectory import Leapfrog, move_all_nodes, suits_single_precision
from tests.monte_carlo import assert_mean, mean_and_error

UNSCALED = np.array([0.0, 1.0])


def make_problem(x, y, counts, nu, nodes):
    design = np.column_stack([np.ones(len(y)), x])
    by_row = np.array([y, counts, np.ones(len(y)), np.full(len(y), nu)])
    priors = np.full((nodes, design.shape[1]), 1 / 4), np.linspace(0.5, 1, nodes + 1)
    return Problem(design, by_row, *priors, (3.0, 0.6), UNSCALED)


def plain_curves(design, hidden, output):
    return output[..., :1] + (output[..., 1:, None] * (special.expit(hidden @ design.T) - 0.5)).sum(axis=-2)


def test_activation_is_the_centred_logistic():
    z = np.concatenate([np.linspace(-60, 60, 2001), [-1e300, 1e300]])
    values = curves(z[:, None], np.ones((1, 1)), np.array([0.0, 1.0]), UNSCALED)
    np.testing.assert_allclose(values, special.expit(z) - 0.5, atol=1e-14, rtol=0)


@pytest.mark.parametrize(("rows", "inputs", "nodes"), [(1, 1, 1), (3, 6, 7), (37, 3, 4), (600, 2, 3)])
def test_fast_algebra_equals_dense_algebra(rows, inputs, nodes):
    rng = np.random.default_rng(rows)
    problem = make_problem(
        rng.normal(size=(rows, inputs)), rng.normal(size=rows), rng.gamma(2, size=rows), 4, nodes
    )
    y, counts = problem.by_row[:2]
    target, hidden = problem.target(), rng.normal(size=(2, nodes, inputs + 1))

    def dense(weights):
        basis = np.vstack([np.ones(rows), special.expit(weights @ problem.x.T) - 0.5])
        covariance = basis.T / problem.output_precision @ basis + np.diag(1 / counts)
        return (np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2

    def fast(weights, dtype=np.float64):
        x, y, root = (values.astype(dtype) for values in (target.x, target.y, target.counts**0.5))
        work, gradient = new_workspace(x, nodes), np.empty_like(weights)
        fill_features(x, y, root, weights, work)
        level = energy(work.gram, target.output_precision)
        fill_gradient(x, work, gradient)
        return level, gradient.ravel()

    assert fast(hidden[0])[0] - fast(hidden[1])[0] == pytest.approx(dense(hidden[0]) - dense(hidden[1]))
    slopes = optimize.approx_fprime(hidden[0].ravel(), lambda w: fast(w.reshape(nodes, -1))[0], 1e-6)
    np.testing.assert_allclose(fast(hidden[0])[1], slopes, atol=1e-4)
    np.testing.assert_allclose(fast(hidden[0], np.float32)[1], slopes, atol=1e-3)

    output = rng.normal(size=(2, nodes + 1))
    expected = 5 + 2 * plain_curves(problem.x, hidden, output)
    np.testing.assert_allclose(curves(problem.x, hidden, output, np.array([5.0, 2.0])), expected)
    np.testing.assert_allclose(
        curves(problem.x, hidden, output, np.array([5.0, 2.0]), True), expected.mean(0)
    )


def features(problem, hidden, output, variance):
    curve = plain_curves(problem.x, hidden, output)
    sizes = [np.log(variance), (hidden**2).mean((-1, -2)), (output**2).mean(-1)]
    return np.concatenate([curve, curve**2, np.stack(sizes, axis=-1)], axis=-1)


@pytest.fixture(scope="module", params=[np.inf, 3.0], ids=["normal", "student"])
def solved(request):
    """A small problem with uneven counts, its posterior means, and their standard errors."""
    x, y = np.array([-1.5, -0.5, 0.0, 0.6, 1.4]), np.array([-0.9, -0.8, 9.0, 0.9, 0.4])
    problem = make_problem(x, y, np.array([2, 0.5, 0, 3, 1.3]), request.param, nodes=2)
    rng, size = np.random.default_rng(0), 500_000
    hidden = rng.normal(0, 2, (size, 2, 2))
    output = rng.normal(size=(size, 3)) / np.sqrt(problem.output_precision)
    variance = 0.6 / rng.gamma(3.0, size=size)
    noise = stats.norm() if np.isinf(request.param) else stats.t(request.param)
    sigma = np.sqrt(variance)[:, None]
    log_likelihood = noise.logpdf((y - plain_curves(problem.x, hidden, output)) / sigma) - np.log(sigma)
    weights = special.softmax(log_likelihood @ problem.by_row[1])
    values = features(problem, hidden, output, variance)
    means = weights @ values
    return problem, means, np.sqrt(weights**2 @ (values - means) ** 2)


def assert_solves(solved, draws):
    problem, exact, exact_error = solved
    mean, error = mean_and_error(features(problem, *draws)[None])
    np.testing.assert_array_less(np.abs(mean - exact), 4.5 * np.hypot(error, exact_error))


def run(problem, draws=20_000):
    rng = np.random.default_rng(1)
    return problem.read(Chain(rng, 300).advance(problem.target(), problem.start(rng), 300 + draws)[300:])[0]


def test_cycles_sample_the_exact_posterior(solved):
    assert_solves(solved, run(solved[0]))


def test_the_comparison_notices_wrong_counts(solved):
    by_row = solved[0].by_row.copy()
    by_row[1] = np.ceil(by_row[1])
    with pytest.raises(AssertionError):
        assert_solves(solved, run(replace(solved[0], by_row=by_row)))


@pytest.mark.parametrize("move", ["each node", "all nodes"])
def test_each_move_is_right_alone(solved, move):
    problem, rng = solved[0], np.random.default_rng(2)
    target, state = problem.target(), problem.start(rng)
    root, work, wide = np.empty_like(target.y), new_workspace(target.x, 2), new_workspace(target.x, 4)
    leapfrog = Leapfrog(np.array([[1.25, 0.0], [-0.9, 1.4]]), 3.0, 4)
    draws = []
    for _ in range(8000):
        draw_noise(rng, target, state, root)
        if move == "each node":
            move_each_node(rng, target, root, state.hidden, wide)
        else:
            move_all_nodes(rng, target, root, state.hidden, leapfrog, work)
        draw_output(rng, target, root, state, work)
        draws.append((state.hidden.copy(), state.output.copy(), state.variance[0]))
    assert_solves(solved, map(np.array, zip(*draws, strict=True)))


@pytest.mark.parametrize(("noise", "single"), [(0.1, True), (1e-4, False)])
def test_short_steps_keep_the_energy_at_any_noise(noise, single):
    rng = np.random.default_rng(3)
    x = rng.normal(size=300)
    hidden = np.array([[0.5, 1.0], [0.5, 1.01], [-1.0, 2.0]])
    y = special.expit(0.5 + x) + special.expit(2 * x - 1) + rng.normal(0, noise, 300)
    target = make_problem(x, y, np.ones(300), np.inf, nodes=3).target()
    root, work = target.counts / noise, new_workspace(target.x, 3)
    assert suits_single_precision(target, root) == single
    leapfrog, start = Leapfrog(np.eye(2), 0.3, 100), hidden.copy()
    assert min(move_all_nodes(rng, target, root, hidden, leapfrog, work) for _ in range(20)) > 0.99
    assert np.abs(hidden - start).max() > noise


def test_with_no_row_that_counts_it_samples_the_prior():
    hidden, output, variance = run(make_problem(np.ones(3), np.ones(3), np.zeros(3), 4.0, nodes=2), 4000)
    assert_mean(hidden[None] ** 2, 4.0)
    assert_mean(output[None] ** 2, 1 / np.linspace(0.5, 1, 3))
    assert_mean(1 / variance[None], 3.0 / 0.6)
