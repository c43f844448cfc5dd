from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss

from bmc_ppl import BMCClassifier, BMCRegressor, load, save
from bmc_ppl._members.boosting import ObliviousBoosting
from bmc_ppl._members.kernel_ridge import KernelRidgeClassifier
from bmc_ppl._members.library import default_classifiers
from bmc_ppl._tables.columns import Column
from bmc_ppl._tables.table import Schema
from tests.fits import SEEDED

X, Y = make_classification(900, 8, n_informative=5, n_classes=3, random_state=0)


def test_leave_one_out_equals_refitting_kernel_ridge_without_the_row():
    x, y = np.tile(X[:15], (2, 1)), Y[:30]
    weights = np.random.default_rng(0).uniform(0.5, 2, 30)
    member = KernelRidgeClassifier(random_state=0)
    held_out = member.fit_held_out(x, y, weights)
    kernel = 1 + np.exp(-member.gamma_ * ((x[:, None] - x) ** 2).sum(axis=2))
    for row in range(30):
        rest = np.arange(30) != row
        slow = KernelRidge(alpha=member.penalty, kernel="precomputed")
        slow.fit(kernel[rest][:, rest], np.eye(3)[y[rest]], weights[rest])
        expected = member._from_scores(slow.predict(kernel[[row]][:, rest]))
        np.testing.assert_allclose(held_out[[row]], expected, atol=1e-4)


def test_one_round_of_boosting_is_a_newton_step_on_the_right_split():
    x = np.column_stack([np.zeros(40), np.arange(40) >= 10])
    member = ObliviousBoosting(rounds=1, depth=1, rate=0.5, random_state=0).fit(x, x[:, 1].astype(int))
    p = np.array([11, 31]) / 42
    steps = [rows * (np.eye(2)[k] - p) / (rows * p * (1 - p) + 1) for k, rows in enumerate([10, 30])]
    assert (member.columns_.item(), member.thresholds_.item()) == (1, 0.5)
    np.testing.assert_allclose(member.leaves_[0], 0.5 * np.array(steps))


def test_boosting_predicts_as_well_as_scikit_learns():
    ours, theirs = (
        log_loss(Y[500:], member.fit(X[:500], Y[:500]).predict_proba(X[500:]))
        for member in (ObliviousBoosting(random_state=0), HistGradientBoostingClassifier(max_iter=30))
    )
    assert ours < theirs


def test_a_column_of_many_levels_is_learnt_from():
    rng = np.random.default_rng(0)
    level = rng.integers(150, size=1500)
    frame = pd.DataFrame(
        {"shop": [f"shop {k}" for k in level], "noise": rng.normal(size=1500), "empty": np.nan}
    )
    y = rng.integers(2, size=150)[level]
    fit = BMCClassifier(random_state=0).fit(frame[:1000], y[:1000])
    assert fit.weights_.idxmax() in ("shallow_boosting", "network")
    assert fit.score(frame[1000:], y[1000:]) > 0.95


@pytest.mark.parametrize(
    ("class_counts", "added"),
    [
        ([400, 500], set()),
        ([500, 500], {"shallow_boosting", "network"}),
        ([20_000, 1], {"shallow_boosting", "network"}),
        ([20_000, 50], {"shallow_boosting", "network", "deep_boosting"}),
    ],
)
def test_more_rows_add_members(class_counts, added):
    schema = Schema(None, (Column(),))
    small, given = (
        {m.name for m in default_classifiers(schema, np.array(c))} for c in ([5, 5], class_counts)
    )
    assert given - small == added


def test_a_few_columns_among_more_than_there_are_rows_are_found(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((250, 120))
    y = 1e3 * (x[:, 0] - x[:, 1] + 0.2 * rng.standard_normal(250))
    save(BMCRegressor(**SEEDED).fit(x[:50], y[:50], rng.uniform(1, 2, 50)), tmp_path / "fit")
    fit = load(tmp_path / "fit")
    assert fit.weights_.idxmax() == "sparse_linear"
    assert fit.score(x[50:], y[50:]) > 0.9


def test_members_of_negligible_weight_are_not_run(monkeypatch):
    fit = BMCRegressor(**SEEDED).fit(X[:300], X[:300, 0] + 0.01 * X[300:600, 1])
    assert fit.weights_["extra_trees"] < 0.01
    with monkeypatch.context() as patch:
        patch.delattr(type(fit.members_["extra_trees"][0]), "predict")
        quick = fit.predict(X[600:])
    fit.committee_ = replace(fit.committee_, shares=None)
    np.testing.assert_allclose(quick, fit.predict(X[600:]), atol=0.01)


def test_leaves_in_half_precision_give_the_same_probabilities(monkeypatch):
    single = ObliviousBoosting(50, random_state=0).fit(X, Y)
    monkeypatch.setattr("bmc_ppl._members.boosting.MANY_CLASSES", 2)
    half = ObliviousBoosting(50, random_state=0).fit(X, Y)
    assert half.leaves_.nbytes == single.leaves_.nbytes / 2
    np.testing.assert_allclose(half.predict_proba(X), single.predict_proba(X), rtol=2e-3)


def test_fractional_weights_move_every_built_in_member():
    x, y = np.zeros((100, 1)), np.arange(100) % 2
    fit = BMCClassifier(method="equal", random_state=0).fit(x, y, np.where(y, 0.9, 0.1))
    np.testing.assert_allclose(fit.held_out_.sel({"class": 1}).mean("row"), 0.9, atol=0.07)
