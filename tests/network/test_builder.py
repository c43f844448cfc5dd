import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key
from scipy import special

from bmc_ppl import models
from bmc_ppl.inference._network import curves, recognise
from bmc_ppl.models._network import kernels
from bmc_ppl.models._network.scaling import usual_range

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
        ({"nu": 3}, "`nu` is not used"),
        ({"sigma": -1}, "`sigma` must be positive"),
        ({"sigma": np.ones(3)}, "`sigma`"),
        ({"hidden_scale": [1.0, 2.0]}, "`hidden_scale`"),
        ({"row_weights": np.zeros(30)}, "zero in every row"),
        ({"X": pt.as_tensor(np.ones((30, 2, 2)))}, "rows, inputs"),
        ({"X": pm.Normal.dist(shape=30)}, "not in this model"),
        ({"hidden_scale": pm.Gamma.dist(2, 1)}, "not in this model"),
        ({"X": pm.Minibatch(X, batch_size=5)}, "total_size"),
        ({"sigma": pt.ones((30, 1))}, "at most 1"),
        ({"dims": ("a", "b", "c")}, "`dims`"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_empty(arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        models.network("f", **{"X": X, "y": Y, **arguments})
    assert not model.named_vars


@pytest.mark.parametrize(
    ("values", "usual"),
    [
        ([*range(30), -9999], (0, 29)),
        ([*range(30), 1e30, -99], (0, 29)),
        ([*range(20, 80), *[-99] * 100], (20, 79)),
        ([0, 1, 0, 1, 999], (0, 1)),
        ([*[0] * 100, 0.01, *range(5, 30)], (0, 29)),
        ([*range(30), *range(1000, 1020)], (0, 1019)),
        ([0, 1000], (0, 1000)),
        ([7], (7, 7)),
    ],
)
def test_outliers_are_told_from_other_shapes_of_column(values, usual):
    assert usual_range(np.array(values, dtype=float)) == usual


def test_the_kernels_give_the_inner_graphs_value_and_gradients():
    """On more than one chunk, and on rows beyond the bounds. The inner graph is what JAX runs."""
    with pm.Model() as model:
        op = models.network("f", X, Y, hidden=4).owner.op
    scalings = [model[f"f_{name}_scaling"].get_value() for name in "xy"]
    values = [
        np.tile(X, (10, 1)) + np.outer(np.arange(300) < 3, [1, 0]),
        *scalings,
        RNG.normal(size=(4, 3)),
        RNG.normal(size=5),
    ]
    inputs, pull = [kind() for kind in op.input_types], RNG.normal(size=300)

    def results(curve, mode):
        gradients = pt.grad((curve * pull).sum(), [inputs[0], *inputs[3:]])
        return pytensor.function(inputs, [curve, *gradients], mode=mode)(*values)

    curve = op(*inputs)
    assert numba_funcify_and_cache_key(op, node=curve.owner)[0] is kernels.forward
    expected = results(op.build_inner_graph(*inputs)[0], PYTHON)
    assert not expected[1][:3, 0].any()
    for mode in ("NUMBA", "JAX"):
        for ours, theirs in zip(results(curve, mode), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def kernel_curve(model, hidden, output):
    problem = recognise(model).problem
    return curves(problem.x, hidden, output, problem.y_scaling)


@pytest.mark.parametrize("dtype", ["int16", "uint8", "float32"])
@pytest.mark.parametrize("floats", ["float32", "float64"])
def test_the_kernel_reads_data_of_any_type_as_the_model_does(dtype, floats):
    x, y = RNG.integers(0, 250, (30, 2)).astype(dtype), RNG.integers(0, 250, 30).astype(dtype)
    hidden, output = RNG.normal(size=(4, 3)).astype(floats), RNG.normal(size=5).astype(floats)
    with pytensor.config.change_flags(floatX=floats), pm.Model() as model:
        sigma = pytensor.shared(np.full(30, 200).astype(dtype))
        curve = models.network("f", pytensor.shared(x), pytensor.shared(y), hidden=4, sigma=sigma)
        formula = curve.owner.op.build_inner_graph(*curve.owner.inputs)[0]
        expected = formula.eval({model["f_hidden"]: hidden, model["f_output"]: output}, mode=PYTHON)
        problem = recognise(model).problem
    centre, spread = problem.y_scaling
    np.testing.assert_allclose(kernel_curve(model, hidden, output), expected, atol=1e-5 * spread)
    np.testing.assert_allclose(centre + spread * problem.by_row[0], y, atol=1e-9)
    np.testing.assert_allclose(spread / problem.by_row[2] ** 0.5, sigma.get_value())


def test_an_expression_of_data_is_scaled_as_its_values_are_and_follows_them():
    hidden, output = RNG.normal(size=(12, 3)), RNG.normal(size=13)
    with pm.Model() as arrays:
        models.network("f", X**2, Y)
    with pm.Model() as model:
        models.network("f", pm.Data("x", X) ** 2, Y)
        pm.set_data({"x": X[::-1]})
    np.testing.assert_allclose(
        kernel_curve(model, hidden, output)[::-1], kernel_curve(arrays, hidden, output)
    )


def test_a_minibatch_is_scaled_by_all_the_rows_and_left_to_pymc():
    with pm.Model() as arrays:
        models.network("f", X)
    with pm.Model() as model:
        x, y = pm.Minibatch(X, Y, batch_size=5)
        pm.Normal("y", models.network("f", 1.0 * x), observed=y)
    np.testing.assert_allclose(model["f_x_scaling"].get_value(), arrays["f_x_scaling"].get_value())
    assert recognise(model) is None


def test_a_nested_network_that_reads_its_parent_is_left_to_pymc():
    with pm.Model():
        sigma = pm.HalfNormal("sigma")
        with pm.Model("inner") as inner:
            models.network("f", X, Y, sigma=sigma)
    assert recognise(inner) is None


def test_inferred_inputs_move_the_curve_wherever_they_start():
    with pm.Model() as model:
        latent = pm.Normal("latent", shape=30)
        curve = models.network("f", pt.stack([X[:, 1], latent], axis=1), Y, hidden=2)
        with pytest.raises(ValueError, match="cannot be observed"):
            models.network("g", X, latent)
    _, factor, low, high = model["f_x_scaling"].get_value()
    np.testing.assert_allclose(factor * np.sqrt(2), [1 / X[:, 1].std(), 1])
    at = {latent: np.full(30, 5.0), model["f_hidden"]: np.ones((2, 3)), model["f_output"]: np.ones(3)}
    assert pt.grad(curve.sum(), latent).eval(at, mode=PYTHON).all() and np.isinf([low, high]).all()
    assert recognise(model) is None


def test_labelled_variables_in_any_order_give_a_labelled_curve_and_keep_the_kernel():
    hidden, output = RNG.normal(size=(12, 3)), RNG.normal(size=13)
    with pm.Model() as arrays:
        models.network("f", X, Y, dims=("site", "column"))
    assert arrays.named_vars_to_dims["f_x"] == ("site", "column")
    with pm.Model(coords={"site": range(30), "column": ["a", "b"]}) as model:
        x, y = pmd.Data("x", X.T, dims=("column", "site")), pmd.Data("y", Y, dims=("site",))
        with pytest.raises(ValueError, match="length 2"):
            models.network("f", X, dims="column")
        assert models.network("f", x, y).dims == ("site",)
    np.testing.assert_allclose(kernel_curve(model, hidden, output), kernel_curve(arrays, hidden, output))
