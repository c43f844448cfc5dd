"""A prefit member is refused on its own training rows, and only there."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import bmc_ppl as bmc
from tests.fits import SEEDED

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-1, 1, (6000, 2)), columns=["a", "b"])
GRID = (X * 5).round()
NOISY = X["a"] + 0.5 * RNG.standard_normal(6000)
BOARD = (np.floor(GRID["a"] / 2) + np.floor(GRID["b"] / 2)) % 2


def weigh(member, X, y, trained, given):
    member = FrozenEstimator(member.fit(X[trained], y[trained]))
    kind = bmc.BMCClassifier if is_classifier(member) else bmc.BMCRegressor
    sampling = {"draws": 1, "chains": 1, "compute_convergence_checks": False}
    return kind([("old", member)], method="equal", sample_kwargs=sampling).fit(X[given], y[given])


@pytest.mark.parametrize(
    ("member", "y", "trained"),
    [
        (DecisionTreeRegressor(), NOISY, 200),
        (DecisionTreeRegressor(), X["a"] * X["b"], 3000),
        (RandomForestRegressor(10, random_state=0), NOISY, 600),
        (DecisionTreeClassifier(), NOISY > 0, 200),
        (DecisionTreeClassifier(), NOISY > 0, 3000),
        (DecisionTreeClassifier(random_state=0), X["a"] > X["b"], 200),
        (make_pipeline(StandardScaler(), KNeighborsClassifier(1)), NOISY > 0, 3000),
        (KNeighborsRegressor(weights="distance"), NOISY, 200),
        (RandomForestClassifier(40, random_state=0), NOISY > 0, 200),
        (
            GradientBoostingRegressor(max_depth=8, learning_rate=0.5, n_estimators=20, random_state=0),
            NOISY,
            200,
        ),
        (GaussianProcessRegressor(RBF(0.05), optimizer=None), NOISY, 200),
    ],
)
def test_a_member_is_refused_on_rows_that_it_memorised(member, y, trained):
    with pytest.raises(ValueError, match="'old' fits these rows impossibly well"):
        weigh(member, X, y, slice(trained), slice(200))


@pytest.mark.parametrize(
    ("member", "table", "y"),
    [
        (LinearRegression(), X, X["a"] - X["b"]),
        (LogisticRegression(), GRID, GRID["a"] > 0),
        (DecisionTreeRegressor(), X, X["a"] * X["b"]),
        (DecisionTreeRegressor(random_state=0), X, np.floor(2 * X["a"])),
        (RandomForestRegressor(10, random_state=0), X[["a"]], np.sin(9 * X["a"])),
        (DecisionTreeRegressor(), GRID, np.sin(GRID["a"] * 7.1 + GRID["b"] ** 3)),
        (DecisionTreeClassifier(random_state=0), GRID, BOARD),
        (RandomForestClassifier(10, random_state=0), GRID, BOARD),
        (KNeighborsClassifier(1), GRID, BOARD),
    ],
)
def test_an_honest_member_may_be_perfect(member, table, y):
    fit = weigh(member, table, y, slice(200, None), slice(200))
    assert fit.score(table[:200], y[:200]) > 0.997


def test_new_outcomes_at_the_same_inputs_are_new_rows():
    member = DecisionTreeRegressor(min_samples_leaf=3).fit(X[:200], NOISY[:200])
    again = X["a"][:200] + 0.5 * np.random.default_rng(1).standard_normal(200)
    estimator = bmc.BMCRegressor([("old", member)], cv="prefit", method="equal", **SEEDED)
    np.testing.assert_allclose(estimator.fit(X[:200], again).held_out_[:, 0], member.predict(X[:200]))
    with pytest.raises(ValueError, match="impossibly well"):
        estimator.fit(X[:200], NOISY[:200])
