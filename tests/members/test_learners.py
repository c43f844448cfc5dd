"""The learners that stop early, their summaries, and the kernel that learns relevance."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score

from bmc_ppl._members import network, summaries
from bmc_ppl._members.network import Network
from bmc_ppl._members.relevance import RelevanceKernel, cost
from bmc_ppl._members.stopped_boosting import StoppedBoosting, _best_cut, _leaf_steps
from bmc_ppl._tables.columns import Column
from bmc_ppl._tables.encoding import Encoder
from bmc_ppl._tables.table import Schema

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1200, 4))
MEAN = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])
Y = MEAN + 0.2 * RNG.standard_normal(1200)
STOPPED = [StoppedBoosting(400, depth=4), Network(32, 15), Network(32, 15, pieces=4, from_line=True)]


def fresh(learner, **parameters):
    return clone(learner).set_params(random_state=0, **parameters)


@pytest.mark.parametrize("learner", [*STOPPED, RelevanceKernel()], ids=repr)
def test_held_out_error_is_that_of_new_rows_in_any_unit(learner):
    fit = fresh(learner)
    held_out, new = r2_score(Y[:600], fit.fit_held_out(X[:600], Y[:600])), fit.predict(X[600:])
    assert 0.75 < held_out < r2_score(Y[600:], new) + 0.04
    assert r2_score(Y[600:], fresh(learner).fit(X[:600], Y[:600]).predict(X[600:])) > 0.75
    fit.fit_held_out(X[:600], 1e6 * Y[:600] + 5)
    np.testing.assert_allclose((fit.predict(X[600:]) - 5) / 1e6, new, atol=1e-5)


@pytest.mark.parametrize("learner", [*STOPPED, RelevanceKernel()], ids=repr)
def test_tuning_does_not_flatter_a_learner_on_noise(learner):
    tables = np.random.default_rng(1).standard_normal((6, 50, 31))
    scores = [r2_score(t[:, 0], fresh(learner).fit_held_out(t[:, 1:], t[:, 0])) for t in tables]
    assert np.mean(scores) < 0.01


@pytest.mark.parametrize("learner", [*STOPPED, RelevanceKernel()], ids=repr)
def test_row_weights_count(learner):
    y = np.arange(200) % 2.0
    fit = fresh(learner).fit(np.zeros((200, 1)), y, np.where(y, 1.8, 0.2))
    assert fit.predict(np.zeros((1, 1))) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("learner", STOPPED[:2], ids=repr)
@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_classes_are_learnt(learner, edges):
    y, fit = np.digitize(Y, edges), fresh(learner, classify=True)
    held_out = log_loss(y[:600], fit.fit_held_out(X[:600], y[:600]))
    assert max(held_out, log_loss(y[600:], fit.predict_proba(X[600:]))) < 0.62 * np.log(len(edges) + 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_network_on_logs_predicts_the_mean_of_a_skewed_outcome(sign):
    y = sign * np.exp(X[:, 0] + 0.7 * np.random.default_rng(1).standard_normal(1200))
    fit = fresh(Network(32, 15, on_logs=True))
    fit.fit_held_out(X, y)
    assert fit.predict(np.zeros((1, 4))) == pytest.approx(sign * np.exp(0.7**2 / 2), rel=0.15)


def test_noise_stops_training_sooner_than_signal():
    signal, noise = (fresh(STOPPED[0]).fit(X, y).steps_ for y in (Y, RNG.permutation(Y)))
    assert noise < 3 and signal > 10


@pytest.mark.parametrize("bins", [2, 20, 255])
def test_the_best_cut_is_the_best_on_its_grid(bins):
    column, node = RNG.integers(bins, size=300).astype(np.uint8), RNG.integers(4, size=300).astype(np.uint32)
    slope, mass = RNG.standard_normal(300) + (column > bins / 3), RNG.uniform(0.5, 1, 300)

    def gain(cut):
        cell = 2 * node + (column > cut)
        return (np.bincount(cell, slope) ** 2 / (np.bincount(cell, mass) + 3)).sum()

    moments, histogram = (slope + 1j * mass).astype(np.complex64), np.empty(200, np.complex64)
    best, cut = _best_cut(
        column, bins, 0.4, np.arange(300, dtype=np.uint32), node, 2, moments, 3.0, histogram
    )
    step = 8 if bins == 255 else 1
    assert cut == max(range(cut % step, bins - 1, step), key=gain)
    assert best == pytest.approx(gain(cut), rel=1e-4)


def test_a_leaf_is_shrunk_towards_its_parent():
    steps = _leaf_steps(np.array([0, 0, 1], np.uint8), 2, np.array([1.0, 2, 5]), np.ones(3), 1.0)
    root = 8 / 4
    parent = (8 + root) / 4
    np.testing.assert_allclose(steps, [(3 + parent) / 3, (5 + parent) / 2, root, root])


def test_the_networks_gradient_is_that_of_its_loss():
    sizes, inputs, error = (4, 5, 5, 2), X[:7], RNG.standard_normal((7, 2))
    values = RNG.standard_normal(network._count(sizes))
    gradient = np.zeros_like(values)
    layers = network._unpack(values, sizes)
    network._backward(network._forward(inputs, *layers)[:-1], error, layers, network._unpack(gradient, sizes))
    slow = approx_fprime(
        values, lambda v: (network._forward(inputs, *network._unpack(v, sizes))[-1] * error).sum()
    )
    np.testing.assert_allclose(gradient, slow, atol=1e-4)


def test_the_marginal_likelihoods_gradient_and_the_inputs_that_it_finds():
    logs = RNG.standard_normal(5) - 1
    slow = approx_fprime(logs, lambda v: cost(v, X[:40], Y[:40])[0])
    np.testing.assert_allclose(cost(logs, X[:40], Y[:40])[1], slow, atol=1e-4)
    ((scales, _),) = RelevanceKernel(random_state=0).fit(X[:300], Y[:300]).fits_
    assert scales[3] < scales[:3].min() / 3


@pytest.mark.parametrize("columns", [3, 40])
def test_the_line_leaves_each_row_out_as_ridge_regression_would(columns, monkeypatch):
    monkeypatch.setattr(summaries, "PENALTIES", [2.0])
    x, weights = RNG.standard_normal((20, columns)), RNG.uniform(0.5, 2, 20)
    learnt, _, line = summaries.learn_summaries(x, Y[:20, None], weights, 0, RNG)
    slow = [Ridge(2.0).fit(x, Y[:20], weights * (np.arange(20) != row)).predict(x)[row] for row in range(20)]
    np.testing.assert_allclose(line[:, 0], slow)
    whole = Ridge(2.0).fit(x, Y[:20], weights).predict(x)
    np.testing.assert_allclose(summaries.summarise(learnt, x, 0)[1][:, 0], whole)


def test_numbers_that_are_ids_get_level_means_that_leave_a_row_out():
    school, other = RNG.integers(200, size=(2, 1200))
    effect = RNG.standard_normal(200)[school]
    noise = RNG.standard_normal(1200)
    table = np.c_[other, school].astype(float)
    learnt, inputs, _ = summaries.learn_summaries(table, (effect + noise)[:, None], np.ones(1200), 0, RNG)
    assert [column for column, *_ in learnt["keys"]] == [1]
    assert np.corrcoef(inputs[:, 2], effect)[0, 1] > 0.8 and abs(np.corrcoef(inputs[:, 2], noise)[0, 1]) < 0.1
    assert not summaries.summarise(learnt, np.array([[0, 7.5], [0, 900]]), 0)[0][:, 2].any()


def test_built_in_members_see_the_parts_of_a_date():
    dates = pd.date_range("2021-03-01 06:00", periods=800)
    days = ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()[:, None]
    schema = Schema(None, (Column("date"),))
    parts = Encoder.fit("keyed", days, schema)(days)
    for part in (dates.day_of_week, dates.day_of_week > 4, dates.day_of_year):
        assert max(np.corrcoef(column, part)[0, 1] for column in parts.T if column.std() > 1e-6) > 0.97
    assert Encoder.fit("filled", days, schema)(days).shape == (800, 1)
