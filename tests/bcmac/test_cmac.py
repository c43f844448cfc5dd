import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.bcmac.paper import optimal_bma
from benchmarks.bcmac.surfaces import franke, noisy_sample
from bmc_ppl import CMACRegressor

X, _, Y = noisy_sample(franke, 2, 3000)


@parametrize_with_checks([CMACRegressor(rule) for rule in ("delta", "bagging", "bma")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_delta_rule_converges_on_least_squares():
    fit = CMACRegressor(tiles=4, random_state=0).fit(X, Y)
    basis = fit.tiling_.basis(X).toarray()
    best = np.mean((basis @ np.linalg.lstsq(basis, Y)[0] - Y) ** 2)
    assert np.mean((fit.predict(X) - Y) ** 2) == pytest.approx(best, rel=0.01)


def test_bagging_averages_the_layers_tile_means():
    fit = CMACRegressor("bagging", tiles=3, random_state=0).fit(X, Y)
    columns, _ = fit.tiling_.activations(X)
    means = [[Y[tiles == tile].mean() for tile in tiles[:100]] for tiles in columns.T]
    np.testing.assert_allclose(fit.predict(X[:100]), np.mean(means, axis=0), atol=0.06)


def test_bma_selects_the_layer_that_is_the_truth_and_bagging_cannot():
    y = optimal_bma(X, X)
    selected = CMACRegressor("bma", tiles=7, random_state=0).fit(X, y)
    np.testing.assert_allclose(selected.layer_weights_, [1, 0, 0, 0, 0], atol=1e-12)
    assert selected.score(X, y) > 0.99
    assert CMACRegressor("bagging", tiles=7, random_state=0).fit(X, y).score(X, y) < 0.96


@pytest.mark.parametrize("options", [{"rule": "boost"}, {"learning_rate": 2}, {"epochs": 0}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        CMACRegressor(**options).fit(X, Y)
