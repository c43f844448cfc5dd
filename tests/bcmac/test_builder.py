import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode

from bmc_ppl import inference, models
from bmc_ppl.models._bcmac import lookup_op

PLAIN = Mode(linker="py", optimizer=None)
RNG = np.random.default_rng(0)
X = RNG.random((50, 2))
Y = X.sum(axis=1)


@pytest.mark.parametrize("mode", [PLAIN, None], ids=["python", "compiled"])
def test_the_function_is_the_basis_times_the_weights_on_new_rows_too(mode):
    gappy = np.where(X < 0.1, np.nan, X)
    tiling = models.Tiling.from_data(gappy, smooth=True)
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
        models.bcmac("f", X, Y, tiles=4, scale=0.5, sigma=0.1)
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
        ({"mean": np.zeros((50, 1))}, "`mean` must be one value, or one for each of 50 rows"),
        ({"dims": ("row", "input")}, "one dimension"),
        ({"tiles": models.Tiling.from_data(X), "layers": 3}, "not used with a `Tiling`"),
    ],
)
def test_bad_input_is_named_and_adds_nothing_to_the_model(arguments, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        models.bcmac("f", X, **arguments)
    assert not model.named_vars


def test_the_default_is_smooth_and_numbers_give_the_papers_flat_tiles():
    def steps(points, **options):
        with pm.Model() as model:
            f = models.bcmac("f", X[:, 0], **options)
            pm.set_data({"f_X": np.linspace(X[:, 0].min(), X[:, 0].max(), points)})
        weights = np.random.default_rng(0).normal(size=len(model.coords["f_tile"]))
        return np.abs(np.diff(f.eval({model["f_weights"]: weights}, mode=PLAIN), 2)).max()

    assert steps(10_000) == pytest.approx(steps(1000) / 100, rel=0.02)
    for options in ({"tiles": 7}, {"layers": 3}):
        assert steps(10_000, **options) > 0.5


@pytest.mark.parametrize("options", [{}, {"tiles": 7}])
@pytest.mark.parametrize("inputs", [1, 3, 6, 12])
def test_the_default_prior_gives_the_function_the_spread_of_y(inputs, options):
    X = np.random.default_rng(0).random((50, inputs))
    with pm.Model() as model:
        models.bcmac("f", X, Y, **options)
    width = model["f_scale"].owner.inputs[-1].eval(mode=PLAIN)
    basis = models.Tiling.from_data(X, **options, smooth=not options).basis(X)
    assert width**2 * basis.power(2).sum(axis=1).mean() == pytest.approx(Y.var())


@pytest.mark.parametrize("mode", [None, "JAX"])
def test_a_gradient_looks_tiles_up_once_and_still_follows_new_data(mode, monkeypatch):
    tiling = models.Tiling.from_data(X, smooth=True)
    weights, calls, activate = RNG.normal(size=tiling.size), [], lookup_op.activate
    with pm.Model() as model:
        f = models.bcmac("f", X)
    cost = (f**2).sum() / 2
    function = pm.compile([model["f_weights"]], [cost, pt.grad(cost, model["f_weights"])], mode=mode)
    monkeypatch.setattr(lookup_op, "activate", lambda *given: calls.append(1) or activate(*given))
    for rows, lookups in ((X, 0), (X[::-1] ** 2, 1), (X[:7] + 0.5, 2), (X, 2)):
        pm.set_data({"f_X": rows}, model)
        value, gradient = function(weights)
        basis = tiling.basis(rows)
        np.testing.assert_allclose(gradient, basis.T @ (basis @ weights))
        assert value == pytest.approx(gradient @ weights / 2)
        assert mode or len(calls) == lookups


def test_second_derivatives():
    with pm.Model() as model:
        f = models.bcmac("f", X[:, 0], tiles=2, layers=2)
    w, basis = model["f_weights"], models.Tiling.from_data(X[:, 0], 2, 2).basis(X[:, 0])
    second = pt.grad(pt.grad((f**2).sum() / 2, w)[-1], w).eval({w: np.ones(basis.shape[1])}, mode=PLAIN)
    np.testing.assert_allclose(second, (basis.T @ basis).toarray()[-1])


def test_dims_label_the_rows_and_can_be_resized():
    with pm.Model(coords={"site": [f"s{row}" for row in range(50)]}) as model:
        models.bcmac("f", X, Y, dims="site")
        trace = inference.sample(draws=20, compute_convergence_checks=False)
        pm.set_data({"f_X": X[:2]}, coords={"site": ["a", "b"]})
        with pytest.raises(ValueError, match="'site' has the length 2"):
            models.bcmac("g", X, dims="site")
    assert trace.observed_data["f_observed"].dims == ("site",)
    drawn = pm.sample_posterior_predictive(
        trace, model=model, predictions=True, progressbar=False, compile_kwargs={"mode": PLAIN}
    )
    assert list(drawn.predictions["f_observed"]["site"]) == ["a", "b"]


def test_pymc_dims_variables_give_the_same_density():
    with pm.Model() as plain:
        models.bcmac("f", X / 2, Y, mean=pm.Normal("level"), sigma=pm.HalfNormal("sigma"))
    with pm.Model(coords={"row": range(50), "input": ["a", "b"]}) as labelled:
        x, y = pmd.Data("x", X.T, dims=("input", "row")), pmd.Data("y", Y, dims=("row",))
        f = models.bcmac("f", x / 2, y, mean=pmd.Normal("level"), sigma=pmd.HalfNormal("sigma"))
        with pytest.raises(ValueError, match="Give it as `dims`"):
            models.bcmac("g", X, mean=labelled["level"])
    assert f.dims == ("row",)
    point = {name: RNG.normal(size=value.shape) for name, value in plain.initial_point().items()}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        assert labelled.compile_logp()(point) == pytest.approx(plain.compile_logp()(point))


def test_inputs_that_are_not_data_are_refused_with_the_reason():
    with pm.Model():
        with pytest.raises(ValueError, match="has no gradient"):
            models.bcmac("f", X * pm.Normal("stretch"))
        with pytest.raises(ValueError, match="Lay the tiles over all rows"):
            models.bcmac("f", pm.Minibatch(X, batch_size=5))
