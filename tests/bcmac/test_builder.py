import numpy as np
import pymc as pm
import pytest
from pytensor.compile import Mode

from bmc_ppl import inference, models

PLAIN = Mode(linker="py", optimizer=None)
RNG = np.random.default_rng(0)
X = RNG.random((50, 2))
Y = X.sum(axis=1)


@pytest.mark.parametrize("mode", [PLAIN, None], ids=["python", "compiled"])
def test_the_function_is_the_basis_times_the_weights_on_new_rows_too(mode):
    gappy = np.where(X < 0.1, np.nan, X)
    tiling = models.Tiling.from_data(gappy)
    weights = RNG.normal(size=tiling.size)
    with pm.Model() as model:
        f = models.bcmac("f", gappy, mean=2.0)
    function = pm.compile([model["f_weights"]], f, mode=mode)
    np.testing.assert_allclose(function(weights), 2 + tiling.basis(gappy) @ weights)
    pm.set_data({"f_X": [[0.5, np.inf], [9.0, 9.0], [0.2, 0.3]]}, model)
    expected = tiling.basis([[0.5, np.nan], [9.0, 9.0], [0.2, 0.3]]) @ weights
    np.testing.assert_allclose(function(weights), 2 + expected)


def test_far_rows_are_predicted_with_the_prior_variance():
    with pm.Model() as model:
        models.bcmac("f", X, Y, scale=0.5, sigma=0.1)
        trace = inference.sample(draws=1000, chains=2, random_seed=0)
        pm.set_data({"f_X": [X[0], [9.0, 9.0]]})
    drawn = pm.sample_posterior_predictive(
        trace, model=model, predictions=True, random_seed=0, progressbar=False, compile_kwargs={"mode": PLAIN}
    )
    near, far = drawn.predictions["f_observed"].std(("chain", "draw")).to_numpy()
    assert near < 0.15
    assert far == pytest.approx(np.sqrt(5 * 0.25 + 0.01), rel=0.06)


def test_the_callers_own_data_is_followed():
    with pm.Model() as model:
        f = models.bcmac("f", pm.Data("x", np.arange(10)))
        pm.set_data({"x": np.arange(3)})
    assert f.eval(mode=PLAIN).shape == (3,)
    assert "f_X" not in model.named_vars


def test_nested_models_keep_their_dimensions_apart():
    with pm.Model() as model:
        for name, tiles in (("a", 3), ("b", 4)):
            with pm.Model(name):
                models.bcmac("f", X, Y, tiles=tiles)
    assert len(model.coords["a::f_tile"]) < len(model.coords["b::f_tile"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:-1]}, "each of 50 rows"),
        ({"y": np.r_[Y[:-1], np.nan]}, "missing or infinite at row 49"),
        ({"sigma": 1.0}, "need `y`"),
        ({"y": Y, "sigma": 0}, "`sigma` must be positive"),
        ({"scale": [1.0, 2.0]}, "each of 1 grids"),
        ({"y": Y, "row_weights": -Y}, "negative"),
    ],
)
def test_bad_input_is_named_and_adds_nothing_to_the_model(arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        models.bcmac("f", X, **arguments)
    assert not model.named_vars
