import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pytensor.compile import Mode
from scipy import special

from bmc_ppl import models

PYTHON = Mode(linker="py", optimizer="fast_compile")
RNG = np.random.default_rng(0)
X = RNG.normal([5, -300], [0.01, 40], (30, 2))
Y = RNG.normal(50, 3, 30)


def test_the_curve_is_the_stated_formula():
    hidden, output = RNG.normal(size=(4, 3)), RNG.normal(size=5)
    with pm.Model() as model:
        curve = models.network("f", pd.DataFrame(X), pd.Series(Y), hidden=4)
    u = (X - X.mean(0)) / X.std(0) / np.sqrt(2)
    expected = Y.mean() + Y.std() * (
        output[0] + (special.expit(hidden[:, 0] + u @ hidden[:, 1:].T) - 0.5) @ output[1:]
    )
    np.testing.assert_allclose(
        curve.eval({model["f_hidden"]: hidden, model["f_output"]: output}, mode=PYTHON), expected
    )


def test_rare_categories_and_constant_columns_do_not_swamp_the_inputs():
    with pm.Model() as model:
        models.network("f", np.column_stack([X[:, 0], np.arange(30) == 0, np.full(30, 0.1)]))
    factors = model["f_x_scaling"].get_value()[1]
    assert factors[1] < 2
    assert factors[2] == 0


@pytest.mark.parametrize("own_data", [False, True])
def test_new_rows_are_predicted_without_new_targets(own_data):
    with pm.Model() as model:
        inputs = pm.Data("f_x", X, dims=("site", "column")) if own_data else X
        models.network("f", inputs, Y, hidden=2, row_weights=np.ones(30))
        pm.set_data({"f_x": X[:7]})
    assert pm.draw(model["f_observed"], mode=PYTHON).shape == (7,)
    assert model.named_vars_to_dims["f_observed"] == ("site" if own_data else "f_row",)
    assert all(dim.startswith("f_") for dim in set(model.coords) - {"site", "column"})


def test_without_a_target_it_is_a_latent_function():
    with pm.Model() as model:
        pm.Bernoulli("label", logit_p=models.network("f", X), observed=Y > 50)
    assert [rv.name for rv in model.free_RVs] == ["f_hidden", "f_output"]
    draws = pm.draw(model["label"], 200, random_seed=0, mode=PYTHON)
    assert draws.mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.where(X > 5.01, np.nan, X)}, "`X` is missing or infinite in row"),
        ({"X": [["a", "b"]] * 30}, "numbers"),
        ({"X": X[:0]}, "not empty"),
        ({"X": np.ones((30, 2001))}, "limit"),
        ({"X": np.ones((30, 300)), "hidden": 200}, "limit"),
        ({"y": Y[:5]}, "each of 30 rows"),
        ({"y": np.ma.masked_greater(Y, 52)}, "`y` is missing"),
        ({"y": None, "noise": "student"}, "need `y`"),
        ({"hidden": 0}, "`hidden`"),
        ({"hidden": 2.5}, "`hidden`"),
        ({"noise": "laplace"}, "`noise`"),
        ({"sigma": -1}, "`sigma` must be positive"),
        ({"sigma": np.ones(3)}, "`sigma`"),
        ({"hidden_scale": [1.0, 2.0]}, "`hidden_scale`"),
        ({"row_weights": np.zeros(30)}, "zero in every row"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_empty(arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        models.network("f", **{"X": X, "y": Y, **arguments})
    assert not model.named_vars
