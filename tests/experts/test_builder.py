"""The model against plain PyMC, and in other people's models."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.experts.by_hand import by_hand
from bmc_ppl import models
from bmc_ppl.inference._experts import recognise
from bmc_ppl.models._experts.basis import TILE_BUDGET, Basis
from bmc_ppl.models._experts.result import matching_order

RNG = np.random.default_rng(0)
X, Y = RNG.random((40, 2)), RNG.normal(size=40)


@pytest.fixture(autouse=True)
def without_compiling():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def random_point(model):
    rng = np.random.default_rng(1)
    return {name: rng.normal(0, 0.5, value.shape) for name, value in sorted(model.initial_point().items())}


def prior_as_posterior(model, draws):
    names = [rv.name for rv in model.free_RVs]
    prior = pm.sample_prior_predictive(draws, model=model, var_names=names, random_seed=0)
    return xr.DataTree.from_dict({"posterior": prior["prior"].to_dataset()})


@pytest.mark.parametrize("options", [{}, {"kind": "linear"}], ids=str)
def test_the_density_and_its_gradient_are_those_of_plain_pymc(options):
    with pm.Model() as model:
        plain = by_hand(models.experts("f", X, Y, **options), X, Y)
    point = random_point(model)
    assert model.compile_logp()(point) == pytest.approx(plain.compile_logp()(point))
    np.testing.assert_allclose(model.compile_dlogp()(point), plain.compile_dlogp()(point), atol=1e-9)


def test_jax_gives_the_same_density():
    jax = pytest.importorskip("pymc.sampling.jax")
    with pm.Model() as model:
        models.experts("f", X, Y, count=2)
    point = random_point(model)
    found = jax.get_jaxified_logp(model)([point[value.name] for value in model.value_vars])
    assert float(found) == pytest.approx(model.compile_logp()(point))


def test_new_rows_need_only_set_data():
    new_X, new_y = np.array([[0.2, 0.9], [1.3, -0.1], [np.inf, 0.5]]), np.array([0.3, -1.0, 2.0])
    with pm.Model() as model:
        f = models.experts("f", X, Y, count=3, concentration=20.0)
        trace = prior_as_posterior(model, 3)
        pm.set_data({"f_X": new_X})
        found = f.by_expert(trace)
        repeated = trace.isel(draw=[0] * 500)
        repeated["posterior"].coords["draw"] = np.arange(500)
        drawn = pm.sample_posterior_predictive(repeated, predictions=True, random_seed=0, progressbar=False)
        pm.set_data({"f_y": new_y})
        scored = pm.compute_log_likelihood(trace, extend_inferencedata=False, progressbar=False)

    weight, each = found["weight"].to_numpy(), stats.norm(found["curve"], found["sigma"].to_numpy()[:, None])
    np.testing.assert_allclose(
        scored["f_observed"][0], np.log((weight * each.pdf(new_y[:, None])).sum(axis=2))
    )
    draws = drawn["predictions"]["f_observed"].to_numpy()[0]
    ranks = (weight * each.cdf(draws[:, None, :, None])).sum(axis=-1)[:, 0]
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 0.001


def test_units_do_not_matter():
    with pm.Model() as plain:
        models.experts("f", X, Y)
    with pm.Model() as scaled:
        models.experts("f", X * [1e-6, 1e4] + [0, 1e7], 1e3 * Y - 5e4)
    point = random_point(plain)
    moved = point | {"f_sigma_log__": point["f_sigma_log__"] + np.log(1e3)}
    assert scaled.compile_logp()(moved) + 40 * np.log(1e3) == pytest.approx(plain.compile_logp()(point))


def test_whole_row_weights_are_repeated_rows():
    counts = np.random.default_rng(2).integers(0, 3, 40)
    with pm.Model() as weighted:
        models.experts("f", X, Y, row_weights=counts)
    with pm.Model() as repeated:
        models.experts("f", X.repeat(counts, axis=0), Y.repeat(counts))
    point = random_point(repeated)
    assert weighted.compile_logp()(point) == pytest.approx(repeated.compile_logp()(point))
    np.testing.assert_allclose(*(recognise(model).problem.rows.values for model in (weighted, repeated)))


def test_own_variables_and_dimensions_in_a_nested_model():
    coords = {"obs": range(40), "feature": ["a", "b"], "regime": ["low", "high"]}
    with pm.Model() as plain:
        models.experts("f", X, Y, count=2)
    with pm.Model(coords=coords) as model, pm.Model("inner"):
        own = pmd.Data("X", X.T, dims=("feature", "obs")), pmd.Data("y", Y, dims=("obs",))
        f = models.experts("f", *own, dims=("obs", "regime"))
    assert (f.weights.dims, f.mean.dims) == (("obs", "regime"), ("obs",))
    assert "inner::f_X" not in model.named_vars and recognise(model) is not None
    assert model.compile_logp()(random_point(model)) == pytest.approx(
        plain.compile_logp()(random_point(plain))
    )
    assert f.by_expert(prior_as_posterior(model, 2))["curve"].shape == (2, 40, 2)


def test_an_offset_of_the_users_own_shifts_every_curve():
    group = np.arange(40) % 2
    with pm.Model() as model:
        f = models.experts(
            "f", pd.DataFrame(X, columns=["a", "b"]), Y, offset=pm.Normal("site", shape=2)[group]
        )
    curves = model.compile_fn(
        model.replace_rvs_by_values([f.curves])[0], inputs=model.value_vars, on_unused_input="ignore"
    )
    point = random_point(model)
    shift = curves(point | {"site": point["site"] + [1, 2]}) - curves(point)
    np.testing.assert_allclose(shift, np.tile(1.0 + group[:, None], 5))
    assert model.named_vars_to_dims["f_observed"] == ("f_row",)
    assert model.coords["f_term"] == ("intercept", "a", "b")


def test_a_frames_columns_are_found_by_name():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pm.Model() as model:
        f = models.experts("f", frame, Y)
    trace = prior_as_posterior(model, 2)
    xr.testing.assert_allclose(f.by_expert(trace, frame.assign(c=0)[["c", "b", "a"]]), f.by_expert(trace))
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        f.by_expert(trace, frame.rename(columns={"a": "c"}))


def test_experts_start_apart_so_that_an_optimiser_can_part_them():
    with pm.Model() as model:
        models.experts("f", X, Y)
    assert len(set(model.initial_point()["f_line"][0])) == 5


def test_shuffled_labels_are_matched():
    rng = np.random.default_rng(3)
    weights, curves = np.array([0.6, 0.3, 0.1]) * np.ones((50, 8, 1)), rng.normal([0, 3, 6], 0.3, (50, 8, 3))
    shuffle = rng.permuted(np.tile(np.arange(3), (50, 1)), axis=1)
    shuffled = (np.take_along_axis(part, shuffle[:, None], axis=2) for part in (weights, curves))
    np.testing.assert_array_equal(matching_order(*shuffled, np.ones((50, 1, 3))), shuffle.argsort(axis=1))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 800), st.integers(1, 12), st.integers(1, 50))
def test_the_default_tiles_stay_within_their_budget(rows, inputs, levels):
    values = np.random.default_rng(0).integers(0, levels, (rows, inputs)).astype(float)
    basis = Basis.learn(values, None, linear=False, tiles=None)
    assert basis.tiling is None or basis.tiling.visited <= TILE_BUDGET
    assert np.isfinite(basis.standardised(np, values)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"y": None}, "`y` is needed"),
        (lambda: {"y": Y[:5]}, "one value for each of 40 rows"),
        (lambda: {"y": np.where(Y > 1, np.nan, Y)}, "`y` is missing"),
        (lambda: {"X": ["a"] * 40}, "columns of 0 and 1"),
        (lambda: {"X": X * np.inf}, "infinite"),
        (lambda: {"X": np.zeros((40, 501))}, "1 to 500 inputs"),
        (lambda: {"X": pm.Normal("x", shape=40)}, "`X` depends on a random variable"),
        (lambda: {"X": pm.Minibatch(X, batch_size=4)}, "Minibatch"),
        (lambda: {"count": 1}, "For one curve use `bcmac`"),
        (lambda: {"kind": "tree"}, "'bcmac' or 'linear'"),
        (lambda: {"kind": "linear", "tiles": 4}, "no `tiles`"),
        (lambda: {"concentration": 0}, "positive"),
        (lambda: {"offset": np.nan}, "`offset` is missing"),
        (lambda: {"row_weights": 0 * Y}, "all zero"),
        (lambda: {"dims": "short"}, "'short' has the length 3"),
        (lambda: {"dims": ("a", "a")}, "`dims` must name"),
    ],
)
def test_a_refusal_names_its_cause_and_adds_nothing(change, message):
    with pm.Model(coords={"short": range(3)}) as model, pytest.raises(ValueError, match=message):
        models.experts("f", **({"X": X, "y": Y} | change()))
    assert list(model.coords) == ["short"] and set(model.named_vars) <= {"x"}
