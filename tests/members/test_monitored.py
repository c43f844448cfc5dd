"""Every ensemble names a few variables that ArviZ can plot."""

import warnings
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import bmc_ppl as bmc
from tests.fits import SEEDED

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 2))
Y = X[:, 0] + RNG.standard_normal(150)
BAYES = [("a", GaussianNB()), ("b", GaussianNB(var_smoothing=1))]
RIDGES = [("a", Ridge()), ("b", Ridge(100))]
MANY = [(f"m{k}", FrozenEstimator(DummyRegressor().fit(X, Y + k / 50))) for k in range(50)]
SHARP = ["weights", "weights_sharpness"]


@pytest.mark.parametrize(
    ("estimator", "y", "expected"),
    [
        (bmc.BMCClassifier(BAYES), Y > 0, [*SHARP, "weights_offsets"]),
        (bmc.BMCClassifier(BAYES), np.arange(150) % 50, SHARP),
        *(
            (bmc.BMCClassifier(BAYES, method=m), Y > 0, ["weights"])
            for m in ("bma", "grid", "adaptive", "equal")
        ),
        (bmc.BMCRegressor(RIDGES), Y, ["distribution", "weights", "weights_sigma", "weights_slope"]),
        (
            bmc.BMCRegressor(RIDGES, method="bma", noise="student"),
            Y,
            ["distribution", "weights", "weights_nu", "weights_sigma"],
        ),
        (bmc.BMCRegressor(MANY), Y, ["distribution", "weights_largest", "weights_sigma", "weights_slope"]),
    ],
)
def test_the_weights_and_the_pools_parameters_are_monitored(estimator, y, expected):
    assert sorted(estimator.set_params(**SEEDED).fit(X, y).monitored_) == sorted(expected)


@pytest.mark.parametrize("kind", ["classifier", "grid", "regressor"])
def test_an_old_file_can_be_traced(kind):
    fit = bmc.load(Path(__file__).parents[1] / "saved" / "v1" / f"{kind}.nc")
    assert fit.monitored_[0] == "weights"
    plt.close(az.plot_trace(fit.trace_, var_names=fit.monitored_).viz["figure"].item())


def test_a_member_that_is_seldom_chosen_raises_no_warning():
    with warnings.catch_warnings(action="error"):
        fit = bmc.BMCRegressor([("a", Ridge()), ("b", Ridge(45))], method="bma", random_state=0).fit(X, Y)
    assert 0 < fit.weights_.min() < 0.1
